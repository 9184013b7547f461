package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

func diffCommand(ui *ui) *cobra.Command {
	var flags sourceFlags
	var charts helmFlags
	var base, dockerConfig string
	command := &cobra.Command{
		Use: "diff [PATH...]", Short: "Show what apply would create, change and prune",
		Long: `Show what apply would create, change and prune, from the server's dry run.
With --name, what has left git is shown as pruned, unless --prune=false.
With --base, compare two renders instead, with no cluster.
The exit status is 0 for no differences, 1 for some, and 2 for trouble.`,
		Example:     "  weir diff --name prod clusters/prod\n  weir diff --base origin/main clusters/prod",
		Annotations: map[string]string{troubleCode: "true"},
		RunE: func(command *cobra.Command, args []string) error {
			if base != "" && flags.cluster.name != "" {
				return misuse(command, errors.New("--base compares two renders, and has no use for --name"))
			}
			if !command.Flags().Changed("prune") {
				flags.policy.Prune = flags.cluster.name != "" && !flags.flux.Mode
			}
			if !command.Flags().Changed("helm") {
				charts.on = !flags.flux.Mode
			}
			if err := charts.check(command); err != nil {
				return misuse(command, err)
			}
			s, err := flags.open(command, args, base != "")
			if err != nil {
				return err
			}
			defer s.Source.Close()
			if base != "" {
				return ui.showDiff(compare(command.Context(), s, base))
			}
			location, _ := flags.input.location(args) // It was checked when the source was opened.
			s.Helm = charts.config(location.Location, registry.Config{
				RPS:          defaultRPS,
				Timeout:      defaultRegistryTimeout,
				UserAgent:    userAgent(),
				DockerConfig: dockerConfig,
			})
			return ui.showDiff(s.Diff(command.Context(), status.Observer(ui.observer).Steps))
		},
	}
	command.Flags().StringVar(&base, "base", "", "compare with the render at this `revision`, and not with a cluster")
	ui.bind(command)
	flags.bind(command, "source whose ledger says what would be pruned")
	charts.bind(command, true,
		"also show the changes to what the chart of each HelmRelease renders; off with --flux-v1 and --base")
	bindDockerConfig(command, &dockerConfig)
	return command
}

func compare(ctx context.Context, s *app.Spec, revision string) (status.Sync, error) {
	head, err := renderHead(ctx, s)
	if err != nil {
		return status.Sync{}, err
	}
	base, err := s.RenderBase(ctx, revision)
	if err != nil {
		return status.Sync{}, err
	}
	return app.Compare(ctx, base, head, s.DefaultNamespace), nil
}

// showDiff keeps standard output to the diff itself.
func (u *ui) showDiff(report status.Sync, err error) error {
	u.progress.clear()
	if err != nil {
		report = status.Failure(app.Problem(err))
	}
	if u.json() {
		writeJSON(u.out, report)
	} else {
		for _, change := range report.Changes {
			u.out.diff(change.Diff)
			if change.Detail != "" {
				u.err.line(faint, "· %s: %s", change.ID, change.Detail)
			}
		}
		u.err.outstanding(report.Outstanding, "")
		u.err.summary(report)
	}
	if report.Failed() {
		return exit(2)
	}
	return failIf(report.Counts.Created+report.Counts.Configured+report.Counts.Deleted > 0)
}

func (s *screen) diff(text string) {
	var b strings.Builder
	for line := range strings.Lines(text) {
		style := map[byte]style{'+': green, '-': red, '@': cyan}[line[0]]
		if strings.HasPrefix(line, "--- ") || strings.HasPrefix(line, "+++ ") {
			style = bold
		}
		b.WriteString(s.paint(style, strings.TrimSuffix(line, "\n")) + "\n")
	}
	s.write(b.String())
}
