package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller"
)

func syncCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	var wait waitFlags
	var dryRun bool
	var override string
	command := &cobra.Command{
		Use: "sync", Short: "Have the daemon fetch and sync now", Args: takes(cobra.NoArgs),
		Long: `Have the daemon fetch and sync now, and show the results as they come.
If anything failed, it gives the causes and exits 1. With --wait it also exits 1 if the head is held back
by a pin, an approval, a window or a freeze.`,
		Example:     "  git push && weir sync --wait\n  weir sync --dry-run\n  weir sync --override 'the fix for the outage'",
		Annotations: map[string]string{jsonShape: syncShape},
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("override") && strings.TrimSpace(override) == "" {
				return misuse(command, errors.New("--override needs a reason, for the history"))
			}
			client, err := flags.client(command.Context())
			if err != nil {
				return err
			}
			if dryRun {
				previews, err := client.Preview(command.Context(), controller.PreviewRequest{For: controller.ForSync})
				if err != nil {
					return err
				}
				return ui.concludePreviews(previews)
			}
			report, err := client.Sync(command.Context(), controller.SyncRequest{
				Reapply: wait.reapply, RetryHooks: wait.retryHooks, Override: override,
				Wait: wait.wait, TimeoutSeconds: wait.timeout.Seconds(),
			}, ui.observer)
			if err != nil {
				return err
			}
			return ui.conclude(report, flags.pruneAdvice())
		},
	}
	wait.bind(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	command.Flags().StringVar(&override, "override", "",
		"apply the commit that waits for a window or a freeze, for this `reason`")
	for _, other := range []string{"wait", "reapply", "retry-hooks", "override"} {
		command.MarkFlagsMutuallyExclusive("dry-run", other)
	}
	flags.bind(command)
	ui.bind(command)
	return command
}
