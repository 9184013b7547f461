package app

import (
	"context"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// pruneStageTimeout is how long one sync waits for a stage of its prune. It is a little over a pod's usual grace period.
	pruneStageTimeout = 35 * time.Second
	pruneEvery        = 500 * time.Millisecond
)

// finishPrune makes the deletions that had to wait for a rollout that is now over, for pods to shut down, or for
// the finalizers of this sync's own deletions. It leaves the rest held, for the next sync.
func (s *Session) finishPrune(
	ctx context.Context, rendering *Rendering, report status.Sync, once Once, observer status.Observer,
) status.Sync {
	rolledOut := once.Health && slices.ContainsFunc(report.Held, func(hold status.Hold) bool { return hold.Passing })
	waits := func() bool { return s.Latest().Draining || s.Latest().Queued && report.Counts.Deleted > 0 }
	if ctx.Err() != nil || !rolledOut && !waits() {
		return report
	}
	observer.Begin("waiting for deletions")
	// The wait for health has added its own problems, which no pass knows of.
	ofPass := s.Latest().Problems
	ofWait := slices.DeleteFunc(slices.Clone(report.Problems), func(p object.Problem) bool {
		return p.Severity != object.Error || slices.Contains(ofPass, p)
	})
	s.Engine.Follow(func(bool) {})
	began, progressed := time.Now(), time.Now()
	for {
		s.Engine.RecheckHolds()
		result, err := s.Sync(ctx, rendering, Options{}, withoutSteps(observer))
		if err != nil {
			return report // the last pass stands, with its holds
		}
		report = Conclude(report.Merge(result.Sync), ofWait)
		if result.Counts.Deleted > 0 {
			progressed = time.Now()
		}
		late := time.Since(progressed) > pruneStageTimeout || time.Since(began) > once.Timeout
		if !waits() || late || !pace.Sleep(ctx, pruneEvery) {
			return report
		}
	}
}
