package toolkit

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

func TestFluxsFlagsAddToTheSettingsAndTakeNothingBack(t *testing.T) {
	open, locked := Settings{WatchAllNamespaces: true}, Settings{NoRemoteBases: true, DefaultServiceAccount: "mine"}
	for _, c := range []struct {
		own        Settings
		flux, want string
	}{
		{open, "--log-level=info --concurrent 20 --enable-leader-election", ""},
		{
			open, "--no-cross-namespace-refs --default-service-account default",
			"--default-service-account=default --no-cross-namespace-refs=true",
		},
		{
			open, "--concurrent=20 --no-remote-bases=true --watch-all-namespaces=false",
			"--no-remote-bases=true --watch-all-namespaces=false",
		},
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

func fluxDeployment(name string, arguments ...string) *kube.Live {
	text, _ := json.Marshal(arguments)
	live := &kube.Live{JSON: []byte(`{"spec": {"template": {"spec": {"containers": [{"args": ` + string(text) + `}]}}}}`)}
	live.Name = name
	return live
}

func TestEachControllerHasItsOwnFlagsAndWeirs(t *testing.T) {
	settings, err := ParseFlags("flux", []string{"--override-manager=own"})
	for _, deployment := range []*kube.Live{
		fluxDeployment(KustomizeController, "--default-service-account=k", "--insecure-kubeconfig-exec",
			"--watch-label-selector=a in (b, c)"),
		fluxDeployment(HelmController, "--no-cross-namespace-refs", "--feature-gates=A=true, B=false", "--override-manager=h"),
		fluxDeployment(NotificationController, "--log-level=info"),
		fluxDeployment("tofu-controller", "--no-remote-bases=perhaps"),
	} {
		if err == nil {
			settings, err = settings.WithDeployment(deployment)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	// An install passes them on, so that they outlast the Deployments.
	installed, err := ParseFlags("flux", settings.Flags())
	if err != nil || !installed.Equal(settings) {
		t.Errorf("%q are other settings: %v", settings.Flags(), err)
	}
	for controller, want := range map[string]string{
		KustomizeController: "--default-service-account=k --insecure-kubeconfig-exec=true --override-manager=own " +
			"--watch-label-selector=a in (b, c)",
		HelmController: "--no-cross-namespace-refs=true --override-manager=h --override-manager=own " +
			"--feature-gates=A=true --feature-gates=B=false",
		NotificationController: "--override-manager=own",
		// The cluster has none, so it is locked down as kustomize-controller is.
		ImageReflectorController: "--default-service-account=k --override-manager=own --watch-label-selector=a in (b, c)",
	} {
		if diff := cmp.Diff(want, strings.Join(settings.For(controller).fluxFlags(), " ")); diff != "" {
			t.Errorf("%s:\n%s", controller, diff)
		}
	}
	helm := settings.For(HelmController)
	if !helm.Gate("A", false) || helm.Gate("B", true) || !helm.Gate("C", true) || settings.Gate("A", false) {
		t.Errorf("the gates are %v, and those of %s are %v", helm.gates, KustomizeController, settings.gates)
	}
}

func TestTheLockdownOfSourceWatcherHoldsForItsKind(t *testing.T) {
	settings, err := ParseFlags("flux", []string{"--controller-flag=source-watcher:--no-cross-namespace-refs"})
	for kind, want := range map[object.GroupKind]bool{ArtifactGenerator: true, Kustomization: false} {
		from := &Head{Ref: kube.Resource{GroupKind: kind}.At("shop", "a")}
		if _, denied := settings.SourceOf(from, GitRepository.Kind, "flux", "repo"); (denied != nil) != want || err != nil {
			t.Errorf("%s: %v, %v", kind.Kind, denied, err)
		}
	}
}

func TestEventsAreNotPostedToWeirItself(t *testing.T) {
	for flags, want := range map[string]bool{
		"--events-addr=http://notification-controller.flux.svc.cluster.local./":             false,
		"--events-addr=http://notification-controller/":                                     false,
		"--events-addr=http://notification-controller.flux/ --keep-notification-controller": true,
		"--events-addr=http://notification-controller.flux-hub.svc/":                        true,
	} {
		settings, err := ParseFlags("flux", strings.Fields(flags))
		if posts := settings.PostsTo() != ""; posts != want || err != nil {
			t.Errorf("%s: posts is %t: %v", flags, posts, err)
		}
	}
}

func TestAControllerFlagThatWouldDoNothingIsRefused(t *testing.T) {
	for _, value := range []string{
		"helm:--no-cross-namespace-refs", "helm-controller:--no-cross-namespace-ref", "--no-remote-bases",
	} {
		if _, err := ParseFlags("flux", []string{"--controller-flag=" + value}); err == nil {
			t.Errorf("%s is passed over", value)
		}
	}
}

func TestALockdownThatCannotBeReadIsAnError(t *testing.T) {
	for _, argument := range []string{
		"--no-remote-bases=perhaps", "--default-service-account", "--watch-label-selector=a=(b", "--feature-gates=A",
	} {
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
