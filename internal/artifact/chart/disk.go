package chart

import (
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// disk holds charts and indexes as files. A file's modification time is that of its last use.
type disk struct {
	// parent is empty for the system's temporary directory.
	parent string

	mu  sync.Mutex
	dir string
}

func (d *disk) open() (dir string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.dir != "":
	case d.parent == "":
		d.dir, err = os.MkdirTemp("", "weir-charts-")
	default:
		d.dir = filepath.Join(d.parent, "charts")
	}
	if err == nil {
		err = os.MkdirAll(d.dir, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make a directory for charts (see --cache-dir): %w", err)
	}
	return d.dir, nil
}

// write makes a file whole or not at all, and returns its path.
func (d *disk) write(name string, fill func(io.Writer) error) (string, error) {
	dir, err := d.open()
	if err != nil {
		return "", err
	}
	partial, err := os.CreateTemp(dir, "partial-")
	if err != nil {
		return "", err
	}
	name = filepath.Join(dir, name)
	errFill := fill(partial)
	err = errors.Join(errFill, partial.Close())
	if err == nil {
		err = os.Rename(partial.Name(), name)
	}
	if err != nil {
		_ = os.Remove(partial.Name()) // If this fails, a sweep removes it.
	}
	return name, err
}

// pack writes files, which must be sorted by name, as one file.
// The digest is stored with each release, so the way in which it is computed must not change.
func (d *disk) pack(files []file) (digest, name string, err error) {
	hash := sha256.New()
	for _, f := range files {
		hash.Write(fmt.Appendf(nil, "%s\x00%d\x00", f.Name, len(f.Data)))
		hash.Write(f.Data)
	}
	digest = fmt.Sprintf("%x", hash.Sum(nil))
	name, err = d.write(digest, func(w io.Writer) error { return gob.NewEncoder(w).Encode(files) })
	return digest, name, err
}

func unpack(name string) (files []file, err error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	err = gob.NewDecoder(f).Decode(&files)
	return files, err
}

// touch notes a use, and reports whether the file is still there.
func touch(name string) bool { return os.Chtimes(name, time.Time{}, time.Now()) == nil }

func (d *disk) sweep(unused time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	entries, _ := os.ReadDir(d.dir) // The directory does not exist until it is used.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(unused) {
			_ = os.Remove(filepath.Join(d.dir, entry.Name())) // the next sweep tries again
		}
	}
}

func (d *disk) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = os.RemoveAll(d.dir) // at worst, the system clears it
}
