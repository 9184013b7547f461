package ledger

import (
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// StateChange is news of a Secret in which an app keeps its state.
type StateChange struct {
	Owner object.Owner
	// Controls and Pushes say that the Secret is that part. Of the other parts, only a deletion is news.
	Controls, Pushes bool
}

// stateSecret is what the watch keeps of one.
type stateSecret struct{ app, part, version string }

// StateWatch follows the Secrets in which apps keep their state.
type StateWatch struct{ *kube.Cache[stateSecret] }

// Has reports whether an app has a ledger or controls, as far as the watch has come. Unless that works, any may.
func (w *StateWatch) Has(owner object.Owner) bool {
	if status := w.Status(); status.Err != nil || status.Heard.IsZero() {
		return true
	}
	return slices.ContainsFunc([]string{headPart, shardPart(0), controlsPart}, func(part string) bool {
		_, exists := w.Get(kube.Secrets.At(owner.Namespace, owner.StateName(part)).ID())
		return exists
	})
}

// WatchState prepares one watch for the state of all the apps in a namespace, or with a name, of that one alone.
// Changed must not block.
func WatchState(client *kube.Client, namespace, only string, changed func(StateChange)) *StateWatch {
	query := kube.Query{
		Resource:     kube.Secrets,
		Namespace:    namespace,
		Labels:       kube.LabelSelector(object.StateLabel, only),
		MetadataOnly: true,
	}
	tell := func(secret stateSecret, deleted bool) {
		change := StateChange{
			Owner:    object.Owner{Namespace: namespace, Name: secret.app},
			Controls: secret.part == controlsPart,
			Pushes:   secret.part == pushesPart,
		}
		if change.Controls || change.Pushes || deleted {
			changed(change)
		}
	}
	var secrets *kube.Cache[stateSecret]
	secrets = kube.NewCache(client, query, reduceStateSecret, func(id object.ID) {
		if secret, exists := secrets.Get(id); exists {
			tell(secret, false)
		}
	})
	secrets.Removed = func(secret stateSecret) { tell(secret, true) }
	return &StateWatch{secrets}
}

func reduceStateSecret(live *kube.Live) stateSecret {
	secret := stateSecret{app: live.Labels[object.StateLabel], part: live.Labels[partLabel]}
	if secret.part == controlsPart || secret.part == pushesPart {
		secret.version = live.ResourceVersion
	}
	return secret
}
