// Package safety says whether an object can be deleted with no loss of data, and no harm to what is running.
// Pruning, recreating, and Helm's upgrades and uninstalls all ask Checker.Check.
package safety

import (
	"context"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Verdict says whether a deletion is safe, and if it is not, what would make it so.
type Verdict int

const (
	// Safe is a deletion that may be made.
	Safe Verdict = iota
	// Draining is an object that only pods on their way out still use. It is soon safe.
	Draining
	// InUse is an object that a pod or a workload uses. It is safe once none does.
	InUse
	// Data is a deletion that would destroy what cannot be made again. Only a person can allow it.
	Data
)

// Risk is the verdict on one deletion. The zero value is a safe one.
type Risk struct {
	Verdict Verdict
	// Why goes after the object's name, or "it", as in "holds the data of a volume".
	Why string
	// User is the workload that uses the object, if one does.
	User object.ID
}

func data(why string) Risk {
	if why == "" {
		return Risk{}
	}
	return Risk{Verdict: Data, Why: why}
}

// Cluster is the part of kube.Client that a Checker reads through.
type Cluster interface {
	Get(ctx context.Context, ref kube.Ref) (*kube.Live, error)
	List(ctx context.Context, query kube.Query, visit func(*kube.Live) bool) (string, error)
	AnyVersion(ctx context.Context, kind object.GroupKind, version string) (kube.Resource, error)
	ForgetGroup(group string)
	NamespacedResources(ctx context.Context) ([]kube.Resource, error)
	ServiceAccount(ctx context.Context) (object.ID, error)
}

// Checker judges the deletions of one prune, upgrade or uninstall. It keeps what it has read, so a
// later look needs a new Checker. Only Cluster must be set. It is safe for concurrent use.
type Checker struct {
	Cluster Cluster
	// Namespaces, if any, are the only ones that may be read.
	Namespaces []string
	// Name gives an ID as people are shown it.
	Name func(object.ID) string
	// Leaving are all the objects that are to be deleted, now or later.
	Leaving []object.ID
	// Gone reports whether an object counts as deleted, with all that it owns, although the cluster has it.
	Gone func(object.ID, *kube.Live) bool
	// Peers gives the objects of the source or release that the deletions are from, and PeerLabels selects them.
	Peers      func() []object.ID
	PeerLabels string
	// Recreating is set if each object is created again at once, so that its users do not miss it.
	Recreating bool

	owners    cache[types.UID, *node]
	holders   cache[string, map[types.UID]object.ID]
	stateful  cache[string, map[types.UID]object.ID]
	pods      cache[string, usage]
	workloads cache[string, usage]
	rights    cache[struct{}, map[object.ID]Risk]
}

// Check says what the deletion of an object would put at risk. An error means that this is not known,
// and the object must stay.
func (c *Checker) Check(ctx context.Context, id object.ID, live *kube.Live) (Risk, error) {
	if live.DeletionTimestamp != nil {
		return Risk{}, nil
	}
	why, err := c.dataIn(ctx, id, live)
	if why != "" || err != nil {
		return data(why), err
	}
	own, err := c.ownInstall(ctx, id, live)
	if err != nil {
		return Risk{}, err
	}
	if own {
		return data("is part of weir's own install"), nil
	}
	if c.Recreating {
		return Risk{}, nil
	}
	return c.inUse(ctx, id)
}

// Finalizer gives the first of an object's finalizers that Kubernetes does not run itself, or "". Live may be nil.
// Until the object has gone, the controller that runs it may need any other object that is to be deleted.
func Finalizer(live *kube.Live) string {
	if live == nil {
		return ""
	}
	for _, name := range live.Finalizers {
		domain, _, _ := strings.Cut(name, "/")
		builtIn := name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents ||
			domain == "kubernetes.io" || strings.HasSuffix(domain, ".kubernetes.io")
		if !builtIn {
			return name
		}
	}
	return ""
}

func (c *Checker) name(id object.ID) string {
	if c.Name == nil {
		return id.String()
	}
	return c.Name(id)
}

// reach gives the namespaces in which an object of a namespace can have dependants. The empty one stands for all.
func (c *Checker) reach(namespace string) []string {
	if namespace == "" && len(c.Namespaces) > 0 {
		return c.Namespaces
	}
	return []string{namespace}
}

// cache keeps the first answer for each key. The zero value is ready to use.
type cache[K comparable, V any] struct{ answers sync.Map }

func (c *cache[K, V]) get(key K, ask func() (V, error)) (V, error) {
	answer, _ := c.answers.LoadOrStore(key, sync.OnceValues(ask))
	return answer.(func() (V, error))()
}
