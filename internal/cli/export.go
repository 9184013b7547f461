package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxapi"
	"github.com/weir-gitops/weir/internal/server/api"
)

func exportCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	command := &cobra.Command{
		Use: "export", Short: "Print the cluster's Namespaces and workloads as manifests", Args: takes(cobra.NoArgs),
		Long: "Print the cluster's Namespaces and workloads, less what the server writes.\n" +
			"Values that weir took from a secret are masked. " +
			"What a HelmRelease or another source made may hold such values too,\n" +
			"so it is only named, in a comment.",
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := flags.client(command.Context())
			if err != nil {
				return err
			}
			const route = fluxapi.Prefix + "/v6/export"
			stream, err := api.Call[[]byte](command.Context(), client, http.MethodGet, route, struct{}{})
			ui.out.write(string(stream))
			return err
		},
	}
	flags.bindWhole(command)
	return command
}
