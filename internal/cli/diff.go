package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/status"
)

func diffCommand(ui *ui) *cobra.Command {
	var flags reviewFlags
	var output reportFlags
	command := &cobra.Command{
		Use: "diff [PATH...]", Short: "Show what apply would create, change and prune",
		Long: `Show what apply would create, change and prune, from the server's dry run.
With --name, what has left git is shown as pruned, unless --prune=false.
With --base, compare two renders instead, charts too, with no cluster.
The exit status is 0 for no differences, 1 for some, and 2 for trouble.`,
		Example: "  weir diff --name prod clusters/prod\n  weir diff --base origin/main clusters/prod\n" +
			"  weir diff --base origin/main --flux-v2 clusters/prod -o markdown",
		Annotations: map[string]string{errorsExit2: "true", jsonShape: reviewShape},
		RunE: func(command *cobra.Command, args []string) error {
			report, err := flags.diff(command, args, ui)
			if err != nil {
				return err
			}
			output.write(report, func() { ui.showDiff(report, flags.config.Base != "") })
			if report.Failed() {
				return exit(2)
			}
			return failIf(report.Changed())
		},
	}
	command.Flags().SortFlags = false
	command.Flags().StringVar(&flags.config.Base, "base", "",
		"compare with the render at this `revision`, and not with a cluster")
	output.bind(command, ui)
	flags.source.bind(command, "source whose ledger says what would be pruned")
	flags.bind(command, "also show the changes to what the chart of each HelmRelease renders; off with --flux-v1 and no --base")
	return command
}

// diff gives an error only if the source cannot be opened. A later one is in the report.
func (f *reviewFlags) diff(command *cobra.Command, args []string, ui *ui) (review.Report, error) {
	if f.config.Base != "" {
		return f.diffWithBase(command, args)
	}
	return f.diffWithCluster(command, args, ui)
}

func (f *reviewFlags) diffWithBase(command *cobra.Command, args []string) (report review.Report, err error) {
	if f.source.cluster.name != "" {
		return report, misuse(command, errors.New("--base compares two renders, and has no use for --name"))
	}
	err = f.run(command, args, func(r *review.Review) error {
		report = r.Diff(command.Context())
		return context.Cause(command.Context())
	})
	if err != nil && f.opened {
		return failedReport(err), nil
	}
	return report, err
}

func (f *reviewFlags) diffWithCluster(command *cobra.Command, args []string, ui *ui) (report review.Report, err error) {
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			err = fmt.Errorf("--%s needs --base", flag.Name)
		}
	})
	if !command.Flags().Changed("prune") {
		f.source.policy.Prune = f.source.cluster.name != "" && !f.source.flux.Mode
	}
	if !command.Flags().Changed("helm") {
		f.charts.on = !f.source.flux.Mode
	}
	if err := errors.Join(err, f.charts.check(command)); err != nil {
		return report, misuse(command, err)
	}
	s, err := f.source.open(command, args, false)
	if err != nil {
		return report, err
	}
	defer s.Source.Close()
	s.Helm = f.helmConfig(f.charts)
	result, err := s.Diff(command.Context(), status.Observer(ui.observer).Steps)
	if err != nil {
		return failedReport(err), nil
	}
	return review.Report{Sync: result, NotShown: []object.Problem{}}, nil
}

// showDiff keeps standard output to the diff itself.
func (u *ui) showDiff(report review.Report, withBase bool) {
	for _, change := range report.Changes {
		u.out.diff(change.Diff)
		if change.Detail != "" {
			u.err.line(faint, "· %s: %s", change.ID, change.Detail)
		}
	}
	u.err.notShown(report.NotShown)
	u.err.outstanding(report.Outstanding, "")
	if withBase && len(report.NotShown)+report.SameReleases > 0 {
		u.err.reviewSummary(report, true)
	} else {
		u.err.summary(report.Sync)
	}
}

// diffStyles go by the first character of a line.
var diffStyles = map[byte]style{'+': green, '-': red, '@': cyan}

func (s *screen) diff(text string) {
	var b strings.Builder
	for line := range strings.Lines(text) {
		style := diffStyles[line[0]]
		if strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ") {
			style = bold
		}
		b.WriteString(s.paint(style, strings.TrimSuffix(line, "\n")) + "\n")
	}
	s.write(b.String())
}
