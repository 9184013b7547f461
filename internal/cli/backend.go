package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// keeper is a daemon, or with none, the state that it keeps in the cluster.
type keeper interface {
	History(context.Context, status.HistoryQuery) (status.History, error)
	Control(context.Context, status.ControlChange) (status.ControlResult, error)
	Holds(context.Context, []object.Pattern) ([]status.Hold, error)
	Prune(context.Context, []status.Confirmation) (status.Sync, error)
}

func (f *daemonFlags) stored(ctx context.Context) (*app.Stored, error) {
	cluster := f.cluster
	cluster.name = cmp.Or(cluster.name, defaultName)
	s := &app.Spec{}
	if err := cluster.connect(s); err != nil {
		return nil, err
	}
	stored, err := app.OpenStored(ctx, s, f.cluster.name == "", f.cluster.stateNamespace == "")
	if err != nil {
		return nil, err
	}
	return storedApp(ctx, stored, string(f.app))
}

// withKeeper asks the daemon, and if there is none, the cluster of the kubeconfig.
// Unless guess is set, that takes a flag that says which source.
func withKeeper[T any](
	ui *ui, f *daemonFlags, command *cobra.Command, guess bool, ask func(context.Context, keeper) (T, error),
) (answer T, err error) {
	ctx := command.Context()
	client, err := f.client(ctx)
	if err == nil {
		answer, err = ask(ctx, client)
	}
	down, isDown := errors.AsType[*api.UnreachableError](err)
	if !isDown {
		return answer, err
	} else if !guess && !f.selectsCluster() {
		return answer, &object.HintedError{
			Err: err, Hint: "Give its address with --url, or work with no daemon by giving --name.",
		}
	}
	stored, err := f.stored(ctx)
	switch {
	case err != nil && !f.selectsCluster():
		return answer, &object.HintedError{
			Err: fmt.Errorf("%w\nand with no daemon: %w", down, err), Hint: app.Problem(err).Hint,
		}
	case err != nil:
		return answer, err
	case !f.selectsCluster():
		ui.err.line(yellow, "! no daemon answers at %s, so this goes to %s", down.URL, stored)
	}
	return ask(status.WithCaller(ctx, status.Caller{Name: userName()}), stored)
}
