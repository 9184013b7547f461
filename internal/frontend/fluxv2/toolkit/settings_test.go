package toolkit

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

func TestFluxsFlagsAddToTheSettingsAndTakeNothingBack(t *testing.T) {
	open, locked := Settings{WatchAllNamespaces: true}, Settings{NoRemoteBases: true, DefaultServiceAccount: "mine"}
	for _, c := range []struct {
		own        Settings
		flux, want string
	}{
		{open, "--log-level=info --concurrent 20 --enable-leader-election", ""},
		{open, "--no-cross-namespace-refs --default-service-account default", "--default-service-account=default --no-cross-namespace-refs=true"},
		{open, "--concurrent=20 --no-remote-bases=true --watch-all-namespaces=false", "--no-remote-bases=true --watch-all-namespaces=false"},
		{open, "--feature-gates=A=true,StrictPostBuildSubstitutions=false", "--blank-unset-variables=true"},
		{open, "--override-manager=b --override-manager=a --override-manager=b", "--override-manager=a --override-manager=b"},
		{
			locked, "--no-remote-bases=false --default-service-account=theirs --watch-all-namespaces",
			"--default-service-account=mine --no-remote-bases=true --watch-all-namespaces=false",
		},
	} {
		got, err := c.own.With(strings.Fields(c.flux))
		if diff := cmp.Diff(c.want, strings.Join(got.Flags(), " ")); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", c.flux, err, diff)
		}
	}
}

func TestALockdownThatCannotBeReadIsAnError(t *testing.T) {
	for _, argument := range []string{"--no-remote-bases=perhaps", "--default-service-account", "--watch-label-selector=a=(b"} {
		if _, err := (Settings{}).With([]string{argument}); err == nil {
			t.Errorf("%s is passed over", argument)
		}
	}
}

func TestAFieldOfASpecThatWeirLacksIsRefused(t *testing.T) {
	type spec struct {
		Path string `json:"path"`
	}
	for text, want := range map[string]string{
		`{"spec": {"path": "a"}, "status": {"newer": 1}}`: "",
		`{"spec": {"path": "a", "guard": true}}`:          "weir does not implement spec.guard",
		`{"spec": {"path": 1}}`:                           "weir cannot read this object",
	} {
		got := ""
		if refusal := Decode[spec, struct{}](kube.Resource{}, &kube.Live{JSON: []byte(text)}).Refusal(); refusal != nil {
			got, _, _ = strings.Cut(refusal.Error(), ":")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
