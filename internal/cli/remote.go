package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/api"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/source"
	"github.com/weir-gitops/weir/internal/status"
)

// daemonFlags find a daemon.
type daemonFlags struct {
	url string
}

func (f *daemonFlags) bind(command *cobra.Command) {
	command.Flags().StringVar(&f.url, "url", "", "`address` of the daemon (default $WEIR_URL, else http://127.0.0.1:3030)")
}

func (f *daemonFlags) client() (*api.Client, error) {
	return api.NewClient(cmp.Or(f.url, os.Getenv("WEIR_URL"), "http://127.0.0.1:3030"))
}

// pruneAdvice is the command that confirms the daemon's holds.
func (f *daemonFlags) pruneAdvice() string {
	if address, err := url.Parse(f.url); f.url != "" && err == nil {
		return "weir prune --url " + address.Redacted()
	}
	return "weir prune"
}

// keeper is a daemon, or with none, the state that it keeps in the cluster.
type keeper interface {
	History(context.Context) (status.History, error)
	Control(context.Context, status.ControlChange) (status.ControlResult, error)
	Holds(context.Context, []object.Pattern) ([]status.Hold, error)
	Prune(context.Context, []status.Confirmation) (status.Sync, error)
}

// keeperFlags are those of a command that works with or without a daemon.
type keeperFlags struct {
	daemon  daemonFlags
	cluster clusterFlags
}

func (f *keeperFlags) bind(command *cobra.Command) {
	f.daemon.bind(command)
	f.cluster.bind(command, "go to this source's state in the cluster, and not to a daemon")
}

// direct reports whether a flag that only a cluster has a use for is given.
func (f *keeperFlags) direct() bool {
	return f.cluster.name != "" || f.daemon.url == "" && (f.cluster.stateNamespace != "" || f.cluster.Config != kube.Config{})
}

func (f *keeperFlags) open(command *cobra.Command) (keeper, error) {
	if !f.direct() {
		return f.daemon.client()
	}
	if f.daemon.url != "" {
		return nil, misuse(command, errors.New("give --url for a daemon or --name for the cluster, not both"))
	}
	return f.stored(command.Context())
}

func (f *keeperFlags) stored(ctx context.Context) (*source.Stored, error) {
	cluster := f.cluster
	cluster.name = cmp.Or(cluster.name, defaultName)
	s := &source.Source{}
	if err := cluster.connect(s); err != nil {
		return nil, err
	}
	return source.OpenStored(ctx, s)
}

// withKeeper asks the daemon, and if there is none, the cluster of the kubeconfig.
func withKeeper[T any](ui *ui, f *keeperFlags, command *cobra.Command, ask func(keeper) (T, error)) (answer T, err error) {
	k, err := f.open(command)
	if err != nil {
		return answer, err
	}
	answer, err = ask(k)
	down, isDown := errors.AsType[*api.UnreachableError](err)
	if !isDown {
		return answer, err
	}
	stored, err := f.stored(command.Context())
	if err == nil {
		err = stored.Alone(command.Context())
	}
	if err != nil {
		return answer, &object.HintedError{Err: fmt.Errorf("%w\nand with no daemon: %w", down, err), Hint: source.Problem(err).Hint}
	}
	ui.err.line(yellow, "! no daemon answers at %s, so this goes to %s", down.URL, stored)
	return ask(stored)
}
