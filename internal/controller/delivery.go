package controller

import (
	"context"
	"errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// delivers reports whether the app may commit promotions and rollbacks.
func (a *App) delivers() bool {
	return a.updatesImages() || a.spec.Repo() != nil && a.options.Commits.Upstream != nil
}

var errNoDelivery = &object.HintedError{
	Err: errors.New("this app makes no commits"),
	Hint: "Annotate its Kustomization with " + object.PromoteToAnnotation + " or " + object.AutoRollbackAnnotation +
		". Its source must be a GitRepository in the same namespace.",
}

// checkServes refuses a kind of request that the app does not commit.
func (a *App) checkServes(kind status.UpdateKind) error {
	switch {
	case a.updatesImages():
		return nil
	case kind != status.Promotion && kind != status.Rollback:
		return errNoImageUpdates
	case !a.delivers():
		return errNoDelivery
	}
	return nil
}

// newDelivery gives nil unless the app may commit promotions and rollbacks.
func newDelivery(s *session) *update.Delivery {
	if !s.app.delivers() {
		return nil
	}
	return &update.Delivery{
		Runner: s.updates,
		Go:     func(loop func(context.Context)) { s.loops.Go(func() { loop(s.ctx) }) },
		Released: func(o update.Outcome) {
			s.recordRollback(o.ImageUpdate)
			go s.follow(o, 0, func(status.Event) {})
		},
		Changed: s.announceProblems("DeliveryFailed"),
	}
}

// recordRollback reports an automatic rollback as soon as it is pushed, since it may be applied much later.
func (s *session) recordRollback(report status.ImageUpdate) {
	if report.Kind == status.AutomaticRollback {
		s.app.log.Warn("rolled back", "commit", report.Revision.Short(), "cause", report.Cause)
		s.app.recordOnLease(kube.Event{Warning: true, Reason: "RolledBack", Message: report.Headline()})
	}
}

// observe passes on each change to one of the app's objects.
func (s *session) observe(id object.ID, change kube.Change) {
	if s.app.options.Observe != nil {
		s.app.options.Observe(id, change)
	}
	if s.delivery != nil {
		s.delivery.Observe(id)
	}
}

// passed wakes the loops that commit. Only the writer calls it.
func (s *session) passed(result *engine.Result) {
	if s.automation != nil {
		s.automation.afterPass.Fire()
	}
	if s.delivery != nil {
		s.delivery.Passed(result)
	}
}

// addAutomation adds the status of image automation and of promotions to a report.
func (s *session) addAutomation(report *status.Source) {
	if s.automation != nil {
		automation, problems := s.automation.loop.Status()
		report.Automation = automation
		report.Problems = append(report.Problems, problems...)
	}
	if s.delivery != nil {
		promotions, problems := s.delivery.Status()
		report.Automation.Promotions = promotions
		report.Problems = append(report.Problems, problems...)
	}
}
