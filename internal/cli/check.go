package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/status"
)

func checkCommand(ui *ui) *cobra.Command {
	var flags reviewFlags
	var output reportFlags
	var strict bool
	command := &cobra.Command{
		Use: "check [PATH...]", Short: "Validate all that would be deployed, with no cluster",
		Long: `Validate the objects, those of charts too, with file and line: against the schemas of Kubernetes
and of the CRDs among them, and for removed APIs, duplicates and dependency cycles.
It needs no cluster, and is safe to run on anyone's pull request. Any error makes it exit 1.
With --base it also shows what changes, and renders only the charts that may.`,
		Example: "  weir check clusters/prod\n  weir check --flux-v2 clusters/prod --base origin/main -o markdown",
		RunE: func(command *cobra.Command, args []string) error {
			var report review.Report
			err := flags.run(command, args, func(r *review.Review) error {
				report = r.Check(command.Context(), policyProblems)
				return context.Cause(command.Context())
			})
			if err != nil {
				report = failedReport(err)
			}
			output.write(report, func() { ui.out.checkReport(report, flags.config.Base != "") })
			return failIf(report.Failed() || strict && len(report.NotShown) > 0)
		},
	}
	command.Flags().SortFlags = false
	command.Flags().StringVar(&flags.config.Base, "base", "", "also compare with the render at this `revision`")
	command.Flags().BoolVar(&strict, "strict", false, "fail if anything is not shown")
	output.bind(command, ui)
	flags.bindAlone(command)
	return command
}

func (s *screen) checkReport(report review.Report, compared bool) {
	showFirst(s, report.Changes, "more changes", func(c status.Change) {
		mark, style := changeMark(c)
		s.line(style, "%s", strings.TrimSpace(mark+" "+c.ID+" "+c.Detail))
	})
	s.notShown(report.NotShown)
	if report.Validation == nil {
		s.problems(report.Problems)
		return
	}
	kinds := report.Validation.Kinds
	showFirst(s, slices.Sorted(maps.Keys(kinds)), "more kinds with no schema", func(kind string) {
		s.line(faint, "· no schema for %s: %s", kind, count(kinds[kind], "object"))
	})
	s.problems(report.Problems)
	s.reviewSummary(report, compared)
}
