package git

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/process"
)

var symbolicHead = regexp.MustCompile(`(?m)^ref: refs/heads/(\S+)\tHEAD$`)

// DefaultBranch asks the remote which branch its HEAD is. It gives "" if the remote does not say.
func (m *Mirror) DefaultBranch(ctx context.Context) (string, error) {
	m.store.fetching.Lock()
	defer m.store.fetching.Unlock()
	if err := m.prepare(ctx); err != nil {
		return "", &FetchError{Remote: m.remote, Err: err}
	}
	return m.headOfRemote(ctx)
}

func (m *Mirror) headOfRemote(ctx context.Context) (string, error) {
	listing, err := m.runRemote(ctx, "ls-remote", "--symref", "--", m.remote.address, "HEAD")
	if err != nil {
		return "", &FetchError{Remote: m.remote, Err: err}
	}
	if match := symbolicHead.FindStringSubmatch(listing); match != nil {
		return match[1], nil
	}
	return "", nil
}

// Branch gives the name of the branch that a ref follows, asking the remote if that is its default.
// The mirror must have been fetched.
func (m *Mirror) Branch(ctx context.Context, ref Ref) (string, error) {
	if ref != (Ref{}) {
		return ref.Branch, nil
	}
	branch, err := m.headOfRemote(ctx)
	if err == nil && branch == "" {
		return "", errors.New("the server does not say which branch is its default; name it with --git-branch")
	}
	return branch, err
}

// Tip fetches a branch and returns its commit, or "" if there is no such branch.
func (m *Mirror) Tip(ctx context.Context, branch string) (string, error) {
	commit, err := m.Fetch(ctx, Ref{Branch: branch})
	if lacksRef(err) {
		return "", nil
	}
	return commit.ID, err
}

// Push moves a branch to a commit, but only if the branch is still at from. An empty from means that it must not exist.
// A plain push would not do: after someone has rewound the branch, it would bring back what they dropped.
// The options are for the server's hooks. The error is ErrRaced if someone else has moved the branch.
func (m *Mirror) Push(ctx context.Context, commit, branch, from string, options ...string) error {
	refusal := m.push(ctx, commit+":refs/heads/"+branch, "--force-with-lease=refs/heads/"+branch+":"+from, options...)
	if refusal == nil {
		return nil
	}
	tip, err := m.Tip(ctx, branch)
	switch {
	case err != nil || tip == from:
		return refusal
	case tip != "" && m.Contains(ctx, tip, commit):
		return nil // The push went through, and only its answer was lost.
	}
	return ErrRaced
}

// ErrRaced means that a push lost to someone else's.
var ErrRaced = errors.New("others kept pushing first")

// RetryRaces calls a function that fetches, commits and pushes, and calls it again whenever someone else pushes first.
func RetryRaces(ctx context.Context, try func(attempt int) error) error {
	const attempts = 10
	err := ErrRaced
	for attempt := 0; attempt < attempts && errors.Is(err, ErrRaced); attempt++ {
		if attempt > 1 {
			pace.Sleep(ctx, rand.N(time.Duration(attempt)*100*time.Millisecond))
		}
		err = try(attempt)
	}
	return err
}

// PushRef sends a commit to any ref, such as refs/for/main. Without force, the server takes only a fast-forward.
func (m *Mirror) PushRef(ctx context.Context, commit, ref string, force bool, options ...string) error {
	mode := "--no-force"
	if force {
		mode = "--force"
	}
	return m.push(ctx, commit+":"+ref, mode, options...)
}

// MayPush asks whether the credentials may write, and changes nothing. A server's rules for a branch are not tried.
func (m *Mirror) MayPush(ctx context.Context, commit string) error {
	return m.push(ctx, commit+":refs/heads/weir-write-check", "--dry-run")
}

func (m *Mirror) push(ctx context.Context, refspec, mode string, options ...string) error {
	if err := m.cache.mayPush(); err != nil {
		return err
	}
	args := []string{"push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", mode}
	for _, option := range options {
		args = append(args, "--push-option="+option)
	}
	_, err := m.runRemote(ctx, append(args, "--", m.remote.address, refspec)...)
	child, failed := errors.AsType[*process.Error](err)
	if !failed {
		return err
	}
	hint := "Check that the key or token may write, and that the branch is not protected. " +
		"To push to another for review, use --git-push-branch."
	if child.TimedOut {
		hint = "Check that the server answers."
	}
	child.Stderr = strings.Join(strings.Fields(pushNoise.ReplaceAllString(child.Stderr, "")), " ")
	return &object.HintedError{Err: fmt.Errorf("cannot push to %s: %w", m.remote, child), Hint: hint}
}

// pushNoise matches the parts of git's error that add nothing, or that differ for each commit.
var pushNoise = regexp.MustCompile(`(^|; )(remote:\s*(;|$)|To \S+;|error: failed to push some refs.*)|[0-9a-f]{40,} -> `)
