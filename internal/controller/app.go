package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Options are what a running app may have besides its spec. The zero value is none of them.
type Options struct {
	// Name is set for the app of a custom resource, on which its front end records the Events.
	Name string
	// Tenant names whose app it is. No tenant's slow renders can take all the room for those.
	Tenant string
	// Commits says how image updates are committed. With no registry, the app makes none.
	Commits            update.Config
	AutomationInterval time.Duration
	// Promotion is the tag that the app moves, if it has a name.
	Promotion TagPromotion
	// SourceSuspended, if set, reports whether someone has stopped the app's source. No tag is moved meanwhile.
	SourceSuspended func() bool
	// GeneratorTime is how long the generators of one render may take.
	GeneratorTime time.Duration
	// Problems gives more problems for the status.
	Problems func() []object.Problem
	// Listen is told of all news, from any goroutine, and must not block.
	Listen func(News)
	// Observe is told of each change to one of its objects, and must not block.
	Observe func(object.ID, kube.Change)
	// IsApp and IsRelease report whether one of its objects is the resource of another app, or of a release of this process.
	IsApp, IsRelease func(object.ID) bool
}

// App is an app that a controller keeps in sync. Its methods are what people can ask of it, and may be called at any
// time, on a standby too.
type App struct {
	controller *Controller
	spec       *app.Spec
	options    Options
	log        *slog.Logger
	controls   *app.Controls
	added      time.Time
	// removed ends when remove is called.
	removed context.Context
	remove  context.CancelFunc

	// session is nil on a standby.
	session atomic.Pointer[session]
	// lastKnown has the commits that its last session reached, and no records.
	lastKnown atomic.Pointer[status.History]
	// starting is why the Lease is held and the app cannot begin.
	starting atomic.Pointer[object.Problem]
	// controlsStale and stateDeleted keep news of the state's watch until a session acts on it.
	controlsStale, stateDeleted atomic.Bool
	// inputs counts the calls of InputsChanged.
	inputs atomic.Int64

	// lifecycle is held while a session is opened or closed, and guards openFailures.
	lifecycle    sync.Mutex
	openFailures int
}

func newApp(c *Controller, spec *app.Spec, options Options) *App {
	a := &App{controller: c, spec: spec, options: options, log: c.config.Log, added: time.Now()}
	if !c.config.SingleApp {
		a.log = a.log.With("app", cmp.Or(options.Name, spec.Owner.Name))
	}
	a.removed, a.remove = context.WithCancel(context.Background())
	a.controls = app.NewControls(spec.State, spec.Owner, func(before status.Controls) {
		if s := a.session.Load(); s != nil {
			logControls(a.log, before, a.controls.Own())
			s.controlsChanged()
		}
	})
	if !c.config.SingleApp {
		a.controls.Shared = c.shared
	}
	return a
}

// openSession reads the app's state and starts its session, unless it has one. A failure is tried again.
func (a *App) openSession(leading context.Context, l *leadership) {
	a.lifecycle.Lock()
	defer a.lifecycle.Unlock()
	if a.removed.Err() != nil || a.session.Load() != nil {
		return
	}
	ctx, cancel := context.WithCancel(leading)
	unlink := context.AfterFunc(a.removed, cancel)
	stop := func() {
		unlink()
		cancel()
	}
	a.controlsStale.Store(false)
	a.stateDeleted.Store(false)
	opened, err := a.spec.OpenSession(ctx, l.role.Lease, a.controls)
	if err == nil {
		a.starting.Store(nil)
		a.openFailures = 0
		newSession(a, l, opened).start(ctx, stop)
		return
	}
	defer stop()
	if ctx.Err() != nil {
		return
	}
	problem := app.Problem(err)
	a.starting.Store(&problem)
	logProblem(a.log, problem)
	a.publish(News{Pass: &PassNews{Problem: &problem}})
	a.openFailures++
	l.opens.AddAt(a, retryOpenAt(a.openFailures))
}

// closeSession ends the session, if there is one, and waits for all its work.
func (a *App) closeSession() {
	a.lifecycle.Lock()
	defer a.lifecycle.Unlock()
	a.starting.Store(nil)
	if s := a.session.Load(); s != nil {
		s.close()
	}
}

// Engine is nil while the app has no session.
func (a *App) Engine() *engine.Reconciler {
	if s := a.session.Load(); s != nil {
		return s.opened.Engine
	}
	return nil
}

// whyIdle says why the app has no session.
func (a *App) whyIdle() object.Problem {
	if a.removed.Err() != nil {
		return object.Problem{Severity: object.Error, Message: "the app has been removed"}
	}
	if starting := a.starting.Load(); starting != nil {
		return *starting
	}
	follows := a.controller.workLease() != a.controller.lease
	if problem, idle := a.controller.whyNotLeading(); idle && !follows {
		return problem
	}
	return startingProblem
}

var startingProblem = object.Problem{Severity: object.Warning, Message: "the daemon is starting"}

// startPatience is how long a request waits for a daemon or an app that is starting.
const startPatience = 5 * time.Second

// NotLeadingError is the answer to a request that only the holder of the Lease can serve.
type NotLeadingError struct {
	object.Problem
	// unanswered is set if that is another replica, which could not be asked.
	unanswered bool
}

func (e *NotLeadingError) Error() string { return e.Message }

// currentSession returns the session. It waits a little for an app that is about to have one.
func (a *App) currentSession(ctx context.Context) (*session, error) {
	severalTries := a.controller.config.LeaseDuration / 5
	began := time.Now()
	for {
		if s := a.session.Load(); s != nil {
			return s, nil
		}
		view := a.controller.workLease().View()
		leaseFails := view.Err != nil && time.Since(began) > severalTries
		hopeless := view.Holder != "" || leaseFails || a.starting.Load() != nil || a.removed.Err() != nil
		if hopeless || time.Since(began) > startPatience || !pace.Sleep(ctx, 10*time.Millisecond) {
			return nil, &NotLeadingError{Problem: a.whyIdle()}
		}
	}
}

// latest returns the session and its last pass. It does not wait, so the pass is nil if the app has no session or has
// finished no pass.
func (a *App) latest() (*session, *engine.Result) {
	s := a.session.Load()
	if s == nil {
		return nil, nil
	}
	return s, s.opened.Latest()
}

// lastPass is latest for a request, which waits a little for the session. It gives an error if there is no pass.
func (a *App) lastPass(ctx context.Context) (*session, *engine.Result, error) {
	s, err := a.currentSession(ctx)
	if err != nil {
		return nil, nil, err
	}
	if latest := s.opened.Latest(); latest != nil {
		return s, latest, nil
	}
	return nil, nil, &object.HintedError{
		Err: errors.New("the daemon has not finished a sync yet"), Hint: "See why with: weir status",
	}
}

// Ready returns why the app has not yet found its place, as leader or standby.
func (a *App) Ready() error {
	view := a.controller.lease.View()
	if a.session.Load() != nil || view.Holder != "" && view.Err == nil {
		return nil
	}
	return &NotLeadingError{Problem: a.whyIdle()}
}

// Healthy returns an error only if some work has made no progress for longer than any deadline allows.
func (a *App) Healthy() error {
	s := a.session.Load()
	if s == nil {
		return nil
	}
	limit := 10*time.Minute + a.options.GeneratorTime
	if repo := a.spec.Repo(); repo != nil {
		limit += 10 * repo.Timeout // A render may fetch several remote bases, each with its own deadline.
	}
	for _, work := range s.activities() {
		if step, idle := work.stalled(time.Now()); idle > limit {
			return fmt.Errorf("a loop has made no progress in %q for %s", step.Name, idle.Round(time.Second))
		}
	}
	return nil
}
