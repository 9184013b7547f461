package cli

import (
	"context"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/status"
)

// controlCommand makes a command that changes the controls.
func controlCommand(ui *ui, command *cobra.Command, change func() status.ControlChange) *cobra.Command {
	var flags daemonFlags
	command.RunE = func(command *cobra.Command, _ []string) error { return flags.control(ui, command, change()) }
	flags.bind(command)
	ui.bind(command)
	return command
}

func (f *daemonFlags) control(ui *ui, command *cobra.Command, change status.ControlChange) error {
	if err := change.Check(); err != nil {
		return misuse(command, err)
	}
	var result status.ControlResult
	err := f.withBackend(command.Context(), ui, toDefaultSource, func(ctx context.Context, b backend) (err error) {
		result, err = b.Control(ctx, change)
		return err
	})
	if err != nil {
		return err
	}
	ui.print(result, func() { ui.out.controlResult(change, result) })
	return nil
}

func (s *screen) controlResult(change status.ControlChange, result status.ControlResult) {
	s.field("Source", bold, result.Owner.String())
	if result.App != "" {
		s.field("App", bold, result.App)
	}
	showFirst(s, endingsOf(result.Ended), "more ended", func(e ending) { s.field("Ended", plain, e.String()) })
	s.controls(result.After)
	switch free := !result.After.Any(); {
	case change.Unfreeze && !result.Before.Freeze.InForce():
		s.line(plain, "There was no freeze.")
	case change.Unfreeze && !result.After.Freeze.InForce():
		s.line(green, "The freeze has ended.")
	case change.Freeze != nil && result.Changed(): // The new freeze is among the controls above.
	case change.Resume != nil && free && result.After.Freeze.InForce():
		s.line(plain, "No suspension or pin is left. To end the freeze too: weir unfreeze")
	case change.Resume == nil && !result.Changed():
		s.line(plain, "Nothing has changed.")
	case free && !result.Before.Any():
		s.field("Control", plain, "none; there was nothing to resume")
	case free:
		s.field("Control", green, "none; it has resumed")
	case !result.Changed():
		s.line(plain, "Nothing has changed.")
	case result.After.Pin.Commit != "" && len(result.After.Suspensions) > 0:
		resume := status.ResumeCommand(result.App)
		s.line(yellow, "! The pin is not applied to what is suspended. To end only the suspensions: %s --keep-pin", resume)
	}
	if result.Warning != "" {
		s.line(yellow, "! %s", result.Warning)
	}
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

// asLocalUser names the user in the history of a change that a command makes itself, with no daemon.
func asLocalUser(ctx context.Context) context.Context {
	return status.WithCaller(ctx, status.Caller{Name: userName()})
}

func suspendCommand(ui *ui) *cobra.Command {
	var reason string
	var namespace name
	var lasts period
	command := &cobra.Command{
		Use: "suspend -m REASON", Short: "Stop every write: applies, repairs and pruning", Args: takes(cobra.NoArgs),
		Long: "Stop every write: applies, repairs and pruning.\n" +
			"It is kept in the cluster, so it works while the daemon is down and survives a restart.",
		Example: "  weir suspend -m 'debugging checkout' --for 2h -n shop",
	}
	command.Flags().StringVarP(&reason, "message", "m", "", "the `reason`, for whoever finds it")
	command.Flags().Var(&lasts, "for", "end it after this long (default: at weir resume)")
	command.Flags().VarP(&namespace, "namespace", "n", "suspend only this namespace")
	return controlCommand(ui, command, func() status.ControlChange {
		return status.ControlChange{Suspend: &status.Suspend{
			Namespace: string(namespace), Note: status.Note{Reason: reason}, Seconds: lasts.Seconds(),
		}}
	})
}

func freezeCommand(ui *ui) *cobra.Command {
	var reason string
	var lasts period
	var until instant
	command := &cobra.Command{
		Use: "freeze -m REASON", Short: "Keep new commits waiting, and go on repairing drift", Args: takes(cobra.NoArgs),
		Long: `Keep new commits waiting, and go on repairing drift. weir sync --override lets one through.
It is kept in the cluster, so it works while the daemon is down and survives a restart.`,
		Example: "  weir freeze -m 'the launch' --for 6h\n  weir freeze -m 'holidays' --until 2030-01-02T08:00:00+01:00",
	}
	command.Flags().StringVarP(&reason, "message", "m", "", "the `reason`, for whoever finds it")
	command.Flags().Var(&lasts, "for", "end it after this long (default: at weir unfreeze)")
	command.Flags().Var(&until, "until", "end it at this `time`, such as 2030-01-02T08:00:00+01:00")
	command.MarkFlagsMutuallyExclusive("for", "until")
	return controlCommand(ui, command, func() status.ControlChange {
		if !until.IsZero() {
			lasts.Duration = time.Until(until.Time)
		}
		return status.ControlChange{Freeze: &status.StartFreeze{Note: status.Note{Reason: reason}, Seconds: lasts.Seconds()}}
	})
}

func unfreezeCommand(ui *ui) *cobra.Command {
	command := &cobra.Command{Use: "unfreeze", Short: "End the freeze", Args: takes(cobra.NoArgs)}
	return controlCommand(ui, command, func() status.ControlChange { return status.ControlChange{Unfreeze: true} })
}
