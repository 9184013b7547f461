package git

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// Draft is a commit with some files changed, in memory. It can be rendered before it is committed.
type Draft struct {
	*CommitSnapshot
	files map[string]content
}

type content struct {
	data []byte
	mode mode
}

// mode is a file's mode in git's index.
type mode string

const (
	regular    mode = "100644"
	executable mode = "100755"
	link       mode = "120000"
	removed    mode = "000000"
	// untracked is a file that can be read, and is never committed.
	untracked mode = ""
)

// NewDraft returns a draft of a commit with no file changed.
func NewDraft(base *CommitSnapshot) *Draft { return &Draft{base, map[string]content{}} }

func (d *Draft) with(files map[string]content) *Draft {
	next := &Draft{d.CommitSnapshot, maps.Clone(d.files)}
	maps.Copy(next.files, files)
	return next
}

// With gives a copy in which some files have other content. Each must be new, or Writable.
func (d *Draft) With(files map[string][]byte) *Draft {
	contents := map[string]content{}
	for file, data := range files {
		contents[file] = content{data, regular}
		if entry, _ := d.entry(file); entry.Executable { // A new file has no entry, and is not executable.
			contents[file] = content{data, executable}
		}
	}
	return d.with(contents)
}

// Changed lists the files that a commit of the draft would change.
func (d *Draft) Changed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.files)), func(file string) bool {
		return d.files[file].mode == untracked
	})
}

// ChangedSince lists the files that differ from those of an earlier draft.
func (d *Draft) ChangedSince(old *Draft) []string {
	return slices.DeleteFunc(d.Changed(), func(file string) bool {
		was, known := old.files[file]
		return known && was.mode == d.files[file].mode && bytes.Equal(was.data, d.files[file].data)
	})
}

// Writable returns an error that says why a commit to this repo cannot change a file, or nil if it can.
func (d *Draft) Writable(file string) error {
	c, known := d.files[file]
	switch {
	case known && c.mode == untracked:
		return errors.New("is not in git as it is read, but encrypted")
	case known && c.mode != removed:
		return nil
	}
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

// Version is equal for drafts of equal content.
func (d *Draft) Version() string {
	version := d.commit
	for _, file := range slices.Sorted(maps.Keys(d.files)) {
		c := d.files[file]
		header := version + file + "\x00" + string(c.mode)
		version = object.Digest(append([]byte(header), c.data...))
	}
	return version
}

// List implements Snapshot.
func (d *Draft) List(dir string) ([]Entry, error) {
	entries, err := d.CommitSnapshot.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	prefix := strings.TrimPrefix(dir+"/", "./")
	for file, c := range d.files {
		rest, inside := strings.CutPrefix(file, prefix)
		name, _, deeper := strings.Cut(rest, "/")
		_, listed := Find(entries, name)
		if !inside || deeper && (listed || c.mode == removed) {
			continue
		}
		err = nil // The directory may exist only in the draft.
		entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Name == name })
		switch {
		case deeper:
			entries = append(entries, Entry{Name: name, Type: Dir})
		case c.mode == link:
			entries = append(entries, Entry{Name: name, Type: Symlink, ID: object.Digest(c.data)})
		case c.mode != removed:
			entries = append(entries, Entry{Name: name, ID: object.Digest(c.data)})
		}
		sortEntries(entries)
	}
	return entries, err
}

// Read implements Snapshot.
func (d *Draft) Read(file string) ([]byte, error) {
	c, changed := d.files[file]
	switch {
	case !changed:
		return d.CommitSnapshot.Read(file)
	case c.mode == removed:
		return nil, fs.ErrNotExist
	default:
		return c.data, nil
	}
}
