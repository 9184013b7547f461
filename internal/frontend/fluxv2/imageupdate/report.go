package imageupdate

import (
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// conclude completes the status of a run and records its Events. It reports whether the status has changed.
func (l *loop[Spec, Status]) conclude(h *toolkit.Head, result outcome, old Status, next *Status) bool {
	fields := l.kind.common(next)
	conditions := toolkit.Conditions{Generation: h.Generation, Old: *fields.conditions}
	if result.failure != nil {
		conditions.Failed(result.failure, "the last try failed, and it is tried again")
	} else {
		conditions.Set(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason, result.message)
	}
	*fields.conditions = conditions.New
	if h.Request() != "" {
		*fields.handled = h.Request()
	}
	// As in Flux, a failure that may pass leaves the generation behind.
	if result.failure == nil || result.failure.Stalls {
		*fields.observed = h.Generation
	}

	l.announce(h, result, conditions)
	changed := !equality.Semantic.DeepEqual(old, *next)
	if changed && result.stamp != nil {
		result.stamp(metav1.Now().Rfc3339Copy())
	}
	return changed
}

// announce records an Event for what the run has done, and one for a Ready condition that has changed.
func (l *loop[Spec, Status]) announce(h *toolkit.Head, result outcome, conditions toolkit.Conditions) {
	was := apimeta.FindStatusCondition(conditions.Old, meta.ReadyCondition)
	ready := apimeta.FindStatusCondition(conditions.New, meta.ReadyCondition)
	isNew := was == nil || was.Status != ready.Status || was.Message != ready.Message
	if result.news != "" {
		l.record(toolkit.Event{Of: h, Reason: meta.SucceededReason, Message: result.news})
	}
	switch {
	case !isNew:
	case result.failure != nil:
		l.record(toolkit.Event{Of: h, Failure: true, Reason: ready.Reason, Message: ready.Message})
	case result.warns:
		l.record(toolkit.Event{Of: h, Failure: true, Reason: markersSkippedReason, Message: ready.Message})
	case result.news == "":
		l.record(toolkit.Event{Of: h, Reason: ready.Reason, Message: ready.Message})
	}
}

func (l *loop[Spec, Status]) record(event toolkit.Event) {
	event.Controller = l.kind.controller
	l.env.Events.Record(event)
	log := l.env.Log.Info
	if event.Failure {
		log = l.env.Log.Error
	}
	log(event.Message, "object", toolkit.Name(event.Of.ID()))
}
