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
var ErrOffline = object.MarkNotShown(errors.New("--offline is set"))

// GuardedFetcher fetches the repos that untrusted files name. Only a trusted repo gets the machine's credentials. Any other
// is fetched anonymously, and may not be on the machine's own disk. It is safe for concurrent use.
type GuardedFetcher struct {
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
func (f *GuardedFetcher) Fetch(ctx context.Context, remote Remote, ref Ref) (*Mirror, Commit, error) {
	once, _ := f.fetches.LoadOrStore(fetchKey{remote, ref}, sync.OnceValues(func() (got fetched, err error) {
		got.mirror, err = f.Cache.mirror(remote, "base")
		if err == nil {
			got.commit, err = f.fetch(ctx, got.mirror, ref)
		}
		return got, err
	}))
	got, err := once.(func() (fetched, error))()
	return got.mirror, got.commit, err
}

// Base is like Cache.Base, but gives credentials only to trusted repos.
func (f *GuardedFetcher) Base(ctx context.Context, address, name string) (*CommitSnapshot, error) {
	remote, ref, err := parseBase(address, name)
	if err != nil {
		return nil, err
	}
	mirror, commit, err := f.Fetch(ctx, remote, ref)
	if err != nil {
		return nil, err
	}
	return f.Snapshot(ctx, mirror, commit.ID), nil
}

// Snapshot is like Mirror.Snapshot, but gives credentials only to trusted submodules.
func (f *GuardedFetcher) Snapshot(ctx context.Context, mirror *Mirror, commit string) *CommitSnapshot {
	snapshot := mirror.Snapshot(ctx, commit)
	f.Confine(ctx, snapshot)
	return snapshot
}

// Confine has a snapshot fetch its submodules through the fetcher. The snapshot must not have been read yet.
func (f *GuardedFetcher) Confine(ctx context.Context, snapshot *CommitSnapshot) {
	snapshot.fetch = func(m *Mirror, ref Ref) error {
		_, err := f.fetch(ctx, m, ref)
		return err
	}
}

// fetch removes the credentials from a mirror that is not trusted, and fetches it if that is allowed.
func (f *GuardedFetcher) fetch(ctx context.Context, m *Mirror, ref Ref) (Commit, error) {
	trusted := f.trusts(m.remote)
	host, _ := m.remote.Site()
	withoutLogin := func(err error) error {
		return object.MarkNotShown(&object.HintedError{
			Err:  err,
			Hint: "This machine's credentials are not sent there. If you trust the files, give --trust-host " + host + ".",
		})
	}
	switch {
	case m.remote.local() && !trusted:
		return Commit{}, fmt.Errorf("%s %w", m.remote, ErrOutside)
	case f.Offline && !m.remote.local():
		return Commit{}, fmt.Errorf("%s is not fetched: %w", m.remote, ErrOffline)
	case trusted:
		return m.Fetch(ctx, ref)
	case !m.remote.overHTTP():
		return Commit{}, withoutLogin(fmt.Errorf("%s is not fetched, since only HTTP works with no login", m.remote))
	}
	m.auth = Auth{Login: func(context.Context) (Login, error) { return Login{}, nil }}
	// A repo on the own repo's host has inherited the credentials in that repo's URL.
	if f.Own != nil && m.remote.user == f.Own.user && m.remote.password == f.Own.password {
		m.remote.user, m.remote.password = "", ""
	}
	commit, err := m.Fetch(ctx, ref)
	if failure, is := errors.AsType[*FetchError](err); is && failure.Refused() {
		return commit, withoutLogin(fmt.Errorf("%s needs a login", m.remote))
	}
	return commit, err
}

func (f *GuardedFetcher) trusts(remote Remote) bool {
	host, _ := remote.Site()
	named := slices.ContainsFunc(f.Hosts, func(given string) bool { return host != "" && strings.EqualFold(given, host) })
	own := f.Own
	switch {
	case named || slices.Contains(f.Hosts, "*"):
		return true
	case own == nil || !f.OwnHost && own.Identity() != remote.Identity():
		return false
	case remote.local():
		// The user has named a repo on the disk, and so those that it leads to there.
		return f.Cache.options.Home != nil && own.local()
	case remote.scheme == "http" || own.local():
		return remote.sameSite(*own) // Over plain HTTP, anyone on the way could read the credentials.
	case remote.overHTTP() && own.overHTTP():
		return strings.EqualFold(remote.host, own.host)
	default:
		return strings.EqualFold(remote.hostname(), own.hostname())
	}
}
