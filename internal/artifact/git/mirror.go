package git

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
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
	// After a fetch runs out of disk space, what earlier fetches left behind is removed, and that may be enough.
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
		listing, err := m.runRemote(ctx, "ls-remote", "--tags", "--refs", "--", m.remote.address)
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

// localRef is where the mirror keeps a ref of the remote. The name is hashed, since "a" and "a/b" cannot both be refs
// in one repo.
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
	fetched := false
	if len(id) >= fullID {
		fetched = m.fetchRefs(ctx, "+"+id+":refs/weir/commit") == nil
	}
	if !fetched {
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
	_, err := m.runRemote(ctx, slices.Concat(args, []string{"--", m.remote.address}, refspecs)...)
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

// fetchUnlocked fetches one ref without the fetch lock, so it never waits for a sync's fetch.
// It reports whether the remote has the ref, and deletes the mirror's copy if it does not.
func (m *Mirror) fetchUnlocked(ctx context.Context, ref string) (bool, error) {
	err := m.fetchRefs(ctx, "+"+ref+":"+ref)
	if lacksRef(err) {
		_, err = m.run(ctx, newEnvironment(), "update-ref", "-d", ref)
		return false, err
	}
	return err == nil, err
}
