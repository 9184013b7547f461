package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
)

// Person is the author or the committer of a commit.
type Person struct{ Name, Email string }

// Message is all of a commit but its files.
type Message struct {
	Text              string
	Author, Committer Person
}

// Commit stores a draft in the mirror, on no branch.
func (m *Mirror) Commit(ctx context.Context, draft *Draft, message Message) (Commit, error) {
	scratch, err := os.MkdirTemp(m.dir, "draft-")
	if err != nil {
		return Commit{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // at worst, it goes with the mirror
	index, err := m.storeFiles(ctx, draft, scratch)
	if err != nil {
		return Commit{}, err
	}
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_INDEX_FILE="+filepath.Join(scratch, "index"))
	if _, err := m.run(ctx, env, "read-tree", draft.commit); err != nil {
		return Commit{}, err
	}
	if _, err := m.feed(ctx, env, index, "update-index", "-z", "--index-info"); err != nil {
		return Commit{}, err
	}
	tree, err := m.run(ctx, env, "write-tree")
	if err != nil {
		return Commit{}, err
	}
	return m.commitTree(ctx, strings.TrimSpace(tree), message, draft.commit)
}

// storeFiles stores the bytes as they are, whatever .gitattributes says, and gives the lines that put them in an index.
func (m *Mirror) storeFiles(ctx context.Context, draft *Draft, scratch string) (index string, err error) {
	var paths string
	files := draft.Changed()
	for i, file := range files {
		copied := filepath.Join(scratch, strconv.Itoa(i))
		if err := os.WriteFile(copied, draft.files[file].data, 0o600); err != nil {
			return "", err
		}
		paths += copied + "\n"
	}
	ids, err := m.feed(ctx, newEnvironment(), paths, "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range strings.Fields(ids) {
		index += string(draft.files[files[i]].mode) + " " + id + "\t" + files[i] + "\x00"
	}
	return index, err
}

func (m *Mirror) commitTree(ctx context.Context, tree string, message Message, parents ...string) (Commit, error) {
	env, args := m.signing(message), []string{"commit-tree", "--no-gpg-sign", tree}
	defer env.close()
	if m.cache.options.Trust.SigningKey != "" {
		args[1] = "--gpg-sign"
	}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	id, err := m.feed(ctx, env, strings.TrimSpace(message.Text)+"\n", args...)
	if err = m.checkSigned(ctx, strings.TrimSpace(id), err); err != nil {
		return Commit{}, err
	}
	return m.describe(ctx, strings.TrimSpace(id))
}

func (m *Mirror) feed(ctx context.Context, env *environment, input string, args ...string) (string, error) {
	command := m.command(env, args...)
	command.Stdin = []byte(input)
	out, err := command.Output(ctx)
	return string(out), err
}

// Push moves a branch to a commit, only if it is still at from, or with none, does not exist.
// A plain push would not do: after someone has rewound the branch, it would bring back what they dropped.
func (m *Mirror) Push(ctx context.Context, commit, branch, from string) error {
	return m.push(ctx, commit+":refs/heads/"+branch, "--force-with-lease=refs/heads/"+branch+":"+from)
}

// MayPush asks whether the credentials may write, and changes nothing. A server's rules for a branch are not tried.
func (m *Mirror) MayPush(ctx context.Context, commit string) error {
	return m.push(ctx, commit+":refs/heads/weir-write-check", "--dry-run")
}

func (m *Mirror) push(ctx context.Context, refspec, option string) error {
	_, err := m.talk(ctx, "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", option, "--", m.remote.address, refspec)
	child, failed := errors.AsType[*process.Error](err)
	if !failed {
		return err
	}
	hint := "Check that the key or token may write, and that the branch is not protected. To push to another for review, use --git-push-branch."
	if child.TimedOut {
		hint = "Check that the server answers."
	}
	child.Stderr = strings.Join(strings.Fields(pushNoise.ReplaceAllString(child.Stderr, "")), " ")
	return &object.HintedError{Err: fmt.Errorf("cannot push to %s: %w", m.remote, child), Hint: hint}
}

var pushNoise = regexp.MustCompile(`(^|; )(remote:\s*(;|$)|To \S+;|error: failed to push some refs.*)|[0-9a-f]{40,} -> `)

// Branch gives the name of the branch that a ref follows, asking the remote if that is its default.
func (m *Mirror) Branch(ctx context.Context, ref Ref) (string, error) {
	if ref != (Ref{}) {
		return ref.Branch, nil
	}
	listing, err := m.talk(ctx, "ls-remote", "--symref", "--", m.remote.address, "HEAD")
	if err != nil {
		return "", &FetchError{Remote: m.remote, Ref: ref, Err: err}
	}
	if match := symbolicHead.FindStringSubmatch(listing); match != nil {
		return match[1], nil
	}
	return "", errors.New("the server does not say which branch is its default; name it with --git-branch")
}

var symbolicHead = regexp.MustCompile(`(?m)^ref: refs/heads/(\S+)\tHEAD$`)

// Tip fetches a branch. It gives no commit if there is no such branch.
func (m *Mirror) Tip(ctx context.Context, branch string) (string, error) {
	commit, err := m.Fetch(ctx, Ref{Branch: branch})
	if lacksRef(err) {
		return "", nil
	}
	return commit.ID, err
}

// Contains reports whether a commit is tip, or comes before it.
func (m *Mirror) Contains(ctx context.Context, tip, commit string) bool {
	_, err := m.run(ctx, newEnvironment(), "merge-base", "--is-ancestor", commit, tip)
	return err == nil
}

// Between lists the newest of the commits that tip has and base, which may be empty, lacks.
func (m *Mirror) Between(ctx context.Context, base, tip string, limit int) ([]string, error) {
	listing, err := m.run(ctx, newEnvironment(), slices.Concat([]string{"rev-list", "--ignore-missing", "--max-count=" + strconv.Itoa(limit), tip}, excluding(base))...)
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

func (m *Mirror) merge(ctx context.Context, one, other string) (string, error) {
	tree, err := m.run(ctx, newEnvironment(), "merge-tree", "--write-tree", "--no-messages", one, other)
	if saidNo(err) {
		return "", ErrConflict
	}
	return strings.TrimSpace(tree), err
}

// squashed reports whether some commit of head's had all that tip adds, even if that has been changed or reverted since.
func (m *Mirror) squashed(ctx context.Context, head, tip string) (bool, error) {
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_LITERAL_PATHSPECS=1")
	files, err := m.run(ctx, env, "diff", "--name-only", "-z", "--no-renames", head+"..."+tip)
	if err != nil || files == "" {
		return err == nil, err
	}
	args := []string{"log", "--first-parent", "--no-show-signature", "--max-count=200", "--format=%H %T", head, "^" + tip, "--"}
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
	env := newEnvironment()
	env.vars = append(env.vars, "GIT_LITERAL_PATHSPECS=1")
	listing, err := m.run(ctx, env, append([]string{"rev-list", "--first-parent", "--format=%P", "--max-count=" + strconv.Itoa(limit), commit, "--"}, paths...)...)
	for line := range strings.Lines(listing) {
		if parents := strings.Fields(line); len(parents) > 0 && parents[0] != "commit" {
			earlier = append(earlier, parents[0])
		}
	}
	return earlier, err
}

// User is "Name <email>" from the git configuration of whoever runs weir, as far as that has them.
func User(ctx context.Context) string {
	setting := func(key string) string {
		out, _ := process.Command{Name: "git config", Args: []string{"git", "config", "--get", key}, Timeout: 5 * time.Second}.Output(ctx) // it may be unset
		return strings.TrimSpace(string(out))
	}
	if email := setting("user.email"); email != "" {
		return strings.TrimSpace(setting("user.name") + " <" + email + ">")
	}
	return setting("user.name")
}
