package toolkit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apps "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Settings are the flags of --flux-v2. Those that kustomize-controller has too have its names.
type Settings struct {
	// Namespace is weir's own, where Flux's controllers are too.
	Namespace string

	DefaultServiceAccount                         string
	NoCrossNamespaceRefs, NoRemoteBases           bool
	InsecureKubeconfigExec, InsecureKubeconfigTLS bool
	WatchAllNamespaces                            bool
	LabelSelector                                 string
	AgeSecret                                     string
	EventsAddress                                 string
	OverrideManagers                              []string

	// LendTo are the namespaces whose objects get weir's own rights and keys, whoever made them.
	LendTo []string
	// BlankUnset has a variable that is not set give nothing, and no error.
	BlankUnset bool
	// KeepSourceController leaves the sources to Flux, and has their artifacts downloaded.
	KeepSourceController bool
}

// Bind defines the flags.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	s.bindFlux(flags)
	flags.StringSliceVar(&s.LendTo, "lend-rights-to", nil,
		"`namespace` whose objects may use weir's own rights and keys, or * for all; repeatable")
	flags.BoolVar(&s.BlankUnset, "blank-unset-variables", false, "substitute nothing for a variable that is not set, as Flux 2.8 does")
	flags.BoolVar(&s.KeepSourceController, "keep-source-controller", false,
		"leave the sources to Flux's source-controller, as HelmRepository, HelmChart and Bucket need")
}

func (s *Settings) bindFlux(flags *pflag.FlagSet) {
	flags.StringVar(&s.DefaultServiceAccount, "default-service-account", "", "`account` of the Kustomizations that name none")
	flags.BoolVar(&s.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "refuse a source in another namespace")
	flags.BoolVar(&s.NoRemoteBases, "no-remote-bases", false, "refuse a kustomization that names a URL")
	flags.BoolVar(&s.InsecureKubeconfigExec, "insecure-kubeconfig-exec", false, "let a Kustomization's kubeconfig run a program")
	flags.BoolVar(&s.InsecureKubeconfigTLS, "insecure-kubeconfig-tls", false, "let that kubeconfig skip the check of its server")
	flags.BoolVar(&s.WatchAllNamespaces, "watch-all-namespaces", true, "act on Flux's objects in every namespace, and not only weir's")
	flags.StringVar(&s.LabelSelector, "watch-label-selector", "", "act only on the objects that this `selector` matches")
	flags.StringVar(&s.AgeSecret, "sops-age-secret", "", "`name` of a Secret in weir's namespace with age keys for its own apps")
	flags.StringVar(&s.EventsAddress, "events-addr", "", "`URL` of Flux's notification-controller")
	flags.StringArrayVar(&s.OverrideManagers, "override-manager", nil, "field `manager` whose additions are undone, like kubectl's; repeatable")
}

// Check reports a flag that cannot be used.
func (s Settings) Check() error {
	if _, err := labels.Parse(s.LabelSelector); err != nil {
		return fmt.Errorf("--watch-label-selector: %w", err)
	}
	return nil
}

// WatchedNamespace is empty for all.
func (s Settings) WatchedNamespace() string {
	if s.WatchAllNamespaces {
		return ""
	}
	return s.Namespace
}

// Scope gives the flags that say which objects are acted on.
func (s Settings) Scope() []string {
	return Settings{WatchAllNamespaces: s.WatchAllNamespaces, LabelSelector: s.LabelSelector}.Flags()
}

// Selects reports whether an object is this process's to act on. The others are watched, since it may depend on them.
func (s Settings) Selects(h *Head) bool {
	selector, err := labels.Parse(s.LabelSelector)
	return err == nil && selector.Matches(labels.Set(h.Labels))
}

// LendsTo reports whether the objects of a namespace get weir's rights with no more ado.
func (s Settings) LendsTo(namespace string) bool {
	return namespace == s.Namespace || slices.Contains(s.LendTo, namespace) || slices.Contains(s.LendTo, "*")
}

// NotLent ends a sentence about something of weir's that an object of a namespace may not use.
func (s Settings) NotLent(namespace string) string {
	return fmt.Sprintf("which is lent only to objects in namespace %s and to those that such an app has applied; "+
		"to lend it here, give weir --lend-rights-to=%s", s.Namespace, namespace)
}

// AccessDeniedReason is for a reference or a right that the settings forbid.
const AccessDeniedReason = "AccessDenied"

// SourceOf gives the source that an object names, unless the settings forbid that.
func (s Settings) SourceOf(from *Head, kind, namespace, name string) (object.ID, *Failure) {
	id := object.ID{GroupKind: object.GroupKind{Group: SourceGroup, Kind: kind}, Namespace: cmp.Or(namespace, from.Namespace), Name: name}
	if s.NoCrossNamespaceRefs && id.Namespace != from.Namespace {
		return id, Stall(AccessDeniedReason, fmt.Errorf("can't access '%s', cross-namespace references have been blocked", Name(id)))
	}
	return id, nil
}

// Replaced lists the controllers that must not run beside weir.
func (s Settings) Replaced() []string {
	if s.KeepSourceController {
		return []string{KustomizeController, SourceWatcher}
	}
	return []string{KustomizeController, SourceWatcher, SourceController}
}

// Deployments is where Flux's controllers are found.
var Deployments = kube.Resource{GroupKind: object.Deployment, Version: "v1", Plural: "deployments", Namespaced: true, HasStatus: true}

// WithFlux is With, for the Deployment that Flux has in the cluster, if it has one.
func (s Settings) WithFlux(ctx context.Context, client *kube.Client) (Settings, error) {
	live, err := client.Get(ctx, Deployments.At(s.Namespace, KustomizeController))
	if apierrors.IsNotFound(err) {
		return s.With(nil)
	} else if err != nil {
		return s, fmt.Errorf("cannot read the flags of Flux's %s: %w", KustomizeController, err)
	}
	return s.With(Arguments(live))
}

// SettingsOf gives those of one of Flux's Deployments alone. A flag that cannot be read has its default.
func SettingsOf(deployment *kube.Live) Settings {
	settings, _ := Settings{Namespace: deployment.Namespace, WatchAllNamespaces: true}.With(Arguments(deployment))
	return settings
}

// Arguments gives those of a Deployment's manager, with the references to its namespace filled in as the kubelet would.
func Arguments(live *kube.Live) (arguments []string) {
	var deployment apps.Deployment
	_ = json.Unmarshal(live.JSON, &deployment) // The server has checked it.
	for i, container := range deployment.Spec.Template.Spec.Containers {
		if i == 0 || container.Name == "manager" {
			arguments = container.Args
		}
	}
	for i, argument := range arguments {
		arguments[i] = strings.ReplaceAll(argument, "$(RUNTIME_NAMESPACE)", live.Namespace)
	}
	return arguments
}

// With adds what the arguments of kustomize-controller say. None of them takes back what is already set, so a lockdown
// holds if either side has it.
func (s Settings) With(arguments []string) (Settings, error) {
	var flux Settings
	flags := pflag.NewFlagSet(KustomizeController, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flux.bindFlux(flags)
	gates := flags.StringToString("feature-gates", nil, "")
	if err := cmp.Or(flags.Parse(arguments), flux.Check()); err != nil {
		return s, fmt.Errorf("cannot read the flags of Flux's %s: %w", KustomizeController, err)
	}
	s.DefaultServiceAccount = cmp.Or(s.DefaultServiceAccount, flux.DefaultServiceAccount)
	s.LabelSelector = cmp.Or(s.LabelSelector, flux.LabelSelector)
	s.AgeSecret = cmp.Or(s.AgeSecret, flux.AgeSecret)
	s.EventsAddress = cmp.Or(s.EventsAddress, flux.EventsAddress)
	s.NoCrossNamespaceRefs = s.NoCrossNamespaceRefs || flux.NoCrossNamespaceRefs
	s.NoRemoteBases = s.NoRemoteBases || flux.NoRemoteBases
	s.InsecureKubeconfigExec = s.InsecureKubeconfigExec || flux.InsecureKubeconfigExec
	s.InsecureKubeconfigTLS = s.InsecureKubeconfigTLS || flux.InsecureKubeconfigTLS
	s.WatchAllNamespaces = s.WatchAllNamespaces && flux.WatchAllNamespaces
	s.BlankUnset = s.BlankUnset || (*gates)["StrictPostBuildSubstitutions"] == "false"
	s.OverrideManagers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.OverrideManagers, flux.OverrideManagers))))
	return s, nil
}

// Flags gives the settings that are not the default, as the arguments of weir run.
func (s Settings) Flags() (arguments []string) {
	var shown Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	shown.Bind(flags)
	shown = s
	flags.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			if value != flag.DefValue {
				arguments = append(arguments, "--"+flag.Name+"="+value)
			}
		}
	})
	return arguments
}
