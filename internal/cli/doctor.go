package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

type doctorFlags struct {
	sourceFlags
	daemon daemonFlags
}

func doctorCommand(ui *ui) *cobra.Command {
	var flags doctorFlags
	command := &cobra.Command{
		Use: "doctor [PATH...]", Short: "Check git access, RBAC, API groups, watches and memory",
		Long: `Check git access, RBAC, API groups, watches and memory, and say what to do for each fault.
The daemon runs the checks, with its own credentials. Given paths or --git-url,
this command runs them itself. It changes nothing, and exits 1 on an error.`,
		Example: "  weir doctor\n  weir doctor --git-url git@git.example.com:ops/fleet.git --prune",
		RunE: func(command *cobra.Command, args []string) error {
			checks, err := flags.runChecks(command, args)
			if err != nil {
				return err
			}
			ui.print(api.Checks{Checks: checks}, func() { ui.out.checks(checks) })
			return failIf(slices.ContainsFunc(checks, func(c status.Check) bool { return c.Verdict == status.Fail }))
		},
	}
	flags.daemon.bindURL(command)
	flags.daemon.bindApp(command)
	ui.bind(command)
	flags.cluster.name = defaultName
	flags.bind(command, "name of the source")
	return command
}

// runChecks has the daemon run them, unless the command has been given a source of its own.
func (f *doctorFlags) runChecks(command *cobra.Command, args []string) ([]status.Check, error) {
	if len(args) == 0 && f.input.url == "" {
		checks, err := f.askDaemon(command)
		if _, down := errors.AsType[*api.UnreachableError](err); down {
			err = &object.HintedError{
				Err:  err,
				Hint: "Give its address with --url, or check with no daemon by giving --git-url or a path.",
			}
		}
		return checks, err
	}
	s, err := f.open(command, args, false)
	if err != nil {
		return nil, err
	}
	defer s.Source.Close()
	return s.Doctor(command.Context(), nil), nil
}

func (f *doctorFlags) askDaemon(command *cobra.Command) ([]status.Check, error) {
	f.daemon.cluster = f.cluster
	if !command.Flags().Changed("name") {
		f.daemon.cluster.name = "" // The default is only for a source of the command's own.
	}
	client, err := f.daemon.client(command.Context())
	if err != nil {
		return nil, err
	}
	return client.Doctor(command.Context())
}

func (s *screen) checks(checks []status.Check) {
	for _, check := range checks {
		mark, style := "✓", green
		switch check.Verdict {
		case status.Fail:
			mark, style = "✗", red
		case status.Warn:
			mark, style = "!", yellow
		case status.Pass:
		}
		s.line(style, "%s %-8s %s", mark, check.Name, check.Message)
		s.indented(faint, check.Hint)
	}
}
