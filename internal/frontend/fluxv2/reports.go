package fluxv2

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Apps implements controller.Frontend.
func (f *Frontend) Apps() []status.Resource {
	if c := f.current(); c != nil {
		return c.kustomizations.Describe()
	}
	return []status.Resource{}
}

// Releases implements controller.Frontend.
func (f *Frontend) Releases(wanted controller.ReleaseFilter) controller.ReleaseReport {
	if c := f.current(); c != nil {
		return c.releases.Describe(wanted)
	}
	return controller.ReleaseReport{}
}

// Chart implements controller.Frontend.
func (f *Frontend) Chart(release object.ID, app string) controller.Inventory {
	if c := f.current(); c != nil {
		return c.releases.Chart(release, app)
	}
	return controller.Inventory{}
}

// Connect implements controller.Frontend.
func (f *Frontend) Connect(ctx context.Context, name string) (*kube.Client, error) {
	if c := f.current(); c != nil {
		return c.kustomizations.Connect(ctx, name)
	}
	return nil, errors.New("the daemon is starting")
}

// Stopped implements controller.Frontend.
func (f *Frontend) Stopped(name string) *app.Spec {
	if c := f.current(); c != nil {
		return c.kustomizations.Stopped(name)
	}
	return nil
}

// NameApp implements controller.Frontend.
func (f *Frontend) NameApp(owner object.Owner) string {
	if c := f.current(); c != nil {
		return c.kustomizations.NameApp(owner)
	}
	return kustomization.AppOf(owner)
}

// Sources implements controller.Frontend.
func (f *Frontend) Sources(name string) []status.Resource {
	switch c := f.current(); {
	case c == nil:
		return []status.Resource{}
	case name == "":
		return c.sources.Describe()
	default:
		return c.kustomizations.DescribeSources(name)
	}
}

// Images implements controller.Frontend.
func (f *Frontend) Images() []status.Resource {
	if c := f.leading(); c != nil {
		return c.images.Describe()
	}
	return nil
}

// Problems implements controller.Frontend.
func (f *Frontend) Problems() []object.Problem {
	if trouble := f.trouble.Load(); trouble != nil {
		return []object.Problem{*trouble}
	}
	if f.Starting() {
		return []object.Problem{{Severity: object.Warning, Message: "the daemon is starting"}}
	}
	c := f.current()
	if c == nil {
		return f.leases.Load().problems()
	}
	problems := slices.Concat(c.kustomizations.Problems(), c.releases.Problems())
	if c.leads.Load() {
		problems = append(problems, c.notifications.Problems()...)
	}
	return problems
}

// Watches implements controller.Frontend.
func (f *Frontend) Watches() (watches []kube.WatchStatus) {
	if c := f.current(); c != nil {
		for _, l := range c.loops() {
			watches = append(watches, l.Watches()...)
		}
	}
	return watches
}

// Metrics implements controller.Frontend.
func (f *Frontend) Metrics() prometheus.Collector { return f.durations }
