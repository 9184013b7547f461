package git

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Contains reports whether a commit is tip, or an ancestor of it. It reports false if git fails.
func (m *Mirror) Contains(ctx context.Context, tip, commit string) bool {
	_, err := m.run(ctx, newEnvironment(), "merge-base", "--is-ancestor", commit, tip)
	return err == nil
}

// AnyContains reports whether a commit is one of the tips, or an ancestor of one.
// It skips tips that are empty, or that the mirror lacks.
func (m *Mirror) AnyContains(ctx context.Context, tips []string, commit string) (bool, error) {
	// The option applies only to what follows it, so the commit itself must exist.
	args := slices.Concat([]string{"rev-list", "--max-count=1", commit, "--ignore-missing"}, excluding(tips...))
	outside, err := m.run(ctx, newEnvironment(), args...)
	return err == nil && outside == "", err
}

// RefContains fetches a ref, and reports whether a commit is in its history.
// For a range of versions, the history of any tag in the range counts.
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
	_, err = ref.highestListed(tags) // It fails if no tag is in the range.
	return err == nil, nil
}

// Between lists the newest commits that tip has and base lacks. Base may be empty.
func (m *Mirror) Between(ctx context.Context, base, tip string, limit int) ([]string, error) {
	args := []string{"rev-list", "--ignore-missing", "--max-count=" + strconv.Itoa(limit), tip}
	listing, err := m.run(ctx, newEnvironment(), append(args, excluding(base)...)...)
	return strings.Fields(listing), err
}

// ErrConflict means that two commits cannot be merged unaided.
var ErrConflict = errors.New("they conflict")

// Combine returns a commit with the changes of both head and tip, and makes a merge commit if it must. The result is
// head itself if tip adds nothing, as after a merge, a squash or a rebase. It needs git 2.38.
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

// Advance is Combine for a branch that must never be rewritten: its result is always tip, or a descendant of tip.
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
	if exitedWithOne(err) {
		return "", ErrConflict
	}
	return strings.TrimSpace(tree), err
}

// squashed reports whether some commit in head's history had all of tip's changes, even if they were changed or
// reverted later.
func (m *Mirror) squashed(ctx context.Context, head, tip string) (bool, error) {
	env := literalPaths()
	files, err := m.run(ctx, env, "diff", "--name-only", "-z", "--no-renames", head+"..."+tip)
	if err != nil || files == "" {
		return err == nil, err
	}
	args := []string{
		"log", "--first-parent", "--no-show-signature", "--max-count=200", "--format=%H %T", head, "^" + tip, "--",
	}
	args = append(args, strings.Split(strings.TrimSuffix(files, "\x00"), "\x00")...)
	listing, err := m.run(ctx, env, args...)
	if err != nil {
		return false, err
	}
	for line := range strings.Lines(listing) {
		commit, tree, _ := strings.Cut(strings.TrimSpace(line), " ")
		merged, err := m.merge(ctx, commit, tip)
		if err != nil && !errors.Is(err, ErrConflict) {
			return false, err
		}
		if merged == tree { // Merging tip into that commit changes nothing.
			return true, nil
		}
	}
	return false, nil
}

func excluding(commits ...string) (args []string) {
	for _, commit := range commits {
		if commit != "" {
			args = append(args, "^"+commit)
		}
	}
	return args
}
