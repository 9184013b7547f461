package fluxv2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Takeover is weir's taking the place of Flux in a cluster.
type Takeover struct {
	// Config has what Flux's flags add, and says whether its source-controller is kept.
	Config
	flux installed
	// Running are the controllers that would be stopped.
	Running []string
	// Kept are the reasons to keep source-controller.
	Kept []string
}

// PlanTakeover looks at what a cluster has of Flux, which may be nothing. It changes nothing.
func PlanTakeover(ctx context.Context, config Config) (t *Takeover, err error) {
	t = &Takeover{Config: config, flux: installed{config.Client, config.Namespace}}
	if t.Settings, err = t.WithFlux(ctx, t.Client); err != nil {
		return nil, err
	}
	if err := t.checkNamespace(ctx); err != nil {
		return nil, err
	}

	sourceController, _, err := t.flux.deployment(ctx, toolkit.SourceController)
	if sourceController != nil && !t.KeepSourceController {
		env, err := t.newEnv(ctx, true)
		if err != nil {
			return nil, err
		}
		t.Kept = source.Unsupported(ctx, env)
		t.KeepSourceController = len(t.Kept) > 0
	}
	if sourceController == nil && t.KeepSourceController && err == nil {
		return nil, fmt.Errorf("--keep-source-controller needs Flux's source-controller, and namespace %s has none", t.Namespace)
	}

	for _, controller := range t.Replaced() {
		_, replicas, failure := t.flux.deployment(ctx, controller)
		if err = errors.Join(err, failure); replicas > 0 {
			t.Running = append(t.Running, controller)
		}
	}
	return t, err
}

// checkNamespace refuses to start beside a Flux that runs elsewhere, whose Leases would not keep the two apart.
func (t *Takeover) checkNamespace(ctx context.Context) (err error) {
	query := kube.Query{Resource: toolkit.Deployments, Name: toolkit.KustomizeController}
	var elsewhere []string
	_, err = t.Client.List(ctx, query, func(live *kube.Live) bool {
		other, _ := toolkit.Settings{WatchAllNamespaces: true}.With(toolkit.Arguments(live))
		overlaps := other.WatchAllNamespaces || t.WatchAllNamespaces
		if live.Namespace != t.Namespace && overlaps && live.Fields().Get("spec", "replicas") != int64(0) {
			elsewhere = append(elsewhere, live.Namespace)
		}
		return true
	})
	if err != nil || len(elsewhere) == 0 {
		return err
	}
	return &object.HintedError{
		Err:  fmt.Errorf("namespace %s has Flux's %s, which would act on the same objects", elsewhere[0], toolkit.KustomizeController),
		Hint: "To take its place, install weir there with: -n " + elsewhere[0],
	}
}

// Preview says what weir would do at the revisions that Flux has. It fetches the sources from this machine.
func (t *Takeover) Preview(ctx context.Context) (status.Sync, error) {
	c, err := t.open(ctx, nil, toolkit.NewDurations())
	if err != nil {
		return status.Sync{}, err
	}
	defer c.sources.Close()
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loops.Go(func() { c.sources.Run(ctx) })
	c.sources.Await(ctx)

	report, err := c.kustomizations.Preview(ctx)
	for _, s := range c.sources.Describe() {
		if s.Ready == "False" {
			report.Problems = append(report.Problems, object.Problem{Severity: object.Error, ID: s.Kind + " " + s.Name, Message: s.Message})
		}
	}
	object.SortProblems(report.Problems)
	return report, err
}

// Run stops Flux's controllers once weir's daemon is up, so that an install which does not start leaves Flux at work.
func (t *Takeover) Run(ctx context.Context, tell func(status.Change), waiting func(what string)) error {
	if t.KeepSourceController {
		if err := t.flux.release(ctx, toolkit.SourceController, t.Name, tell); err != nil {
			return err
		}
	}
	if len(t.Running) == 0 {
		return nil
	}

	waiting("weir's daemon to start")
	err := await(ctx, func() (bool, error) {
		leaders, err := t.Client.Leaders(ctx, t.Namespace)
		return slices.ContainsFunc(leaders, func(l kube.Leader) bool { return l.Owner == t.Name && l.Host != "" }), err
	})
	if err != nil {
		return &object.HintedError{
			Err:  fmt.Errorf("weir's daemon has not started, so Flux goes on as it was: %w", err),
			Hint: "See why with: kubectl -n " + t.Namespace + " describe pods -l app.kubernetes.io/name=weir\nThen run weir install again.",
		}
	}
	if err := t.flux.pauseOperator(ctx, true, tell); err != nil {
		return err
	}

	waiting("Flux's " + strings.Join(t.Running, ", ") + " to stop")
	// Until it has stopped, kustomize-controller may start any of them again from the bootstrap directory.
	return await(ctx, func() (bool, error) {
		all := true
		for _, controller := range t.Replaced() {
			if err := t.flux.scale(ctx, controller, false, tell); err != nil {
				return false, err
			}
			_, held, err := t.flux.lease(ctx, controller, t.Name)
			if err != nil {
				return false, err
			}
			all = all && held
		}
		return all, nil
	})
}

func await(ctx context.Context, done func() (bool, error)) error {
	const patience = 3 * time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it has taken more than "+patience.String()))
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !pace.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
