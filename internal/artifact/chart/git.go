package chart

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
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

// TreeOf is a commit that a mirror has.
func TreeOf(mirror *git.Mirror, commit string) *Tree {
	return &Tree{Commit: commit, Open: func(ctx context.Context) (git.Snapshot, func()) {
		snapshot := mirror.Snapshot(ctx, commit)
		return snapshot, snapshot.Close
	}}
}

// built is a chart from git, and what it was made from.
type built struct {
	Chart
	// read has the ID of each path that went into it.
	read map[string]string
	// floats is when its dependencies were chosen, if any is given as a range.
	floats time.Time
}

func (b built) usable(since time.Time) bool {
	return (b.floats.IsZero() || !b.floats.Before(since)) && touch(b.packed)
}

func (b built) unchangedIn(snapshot git.Snapshot) bool {
	for name, id := range b.read {
		if _, entry, err := git.Resolve(snapshot, name); err != nil || id == "" || entry.ID != id {
			return false
		}
	}
	return true
}

func (s *Store) fromGit(ctx context.Context, ref Ref, since Since) (Chart, error) {
	dir := path.Clean(strings.TrimLeft(ref.Path, "/"))
	if git.Escapes(dir) {
		return Chart{}, fmt.Errorf("chart.path %s %w", ref.Path, git.ErrOutside)
	}
	tree, err := s.head(ctx, ref, since.Git)
	if err != nil {
		return Chart{}, err
	}
	stands := func(b built, err error, _ bool) bool {
		return err == nil && b.tree.Commit == tree.Commit && b.usable(since.Versions)
	}
	b, err := s.built.get(ctx, ref, time.Time{}, stands, func(b built) (_ built, err error) {
		snapshot, done := tree.Open(ctx)
		defer done()
		if !b.usable(since.Versions) || !b.unchangedIn(snapshot) {
			b, err = s.build(ctx, snapshot, dir, ref.SkipDependencies, since.Versions)
		}
		b.tree, b.dir, b.Revision = tree, dir, tree.Commit
		return b, err
	})
	if err != nil {
		return Chart{}, fmt.Errorf("chart %s: %w", dir, err)
	}
	return b.Chart, nil
}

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
	return s.heads.get(ctx, Ref{Git: ref.Git, GitRef: ref.GitRef, Login: ref.Login}, since, nil, func(*Tree) (*Tree, error) {
		mirror, err := s.git.Other(remote, ref.Login.Username, ref.Login.Password)
		if err != nil {
			return nil, err
		}
		commit, err := mirror.Fetch(ctx, git.Named(ref.GitRef))
		return TreeOf(mirror, commit.ID), hintGit(err)
	})
}

func hintGit(err error) error {
	fetch, failed := errors.AsType[*git.FetchError](err)
	if !failed {
		return err
	}
	hint := strings.NewReplacer(
		"--git-key-file", "--helm-git-key-file", "the token (--git-token-file)", "the password in chart.secretRef", "follow another", "set chart.ref",
	).Replace(fetch.Hint())
	return &object.HintedError{Err: err, Hint: hint}
}

func read(snapshot git.Snapshot, name string) ([]byte, error) {
	if git.Escapes(name) {
		return nil, git.ErrOutside
	}
	name, entry, err := git.Resolve(snapshot, name)
	if err != nil {
		return nil, err
	} else if entry.Type == git.Dir {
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
