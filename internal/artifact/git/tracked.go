package git

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// IsCheckout reports whether the root is that of a git checkout.
func (w *Workdir) IsCheckout() bool { return w.checkout }

// Origin returns the checkout's remote named origin, or nil if it has none that is valid.
func (w *Workdir) Origin(ctx context.Context) *Remote {
	address, err := w.git(ctx, "config", "--get", "remote.origin.url")
	if err != nil {
		return nil
	}
	remote, err := ParseRemote(address)
	if err != nil {
		return nil
	}
	return &remote
}

// Committable gives the files that a commit of everything would have: those that git ignores are left out, and
// submodules are marked.
func (w *Workdir) Committable(ctx context.Context) Snapshot {
	c := committable{Workdir: w, ignored: map[string]bool{}}
	// If git cannot say, nothing is left out.
	listing, _ := w.git(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for name := range strings.SplitSeq(listing, "\x00") {
		c.ignored[strings.TrimSuffix(name, "/")] = true
	}
	if config, _, err := ReadResolved(w, ".gitmodules"); err == nil {
		c.submodules, _ = submoduleURLs(config) // One that is malformed names none.
	}
	return c
}

type committable struct {
	*Workdir
	ignored    map[string]bool
	submodules map[string]string
}

func (c committable) List(dir string) ([]Entry, error) {
	entries, err := c.Workdir.List(dir)
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry Entry) bool { return c.ignored[path.Join(dir, entry.Name)] })
	for i, entry := range entries {
		entries[i].Submodule = c.submodules[path.Join(dir, entry.Name)] != ""
	}
	return entries, err
}

// Tracks reports whether git tracks any file in a directory, or the path to it leads through a symlink in the checkout.
// The path is as a user typed it.
func (w *Workdir) Tracks(ctx context.Context, dir string) bool {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(w.cwd, dir)
	}
	name, err := filepath.Rel(w.root, dir)
	name = filepath.ToSlash(name)
	if err != nil || Escapes(name) {
		return false
	}
	actual, _, err := Resolve(w, name)
	if err == nil && actual != name || errors.Is(err, ErrOutside) {
		return true
	}
	listing, _ := w.git(ctx, "--literal-pathspecs", "ls-files", "--", name) // Outside a checkout there is none.
	return listing != ""
}
