package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

type pinFlags struct {
	daemonFlags
	reason        string
	hooks, dryRun bool
}

func pinCommand(ui *ui) *cobra.Command {
	var f pinFlags
	command := &cobra.Command{
		Use: "pin REV", Short: "Hold the cluster at an earlier commit", Args: takes(cobra.ExactArgs(1)),
		Long: `Hold the cluster at a commit until weir resume. Drift is still repaired, and with
--prune on the daemon, what was added since that commit is pruned.
REV is a commit, a tag, a branch, or HEAD~N. With no daemon it must be a commit's ID.
The ref that the daemon follows must have that commit, or have had it at an earlier sync.
If the commit has hooks, it asks whether to run them. With no terminal to ask on, they are not run.
A commit with hooks that is ahead of the app needs --hooks or --hooks=false.`,
		Example: "  weir pin HEAD~1 --dry-run\n  weir pin HEAD~1 -m 'the new release loses orders'",
		RunE:    func(command *cobra.Command, args []string) error { return f.pin(ui, command, args[0]) },
	}
	command.Flags().StringVarP(&f.reason, "message", "m", "", "the `reason`, for whoever finds it")
	command.Flags().BoolVar(&f.hooks, "hooks", false, "run the commit's hooks, and do not ask; --hooks=false runs none")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show what would change")
	command.ValidArgsFunction = f.completeRevisions
	f.bind(command)
	ui.bind(command)
	return command
}

func (f *pinFlags) pin(ui *ui, command *cobra.Command, revision string) error {
	ctx := command.Context()
	if f.dryRun {
		previews, err := f.preview(ctx, revision)
		if err != nil {
			return err
		}
		warnOfFailures(ui, previews)
		return ui.concludePreviews(previews)
	}
	if !command.Flags().Changed("hooks") {
		previews := f.tryPreview(ctx, ui, revision)
		var err error
		f.hooks, err = askAboutHooks(ctx, ui, previews)
		if err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return errors.New("nothing was changed")
	}
	pin := status.Pin{Commit: revision, Hooks: f.hooks, Note: status.Note{Reason: f.reason}}
	return f.control(ui, command, status.ControlChange{Pin: &pin})
}

func (f *pinFlags) preview(ctx context.Context, revision string) ([]status.Preview, error) {
	client, err := f.client(ctx)
	if err != nil {
		return nil, err
	}
	return client.Preview(ctx, controller.PreviewRequest{For: controller.ForPin, Revision: revision})
}

// tryPreview gives the pin's dry runs. A pin is for incidents, so one that fails or is slow does not stop it.
func (f *pinFlags) tryPreview(ctx context.Context, ui *ui, revision string) []status.Preview {
	const timeout = 5 * time.Second
	previewing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	previews, err := f.preview(previewing, revision)
	if err != nil && previewing.Err() != nil && ctx.Err() == nil {
		ui.err.line(yellow,
			"! If the commit has hooks, they are not run: it took too long to find out. To run them, use --hooks.")
	}
	warnOfFailures(ui, previews)
	for _, preview := range previews {
		for _, pending := range preview.Pending {
			ui.err.line(yellow, "! The pin is not applied yet: %s. %s", pending.String(), pending.Hint())
		}
	}
	return previews
}

func warnOfFailures(ui *ui, previews []status.Preview) {
	for _, preview := range previews {
		if preview.LastFailure != "" {
			ui.err.line(yellow, "! The last sync of %s failed: %s", preview.Revision.Short(), preview.LastFailure)
		}
	}
}

// askAboutHooks reports whether to run the commit's hooks.
// Only going back has a safe default, since a newer commit may need its migration.
func askAboutHooks(ctx context.Context, ui *ui, previews []status.Preview) (bool, error) {
	var hooks []string
	goesBack := true
	for _, preview := range previews {
		for _, change := range preview.Changes {
			if change.Hook.Syncs() {
				hooks = append(hooks, change.ID+" ("+string(change.Hook)+")")
				goesBack = goesBack && preview.GoesBack
			}
		}
	}
	switch {
	case len(hooks) == 0:
		return false, nil
	case !goesBack:
		return false, &object.HintedError{
			Err: errors.New("nothing was pinned, since the commit is ahead of the app, and has hooks: " +
				object.FirstFew(hooks)),
			Hint: "Say whether to run them, with --hooks or --hooks=false. " +
				"If they are left out now, a resume does not run them.",
		}
	case !isTerminal(ui.in):
		ui.err.line(yellow, "! The commit's hooks are not run: %s. To run them, use --hooks.", object.FirstFew(hooks))
		return false, nil
	}
	ui.err.line(plain, "The commit has hooks: %s. It is pinned either way.", object.FirstFew(hooks))
	return ui.confirm(ctx, "Run them?") == nil, nil
}
