// Package daemon runs a source for as long as the process lives. While it holds
// the Lease it has three loops: one fetches and renders, one writes, and one scans
// registries. A git server or a registry that hangs therefore never delays a repair.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Config is what a daemon needs besides its source.
type Config struct {
	// Identity is the same after a restart, and shared with no running process.
	Identity     string
	Version      string
	PollInterval time.Duration
	SyncInterval time.Duration
	// GeneratorTime is how long the generators of one render may take.
	GeneratorTime      time.Duration
	LeaseDuration      time.Duration
	AutomationInterval time.Duration
	Commits            update.Config
	// Webhooks is set if any replica may be told of a push.
	Webhooks bool
	// Troubles gives more problems for the status. It may be nil.
	Troubles func() []object.Problem
	// Listen is told of all news, from any goroutine, and must not block. It may be nil.
	Listen func(News)
	Log    *slog.Logger
}

// Daemon keeps one source in sync.
type Daemon struct {
	Config
	source   *source.Source
	lease    *kube.Lease
	controls *source.Controls
	metrics  *metrics
	events   *events
	started  time.Time

	// session is nil on a standby.
	session atomic.Pointer[session]
	// starting is why the daemon holds the Lease and cannot begin.
	starting atomic.Pointer[object.Problem]
}

// New prepares a daemon.
func New(s *source.Source, config Config) (*Daemon, error) {
	lease, err := s.Client.Lease(s.Owner, config.Identity, config.LeaseDuration)
	if err != nil {
		return nil, err
	}
	s.Client.Fence(lease)
	s.Repo.FencePushes(lease)
	d := &Daemon{Config: config, source: s, lease: lease, started: time.Now(), events: newEvents(s, config.Log)}
	d.controls = source.NewControls(s.Client, s.Owner, func() {
		if t := d.session.Load(); t != nil {
			t.controlsChanged()
		}
	})
	d.metrics = newMetrics(d)
	return d, nil
}

// Run campaigns for the Lease and works while it has it, until ctx ends.
func (d *Daemon) Run(ctx context.Context) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { d.events.run(ctx, d.notSuspended) })
	helpers.Go(func() { d.logCampaign(ctx) })
	for ctx.Err() == nil {
		if _, err := d.lease.Hold(ctx, d.lead); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) notSuspended(id object.ID) bool {
	_, suspended := d.controls.Known().Suspends(id, time.Now())
	return !suspended
}

func (d *Daemon) lead(ctx context.Context) {
	d.Log.Info("holding the Lease", "identity", d.Identity)
	defer func() {
		if errors.Is(context.Cause(ctx), kube.ErrLeaseLost) {
			d.Log.Warn("lost the Lease; writing nothing until it is back")
		}
	}()
	defer d.starting.Store(nil)

	// The watch starts before the state is read, so that no deletion falls between the two.
	stateDeleted := pace.NewTrigger()
	state := ledger.WatchDeletions(d.source.Client, d.source.Owner, stateDeleted.Fire)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { state.Run(ctx) })
	state.Await(ctx)

	for failures := 1; ctx.Err() == nil; failures++ {
		begun, err := d.source.OpenSession(ctx, d.lease, d.controls)
		if err == nil {
			d.starting.Store(nil)
			newSession(d, begun).run(ctx, stateDeleted)
			return
		}
		if problem := source.Problem(err); ctx.Err() == nil {
			d.starting.Store(&problem)
			logProblem(d.Log, problem)
			pace.Sleep(ctx, min(pace.Backoff(failures), 10*time.Second))
		}
	}
}

// logCampaign tells, once for each, of the reasons that the daemon is not leading.
func (d *Daemon) logCampaign(ctx context.Context) {
	last := ""
	for pace.Sleep(ctx, time.Second) {
		view, now := d.lease.View(), ""
		if view.Err != nil || view.Holder != "" {
			now = d.whyIdle().Message
		}
		if now != last && now != "" {
			logProblem(d.Log, d.whyIdle())
		}
		last = now
	}
}

// whyIdle says why the daemon has no session.
func (d *Daemon) whyIdle() object.Problem {
	switch view, starting := d.lease.View(), d.starting.Load(); {
	case starting != nil:
		return *starting
	case view.Err != nil:
		return source.Problem(d.lease.Explain(view.Err))
	case view.Holder != "":
		return object.Problem{
			Severity: object.Warning, Message: "this replica is a standby: the Lease is held by " + view.Holder,
			Hint: "Ask that one. If it has died, this one takes over within " + (d.LeaseDuration * 4 / 3).String() + ".",
		}
	}
	return object.Problem{Severity: object.Warning, Message: "the daemon is starting"}
}

// NotLeadingError is the answer to a request that only the holder of the Lease can serve.
type NotLeadingError struct{ object.Problem }

func (e *NotLeadingError) Error() string { return e.Message }

// currentSession returns the session. It waits a little for a daemon that is about to have one.
func (d *Daemon) currentSession(ctx context.Context) (*session, error) {
	const patience = 5 * time.Second
	threeTries := d.LeaseDuration / 5
	for began := time.Now(); ; {
		if t := d.session.Load(); t != nil {
			return t, nil
		}
		view := d.lease.View()
		hopeless := view.Holder != "" || d.starting.Load() != nil || view.Err != nil && time.Since(began) > threeTries
		if hopeless || time.Since(began) > patience || !pace.Sleep(ctx, 10*time.Millisecond) {
			return nil, &NotLeadingError{d.whyIdle()}
		}
	}
}

// lastPass returns the session and its last pass.
func (d *Daemon) lastPass(ctx context.Context) (*session, *engine.Result, error) {
	t, err := d.currentSession(ctx)
	if err != nil {
		return nil, nil, err
	}
	if latest := t.app.Latest(); latest != nil {
		return t, latest, nil
	}
	return nil, nil, &object.HintedError{
		Err: errors.New("the daemon has not finished a sync yet"), Hint: "See why with: weir status",
	}
}

// Ready returns why the daemon has not yet found its place, as leader or standby.
func (d *Daemon) Ready() error {
	if view := d.lease.View(); d.session.Load() != nil || view.Holder != "" && view.Err == nil {
		return nil
	}
	return &NotLeadingError{d.whyIdle()}
}

// Healthy returns an error only if a loop has made no progress for longer than any deadline allows.
func (d *Daemon) Healthy() error {
	t := d.session.Load()
	if t == nil {
		return nil
	}
	// A render may fetch several remote bases, each with its own deadline.
	limit := 10*time.Minute + 10*d.source.Repo.Timeout + d.GeneratorTime
	for _, a := range []*activity{&t.fetching, &t.writing} {
		if step, idle := a.stalled(time.Now()); idle > limit {
			return fmt.Errorf("a loop has made no progress in %q for %s", step.Name, idle.Round(time.Second))
		}
	}
	return nil
}
