package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
)

const localDaemon = "127.0.0.1:3030"

// daemonFlags find a daemon: at a URL, on this machine, or through the cluster.
type daemonFlags struct {
	url     string
	app     appName
	cluster clusterFlags
	// readsCluster is set for a command that uses the kubeconfig itself, so that its flags may come with a URL.
	readsCluster bool
}

func (f *daemonFlags) bind(command *cobra.Command) {
	f.bindWhole(command)
	f.bindApp(command)
}

// bindWhole is for a command that is never about one app of many.
func (f *daemonFlags) bindWhole(command *cobra.Command) {
	f.bindURL(command)
	f.cluster.bind(command, "name of the source, where the cluster has several")
	f.completeFlags(command)
}

func (f *daemonFlags) bindURL(command *cobra.Command) {
	command.Flags().StringVar(&f.url, "url", "",
		"`address` of the daemon (default: $WEIR_URL, a daemon on this machine, or else the leader in the cluster)")
}

func (f *daemonFlags) bindApp(command *cobra.Command) {
	command.Flags().Var(&f.app, "app", "with --flux-v2, only the Kustomization of this `[NAMESPACE/]NAME`")
	f.completeFlags(command)
}

// selectsCluster reports whether a flag says which cluster or source is meant.
func (f *daemonFlags) selectsCluster() bool { return f.cluster != clusterFlags{} }

// address gives "" if the daemon is to be found in the cluster.
func (f *daemonFlags) address(ctx context.Context) (string, error) {
	finders := f.cluster
	if f.readsCluster {
		finders.Config = kube.Config{}
	}
	switch {
	case f.url != "" && finders != clusterFlags{}:
		return "", usageError{errors.New("give --url, or the flags that find a source in a cluster, not both")}
	case f.url != "" || f.selectsCluster():
		return f.url, nil
	case os.Getenv("WEIR_URL") != "":
		return os.Getenv("WEIR_URL"), nil
	}
	connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", localDaemon)
	if err != nil {
		return "", nil //nolint:nilerr // there is none on this machine
	}
	return localDaemon, connection.Close()
}

// client finds the daemon. If that takes a port-forward, it lasts as long as ctx.
func (f *daemonFlags) client(ctx context.Context) (*api.Client, error) {
	address, err := f.address(ctx)
	if err != nil {
		return nil, err
	}
	var client *api.Client
	if address != "" {
		client, err = newClient(address, f.keyOfNamed)
	} else {
		client, _, err = f.forward(ctx)
	}
	if err != nil {
		return nil, err
	}
	client.App = string(f.app)
	return client, nil
}

func newClient(address string, keys api.KeyReader) (*api.Client, error) {
	client, err := api.NewClient(address)
	if err != nil {
		return nil, err
	}
	client.Token, client.User = strings.TrimSpace(os.Getenv("WEIR_TOKEN")), userName()
	if caFile := os.Getenv("WEIR_CA_FILE"); caFile != "" {
		if err := client.Trust(caFile); err != nil {
			return nil, fmt.Errorf("$WEIR_CA_FILE: %w", err)
		}
	}
	client.UseKeys(keys)
	return client, nil
}

// forward gives a client that follows the leader from pod to pod, and its tunnel.
func (f *daemonFlags) forward(ctx context.Context) (*api.Client, *leaderTunnel, error) {
	cluster, err := connect(f.cluster.Config)
	if err != nil {
		return nil, nil, noDaemon(localDaemon, err, "Start one with weir run, or give its address with --url.")
	}
	source, err := f.source(ctx, cluster)
	if err != nil {
		return nil, nil, err
	}
	leader := &leaderTunnel{client: cluster, owner: source.Owner, life: ctx, renewing: make(chan struct{}, 1)}
	if err := leader.await(ctx); err != nil {
		return nil, nil, err
	}
	client, err := newClient(leader.Address(), keyOf(cluster, source.Owner))
	if err != nil {
		return nil, nil, err
	}
	client.Follow(leader)
	return client, leader, nil
}

func noDaemon(where string, err error, hint string) error {
	return &object.HintedError{Err: &api.UnreachableError{URL: where, Err: err}, Hint: hint}
}

func noLease(client *kube.Client, err error) error {
	return noDaemon(client.Server(), fmt.Errorf("cannot look for its Lease: %w", err),
		"Give its namespace with --state-namespace, or its address with --url.")
}

func noLeader(client *kube.Client) error {
	return noDaemon(client.Server(), errors.New("none holds a Lease there"),
		"If weir is installed, its pod is not running: kubectl get pods -A -l app.kubernetes.io/name=weir\n"+
			"If it is not, see: weir install --help")
}

// source finds the Lease of the source that is meant, whether or not a daemon holds it just now.
func (f *daemonFlags) source(ctx context.Context, client *kube.Client) (kube.Leader, error) {
	leaders, err := client.Leaders(ctx, string(f.cluster.stateNamespace))
	for _, namespace := range []string{client.HomeNamespace(), object.InstallNamespace} {
		if apierrors.IsForbidden(err) && f.cluster.stateNamespace == "" {
			leaders, err = client.Leaders(ctx, namespace)
		}
	}
	if err != nil {
		return kube.Leader{}, noLease(client, err)
	}
	if name := string(f.cluster.name); name != "" {
		leaders = slices.DeleteFunc(leaders, func(l kube.Leader) bool { return l.Name != name })
	}
	near := slices.DeleteFunc(slices.Clone(leaders), func(l kube.Leader) bool {
		return l.Namespace != client.HomeNamespace()
	})
	if len(near) > 0 {
		leaders = near
	}
	// A source whose daemon is down counts too, or a command that is meant for it would go to another.
	switch len(leaders) {
	case 0:
		return kube.Leader{}, noLeader(client)
	case 1:
		return leaders[0], nil
	}
	var owners []object.Owner
	for _, l := range leaders {
		owners = append(owners, l.Owner)
	}
	return kube.Leader{}, &object.HintedError{
		Err:  errors.New("the cluster has several sources, so one must be named"),
		Hint: app.SourcesHint(owners),
	}
}

// pruneAdvice is the command that confirms the daemon's holds.
func (f *daemonFlags) pruneAdvice() string {
	advice := f.cluster.pruneAdvice()
	if address, err := url.Parse(f.url); f.url != "" && err == nil {
		advice = "weir prune --url " + address.Redacted()
	}
	if f.app != "" {
		advice += " --app " + string(f.app)
	}
	return advice
}
