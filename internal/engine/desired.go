package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// Item is a manifest with its place in the cluster.
type Item struct {
	*object.Object
	// ID has the namespace that the object will have.
	ID object.ID
	// Digest covers all that is sent: the manifest, and any mark besides the owner label.
	Digest string
	// Faults keep it from being applied. It is desired all the same.
	Faults []object.Problem
	// Duplicate is set if it is defined more than once.
	Duplicate bool
	// DependsOn are the objects that must be healthy before it changes, each in its place.
	DependsOn []object.ID
	// unserved is set if the server does not know its kind, which is among its faults.
	unserved bool
}

// AsWritten is the manifest with only the namespace that git gives it, if it can have one.
func (i *Item) AsWritten() object.Fields {
	if i.ID.Namespace == "" {
		return i.Fields("")
	}
	return i.Fields(i.Object.ID.Namespace)
}

// Desired is what git asks for, each object once. Its items do not change once resolved.
type Desired struct {
	Items []*Item
	// Warnings are those of single objects.
	Warnings []object.Problem
	Names    object.Names

	// The maps hold no item, so that a later version with the same objects can share them.
	// index gives each object's place in Items.
	index map[object.ID]int32
	// crds finds the CRD in git that defines a kind.
	crds map[object.GroupKind]object.ID
	// secrets are the Secrets in git, by namespace.
	secrets map[string][]object.ID
	// groups counts the objects of each API group.
	groups map[string]span
	// scaled are the targets of autoscalers in git, and awaited the objects whose health a pass must hear of.
	scaled, awaited map[object.ID]bool
	// waves are in order. There are none unless some object is a hook, or has another wave than the rest.
	waves []wave
	// digest is what Content gives.
	digest     string
	digestOnce sync.Once
	// twins is set if any object is defined more than once.
	twins bool
	// unserved is set if the server did not know a kind, which it may later.
	unserved bool
	// stale is set, later, if the server's kinds have changed or may have, so that the IDs or the faults may be wrong.
	stale atomic.Bool
}

// outdated reports whether resolving the same objects again might give other IDs or faults.
func (d *Desired) outdated(retry Retry) bool {
	return d.stale.Load() || d.unserved && retry > RetryNone
}

// Get finds an item, or returns nil.
func (d *Desired) Get(id object.ID) *Item {
	i, found := d.index[id]
	if !found {
		return nil
	}
	return d.Items[i]
}

// span is where the first of some items is, and how many there are.
type span struct{ first, count int }

// InGroup counts the items of an API group, and gives the first.
func (d *Desired) InGroup(group string) (first *Item, count int) {
	found := d.groups[group]
	if found.count == 0 {
		return nil, 0
	}
	return d.Items[found.first], found.count
}

// definitionOf finds the CRD in git that defines a kind, or returns nil.
func (d *Desired) definitionOf(kind object.GroupKind) *Item {
	id, found := d.crds[kind]
	if !found {
		return nil
	}
	return d.Get(id)
}

// Problems are the faults and warnings of all items.
func (d *Desired) Problems() []object.Problem {
	problems := slices.Clone(d.Warnings)
	for _, item := range d.Items {
		problems = append(problems, item.Faults...)
	}
	return problems
}

// enumerate lists the first few of some names.
func enumerate(names []string) string {
	const shown = 5
	if len(names) > shown+1 {
		names = append(names[:shown:shown], fmt.Sprint(len(names)-shown, " more"))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// kindIsGone reports the server's sure answer that it serves a kind in no version.
func kindIsGone(err error) bool {
	unserved, ok := errors.AsType[*kube.NotServedError](err)
	return ok && len(unserved.Versions) == 0
}
