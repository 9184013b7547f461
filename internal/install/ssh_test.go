package install

import (
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"
)

func TestAHostIsFoundAnywhereInAKnownHostsFile(t *testing.T) {
	const key = " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl\n"
	for name, c := range map[string]struct {
		file string
		want bool
	}{
		"the only line":    {"git.example.com" + key, true},
		"after a comment":  {"# git.example.com:22 SSH-2.0\ngit.example.com" + key, true},
		"after another":    {"other.example.com" + key + "git.example.com" + key, true},
		"one of two names": {"other.example.com,git.example.com" + key, true},
		"hashed":           {knownhosts.HashHostname("git.example.com") + key, true},
		"by a pattern":     {"@cert-authority *.example.com" + key, true},
		"another pattern":  {"*.example.org" + key, false},
		"no file":          {"", false},
		"another, hashed":  {knownhosts.HashHostname("other.example.com") + key, false},
		"another port":     {"[git.example.com]:2222" + key, false},
		"revoked":          {"@revoked git.example.com" + key, false},
	} {
		if got := HasHost([]byte(c.file), "git.example.com:22"); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
