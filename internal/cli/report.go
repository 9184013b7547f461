package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// listed is how many of a kind of thing are shown before the rest are counted. JSON has them all.
const listed = 20

func markOf(p object.Problem) (string, style) {
	switch p.Severity {
	case object.Warning:
		return "!", yellow
	case object.NotShown:
		return "?", cyan
	default:
		return "✗", red
	}
}

func messageOf(p object.Problem) string {
	if p.Severity == object.NotShown {
		return "not shown: " + p.Message
	}
	return p.Message
}

func (s *screen) problem(p object.Problem) {
	mark, style := markOf(p)
	p.Message = messageOf(p)
	first, rest, _ := strings.Cut(p.Message, "\n")
	if p.Where() == "" {
		s.line(style, "%s %s", mark, first)
		s.indented(plain, rest)
	} else {
		s.line(style, "%s %s", mark, p.Where())
		s.indented(plain, p.Message)
	}
	s.indented(faint, p.Hint)
}

// problems shows every error. A warning that many objects share is shown a few times.
func (s *screen) problems(problems []object.Problem) {
	const repeats = 3
	seen := map[string]int{}
	var repeated []object.Problem
	for _, p := range problems {
		if p.Severity == object.Warning {
			seen[p.Message]++
			if seen[p.Message] == repeats+1 {
				repeated = append(repeated, p)
			}
		}
		if p.Severity == object.Error || seen[p.Message] <= repeats {
			s.problem(p)
		}
	}
	for _, p := range repeated {
		noun := "more object"
		if p.App != "" && p.ID == "" {
			noun = "more app"
		}
		s.line(yellow, "! and %s: %s", count(seen[p.Message]-repeats, noun), p.Message)
	}
}

func changeMark(c status.Change) (string, style) {
	switch c.Action {
	case status.Created:
		return "+", green
	case status.Deleted, status.Abandoned:
		return "-", red
	default:
		return "~", yellow
	}
}

func (s *screen) change(c status.Change) {
	mark, style := changeMark(c)
	s.line(style, "%s %s%s %s", mark, inApp(c.App), c.ID, withDetail(string(c.Action), c.Detail))
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

func (s *screen) rollout(r status.Rollout) {
	name := inApp(r.App) + r.ID
	switch r.Condition {
	case object.Healthy:
		s.line(green, "✓ %s %s", name, r.Health)
	case object.Failing:
		s.line(red, "✗ %s %s", name, r.Health)
	default:
		s.line(plain, "… %s %s", name, r.Health)
	}
}

// showFirst shows the beginning of a list, and counts the rest.
func showFirst[T any](s *screen, things []T, noun string, show func(T)) {
	for _, thing := range things[:min(len(things), listed)] {
		show(thing)
	}
	if len(things) > listed {
		s.line(faint, "  and %s %s; -o json lists all", number(len(things)-listed), noun)
	}
}

// outstanding shows all that is left. Prune is the command that deals with holds.
func (s *screen) outstanding(o status.Outstanding, prune string) {
	s.problems(o.Problems)
	type inOneApp struct{ app, id string }
	explained := map[inOneApp]bool{}
	for _, p := range o.Problems {
		explained[inOneApp{p.App, p.ID}] = true
	}
	unexplained := func(changes []status.Change) []status.Change {
		return slices.DeleteFunc(slices.Clone(changes), func(c status.Change) bool { return explained[inOneApp{c.App, c.ID}] })
	}
	showFirst(s, o.Pending, "more commits waiting", func(p status.Pending) {
		if !slices.ContainsFunc(o.Problems, func(problem object.Problem) bool { return problem.Message == p.String() }) {
			s.line(yellow, "… %s%s", inApp(p.App), p)
			s.indented(faint, p.Hint())
		}
	})
	showFirst(s, unexplained(o.Waiting), "more waiting", func(c status.Change) {
		s.line(plain, "… %s%s is waiting: it %s", inApp(c.App), c.ID, c.Detail)
	})
	showFirst(s, unexplained(o.Skipped), "more skipped", func(c status.Change) {
		s.line(plain, "· %s%s skipped: %s", inApp(c.App), c.ID, c.Detail)
	})
	showFirst(s, o.Drift, "more with drift", func(d status.Drift) {
		s.line(yellow, "! %s%s has drifted: %s", inApp(d.App), d.ID, d)
	})
	if len(o.Held) == 0 {
		return
	}
	heading := "! " + count(len(o.Held), "deletion") + " held. " + holdAdvice(o.Held, prune)
	s.line(yellow, "%s", strings.TrimSpace(heading))
	showFirst(s, status.DataFirst(o.Held), "more held", s.hold)
}

func (s *screen) hold(h status.Hold) {
	switch h.Data {
	case "":
		s.line(plain, "    %s%s: %s", inApp(h.App), h.ID, h.Detail)
	case h.Detail:
		s.line(red, "    %s%s: %s (data)", inApp(h.App), h.ID, h.Detail)
	default:
		s.line(red, "    %s%s: %s (data: %s)", inApp(h.App), h.ID, h.Detail, h.Data)
	}
}

// inApp goes before a line of a report that covers several apps.
func inApp(app string) string {
	if app == "" {
		return ""
	}
	return "[" + app + "] "
}

// holdAdvice does not urge anyone to confirm what is held only until a mistake is put right.
func holdAdvice(holds []status.Hold, prune string) string {
	holds = slices.DeleteFunc(slices.Clone(holds), func(h status.Hold) bool { return h.Blocked })
	if prune == "" || len(holds) == 0 {
		return ""
	}
	lasting := slices.DeleteFunc(holds, func(h status.Hold) bool { return h.Passing })
	all := func(fits func(ledger.Reason) bool) bool {
		return !slices.ContainsFunc(lasting, func(h status.Hold) bool { return !fits(ledger.Reason(h.Reason)) })
	}
	switch {
	case len(lasting) == 0:
		return "No action is needed, unless the cause lasts."
	case all(func(r ledger.Reason) bool { return r == ledger.PruningOff }):
		return "Use --prune, or confirm with: " + prune
	case all(func(r ledger.Reason) bool { return r.Stands() || r == ledger.ContentsHeld }):
		return "Confirm with: " + prune
	}
	return "Put the cause right, or review them with: " + prune + " --dry-run"
}

func countsText(counts status.Counts, dry bool) string {
	planned := map[status.Action]string{
		status.Created:    "to create",
		status.Configured: "to change",
		status.Deleted:    "to delete",
		status.Abandoned:  "to release",
	}
	var parts []string
	for _, action := range status.Actions {
		word := string(action)
		if dry {
			word = cmp.Or(planned[action], word)
		}
		if n := *counts.Of(action); n > 0 {
			parts = append(parts, number(n)+" "+word)
		}
	}
	return strings.Join(parts, ", ")
}

func (s *screen) summary(report status.Sync) {
	text, style := countsText(report.Counts, report.DryRun), bold
	others := object.Errors(report.Problems) - report.Counts.Failed
	if others > 0 && text == "" && report.Revision.Commit == "" {
		return // the errors say it all
	}
	if others > 0 {
		text = strings.TrimPrefix(text+", "+count(others, "error"), ", ")
	}
	text = cmp.Or(text, "no objects")
	if report.Revision.Commit != "" {
		text = report.Revision.Short() + ": " + text
	}
	if !report.DryRun {
		text += fmt.Sprintf(" in %.1fs", report.Seconds)
	}
	if report.Failed() {
		style += ";" + red
	}
	s.line(style, "%s", text)
}

// observer shows a sync as it goes. Failures wait for the report, where they stand together.
func (u *ui) observer(event status.Event) {
	switch {
	case event.Step != nil:
		u.progress.set(*event.Step)
	case u.json():
	case event.Change != nil && event.Change.Action.Changes():
		u.progress.above(func() { u.out.change(*event.Change) })
	case event.Rollout != nil:
		u.progress.above(func() { u.out.rollout(*event.Rollout) })
	}
}

// conclude shows how a sync ended. Prune is the command that deals with its holds.
func (u *ui) conclude(report status.Sync, prune string) error {
	u.progress.clear()
	u.print(report, func() {
		u.out.outstanding(report.Outstanding, prune)
		u.out.summary(report)
	})
	return failIf(report.Failed())
}

// retryWarner prints the error of a loop that tries again, but not the same error twice in a row.
type retryWarner struct {
	screen *screen
	last   string
}

// note takes the outcome of each try, which is nil for a success.
func (w *retryWarner) note(err error) {
	if err == nil {
		w.last = ""
		return
	}
	if text := app.Problem(err).Message; text != w.last {
		w.last = text
		w.screen.line(yellow, "! %s; trying again", text)
	}
}
