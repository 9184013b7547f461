package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/redact"
)

// Checkout is a snapshot on disk, for programs that must read it there.
type Checkout struct {
	Dir string
	// Env lets a program's own git use weir's credentials. Secrets are the values in it that no error may show.
	Env     []string
	Secrets redact.Secrets

	draft   *Draft
	scratch string
}

// Checkoutable is a snapshot that can be put on disk.
type Checkoutable interface {
	Snapshot
	// Checkout puts the files on disk. The caller must close the result.
	Checkout(context.Context) (*Checkout, error)
	// Version is equal for equal content, and empty if that is not known.
	Version() string
}

// Checkout implements Checkoutable with the files where they are.
func (w *Workdir) Checkout(context.Context) (*Checkout, error) {
	return &Checkout{Dir: w.root, Env: os.Environ()}, nil
}

// Version implements Checkoutable.
func (*Workdir) Version() string { return "" }

// Checkout implements Checkoutable with a throwaway clone, which has the history but no submodules.
func (d *Draft) Checkout(ctx context.Context) (c *Checkout, err error) {
	c = &Checkout{draft: d}
	c.scratch, err = os.MkdirTemp("", "weir-checkout-")
	if err != nil {
		return nil, err
	}
	c.Dir = filepath.Join(c.scratch, "repo")
	for _, step := range []func(context.Context) error{c.clone, c.writeDraft, c.setCredentials} {
		if err := step(ctx); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close removes a throwaway checkout.
func (c *Checkout) Close() {
	if c.scratch != "" {
		_ = os.RemoveAll(c.scratch) // at worst, the system clears it
	}
}

func (c *Checkout) git(ctx context.Context, args ...string) (string, error) {
	return runIn(ctx, c.Dir, c.draft.mirror.timeout, args...)
}

func (c *Checkout) clone(ctx context.Context) error {
	m := c.draft.mirror
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		return err
	}
	if _, err := c.git(ctx, "init", "--quiet", "--template=", "--object-format="+hashOf(c.draft.commit)); err != nil {
		return err
	}
	// The clone reads the mirror's objects in place, so nothing is copied.
	alternates := filepath.Join(c.Dir, ".git", "objects", "info", "alternates")
	if err := os.WriteFile(alternates, []byte(filepath.Join(m.store.dir, "objects")+"\n"), 0o600); err != nil {
		return err
	}
	_, err := c.git(ctx, "checkout", "--quiet", "--detach", c.draft.commit)
	if isDamage(err) {
		m.store.damaged.Store(true)
	}
	return err
}

func (c *Checkout) writeDraft(context.Context) error {
	root, err := os.OpenRoot(c.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // each file is closed as it is written
	for file, content := range c.draft.files {
		if err := content.write(root, file); err != nil {
			return err
		}
	}
	return nil
}

func (c content) write(root *os.Root, file string) error {
	if err := root.RemoveAll(file); err != nil {
		return err
	}
	if err := root.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	switch c.mode {
	case removed:
		return nil
	case link:
		return root.Symlink(string(c.data), file)
	case executable:
		return root.WriteFile(file, c.data, 0o755)
	}
	return root.WriteFile(file, c.data, 0o644)
}

func (c *Checkout) setCredentials(ctx context.Context) error {
	m, env := c.draft.mirror, newEnvironment()
	err := env.useSSH(ctx, m.auth, c.scratch)
	if m.remote.overHTTP() {
		err = errors.Join(err, env.useHTTP(m.remote, m.auth.TokenFile))
	}
	c.Env, c.Secrets = env.vars, env.secrets
	return err
}

// Changes returns the draft with every file that programs have changed, added or removed, except those that git ignores.
func (c *Checkout) Changes(ctx context.Context) (*Draft, error) {
	if _, err := c.git(ctx, "add", "--all"); err != nil {
		return nil, err
	}
	listing, err := c.git(ctx, "diff-index", "--cached", "-z", "--no-renames", "--ignore-submodules", c.draft.commit)
	if err != nil {
		return nil, err
	}
	next := &Draft{c.draft.CommitSnapshot, map[string]content{}}
	for record := range slices.Chunk(strings.Split(listing, "\x00"), 2) {
		fields := strings.Fields(record[0]) // old mode, new mode, old ID, new ID, status
		if len(fields) < 5 {
			break
		}
		data := ""
		if mode(fields[1]) != removed {
			data, err = c.git(ctx, "cat-file", "blob", fields[3])
			if err != nil {
				return nil, err
			}
		}
		next.files[record[1]] = content{[]byte(data), mode(fields[1])}
	}
	for file, old := range c.draft.files {
		if old.mode == untracked {
			next.files[file] = old
		}
	}
	return next, nil
}

// Untracked returns the draft with the files that programs have added or changed, marked so that they are never committed.
func (c *Checkout) Untracked(ctx context.Context) (*Draft, error) {
	listing, err := c.git(ctx, "ls-files", "-z", "--others", "--modified")
	if err != nil {
		return nil, err
	}
	files := map[string]content{}
	for file := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		name := filepath.Join(c.Dir, file)
		info, err := os.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files[file] = content{data, untracked}
	}
	return c.draft.with(files), nil
}
