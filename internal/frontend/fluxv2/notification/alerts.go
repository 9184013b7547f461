package notification

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	notificationv1beta3 "github.com/fluxcd/notification-controller/api/v1beta3"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/notify"
)

type (
	alertSpec    = notificationv1beta3.AlertSpec
	alert        = toolkit.Object[alertSpec, struct{}]
	providerSpec = notificationv1beta3.ProviderSpec
	provider     = toolkit.Object[providerSpec, struct{}]
)

// alerts routes each event to the Providers of the Alerts that want it. Each Provider has a goroutine and a queue of
// its own, so one that hangs delays no other.
type alerts struct {
	env       *toolkit.Env
	informer  *toolkit.Informer[alertSpec, struct{}]
	providers *toolkit.Informer[providerSpec, struct{}]
	logins    source.Logins
	// own has the events of weir's controllers, and posted those of other programs.
	own    <-chan *toolkit.Event
	posted chan event

	// These belong to the goroutine of run.
	recent  recentEvents
	senders sync.WaitGroup

	firing *firing

	mu       sync.Mutex
	outboxes map[object.ID]*outbox
}

// outbox has the messages for one Provider.
type outbox struct {
	*notify.Outbox
	stop context.CancelFunc
	// statuses has the last commit status of each name. Only the outbox's goroutine uses it.
	statuses map[statusKey]notify.CommitStatus
}

func newAlerts(env *toolkit.Env, enqueue func(object.ID)) *alerts {
	const backlog = 256
	as := &alerts{
		env: env, logins: source.NewLogins(env), posted: make(chan event, backlog),
		recent: recentEvents{}, outboxes: map[object.ID]*outbox{},
	}
	as.firing = &firing{alerts: as, events: map[object.ID]*toolkit.Event{}}
	as.informer = toolkit.NewInformer[alertSpec, struct{}](env, toolkit.Alert, enqueue)
	as.providers = toolkit.NewInformer[providerSpec, struct{}](env, toolkit.Provider, func(changed object.ID) {
		enqueue(changed)
		for id, a := range as.informer.All() {
			if providerOf(a) == changed {
				enqueue(id)
			}
		}
	})
	if !env.KeepNotificationController {
		as.own = env.Events.Subscribe()
	}
	return as
}

func providerOf(a *alert) object.ID {
	return object.ID{GroupKind: toolkit.Provider, Namespace: a.Namespace, Name: a.Spec.ProviderRef.Name}
}

func (as *alerts) run(ctx context.Context) {
	defer as.senders.Wait()
	as.senders.Go(func() { as.firing.run(ctx) })
	sweep := time.Tick(rateLimit)
	for {
		select {
		case <-ctx.Done():
			return
		case own := <-as.own:
			fires := as.dispatch(ctx, eventOf(own))
			if fires && own.Failure {
				as.firing.add(own)
			}
		case e := <-as.posted:
			as.dispatch(ctx, e)
		case now := <-sweep:
			as.recent.sweep(now)
		}
	}
}

// route is an active Alert, with its Provider.
type route struct {
	alert    *alert
	provider *provider
}

func (as *alerts) routes() (routes []route) {
	for _, a := range as.informer.All() {
		p, exists := as.providers.Get(providerOf(a))
		if exists && isActive(as.env, &a.Head, a.Spec.Suspend) && a.Refusal() == nil && as.canSend(p) {
			routes = append(routes, route{a, p})
		}
	}
	return routes
}

func (as *alerts) canSend(p *provider) bool {
	return isActive(as.env, &p.Head, p.Spec.Suspend) && refuseProvider(p) == nil
}

// dispatch queues an event for each Alert that wants it, and reports whether one of them leads to an Alertmanager.
func (as *alerts) dispatch(ctx context.Context, e event) (fires bool) {
	isRepeat := sync.OnceValue(func() bool { return as.recent.isRepeat(e, time.Now()) })
	for _, r := range as.routes() {
		kind := providerTypes[r.provider.Spec.Type]
		if !watches(as.env.Settings, r.alert, e) || !kind.takes(e) {
			continue
		}
		fires = fires || kind.expires
		if kind.keepsState() || !isRepeat() {
			box := as.outboxOf(ctx, r.provider.ID())
			box.Add(func(ctx context.Context) (bool, error) { return as.deliver(ctx, box, r.alert, e) })
		}
	}
	return fires
}

// dispatchFailedReason is that of Flux's Event.
const dispatchFailedReason = "NotificationDispatchFailed"

func (as *alerts) outboxOf(ctx context.Context, id object.ID) *outbox {
	as.mu.Lock()
	defer as.mu.Unlock()
	if box := as.outboxes[id]; box != nil {
		return box
	}
	ctx, stop := context.WithCancel(ctx)
	box := &outbox{stop: stop, statuses: map[statusKey]notify.CommitStatus{}}
	box.Outbox = notify.NewOutbox(toolkit.Name(id), as.env.Log, func(text string) {
		for _, r := range as.routes() {
			if r.provider.ID() == id {
				warn(as.env, &r.alert.Head, dispatchFailedReason, text)
			}
		}
	})
	as.outboxes[id] = box
	as.senders.Go(func() { box.Run(ctx) })
	return box
}

// failures has the last error of each Provider that has had no success since.
func (as *alerts) failures() map[object.ID]string {
	as.mu.Lock()
	defer as.mu.Unlock()
	failures := map[object.ID]string{}
	for id, box := range as.outboxes {
		if failure := box.Failure(); failure != "" {
			failures[id] = failure
		}
	}
	return failures
}

// checkProvider finds what is wrong with a Provider. It also drops the queued messages of one that has gone or cannot
// send.
func (as *alerts) checkProvider(id object.ID) finding {
	p, exists := as.providers.Get(id)
	if !exists || !as.canSend(p) {
		as.closeOutbox(id)
	}
	if !exists {
		return finding{}
	}
	found := finding{of: &p.Head}
	if isActive(as.env, &p.Head, p.Spec.Suspend) {
		found.failure = checkProvider(p)
	}
	return found
}

func (as *alerts) closeOutbox(id object.ID) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if box := as.outboxes[id]; box != nil {
		box.stop()
		delete(as.outboxes, id)
	}
}

// check finds what keeps an Alert from doing all that it says. It has no status in which to show that.
func (as *alerts) check(id object.ID) finding {
	a, exists := as.informer.Get(id)
	if !exists {
		return finding{}
	}
	found := finding{of: &a.Head}
	if isActive(as.env, &a.Head, a.Spec.Suspend) {
		p, _ := as.providers.Get(providerOf(a))
		found.failure = checkAlert(as.env.Settings, a, p)
	}
	return found
}

// checkAlert takes nil for a Provider that does not exist.
func checkAlert(settings toolkit.Settings, a *alert, p *provider) *toolkit.Failure {
	switch {
	case a.Refusal() != nil:
		return a.Refusal()
	case p == nil:
		return toolkit.Stall(invalidReason, errors.New("it sends nothing, since there is no "+toolkit.Name(providerOf(a))))
	}
	for i, entry := range a.Spec.EventSources {
		if _, err := namespaceOf(settings, &a.Head, entry); err != nil {
			return toolkit.Stall(toolkit.AccessDeniedReason, fmt.Errorf("spec.eventSources[%d]: %w", i, err))
		}
	}
	if _, err := wantsMessage(a.Spec, ""); err != nil {
		return toolkit.Stall(invalidReason, err)
	}
	return nil
}
