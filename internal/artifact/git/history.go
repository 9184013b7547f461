package git

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Contains reports whether a commit is tip, or comes before it.
func (m *Mirror) Contains(ctx context.Context, tip, commit string) bool {
	_, err := m.run(ctx, newEnvironment(), "merge-base", "--is-ancestor", commit, tip)
	return err == nil
}

// AnyContains reports whether a commit is one of the tips, or comes before one.
// Tips that are empty, or that the mirror lacks, are passed over.
func (m *Mirror) AnyContains(ctx context.Context, tips []string, commit string) (bool, error) {
	// The option applies only to what follows it, so the commit itself must exist.
	args := slices.Concat([]string{"rev-list", "--max-count=1", commit, "--ignore-missing"}, excluding(tips...))
	outside, err := m.run(ctx, newEnvironment(), args...)
	return err == nil && outside == "", err
}

// RefContains fetches a ref, and reports whether a commit is in its history.
// A range of versions has that of every tag in it.
func (m *Mirror) RefContains(ctx context.Context, ref Ref, commit string) (bool, error) {
	head, err := m.Fetch(ctx, ref)
	if err != nil {
		return false, err
	}
	if ref.Semver == "" {
		return m.AnyContains(ctx, []string{head.ID}, commit)
	}
	m.store.fetching.Lock()
	defer m.store.fetching.Unlock()
	if err := m.fetchRefs(ctx, "+refs/tags/*:refs/tags/*"); err != nil {
		return false, &FetchError{Remote: m.remote, Ref: ref, Err: err}
	}
	tags, err := m.run(ctx, newEnvironment(), "for-each-ref", "--format=%(refname)", "--contains="+commit, "refs/tags")
	if err != nil {
		return false, err
	}
	_, noneInRange := ref.highestListed(tags)
	return noneInRange == nil, nil
}

// Between lists the newest of the commits that tip has and base, which may be empty, lacks.
func (m *Mirror) Between(ctx context.Context, base, tip string, limit int) ([]string, error) {
	listing, err := m.run(ctx, newEnvironment(),
		slices.Concat([]string{"rev-list", "--ignore-missing", "--max-count=" + strconv.Itoa(limit), tip},
			excluding(base))...)
	return strings.Fields(listing), err
}

// ErrConflict means that two commits cannot be merged unaided.
var ErrConflict = errors.New("they conflict")

// Combine gives a commit that has what head has, and what tip adds to it. That is head itself
// if tip adds nothing, as after it has been merged in any way. It needs git 2.38.
func (m *Mirror) Combine(ctx context.Context, head, tip string, message Message) (string, error) {
	switch {
	case m.Contains(ctx, head, tip):
		return head, nil
	case m.Contains(ctx, tip, head):
		return tip, nil
	}
	if merged, err := m.squashed(ctx, head, tip); merged || err != nil {
		return head, err
	}
	tree, err := m.merge(ctx, head, tip)
	if err != nil {
		return "", err
	}
	commit, err := m.commitTree(ctx, tree, message, tip, head)
	return commit.ID, err
}

// Advance is Combine for a branch that must never be rewritten: what it gives is always tip, or comes after it.
func (m *Mirror) Advance(ctx context.Context, head, tip string, message Message) (string, error) {
	combined, err := m.Combine(ctx, head, tip, message)
	if err != nil || m.Contains(ctx, combined, tip) {
		return combined, err
	}
	commit, err := m.commitTree(ctx, head+"^{tree}", message, tip, head)
	return commit.ID, err
}

func (m *Mirror) merge(ctx context.Context, one, other string) (string, error) {
	tree, err := m.run(ctx, newEnvironment(), "merge-tree", "--write-tree", "--no-messages", one, other)
	if saidNo(err) {
		return "", ErrConflict
	}
	return strings.TrimSpace(tree), err
}

// squashed reports whether some commit of head's had all that tip adds, even if that has been changed or reverted since.
func (m *Mirror) squashed(ctx context.Context, head, tip string) (bool, error) {
	env := literalPaths()
	files, err := m.run(ctx, env, "diff", "--name-only", "-z", "--no-renames", head+"..."+tip)
	if err != nil || files == "" {
		return err == nil, err
	}
	args := []string{
		"log", "--first-parent", "--no-show-signature", "--max-count=200", "--format=%H %T", head, "^" + tip, "--",
	}
	listing, err := m.run(ctx, env, append(args, strings.Split(strings.TrimSuffix(files, "\x00"), "\x00")...)...)
	for line := range strings.Lines(listing) {
		commit, tree, _ := strings.Cut(strings.TrimSpace(line), " ")
		if merged, err := m.merge(ctx, commit, tip); merged == tree || err != nil && !errors.Is(err, ErrConflict) {
			return err == nil, err
		}
	}
	return false, err
}

// Earlier lists, from the newest back, the commits just before those that changed any of some paths.
func (m *Mirror) Earlier(ctx context.Context, commit string, paths []string, limit int) (earlier []string, err error) {
	steps, err := m.Steps(ctx, commit, paths, limit)
	for _, step := range steps {
		earlier = append(earlier, step.Parent)
	}
	return earlier, err
}

func excluding(commits ...string) (args []string) {
	for _, commit := range commits {
		if commit != "" {
			args = append(args, "^"+commit)
		}
	}
	return args
}

// literalPaths is the environment of a command whose paths are names, and not patterns.
func literalPaths() *environment {
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_LITERAL_PATHSPECS=1")
	return env
}
