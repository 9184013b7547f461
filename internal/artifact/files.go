package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// The limits on one set of files.
const (
	MaxFiles = 200_000
	MaxBytes = 1 << 30
	// maxName is Linux's limit on one path. maxNames bounds all of them together, since they are kept in memory.
	maxName, maxNames = 4096, 64 << 20
)

// LimitCounter checks a listing against the limits while it is being read. The zero value is ready to use.
type LimitCounter struct{ entries, nameBytes int }

// Add counts a file, a link or a directory.
func (t *LimitCounter) Add(name string) error {
	t.entries++
	t.nameBytes += len(name)
	switch {
	case len(name) > maxName || t.nameBytes > maxNames:
		return fmt.Errorf("its paths are longer than the limit of %d bytes each, or of %d MiB in all", maxName, maxNames>>20)
	case t.entries > MaxFiles:
		return ErrOverLimit
	}
	return nil
}

// ErrOverLimit means that a set of files exceeds MaxFiles or MaxBytes.
var ErrOverLimit = fmt.Errorf("it has more than the limit of %d files and directories, or of %d GiB", MaxFiles, MaxBytes>>30)

// File is a regular file. One that was too large to be read has no blob.
type File struct {
	*Blob
	Executable bool
}

// FileSet maps clean paths to their files.
type FileSet map[string]File

// Files is a snapshot of a FileSet, such as an OCI artifact or the part of a commit that is not ignored.
// It does not change.
type Files struct {
	set  FileSet
	dirs map[string][]git.Entry
}

// NewFiles makes a snapshot of a set, which the caller must not change afterwards.
// It fails if the set is over the limits, or if a path is both a file and a directory.
func NewFiles(set FileSet) (*Files, error) {
	f := &Files{set: set, dirs: map[string][]git.Entry{".": nil}}
	var size int64
	for name, file := range set {
		entry := git.Entry{Name: path.Base(name)}
		if file.Blob != nil {
			entry.ID = file.Sum
			size += file.Size
		}
		f.add(path.Dir(name), entry)
		if len(f.dirs) > MaxFiles {
			return nil, ErrOverLimit
		}
	}
	if len(set) > MaxFiles || size > MaxBytes {
		return nil, ErrOverLimit
	}
	for dir, entries := range f.dirs {
		if _, isFile := set[dir]; isFile {
			return nil, fmt.Errorf("%s would be both a file and a directory", dir)
		}
		slices.SortFunc(entries, func(a, b git.Entry) int { return strings.Compare(a.Name, b.Name) })
	}
	return f, nil
}

// add lists an entry, and the directories that lead to it.
func (f *Files) add(dir string, entry git.Entry) {
	entries, known := f.dirs[dir]
	f.dirs[dir] = append(entries, entry)
	if !known {
		f.add(path.Dir(dir), git.Entry{Name: path.Base(dir), Type: git.Dir})
	}
}

// List implements git.Snapshot.
func (f *Files) List(dir string) ([]git.Entry, error) {
	entries, found := f.dirs[dir]
	switch {
	case git.Escapes(dir):
		return nil, git.ErrOutside
	case !found:
		return nil, fs.ErrNotExist
	}
	return entries, nil
}

// Read implements git.Snapshot.
func (f *Files) Read(name string) ([]byte, error) {
	file, found := f.set[name]
	switch {
	case !found:
		return nil, fs.ErrNotExist
	case file.Blob == nil || file.Size > git.MaxFileSize:
		return nil, git.ErrTooLarge
	default:
		return file.Bytes()
	}
}

// Label implements git.Snapshot.
func (f *Files) Label(name string) string { return name }

// Set gives the files, which the caller must not change.
func (f *Files) Set() FileSet { return f.set }

// TooLarge lists the files that have no blob.
func (f *Files) TooLarge() (names []string) {
	for name, file := range f.set {
		if file.Blob == nil {
			names = append(names, name)
		}
	}
	return names
}

// Under gives the files in a directory, by their paths from there.
func (f *Files) Under(dir string) FileSet {
	found := FileSet{}
	var visit func(relative string)
	visit = func(relative string) {
		for _, entry := range f.dirs[path.Join(dir, relative)] {
			name := path.Join(relative, entry.Name)
			if entry.Type == git.Dir {
				visit(name)
			} else {
				found[name] = f.set[path.Join(dir, name)]
			}
		}
	}
	visit(".")
	return found
}

// Digest is a SHA-256 in hex, which is equal for equal files.
func (f *Files) Digest() string { return f.set.Digest() }

// Digest is a SHA-256 in hex over the names, modes and contents. Files that have no blob do not count.
func (s FileSet) Digest() string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if file := s[name]; file.Blob != nil {
			_, _ = fmt.Fprintf(hash, "%s %t %s\x00", file.Sum, file.Executable, name) // A hash takes any write.
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}
