package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// ociFetcher is the fetcher of an OCIRepository.
type ociFetcher struct {
	*ociRepository
	sources *Sources

	// These are set by session.
	repo    name.Repository
	options []remote.Option
}

func (f *ociFetcher) repository() (name.Repository, error) {
	var options []name.Option
	if f.Spec.Insecure {
		options = append(options, name.Insecure)
	}
	return name.NewRepository(strings.TrimPrefix(f.Spec.URL, sourcev1.OCIRepositoryPrefix), options...)
}

func (f *ociFetcher) access() Access {
	return Access{
		From: &f.Head, Secret: f.Spec.SecretRef, Certificates: f.Spec.CertSecretRef, Proxy: f.Spec.ProxySecretRef,
		Account: f.Spec.ServiceAccountName, Provider: f.Spec.Provider, MatchesManifest: f.matchesManifest,
	}
}

func (f *ociFetcher) check() *toolkit.Failure {
	if _, err := f.repository(); err != nil {
		return toolkit.Stall(sourcev1.URLInvalidReason,
			errors.New("spec.url must be like oci://host/path, with no login, tag or digest"))
	}
	return cmp.Or(f.access().Check(), checkVerification(f.Spec.Verify))
}

func (f *ociFetcher) fetch(ctx context.Context, previous *Artifact) (*Artifact, error) {
	return f.session(ctx, func(ctx context.Context) (*Artifact, error) {
		tag, digest, err := f.resolve()
		if err != nil {
			return nil, err
		}
		revision := strings.TrimPrefix(tag+"@"+digest, "@")
		signers, err := f.sources.verifierOf(ctx, &f.Head, f.Spec.Verify)
		if err != nil {
			return nil, err
		}
		stamp := fmt.Sprintln(f.UID, f.Generation, revision, signers.stamp())
		if previous != nil && previous.stamp == stamp {
			return previous, nil
		}

		a := &Artifact{Revision: revision, stamp: stamp}
		return a, f.pullVerified(ctx, a, signers)
	})
}

func (f *ociFetcher) restore(ctx context.Context, revision string) (*Artifact, error) {
	return f.session(ctx, func(ctx context.Context) (*Artifact, error) {
		signers, err := f.sources.verifierOf(ctx, &f.Head, f.Spec.Verify)
		if err != nil {
			return nil, err
		}
		a := &Artifact{Revision: revision}
		return a, f.pullVerified(ctx, a, signers)
	})
}

// pullVerified checks the signature of an artifact's revision, unless signers is nil, and then pulls it.
func (f *ociFetcher) pullVerified(ctx context.Context, a *Artifact, signers *verifier) error {
	if signers != nil {
		digest := f.repo.Digest("sha256:" + parseRevision(a.Revision).Commit)
		if err := signers.verify(ctx, "revision "+a.Revision, digest, f.options); err != nil {
			return err
		}
		a.verified = "verified signature of revision " + a.Revision
	}
	return f.pull(a)
}

// session logs in to the registry, and calls work within spec.timeout.
func (f *ociFetcher) session(ctx context.Context, work func(context.Context) (*Artifact, error)) (a *Artifact, err error) {
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	f.repo, err = f.repository()
	if err != nil {
		return nil, err
	}
	err = f.sources.WithRegistry(ctx, f.access(), f.repo, func(options []remote.Option) (err error) {
		f.options = options
		a, err = work(ctx)
		if err != nil {
			return fmt.Errorf("cannot pull %s: %w", f.Spec.URL, timedOut(ctx, err))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// timedOut returns the context's cause if it has ended, since that says more than the error which it has led to.
func timedOut(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }

// matchesManifest compares the spec with a manifest's. It ignores the fields that have defaults, or that do not decide
// where a login is sent.
func (f *ociFetcher) matchesManifest(manifest []byte) bool {
	var inGit sourcev1.OCIRepository
	err := json.Unmarshal(manifest, &inGit)
	inGit.Spec.Suspend, inGit.Spec.Timeout, inGit.Spec.Verify = f.Spec.Suspend, f.Spec.Timeout, f.Spec.Verify
	return err == nil && equality.Semantic.DeepEqual(inGit.Spec, f.Spec)
}

// resolve finds the digest that the spec follows, and the tag that has led to it.
func (f *ociFetcher) resolve() (tag, digest string, err error) {
	ref := cmp.Or(f.Spec.Reference, &sourcev1.OCIRepositoryRef{})
	if ref.Digest != "" {
		_, err := v1.NewHash(ref.Digest)
		return "", ref.Digest, err
	}
	tag = cmp.Or(ref.Tag, name.DefaultTag)
	if ref.SemVer != "" {
		tags, err := remote.List(f.repo, f.options...)
		if err != nil {
			return "", "", err
		}
		tag, err = highestTag(tags, ref.SemVer, ref.SemverFilter)
		if err != nil {
			return "", "", err
		}
	}

	// Docker Hub does not count a HEAD as a pull. Some registries do not answer one, and none says why in its answer.
	if head, err := remote.Head(f.repo.Tag(tag), f.options...); err == nil {
		return tag, head.Digest.String(), nil
	}
	manifest, err := remote.Get(f.repo.Tag(tag), f.options...)
	if err != nil {
		return "", "", err
	}
	return tag, manifest.Digest.String(), nil
}

// highestTag returns the highest tag in a range. It reads an underscore as a plus, which is how Helm writes that in a
// tag.
func highestTag(tags []string, versions, filter string) (string, error) {
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return "", fmt.Errorf("spec.ref.semverFilter: %w", err)
	}
	var candidates []string
	for _, tag := range tags {
		if pattern.MatchString(tag) {
			candidates = append(candidates, strings.ReplaceAll(tag, "_", "+"))
		}
	}
	best, err := git.Ref{Semver: versions, WholeVersions: true}.HighestTag(candidates)
	if err != nil {
		return "", fmt.Errorf("spec.ref.semver %s: %w", versions, err)
	}
	return strings.ReplaceAll(best, "+", "_"), nil
}

// pull gives an artifact the content of its revision. It asks by digest, so it gets what has been verified.
func (f *ociFetcher) pull(a *Artifact) error {
	a.Head, a.identity = parseRevision(a.Revision), f.Spec.URL
	image, err := remote.Image(f.repo.Digest("sha256:"+a.Head.Commit), f.options...)
	if err != nil {
		return err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	a.metadata = manifest.Annotations

	selector := cmp.Or(f.Spec.LayerSelector, &sourcev1.OCILayerSelector{})
	i := slices.IndexFunc(manifest.Layers, func(layer v1.Descriptor) bool {
		return selector.MediaType == "" || selector.MediaType == string(layer.MediaType)
	})
	if i < 0 {
		return toolkit.Fail(sourcev1.OCILayerOperationFailedReason,
			errors.New(strings.TrimSpace("it has no layer "+selector.MediaType)))
	}
	layer, err := f.store(image, manifest.Layers[i])
	if err != nil {
		return err
	}
	if selector.Operation == sourcev1.OCILayerCopy {
		a.setArchive(f.sources.blobs, layer)
		return nil
	}
	if err := f.extract(a, layer); err != nil {
		return toolkit.Fail(sourcev1.OCILayerOperationFailedReason, fmt.Errorf("its layer: %w", err))
	}
	return nil
}

func (f *ociFetcher) store(image v1.Image, described v1.Descriptor) (*artifact.Blob, error) {
	content, err := openLayer(image, described, artifact.MaxBytes)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return f.sources.blobs.Copy(content)
}

// openLayer begins a download. The library checks the layer's size and digest as it is read.
func openLayer(image v1.Image, described v1.Descriptor, limit int64) (io.ReadCloser, error) {
	if described.Size < 0 || described.Size > limit {
		return nil, fmt.Errorf("its layer is larger than the limit of %d MiB", limit>>20)
	}
	layer, err := image.LayerByDigest(described.Digest)
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

func (f *ociFetcher) extract(a *Artifact, layer *artifact.Blob) error {
	files, links, err := f.sources.blobs.Extract(layer)
	if err != nil {
		return err
	}
	rules, err := readIgnoreRules(files, f.Spec.Ignore)
	if err != nil {
		return err
	}
	maps.DeleteFunc(files, func(name string, _ artifact.File) bool { return rules.ignores(name) })
	a.Links = slices.DeleteFunc(links, rules.ignores)
	return a.setFiles(f.sources.blobs, files)
}
