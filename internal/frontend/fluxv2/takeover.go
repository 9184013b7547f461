package fluxv2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/notification"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Takeover is a plan to replace Flux's controllers with weir in a cluster.
type Takeover struct {
	// Config has what Flux's flags add, and says which of its controllers are kept.
	Config
	flux installed
	// Running are the controllers that would be stopped.
	Running []string
	// Kept has the reasons to keep each controller that was not asked for, but is needed.
	Kept map[string][]string
}

// PlanTakeover looks at what a cluster has of Flux, which may be nothing. It changes nothing.
func PlanTakeover(ctx context.Context, config Config) (t *Takeover, err error) {
	t = &Takeover{Config: config, Kept: map[string][]string{}}
	if t.Settings, err = t.WithFlux(ctx, t.Client); err != nil {
		return nil, err
	}
	t.flux = installed{t.Client, t.Settings}
	if err := t.checkNamespace(ctx); err != nil {
		return nil, err
	}

	t.KeepSourceController, err = t.mustKeep(ctx, toolkit.SourceController, t.needsSourceController)
	if err != nil {
		return nil, err
	}
	t.KeepNotificationController, err = t.mustKeep(ctx, toolkit.NotificationController, needsNotificationController)
	if err != nil {
		return nil, err
	}

	for _, controller := range t.Replaced() {
		_, replicas, failure := t.flux.deployment(ctx, controller)
		err = errors.Join(err, failure)
		if replicas > 0 {
			t.Running = append(t.Running, controller)
		}
	}
	return t, err
}

// needs gives the reasons why weir cannot do without one of Flux's Deployments.
type needs func(context.Context, *toolkit.Env, *kube.Live) ([]string, error)

// mustKeep reports whether a controller goes on running, since a flag says so or something would stop working.
func (t *Takeover) mustKeep(ctx context.Context, controller string, reasons needs) (bool, error) {
	deployment, _, err := t.flux.deployment(ctx, controller)
	switch {
	case err != nil:
		return false, err
	case deployment == nil && t.Keeps(controller):
		return false, fmt.Errorf("--keep-%s needs Flux's %[1]s, and namespace %s has none", controller, t.Namespace)
	case deployment == nil || t.Keeps(controller):
		return t.Keeps(controller), nil
	}
	env, err := t.newEnv(ctx, asPreview)
	if err != nil {
		return false, err
	}
	t.Kept[controller], err = reasons(ctx, env, deployment)
	return len(t.Kept[controller]) > 0, err
}

func (t *Takeover) needsSourceController(ctx context.Context, env *toolkit.Env, deployment *kube.Live) ([]string, error) {
	reasons := source.Unsupported(ctx, env)
	if !toolkit.SettingsOf(deployment).SameScope(t.Settings) {
		reasons = append(reasons,
			"the sources that only it selects, since its --watch flags are not those of "+toolkit.KustomizeController)
	}
	return reasons, nil
}

func needsNotificationController(ctx context.Context, env *toolkit.Env, _ *kube.Live) ([]string, error) {
	return notification.Unsupported(ctx, env)
}

// Dormant counts the objects that no controller runs today, and that weir would.
func (t *Takeover) Dormant(ctx context.Context) ([]string, error) {
	return t.flux.unattended(ctx, func(deployment *kube.Live, replicas int64) bool {
		return deployment == nil || replicas == 0 && deployment.Annotations[replicasAnnotation] == ""
	})
}

// checkNamespace refuses to start beside a Flux that runs elsewhere, whose Leases would not keep the two apart.
func (t *Takeover) checkNamespace(ctx context.Context) (err error) {
	query := kube.Query{Resource: kube.Deployments, Name: toolkit.KustomizeController}
	var elsewhere []string
	_, err = t.Client.List(ctx, query, func(live *kube.Live) bool {
		overlaps := toolkit.SettingsOf(live).WatchAllNamespaces || t.WatchAllNamespaces
		if live.Namespace != t.Namespace && overlaps && live.Fields().Get("spec", "replicas") != int64(0) {
			elsewhere = append(elsewhere, live.Namespace)
		}
		return true
	})
	if err != nil || len(elsewhere) == 0 {
		return err
	}
	return &object.HintedError{
		Err: fmt.Errorf("namespace %s has Flux's %s, which would act on the same objects",
			elsewhere[0], toolkit.KustomizeController),
		Hint: "To take its place, install weir there with: -n " + elsewhere[0],
	}
}

// Preview is what a takeover would do to the objects of all apps.
type Preview struct {
	status.Sync
	// SameReleases counts those that would be left as they are.
	SameReleases int
}

// Preview says what weir would do at the revisions that Flux has. It fetches the sources from this machine.
func (t *Takeover) Preview(ctx context.Context) (report Preview, err error) {
	c, err := t.open(ctx, asPreview, nil, toolkit.NewDurations())
	if err != nil {
		return report, err
	}
	defer c.sources.Close()
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loops.Go(func() { c.sources.Run(ctx) })
	loops.Go(func() { c.releases.Watch(ctx) })
	c.sources.Await(ctx)
	c.releases.Await(ctx)

	report.Sync, err = c.kustomizations.Preview(ctx)
	if err != nil {
		return report, err
	}
	ofReleases, same := c.releases.Preview(ctx)
	report.SameReleases = same
	report.Problems = slices.Concat(report.Problems, ofReleases, c.images.Refusals(ctx))
	for _, s := range c.sources.Describe() {
		if s.Ready == "False" {
			problem := object.Problem{Severity: object.Error, ID: s.Kind + " " + s.Name, Message: s.Message}
			report.Problems = append(report.Problems, problem)
		}
	}
	object.SortProblems(report.Problems)
	return report, context.Cause(ctx)
}

// Run stops Flux's controllers once weir's daemon is up, so that an install which does not start leaves Flux at work.
func (t *Takeover) Run(ctx context.Context, tell func(status.Change), waiting func(what string)) error {
	for _, controller := range toolkit.Controllers() {
		if !t.Keeps(controller) {
			continue
		}
		if err := t.flux.release(ctx, controller, t.Name, tell); err != nil {
			return err
		}
	}
	if err := markManaged(ctx, t.Client, true); err != nil {
		return err
	}
	if len(t.Running) == 0 {
		return nil
	}

	waiting("weir's daemon to start")
	err := await(ctx, func() (bool, error) {
		leaders, errLeaders := t.Client.Leaders(ctx, t.Namespace)
		leads := slices.ContainsFunc(leaders, func(l kube.Leader) bool { return l.Owner == t.Name && l.Host != "" })
		// It marks itself as the last step before it asks for Flux's Leases.
		_, marked, errMark := app.FindFleet(ctx, t.Client, t.Name)
		return leads && marked, cmp.Or(errLeaders, errMark)
	})
	if err != nil {
		return &object.HintedError{
			Err: fmt.Errorf("weir's daemon has not started, so Flux goes on as it was: %w", err),
			Hint: "See why with: kubectl -n " + t.Namespace + " describe pods -l app.kubernetes.io/name=weir\n" +
				"Then run weir install again.",
		}
	}
	if err := t.flux.pauseOperator(ctx, true, tell); err != nil {
		return err
	}

	waiting("Flux's " + strings.Join(t.Running, ", ") + " to stop")
	if err := t.stopFlux(ctx, tell); err != nil {
		return &object.HintedError{
			Err:  fmt.Errorf("weir has not taken over, and Flux may be stopped, so nothing may be deployed now: %w", err),
			Hint: "See why with: weir status\nTo start Flux again: " + t.WayBack(),
		}
	}
	return nil
}

// WayBack is the command that hands back.
func (t *Takeover) WayBack() string {
	return "weir uninstall -n " + t.Namespace + " --name " + t.Name.Name
}

// stopFlux waits until weir has the Lease of each controller. Until it has stopped, kustomize-controller may start any
// of them again from the bootstrap directory.
func (t *Takeover) stopFlux(ctx context.Context, tell func(status.Change)) error {
	return await(ctx, func() (bool, error) {
		all := true
		for _, controller := range t.Replaced() {
			if err := t.flux.scale(ctx, controller, false, tell); err != nil {
				return false, err
			}
			_, holder, err := t.flux.lease(ctx, controller)
			if err != nil {
				return false, err
			}
			all = all && holder == holderOf(t.Name)
		}
		return all, nil
	})
}

// await polls until done reports true or fails, for a few minutes at most.
func await(ctx context.Context, done func() (bool, error)) error {
	const patience = 3 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it has taken more than "+patience.String()))
	defer cancel()
	for {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		if !pace.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
