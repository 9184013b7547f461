package ledger

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// isApp recognises the apps that custom resources describe, whose names have a dot so that no --name can be one.
func isApp(owner object.Owner) bool { return strings.Contains(owner.Name, ".") }

func isSource(owner object.Owner) bool { return !isApp(owner) }

// partSecrets selects one part of every owner's state in a namespace, or with none, in any.
func partSecrets(namespace, part string) kube.Query {
	return kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: partLabel + "=" + part}
}

// Sources lists the sources that keep a ledger in a namespace, or with none, in any.
func Sources(ctx context.Context, client *kube.Client, namespace string) ([]object.Owner, error) {
	return ownersWith(ctx, client, partSecrets(namespace, headPart), isSource)
}

// ControlledApps lists the apps of custom resources that have, or have had, a suspension or a pin.
func ControlledApps(ctx context.Context, client *kube.Client, namespace string) ([]object.Owner, error) {
	return ownersWith(ctx, client, partSecrets(namespace, controlsPart), isApp)
}

// Heads reads the head of each source's ledger in a namespace, or with none, in any. If only is set, it reads only
// those of sources with that name. It leaves out a head that is damaged.
func Heads(ctx context.Context, client *kube.Client, namespace, only string) (map[object.Owner]Head, error) {
	heads := map[object.Owner]Head{}
	query := partSecrets(namespace, headPart)
	query.Labels += "," + kube.LabelSelector(object.StateLabel, only)
	err := listWhere(ctx, client, query, isSource, func(owner object.Owner, secret *kube.Live) {
		stored, err := decode[storedHead](secret, format)
		if err == nil && secret.Name == owner.StateName(headPart) {
			heads[owner] = stored.Head
		}
	})
	return heads, err
}

// AppHistories reads the history of each app of a custom resource. It leaves out one that is damaged.
func AppHistories(ctx context.Context, client *kube.Client, namespace string) (map[object.Owner]status.History, error) {
	histories := map[object.Owner]status.History{}
	query := partSecrets(namespace, historyPart)
	err := listWhere(ctx, client, query, isApp, func(owner object.Owner, secret *kube.Live) {
		stored, err := decode[storedDocument[status.History]](secret, History(client, owner).format)
		if err == nil {
			histories[owner] = stored.Value
		}
	})
	return histories, err
}

// Delete removes all the state of an app that no longer exists.
func Delete(ctx context.Context, client *kube.Client, owner object.Owner) error {
	defer client.StateSlots().Acquire(ctx)()
	return deleteWhere(ctx, client, stateSecrets(owner), func(object.Owner) bool { return true })
}

// DeleteApps is Delete for every app in a namespace that a custom resource has described.
func DeleteApps(ctx context.Context, client *kube.Client, namespace string) error {
	query := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: object.StateLabel, MetadataOnly: true}
	return deleteWhere(ctx, client, query, isApp)
}

// listWhere visits the Secrets of a query whose owner matches.
func listWhere(
	ctx context.Context, client *kube.Client, query kube.Query,
	matches func(object.Owner) bool, visit func(object.Owner, *kube.Live),
) error {
	_, err := client.List(ctx, query, func(secret *kube.Live) bool {
		owner := object.Owner{Namespace: secret.Namespace, Name: secret.Labels[object.StateLabel]}
		if matches(owner) {
			visit(owner, secret)
		}
		return true
	})
	return err
}

// ownersWith gives each owner that matches and has a Secret of a query, once.
func ownersWith(
	ctx context.Context, client *kube.Client, query kube.Query, matches func(object.Owner) bool,
) ([]object.Owner, error) {
	var owners []object.Owner
	query.MetadataOnly = true
	err := listWhere(ctx, client, query, matches, func(owner object.Owner, _ *kube.Live) {
		if !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	})
	return owners, err
}

func deleteWhere(ctx context.Context, client *kube.Client, query kube.Query, matches func(object.Owner) bool) error {
	var secrets []*kube.Live
	err := listWhere(ctx, client, query, matches, func(_ object.Owner, secret *kube.Live) {
		secrets = append(secrets, secret)
	})
	writer := kube.Writer{Client: client}
	for _, secret := range secrets {
		failure := writer.Delete(ctx, kube.Secrets.At(secret.Namespace, secret.Name), secret)
		if !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
