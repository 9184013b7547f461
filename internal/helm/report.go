package helm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// report writes the reconcile's outcome to the status. The outcomes of Helm's actions are there already.
func (r *reconciliation) report(ctx context.Context, err error) error {
	if _, paused := errors.AsType[pause](err); paused || ctx.Err() != nil || errors.Is(err, errFinalized) {
		return err
	}
	if err != nil {
		r.memory.failures++
		r.memory.attempt = attempt{}
		if r.memory.removal.err == nil || r.memory.due.IsZero() {
			r.memory.due = pace.Earliest(r.memory.due, time.Now().Add(pace.Backoff(r.memory.failures)))
		}
		p := failed
		if _, ok := errors.AsType[fetchError](err); ok {
			p = fetchFailed
		}
		r.status.fail(p, r.release.Name, r.explain(err))
	} else {
		r.memory.failures = 0
	}
	r.status.ObservedGeneration = r.live.Generation
	if r.owns {
		r.status.ReleaseName, r.status.ReleaseStatus = r.release.Name.Name, string(r.records.Back(0).Status)
	}
	return r.flush(ctx)
}

// flush writes the status if it has changed.
func (r *reconciliation) flush(ctx context.Context) error {
	before := r.memory.hr.Status
	if !r.status.stamp(before) {
		if r.live != nil {
			r.show(r.live)
		}
		return nil
	}
	written, err := r.controller.writer().MergeStatus(ctx, r.ref(), object.Fields{"status": r.status},
		types.UID(r.worker.uid))
	if apierrors.IsNotFound(err) && !kube.PathNotServed(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("its status cannot be written: %s", kube.Explain(err, nil, false))
	}
	r.memory.hr.Status = r.status
	r.show(written.Live)
	if r.live != nil && written.Generation == r.live.Generation {
		r.live = written.Live
	}
	if was, is := before.get(isReleased), r.status.get(isReleased); is.Status == no && is.Message != was.Message {
		r.publish(News{Failure: health.ReleaseCause(is.Message)})
	}
	return nil
}

// begin writes a phase to the status before it runs. A failure to write does not stop the phase: the end of the
// reconcile writes again.
func (r *reconciliation) begin(ctx context.Context, p phase) {
	r.status.enter(p, r.release.Name, "")
	r.status.ReleaseName = r.release.Name.Name
	r.doing(strings.ToLower(strings.Replace(string(p), "Back", " back", 1)))
	_ = r.flush(ctx)
}

// waiting shows what the running phase is waiting for.
func (r *reconciliation) waiting(ctx context.Context, what string) {
	r.worker.locked(func() {
		step, _, _ := strings.Cut(r.worker.view.step, ": ")
		r.worker.view.step = step + ": " + what
	})
	if r.status.Phase.running() {
		r.status.enter(r.status.Phase, r.release.Name, what)
		_ = r.flush(ctx) // the end of the reconcile reports a failure
	}
}

func (r *reconciliation) doing(step string) { r.worker.locked(func() { r.worker.view.step = step }) }

// conclude handles an error that did not reach the status: it schedules the next reconcile, and shows and publishes the
// error.
func (r *reconciliation) conclude(err error) {
	wait, paused := errors.AsType[pause](err)
	switch {
	case errors.Is(err, errFinalized):
		err = nil
	case paused && wait.noRequeue:
	case paused:
		r.memory.due, r.memory.healthDue = time.Now().Add(2*time.Second), time.Time{}
	case err != nil:
		r.memory.failures++
		r.memory.due, r.memory.healthDue = time.Now().Add(pace.Backoff(r.memory.failures)), time.Time{}
	case !r.wasFull && (!r.memory.due.IsZero() || r.paused()):
		return // The outcome of the last full reconcile stands.
	}
	var old error
	r.worker.locked(func() {
		old = r.worker.view.err
		r.worker.view.err = err
	})
	switch {
	case err == nil || old != nil && old.Error() == err.Error():
	case !paused:
		r.publish(News{Failure: err.Error()})
	case wait.publish:
		r.publish(News{Note: "waiting: " + err.Error()})
	}
}

func (r *reconciliation) paused() (paused bool) {
	r.worker.locked(func() { _, paused = errors.AsType[pause](r.worker.view.err) })
	return paused
}
