package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/redact"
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

func (f *ociFetcher) usesCloud() bool {
	return cmp.Or(f.Spec.Provider, sourcev1.GenericOCIProvider) != sourcev1.GenericOCIProvider
}

func (f *ociFetcher) check() *toolkit.Failure {
	if _, err := f.repository(); err != nil {
		return toolkit.Stall(sourcev1.URLInvalidReason, errors.New("spec.url must be like oci://host/path, with no login, tag or digest"))
	}
	switch verify := f.Spec.Verify; {
	case f.usesCloud() && f.Spec.ServiceAccountName != "":
		return toolkit.Unsupported("the cloud identity of spec.serviceAccountName; give a login in spec.secretRef")
	case verify == nil:
		return nil
	case verify.Provider != "cosign":
		return toolkit.Unsupported("spec.verify.provider: " + verify.Provider + ", so nothing is fetched")
	case verify.SecretRef == nil || verify.TrustedRootSecretRef != nil:
		return toolkit.Unsupported("keyless verification, so nothing is fetched; give public keys in spec.verify.secretRef")
	}
	return nil
}

func (f *ociFetcher) fetch(ctx context.Context, previous *Artifact) (*Artifact, error) {
	return f.session(ctx, func(ctx context.Context) (*Artifact, error) {
		tag, digest, err := f.resolve()
		if err != nil {
			return nil, err
		}
		revision := strings.TrimPrefix(tag+"@"+digest, "@")
		var keys map[string][]byte
		if f.Spec.Verify != nil {
			keys, err = f.sources.secret(ctx, &f.Head, f.Spec.Verify.SecretRef)
		}
		if err != nil {
			return nil, toolkit.Fail(sourcev1.VerificationError, err)
		}
		stamp := fmt.Sprintln(f.UID, f.Generation, revision, keys)
		if previous != nil && previous.stamp == stamp {
			return previous, nil
		}

		a := &Artifact{Revision: revision, stamp: stamp}
		if f.Spec.Verify != nil {
			if err := verifyCosign(f.repo.Digest(digest), keys, f.options); err != nil {
				return nil, toolkit.Fail(sourcev1.VerificationError, fmt.Errorf("revision %s %w", revision, err))
			}
			a.verified = "verified signature of revision " + revision
		}
		return a, f.pull(a)
	})
}

func (f *ociFetcher) restore(ctx context.Context, revision string) (*Artifact, error) {
	return f.session(ctx, func(context.Context) (*Artifact, error) {
		a := &Artifact{Revision: revision}
		return a, f.pull(a)
	})
}

// session logs in for some work. A registry's answer may quote the login, so that is taken out of the error.
func (f *ociFetcher) session(ctx context.Context, work func(context.Context) (*Artifact, error)) (_ *Artifact, err error) {
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	f.repo, err = f.repository()
	if err != nil {
		return nil, err
	}
	login, errLogin := f.login(ctx)
	connections, errTransport := f.transport(ctx)
	if err := cmp.Or(errLogin, errTransport); err != nil {
		return nil, toolkit.Fail(sourcev1.AuthenticationFailedReason, err)
	}
	defer connections.CloseIdleConnections()

	auth := authn.Anonymous
	if login != (authn.AuthConfig{}) {
		auth = authn.FromConfig(login)
	}
	f.options = []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(connections), remote.WithUserAgent(f.sources.env.UserAgent),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), // The source has its own.
	}
	puller, err := remote.NewPuller(f.options...)
	if err != nil {
		return nil, err
	}
	f.options = append(f.options, remote.Reuse(puller))

	a, err := work(ctx)
	if err == nil {
		return a, nil
	}
	reason := toolkit.Fail(sourcev1.OCIPullFailedReason, err).Reason
	if answer, is := errors.AsType[*transport.Error](err); is && reason == sourcev1.OCIPullFailedReason &&
		(answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden) {
		reason = sourcev1.AuthenticationFailedReason
	}
	secrets := redact.Secrets{login.Password, login.Auth, login.IdentityToken, login.RegistryToken}
	cause := secrets.From(cmp.Or(context.Cause(ctx), err).Error())
	return nil, toolkit.Fail(reason, fmt.Errorf("cannot pull %s: %s", f.Spec.URL, cause))
}

func (f *ociFetcher) transport(ctx context.Context) (*http.Transport, error) {
	data, err := f.sources.secret(ctx, &f.Head, f.Spec.CertSecretRef)
	if err != nil {
		return nil, err
	}
	proxy, err := f.sources.proxy(ctx, &f.Head, f.Spec.ProxySecretRef)
	if err != nil {
		return nil, err
	}
	return certificates(data).transport(proxy)
}

// login takes the object's own Secrets first. The process's cloud identity is only for those that it is lent to.
func (f *ociFetcher) login(ctx context.Context) (authn.AuthConfig, error) {
	keys, err := f.keyring(ctx)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if login, found := keys.Login(f.repo); found || !f.usesCloud() {
		return login, nil
	}
	if !f.sources.env.LendsTo(f.Namespace) && !f.sources.hooks.Vouches(ctx, &f.Head, f.isAsIn) {
		return authn.AuthConfig{}, fmt.Errorf("spec.provider: %s would use weir's own cloud identity, %s; or give a login in spec.secretRef",
			f.Spec.Provider, f.sources.env.NotLent(f.Namespace))
	}
	return f.sources.clouds.CloudLogin(ctx, f.repo.RegistryStr())
}

// isAsIn compares the spec with a manifest's, but for the fields that have defaults or that cannot lead a login astray.
func (f *ociFetcher) isAsIn(manifest []byte) bool {
	var inGit sourcev1.OCIRepository
	err := json.Unmarshal(manifest, &inGit)
	inGit.Spec.Suspend, inGit.Spec.Timeout, inGit.Spec.Verify = f.Spec.Suspend, f.Spec.Timeout, f.Spec.Verify
	return err == nil && equality.Semantic.DeepEqual(inGit.Spec, f.Spec)
}

func (f *ociFetcher) keyring(ctx context.Context) (keys registry.Keyring, err error) {
	var names []string
	if f.Spec.SecretRef != nil {
		names = append(names, f.Spec.SecretRef.Name)
	}
	if f.Spec.ServiceAccountName != "" {
		account, err := toolkit.Read[core.ServiceAccount](ctx, f.sources.env.References, &f.Head, kube.ServiceAccounts, f.Spec.ServiceAccountName)
		if err != nil {
			return keys, err
		}
		for _, secret := range account.ImagePullSecrets {
			names = append(names, secret.Name)
		}
	}

	for _, secret := range names {
		data, err := f.sources.env.References.Secret(ctx, &f.Head, secret)
		if err != nil {
			return keys, err
		}
		if legacy := data[core.DockerConfigKey]; legacy != nil {
			keys.Add("Secret "+secret, legacy, true)
		} else {
			keys.Add("Secret "+secret, data[core.DockerConfigJsonKey], false)
		}
	}
	if len(keys.Faults) > 0 {
		return keys, errors.New(keys.Faults[0])
	}
	return keys, nil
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

// highestTag allows for Helm, which writes a version's plus as an underscore.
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
		return toolkit.Fail(sourcev1.OCILayerOperationFailedReason, errors.New(strings.TrimSpace("it has no layer "+selector.MediaType)))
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

// store downloads a layer. The library holds it to its size and its digest.
func (f *ociFetcher) store(image v1.Image, described v1.Descriptor) (*artifact.Blob, error) {
	if described.Size < 0 || described.Size > artifact.MaxBytes {
		return nil, artifact.ErrTooMuch
	}
	layer, err := image.LayerByDigest(described.Digest)
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return f.sources.blobs.Copy(content)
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
