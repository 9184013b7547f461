package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// backend is what a command asks: a daemon, or if none answers, the state that it has stored in the cluster.
type backend interface {
	History(context.Context, status.HistoryQuery) (status.History, error)
	Control(context.Context, status.ControlChange) (status.ControlResult, error)
	Holds(context.Context, []object.Pattern) ([]status.Hold, error)
	Prune(context.Context, []status.Confirmation) (status.Sync, error)
}

// fallback says whose stored state a command may use if no daemon answers.
type fallback int

const (
	// toNamedSource needs a flag that selects the source or its cluster.
	toNamedSource fallback = iota
	// toDefaultSource takes the default source if there is no such flag, and says so.
	toDefaultSource
)

func (f *daemonFlags) stored(ctx context.Context) (*app.Stored, error) {
	cluster := f.cluster
	cluster.name = cmp.Or(cluster.name, defaultName)
	s := &app.Spec{}
	if err := cluster.connectSpec(s); err != nil {
		return nil, err
	}
	stored, err := app.OpenStored(ctx, s, f.cluster.name == "", f.cluster.stateNamespace == "")
	if err != nil {
		return nil, err
	}
	return storedApp(ctx, stored, string(f.app))
}

// withBackend calls ask with the daemon. If none answers, it calls ask again with the state in the kubeconfig's cluster.
func (f *daemonFlags) withBackend(ctx context.Context, ui *ui, to fallback, ask func(context.Context, backend) error) error {
	client, err := f.client(ctx)
	if err == nil {
		err = ask(ctx, client)
	}
	down, isDown := errors.AsType[*api.UnreachableError](err)
	if !isDown {
		return err
	}
	if to == toNamedSource && !f.selectsCluster() {
		return &object.HintedError{Err: err, Hint: "Give its address with --url, or work with no daemon by giving --name."}
	}
	stored, err := f.stored(ctx)
	switch {
	case err != nil && !f.selectsCluster():
		return &object.HintedError{Err: fmt.Errorf("%w\nand with no daemon: %w", down, err), Hint: app.Problem(err).Hint}
	case err != nil:
		return err
	case !f.selectsCluster():
		ui.err.line(yellow, "! no daemon answers at %s, so this goes to %s", down.URL, stored)
	}
	return ask(asLocalUser(ctx), stored)
}

// storedApp gives the state of the app that --app names, with no daemon to complete its name. With no name it gives all.
func storedApp(ctx context.Context, all *app.Stored, name string) (*app.Stored, error) {
	if name == "" {
		all.NameApp = kustomization.AppOf
		return all, nil
	}
	namespace, name, qualified := strings.Cut(name, "/")
	if !qualified {
		return nil, errors.New("with no daemon, --app needs the namespace too, as NAMESPACE/NAME")
	}
	id := object.ID{GroupKind: toolkit.Kustomization, Namespace: namespace, Name: name}
	return all.App(ctx, namespace+"/"+name, kustomization.OwnerOf(all.Namespace(), id))
}
