package cli

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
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
func (f *subjectFlags) open(command *cobra.Command, args []string) (*api.Client, *object.Pattern, error) {
	var of *object.Pattern
	if len(args) > 0 && strings.HasPrefix(args[0], "app/") {
		if err := f.app.Set(strings.TrimPrefix(args[0], "app/")); err != nil {
			return nil, nil, misuse(command, errors.New("write app/NAME or app/NAMESPACE/NAME"))
		}
	} else if len(args) > 0 {
		patterns, err := f.ids.patterns(args)
		if err != nil {
			return nil, nil, &object.HintedError{Err: err, Hint: "For a whole app, write app/NAME, or give --app."}
		}
		of = &patterns[0]
	}
	if of == nil && f.ids.namespace != "" {
		if f.app == "" {
			return nil, nil, misuse(command, errors.New("-n needs the ID of an object, or an app"))
		}
		if !strings.Contains(string(f.app), "/") {
			f.app = appName(string(f.ids.namespace) + "/" + string(f.app))
		}
	}
	client, err := f.client(command.Context())
	return client, of, err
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
		config.UserAgent = userAgent()
		clients[cluster], err = kube.Connect(config)
		return clients[cluster], err
	}
}

const readAsYou = `They are read with your own credentials: $WEIR_TOKEN if it is set, and else your kubeconfig.`
