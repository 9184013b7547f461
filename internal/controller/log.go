package controller

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// nonEmptyAttrs keeps the pairs that have a value.
func nonEmptyAttrs(pairs ...string) []slog.Attr {
	var attrs []slog.Attr
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			attrs = append(attrs, slog.String(pairs[i], pairs[i+1]))
		}
	}
	return attrs
}

func logProblem(log *slog.Logger, p object.Problem) {
	level := slog.LevelInfo
	switch p.Severity {
	case object.Error:
		level = slog.LevelError
	case object.Warning:
		level = slog.LevelWarn
	}
	log.LogAttrs(context.Background(), level, p.Message,
		nonEmptyAttrs("file", p.Origin.String(), "object", p.ID, "hint", p.Hint)...)
}

func logChange(log *slog.Logger, c status.Change) {
	message := string(c.Action)
	if c.Repair {
		message = "repaired"
	}
	log.LogAttrs(context.Background(), slog.LevelInfo, message, nonEmptyAttrs("object", c.ID, "detail", c.Detail)...)
}

func logSync(log *slog.Logger, report status.Sync) {
	attrs := nonEmptyAttrs("commit", report.Revision.Short())
	for _, action := range status.Actions {
		if n := *report.Counts.Of(action); n > 0 {
			attrs = append(attrs, slog.Int(string(action), n))
		}
	}
	took := time.Duration(report.Seconds * float64(time.Second)).Round(time.Millisecond)
	attrs = append(attrs, slog.Int("errors", object.Errors(report.Problems)), slog.String("took", took.String()))
	log.LogAttrs(context.Background(), slog.LevelInfo, "synced", attrs...)
}

// logUpdate tells of the newest stage.
func logUpdate(log *slog.Logger, report status.ImageUpdate) {
	stage := report.Stages[len(report.Stages)-1]
	if stage.Name == status.Committed {
		for _, w := range report.Workloads {
			for _, update := range w.Updates {
				log.LogAttrs(context.Background(), slog.LevelInfo, "updated in git",
					nonEmptyAttrs("object", w.ID, "container", update.Container, "policy", update.Policy, "from",
						update.From, "to", update.To)...)
			}
		}
	}
	attrs := nonEmptyAttrs("commit", report.Revision.Short(), "kind", string(report.Kind), "by", report.By, "detail",
		stage.Detail)
	if stage.Verdict == status.Pass {
		log.LogAttrs(context.Background(), slog.LevelInfo, "release "+string(stage.Name), attrs...)
		return
	}
	level := map[status.Verdict]slog.Level{status.Warn: slog.LevelWarn, status.Fail: slog.LevelError}[stage.Verdict]
	log.LogAttrs(context.Background(), level, "release not "+string(stage.Name),
		append(attrs, nonEmptyAttrs("error", firstError(report))...)...)
}

func firstError(report status.ImageUpdate) string {
	if problem, failed := report.FirstError(); failed {
		return problem.String()
	}
	return ""
}

func logControls(log *slog.Logger, before, controls status.Controls) {
	for _, s := range controls.Suspensions {
		log.Warn(s.String())
	}
	if controls.Pin.Commit != "" {
		log.Warn(controls.Pin.String())
	} else if !controls.Any() && before.Any() {
		log.Info("resumed")
	}
	if controls.Freeze.InForce() {
		log.Warn(controls.Freeze.String())
	} else if before.Freeze.InForce() {
		log.Info("the freeze has ended")
	}
	if approval := controls.Approval; approval.Commit != "" && approval != before.Approval {
		log.Info(status.ControlChange{Approve: &approval}.String(), "by", approval.By)
	}
	if override := controls.Override; override.Commit != "" && override != before.Override {
		log.Warn(status.ControlChange{Override: &override}.String(), "by", override.By)
	}
}

// loggedProblems is what has been logged and still holds, so that each thing is logged once and not once a pass.
type loggedProblems map[object.Problem]bool

// news logs what is outstanding and was not after the last pass, and returns it.
func (t *loggedProblems) news(log *slog.Logger, now status.Outstanding) []object.Problem {
	all := append([]object.Problem(nil), now.Problems...)
	for _, hold := range now.Held {
		problem := object.Problem{ID: hold.ID, Message: "deletion held: " + hold.Detail}
		if !hold.Passing {
			problem.Severity = object.Warning
		}
		all = append(all, problem)
	}
	for _, drift := range now.Drift {
		all = append(all, object.Problem{Severity: object.Warning, ID: drift.ID, Message: "drift: " + drift.String()})
	}
	for _, w := range now.Waiting {
		all = append(all, object.Problem{Origin: w.Origin, ID: w.ID, Message: "waiting: it " + w.Detail})
	}
	var news []object.Problem
	next := make(loggedProblems, len(all))
	for _, problem := range all {
		next[problem] = true
		if !(*t)[problem] {
			logProblem(log, problem)
			news = append(news, problem)
		}
	}
	*t = next
	return news
}

// logWatches tells of each watch that stalls or fails, until ctx ends. Helm is set if they are those of releases.
func logWatches(ctx context.Context, log *slog.Logger, watches func() []kube.WatchStatus, helm bool) {
	last := map[string]status.Watch{}
	for pace.Sleep(ctx, time.Second) {
		now := map[string]status.Watch{}
		for _, w := range describeWatches(nil, watches(), helm) {
			now[w.String()] = w
			switch old := last[w.String()]; {
			case w.Stalls > old.Stalls:
				log.Warn("a watch went silent, and was opened again", "kind", w.String())
			case w.Error != "" && old.Error == "":
				log.Warn("cannot watch", "kind", w.String(), "error", w.Error)
			case w.Error == "" && old.Error != "":
				log.Info("watching again", "kind", w.String())
			}
		}
		last = now
	}
}
