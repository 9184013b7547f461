package git

import "testing"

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
		reach := &Reach{Cache: NewCache(Options{}), Own: &own, OwnHost: c.ownHost, Hosts: []string{c.named}}
		if reach.trusts(other) != c.want {
			t.Errorf("%+v: got %t", c, !c.want)
		}
	}
}
