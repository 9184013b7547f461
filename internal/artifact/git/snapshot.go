package git

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// MaxFileSize is the largest file that a snapshot reads. The API server takes
// 3 MiB at most for one object, so this leaves room for a bundle of many.
const MaxFileSize = 32 << 20

// Errors that a snapshot gives, besides fs.ErrNotExist. Each completes a sentence that begins with the path.
var (
	ErrTooLarge = fmt.Errorf("is larger than the limit of %d MiB for one file", MaxFileSize>>20)
	ErrOutside  = errors.New("is outside the repo")
	ErrLoop     = errors.New("is a symlink that loops")
)

// Type says whether an entry is a file, a directory or a symlink.
type Type uint8

// The types of entry. A submodule is a Dir.
const (
	File Type = iota
	Dir
	Symlink
)

// Entry is one name in a directory.
type Entry struct {
	Name string
	Type Type
	// ID is equal for equal content. It is empty where that is not known.
	ID        string
	Submodule bool

	Executable bool
}

// Snapshot is a tree of files. Paths are clean, slash-separated and relative
// to its root, ".", and lead through no symlink: see Resolve.
type Snapshot interface {
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	// Read returns a file's content, or a symlink's target.
	Read(file string) ([]byte, error)
	// Label gives a path as a person should see it.
	Label(file string) string
}

// Find looks a name up among sorted entries.
func Find(entries []Entry, name string) (Entry, bool) {
	i, found := slices.BinarySearchFunc(entries, name, func(e Entry, name string) int {
		return strings.Compare(e.Name, name)
	})
	if !found {
		return Entry{}, false
	}
	return entries[i], true
}

func sortEntries(entries []Entry) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
}

// Escapes reports whether a clean path leaves the root.
func Escapes(name string) bool {
	return name == ".." || strings.HasPrefix(name, "../") || path.IsAbs(name)
}

// maxLinks is how many symlinks one path may lead through, as on Linux.
const maxLinks = 40

// Resolve follows the symlinks in a path, none of which may leave the snapshot.
// It returns the real path, and the file or directory there.
func Resolve(snap Snapshot, name string) (string, Entry, error) {
	at, entry, links := ".", Entry{Type: Dir}, 0
	todo := strings.Split(name, "/")
	for len(todo) > 0 {
		step := todo[0]
		todo = todo[1:]
		if entry.Type != Dir {
			return "", Entry{}, fs.ErrNotExist
		}
		if step == "." || step == "" || step == ".." {
			at, entry = path.Join(at, step), (Entry{Type: Dir})
			if links > 0 && Escapes(at) {
				return "", Entry{}, ErrOutside
			}
			continue
		}
		entries, err := snap.List(at)
		if err != nil {
			return "", Entry{}, err
		}
		next, found := Find(entries, step)
		if !found {
			return "", Entry{}, fs.ErrNotExist
		}
		if next.Type != Symlink {
			at, entry = path.Join(at, step), next
			continue
		}
		links++
		if links > maxLinks {
			return "", Entry{}, ErrLoop
		}
		target, err := snap.Read(path.Join(at, step))
		if err != nil {
			return "", Entry{}, err
		}
		if path.IsAbs(string(target)) {
			return "", Entry{}, ErrOutside
		}
		todo = append(strings.Split(string(target), "/"), todo...)
	}
	return at, entry, nil
}

// ReadResolved reads the file that a path leads to.
func ReadResolved(snap Snapshot, name string) ([]byte, Entry, error) {
	actual, entry, err := Resolve(snap, name)
	if err != nil {
		return nil, entry, err
	}
	data, err := snap.Read(actual)
	return data, entry, err
}
