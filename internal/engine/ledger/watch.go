package ledger

import (
	"slices"
	"sync"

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
type StateWatch struct {
	*kube.Cache[stateSecret]
	// large has as its keys the owners that have been seen with a shard other than the first.
	large sync.Map
}

func (w *StateWatch) works() bool {
	status := w.Status()
	return status.Err == nil && !status.Heard.IsZero()
}

// IsSmall reports whether an app's ledger has at most one shard, as far as the watch has come. Unless that works, none is.
func (w *StateWatch) IsSmall(owner object.Owner) bool {
	_, large := w.large.Load(owner)
	return w.works() && !large
}

// Has reports whether an app has a ledger or controls, as far as the watch has come. Unless that works, any may.
func (w *StateWatch) Has(owner object.Owner) bool {
	if !w.works() {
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
	w := &StateWatch{}
	tell := func(secret stateSecret, deleted bool) {
		change := StateChange{
			Owner:    object.Owner{Namespace: namespace, Name: secret.app},
			Controls: secret.part == controlsPart,
			Pushes:   secret.part == pushesPart,
		}
		if i, isShard := shardIndex(secret.part); isShard && i > 0 {
			w.large.Store(change.Owner, true)
		}
		if change.Controls || change.Pushes || deleted {
			changed(change)
		}
	}
	w.Cache = kube.NewCache(client, query, reduceStateSecret, func(id object.ID) {
		if secret, exists := w.Get(id); exists {
			tell(secret, false)
		}
	})
	w.Removed = func(secret stateSecret) { tell(secret, true) }
	return w
}

func reduceStateSecret(live *kube.Live) stateSecret {
	secret := stateSecret{app: live.Labels[object.StateLabel], part: live.Labels[partLabel]}
	if secret.part == controlsPart || secret.part == pushesPart {
		secret.version = live.ResourceVersion
	}
	return secret
}
