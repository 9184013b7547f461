package daemon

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
func newReleases(t *session) *helm.Controller {
	d, s := t.daemon, t.daemon.source
	if s.Helm == nil {
		return nil
	}
	config := *s.Helm
	t.commit.Store(new(""))
	config.Charts.Home = func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error) {
		return s.Repo.ChartTree(ctx, remote, ref, *t.commit.Load())
	}
	controller := helm.New(config, helm.Host{
		Config: s.Config, Client: s.Client, PollInterval: d.PollInterval, SyncInterval: d.SyncInterval,
		Guard: t.app, SecretPaths: t.app.SecretPaths, Wanted: t.app.Engine.Wanted, Behind: t.behind,
		Publish: t.announceHelm, Deployed: t.retryUnserved,
		Reconciled: t.app.Engine.ReleaseChanged, NewOwner: t.app.Engine.NewOwner, HoldOf: t.app.Engine.HoldOf,
	})
	t.app.Engine.FollowReleases(controller)
	t.app.Engine.AskCharts(controller.ClaimOn)
	return controller
}

// offerCommit lets the charts in the source's repo move to the commit of a pass, once that is over.
func (t *session) offerCommit(commit string) (applied func()) {
	if t.app.Releases == nil {
		return func() {}
	} else if *t.commit.Load() == commit {
		return t.app.Releases.Passed
	}
	done := t.app.Releases.Commit(func() { t.commit.Store(&commit) })
	return func() {
		t.app.Releases.Passed()
		done()
	}
}

func (t *session) behind(ids []object.ID, chartRevision string) (why string, doomed bool) {
	latest, ownChart := t.app.Latest(), chartRevision == *t.commit.Load()
	switch {
	case ownChart && (latest == nil || latest.Revision.Commit != chartRevision):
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

// explainRelease adds what Helm has of a HelmRelease, and names the one that an object comes from.
func (t *session) explainRelease(e *status.Explanation, pattern object.Pattern, err error) error {
	if t.app.Releases == nil {
		return err
	}
	for _, r := range t.app.Releases.Report().Releases {
		if pattern.Matches(r.Object) && (err != nil || r.ID == e.ID) {
			e.HelmRelease = &r
			if err != nil {
				e.ID, e.State, e.Health = r.ID, "not in git", r.Health
			}
			return nil
		}
	}
	if holder := t.app.Releases.HolderOf(pattern); err != nil && holder != "" {
		return &object.HintedError{
			Err:  fmt.Errorf("%s comes from the chart of %s", pattern, holder),
			Hint: "See: weir explain " + holder,
		}
	}
	return err
}

// retryUnserved makes a pass if a release may have brought a kind that git needs.
func (t *session) retryUnserved(ctx context.Context) {
	if latest := t.app.Latest(); latest != nil && !latest.Unserved() {
		return
	}
	t.writer.add(true, func(a *pendingWork) { a.retry = engine.RetryQuick })
	for range 2 { // a pass follows each job, so the second runs after it
		_ = t.writer.runBetweenPasses(ctx, func(context.Context) {})
	}
}

// HelmReport is empty on a standby.
func (d *Daemon) HelmReport() helm.Report {
	if t := d.session.Load(); t != nil && t.app.Releases != nil {
		return t.app.Releases.Report()
	}
	return helm.Report{}
}

// recordHelm leaves the storing to the next pass, so that a burst of releases costs few writes.
func (t *session) recordHelm(news helm.News) {
	if news.Repair == nil && news.Action == "" {
		return
	}
	record := helmRecord(news)
	t.writer.add(false, func(a *pendingWork) { a.jobs = append(a.jobs, func(context.Context) { t.app.Note(record) }) })
}

func helmRecord(news helm.News) status.Record {
	report := status.NewSync()
	if news.Repair != nil {
		report.Changes, *report.Counts.Of(news.Repair.Action) = []status.Change{*news.Repair}, 1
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

func (t *session) announceHelm(news helm.News) {
	d := t.daemon
	d.publish(News{Helm: &news})
	t.recordHelm(news)
	log := func(level slog.Level, message string, pairs ...string) {
		d.Log.LogAttrs(context.Background(), level, message,
			nonEmptyAttrs(append([]string{"object", news.Subject.String(), "release", news.Release.String()},
				pairs...)...)...)
	}
	event := kube.Event{Subject: news.Subject.ID, Version: news.Subject.Version, UID: news.Subject.UID}
	switch {
	case news.Repair != nil:
		logChange(d.Log, *news.Repair)
		d.metrics.changed(*news.Repair)
		d.events.changed(*news.Repair)
	case news.Note != "":
		log(slog.LevelInfo, news.Note)
	case news.Failure != "":
		log(slog.LevelError, "not released", "error", news.Failure)
		event.Warning, event.Reason, event.Message = true, "FailedReleaseSync", news.Failure
		d.events.add(event)
	case news.Succeeded:
		log(slog.LevelInfo, "helm "+string(news.Action), "chart", news.Chart, "took",
			news.Took.Round(time.Millisecond).String())
		d.metrics.helmActions.WithLabelValues(string(news.Action), "success").Observe(news.Took.Seconds())
		event.Reason, event.Message = "ReleaseSynced", string(news.Action)+" of "+news.Release.String()+" succeeded"
		if news.Action != helm.Uninstall {
			d.events.add(event)
		}
	default:
		d.metrics.helmActions.WithLabelValues(string(news.Action), "failure").Observe(news.Took.Seconds())
	}
}

// addReleases lists each trouble once: a release that has a problem is not also among the unhealthy.
func (t *session) addReleases(s *status.Source) {
	if t.app.Releases == nil {
		return
	}
	report, latest := t.app.Releases.Report(), t.app.Latest()
	s.HelmReleases = report.Releases
	s.Drift = append(slices.Clip(s.Drift), report.Drift...)
	s.Waiting = slices.Clip(s.Waiting)
	s.Held = append(slices.Clip(s.Held), report.Held...)
	origins, failed := map[string]object.Origin{}, map[string]bool{}
	for _, r := range report.Releases {
		if latest != nil && latest.Desired.Get(r.Object) != nil {
			origins[r.ID] = latest.Desired.Get(r.Object).Origin
		} else if r.Health.Condition == object.Progressing || r.Health.Condition == object.Failing {
			s.Unhealthy = append(s.Unhealthy, status.Rollout{ID: r.ID, Health: r.Health})
		}
		if r.Waiting != "" {
			s.Waiting = append(s.Waiting, status.Change{
				ID: r.ID, Origin: origins[r.ID], Action: status.Waiting, Detail: "is not acted on: " + r.Waiting,
			})
		}
	}
	for _, problem := range report.Problems {
		problem.Origin, failed[problem.ID] = origins[problem.ID], failed[problem.ID] || problem.Severity == object.Error
		s.Problems = append(s.Problems, problem)
	}
	s.Unhealthy = slices.DeleteFunc(s.Unhealthy, func(r status.Rollout) bool { return failed[r.ID] })
}
