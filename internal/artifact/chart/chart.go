// Package chart gets Helm charts from git, Helm repositories and OCI registries, with their dependencies.
// Charts and indexes stay on disk, so that memory holds only those that are being rendered.
package chart

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
)

// Ref says where a chart is: in a git repo if Git is set, or else in a Helm repository or a registry.
type Ref struct {
	Git, GitRef, Path string
	SkipDependencies  bool

	Repository, Name, Version string

	Login Login
}

// dir is the chart's directory in its git repo.
func (r Ref) dir() string { return path.Clean(strings.TrimLeft(r.Path, "/")) }

// wrap names a repository's chart in an error.
func (r Ref) wrap(err error) error {
	return fmt.Errorf("chart %s %s of %s: %w", r.Name, r.Version, withoutSecrets(r.Repository), err)
}

// Login is the credentials in a release's own Secret.
// It is part of each of a Store's cache keys, so that no release reads a chart with another's credentials.
type Login struct {
	Username, Password string
	DockerConfig       string
}

// Since gives the oldest cached answers that a caller accepts: for a git ref, and for the versions in a repository.
type Since struct{ Git, Versions time.Time }

// Config says how charts are reached.
type Config struct {
	Git git.Options
	// Home returns the source's own files if a repo and ref are the source's, or else nil. The function may be nil.
	Home func(ctx context.Context, remote git.Remote, ref string) (*Tree, error)
	// RepositoryFiles are Helm's repositories.yaml, read each time that they are needed.
	RepositoryFiles []string
	Registry        registry.Config
}

// Store fetches charts, and caches them on disk. It is safe for concurrent use.
type Store struct {
	config   Config
	git      *git.Cache
	registry *registry.Client
	disk     disk

	heads    memo[Ref, *Tree]
	built    memo[Ref, gitChart]
	indexes  memo[Ref, index]
	versions memo[Ref, listing]
	archives memo[Ref, Chart]
}

// NewStore returns a store, which touches neither the disk nor the network until it is used.
func NewStore(config Config) *Store {
	return &Store{
		config:   config,
		git:      git.NewCache(config.Git),
		registry: registry.New(config.Registry),
		disk:     disk{parent: config.Git.Dir},
	}
}

// Close removes the charts on disk, and any temporary mirrors.
func (s *Store) Close() {
	s.git.Close()
	s.registry.Close()
	s.disk.close()
}

// Sweep drops everything that has not been used since a time.
func (s *Store) Sweep(unused time.Time) {
	s.heads.sweep(unused)
	s.built.sweep(unused)
	s.indexes.sweep(unused)
	s.versions.sweep(unused)
	s.archives.sweep(unused)
	s.disk.sweep(unused)
}

// Get finds a chart. One that has not changed costs no download.
func (s *Store) Get(ctx context.Context, ref Ref, since Since) (Chart, error) {
	if ref.Git != "" {
		return s.fromGit(ctx, ref, since)
	}
	return s.fromRepository(ctx, ref, since.Versions)
}

// Chart is a chart that has been fetched, and that Helm is known to load.
type Chart struct {
	Name, Version string
	// Revision is the commit, or else the version.
	Revision string
	// Digest covers every file, those of dependencies too.
	Digest  string
	HasCRDs bool

	// Either packed is the file on disk that holds the chart's files, or archive reads its tar.gz.
	packed  string
	archive func() ([]byte, error)
	// tree and dir are set for a chart from git.
	tree *Tree
	dir  string
}

// Load gives a copy of the chart, which Helm may change.
func (c Chart) Load() (*v2.Chart, error) {
	files, err := c.files()
	if err != nil {
		return nil, err
	}
	loaded, err := loadTrusted(files)
	if err != nil {
		return nil, err
	}
	loaded.Metadata.Version = c.Version
	return loaded, nil
}

func (c Chart) files() ([]file, error) {
	if c.archive == nil {
		return unpack(c.packed)
	}
	data, err := c.archive()
	if err != nil {
		return nil, err
	}
	return untar(data)
}

// FromArchive checks a chart archive that the caller keeps. The chart calls read again at each use.
// The caller may change its Version.
func FromArchive(read func() ([]byte, error), digest string) (Chart, error) {
	files, err := Chart{archive: read}.files()
	if err != nil {
		return Chart{}, fmt.Errorf("it is not a chart archive: %w", err)
	}
	c, err := describe(files)
	c.archive, c.Digest = read, digest
	return c, err
}

// File reads a path from the chart's root. In git it may lead out of the chart, but not out of the repo.
func (c Chart) File(ctx context.Context, name string) ([]byte, error) {
	if c.tree == nil {
		files, err := c.files()
		if err != nil {
			return nil, err
		}
		return fileNamed(files, name)
	}
	snapshot, done := c.tree.Open(ctx)
	defer done()
	return read(snapshot, path.Join(c.dir, name))
}

type file struct {
	Name string
	Data []byte
}

func byName(a, b file) int { return strings.Compare(a.Name, b.Name) }

// load checks untrusted files against the limits, and has Helm load them.
func load(files []file) (*v2.Chart, error) {
	err := new(limits).check("", files, 0)
	if err != nil {
		return nil, err
	}
	loaded, err := loadTrusted(files)
	if err == nil && expandedSize(loaded, 0) > MaxValues {
		return nil, fmt.Errorf("with a copy of each dependency for each of its aliases, %w", ErrTooManyValues)
	}
	return loaded, err
}

// loadTrusted is for files that load has accepted before.
func loadTrusted(files []file) (*v2.Chart, error) {
	buffered := make([]*archive.BufferedFile, len(files))
	for i, f := range files {
		buffered[i] = &archive.BufferedFile{Name: f.Name, Data: f.Data}
	}
	return loader.LoadFiles(buffered)
}

// save checks that files are a chart, and puts it on disk.
func (s *Store) save(files []file) (Chart, error) {
	slices.SortFunc(files, byName)
	c, err := describe(files)
	if err != nil {
		return Chart{}, err
	}
	c.Digest, c.packed, err = s.disk.pack(files)
	return c, err
}

// describe checks that files are a whole chart.
func describe(files []file) (Chart, error) {
	loaded, err := load(files)
	if err != nil {
		return Chart{}, err
	}
	for _, wanted := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(sub *v2.Chart) bool { return sub.Name() == wanted.Name }) {
			return Chart{}, fmt.Errorf("it depends on %s, which is not in its charts directory", wanted.Name)
		}
	}
	version := loaded.Metadata.Version
	return Chart{Name: loaded.Name(), Version: version, Revision: version, HasCRDs: len(loaded.CRDObjects()) > 0}, nil
}
