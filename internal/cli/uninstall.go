package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
)

func uninstallCommand(ui *ui) *cobra.Command {
	cluster := clusterFlags{name: defaultName, stateNamespace: object.InstallNamespace}
	var yes, dryRun bool
	command := &cobra.Command{
		Use: "uninstall", Short: "Remove weir and its state from a cluster, and leave all that it applied",
		Args: takes(cobra.NoArgs),
		Long: "Remove the daemon, its rights, its credentials, its ledger and its finalizers.\n" +
			"All that it applied stays, and so do Helm releases, the HelmRelease CRD and the namespace.\n" +
			"A weir that ran with --flux-v2 hands back to Flux, if the cluster has that.",
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := asLocalUser(command.Context())
			client, err := connect(cluster.Config)
			if err != nil {
				return err
			}
			owner := cluster.owner(client)
			removal, err := install.FindRemoval(ctx, client, owner)
			if err != nil {
				return err
			}
			if removal.Unchecked {
				ui.err.line(yellow, "! You may not list HelmReleases. "+
					"If this weir ran with --helm, have someone who may uninstall it, or its finalizer stays on them.")
			}
			if err := ui.planHandBack(ctx, client, owner, removal); err != nil {
				return err
			}
			if !yes || dryRun {
				ui.out.line(bold, "This would be done in the cluster at %s:", client.Server())
				for _, change := range removal.Changes() {
					ui.out.change(change)
				}
				if dryRun {
					return nil
				}
				if err := ui.confirm(ctx, "Uninstall "+owner.String()+"?"); err != nil {
					return err
				}
			}
			return removal.Run(ctx, ui.out.change, func() { ui.err.line(faint, "Waiting for the daemon to stop.") })
		},
	}
	cluster.bind(command, "name of the source")
	command.Flags().Lookup("state-namespace").Hidden = true
	command.Flags().VarP(&cluster.stateNamespace, "namespace", "n", "namespace that it runs in")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would go")
	return command
}

// planHandBack adds a step to the removal of a daemon that ran with --flux-v2, which gives its resources back to Flux.
// It prints what the user should know of that.
func (u *ui) planHandBack(ctx context.Context, client *kube.Client, owner object.Owner, removal *install.Removal) error {
	back, err := fluxv2.PlanHandBack(ctx, client, owner)
	if back == nil {
		return err
	}
	removal.Stopped = back.Run
	notes, err := back.Notes(ctx)
	for _, note := range notes {
		u.out.line(yellow, "! %s", note)
	}
	return err
}
