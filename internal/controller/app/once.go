package app

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Once says how to make one sync with no daemon.
type Once struct {
	Wait
	// Timeout bounds the wait. The apply itself is bounded request by request.
	Timeout       time.Duration
	Reapply       bool
	RetryHooks    bool
	LeaseDuration time.Duration
}

// Apply makes one sync, and waits for the objects that have to wait.
func (s *Spec) Apply(ctx context.Context, once Once, observer status.Observer) (report status.Sync, err error) {
	revision, err := s.fetch(ctx, observer)
	if err != nil {
		return report, err
	}
	err = s.withLease(ctx, once.LeaseDuration, observer, func(ctx context.Context, session *Session) (err error) {
		report, err = session.applyOnce(ctx, revision, once, observer)
		return err
	})
	return report, err
}

func (s *Spec) fetch(ctx context.Context, observer status.Observer) (status.Revision, error) {
	if s.Repo() != nil {
		observer.Begin("fetching")
	}
	return s.Source.Fetch(ctx)
}

// withLease runs work as the source's only writer.
func (s *Spec) withLease(
	ctx context.Context, duration time.Duration, observer status.Observer, work func(context.Context, *Session) error,
) error {
	if !s.Owner.Named() {
		return s.withSession(ctx, nil, work)
	}
	host, _ := os.Hostname() // it only helps people to tell who holds the Lease
	lease, err := s.State.Lease(s.Owner,
		fmt.Sprintf("a weir command on %s (%s)", host, strings.ToLower(rand.Text()[:8])), duration)
	if err != nil {
		return err
	}
	s.Client.Fence(lease)
	s.State.Fence(lease)
	var failure error
	waiting := func(holder string) { observer.Begin("waiting for the Lease of " + holder + " to run out") }
	err = lease.HoldOnce(ctx, waiting, func(ctx context.Context) { failure = s.withSession(ctx, lease, work) })
	return errors.Join(err, failure)
}

// withSession runs work in a new session. The lease is nil if the work needs none.
func (s *Spec) withSession(ctx context.Context, lease *kube.Lease, work func(context.Context, *Session) error) error {
	if lease == nil {
		// One clear error is better than the same one for each object.
		if _, err := s.Client.Version(ctx); kube.Unreachable(err) || apierrors.IsUnauthorized(err) {
			return err
		}
	}
	session, err := s.OpenSession(ctx, lease, NewControls(s.State, s.Owner, nil))
	if err != nil {
		return err
	}
	defer session.Engine.Close()
	return work(ctx, session)
}

func (s *Session) renderOnce(ctx context.Context, revision status.Revision, observer status.Observer) (*Rendering, error) {
	observer.Begin("rendering")
	return s.spec.Render(ctx, revision, s.Engine.Ledger().Head().Bases)
}

func (s *Session) applyOnce(
	ctx context.Context, revision status.Revision, once Once, observer status.Observer,
) (status.Sync, error) {
	pin := s.controls.Known().Pin
	if pin.Commit != "" && !strings.HasPrefix(revision.Commit, pin.Commit) {
		return status.Sync{}, &object.HintedError{
			Err: fmt.Errorf("source %s is %s", s.spec.Owner, pin), Hint: "To end that: " + status.UnpinCommand(""),
		}
	}
	freeze := s.controls.Known().Freeze
	if freeze.InForce() && (revision.Commit == "" || revision.Commit != s.Current().Commit) {
		return status.Sync{}, &object.HintedError{
			Err: fmt.Errorf("source %s is %s", s.spec.Owner, freeze), Hint: "To end that: weir unfreeze",
		}
	}
	rendering, err := s.renderOnce(ctx, revision, observer)
	if err != nil {
		return status.Sync{}, err
	}
	rendering.Choice = Choice{Pin: pin, Wanted: delivery.Candidate{Revision: revision}, Decided: revision.Commit}
	options := Options{
		Retry: engine.RetryAll, Reapply: once.Reapply, RetryHooks: once.RetryHooks, Reclaim: true, By: status.AskedBy(ctx, ""),
	}
	result, err := s.Sync(ctx, rendering, options, observer)
	if err != nil {
		return status.Sync{}, err
	}
	report := result.Sync
	if ctx.Err() == nil && (once.Health || len(report.Waiting) > 0 && !result.CutShort) {
		report = s.finishOnce(ctx, rendering, report, once, observer)
	}
	report = s.finishPrune(ctx, rendering, report, once, observer)
	if err := context.Cause(ctx); err != nil {
		report.Problems = append(report.Problems, object.Problem{
			Severity: object.Error, Message: "the sync was cut short: " + err.Error(),
		})
	}
	report.Problems = append(report.Problems, ControlProblems(s.controls.Known(), "")...)
	object.SortProblems(report.Problems)
	return report, nil
}

// finishOnce makes more passes as the objects that others wait for become healthy.
func (s *Session) finishOnce(
	ctx context.Context, rendering *Rendering, report status.Sync, once Once, observer status.Observer,
) status.Sync {
	var woken atomic.Bool
	s.Engine.Follow(func(bool) { woken.Store(true) })
	var last time.Time
	advance := func() {
		wasWoken := woken.Swap(false)
		if !wasWoken && (time.Since(last) < askEvery || len(s.Latest().Waiting) == 0) {
			return
		}
		last = time.Now()
		// A pass that cannot begin leaves the last one standing, and is made again.
		result, err := s.Sync(ctx, rendering, Options{Retry: engine.RetryDue}, withoutSteps(observer))
		if err == nil {
			report = report.Merge(result.Sync)
		}
	}
	s.Engine.EnsureWatches(ctx)
	waitCtx, cancel := context.WithTimeout(ctx, once.Timeout)
	defer cancel()
	problems := s.Await(waitCtx, once.Wait, advance, observer)
	advance() // The ledger may have to record what the wait saw last.
	return Conclude(report, problems)
}

// withoutSteps keeps the passes that are made during a wait from replacing the step that the wait shows.
func withoutSteps(observer status.Observer) status.Observer {
	return func(event status.Event) {
		if event.Step == nil {
			observer(event)
		}
	}
}

// Conclude adds the problems of a wait to a report.
func Conclude(report status.Sync, problems []object.Problem) status.Sync {
	report.Problems = append(slices.Clone(report.Problems), problems...)
	object.SortProblems(report.Problems)
	report.Seconds = time.Since(report.Started).Seconds()
	return report
}

// Diff reports what Apply would do.
func (s *Spec) Diff(ctx context.Context, observer status.Observer) (report status.Sync, err error) {
	revision, err := s.fetch(ctx, observer)
	if err != nil {
		return report, err
	}
	err = s.withSession(ctx, nil, func(ctx context.Context, session *Session) error {
		rendering, err := session.renderOnce(ctx, revision, observer)
		if err != nil {
			return err
		}
		result, err := session.Diff(ctx, rendering, observer)
		if err != nil {
			return err
		}
		report = session.withReleases(ctx, result, rendering, observer)
		if s.Owner.Named() && !session.Engine.Ledger().Found() && !session.Engine.Ledger().Head().Searched {
			problem := Problem(s.noLedger(ctx))
			problem.Severity, problem.Message = object.Warning, problem.Message+", so nothing is shown as pruned"
			report.Problems = append(report.Problems, problem)
		}
		report.Problems = append(report.Problems, ControlWarnings(session.controls.Known(), "")...)
		return context.Cause(ctx)
	})
	return report, err
}
