package toolkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	apps "k8s.io/api/apps/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Controllers lists those of Flux that weir can replace.
func Controllers() []string {
	return []string{
		KustomizeController, SourceWatcher, SourceController, HelmController,
		NotificationController, ImageReflectorController, ImageAutomationController,
	}
}

// ControllerOf names the one that reconciles a kind.
func ControllerOf(kind object.GroupKind) string {
	switch {
	case kind == Kustomization:
		return KustomizeController
	case kind == HelmRelease:
		return HelmController
	case kind == ArtifactGenerator || kind == ExternalArtifact:
		return SourceWatcher
	case kind == ImageUpdateAutomation:
		return ImageAutomationController
	case kind.Group == ImageGroup:
		return ImageReflectorController
	case kind.Group == NotificationGroup:
		return NotificationController
	}
	return SourceController
}

// The label by which the flux command finds what belongs to Flux.
const (
	PartOfLabel = "app.kubernetes.io/part-of"
	PartOfFlux  = "flux"
)

// For gives weir's own flags with those of one controller. One that the cluster lacks gets the restrictions of
// kustomize-controller, so that the kinds which weir adds to a locked-down cluster are no way around that.
func (s Settings) For(controller string) Settings {
	flux, known := s.controllers[controller]
	if !known {
		flux = s.flagsOf(KustomizeController).restrictions()
	}
	own := s.ownOnly()
	merged := own.merge(flux)
	merged.own = &own
	return merged
}

// ownOnly takes the flags of any one controller out of the fields.
func (s Settings) ownOnly() Settings {
	if s.own == nil {
		return s
	}
	own := *s.own
	own.Namespace, own.controllers = s.Namespace, s.controllers
	own.KeepSourceController, own.KeepNotificationController = s.KeepSourceController, s.KeepNotificationController
	return own
}

func (s Settings) restrictions() Settings {
	restricted := s.scopeOnly()
	restricted.DefaultServiceAccount, restricted.NoCrossNamespaceRefs = s.DefaultServiceAccount, s.NoCrossNamespaceRefs
	return restricted
}

// flagsOf gives those of one controller alone, or the defaults.
func (s Settings) flagsOf(controller string) Settings {
	if flux, known := s.controllers[controller]; known {
		return flux
	}
	return Settings{WatchAllNamespaces: true}
}

// withController adds to the flags of one controller. The fields stay as they are.
func (s Settings) withController(controller string, flux Settings) Settings {
	controllers := map[string]Settings{}
	maps.Copy(controllers, s.controllers)
	controllers[controller] = s.flagsOf(controller).merge(flux)
	s.controllers = controllers
	return s
}

// Equal reports whether each controller has the same flags in both.
func (s Settings) Equal(other Settings) bool {
	return !slices.ContainsFunc(Controllers(), func(controller string) bool {
		return !slices.Equal(s.For(controller).fluxFlags(), other.For(controller).fluxFlags())
	})
}

// WithFlux adds the flags of each controller that Flux has in the cluster.
func (s Settings) WithFlux(ctx context.Context, client *kube.Client) (Settings, error) {
	var deployments []*kube.Live
	_, err := client.List(ctx, kube.Query{Resource: kube.Deployments, Namespace: s.Namespace}, func(live *kube.Live) bool {
		deployments = append(deployments, live)
		return true
	})
	if err != nil {
		return s, fmt.Errorf("cannot read the flags of Flux's controllers: %w", err)
	}
	for _, live := range deployments {
		if s, err = s.WithDeployment(live); err != nil {
			return s, err
		}
	}
	return s.For(KustomizeController), nil
}

// WithDeployment adds the flags of a Deployment, if it is that of one of Flux's controllers.
func (s Settings) WithDeployment(live *kube.Live) (Settings, error) {
	if !slices.Contains(Controllers(), live.Name) {
		return s, nil
	}
	flux, err := parseFlux(argumentsOf(live))
	if err != nil {
		return s, fmt.Errorf("cannot read the flags of Flux's %s: %w", live.Name, err)
	}
	// All events go where those of kustomize-controller did. For notification-controller, the flag is where it listens.
	if live.Name != KustomizeController {
		flux.EventsAddress = ""
	}
	return s.withController(live.Name, flux).For(KustomizeController), nil
}

// SettingsOf gives those of one of Flux's Deployments alone. A flag that cannot be read has its default.
func SettingsOf(deployment *kube.Live) Settings {
	settings, _ := Settings{Namespace: deployment.Namespace, WatchAllNamespaces: true}.With(argumentsOf(deployment))
	return settings
}

// argumentsOf gives those of a Deployment's manager, with the references to its namespace filled in as the kubelet would.
func argumentsOf(live *kube.Live) (arguments []string) {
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

const controllerFlag = "controller-flag"

// controllerFlags is the value of --controller-flag.
type controllerFlags struct{ settings *Settings }

// Set implements pflag.Value.
func (c controllerFlags) Set(value string) error {
	controller, argument, _ := strings.Cut(value, ":")
	if !slices.Contains(Controllers(), controller) {
		return errors.New("it must begin with a colon after one of: " + strings.Join(Controllers(), ", "))
	}
	known := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(Settings).bindFlux(known)
	name, _, _ := strings.Cut(argument, "=")
	name, isFlag := strings.CutPrefix(name, "--")
	if !isFlag || name != gatesFlag && known.Lookup(name) == nil {
		return fmt.Errorf("%q is not a flag of Flux that weir obeys", argument)
	}
	flux, err := parseFlux([]string{argument})
	*c.settings = c.settings.withController(controller, flux)
	return err
}

// GetSlice gives each value that the flag would be given.
func (c controllerFlags) GetSlice() (values []string) {
	for _, controller := range Controllers() {
		flux, known := c.settings.controllers[controller]
		if !known {
			continue
		}
		arguments := flux.fluxFlags()
		// With no flag at all, it would count as absent and get those of kustomize-controller.
		if len(arguments) == 0 && len(c.settings.flagsOf(KustomizeController).restrictions().fluxFlags()) > 0 {
			arguments = []string{"--watch-all-namespaces=true"}
		}
		for _, argument := range arguments {
			values = append(values, controller+":"+argument)
		}
	}
	return values
}

// String implements pflag.Value.
func (c controllerFlags) String() string { return strings.Join(c.GetSlice(), ",") }

// Type implements pflag.Value.
func (controllerFlags) Type() string { return "stringArray" }
