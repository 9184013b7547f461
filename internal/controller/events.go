package controller

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// events records failures and repairs as Kubernetes Events. They are a
// courtesy: when there are too many, the rest are only in the log and in status.
type events struct {
	log   *slog.Logger
	queue chan queuedEvent
}

type queuedEvent struct {
	kube.Event
	app *App
	// client is of the cluster that has the Event's subject.
	client *kube.Client
}

func newEvents(log *slog.Logger) *events {
	const backlog = 100
	return &events{log: log, queue: make(chan queuedEvent, backlog)}
}

func (e *events) add(event queuedEvent) {
	select {
	case e.queue <- event:
	default:
	}
}

func (e *events) run(ctx context.Context) {
	const spacing = 50 * time.Millisecond
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-e.queue:
			if _, suspended := event.app.controls.Known().Suspends(event.Subject, time.Now()); suspended {
				continue
			}
			writer := kube.Writer{Client: event.client, Manager: event.app.spec.Owner.Manager()}
			err := writer.Record(ctx, event.Event)
			if err != nil && ctx.Err() == nil {
				e.log.Debug("cannot record an Event", "object", event.Subject.String(), "error", err.Error())
			}
			pace.Sleep(ctx, spacing)
		}
	}
}

// record makes an Event about one of the app's objects.
func (a *App) record(event kube.Event) { a.controller.events.add(queuedEvent{event, a, a.spec.Client}) }

// recordOnLease makes one that is about no live object. The Lease stands for the app.
func (a *App) recordOnLease(event kube.Event) {
	if a.options.Name != "" {
		return
	}
	config := a.controller.config
	event.Subject = a.controller.leaseID()
	event.Version = kube.Leases.Version
	if !config.SingleApp {
		event.Message = a.spec.Owner.Name + ": " + event.Message
	}
	a.controller.events.add(queuedEvent{event, a, config.Client})
}

func (c *Controller) leaseID() object.ID {
	return kube.Leases.At(c.config.Name.Namespace, c.config.Name.StateName("lease")).ID()
}

func (a *App) recordChange(c status.Change) {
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
	a.record(event)
}

func (a *App) recordFailure(reason string, p object.Problem) {
	a.recordOnLease(kube.Event{Warning: true, Reason: reason, Message: p.String()})
}

func (a *App) recordUpdate(report status.ImageUpdate) {
	event := kube.Event{Reason: "Released", Message: report.Headline()}
	if report.Failed() {
		event.Warning, event.Reason, event.Message = true, "ReleaseFailed", event.Message+": "+firstError(report)
	}
	a.recordOnLease(event)
}
