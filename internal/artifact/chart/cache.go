package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// keptFor is how long a Cache keeps a chart that no command has used.
const keptFor = 30 * 24 * time.Hour

// Cache gets charts for one command, and keeps them on disk for the next. Any number of commands may share its directory.
// It is safe for concurrent use.
type Cache struct {
	// Store returns the store that has the cache's logins and directory. That store does not obey --offline.
	Store   func() *Store
	offline bool
	used    atomic.Bool

	charts   memo[string, Chart]
	built    memo[buildKey, Chart]
	outlines memo[string, Outline]
}

// NewCache returns a cache that keeps its charts under config.Git.Dir.
// If that is empty or cannot be written, nothing is kept for the next command.
func NewCache(config Config, offline bool) *Cache {
	config.Registry.NoCloud = true // Files that the user does not trust may have named the registry.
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

// Close removes the charts that have not been used for keptFor, or all of them if the cache is a temporary one.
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

// A record is a JSON file that describes a chart. These begin its name; the digit is the version of its format.
const chartRecord, outlineRecord = "chart1-", "outline1-"

func recordName(kind, key string) string {
	return fmt.Sprintf("%s%.16x", kind, sha256.Sum256([]byte(key)))
}

func (c *Cache) writeRecord(name string, value any) {
	// A record that cannot be written only means another fetch next time.
	_, _ = c.Store().disk.write(name, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// readRecord returns a record, and the cache's directory.
func readRecord[T any](c *Cache, name string) (value T, dir string, found bool) {
	dir, err := c.Store().disk.open()
	if err != nil {
		return value, "", false
	}
	file := filepath.Join(dir, name)
	data, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(data, &value) != nil {
		return value, dir, false
	}
	return value, dir, touch(file)
}

// GetOrFetch returns the chart that a key stands for, and calls fetch if it must. A fixed chart is fetched only if the cache
// lacks it. Any other is fetched once for each command; offline, the last one that was fetched is used.
// The chart that fetch returns must be in this cache's store.
func (c *Cache) GetOrFetch(ctx context.Context, key string, fixed bool, fetch func() (Chart, error)) (Chart, error) {
	return c.charts.once(ctx, key, func() (Chart, error) {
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
			c.writeRecord(name, fetched)
		}
		return fetched, err
	})
}

// IsExact reports whether a version or a tag is a single version and not a range. Its chart is taken never to change.
func IsExact(version string) bool { return exact(strings.ReplaceAll(version, "_", "+")) }

// Pull returns a chart from a Helm repository or a registry.
func (c *Cache) Pull(ctx context.Context, ref Ref) (Chart, error) {
	key := fmt.Sprintf("%q %q %q", ref.Repository, ref.Name, ref.Version)
	found, err := c.GetOrFetch(ctx, key, exact(ref.Version), func() (Chart, error) {
		return c.Store().find(ctx, ref, time.Time{})
	})
	if err != nil {
		return Chart{}, ref.wrap(err)
	}
	return found, nil
}

// Unpack stores the chart in an archive.
func (c *Cache) Unpack(archive []byte) (Chart, error) {
	draft, err := Unpack(archive)
	if err != nil {
		return Chart{}, err
	}
	return c.Store().save(draft.files)
}

// BuildError means that a chart's files were found, but no chart could be built from them.
type BuildError struct{ error }

func (e *BuildError) Unwrap() error { return e.error }

// buildKey names one way of building the chart in a directory of a tree.
type buildKey struct {
	tree         *Tree
	dir, variant string
}

// fromTree builds a chart once for each key.
func (c *Cache) fromTree(ctx context.Context, key buildKey, build func(git.Snapshot) ([]file, error)) (Chart, error) {
	return c.built.once(ctx, key, func() (built Chart, err error) {
		snapshot, done := key.tree.Open(ctx)
		defer done()
		files, err := build(snapshot)
		if err == nil {
			built, err = c.Store().save(files)
		}
		if err != nil {
			return Chart{}, &BuildError{fmt.Errorf("chart %s: %w", key.dir, err)}
		}
		built.tree, built.dir = key.tree, key.dir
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

// Build makes the chart at ref.Path in a tree of its repo.
func (c *Cache) Build(ctx context.Context, tree *Tree, ref Ref) (Chart, error) {
	key := buildKey{tree, ref.dir(), fmt.Sprint(ref.SkipDependencies)}
	return c.fromTree(ctx, key, func(snapshot git.Snapshot) ([]file, error) {
		b := newBuilder(snapshot)
		if !ref.SkipDependencies {
			b.fetch = c.dependency
		}
		return b.chartAt(ctx, key.dir, 0)
	})
}

// BuildEdited makes a chart as Flux's HelmChart does: from a directory or an archive in a tree, with edits.
func (c *Cache) BuildEdited(ctx context.Context, tree *Tree, name string, edits Edits) (Chart, error) {
	key := buildKey{tree, Within(name), fmt.Sprintf("%#v", edits)}
	return c.fromTree(ctx, key, func(snapshot git.Snapshot) ([]file, error) {
		draft, err := buildDraft(ctx, snapshot, name, c.dependency)
		if err != nil {
			return nil, err
		}
		_, err = draft.Adapt(edits)
		return draft.files, err
	})
}

// Edit returns a repository's chart with its defaults replaced by values files from the chart itself.
func (c *Cache) Edit(ctx context.Context, of Chart, edits Edits) (Chart, error) {
	if len(edits.ValuesFiles) == 0 {
		return of, nil
	}
	return c.charts.once(ctx, fmt.Sprintf("%s %#v", of.Digest, edits), func() (Chart, error) {
		files, err := of.files()
		if err != nil {
			return Chart{}, err
		}
		draft := &Draft{Name: of.Name, Version: of.Version, files: files}
		draft.readValues = func(name string) ([]byte, error) { return fileNamed(files, name) }
		if _, err := draft.Adapt(edits); err != nil {
			return Chart{}, err
		}
		return c.Store().save(draft.files)
	})
}

// Outline returns a chart's outline. That is kept on disk, so each chart is searched only once.
func (c *Cache) Outline(ctx context.Context, of Chart) (Outline, error) {
	return c.outlines.once(ctx, of.Digest, func() (Outline, error) {
		name := recordName(outlineRecord, of.Digest)
		if outline, _, found := readRecord[Outline](c, name); found {
			return outline, nil
		}
		loaded, err := of.Load()
		if err != nil {
			return Outline{}, err
		}
		outline := outlineOf(loaded)
		c.writeRecord(name, outline)
		return outline, nil
	})
}
