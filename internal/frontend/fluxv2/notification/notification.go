// Package notification does the job of Flux's notification-controller: Receivers take webhooks, and Alerts send events
// to Providers.
package notification

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Notifications are all the Receivers, Alerts and Providers of a process.
type Notifications struct {
	env       *toolkit.Env
	queue     *pace.Queue[object.ID]
	receivers *receivers
	alerts    *alerts
	endpoints *endpoints

	mu       sync.Mutex
	problems map[object.ID]string
	failures map[object.ID]int
}

// New returns the controller for all three kinds. It does nothing if Flux's own notification-controller is kept.
func New(env *toolkit.Env) *Notifications {
	n := &Notifications{
		env: env.As(toolkit.NotificationController), queue: pace.NewQueue[object.ID](pace.Limits{Workers: 4, Slow: 16}),
		problems: map[object.ID]string{}, failures: map[object.ID]int{},
	}
	n.queue.LimitGroups(func(id object.ID) string { return id.Namespace }, 4)
	n.receivers = newReceivers(n.env, n.queue.Add)
	n.alerts = newAlerts(n.env, n.queue.Add)
	n.endpoints = &endpoints{env: n.env}
	return n
}

func (n *Notifications) watches() []*kube.Watch {
	if n.env.KeepNotificationController {
		return nil
	}
	return []*kube.Watch{n.receivers.informer.Watch, n.alerts.informer.Watch, n.alerts.providers.Watch}
}

// Run follows the objects until ctx ends.
func (n *Notifications) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	if n.env.KeepNotificationController {
		n.queue.Run(ctx, func(object.ID) {}) // Only a run ends the queue's goroutine.
		return
	}
	for _, watch := range n.watches() {
		loops.Go(func() { watch.Run(ctx) })
	}
	// What an object refers to would seem to be missing without the whole lists.
	toolkit.AwaitList(ctx, n.receivers.informer)
	toolkit.AwaitList(ctx, n.alerts.informer)
	toolkit.AwaitList(ctx, n.alerts.providers)
	loops.Go(func() { n.receivers.followSecrets(ctx) })
	loops.Go(func() { n.alerts.run(ctx) })
	loops.Go(func() { n.endpoints.run(ctx) })
	n.queue.Run(ctx, func(id object.ID) { n.reconcile(ctx, id) })
}

// Await waits until each kind has been listed, or has failed to be.
func (n *Notifications) Await(ctx context.Context) {
	if n.env.KeepNotificationController {
		return
	}
	n.receivers.informer.Await(ctx)
	n.alerts.informer.Await(ctx)
	n.alerts.providers.Await(ctx)
}

// serve has the sender try again while a kind has never been listed, since any other answer could be false.
func (n *Notifications) serve(w http.ResponseWriter, r *http.Request, handle func(http.ResponseWriter, *http.Request) answer) {
	unlisted := func(watch kube.WatchStatus) bool { return watch.Heard.IsZero() }
	if slices.ContainsFunc(n.Watches(), unlisted) {
		answer{http.StatusServiceUnavailable, "the Receivers, Alerts or Providers cannot be listed; see weir status"}.write(w)
		return
	}
	handle(w, r).write(w)
}

// Watches gives the status of each kind's watch.
func (n *Notifications) Watches() (all []kube.WatchStatus) {
	for _, watch := range n.watches() {
		all = append(all, watch.Status())
	}
	return all
}

// Problems are for the daemon's status. They are warnings, since none of them keeps anything from being applied.
func (n *Notifications) Problems() (problems []object.Problem) {
	messages := n.alerts.failures()
	n.mu.Lock()
	maps.Copy(messages, n.problems)
	n.mu.Unlock()
	for id, message := range messages {
		problems = append(problems, object.Problem{
			Severity: object.Warning, ID: id.Kind + " " + id.Namespace + "/" + id.Name, Message: message,
		})
	}
	object.SortProblems(problems)
	return append(problems, n.endpoints.problems()...)
}

// finding is the result of reconciling one object.
type finding struct {
	// of is nil if the object has gone.
	of      *toolkit.Head
	failure *toolkit.Failure
	// again is when to reconcile it next, or zero to wait for a change.
	again time.Time
}

func (n *Notifications) reconcile(ctx context.Context, id object.ID) {
	var found finding
	var err error
	switch id.GroupKind {
	case toolkit.Receiver:
		found, err = n.receivers.reconcile(ctx, id)
	case toolkit.Alert:
		found = n.alerts.check(id)
	default:
		found = n.alerts.checkProvider(id)
	}
	// weir adds no finalizer to these kinds, but Flux may have added one.
	if found.of != nil && found.of.Deleted() && n.env.Selects(found.of) {
		err = toolkit.RemoveFinalizer(ctx, writerOf(n.env), found.of, toolkit.Finalizer)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		found.failure = toolkit.Fail(updateFailedReason, fmt.Errorf("cannot update it: %w", err))
	}
	n.queue.AddAt(id, n.note(id, found))
}

// The reasons of Events that only weir records.
const (
	updateFailedReason = "UpdateFailed"
	invalidReason      = "InvalidConfig"
)

// note keeps an object's problem, and logs a new one with an Event. It returns when to reconcile the object again.
func (n *Notifications) note(id object.ID, found finding) time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	if found.failure == nil {
		delete(n.problems, id)
		delete(n.failures, id)
		return found.again
	}
	if message := found.failure.Error(); n.problems[id] != message {
		n.problems[id] = message
		n.env.Log.Warn(message, "object", toolkit.Name(id), "reason", found.failure.Reason)
		warn(n.env, found.of, found.failure.Reason, message)
	}
	if found.failure.Stalls {
		return time.Time{}
	}
	n.failures[id]++
	return time.Now().Add(pace.Backoff(n.failures[id]))
}

func writerOf(env *toolkit.Env) kube.Writer {
	return kube.Writer{Client: env.Client, Manager: toolkit.NotificationController}
}

func warn(env *toolkit.Env, of *toolkit.Head, reason, message string) {
	env.Events.Record(toolkit.Event{
		Of: of, Controller: toolkit.NotificationController, Failure: true, Reason: reason, Message: message,
	})
}

// isActive reports whether an object is this process's, and is to do its job.
func isActive(env *toolkit.Env, h *toolkit.Head, suspended bool) bool {
	return env.Selects(h) && !h.Deleted() && !suspended
}

// Unsupported names each object that would stop working without Flux's controller, with the reason.
func Unsupported(ctx context.Context, env *toolkit.Env) (reasons []string, err error) {
	env = env.As(toolkit.NotificationController)
	for _, kind := range []object.GroupKind{toolkit.Receiver, toolkit.Alert, toolkit.Provider} {
		resource := env.Resources[kind]
		query := kube.Query{Resource: resource, Namespace: env.WatchedNamespace()}
		_, err := env.Client.List(ctx, query, func(live *kube.Live) bool {
			if head, refusal := refusalOf(resource, live); refusal != nil && env.Selects(head) {
				reasons = append(reasons, toolkit.Name(head.ID())+": "+refusal.Error())
			}
			return true
		})
		if err != nil && !kube.PathNotServed(err) {
			return nil, fmt.Errorf("cannot list each %s: %w", kind.Kind, err)
		}
	}
	slices.Sort(reasons)
	return reasons, nil
}

func refusalOf(resource kube.Resource, live *kube.Live) (*toolkit.Head, *toolkit.Failure) {
	switch resource.GroupKind {
	case toolkit.Receiver:
		o := toolkit.Decode[receiverSpec, receiverStatus](resource, live)
		return &o.Head, refuseReceiver(o)
	case toolkit.Provider:
		o := toolkit.Decode[providerSpec, struct{}](resource, live)
		return &o.Head, refuseProvider(o)
	}
	o := toolkit.Decode[alertSpec, struct{}](resource, live)
	return &o.Head, o.Refusal()
}
