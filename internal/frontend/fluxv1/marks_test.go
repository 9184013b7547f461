package fluxv1

import (
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

// A mark that differed from Flux's would have objects left behind, in either direction.
func TestMarksAreThoseOfFlux(t *testing.T) {
	plain := Repo{URL: "git@example.com:acme/config", Branch: "master"}.Migration(nil)
	withPaths := Repo{
		URL: "https://bot:pw@example.com/acme/config.git", Branch: "main", Paths: []string{"base", "clusters/prod"},
	}.Migration(nil)
	configMap := object.ID{GroupKind: object.GroupKind{Kind: "ConfigMap"}, Namespace: "default", Name: "c"}
	namespace := object.ID{GroupKind: object.GroupKind{Kind: "Namespace"}, Name: "shop"}
	for want, got := range map[string]string{
		"sha256.g2YBRRToAOUol6r0R0F0MrXzFLc9dkWOAzNRc5snm5A": plain.Mark(configMap),
		"sha256.qbG21Q_yYMrYxMEZDZB4lvOHeNFi8g-1duBQIPVlbME": withPaths.Mark(namespace),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSafeURL(t *testing.T) {
	for url, want := range map[string]string{
		"git@example.com:/acme/config.git": "ssh://git@example.com/acme/config.git",
		"example.com:a/b~c":                "ssh://example.com/a/b?~c",
		"ssh://git:pw@example.com:2222/a":  "ssh://git@example.com:2222/a",
		"/srv/git/a.git":                   "file:///srv/git/a.git",
		"file:///srv/a":                    "file:///srv/a",
	} {
		if got := (Repo{URL: url}).SafeURL(); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

// A name that changed would leave the ledger behind.
func TestSourceName(t *testing.T) {
	repo := Repo{URL: "git@example.com:acme/config", Branch: "master"}
	for _, c := range []struct{ pod, listen, want string }{
		{"flux-7ddf58946c-ld5p8", ":3030", "flux"},
		{"flux-team-b-86b9c7f4d-n59cp", ":3030", "flux-team-b"},
		{"flux-7ddf58946c-ld5p8", ":3032", "flux-3032"},
		{"flux-0", ":3030", "flux-23afe3954b"},
		{"", ":3030", "flux-23afe3954b"},
	} {
		if got := SourceName(c.pod, c.listen, repo); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
