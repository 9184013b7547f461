package chart

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// keptFor is how long a Cache keeps what no command uses.
const keptFor = 30 * 24 * time.Hour

// Vendored makes the chart in a directory of a snapshot, with the dependencies that are in it.
func (s *Store) Vendored(ctx context.Context, snapshot git.Snapshot, dir string) (Chart, error) {
	b, err := s.build(ctx, snapshot, dir, true, time.Time{})
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s: %w", snapshot.Label(dir), err)
	}
	return b.Chart, nil
}

// Cache gets charts for one command, and keeps them on disk for the next. Any number of commands may share its directory.
// It is safe for concurrent use.
type Cache struct {
	// Store has the cache's logins and directory. It does not obey --offline.
	Store   func() *Store
	offline bool
	used    atomic.Bool

	charts   memo[string, Chart]
	outlines memo[string, Outline]
}

// NewCache keeps the charts under config.Git.Dir. If that is empty or cannot be written, it keeps none.
func NewCache(config Config, offline bool) *Cache {
	config.Registry.NoCloud = true // Someone else may have named the registry.
	c := &Cache{offline: offline}
	c.Store = sync.OnceValue(func() *Store {
		c.used.Store(true)
		s := NewStore(config)
		if _, err := s.disk.write("writable", func(io.Writer) error { return nil }); err != nil {
			s.disk.parent, s.disk.dir = "", ""
		}
		return s
	})
	return c
}

// Close removes what has long been unused.
func (c *Cache) Close() {
	if !c.used.Load() {
		return
	}
	s := c.Store()
	s.registry.Close()
	if s.disk.parent == "" {
		s.disk.close()
	} else {
		s.disk.sweep(time.Now().Add(-keptFor))
	}
}

// The kinds of record, with their formats. Each is the start of a file's name.
const chartRecord, outlineRecord = "chart1-", "outline1-"

func recordName(kind, key string) string {
	return fmt.Sprintf("%s%.16x", kind, sha256.Sum256([]byte(key)))
}

func writeRecord[T any](c *Cache, name string, value T) {
	// What cannot be kept is fetched again next time.
	_, _ = c.Store().disk.write(name, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// readRecord gives the directory too.
func readRecord[T any](c *Cache, name string) (value T, dir string, found bool) {
	dir, err := c.Store().disk.open()
	if err != nil {
		return value, "", false
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	found = err == nil && json.Unmarshal(data, &value) == nil && touch(filepath.Join(dir, name))
	return value, dir, found
}

// Through gives the chart that a key stands for. One that is fixed is fetched only if the cache lacks it. Any other is
// fetched once for each command, and offline is as it was last fetched. Fetch must give a chart of this cache.
func (c *Cache) Through(ctx context.Context, key string, fixed bool, fetch func() (Chart, error)) (Chart, error) {
	return c.charts.get(ctx, key, time.Time{}, nil, func(Chart) (Chart, error) {
		name := recordName(chartRecord, key)
		kept, dir, found := readRecord[Chart](c, name)
		kept.packed = filepath.Join(dir, filepath.Base(kept.Digest))
		switch {
		case found && (fixed || c.offline) && touch(kept.packed):
			return kept, nil
		case c.offline:
			return Chart{}, fmt.Errorf("it is not in the cache, and %w", git.ErrOffline)
		}
		fetched, err := fetch()
		if err == nil {
			writeRecord(c, name, fetched)
		}
		return fetched, err
	})
}

// IsExact reports whether a version or a tag stands only for itself, so that its chart is taken never to change.
func IsExact(version string) bool { return exact(strings.ReplaceAll(version, "_", "+")) }

// Pull gives a chart of a repository.
func (c *Cache) Pull(ctx context.Context, ref Ref) (Chart, error) {
	key := fmt.Sprintf("%q %q %q", ref.Repository, ref.Name, ref.Version)
	found, err := c.Through(ctx, key, exact(ref.Version), func() (Chart, error) { return c.Store().find(ctx, ref, time.Time{}) })
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s %s of %s: %w", ref.Name, ref.Version, withoutSecrets(ref.Repository), err)
	}
	return found, nil
}

// Unpack takes a chart's archive.
func (c *Cache) Unpack(archive []byte) (Chart, error) {
	draft, err := Unpack(archive)
	if err != nil {
		return Chart{}, err
	}
	return c.Store().keep(draft.files)
}

// BuildError is a chart whose files are there, and that could not be made of them.
type BuildError struct{ error }

func (e *BuildError) Unwrap() error { return e.error }

// fromTree builds a chart once for each key.
func (c *Cache) fromTree(ctx context.Context, tree *Tree, dir, key string, build func(git.Snapshot) ([]file, error)) (Chart, error) {
	return c.charts.get(ctx, fmt.Sprintf("%p %q %s", tree, dir, key), time.Time{}, nil, func(Chart) (built Chart, err error) {
		snapshot, done := tree.Open(ctx)
		defer done()
		files, err := build(snapshot)
		if err == nil {
			built, err = c.Store().keep(files)
		}
		if err != nil {
			return Chart{}, &BuildError{fmt.Errorf("chart %s: %w", dir, err)}
		}
		built.tree, built.dir = tree, dir
		return built, nil
	})
}

func (c *Cache) dependency(ctx context.Context, ref Ref) ([]file, error) {
	found, err := c.Pull(ctx, ref)
	if err != nil {
		return nil, err
	}
	return found.files()
}

// Build gives the chart that a ref names in the files of its repo.
func (c *Cache) Build(ctx context.Context, tree *Tree, ref Ref) (Chart, error) {
	dir := path.Clean(strings.TrimLeft(ref.Path, "/"))
	return c.fromTree(ctx, tree, dir, fmt.Sprint(ref.SkipDependencies), func(snapshot git.Snapshot) ([]file, error) {
		b := &builder{built: built{read: map[string]string{}}, snapshot: snapshot}
		if !ref.SkipDependencies {
			b.fetch = c.dependency
		}
		return b.chartAt(ctx, dir, 0)
	})
}

// BuildEdited is Build as a HelmChart of Flux does it.
func (c *Cache) BuildEdited(ctx context.Context, tree *Tree, name string, edits Edits) (Chart, error) {
	return c.fromTree(ctx, tree, Within(name), fmt.Sprintf("%#v", edits), func(snapshot git.Snapshot) ([]file, error) {
		draft, err := Build(ctx, snapshot, name, func(ctx context.Context, ref Ref) ([]byte, error) {
			files, err := c.dependency(ctx, ref)
			var archive bytes.Buffer
			if err == nil {
				err = (&Draft{Name: ref.Name, files: files}).Package(&archive)
			}
			return archive.Bytes(), err
		})
		if err != nil {
			return nil, err
		}
		_, err = draft.Adapt(edits)
		return draft.files, err
	})
}

// Edit gives a chart of a repository with the values files that are in it.
func (c *Cache) Edit(ctx context.Context, of Chart, edits Edits) (Chart, error) {
	if len(edits.ValuesFiles) == 0 {
		return of, nil
	}
	return c.charts.get(ctx, fmt.Sprintf("%s %#v", of.Digest, edits), time.Time{}, nil, func(Chart) (Chart, error) {
		files, err := of.files()
		if err != nil {
			return Chart{}, err
		}
		draft := &Draft{Name: of.Name, Version: of.Version, files: files}
		draft.readValues = func(name string) ([]byte, error) { return fileNamed(files, name) }
		if _, err := draft.Adapt(edits); err != nil {
			return Chart{}, err
		}
		return c.Store().keep(draft.files)
	})
}

// Outline says what a chart may have to do with others. It is read from the chart only once.
func (c *Cache) Outline(ctx context.Context, of Chart) (Outline, error) {
	return c.outlines.get(ctx, of.Digest, time.Time{}, nil, func(Outline) (Outline, error) {
		name := recordName(outlineRecord, of.Digest)
		if outline, _, found := readRecord[Outline](c, name); found {
			return outline, nil
		}
		loaded, err := of.Load()
		if err != nil {
			return Outline{}, err
		}
		outline := outlineOf(loaded)
		writeRecord(c, name, outline)
		return outline, nil
	})
}
