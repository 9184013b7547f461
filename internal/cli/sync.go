package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller"
)

func syncCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	var wait waitFlags
	command := &cobra.Command{
		Use: "sync", Short: "Have the daemon fetch and sync now", Args: takes(cobra.NoArgs),
		Long:    "Have the daemon fetch and sync now, and show the results as they come.\nIf anything failed, it gives the causes and exits 1.",
		Example: "  git push && weir sync --wait",
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := flags.client(command.Context())
			if err != nil {
				return err
			}
			request := controller.SyncRequest{Reapply: wait.reapply, Wait: wait.wait, TimeoutSeconds: wait.timeout.Seconds()}
			report, err := client.Sync(command.Context(), request, ui.observer)
			return ui.conclude(report, err, flags.pruneAdvice())
		},
	}
	wait.bind(command)
	flags.bind(command)
	ui.bind(command)
	return command
}
