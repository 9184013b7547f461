package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/status"
)

func explainCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	var ids idFlags
	command := &cobra.Command{
		Use: "explain ID", Short: "Show an object's file, last change and health, and why it waits or fails",
		Args:    takes(cobra.ExactArgs(1)),
		Example: "  weir explain shop:deployment/web",
		RunE: func(command *cobra.Command, args []string) error {
			patterns, err := ids.patterns(args)
			if err != nil {
				return err
			}
			client, err := flags.client(command.Context())
			if err != nil {
				return err
			}
			e, err := client.Explain(command.Context(), patterns[0])
			if err != nil {
				return err
			}
			ui.print(e, func() { ui.out.explanation(e) })
			return nil
		},
	}
	ids.bind(command, flags.completeIDs)
	flags.bind(command)
	ui.bind(command)
	return command
}

func (s *screen) explanation(e status.Explanation) {
	s.field("Object", bold, e.ID)
	if e.App != "" {
		s.field("App", plain, e.App)
	}
	switch {
	case e.Unit == "": // a HelmRelease that is not in git
	case e.File == "":
		s.field("File", plain, "none now; it was in "+e.Unit)
	case e.File != e.Unit:
		s.field("File", plain, e.Origin.String()+", through "+e.Unit)
	default:
		s.field("File", plain, e.Origin.String())
	}
	if e.State == string(status.Failed) {
		e.Detail = "" // it is among the problems
	}
	if r := e.HelmRelease; r != nil {
		s.field("Release", plain, strings.TrimSpace(fmt.Sprintf("%s/%s  %s  %s", r.Namespace, r.Release, r.Chart, r.Phase)))
	}
	if e.FromChartOf != "" {
		s.field("Chart", plain, "it comes from the chart of "+e.FromChartOf)
	}
	s.field("State", plain, withDetail(e.State, e.Detail))
	if e.FromChartOf == "" {
		s.lastApplied(e)
	}
	if !e.LastRepaired.IsZero() {
		s.field("Repaired", plain, span(time.Since(e.LastRepaired))+" ago")
	}
	if c := e.LastChange; c != nil {
		s.field("Change", plain, withDetail(string(c.Action), c.Detail))
	}
	s.field("Health", plain, e.Health.String())
	if len(e.DependsOn) > 0 {
		s.field("Needs", plain, strings.Join(e.DependsOn, ", "))
	}
	s.outstanding(status.Outstanding{Problems: e.Problems, Drift: e.Drift}, "")
}

// lastApplied names no one author for a sync that brought several commits, since any of them may have made the change.
func (s *screen) lastApplied(e status.Explanation) {
	e.LastApplied.Subject = authored(e.LastApplied.Revision)
	var lines []string
	for _, commit := range e.Commits {
		lines = append(lines, commit.Short()+"  "+authored(commit))
	}
	if len(lines) > 0 {
		total := count(len(lines)+e.MoreCommits, "commit")
		e.LastApplied.Subject = "one of " + total + " that came together:\n" + strings.Join(lines, "\n")
	}
	s.field("Applied", plain, reached(e.LastApplied, time.Now()))
}
