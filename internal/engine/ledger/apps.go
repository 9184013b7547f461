package ledger

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// DeleteApps is Delete for every app in a namespace that a custom resource has described.
func DeleteApps(ctx context.Context, client *kube.Client, namespace string) error {
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: object.StateLabel, MetadataOnly: true}
	return deleteWhere(ctx, client, query, isApp)
}

// ControlledApps lists those of such apps that have, or have had, a suspension or a pin.
func ControlledApps(ctx context.Context, client *kube.Client, namespace string) (apps []object.Owner, err error) {
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: partLabel + "=" + controlsPart, MetadataOnly: true}
	err = listWhere(ctx, client, query, isApp, func(owner object.Owner, _ *kube.Live) { apps = append(apps, owner) })
	return apps, err
}

// AppHistories reads the history of each such app. It leaves out one that is damaged.
func AppHistories(ctx context.Context, client *kube.Client, namespace string) (map[object.Owner]status.History, error) {
	histories := map[object.Owner]status.History{}
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: partLabel + "=" + historyPart}
	err := listWhere(ctx, client, query, isApp, func(owner object.Owner, secret *kube.Live) {
		stored, err := decode[storedDocument[status.History]](secret, History(client, owner).format)
		if err == nil {
			histories[owner] = stored.Value
		}
	})
	return histories, err
}

func isApp(owner object.Owner) bool { return !isSource(owner) }
