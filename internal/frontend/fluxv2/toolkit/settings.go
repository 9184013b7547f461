package toolkit

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/object"
)

// Settings are the flags of --flux-v2. Those that Flux's controllers have too have the same names. The fields are as one
// controller has them: kustomize-controller, unless the value comes from For.
type Settings struct {
	// Namespace is weir's own, where Flux's controllers are too.
	Namespace string
	Endpoint  Endpoint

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
	// KeepNotificationController leaves the Receivers, Alerts and Providers to Flux, and has events posted to it.
	KeepNotificationController bool

	gates map[string]bool
	// own has weir's own flags alone. It is nil if the fields above have no others.
	own *Settings
	// controllers has the flags of each of Flux's controllers alone. It is replaced and never changed, as copies share it.
	controllers map[string]Settings
}

// Endpoint is where this process takes what is meant for notification-controller. Pod is empty outside one.
type Endpoint struct {
	Pod                 string
	HookPort, EventPort int
}

// Bind defines the flags.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	s.bindFlux(flags)
	flags.StringSliceVar(&s.LendTo, "lend-rights-to", nil,
		"`namespace` whose objects may use weir's own rights and keys, or * for all; repeatable")
	flags.BoolVar(&s.BlankUnset, "blank-unset-variables", false,
		"substitute nothing for a variable that is not set, as Flux 2.8 does")
	flags.BoolVar(&s.KeepSourceController, "keep-source-controller", false,
		"leave the sources to Flux's source-controller, for those that weir lacks, such as a Bucket")
	flags.BoolVar(&s.KeepNotificationController, "keep-notification-controller", false,
		"leave Receivers, Alerts and Providers to Flux's notification-controller, for the types that weir lacks")
	flags.Var(controllerFlags{s}, controllerFlag,
		"a flag for the kinds of one controller alone, like `helm-controller:--no-cross-namespace-refs`; repeatable")
}

func (s *Settings) bindFlux(flags *pflag.FlagSet) {
	flags.StringVar(&s.DefaultServiceAccount, "default-service-account", "",
		"`account` of the Kustomizations and HelmReleases that name none")
	flags.BoolVar(&s.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "refuse a reference to another namespace")
	flags.BoolVar(&s.NoRemoteBases, "no-remote-bases", false, "refuse a kustomization that names a URL")
	flags.BoolVar(&s.InsecureKubeconfigExec, "insecure-kubeconfig-exec", false,
		"let the kubeconfig of a remote cluster run a program")
	flags.BoolVar(&s.InsecureKubeconfigTLS, "insecure-kubeconfig-tls", false,
		"let that kubeconfig skip the check of its server")
	flags.BoolVar(&s.WatchAllNamespaces, "watch-all-namespaces", true,
		"act on Flux's objects in every namespace, and not only weir's")
	flags.StringVar(&s.LabelSelector, "watch-label-selector", "", "act only on the objects that this `selector` matches")
	flags.StringVar(&s.AgeSecret, "sops-age-secret", "", "`name` of a Secret in weir's namespace with age keys for its own apps")
	flags.StringVar(&s.EventsAddress, "events-addr", "", "`URL` of a notification-controller to post events to")
	flags.StringArrayVar(&s.OverrideManagers, "override-manager", nil,
		"field `manager` whose additions are undone, like kubectl's; repeatable")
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

// Scope gives those of Flags that say which objects are acted on.
func (s Settings) Scope() []string {
	scope := s.ownOnly().scopeOnly()
	for controller, flux := range s.controllers {
		scope = scope.withController(controller, flux.scopeOnly())
	}
	return scope.Flags()
}

func (s Settings) scopeOnly() Settings {
	return Settings{WatchAllNamespaces: s.WatchAllNamespaces, LabelSelector: s.LabelSelector}
}

// SameScope reports whether two controllers act on the same objects.
func (s Settings) SameScope(other Settings) bool {
	return s.WatchAllNamespaces == other.WatchAllNamespaces && s.LabelSelector == other.LabelSelector
}

// Gate gives one of the controller's feature gates.
func (s Settings) Gate(name string, byDefault bool) bool {
	if on, given := s.gates[name]; given {
		return on
	}
	return byDefault
}

// Selects reports whether an object is this process's to act on. The others are watched, since it may depend on them.
func (s Settings) Selects(h *Head) bool {
	selector, err := labels.Parse(s.LabelSelector)
	return err == nil && selector.Matches(labels.Set(h.Labels))
}

// LendsTo reports whether the objects of a namespace get weir's rights, whoever made them.
func (s Settings) LendsTo(namespace string) bool {
	return namespace == s.Namespace || slices.Contains(s.LendTo, namespace) || slices.Contains(s.LendTo, "*")
}

// NotLent ends a sentence about something of weir's that an object of a namespace may not use.
func (s Settings) NotLent(namespace string) string {
	return fmt.Sprintf("which is lent only to resources in namespace %s, "+
		"and to resources that a Kustomization with weir's rights has applied; "+
		"to lend it here, give weir --lend-rights-to=%s", s.Namespace, namespace)
}

// AccessDeniedReason is for a reference or a right that the settings forbid.
const AccessDeniedReason = "AccessDenied"

// SourceOf gives the source that an object names, unless these settings forbid that, or those of its own controller.
func (s Settings) SourceOf(from *Head, kind, namespace, name string) (object.ID, *Failure) {
	sourceKind := object.GroupKind{Group: SourceGroup, Kind: kind}
	id := object.ID{GroupKind: sourceKind, Namespace: cmp.Or(namespace, from.Namespace), Name: name}
	blocked := s.NoCrossNamespaceRefs || s.flagsOf(ControllerOf(from.Ref.GroupKind)).NoCrossNamespaceRefs
	if blocked && id.Namespace != from.Namespace {
		err := fmt.Errorf("can't access '%s', cross-namespace references have been blocked", Name(id))
		return id, Stall(AccessDeniedReason, err)
	}
	return id, nil
}

// Replaced lists the controllers that must not run beside weir.
func (s Settings) Replaced() []string { return slices.DeleteFunc(Controllers(), s.Keeps) }

// Keeps reports whether one of Flux's controllers goes on running.
func (s Settings) Keeps(controller string) bool {
	return controller == SourceController && s.KeepSourceController ||
		controller == NotificationController && s.KeepNotificationController
}

// PostsTo is the URL that gets each event, or "" if that would be the Service which weir itself answers.
func (s Settings) PostsTo() string {
	address, err := url.Parse(s.EventsAddress)
	if err != nil || s.KeepNotificationController {
		return s.EventsAddress
	}
	host := address.Hostname() + "."
	if host == NotificationController+"." || strings.HasPrefix(host, NotificationController+"."+s.Namespace+".") {
		return ""
	}
	return s.EventsAddress
}

// With adds what the arguments of one of Flux's controllers say. None of them takes back what is already set, so a
// lockdown holds if either side has it.
func (s Settings) With(arguments []string) (Settings, error) {
	flux, err := parseFlux(arguments)
	if err != nil {
		return s, err
	}
	return s.merge(flux), nil
}

// parseFlux reads the arguments of one of Flux's controllers, and ignores the flags that mean nothing to weir.
func parseFlux(arguments []string) (flux Settings, err error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flux.bindFlux(flags)
	gates := flags.StringSlice(gatesFlag, nil, "")
	if err := flags.Parse(arguments); err != nil {
		return flux, err
	}
	flux.gates = map[string]bool{}
	for _, gate := range slices.DeleteFunc(*gates, func(gate string) bool { return gate == "" }) {
		name, value, _ := strings.Cut(gate, "=")
		flux.gates[strings.TrimSpace(name)], err = strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			return flux, fmt.Errorf("--%s: %q is not like Name=true", gatesFlag, gate)
		}
	}
	return flux, flux.Check()
}

const gatesFlag = "feature-gates"

func (s Settings) merge(flux Settings) Settings {
	s.DefaultServiceAccount = cmp.Or(s.DefaultServiceAccount, flux.DefaultServiceAccount)
	s.LabelSelector = cmp.Or(s.LabelSelector, flux.LabelSelector)
	s.AgeSecret = cmp.Or(s.AgeSecret, flux.AgeSecret)
	s.EventsAddress = cmp.Or(s.EventsAddress, flux.EventsAddress)
	s.NoCrossNamespaceRefs = s.NoCrossNamespaceRefs || flux.NoCrossNamespaceRefs
	s.NoRemoteBases = s.NoRemoteBases || flux.NoRemoteBases
	s.InsecureKubeconfigExec = s.InsecureKubeconfigExec || flux.InsecureKubeconfigExec
	s.InsecureKubeconfigTLS = s.InsecureKubeconfigTLS || flux.InsecureKubeconfigTLS
	s.WatchAllNamespaces = s.WatchAllNamespaces && flux.WatchAllNamespaces
	s.BlankUnset = s.BlankUnset || !flux.Gate("StrictPostBuildSubstitutions", true)
	s.OverrideManagers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.OverrideManagers, flux.OverrideManagers))))

	gates := map[string]bool{}
	maps.Copy(gates, s.gates)
	maps.Copy(gates, flux.gates)
	s.gates = gates
	return s
}

// Flags gives the settings that are not the default, as the arguments of weir run.
func (s Settings) Flags() []string { return s.ownOnly().changedFlags((*Settings).Bind) }

// fluxFlags gives the settings that are not the default, as the arguments of one of Flux's controllers.
func (s Settings) fluxFlags() []string {
	arguments := s.changedFlags((*Settings).bindFlux)
	for _, name := range slices.Sorted(maps.Keys(s.gates)) {
		arguments = append(arguments, fmt.Sprintf("--%s=%s=%t", gatesFlag, name, s.gates[name]))
	}
	return arguments
}

func (s Settings) changedFlags(bind func(*Settings, *pflag.FlagSet)) (arguments []string) {
	var shown Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	bind(&shown, flags)
	shown = s
	flags.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(interface{ GetSlice() []string }); isList {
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

// ParseFlags is the reverse of Flags.
func ParseFlags(namespace string, arguments []string) (Settings, error) {
	s := Settings{Namespace: namespace}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	s.Bind(flags)
	err := flags.Parse(arguments)
	return s, err
}
