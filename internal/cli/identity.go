package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/deploykey"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxapi"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
)

func identityCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	var regenerate, fingerprint bool
	command := &cobra.Command{
		Use: "identity", Short: "Show the public half of the daemon's SSH key", Args: takes(cobra.NoArgs),
		Long: "Show the public half of the daemon's SSH key, to add to the repo as a deploy key.",
		RunE: func(command *cobra.Command, _ []string) error {
			key, err := publicKey(command.Context(), &flags, regenerate)
			switch {
			case err != nil:
				return err
			case key.Key == "":
				return &object.HintedError{
					Err:  errors.New("the daemon has no SSH key of its own"),
					Hint: "For an SSH URL, give it one with --git-key-file, or have one made with --k8s-secret-name.",
				}
			case ui.json():
				writeJSON(ui.out, key)
			case fingerprint:
				ui.out.line(plain, "SHA256:%s", key.Fingerprints["sha256"].Hash)
			default:
				ui.out.write(printable(key.Key))
			}
			return nil
		},
	}
	command.Flags().BoolVar(&regenerate, "regenerate", false,
		"replace the key; the daemon cannot fetch until the repo has the new one")
	command.Flags().BoolVar(&fingerprint, "fingerprint", false, "show its fingerprint")
	flags.bindWhole(command)
	ui.bind(command)
	return command
}

// keyWithNoDaemon is a hint. People need the key most before the daemon has first worked.
const keyWithNoDaemon = "With no daemon, run the same weir install --apply again: " +
	"it keeps the key that it made, and prints it. " +
	"A key that the daemon made is identity.pub in the Secret of --k8s-secret-name."

func publicKey(ctx context.Context, flags *daemonFlags, regenerate bool) (deploykey.Public, error) {
	var config fluxapi.GitConfig
	client, err := flags.client(ctx)
	if err == nil {
		const route = fluxapi.Prefix + "/v9/git-repo-config"
		config, err = api.Call[fluxapi.GitConfig](ctx, client, http.MethodPost, route, regenerate)
	}
	if _, down := errors.AsType[*api.UnreachableError](err); down && !regenerate {
		err = &object.HintedError{Err: err, Hint: app.Problem(err).Hint + "\n" + keyWithNoDaemon}
	}
	return config.PublicSSHKey, err
}
