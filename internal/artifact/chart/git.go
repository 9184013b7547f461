package chart

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// Tree is a commit's files, or with no commit, those of a working directory.
type Tree struct {
	Commit string
	Open   func(context.Context) (snapshot git.Snapshot, done func())
}

// TreeOf returns the tree of a commit that a mirror has fetched.
func TreeOf(mirror *git.Mirror, commit string) *Tree {
	return &Tree{Commit: commit, Open: func(ctx context.Context) (git.Snapshot, func()) {
		snapshot := mirror.Snapshot(ctx, commit)
		return snapshot, snapshot.Close
	}}
}

// gitChart is a chart that was built from git.
type gitChart struct {
	Chart
	inputs buildInputs
}

// buildInputs tell whether a chart must be built again.
type buildInputs struct {
	// ids has the content ID of each path that went into the chart.
	ids map[string]string
	// rangesResolved is when versions were chosen for the dependencies that are given as ranges. It is zero if none is.
	rangesResolved time.Time
}

// usable reports whether the chart is still on disk, with no version of a dependency that was chosen before since.
func (c gitChart) usable(since time.Time) bool {
	resolved := c.inputs.rangesResolved
	return (resolved.IsZero() || !resolved.Before(since)) && touch(c.packed)
}

func (in buildInputs) unchangedIn(snapshot git.Snapshot) bool {
	for name, id := range in.ids {
		if _, entry, err := git.Resolve(snapshot, name); err != nil || id == "" || entry.ID != id {
			return false
		}
	}
	return true
}

func (s *Store) fromGit(ctx context.Context, ref Ref, since Since) (Chart, error) {
	dir := ref.dir()
	if git.Escapes(dir) {
		return Chart{}, fmt.Errorf("chart.path %s %w", ref.Path, git.ErrOutside)
	}
	tree, err := s.head(ctx, ref, since.Git)
	if err != nil {
		return Chart{}, err
	}
	valid := func(last result[gitChart]) bool {
		return last.err == nil && last.value.tree.Commit == tree.Commit && last.value.usable(since.Versions)
	}
	built, err := s.built.get(ctx, ref, valid, func(c gitChart) (_ gitChart, err error) {
		snapshot, done := tree.Open(ctx)
		defer done()
		if !c.usable(since.Versions) || !c.inputs.unchangedIn(snapshot) {
			b := newBuilder(snapshot)
			if !ref.SkipDependencies {
				b.fetch = s.dependencyFetcher(since.Versions)
			}
			c, err = s.build(ctx, b, dir)
		}
		c.tree, c.dir, c.Revision = tree, dir, tree.Commit
		return c, err
	})
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s: %w", dir, err)
	}
	return built.Chart, nil
}

func (s *Store) dependencyFetcher(since time.Time) func(context.Context, Ref) ([]file, error) {
	return func(ctx context.Context, ref Ref) ([]file, error) {
		found, err := s.fromRepository(ctx, ref, since)
		if err != nil {
			return nil, err
		}
		return found.files()
	}
}

// head returns the tree that a ref's branch, tag or commit names.
func (s *Store) head(ctx context.Context, ref Ref, since time.Time) (*Tree, error) {
	remote, err := git.ParseRemote(ref.Git)
	if err == nil {
		err = git.Named(ref.GitRef).Check()
	}
	if err != nil {
		return nil, err
	}
	if s.config.Home != nil {
		if tree, err := s.config.Home(ctx, remote, ref.GitRef); tree != nil || err != nil {
			return tree, err
		}
	}
	key := Ref{Git: ref.Git, GitRef: ref.GitRef, Login: ref.Login}
	return s.heads.get(ctx, key, fetchedSince[*Tree](since), func(*Tree) (*Tree, error) {
		mirror, err := s.git.Other(remote, ref.Login.Username, ref.Login.Password)
		if err != nil {
			return nil, err
		}
		commit, err := mirror.Fetch(ctx, git.Named(ref.GitRef))
		return TreeOf(mirror, commit.ID), hintGit(err)
	})
}

// hintGit rewords the hint of a failed fetch, which names the source's flags, to name a chart's settings.
func hintGit(err error) error {
	fetch, failed := errors.AsType[*git.FetchError](err)
	if !failed {
		return err
	}
	hint := strings.NewReplacer(
		"--git-key-file", "--helm-git-key-file",
		"the token (--git-token-file)", "the password in chart.secretRef",
		"follow another", "set chart.ref",
	).Replace(fetch.Hint())
	return &object.HintedError{Err: err, Hint: hint}
}

// read reads a file through any symlinks. A directory counts as a file that does not exist.
func read(snapshot git.Snapshot, name string) ([]byte, error) {
	if git.Escapes(name) {
		return nil, git.ErrOutside
	}
	name, entry, err := git.Resolve(snapshot, name)
	if err != nil {
		return nil, err
	}
	if entry.Type == git.Dir {
		return nil, fs.ErrNotExist
	}
	return readContent(snapshot, name)
}

// readContent reads a file at its real path, and refuses one whose content is not in git.
func readContent(snapshot git.Snapshot, name string) ([]byte, error) {
	data, err := snapshot.Read(name)
	if git.IsLFSPointer(data) {
		return nil, &object.HintedError{
			Err:  git.ErrLFSPointer,
			Hint: git.LFSHint + " If the release does not need it, list it in .helmignore.",
		}
	}
	return data, err
}
