package git

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process"
)

// Mirror is a bare copy of a remote repo. It assumes that the last run
// crashed: whatever is wrong with the copy, it is wiped and fetched again.
type Mirror struct {
	store   *store
	cache   *Cache
	remote  Remote
	auth    Auth
	timeout time.Duration
}

// Remote is the repo that the mirror follows.
func (m *Mirror) Remote() Remote { return m.remote }

// Fetch brings the mirror up to date with ref, and returns the commit that it names.
func (m *Mirror) Fetch(ctx context.Context, ref Ref) (Commit, error) {
	m.store.fetching.Lock()
	defer m.store.fetching.Unlock()
	commit, err := m.fetch(ctx, ref)
	if isDamage(err) {
		m.store.damaged.Store(true)
	}
	// A fetch that ran out of room has freed what earlier ones left, which may be enough.
	if isDamage(err) || isOutOfRoom(err) {
		commit, err = m.fetch(ctx, ref)
	}
	if isOtherHash(err) {
		err = m.switchHash(ctx)
		if err == nil {
			commit, err = m.fetch(ctx, ref)
		}
	}
	if err != nil {
		return Commit{}, &FetchError{Remote: m.remote, Ref: ref, Err: err}
	}
	return commit, nil
}

func (m *Mirror) fetch(ctx context.Context, ref Ref) (Commit, error) {
	if err := m.prepare(ctx); err != nil {
		return Commit{}, err
	}
	if ref.Commit != "" {
		return m.fetchCommit(ctx, ref.Commit)
	}
	if ref.Semver != "" {
		listing, err := m.talk(ctx, "ls-remote", "--tags", "--refs", "--", m.remote.address)
		if err != nil {
			return Commit{}, err
		}
		ref.Tag, err = ref.highestListed(listing)
		if err != nil {
			return Commit{}, err
		}
	}
	name := cmp.Or(ref.Name, "HEAD")
	if ref.Branch != "" {
		name = "refs/heads/" + ref.Branch
	} else if ref.Tag != "" {
		name = "refs/tags/" + ref.Tag
	}
	local := localRef(name)
	if err := m.fetchRefs(ctx, "+"+name+":"+local); err != nil {
		return Commit{}, err
	}
	commit, err := m.Lookup(ctx, local)
	commit.Ref = cmp.Or(ref.Branch, ref.Tag, name)
	return commit, err
}

// localRef is where the mirror keeps a ref of the remote. It is hashed, since "a" and "a/b" cannot both be refs in one repo.
func localRef(name string) string { return "refs/weir/" + object.Digest([]byte(name)) }

// fetchCommit asks for a commit only if the mirror lacks it. Servers may refuse
// to send one by ID, and none takes a short ID, so all refs are the last resort.
func (m *Mirror) fetchCommit(ctx context.Context, id string) (Commit, error) {
	if err := m.checkLogin(ctx); err != nil {
		return Commit{}, err
	}
	if commit, err := m.Lookup(ctx, id); err == nil {
		return commit, nil
	}
	const fullID = 40
	if len(id) < fullID || m.fetchRefs(ctx, "+"+id+":refs/weir/commit") != nil {
		if err := m.fetchRefs(ctx, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
			return Commit{}, err
		}
	}
	commit, err := m.Lookup(ctx, id)
	if err != nil && ctx.Err() == nil {
		return Commit{}, errors.New("the repo has no such commit")
	}
	return commit, err
}

func (m *Mirror) fetchRefs(ctx context.Context, refspecs ...string) error {
	args := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}
	// Given a short name, such as "main", git would prune the very ref that it fetches into.
	if strings.Contains(refspecs[0], "*") {
		args = append(args, "--prune")
	}
	_, err := m.talk(ctx, slices.Concat(args, []string{"--", m.remote.address}, refspecs)...)
	if err != nil {
		m.cleanUpAfter(ctx, err)
	}
	return err
}

// Lookup finds a commit that the mirror already has, such as "4f2a9c1" or "4f2a9c1~2".
func (m *Mirror) Lookup(ctx context.Context, revision string) (Commit, error) {
	commits, err := m.describe(ctx, 1, revision+"^{commit}")
	if len(commits) == 0 {
		return Commit{}, cmp.Or(err, errors.New("the repo has no such commit"))
	}
	return commits[0], nil
}

// Tidy packs the objects that many small fetches leave loose, if there are enough of them.
func (m *Mirror) Tidy(ctx context.Context) error {
	env := newEnvironment()
	env.config("gc.auto", "1000")
	env.config("gc.autoDetach", "false")
	_, err := m.run(ctx, env, "gc", "--auto", "--quiet")
	return err
}

// talk runs a command that reaches the remote.
func (m *Mirror) talk(ctx context.Context, args ...string) (out string, err error) {
	if m.auth.Login != nil {
		return m.talkAs(ctx, args...)
	}
	env := newEnvironment()
	defer env.close()
	if m.remote.overHTTP() {
		err = env.useHTTP(m.remote, m.auth.TokenFile)
	} else if !m.remote.local() {
		err = env.useSSH(ctx, m.auth, m.store.dir)
	}
	if err != nil {
		return "", err
	}
	return m.run(ctx, env, args...)
}

// talkAs is talk with the mirror's Login.
func (m *Mirror) talkAs(ctx context.Context, args ...string) (string, error) {
	login, err := m.auth.Login(ctx)
	if err != nil {
		return "", err
	}
	home := m.cache.options.Home
	env, err := login.environment(m.remote, home != nil && m.remote.sameSite(*home), m.store.dir)
	if err != nil {
		return "", err
	}
	defer env.close()
	return m.run(ctx, env, args...)
}

func (m *Mirror) run(ctx context.Context, env *environment, args ...string) (string, error) {
	command := m.command(env, args...)
	if timeout, given := ctx.Value(timeoutKey{}).(time.Duration); given {
		command.Timeout = timeout
	}
	out, err := command.Output(ctx)
	return string(out), err
}

type timeoutKey struct{}

// WithTimeout gives each run of git another time than the cache's, for a user of a mirror that others share.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

func (m *Mirror) feed(ctx context.Context, env *environment, input string, args ...string) (string, error) {
	command := m.command(env, args...)
	command.Stdin = []byte(input)
	out, err := command.Output(ctx)
	return string(out), err
}

func (m *Mirror) command(env *environment, args ...string) process.Command {
	return process.Command{
		Name: "git " + args[0], Args: append([]string{"git", "--git-dir=" + m.store.dir}, args...),
		Env: env.vars, Timeout: m.timeout, Secrets: env.secrets,
	}
}

// runIn runs git in a work tree.
func runIn(ctx context.Context, dir string, timeout time.Duration, args ...string) (string, error) {
	out, err := process.Command{
		Name: "git " + args[0], Args: append([]string{"git"}, args...), Dir: dir, Env: newEnvironment().vars,
		Timeout: timeout,
	}.Output(ctx)
	return string(out), err
}
