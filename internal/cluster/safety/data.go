package safety

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

const snapshotGroup = "snapshot.storage.k8s.io"

var volumes = kube.Resource{GroupKind: object.Volume, Version: "v1", Plural: "persistentvolumes"}

// Storage says how an object holds data by its own kind and spec, or gives "". It is the part of
// Check that needs no request. Live may be nil.
func Storage(kind object.GroupKind, live *kube.Live) string {
	switch {
	case kind == object.Claim, kind == object.Volume:
		return "holds the data of a volume"
	case kind.Group == snapshotGroup && !strings.HasSuffix(kind.Kind, "Class"):
		return "holds a snapshot of a volume"
	case kind == object.StatefulSet && live != nil && object.DeletesClaims(live.Fields()):
		return "would take its volume claims with it"
	}
	return ""
}

// dataIn says what would be lost with an object, or gives "".
func (c *Checker) dataIn(ctx context.Context, id object.ID, live *kube.Live) (string, error) {
	why := Storage(id.GroupKind, live)
	switch {
	case why != "":
		return why, nil
	case id.GroupKind == object.Namespace, id.GroupKind == object.CRD:
		return c.contents(ctx, id, live)
	case !id.BuiltIn():
		return c.ownedData(ctx, id, live)
	case id.Namespace != "":
		// A built-in kind owns a claim only if someone has made it so. That is too rare for a failed look to hold it.
		why, _ = c.ownedData(ctx, id, live)
	}
	return why, nil
}

// ownedData finds the data that the garbage collector, or an operator, would delete with an object.
func (c *Checker) ownedData(ctx context.Context, id object.ID, live *kube.Live) (string, error) {
	holders, err := c.holders.get(id.Namespace, func() (map[types.UID]object.ID, error) {
		queries := c.queries(kube.Claims, id.Namespace, true)
		if id.Namespace == "" {
			queries = append(queries, kube.Query{Resource: volumes, MetadataOnly: true})
			queries = append(queries, kube.Query{Resource: kube.Namespaces, MetadataOnly: true})
		}
		return c.byOwner(ctx, queries, func(*kube.Live) bool { return true })
	})
	if held, found := holders[live.UID]; found {
		return "owns " + c.name(held) + ", which would go with it", nil
	}
	if err != nil || Finalizer(live) == "" {
		return "", err
	}
	// Some operators give their claims no owner, and delete them from a finalizer.
	stateful, err := c.stateful.get(id.Namespace, func() (map[types.UID]object.ID, error) {
		return c.byOwner(ctx, c.queries(kube.StatefulSets, id.Namespace, false), func(set *kube.Live) bool {
			return len(set.Fields().Maps("spec", "volumeClaimTemplates")) > 0
		})
	})
	if set, found := stateful[live.UID]; found {
		return "owns " + c.name(set) + ", whose volume claims its operator may delete", nil
	}
	return "", err
}

func (c *Checker) queries(resource kube.Resource, namespace string, metadataOnly bool) []kube.Query {
	var queries []kube.Query
	for _, within := range c.reach(namespace) {
		queries = append(queries, kube.Query{Resource: resource, Namespace: within, MetadataOnly: metadataOnly})
	}
	return queries
}

// byOwner lists objects, and files those that count under the UID of each owner, however far up the chain.
func (c *Checker) byOwner(
	ctx context.Context, queries []kube.Query, counts func(*kube.Live) bool,
) (map[types.UID]object.ID, error) {
	var owned []*node
	for _, query := range queries {
		_, err := c.Cluster.List(ctx, query, func(live *kube.Live) bool {
			if len(live.OwnerReferences) > 0 && live.DeletionTimestamp == nil && counts(live) {
				owned = append(owned, nodeOf(query.Resource, live))
			}
			return true
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", query.GroupKind, err)
		}
	}
	filed := map[types.UID]object.ID{}
	var failure error
	for _, n := range owned {
		if err := c.fileUnderOwners(ctx, filed, n, n.id); err != nil {
			failure = err // the other chains may still give a sure answer
		}
	}
	return filed, failure
}

func (c *Checker) fileUnderOwners(ctx context.Context, filed map[types.UID]object.ID, n *node, id object.ID) error {
	for _, reference := range n.live.OwnerReferences {
		_, seen := filed[reference.UID]
		// A claim that a pod owns is scratch space, which goes at each restart.
		if seen || reference.APIVersion == "v1" && reference.Kind == object.Pod.Kind {
			continue
		}
		filed[reference.UID] = id
		owner, err := c.owner(ctx, n, reference)
		if owner != nil {
			err = c.fileUnderOwners(ctx, filed, owner, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
