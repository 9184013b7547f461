package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Offline makes the artifacts of sources from their manifests, with no cluster. It verifies no signature, and uses no
// Secret that they name, which would go to whichever host the same files name. It is safe for concurrent use.
type Offline struct {
	Fetcher  *git.GuardedFetcher
	Charts   *chart.Cache
	Registry registry.Config

	dir   string
	blobs *artifact.Blobs
	// made caches the result for each source, keyed by its manifest and its inputs.
	made sync.Map

	mu sync.Mutex
	// read has blobs by the IDs that git has for them. It is replaced, and never changed.
	read map[string]*artifact.Blob
}

// Open creates a temporary directory for the artifacts. The caller must call Close.
func (o *Offline) Open() (err error) {
	o.dir, err = os.MkdirTemp("", "weir-artifacts-")
	if err != nil {
		return err
	}
	o.blobs, err = artifact.OpenBlobs(o.dir)
	return err
}

// Close removes that directory.
func (o *Offline) Close() { _ = os.RemoveAll(o.dir) } // At worst, the system clears it.

// Files are those of an artifact. Equal pointers stand for equal files.
type Files struct {
	*artifact.Files
	// Tree has them for a chart.
	Tree *chart.Tree

	artifact *Artifact
	label    func(name string) string
}

// Label implements git.Snapshot. A file that comes from the checkout has its path there.
func (f *Files) Label(name string) string { return f.label(name) }

func newFiles(a *Artifact, label func(string) string) (*Files, error) {
	files, err := a.files()
	f := &Files{Files: files, artifact: a, label: label}
	f.Tree = &chart.Tree{Open: func(context.Context) (git.Snapshot, func()) { return f, func() {} }}
	return f, err
}

func labelIn(id object.ID) func(string) string {
	return func(name string) string { return toolkit.Name(id) + "//" + name }
}

// Checkout is the local copy of the repo that the command was given.
type Checkout struct {
	Files git.Snapshot
	Label func(name string) string
	// Is reports whether a source refers to the checkout. The URL and the ref are empty unless it is a GitRepository.
	Is func(ctx context.Context, id object.ID, url string, ref git.Ref) (bool, error)
}

// Catalog is the sources that one revision's files define.
type Catalog struct {
	*Offline
	Settings toolkit.Settings
	Checkout *Checkout
	// Find returns a manifest by its ID. Its Object is nil if the files lack it.
	Find       func(object.ID) toolkit.Manifest
	Generators []toolkit.Manifest
}

func once[T any](o *Offline, key string, build func() (T, error)) (T, error) {
	outcome, _ := o.made.LoadOrStore(key, sync.OnceValues(build))
	return outcome.(func() (T, error))()
}

func onlyInCluster(id object.ID) error {
	return object.MarkNotShown(fmt.Errorf("%s is not in the files, so only the cluster can have it", toolkit.Name(id)))
}

// Files gives the artifact of a source.
func (c *Catalog) Files(ctx context.Context, id object.ID) (*Files, error) {
	return c.files(ctx, id, nil)
}

// files is Files with the chain of sources that are being made from this one, to detect a cycle.
func (c *Catalog) files(ctx context.Context, id object.ID, users []object.ID) (files *Files, err error) {
	if slices.Contains(users, id) {
		return nil, errCycle
	}
	users = append(slices.Clip(users), id)
	manifest := c.Find(id)
	if id.GroupKind == toolkit.GitRepository && manifest.Object != nil {
		files, err = c.git(ctx, manifest, users)
		return files, withName(id, err)
	}
	isCheckout, err := c.Checkout.Is(ctx, id, "", git.Ref{})
	switch {
	case err != nil:
	case isCheckout:
		files, err = c.checkout(ctx, &gitFetcher{gitRepository: &gitRepository{}}, "")
	case id.GroupKind == toolkit.ExternalArtifact:
		return c.generated(ctx, id, users)
	case manifest.Object == nil:
		return nil, onlyInCluster(id)
	case id.GroupKind == toolkit.OCIRepository:
		files, err = c.oci(ctx, manifest)
	default:
		err = object.MarkNotShown(errors.New("weir does not fetch this kind of source"))
	}
	return files, withName(id, err)
}

func withName(id object.ID, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", toolkit.Name(id), err)
}

// unusable returns why a spec cannot be fetched. It ignores the logins and signatures that weir does not implement,
// since another controller may well fetch the source.
func unusable(head *toolkit.Head, f fetcher) error {
	if failure := head.Refusal(); failure != nil {
		return failure
	}
	if failure := f.check(); failure != nil && failure.Reason != toolkit.UnsupportedReason {
		return failure
	}
	return nil
}

func (c *Catalog) inputs(ctx context.Context, ids, users []object.ID) (inputs []*Files, artifacts []*Artifact, err error) {
	for _, id := range ids {
		input, err := c.files(ctx, id, users)
		if err != nil {
			return nil, nil, err
		}
		inputs, artifacts = append(inputs, input), append(artifacts, input.artifact)
	}
	return inputs, artifacts, nil
}

func keyOf(manifest toolkit.Manifest, inputs []*Files) string {
	key := manifest.ID.Qualified() + " " + manifest.Digest
	for _, input := range inputs {
		key += fmt.Sprintf(" %p", input)
	}
	return key
}

func (c *Catalog) git(ctx context.Context, manifest toolkit.Manifest, users []object.ID) (*Files, error) {
	f := &gitFetcher{gitRepository: toolkit.DecodeManifest[sourcev1.GitRepositorySpec, sourcev1.GitRepositoryStatus](manifest)}
	isCheckout, err := c.Checkout.Is(ctx, manifest.ID, f.Spec.URL, f.ref())
	if err == nil && !isCheckout {
		err = cmp.Or(unknownIn(manifest), unusable(&f.Head, f))
	}
	if err != nil {
		return nil, err
	}
	var inputs []*Files
	inputs, f.includes, err = c.inputs(ctx, f.includedIDs(), users)
	if err != nil {
		return nil, fmt.Errorf("spec.include: %w", err)
	}
	if isCheckout {
		return c.checkout(ctx, f, keyOf(manifest, inputs))
	}
	return once(c.Offline, keyOf(manifest, inputs), func() (*Files, error) {
		remote, _ := git.ParseRemote(f.Spec.URL) // It has been checked.
		mirror, commit, err := c.Fetcher.Fetch(ctx, remote, f.ref())
		if err != nil {
			return nil, helm.OutOfReach(err, f.Spec.SecretRef != nil)
		}
		snapshot := c.Fetcher.Snapshot(ctx, mirror, commit.ID)
		defer snapshot.Close()
		return c.readGit(ctx, f, snapshot, labelIn(manifest.ID))
	})
}

// unknownIn fails if the URL or the ref has a placeholder, so that no request goes to a made-up address.
func unknownIn(manifest toolkit.Manifest) error {
	fields := manifest.Fields("")
	if object.HasPlaceholder(fmt.Sprint(fields.Get("spec", "url"), fields.Get("spec", "ref"))) {
		return object.MarkNotShown(errors.New("its URL or its ref has a value that is not known"))
	}
	return nil
}

func (c *Catalog) checkout(ctx context.Context, f *gitFetcher, key string) (*Files, error) {
	return once(c.Offline, fmt.Sprintf("%p %s", c.Checkout, key), func() (*Files, error) {
		return c.readGit(ctx, f, c.Checkout.Files, c.Checkout.Label)
	})
}

func (c *Catalog) readGit(ctx context.Context, f *gitFetcher, snapshot git.Snapshot, label func(string) string) (*Files, error) {
	c.mu.Lock()
	earlier := c.read
	c.mu.Unlock()
	r, err := f.readFiles(ctx, snapshot, c.blobs, earlier)
	if err != nil {
		return nil, err
	}
	maps.Copy(r.read, earlier)
	c.mu.Lock()
	c.read = r.read
	c.mu.Unlock()

	a := &Artifact{}
	if err := a.setFiles(c.blobs, r.files); err != nil {
		return nil, err
	}
	return newFiles(a, label)
}

func (c *Catalog) ociFetcher(manifest toolkit.Manifest) (*ociFetcher, error) {
	f := &ociFetcher{
		ociRepository: toolkit.DecodeManifest[sourcev1.OCIRepositorySpec, sourcev1.OCIRepositoryStatus](manifest),
		sources:       &Sources{blobs: c.blobs},
	}
	return f, cmp.Or(unknownIn(manifest), unusable(&f.Head, f))
}

func (c *Catalog) oci(ctx context.Context, manifest toolkit.Manifest) (*Files, error) {
	return once(c.Offline, keyOf(manifest, nil), func() (*Files, error) {
		f, err := c.ociFetcher(manifest)
		if err != nil {
			return nil, err
		}
		a, err := c.pull(ctx, f)
		if err != nil {
			return nil, err
		}
		return newFiles(a, labelIn(manifest.ID))
	})
}

// pull logs in only with what the user has given for that registry.
func (c *Catalog) pull(ctx context.Context, f *ociFetcher) (a *Artifact, err error) {
	if c.Fetcher.Offline {
		return nil, fmt.Errorf("it is not fetched: %w", git.ErrOffline)
	}
	ctx, cancel := withTimeout(ctx, f.Spec.Timeout)
	defer cancel()
	f.repo, _ = f.repository() // It has been checked.
	login, err := registry.FileLogin(c.Registry.DockerConfig, f.repo)
	if err != nil {
		return nil, err
	}
	f.options = []remote.Option{remote.WithContext(ctx), remote.WithUserAgent(c.Registry.UserAgent)}
	if login != (authn.AuthConfig{}) {
		f.options = append(f.options, remote.WithAuth(authn.FromConfig(login)))
	}

	tag, digest, err := f.resolve()
	if err == nil {
		a = &Artifact{Revision: strings.TrimPrefix(tag+"@"+digest, "@")}
		err = f.pull(a)
	}
	if err != nil {
		access := f.access()
		hasLogin := access.Secret != nil || access.Certificates != nil || access.Account != "" || access.usesCloud()
		secrets := redact.Secrets{login.Password, login.Auth, login.IdentityToken, login.RegistryToken}
		return nil, masked{helm.OutOfReach(fmt.Errorf("cannot pull %s: %w", f.Spec.URL, err), hasLogin), secrets}
	}
	return a, nil
}

// masked hides the login in an error, since a registry's answer may quote it.
type masked struct {
	error
	secrets redact.Secrets
}

func (m masked) Error() string { return m.secrets.Redact(m.error.Error()) }

func (m masked) Unwrap() error { return m.error }

// generated finds the ArtifactGenerator that makes an artifact.
func (c *Catalog) generated(ctx context.Context, id object.ID, users []object.ID) (*Files, error) {
	var failure error
	for _, manifest := range c.Generators {
		g := &generation{}
		g.generator = toolkit.DecodeManifest[watcher.ArtifactGeneratorSpec, watcher.ArtifactGeneratorStatus](manifest)
		names := func(a watcher.OutputArtifact) bool { return a.Name == id.Name || g.Spec.PathPattern != "" }
		if g.Namespace != id.Namespace || !slices.ContainsFunc(g.Spec.OutputArtifacts, names) {
			continue
		}
		outputs, err := c.generate(ctx, g, manifest, users)
		if outputs[id] != nil {
			return outputs[id], nil
		}
		failure = cmp.Or(failure, withName(manifest.ID, err))
	}
	return nil, cmp.Or(failure, onlyInCluster(id))
}

func (c *Catalog) generate(
	ctx context.Context, g *generation, manifest toolkit.Manifest, users []object.ID,
) (map[object.ID]*Files, error) {
	var inputs []*Files
	err := g.open(c.Settings, func(ids []object.ID) (artifacts []*Artifact, err error) {
		inputs, artifacts, err = c.inputs(ctx, ids, users)
		return artifacts, err
	})
	if err != nil {
		return nil, err
	}
	return once(c.Offline, keyOf(manifest, inputs), func() (map[object.ID]*Files, error) {
		type place struct {
			id   object.ID
			name string
		}
		labels := map[place]string{}
		g.blobs, g.checkUnclaimed = c.blobs, func(object.ID) error { return nil }
		g.copied = func(id object.ID, to string, from *Artifact, name string) {
			i := slices.IndexFunc(inputs, func(input *Files) bool { return input.artifact == from })
			labels[place{id, to}] = inputs[i].Label(name)
		}
		outputs, err := g.buildAll(ctx)
		if err != nil {
			return nil, err
		}
		all := map[object.ID]*Files{}
		for _, made := range outputs {
			label := func(name string) string { return cmp.Or(labels[place{made.id, name}], labelIn(made.id)(name)) }
			all[made.id], _ = newFiles(made.Artifact, label) // Its files are there.
		}
		return all, nil
	})
}
