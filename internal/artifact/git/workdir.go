package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Workdir is a snapshot of files on disk. Its root is that of the checkout
// that holds them, so paths mean the same as in a commit. Outside a checkout
// the root is the directory that holds all the paths, and a kustomization may
// reach above it.
type Workdir struct {
	root, cwd string
	checkout  bool
	// Paths are the paths that were asked for, relative to the root.
	Paths []string

	mu   sync.Mutex
	dirs map[string][]Entry
}

// OpenWorkdir opens the files at paths, which are as a user typed them.
func OpenWorkdir(paths []string) (*Workdir, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	w := &Workdir{cwd: realPath(cwd), dirs: map[string][]Entry{}}
	absolute := make([]string, len(paths))
	for i, p := range paths {
		absolute[i], err = filepath.Abs(p)
		if err != nil {
			return nil, err
		}
		absolute[i] = realPath(absolute[i])
	}
	w.root, w.checkout = findRoot(absolute)
	for _, p := range absolute {
		rel, err := filepath.Rel(w.root, p)
		if err != nil {
			return nil, err
		}
		w.Paths = append(w.Paths, filepath.ToSlash(rel))
	}
	return w, nil
}

// realPath follows symlinks as far as the path exists.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(realPath(parent), filepath.Base(name))
	}
	return name
}

func findRoot(paths []string) (root string, checkout bool) {
	root = paths[0]
	for !holdsAll(root, paths) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	for dir := root; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return root, false
		}
	}
}

func holdsAll(dir string, paths []string) bool {
	for _, p := range paths {
		if rel, err := filepath.Rel(dir, p); err != nil || Escapes(filepath.ToSlash(rel)) {
			return false
		}
	}
	info, err := os.Stat(dir)
	return err == nil && info.IsDir()
}

// List implements Snapshot.
func (w *Workdir) List(dir string) ([]Entry, error) {
	if w.checkout && Escapes(dir) {
		return nil, ErrOutside
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if entries, seen := w.dirs[dir]; seen {
		return entries, nil
	}
	found, err := os.ReadDir(filepath.Join(w.root, dir))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(found) == 0 && w.isSubmodule(dir) {
		return nil, errors.New("is a submodule that is not checked out: run git submodule update --init")
	}
	var entries []Entry
	for _, e := range found {
		switch {
		case e.Name() == ".git":
		case e.IsDir():
			entries = append(entries, Entry{Name: e.Name(), Type: Dir})
		case e.Type()&fs.ModeSymlink != 0:
			entries = append(entries, Entry{Name: e.Name(), Type: Symlink})
		case e.Type().IsRegular():
			entries = append(entries, Entry{Name: e.Name(), Type: File})
		}
	}
	w.dirs[dir] = entries
	return entries, nil
}

func (w *Workdir) isSubmodule(dir string) bool {
	config, err := os.ReadFile(filepath.Join(w.root, ".gitmodules"))
	if err != nil {
		return false
	}
	urls, err := submoduleURLs(config)
	return err == nil && urls[dir] != ""
}

// Read implements Snapshot.
func (w *Workdir) Read(file string) ([]byte, error) {
	name := filepath.Join(w.root, file)
	info, err := os.Lstat(name)
	switch {
	case err != nil:
		return nil, withoutPath(err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(name)
		return []byte(filepath.ToSlash(target)), withoutPath(err)
	case info.Size() > MaxFileSize:
		return nil, ErrTooLarge
	}
	data, err := os.ReadFile(name)
	return data, withoutPath(err)
}

// withoutPath drops the path from an error, since the caller names the file in its own way.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Label implements Snapshot: a path that can be opened from the current directory.
func (w *Workdir) Label(file string) string {
	name := filepath.Join(w.root, file)
	if rel, err := filepath.Rel(w.cwd, name); err == nil && len(rel) < len(name) {
		return rel
	}
	return name
}

// CheckOwner returns git's refusal to read a checkout that belongs to another user. Identity and Branches
// cannot tell such a checkout from one that has no origin.
func (w *Workdir) CheckOwner(ctx context.Context) error {
	_, err := w.git(ctx, "rev-parse", "--git-dir")
	if !strings.Contains(stderrOf(err), "safe.directory") {
		return nil
	}
	return &object.HintedError{
		Err:  fmt.Errorf("cannot tell which repo %s is a checkout of: git detected dubious ownership", w.root),
		Hint: "If you trust its owner, as in a CI job, run: git config --global --add safe.directory " + w.root,
	}
}

// Identity names the repo as Remote.Identity would name the checkout's origin.
// Outside a checkout it is the root directory.
func (w *Workdir) Identity(ctx context.Context) string {
	if origin := w.Origin(ctx); origin != nil {
		return origin.Identity()
	}
	return Remote{path: filepath.ToSlash(w.root)}.Identity()
}

// Branches lists the branches that the checkout may stand for: the current one, the one that a CI job says it will be
// merged into, and the origin's default as far as the checkout knows it.
func (w *Workdir) Branches(ctx context.Context) []string {
	current, _ := w.git(ctx, "symbolic-ref", "--quiet", "--short", "HEAD") // It fails if HEAD is detached.
	branches := []string{current, "HEAD", os.Getenv("GITHUB_BASE_REF"), os.Getenv("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")}
	if origin, err := w.git(ctx, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"); err == nil {
		return append(branches, strings.TrimPrefix(origin, "origin/"))
	}
	return append(branches, "main", "master") // Most checkouts in CI do not know the origin's default.
}

// At opens a revision of the checkout, with no fetch but for submodules.
func (w *Workdir) At(ctx context.Context, cache *Cache, revision string) (*CommitSnapshot, error) {
	gitDir, err := w.git(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return nil, err
	}
	m := &Mirror{store: &store{dir: gitDir}, cache: cache, timeout: cache.options.Timeout}
	origin, err := w.git(ctx, "config", "--get", "remote.origin.url")
	if err != nil {
		origin = w.root // git, too, resolves relative submodule URLs from here
	}
	m.remote, err = ParseRemote(origin)
	if err != nil {
		return nil, err
	}
	commit, err := m.Lookup(ctx, revision)
	if err != nil {
		return nil, fmt.Errorf("%q is not a revision of this checkout (a shallow clone may lack it): %w", revision, err)
	}
	return m.Snapshot(ctx, commit.ID), nil
}

func (w *Workdir) git(ctx context.Context, args ...string) (string, error) {
	if !w.checkout {
		return "", fmt.Errorf("%s is not in a git checkout", w.Label("."))
	}
	out, err := runIn(ctx, w.root, time.Minute, args...)
	return strings.TrimSpace(out), err
}
