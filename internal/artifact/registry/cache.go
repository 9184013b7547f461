package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	// cacheLimit holds about half a million tags.
	cacheLimit = 256 << 20
	// shelfFormat changes with what a shelf means. A file of any other is read as empty.
	shelfFormat = 1
)

// cache keeps a file for each repository, and nothing in memory between scans. Whatever is lost is fetched again.
type cache struct {
	limit int64

	mu        sync.Mutex
	dir       string
	temporary bool
	locks     map[string]chan struct{}
	// written counts bytes since the size was last checked.
	written int64
	fault   error
}

// shelf is what is known of one repository. Whoever has opened it is the only one to use it.
type shelf struct {
	Format int                `json:"format"`
	Names  map[string]pointer `json:"names"`
	Images map[string]facts   `json:"images"`

	file    string
	release func()
}

// pointer is where a tag or a digest led. Its times are Unix times.
type pointer struct {
	Digest string `json:"digest,omitempty"`
	// Seen is since when it has led there, and Moved is set if it led elsewhere before.
	Seen    int64 `json:"seen"`
	Moved   bool  `json:"moved,omitempty"`
	Checked int64 `json:"checked"`
	Missing bool  `json:"missing,omitempty"`
}

func newCache(dir string) *cache {
	c := &cache{limit: cacheLimit, written: cacheLimit, temporary: dir == "", locks: map[string]chan struct{}{}}
	if !c.temporary {
		c.dir = filepath.Join(dir, "registry")
	}
	return c
}

func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.temporary && c.dir != "" {
		_ = os.RemoveAll(c.dir) // at worst, the system clears it
	}
}

func (c *cache) lastFault() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fault
}

func (c *cache) open(ctx context.Context, repository string) (*shelf, error) {
	c.mu.Lock()
	if c.locks[repository] == nil {
		c.locks[repository] = make(chan struct{}, 1)
	}
	lock := c.locks[repository]
	c.mu.Unlock()
	select {
	case lock <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	dir := c.dir
	c.mu.Unlock()
	s, file := &shelf{}, fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(repository)))
	if dir != "" {
		data, _ := os.ReadFile(filepath.Join(dir, file))                  // none is as good as a damaged one
		_ = os.Chtimes(filepath.Join(dir, file), time.Time{}, time.Now()) // what is in use is evicted last
		if json.Unmarshal(data, s) != nil {
			s.Format = 0
		}
	}
	if s.Format != shelfFormat || s.Names == nil || s.Images == nil {
		s = &shelf{Format: shelfFormat, Names: map[string]pointer{}, Images: map[string]facts{}}
	}
	s.file, s.release = file, func() { <-lock }
	return s, nil
}

func (c *cache) save(s *shelf) {
	data, err := json.Marshal(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		err = c.write(s.file, data)
	}
	c.fault = nil
	if err != nil {
		c.fault = fmt.Errorf("cannot write the registry cache, so each scan fetches everything again: %w", err)
	}
	c.written += int64(len(data))
	if c.written > c.limit/16 {
		c.written = 0
		c.evict()
	}
}

func (c *cache) write(file string, data []byte) (err error) {
	if c.dir == "" {
		c.dir, err = os.MkdirTemp("", "weir-registry-")
		if err != nil {
			return err
		}
	}
	path := filepath.Join(c.dir, file)
	if err := cmp.Or(os.MkdirAll(c.dir, 0o700), os.WriteFile(path+".new", data, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// evict removes the files that were used longest ago, and leaves room for what is written until it next runs.
func (c *cache) evict() {
	entries, _ := os.ReadDir(c.dir) // what cannot be listed cannot be removed
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	size := c.limit / 16
	for _, file := range files {
		size += file.Size()
		if size > c.limit {
			_ = os.Remove(filepath.Join(c.dir, file.Name())) // the next round tries again
		}
	}
}
