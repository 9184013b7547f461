// Package object is weir's vocabulary: what an object is called, what it holds,
// where it came from, and what can be wrong with it.
package object

import (
	"cmp"
	"strings"
)

// ClusterScope stands where a cluster-scoped object has no namespace.
const ClusterScope = "<cluster>"

// ID is an object's identity. It has no version, so that a manifest can move
// to a newer apiVersion and stay the same object.
type ID struct {
	GroupKind
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String gives "namespace:kind/name". Use Names where two groups may share a kind.
func (id ID) String() string { return id.spell(strings.ToLower(id.Kind)) }

// Qualified gives "namespace:kind.group/name", which no other object shares.
func (id ID) Qualified() string {
	if id.Group == "" {
		return id.spell(id.GroupKind.String() + "." + coreGroup)
	}
	return id.spell(id.GroupKind.String())
}

func (id ID) spell(kind string) string {
	return cmp.Or(id.Namespace, ClusterScope) + ":" + kind + "/" + id.Name
}

// Compare orders IDs by namespace, kind and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(
		strings.Compare(id.Namespace, other.Namespace),
		strings.Compare(id.Kind, other.Kind),
		strings.Compare(id.Name, other.Name),
		strings.Compare(id.Group, other.Group),
	)
}

// Names spells IDs for people, adding the group only where two groups share a kind.
// The zero value is ready to use.
type Names struct {
	groups map[string]string
	shared map[string]bool
}

// Add makes a kind known.
func (n *Names) Add(gk GroupKind) {
	if n.groups == nil {
		n.groups, n.shared = map[string]string{}, map[string]bool{}
	}
	if group, seen := n.groups[gk.Kind]; !seen {
		n.groups[gk.Kind] = gk.Group
	} else if group != gk.Group {
		n.shared[gk.Kind] = true
	}
}

// Of spells one ID.
func (n *Names) Of(id ID) string {
	if n.shared[id.Kind] {
		return id.Qualified()
	}
	return id.String()
}

// coreGroup spells the group that has no name. Custom groups must hold a dot,
// so none can be called this.
const coreGroup = "core"
