// Package gittest gives tests the snapshots of a real repo, commit after commit.
package gittest

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/test/testbed"
)

// Repo is a repo, and the cache that mirrors it.
type Repo struct {
	*testbed.Repo
	Cache *git.Cache
}

// New makes an empty repo that lasts as long as the test.
func New(t *testing.T) *Repo {
	t.Helper()
	repo, err := testbed.NewRepo(t.TempDir())
	check(t, err)
	remote, err := git.ParseRemote(repo.Bare)
	check(t, err)
	return &Repo{repo, git.NewCache(git.Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &remote})}
}

// Snapshot commits some changes, and opens that commit until the test ends.
func (r *Repo) Snapshot(t *testing.T, changes testbed.Files) *git.CommitSnapshot {
	t.Helper()
	_, err := r.Commit("A change", changes)
	check(t, err)
	mirror, err := r.Cache.Home()
	check(t, err)
	commit, err := mirror.Fetch(t.Context(), git.Ref{})
	check(t, err)
	snapshot := mirror.Snapshot(t.Context(), commit.ID)
	t.Cleanup(snapshot.Close)
	return snapshot
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
