package git

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestOnlyTheOwnRepoAndNamedHostsAreTrusted(t *testing.T) {
	for _, c := range []struct {
		own, other, named string
		ownHost, want     bool
	}{
		{"https://a.example/fleet", "git@a.example:fleet.git", "", false, true},
		{"https://a.example/fleet", "https://a.example/other", "", false, false},
		{"https://a.example/fleet", "https://a.example/other", "", true, true},
		{"https://a.example/fleet", "http://a.example/fleet", "", true, false},
		{"https://a.example/fleet", "https://a.example:8443/fleet", "", true, false},
		{"https://a.example/fleet", "ssh://git@b.example/fleet", "", true, false},
		{"https://a.example/fleet", "ssh://git@b.example:2222/fleet", "B.example", false, true},
		{"/srv/fleet", "/srv/other", "", true, false},
		{"/srv/fleet", "/srv/other", "*", false, true},
	} {
		own, _ := ParseRemote(c.own)
		other, _ := ParseRemote(c.other)
		fetcher := &GuardedFetcher{Cache: NewCache(Options{}), Own: &own, OwnHost: c.ownHost, Hosts: []string{c.named}}
		if fetcher.trusts(other) != c.want {
			t.Errorf("%+v: got %t", c, !c.want)
		}
	}
}

func TestPasswordInTheOwnURLGoesOnlyToTrustedRepos(t *testing.T) {
	repo := newRepo(t)
	commitTo(t, repo, nil)
	server, err := repo.ServeOverHTTP()
	check(t, err)
	defer server.Close()
	server.Set(testbed.RequirePassword("secret"))
	other, err := ParseRemote(server.URL)
	check(t, err)
	own, err := ParseRemote("http://user:secret@" + other.host + "/fleet")
	check(t, err)

	for _, trusted := range []bool{false, true} {
		cache := NewCache(Options{Dir: t.TempDir(), Timeout: time.Minute, Home: &own})
		fetcher := &GuardedFetcher{Cache: cache, Own: &own, OwnHost: trusted}
		if _, _, err := fetcher.Fetch(t.Context(), other, Ref{}); (err == nil) != trusted {
			t.Errorf("with the host trusted: %t, got the error %v", trusted, err)
		}
	}
}
