package daemon

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/source"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// events records failures and repairs as Kubernetes Events. They are a
// courtesy: when there are too many, the rest are only in the log and in status.
type events struct {
	writer kube.Writer
	// lease stands for the source, in Events that are about no live object.
	lease object.ID
	log   *slog.Logger
	queue chan kube.Event
}

func newEvents(s *source.Source, log *slog.Logger) *events {
	const backlog = 100
	return &events{
		writer: kube.Writer{Client: s.Client, Manager: s.Owner.Manager()}, log: log, queue: make(chan kube.Event, backlog),
		lease: kube.Leases.At(s.Owner.Namespace, s.Owner.StateName("lease")).ID(),
	}
}

func (e *events) add(event kube.Event) {
	select {
	case e.queue <- event:
	default:
	}
}

func (e *events) changed(c status.Change) {
	event := kube.Event{Subject: c.Subject.ID, Version: c.Subject.Version, UID: c.Subject.UID, Message: c.Detail}
	switch {
	case c.Action == status.Failed:
		event.Warning, event.Reason = true, "SyncFailed"
		event.Message = strings.TrimPrefix(c.Origin.String()+": "+c.Detail, ": ")
	case c.Repair:
		event.Reason = "DriftRepaired"
	default:
		return
	}
	e.add(event)
}

func (e *events) sourceFailed(reason string, p object.Problem) {
	e.add(kube.Event{Subject: e.lease, Version: kube.Leases.Version, Warning: true, Reason: reason, Message: p.String()})
}

func (e *events) released(report status.ImageUpdate) {
	event := kube.Event{
		Subject: e.lease,
		Version: kube.Leases.Version,
		Reason:  "Released",
		Message: report.Revision.Short() + " " + report.Revision.Subject,
	}
	if report.Failed() {
		event.Warning, event.Reason, event.Message = true, "ReleaseFailed", event.Message+": "+firstError(report)
	}
	e.add(event)
}

func (e *events) run(ctx context.Context, allowed func(object.ID) bool) {
	const spacing = 50 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-e.queue:
			if !allowed(event.Subject) {
				continue
			}
			if err := e.writer.Record(ctx, event); err != nil && ctx.Err() == nil {
				e.log.Debug("cannot record an Event", "object", event.Subject.String(), "error", err.Error())
			}
			pace.Sleep(ctx, spacing)
		}
	}
}
