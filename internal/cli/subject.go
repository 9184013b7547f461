package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// subjectFlags name an app, or one object of any app.
type subjectFlags struct {
	daemonFlags
	ids idFlags
}

func (f *subjectFlags) bind(ui *ui, command *cobra.Command) {
	command.Args = takes(cobra.MaximumNArgs(1))
	f.ids.bind(command, f.completeSubjects)
	f.daemonFlags.bind(command)
	ui.bind(command)
}

// open gives no pattern if the subject is a whole app.
func (f *subjectFlags) open(command *cobra.Command, args []string) (client *api.Client, of *object.Pattern, err error) {
	patterns, err := f.ids.patterns(args)
	switch {
	case err != nil:
		return nil, nil, &object.HintedError{Err: err, Hint: "For a whole app, write app/NAME."}
	case len(patterns) > 0:
		of = &patterns[0]
	case f.ids.namespace != "" && f.app == "":
		return nil, nil, misuse(command, errors.New("-n needs the ID of an object, or an app"))
	case f.ids.namespace != "" && !strings.Contains(string(f.app), "/"):
		f.app = appName(string(f.ids.namespace) + "/" + string(f.app))
	}
	f.readsCluster = true
	client, err = f.client(command.Context())
	return client, of, err
}

// daemonReads reports whether the daemon is to read a tree's Events or logs. It can do so only with the caller's
// token, and only in its own cluster.
func daemonReads(client *api.Client, tree status.Tree) bool {
	for node := range status.Walk(tree.Nodes) {
		if node.Cluster != "" {
			return false
		}
	}
	return client.Token != ""
}

// checkCluster makes sure that the kubeconfig is for the daemon's cluster, since --url may lead to any.
func checkCluster(ctx context.Context, clusters inspect.Clusters, tree status.Tree) error {
	home, err := clusters("")
	if err != nil {
		return nil //nolint:nilerr // Whatever needs that cluster will say so.
	}
	if err := inspect.CheckCluster(ctx, home, tree); err != nil {
		return &object.HintedError{Err: err, Hint: "Choose the daemon's cluster with --context."}
	}
	return nil
}

// clusters reads with the user's own kubeconfig. For an app in another cluster it takes a context that has its address.
func (f *subjectFlags) clusters() inspect.Clusters {
	var mu sync.Mutex
	clients := map[string]*kube.Client{}
	return func(cluster string) (client *kube.Client, err error) {
		mu.Lock()
		defer mu.Unlock()
		if clients[cluster] != nil {
			return clients[cluster], nil
		}
		config, found := f.cluster.Config, true
		if cluster != "" {
			config, found = config.At(cluster)
		}
		if !found {
			return nil, fmt.Errorf("it is in another cluster, and your kubeconfig has no context for %s", cluster)
		}
		clients[cluster], err = connect(config)
		return clients[cluster], err
	}
}

const readAsYou = `They are read with your own credentials: $WEIR_TOKEN if it is set, and else your kubeconfig.`
