package controller

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// newReleases gives nil without --helm.
func newReleases(s *session) *helm.Controller {
	a, spec := s.app, s.app.spec
	if spec.Helm == nil {
		return nil
	}
	config := *spec.Helm
	s.commit.Store(new(""))
	config.Charts.Home = func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error) {
		return spec.ChartTree(ctx, remote, ref, *s.commit.Load())
	}
	controller := helm.New(config, helm.Host{
		Config: spec.Config, Client: spec.Client,
		PollInterval: a.controller.config.PollInterval, SyncInterval: a.controller.config.SyncInterval,
		Guard: s.opened, SecretPaths: s.opened.SecretPaths, Wanted: s.opened.Engine.Wanted, Behind: s.behind,
		Publish: s.announceHelm, Deployed: s.retryUnserved,
		Progressed: s.opened.Engine.ReleaseChanged, NewOwner: s.opened.Engine.NewOwner, HoldOf: s.opened.Engine.HoldOf,
	})
	s.opened.Engine.FollowReleases(controller)
	s.opened.Engine.SetChartClaims(controller.ClaimOn)
	return controller
}

// offerCommit lets the charts in the source's repo move to the commit of a pass, once that is over.
func (s *session) offerCommit(commit string) (applied func()) {
	if s.opened.Releases == nil {
		return func() {}
	}
	if *s.commit.Load() == commit {
		return s.opened.Releases.Passed
	}
	done := s.opened.Releases.Commit(func() { s.commit.Store(&commit) })
	return func() {
		s.opened.Releases.Passed()
		done()
	}
}

// behind says why a release must wait for the app's own pass, or gives "". Doomed is set if that pass has failed it.
func (s *session) behind(ids []object.ID, chartRevision string) (why string, doomed bool) {
	latest, ownChart := s.opened.Latest(), chartRevision == *s.commit.Load()
	switch {
	case ownChart && (latest == nil || latest.Revision.Commit != chartRevision || latest.Waited):
		return "the commit that has its chart is not applied yet", false
	case latest == nil:
		return "", false
	case ownChart && latest.Refused():
		return "the commit that has its chart failed the preflight", true
	}
	for _, id := range ids {
		if behind, doomed := latest.Behind(id); behind {
			return id.String() + " is not applied as git has it", doomed
		}
	}
	return "", false
}

// explainRelease adds what Helm has of a HelmRelease. Err is why the app's files do not explain it, if they do not.
func (s *session) explainRelease(e *status.Explanation, pattern object.Pattern, err error) error {
	if s.opened.Releases == nil {
		return err
	}
	for _, r := range s.opened.Releases.Report().Releases {
		if pattern.Matches(r.Object) && (err != nil || r.ID == e.ID) {
			e.HelmRelease = &r
			if err != nil {
				e.ID, e.State, e.Health = r.ID, "not in git", r.Health
			}
			return nil
		}
	}
	return err
}

// retryUnserved makes a pass if a release may have brought a kind that git needs.
func (s *session) retryUnserved(ctx context.Context) {
	if latest := s.opened.Latest(); latest != nil && !latest.Unserved() {
		return
	}
	s.writer.add(true, func(next *pendingWork) { next.retry = engine.RetryQuick })
	for range 2 { // a pass follows each job, so the second runs after it
		_ = s.writer.runBetweenPasses(ctx, func(context.Context) {})
	}
}

// HelmReport is empty on a standby.
func (a *App) HelmReport() helm.Report {
	if s := a.session.Load(); s != nil && s.opened.Releases != nil {
		return s.opened.Releases.Report()
	}
	return helm.Report{}
}

// recordHelm leaves the storing to the next pass, so that a burst of releases costs few writes.
func (s *session) recordHelm(news helm.News) {
	if news.Repair == nil && news.Action == "" {
		return
	}
	record := helmRecord(news)
	s.writer.addJob(func(context.Context) { s.opened.Note(record) })
}

func helmRecord(news helm.News) status.Record {
	report := status.NewSync()
	if news.Repair != nil {
		report.Changes = []status.Change{*news.Repair}
		*report.Counts.Of(news.Repair.Action) = 1
		return status.NewRecord(status.RepairRecord, "", report)
	}
	report.Started, report.Seconds = report.Started.Add(-news.Took), news.Took.Seconds()
	if news.Cause != "" {
		report.Problems = []object.Problem{{Severity: object.Error, ID: news.Subject.ID.String(), Message: news.Cause}}
	}
	record, outcome := status.NewRecord(status.HelmRecord, "", report), "failed"
	if news.Succeeded {
		outcome = "succeeded"
	}
	record.Detail = fmt.Sprintf("%s: %s of release %s %s", news.Subject.ID, news.Action, news.Release, outcome)
	if news.Found != "" {
		record.Detail += "; " + news.Found
	}
	return record
}

func (s *session) announceHelm(news helm.News) {
	a := s.app
	a.publish(News{Helm: &news})
	s.recordHelm(news)
	log := func(level slog.Level, message string, pairs ...string) {
		attrs := nonEmptyAttrs("object", news.Subject.String(), "release", news.Release.String())
		a.log.LogAttrs(context.Background(), level, message, append(attrs, nonEmptyAttrs(pairs...)...)...)
	}
	event := kube.Event{Subject: news.Subject.ID, Version: news.Subject.Version, UID: news.Subject.UID}
	switch {
	case news.Repair != nil:
		logChange(a.log, *news.Repair)
		a.controller.metrics.changed(*news.Repair)
		a.recordChange(*news.Repair)
	case news.Note != "":
		log(slog.LevelInfo, news.Note)
	case news.Failure != "":
		log(slog.LevelError, "not released", "error", news.Failure)
		event.Warning, event.Reason, event.Message = true, "FailedReleaseSync", news.Failure
		a.record(event)
	case news.Succeeded:
		log(slog.LevelInfo, "helm "+string(news.Action), "chart", news.Chart, "took",
			news.Took.Round(time.Millisecond).String())
		a.controller.HelmActed(news.Action, true, news.Took)
		event.Reason, event.Message = "ReleaseSynced", string(news.Action)+" of "+news.Release.String()+" succeeded"
		if news.Action != helm.Uninstall {
			a.record(event)
		}
	default:
		a.controller.HelmActed(news.Action, false, news.Took)
	}
}

// HelmActed counts one of Helm's actions.
func (c *Controller) HelmActed(action helm.Action, succeeded bool, took time.Duration) {
	result := "failure"
	if succeeded {
		result = "success"
	}
	c.metrics.helmActions.WithLabelValues(string(action), result).Observe(took.Seconds())
}

// addReleases lists each trouble once: a release that has a problem is not also among the unhealthy.
func (s *session) addReleases(out *status.Source) {
	if s.opened.Releases == nil {
		return
	}
	report, latest := s.opened.Releases.Report(), s.opened.Latest()
	out.HelmReleases = report.Releases
	out.Drift = append(slices.Clip(out.Drift), report.Drift...)
	out.Skipped = append(slices.Clip(out.Skipped), report.Skipped...)
	out.Waiting = slices.Clip(out.Waiting)
	out.Held = append(slices.Clip(out.Held), report.Held...)
	origins, failed := map[string]object.Origin{}, map[string]bool{}
	for _, r := range report.Releases {
		if latest != nil && latest.Desired.Get(r.Object) != nil {
			origins[r.ID] = latest.Desired.Get(r.Object).Origin
		} else if r.Health.Condition == object.Progressing || r.Health.Condition == object.Failing {
			out.Unhealthy = append(out.Unhealthy, status.Rollout{ID: r.ID, Health: r.Health})
		}
		if r.Waiting != "" {
			out.Waiting = append(out.Waiting, status.Change{
				ID: r.ID, Origin: origins[r.ID], Action: status.Waiting, Detail: "is not acted on: " + r.Waiting,
			})
		}
	}
	for _, problem := range report.Problems {
		problem.Origin = origins[problem.ID]
		if problem.Severity == object.Error {
			failed[problem.ID] = true
		}
		out.Problems = append(out.Problems, problem)
	}
	out.Unhealthy = slices.DeleteFunc(out.Unhealthy, func(r status.Rollout) bool { return failed[r.ID] })
}
