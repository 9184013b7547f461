package git

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/object"
)

// ErrOffline is the error of anything that would need the network while --offline is set.
var ErrOffline = object.Unknowable(errors.New("--offline is set"))

// Reach fetches the repos that untrusted files name. Only a trusted repo gets the machine's credentials. Any other
// is fetched anonymously, and may not be on the machine's own disk. It is safe for concurrent use.
type Reach struct {
	Cache   *Cache
	Offline bool
	// Own is the repo that the files are from, or nil. It is trusted, and with OwnHost so are the others on its host.
	Own     *Remote
	OwnHost bool
	// Hosts are trusted too. Each may have a port. "*" stands for every host, and for repos on the disk.
	Hosts []string

	// fetches maps a fetchKey to a func() (fetched, error) that fetches once.
	fetches sync.Map
}

type fetchKey struct {
	remote Remote
	ref    Ref
}

type fetched struct {
	mirror *Mirror
	commit Commit
}

// Fetch gets a ref once, however often it is asked.
func (r *Reach) Fetch(ctx context.Context, remote Remote, ref Ref) (*Mirror, Commit, error) {
	once, _ := r.fetches.LoadOrStore(fetchKey{remote, ref}, sync.OnceValues(func() (f fetched, err error) {
		f.mirror, err = r.Cache.mirror(remote, "base")
		if err == nil {
			f.commit, err = r.fetch(ctx, f.mirror, ref)
		}
		return f, err
	}))
	f, err := once.(func() (fetched, error))()
	return f.mirror, f.commit, err
}

// Base is like Cache.Base, but gives credentials only to trusted repos.
func (r *Reach) Base(ctx context.Context, address, name string) (*CommitSnapshot, error) {
	remote, ref, err := parseBase(address, name)
	if err != nil {
		return nil, err
	}
	mirror, commit, err := r.Fetch(ctx, remote, ref)
	if err != nil {
		return nil, err
	}
	return r.Snapshot(ctx, mirror, commit.ID), nil
}

// Snapshot is like Mirror.Snapshot, but gives credentials only to trusted submodules.
func (r *Reach) Snapshot(ctx context.Context, mirror *Mirror, commit string) *CommitSnapshot {
	snapshot := mirror.Snapshot(ctx, commit)
	r.Confine(ctx, snapshot)
	return snapshot
}

// Confine has a snapshot fetch its submodules through the Reach. The snapshot must not have been read yet.
func (r *Reach) Confine(ctx context.Context, snapshot *CommitSnapshot) {
	snapshot.fetch = func(m *Mirror, ref Ref) error {
		_, err := r.fetch(ctx, m, ref)
		return err
	}
}

// fetch removes the credentials from a mirror that is not trusted, and fetches it if that is allowed.
func (r *Reach) fetch(ctx context.Context, m *Mirror, ref Ref) (Commit, error) {
	trusted := r.trusts(m.remote)
	host, _ := m.remote.Site()
	withoutLogin := func(err error) error {
		return object.Unknowable(&object.HintedError{
			Err:  err,
			Hint: "This machine's credentials are not sent there. If you trust the files, give --trust-host " + host + ".",
		})
	}
	switch {
	case m.remote.local() && !trusted:
		return Commit{}, fmt.Errorf("%s %w", m.remote, ErrOutside)
	case r.Offline && !m.remote.local():
		return Commit{}, fmt.Errorf("%s is not fetched: %w", m.remote, ErrOffline)
	case trusted:
		return m.Fetch(ctx, ref)
	case !m.remote.overHTTP():
		return Commit{}, withoutLogin(fmt.Errorf("%s is not fetched, since only HTTP works with no login", m.remote))
	}
	m.auth = Auth{Login: func(context.Context) (Login, error) { return Login{}, nil }}
	// A repo on the own repo's host has inherited the credentials in that repo's URL.
	if r.Own != nil && m.remote.user == r.Own.user && m.remote.password == r.Own.password {
		m.remote.user, m.remote.password = "", ""
	}
	commit, err := m.Fetch(ctx, ref)
	if failure, is := errors.AsType[*FetchError](err); is && failure.Refused() {
		return commit, withoutLogin(fmt.Errorf("%s needs a login", m.remote))
	}
	return commit, err
}

func (r *Reach) trusts(remote Remote) bool {
	host, _ := remote.Site()
	named := slices.ContainsFunc(r.Hosts, func(given string) bool { return host != "" && strings.EqualFold(given, host) })
	own := r.Own
	switch {
	case named || slices.Contains(r.Hosts, "*"):
		return true
	case own == nil || !r.OwnHost && own.Identity() != remote.Identity():
		return false
	case remote.local():
		// The user has named a repo on the disk, and so those that it leads to there.
		return r.Cache.options.Home != nil && own.local()
	case remote.scheme == "http" || own.local():
		return remote.sameSite(*own) // Over plain HTTP, anyone on the way could read the credentials.
	case remote.overHTTP() && own.overHTTP():
		return strings.EqualFold(remote.host, own.host)
	default:
		return strings.EqualFold(remote.hostname(), own.hostname())
	}
}
