package cli

import (
	"context"
	"fmt"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/server/api"
)

// keyOf always reads the key of one source, and ignores the name that the daemon gives. Otherwise one team's daemon
// could ask for another's key.
func keyOf(client *kube.Client, owner object.Owner) api.KeyReader {
	return func(ctx context.Context, _ object.Owner) (string, error) { return readKey(ctx, client, owner) }
}

// keyOfNamed is for a daemon that was reached by its address. The source that it names is believed only if it is in the
// caller's own namespace, as it is for a command in the daemon's container, or is the one found with no address.
func (f *daemonFlags) keyOfNamed(ctx context.Context, named object.Owner) (string, error) {
	client, err := connect(f.cluster.Config)
	if err != nil {
		return "", noKey(named, err)
	}
	if named.Namespace != client.HomeNamespace() {
		leader, err := f.source(ctx, client)
		if err != nil || leader.Owner != named || leader.Host == "" {
			return "", &object.HintedError{
				Err:  fmt.Errorf("the daemon asks for the API key of source %s, but may not be that source's daemon", named),
				Hint: fmt.Sprintf("In place of its address, give --name %s --state-namespace %s", named.Name, named.Namespace),
			}
		}
	}
	return readKey(ctx, client, named)
}

func readKey(ctx context.Context, client *kube.Client, owner object.Owner) (string, error) {
	key, err := access.ReadKey(ctx, client, owner)
	if err != nil {
		return "", noKey(owner, err)
	}
	return key, nil
}

func noKey(owner object.Owner, err error) error {
	return &object.HintedError{
		Err:  fmt.Errorf("the daemon asks local callers for its API key, which cannot be read: %w", err),
		Hint: fmt.Sprintf("That takes the right to get %s. Or give a token in $WEIR_TOKEN.", access.KeySecret(owner).ID()),
	}
}
