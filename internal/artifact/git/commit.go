package git

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/process"
)

// CommitSnapshot reads one commit of a mirror, with no checkout. It reads only
// the trees that are asked for and new, and fetches a submodule when it is
// first entered. It is safe for concurrent use.
type CommitSnapshot struct {
	mirror *Mirror
	commit string
	// fetch gets a submodule's commit.
	fetch func(*Mirror, Ref) error

	// mu guards the fields below, and the snapshots of the submodules.
	mu         sync.Mutex
	reader     *process.Session
	dirs       map[string]directory
	submodules []*CommitSnapshot
}

// directory is a listing, and the snapshot whose mirror holds its objects.
type directory struct {
	entries []Entry
	err     error
	owner   *CommitSnapshot
	// within is the directory's path in owner.
	within string
}

// Snapshot opens a commit that has been fetched. The context bounds the fetch of submodules.
func (m *Mirror) Snapshot(ctx context.Context, commit string) *CommitSnapshot {
	fetch := func(m *Mirror, ref Ref) error {
		_, err := m.Fetch(ctx, ref)
		return err
	}
	return newCommitSnapshot(m, commit, fetch)
}

func newCommitSnapshot(m *Mirror, commit string, fetch func(*Mirror, Ref) error) *CommitSnapshot {
	m.store.trees.rotate(commit)
	return &CommitSnapshot{mirror: m, commit: commit, fetch: fetch, dirs: map[string]directory{}}
}

// Commit is the ID of the commit.
func (s *CommitSnapshot) Commit() string { return s.commit }

// Close ends the git processes that read for the snapshot.
func (s *CommitSnapshot) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeReader()
	for _, sub := range s.submodules {
		sub.Close()
	}
}

func (s *CommitSnapshot) closeReader() {
	if s.reader != nil {
		s.reader.Close()
		s.reader = nil
	}
}

// Label implements Snapshot.
func (s *CommitSnapshot) Label(file string) string { return file }

// List implements Snapshot.
func (s *CommitSnapshot) List(dir string) ([]Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.directory(dir)
	return d.entries, d.err
}

// Read implements Snapshot.
func (s *CommitSnapshot) Read(file string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parent := s.directory(path.Dir(file))
	if parent.err != nil {
		return nil, parent.err
	}
	entry, found := Find(parent.entries, path.Base(file))
	if !found || entry.Type == Dir {
		return nil, fs.ErrNotExist
	}
	return parent.owner.object(entry.ID)
}

func (s *CommitSnapshot) directory(dir string) directory {
	d, seen := s.dirs[dir]
	if !seen {
		d = s.open(dir)
		s.dirs[dir] = d
	}
	return d
}

func (s *CommitSnapshot) open(dir string) directory {
	if dir == "." {
		return s.tree(s.commit+"^{tree}", ".")
	}
	if Escapes(dir) {
		return directory{err: ErrOutside}
	}
	parent := s.directory(path.Dir(dir))
	if parent.err != nil {
		return parent
	}
	entry, found := Find(parent.entries, path.Base(dir))
	if !found || entry.Type != Dir {
		return directory{err: fs.ErrNotExist}
	}
	within := path.Join(parent.within, entry.Name)
	if !entry.Submodule {
		return parent.owner.tree(entry.ID, within)
	}
	sub, err := parent.owner.submodule(within, entry.ID)
	if err != nil {
		return directory{err: fmt.Errorf("submodule %s: %w", dir, err)}
	}
	s.submodules = append(s.submodules, sub)
	return sub.open(".")
}

func (s *CommitSnapshot) submodule(dir, commit string) (*CommitSnapshot, error) {
	entry, found := Find(s.open(".").entries, ".gitmodules")
	if !found {
		return nil, errors.New("the repo has no .gitmodules to give its URL")
	}
	config, err := s.object(entry.ID)
	if err != nil {
		return nil, err
	}
	urls, err := submoduleURLs(config)
	if err != nil {
		return nil, err
	}
	if urls[dir] == "" {
		return nil, errors.New(".gitmodules gives no URL for it")
	}
	remote, err := s.mirror.remote.relative(urls[dir])
	if err != nil {
		return nil, err
	}
	mirror, err := s.mirror.cache.mirror(remote, "submodule")
	if err != nil {
		return nil, err
	}
	if err := s.fetch(mirror, Ref{Commit: commit}); err != nil {
		return nil, err
	}
	return newCommitSnapshot(mirror, commit, s.fetch), nil
}

func (s *CommitSnapshot) tree(id, within string) directory {
	entries, found := s.mirror.store.trees.get(id)
	if !found {
		data, err := s.object(id)
		if err != nil {
			return directory{err: err}
		}
		entries = parseTree(data, len(s.commit)/2)
		s.mirror.store.trees.put(id, entries)
	}
	return directory{entries: entries, owner: s, within: within}
}

// parseTree reads git's tree format: mode, space, name, NUL, binary ID.
func parseTree(data []byte, idSize int) []Entry {
	var entries []Entry
	for {
		header, rest, ok := bytes.Cut(data, []byte{0})
		if !ok || len(rest) < idSize {
			sortEntries(entries)
			return entries
		}
		mode, name, _ := strings.Cut(string(header), " ")
		entry := Entry{Name: name, ID: hex.EncodeToString(rest[:idSize])}
		switch mode {
		case "40000", "040000":
			entry.Type = Dir
		case "160000":
			entry.Type, entry.Submodule = Dir, true
		case "100755":
			entry.Executable = true
		case "120000":
			entry.Type = Symlink
		}
		// git never checks such names out, but a crafted tree can hold them.
		if name != "" && name != "." && name != ".." && !strings.Contains(name, "/") {
			entries = append(entries, entry)
		}
		data = rest[idSize:]
	}
}

// object reads an object through one long-lived git cat-file.
func (s *CommitSnapshot) object(id string) (data []byte, err error) {
	if s.reader == nil {
		s.reader, err = s.mirror.command(newEnvironment(), "cat-file", "--batch").Start()
		if err != nil {
			return nil, err
		}
	}
	var size int
	err = s.reader.Exchange(id+"\n", func(r *bufio.Reader) error {
		header, err := r.ReadString('\n')
		if err != nil {
			return err
		}
		size = sizeInHeader(header)
		if size < 0 || size > MaxFileSize {
			return nil
		}
		data = make([]byte, size+1) // A newline follows the content.
		_, err = io.ReadFull(r, data)
		return err
	})
	if err == nil && size < 0 {
		err = fmt.Errorf("the git mirror has lost object %s, and will be fetched afresh", id)
	}
	switch {
	case err != nil:
		s.mirror.store.damaged.Store(true)
		s.closeReader()
		return nil, err
	case size > MaxFileSize:
		s.closeReader() // The content is still in its output.
		return nil, ErrTooLarge
	}
	return data[:size], nil
}

// sizeInHeader reads the size in cat-file's line "ID TYPE SIZE". It returns -1 for any other, such as "ID missing".
func sizeInHeader(header string) int {
	var id, kind string
	var size int
	if _, err := fmt.Sscan(header, &id, &kind, &size); err != nil {
		return -1
	}
	return size
}

// treeCache keeps the listings that the last two commits used.
type treeCache struct {
	mu                sync.Mutex
	commit            string
	current, previous map[string][]Entry
}

// rotate starts a new generation if the commit is not the last one, and so drops the generation before the last.
func (c *treeCache) rotate(commit string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if commit != c.commit {
		c.commit, c.previous = commit, c.current
		c.current = make(map[string][]Entry, len(c.previous))
	}
}

func (c *treeCache) get(id string) ([]Entry, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries, found := c.current[id]
	if !found {
		entries, found = c.previous[id]
		if found {
			c.current[id] = entries
		}
	}
	return entries, found
}

func (c *treeCache) put(id string, entries []Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current[id] = entries
}
