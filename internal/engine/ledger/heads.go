package ledger

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Heads reads the head of each ledger in a namespace, or with none, in any, or only that of a name. It leaves out one
// that is damaged.
func Heads(ctx context.Context, client *kube.Client, namespace, only string) (map[object.Owner]Head, error) {
	heads := map[object.Owner]Head{}
	labels := partLabel + "=" + headPart + "," + kube.LabelSelector(object.StateLabel, only)
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: labels}
	_, err := client.List(ctx, query, func(secret *kube.Live) bool {
		owner := object.Owner{Namespace: secret.Namespace, Name: secret.Labels[object.StateLabel]}
		stored, err := decode[storedHead](secret, format)
		if err == nil && secret.Name == owner.StateName(headPart) && isSource(owner) {
			heads[owner] = stored.Head
		}
		return true
	})
	return heads, err
}
