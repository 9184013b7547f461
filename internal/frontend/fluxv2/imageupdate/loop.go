package imageupdate

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// kind has what differs among ImageRepository, ImagePolicy and ImageUpdateAutomation.
type kind[Spec, Status any] struct {
	object.GroupKind
	controller string
	// perNamespace bounds the runs of one namespace, so that its hung servers leave workers for the others.
	perNamespace int
	// schedule gives a zero interval for an object that changes only with its inputs.
	schedule func(Spec) (interval time.Duration, suspended bool)
	common   func(*Status) commonStatus
	// revision is for the daemon's status.
	revision      func(Status) string
	newReconciler func(object.ID) reconciler[Spec, Status]
	// changed, if set, is told of each new version and each deletion.
	changed func(object.ID)
}

// commonStatus points to the fields that each kind's status has.
type commonStatus struct {
	conditions *[]metav1.Condition
	observed   *int64
	handled    *string
}

// reconciler does the work of one object, and keeps what it has learnt between runs. Calls never overlap.
type reconciler[Spec, Status any] interface {
	// inputs differs when something that the object refers to calls for a run.
	inputs(*toolkit.Object[Spec, Status]) string
	// reconcile sets the fields of the status that are the kind's own. It must not write through their pointers.
	reconcile(context.Context, *toolkit.Object[Spec, Status], *Status) outcome
	close()
}

// outcome is how a run has ended.
type outcome struct {
	// message is that of the Ready condition, if there is no failure. With warns, its Event is a Warning.
	message string
	warns   bool
	failure *toolkit.Failure
	// retryAfter, if set, takes the place of the backoff.
	retryAfter time.Duration
	// news is the message of an Event for something that the run has done, such as a push.
	news string
	// waiting leaves the status as it is, since an input is about to change.
	waiting bool
	// stamp, if set, puts the time in the status. It is called only if the status is to be written anyway.
	stamp func(metav1.Time)
}

// loop reconciles the objects of one kind.
type loop[Spec, Status any] struct {
	kind     kind[Spec, Status]
	env      *toolkit.Env
	settings toolkit.Settings
	writer   kube.Writer
	objects  *toolkit.Informer[Spec, Status]
	queue    *pace.Queue[object.ID]

	// mu guards the map, and running and cancel of each task.
	mu    sync.Mutex
	tasks map[object.ID]*task[Spec, Status]
}

// task is what the loop keeps of one object.
type task[Spec, Status any] struct {
	// running is the version of the object whose run cancel ends.
	running *toolkit.Head
	cancel  context.CancelFunc

	// These belong to the run.
	reconciler reconciler[Spec, Status]
	// trigger is what the last run was for.
	trigger                 string
	due                     time.Time
	failures, writeFailures int
	statuses                toolkit.StatusWriter
	// unwritten is a status that has yet to reach the server.
	unwritten *Status
}

func newLoop[Spec, Status any](env *toolkit.Env, k kind[Spec, Status]) *loop[Spec, Status] {
	l := &loop[Spec, Status]{
		kind: k, env: env, settings: env.For(k.controller), writer: kube.Writer{Client: env.Client, Manager: k.controller},
		queue: pace.NewQueue[object.ID](pace.Limits{Workers: 2 * k.perNamespace, Slow: 32 * k.perNamespace}),
		tasks: map[object.ID]*task[Spec, Status]{},
	}
	l.queue.LimitGroups(func(id object.ID) string { return id.Namespace }, k.perNamespace)
	scoped := *env
	scoped.Settings = l.settings
	l.objects = toolkit.NewInformer[Spec, Status](&scoped, k.GroupKind, l.objectChanged)
	return l
}

func (l *loop[Spec, Status]) run(ctx context.Context) {
	l.queue.Run(ctx, func(id object.ID) { l.serve(ctx, id) })
	for _, t := range l.tasks {
		t.reconciler.close()
	}
}

// objectChanged ends a run that is for an older spec, so that a fix does not wait for a server that hangs.
func (l *loop[Spec, Status]) objectChanged(id object.ID) {
	o, found := l.objects.Get(id)
	l.mu.Lock()
	if t := l.tasks[id]; t != nil && t.running != nil && (!found || versionOf(t.running) != versionOf(&o.Head)) {
		t.cancel()
	}
	l.mu.Unlock()
	l.queue.Add(id)
	if l.kind.changed != nil {
		l.kind.changed(id)
	}
}

// versionOf differs for each spec that an object of one name has had.
func versionOf(h *toolkit.Head) string { return fmt.Sprint(h.UID, "/", h.Generation) }

func (l *loop[Spec, Status]) serve(ctx context.Context, id object.ID) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o, t := l.begin(id, cancel)
	if o == nil {
		l.forget(id)
		return
	}

	err := l.step(ctx, o, t)
	if err == nil || ctx.Err() != nil {
		t.writeFailures = 0
	} else {
		t.writeFailures++
		l.env.Log.Warn("cannot write the object", "object", toolkit.Name(id), "error", err.Error())
		l.queue.AddAt(id, time.Now().Add(pace.Backoff(t.writeFailures)))
	}
}

// begin gives nil if the object has gone, or is not this process's to act on.
func (l *loop[Spec, Status]) begin(
	id object.ID, cancel context.CancelFunc,
) (*toolkit.Object[Spec, Status], *task[Spec, Status]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o, found := l.objects.Get(id)
	if !found || !l.settings.Selects(&o.Head) {
		return nil, nil
	}
	t := l.tasks[id]
	if t != nil && t.running.UID != o.UID {
		l.queue.Add(id) // The object of this name that has gone is forgotten first.
		return nil, nil
	}
	if t == nil {
		t = &task[Spec, Status]{reconciler: l.kind.newReconciler(id)}
		l.tasks[id] = t
	}
	t.running, t.cancel = &o.Head, cancel
	return o, t
}

func (l *loop[Spec, Status]) forget(id object.ID) {
	l.mu.Lock()
	t := l.tasks[id]
	delete(l.tasks, id)
	l.mu.Unlock()
	if t != nil {
		t.reconciler.close()
		l.env.Durations.Forget(id)
	}
}

// step runs the object if there is a reason to. Its error is that of a write to the object.
func (l *loop[Spec, Status]) step(ctx context.Context, o *toolkit.Object[Spec, Status], t *task[Spec, Status]) error {
	wasSet, err := toolkit.SetFinalizer(ctx, l.writer, &o.Head, toolkit.Finalizer, !o.Deleted())
	if !wasSet || o.Deleted() {
		return err
	}

	interval, suspended := l.kind.schedule(o.Spec)
	if !suspended {
		trigger := fmt.Sprintln(o.Generation, o.Request(), t.reconciler.inputs(o))
		if trigger != t.trigger || !t.due.IsZero() && !time.Now().Before(t.due) {
			l.try(ctx, o, t, trigger, interval)
		}
		l.queue.AddAt(o.ID(), t.due)
	}
	if t.unwritten == nil {
		return nil
	}
	err = toolkit.WriteStatus(ctx, &t.statuses, l.writer, &o.Head, o.Status, *t.unwritten)
	if err == nil {
		t.unwritten = nil
	}
	return err
}

// try runs the reconciler once. It schedules the next run, and leaves a changed status in t.unwritten.
func (l *loop[Spec, Status]) try(
	ctx context.Context, o *toolkit.Object[Spec, Status], t *task[Spec, Status], trigger string, interval time.Duration,
) {
	began := time.Now()
	old := toolkit.LatestStatus(&t.statuses, &o.Head, o.Status)
	if t.unwritten != nil {
		old = *t.unwritten
	}
	next := old
	result := outcome{failure: refusal(&o.Head)}
	if result.failure == nil {
		result = t.reconciler.reconcile(ctx, o, &next)
	}
	// A commit that was pushed just before the run was ended is still recorded.
	if result.waiting || ctx.Err() != nil && result.news == "" {
		t.trigger, t.due = "", time.Time{}
		return
	}

	l.env.Durations.Observe(o.ID(), time.Since(began))
	t.trigger = trigger
	t.schedule(result, interval)
	changed := l.conclude(&o.Head, result, old, &next)
	if changed {
		t.unwritten = &next
	}
}

// refusal is nil for an object that weir can act on. The status of the earlier versions lacks fields that it needs.
func refusal(h *toolkit.Head) *toolkit.Failure {
	if h.Ref.Version != "v1" {
		return toolkit.Unsupported(h.Ref.Version + " of " + h.Ref.Kind + "; install the CRDs of Flux 2.7 or later")
	}
	return h.Refusal()
}

// schedule sets the time of the next run. The backoff grows long, since each try counts against a registry's rate limit.
func (t *task[Spec, Status]) schedule(last outcome, interval time.Duration) {
	const maxBackoff = 10 * time.Minute
	t.due = time.Time{}
	if interval > 0 {
		t.due = time.Now().Add(max(interval, toolkit.MinInterval))
	}
	if last.failure == nil || last.failure.Stalls {
		t.failures = 0
		return
	}
	t.failures++
	wait := cmp.Or(last.retryAfter, pace.Exponential(time.Second, maxBackoff, t.failures))
	t.due = pace.Earliest(t.due, time.Now().Add(wait))
}

func (l *loop[Spec, Status]) describe() (resources []status.Resource) {
	for _, o := range l.objects.All() {
		if l.settings.Selects(&o.Head) {
			_, suspended := l.kind.schedule(o.Spec)
			conditions := *l.kind.common(&o.Status).conditions
			resources = append(resources, toolkit.Describe(&o.Head, conditions, l.kind.revision(o.Status), suspended))
		}
	}
	return resources
}

// refusals names the objects that are not suspended, and that weir cannot read or that fail a check.
func (l *loop[Spec, Status]) refusals(check func(*toolkit.Object[Spec, Status]) *toolkit.Failure) []object.Problem {
	var problems []object.Problem
	for id, o := range l.objects.All() {
		_, suspended := l.kind.schedule(o.Spec)
		if failure := cmp.Or(refusal(&o.Head), check(o)); failure != nil && !suspended && l.settings.Selects(&o.Head) {
			problems = append(problems, object.Problem{
				Severity: object.Error, ID: id.Kind + " " + id.Namespace + "/" + id.Name, Message: failure.Error(),
			})
		}
	}
	return problems
}
