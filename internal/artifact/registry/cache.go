package registry

import (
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
	// recordFormat changes with the meaning of a record's fields. A file in any other format is read as empty.
	recordFormat = 1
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

// record is what is cached of one repository. The caller of open has it to itself until it calls release.
type record struct {
	Format int               `json:"format"`
	Names  map[string]target `json:"names"`
	Images map[string]facts  `json:"images"`

	file    string
	release func()
}

// target is the digest that a tag or a digest resolved to. Its times are Unix times.
type target struct {
	Digest string `json:"digest,omitempty"`
	// Seen is when the name was first seen with this digest, and Moved is set if it had another before.
	Seen    int64 `json:"seen"`
	Moved   bool  `json:"moved,omitempty"`
	Checked int64 `json:"checked"`
	Missing bool  `json:"missing,omitempty"`
}

// newCache sets written to the limit, so that the first save checks the size of what earlier runs have left.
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

// open locks a repository's record and reads it. A record that is missing or damaged is empty.
func (c *cache) open(ctx context.Context, repository string) (*record, error) {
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
	s, file := &record{}, fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(repository)))
	if dir != "" {
		path := filepath.Join(dir, file)
		_ = os.Chtimes(path, time.Time{}, time.Now()) // A record that is in use is evicted last.
		data, _ := os.ReadFile(path)                  // A missing file fails to decode, as a damaged one does.
		if json.Unmarshal(data, s) != nil {
			s.Format = 0
		}
	}
	if s.Format != recordFormat || s.Names == nil || s.Images == nil {
		s = &record{Format: recordFormat, Names: map[string]target{}, Images: map[string]facts{}}
	}
	s.file, s.release = file, func() { <-lock }
	return s, nil
}

func (c *cache) save(s *record) {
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
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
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
