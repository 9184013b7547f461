package update

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// ResumeRelease reports the health of a release that an earlier leader applied, and did not follow to its end. The app must
// have made a pass.
func (r *Runner) ResumeRelease(ctx context.Context, record status.Record) (status.Stage, []object.Problem) {
	stage := func(verdict status.Verdict, detail string) status.Stage {
		return status.Stage{Name: status.Healthy, Verdict: verdict, At: time.Now().UTC(), Detail: detail}
	}
	const unknown = "not known, since weir was restarted"
	// The health of today says little about a release of long ago.
	if time.Since(record.Time) > time.Hour {
		return stage(status.Warn, unknown), nil
	}
	ids, same := r.stillReleased(record.Release)
	if !same {
		return stage(status.Warn, unknown+" and git has moved on"), nil
	}

	problems := r.session.Await(ctx, app.Wait{Health: true, Only: ids}, func() {}, ignoreEvents)
	if _, same := r.stillReleased(record.Release); !same {
		return stage(status.Warn, unknown+" and git has moved on"), nil
	}
	detail := countWorkloads(len(ids)-len(problems), record.Release.Total) + ", after a restart of weir"
	if len(problems) > 0 {
		return stage(status.Fail, detail), problems
	}
	for _, id := range ids {
		if health := r.session.Engine.LiveState(ctx, id).Health; health.Condition == object.Unknown {
			return stage(status.Warn, "not known of "+id.String()), nil
		}
	}
	if len(ids) < record.Release.Total {
		return stage(status.Warn, detail+"; the others are not known"), nil
	}
	return stage(status.Pass, detail), nil
}

// stillReleased finds the workloads of a release, and reports whether the last pass has each with its released images.
func (r *Runner) stillReleased(release *status.UpdateSummary) (ids []object.ID, same bool) {
	desired := r.session.Latest().Desired
	byName := map[string]*engine.Item{}
	for _, item := range desired.Items {
		if item.Runs {
			byName[desired.Names.Of(item.ID)] = item
		}
	}
	for _, w := range release.Workloads {
		now := r.subject(desired, byName[w.ID])
		if now == nil {
			return nil, false
		}
		for _, update := range w.Updates {
			if update.Container != "" && update.Policy == "" && now.Images()[update.Container] != update.To {
				return nil, false
			}
		}
		ids = append(ids, now.item.ID)
	}
	return ids, len(ids) > 0
}
