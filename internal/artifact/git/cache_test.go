package git

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestLoginsShareAMirrorOnlyIfTheServerAcceptsThem(t *testing.T) {
	repo := newRepo(t)
	head := commitTo(t, repo, testbed.Files{"a": "1"})
	server, err := repo.ServeOverHTTP()
	check(t, err)
	defer server.Close()
	remote, err := ParseRemote(server.URL)
	check(t, err)
	dir := t.TempDir()
	cache := NewCache(Options{Dir: dir, Timeout: time.Minute})
	fetch := func(user, password string) error {
		mirror, err := cache.Other(remote, user, password)
		check(t, err)
		_, err = mirror.Fetch(t.Context(), Ref{Commit: head})
		return err
	}

	for _, password := range []string{"first", "second", "third"} {
		server.Set(testbed.RequirePassword(password))
		check(t, fetch("user-"+password, password))
	}
	if mirrors := glob(t, dir, "git", "*"); len(mirrors) != 1 {
		t.Errorf("three passwords left %d mirrors", len(mirrors))
	}
	if fetch("user-third", "wrong") == nil || fetch("", "") == nil {
		t.Error("a login that the server refuses got the commit from the mirror")
	}
	server.Set(testbed.Answer(502))
	check(t, fetch("user-third", "third"))
}

func TestMirrorThatIsLongUnusedIsEvicted(t *testing.T) {
	repos := make([]*testbed.Repo, 4)
	for i := range repos {
		repos[i] = newRepo(t)
		commitTo(t, repos[i], nil)
	}
	home, err := ParseRemote(repos[0].Bare)
	check(t, err)
	cache := NewCache(Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &home})
	fetch := func(mirror *Mirror, err error) *Mirror {
		check(t, err)
		_, err = mirror.Fetch(t.Context(), Ref{})
		check(t, err)
		return mirror
	}
	other := func(repo *testbed.Repo) (*Mirror, error) {
		remote, err := ParseRemote(repo.Bare)
		check(t, err)
		return cache.Other(remote, "", "")
	}
	own, unused, used := fetch(cache.Home()), fetch(other(repos[1])), fetch(other(repos[2]))
	lastYear := time.Now().AddDate(-1, 0, 0)
	for _, mirror := range []*Mirror{own, unused, used} {
		check(t, os.Chtimes(mirror.store.dir, lastYear, lastYear))
	}

	fetch(other(repos[2]))
	fetch(other(repos[3]))
	for mirror, want := range map[*Mirror]bool{own: true, unused: false, used: true} {
		if _, err := os.Stat(filepath.Join(mirror.store.dir, "HEAD")); (err == nil) != want {
			t.Errorf("the mirror of %s: kept is %v, want %v", mirror.remote, err == nil, want)
		}
	}
	fetch(other(repos[1]))
}
