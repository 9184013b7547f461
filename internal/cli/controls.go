package cli

import (
	"context"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/status"
)

// controlCommand makes a command that changes the controls.
func controlCommand(ui *ui, command *cobra.Command, change func(args []string) status.ControlChange) *cobra.Command {
	var flags daemonFlags
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := change(args).Check(); err != nil {
			return misuse(command, err)
		}
		result, err := withKeeper(ui, &flags, command, true, func(ctx context.Context, k keeper) (status.ControlResult, error) {
			return k.Control(ctx, change(args))
		})
		if err == nil && ui.json() {
			writeJSON(ui.out, result)
		} else if err == nil {
			ui.out.controlResult(result)
		}
		return err
	}
	flags.bind(command)
	ui.bind(command)
	return command
}

func (s *screen) controlResult(result status.ControlResult) {
	s.field("Source", bold, result.Owner.String())
	if result.App != "" {
		s.field("App", bold, result.App)
	}
	s.controls(result.After)
	switch free := !result.After.Any(); {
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

func suspendCommand(ui *ui) *cobra.Command {
	var reason string
	var namespace name
	var lasts period
	command := &cobra.Command{
		Use: "suspend -m REASON", Short: "Stop every write: applies, repairs and pruning", Args: takes(cobra.NoArgs),
		Long:    "Stop every write: applies, repairs and pruning.\nIt is kept in the cluster, so it works while the daemon is down and survives a restart.",
		Example: "  weir suspend -m 'debugging checkout' --for 2h -n shop",
	}
	command.Flags().StringVarP(&reason, "message", "m", "", "the `reason`, for whoever finds it")
	command.Flags().Var(&lasts, "for", "end it after this long (default: at weir resume)")
	command.Flags().VarP(&namespace, "namespace", "n", "suspend only this namespace")
	return controlCommand(ui, command, func([]string) status.ControlChange {
		return status.ControlChange{Suspend: &status.Suspend{
			Namespace: string(namespace), Note: status.Note{Reason: reason}, Seconds: lasts.Seconds(),
		}}
	})
}

func pinCommand(ui *ui) *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use: "pin REV", Short: "Hold the cluster at an earlier commit", Args: takes(cobra.ExactArgs(1)),
		Long: `Hold the cluster at a commit until weir resume. Drift is still repaired, and with
--prune on the daemon, what was added since that commit is pruned.
REV is a commit, a tag, a branch, or HEAD~N. With no daemon it must be a commit's ID.
The ref that the daemon follows must have that commit, or have had it at an earlier sync.`,
		Example: "  weir pin HEAD~1 -m 'the new release loses orders'",
	}
	command.Flags().StringVarP(&reason, "message", "m", "", "the `reason`, for whoever finds it")
	return controlCommand(ui, command, func(args []string) status.ControlChange {
		return status.ControlChange{Pin: &status.Pin{Commit: args[0], Note: status.Note{Reason: reason}}}
	})
}

func resumeCommand(ui *ui) *cobra.Command {
	var namespace name
	var keepPin bool
	command := &cobra.Command{Use: "resume", Short: "End every suspension, and the pin", Args: takes(cobra.NoArgs)}
	command.Flags().VarP(&namespace, "namespace", "n", "end only the suspension of this namespace")
	command.Flags().BoolVar(&keepPin, "keep-pin", false, "end only the suspensions")
	return controlCommand(ui, command, func([]string) status.ControlChange {
		return status.ControlChange{Resume: &status.Resume{Namespace: string(namespace), KeepPin: keepPin}}
	})
}
