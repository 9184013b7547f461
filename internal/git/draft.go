package git

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// Draft is a commit with some files changed, in memory. It can be rendered before it is committed.
type Draft struct {
	*CommitSnapshot
	files map[string][]byte
}

// NewDraft begins with no change.
func NewDraft(base *CommitSnapshot) *Draft { return &Draft{base, map[string][]byte{}} }

// With gives a copy in which some files have other content. Each must be Writable.
func (d *Draft) With(files map[string][]byte) *Draft {
	next := &Draft{d.CommitSnapshot, maps.Clone(d.files)}
	maps.Copy(next.files, files)
	return next
}

// Changed lists the files that have been given content.
func (d *Draft) Changed() []string { return slices.Sorted(maps.Keys(d.files)) }

// Writable says why a commit to this repo cannot change a file.
func (d *Draft) Writable(file string) error {
	_, err := d.entry(file)
	return err
}

func (d *Draft) entry(file string) (Entry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir := d.directory(path.Dir(file))
	entry, found := Find(dir.entries, path.Base(file))
	switch {
	case dir.err != nil:
		return entry, dir.err
	case dir.owner != d.CommitSnapshot:
		return entry, errors.New("is in a submodule, and weir commits only to its own repo")
	case !found || entry.Type != File:
		return entry, fs.ErrNotExist
	}
	return entry, nil
}

// List implements Snapshot.
func (d *Draft) List(dir string) ([]Entry, error) {
	entries, err := d.CommitSnapshot.List(dir)
	cloned := false
	for i, entry := range entries {
		if data, changed := d.files[path.Join(dir, entry.Name)]; changed {
			if !cloned {
				entries, cloned = slices.Clone(entries), true
			}
			entries[i].ID = object.Digest(data)
		}
	}
	return entries, err
}

// Read implements Snapshot.
func (d *Draft) Read(file string) ([]byte, error) {
	if data, changed := d.files[file]; changed {
		return data, nil
	}
	return d.CommitSnapshot.Read(file)
}
