package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/status"
)

func statusCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	var exitCode bool
	command := &cobra.Command{
		Use: "status", Short: "Show what is fetched, applied and healthy, and every problem", Args: takes(cobra.NoArgs),
		Long: "Show what is fetched, applied and healthy, how old that knowledge is, and every problem.\n" +
			"It exits 0 if the daemon answers, whatever it reports. " +
			"With --exit-code, it exits 0 only if the cluster equals\n" +
			"git and is healthy, 1 if not, and 2 if that is not known.",
		RunE: func(command *cobra.Command, _ []string) error {
			if exitCode {
				command.Annotations = map[string]string{errorsExit2: "true"}
			}
			client, err := flags.client(command.Context())
			if err != nil {
				return err
			}
			s, err := client.Status(command.Context())
			if err != nil {
				return err
			}
			ui.print(s, func() { ui.out.status(s, flags.pruneAdvice()) })
			if !exitCode {
				return nil
			}
			return exitOf(s)
		},
	}
	command.Flags().BoolVar(&exitCode, "exit-code", false,
		"exit 1 unless all is applied and healthy, and 2 if that is not known")
	flags.bind(command)
	ui.bind(command)
	return command
}

func exitOf(report status.Source) error {
	// An app that is stopped does not lead, and is known not to be kept equal to git.
	if !report.Leading && report.App == "" {
		return exit(2)
	}
	return failIf(!report.Settled())
}

func (s *screen) field(name string, style style, text string) {
	const width = 10
	text = strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", width))
	s.write(s.paint(faint, fmt.Sprintf("%-*s ", width-1, name)) + s.paint(style, text) + "\n")
}

func (s *screen) status(src status.Source, prune string) {
	s.field("Source", bold, src.Owner.String())
	s.unreachable(src)
	if src.Apps != nil && src.App == "" {
		s.fleet(src)
	} else {
		s.app(src)
	}
	outstanding := len(src.Problems) + len(src.Waiting) + len(src.Skipped) + len(src.Held) + len(src.Drift) + len(src.Pending)
	if outstanding+len(src.Unhealthy) > 0 {
		s.write("\n")
	}
	s.outstanding(src.Outstanding, prune)
	showFirst(s, src.Unhealthy, "more not healthy", s.rollout)
}

func (s *screen) app(src status.Source) {
	if src.App != "" {
		s.field("App", bold, src.App)
		s.field("Ready", styleOf(src.Apps[0]), withDetail(src.Apps[0].Ready, src.Apps[0].Message))
	}
	place := []string{src.Repo, src.Ref, "path " + strings.Join(src.Paths, ", ")}
	s.field("Repo", plain, strings.Join(slices.DeleteFunc(place, func(part string) bool { return part == "" }), ", "))
	if src.Leading {
		s.field("Fetched", plain, reached(src.Fetched, src.Now))
	}
	if src.Synced.Commit != src.Applied.Commit {
		s.field("Tried", yellow, reached(src.Synced, src.Now))
	}
	s.field("Applied", plain, reached(src.Applied, src.Now))
	s.controls(src.Controls)
	if src.Promotion != nil {
		s.promotion(*src.Promotion, src.Now)
	}
	for _, step := range src.Running {
		s.field("Running", cyan, step.String())
	}
	if src.Leading && src.Synced.Commit != "" {
		s.totals(src)
	}
}

// totals shows the counts that one app and a whole fleet both have.
func (s *screen) totals(src status.Source) {
	o := src.Objects
	s.field("Objects", plain, tallies(
		tally{o.Applied, "applied"}, tally{o.Skipped, "skipped"}, tally{o.Waiting, "waiting"}, tally{o.Failed, "failed"},
	))
	s.field("Health", plain, healthTallies(src.Health))
	if src.HelmReleases != nil {
		var releases status.HealthCounts
		for _, r := range src.HelmReleases {
			releases.Add(r.Health.Condition)
		}
		s.field("Helm", plain, healthTallies(releases))
	}
	s.automation(src.Automation, src.Now)
	s.promotions(src.Automation.Promotions)
	s.watches(src)
}

func (s *screen) watches(src status.Source) {
	if len(src.Watches) == 0 {
		return
	}
	oldest := slices.MinFunc(src.Watches, func(a, b status.Watch) int { return a.Heard.Compare(b.Heard) })
	text := "all heard from in the last " + span(src.Now.Sub(oldest.Heard)+time.Second)
	if oldest.Heard.IsZero() {
		text = oldest.String() + " not heard from yet"
	}
	stalls := 0
	for _, w := range src.Watches {
		stalls += w.Stalls
	}
	if stalls > 0 {
		text += "; " + count(stalls, "stall")
	}
	s.field("Watches", plain, number(len(src.Watches))+", "+text)
}

func (s *screen) automation(a status.Automation, now time.Time) {
	if a.Workloads == 0 {
		return
	}
	if a.Off != "" {
		s.field("Images", yellow, count(a.Workloads, "workload")+" marked as automated, but "+a.Off)
		return
	}
	s.field("Images", plain, tallies(tally{a.Workloads, "automated"}, tally{a.InReview, "waiting for review"}))
	for _, r := range a.Registries {
		text, style := count(r.Images, "image")+", all scanned in the last "+span(now.Sub(r.Scanned)+time.Second), plain
		if r.Scanned.IsZero() {
			text = count(r.Images, "image") + ", not all scanned yet"
		}
		if r.Failing > 0 {
			text, style = text+"; "+number(r.Failing)+" failing", red
		}
		s.field("Registry", style, r.Host+": "+text)
	}
}

func (s *screen) controls(controls status.Controls) {
	for _, suspension := range controls.Suspensions {
		s.field("Control", yellow, suspension.String())
	}
	if controls.Pin.Commit != "" {
		s.field("Control", yellow, controls.Pin.String())
	}
	if controls.Freeze.InForce() {
		s.field("Control", yellow, controls.Freeze.String())
	}
}

func (s *screen) promotion(p status.TagPromotion, now time.Time) {
	text := p.Tag
	if p.Promoted.Commit != "" {
		text += " is at " + p.Promoted.Short()
	}
	switch {
	case p.Waiting != "":
		text += "; it stays, since " + p.Waiting
	case p.Next.Commit != "":
		text += fmt.Sprintf("; it moves to %s in %s, if that stays healthy", p.Next.Short(), span(p.Next.At.Sub(now)))
	}
	s.field("Tag", plain, text)
}

func reached(r status.Reached, now time.Time) string {
	if r.At.IsZero() {
		return "nothing yet"
	}
	return strings.TrimSpace(fmt.Sprintf("%s  %s ago  %s", r.Short(), span(now.Sub(r.At)), r.Subject))
}

type tally struct {
	n    int
	word string
}

func healthTallies(h status.HealthCounts) string {
	return tallies(tally{h.Healthy, "healthy"}, tally{h.Progressing, "progressing"}, tally{h.Failed, "failed"},
		tally{h.Unknown, "unknown"})
}

// tallies joins the counts that are not zero. The first is always given.
func tallies(all ...tally) string {
	var parts []string
	for i, t := range all {
		if t.n > 0 || i == 0 {
			parts = append(parts, number(t.n)+" "+t.word)
		}
	}
	return strings.Join(parts, ", ")
}

// unreachable warns that the rest of a status is old.
func (s *screen) unreachable(src status.Source) {
	if lost := src.Unreachable; lost != nil {
		s.field("Cluster", red, "cannot be reached; what follows is as of "+span(src.Now.Sub(lost.Since))+" ago")
	}
}
