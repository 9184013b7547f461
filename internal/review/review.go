// Package review shows and checks what some files would deploy, with no cluster. The files may be anyone's: nothing of
// theirs is run, and no credential goes to a host that only they name.
package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/render/sops"
	"github.com/weir-gitops/weir/internal/schema"
)

// Config says what a review may reach, and what it takes the cluster to be.
type Config struct {
	// Base is the revision to compare with, or empty.
	Base    string
	Offline bool
	// TrustedHosts get the machine's git credentials. With TrustOwnHost, so does the host of the source's own repo.
	TrustedHosts []string
	TrustOwnHost bool
	// Keys lets SOPS use those of the process.
	Keys bool

	// Releases is set if the charts of HelmReleases are rendered.
	Releases bool
	Helm     helm.Config

	Version schema.Version
	// APIs are served besides those of Kubernetes and of the files' CRDs.
	APIs []string
}

// Session is one review of one source.
type Session struct {
	Config
	Fetcher *git.GuardedFetcher
	Charts  *chart.Cache

	spec    *app.Spec
	builtIn func() []string
	// templates has each rendering of a chart, by release.key.
	templates memo[*output]
	// trees has the files of the other repos that have charts, by commit.
	trees memo[*chart.Tree]
	// followed has the answers of Follows.
	followed memo[bool]
	// otherBranches are the refs of the source's own repo that it does not stand for.
	otherBranches sync.Map
	warm          sync.Once
	// versions has those that each CRD serves, by its digest.
	versions map[string][]string
	closers  []func()
}

// memo computes the value of each key once, however many goroutines ask. The zero value is ready to use.
type memo[V any] struct{ results sync.Map }

func (m *memo[V]) get(key string, compute func() (V, error)) (V, error) {
	result, _ := m.results.LoadOrStore(key, sync.OnceValues(compute))
	return result.(func() (V, error))()
}

// Reader finds the apps of one revision.
type Reader func(ctx context.Context, files artifact.Tree, isBase bool) (*Tree, error)

// Open begins a review of a spec's source, which must be open. It changes the spec to render with no cluster.
// The caller must close the session.
func Open(ctx context.Context, spec *app.Spec, config Config) (*Session, error) {
	s := &Session{Config: config, spec: spec, versions: map[string][]string{}}
	s.Charts = chart.NewCache(config.Helm.Charts, config.Offline)
	s.builtIn = sync.OnceValue(func() []string { return schema.Served(config.Version) })
	s.Fetcher = &git.GuardedFetcher{Offline: config.Offline, OwnHost: config.TrustOwnHost, Hosts: config.TrustedHosts}
	if dir := s.dir(); dir != nil {
		s.Fetcher.Cache, s.Fetcher.Own = dir.Mirrors, dir.Workdir.Origin(ctx)
	} else {
		s.Fetcher.Cache, s.Fetcher.Own = spec.Repo().Mirrors, spec.Repo().Remote
	}
	if host, _ := cmp.Or(s.Fetcher.Own, &git.Remote{}).Site(); config.Offline && spec.Repo() != nil && host != "" {
		s.Close()
		return nil, errors.New("--git-url must be fetched, and --offline is set; give the path of a checkout")
	}

	options := spec.Renders.Options()
	options.Charts = helm.CachedInflater(s.Charts)
	options.Preview = &render.Preview{Fetcher: s.Fetcher, NoKeys: !config.Keys}
	options.Decrypt = sops.Preview{Keys: config.Keys, Offline: config.Offline}.Decrypt
	spec.Renders = render.NewCache(s.Fetcher.Cache, options)
	return s, nil
}

// Close frees what the trees read from.
func (s *Session) Close() {
	for _, done := range slices.Backward(s.closers) {
		done()
	}
	s.Charts.Close()
}

// dir is nil unless the source is files on disk.
func (s *Session) dir() *artifact.Dir {
	dir, _ := s.spec.Source.(*artifact.Dir)
	return dir
}

// Paths are those of the source that are reviewed.
func (s *Session) Paths() []string { return s.spec.Paths }

// Label gives a path of the source as a person should see it.
func (s *Session) Label(name string) string {
	if dir := s.dir(); dir != nil {
		return dir.Workdir.Label(name)
	}
	return name
}

// NewRenderer makes a renderer with a cache of its own, for a directory that is built with an overlay.
func (s *Session) NewRenderer() *render.Renderer {
	options := s.spec.Renders.Options()
	return render.NewCache(s.Fetcher.Cache, render.Options{Charts: options.Charts, Preview: options.Preview}).NewRenderer()
}

// Follows reports whether what is reviewed stands for a ref of a repo: it is that branch, or is to be merged into it.
func (s *Session) Follows(ctx context.Context, remote git.Remote, ref string) (bool, error) {
	return s.followed.get(remote.Identity()+" "+ref, func() (bool, error) {
		isOwn := s.Fetcher.Own != nil && s.Fetcher.Own.Identity() == remote.Identity()
		if isOwn && strings.TrimPrefix(s.Base, "origin/") == ref {
			return true, nil
		}
		follows, err := s.spec.Previews(ctx, remote, ref)
		if isOwn && !follows {
			s.otherBranches.Store(ref, true)
		}
		return follows, err
	})
}

// Read finds the apps of the source as it is, and at the base if there is one. It renders the charts that may differ
// between the two, or with no base, all.
func (s *Session) Read(ctx context.Context, read Reader) (*Review, error) {
	revision, err := s.spec.Source.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	r := &Review{session: s, wanted: map[string]bool{}}
	files, err := s.spec.Source.Open(ctx, revision.Commit)
	if err != nil {
		return nil, err
	}
	r.Head, err = read(ctx, s.confine(ctx, files), false)
	if err != nil {
		return nil, err
	}
	r.Head.Revision = revision

	if s.Base != "" {
		files, err = s.spec.Source.OpenNamed(ctx, s.Base)
		if err != nil {
			return nil, err
		}
		r.Base, err = read(ctx, s.confine(ctx, files), true)
		if err != nil {
			return nil, err
		}
	}
	r.renderReleases(ctx)
	for ref := range s.otherBranches.Range {
		r.Head.Problems = append(r.Head.Problems, object.Problem{
			Severity: object.NotShown,
			Message:  fmt.Sprintf("what these files would change in %s, which is read from the origin instead", ref),
			Hint:     fmt.Sprintf("If they are to be merged into it, give --base origin/%s.", ref),
		})
	}
	return r, context.Cause(ctx)
}

// confine limits the files' submodules to what the review may reach, and closes the files with the session.
func (s *Session) confine(ctx context.Context, files artifact.Tree) artifact.Tree {
	s.closers = append(s.closers, files.Close)
	if commit, is := files.Files.(*git.CommitSnapshot); is {
		s.Fetcher.Confine(ctx, commit)
	}
	return files
}

// Review is the apps of a revision, and of the one that it is compared with.
type Review struct {
	// Base is nil if there is none.
	Head, Base *Tree

	session *Session
	// wanted are the names of the releases that are rendered.
	wanted map[string]bool
}

func (r *Review) sides() []*Tree {
	if r.Base == nil {
		return []*Tree{r.Head}
	}
	return []*Tree{r.Head, r.Base}
}
