package engine

import (
	"context"
	"math"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

func namespaceOf(id object.ID) object.ID {
	return object.ID{GroupKind: object.Namespace, Name: id.Namespace}
}

// needs lists what an item cannot be applied without, its namespace first.
func (d *Desired) needs(item *Item) []object.ID {
	var ids []object.ID
	if item.ID.Namespace != "" {
		ids = append(ids, namespaceOf(item.ID))
	}
	if crd := d.definitionOf(item.ID.GroupKind); crd != nil {
		ids = append(ids, crd.ID)
	}
	for _, ref := range item.Needs {
		ids = append(ids, ref.In(item.ID.Namespace))
	}
	return ids
}

// placeDependencies gives each item the IDs of the objects that it depends on.
func (r Resolver) placeDependencies(ctx context.Context, d *Desired) {
	for _, item := range d.Items {
		for _, id := range item.Object.DependsOn {
			if id.Namespace == "" && item.ID.Namespace != "" && r.namespaced(ctx, d, id, item.ID.Namespace) {
				id.Namespace = item.ID.Namespace
			}
			item.DependsOn = append(item.DependsOn, id)
		}
		for _, id := range item.DependsOn {
			d.awaited[id] = true
		}
	}
}

// namespaced reports whether a dependency that was named with no namespace is of a kind that has one.
func (r Resolver) namespaced(ctx context.Context, d *Desired, id object.ID, namespace string) bool {
	switch {
	case d.Get(id) != nil, builtInClusterWide(id.GroupKind):
		return false
	case d.Get(object.ID{GroupKind: id.GroupKind, Namespace: namespace, Name: id.Name}) != nil, r.Client == nil:
		return true
	}
	resource, err := r.Client.AnyVersion(ctx, id.GroupKind, "v1")
	d.unserved = d.unserved || err != nil
	return resource.Namespaced
}

// refuseCycles faults the items that would wait for each other for ever.
// Only depends-on can close a cycle, so the search starts there.
func (d *Desired) refuseCycles() {
	search := cycleSearch{desired: d, low: map[*Item]int{}}
	for _, item := range d.Items {
		if len(item.DependsOn) > 0 {
			search.visit(item)
		}
	}
}

// cycleSearch is Tarjan's search for strongly connected components.
type cycleSearch struct {
	desired *Desired
	stack   []*Item
	// low is the lowest place on the stack that an item reaches, or finished.
	low map[*Item]int
}

func (c *cycleSearch) visit(item *Item) int {
	const finished = math.MaxInt
	if low, seen := c.low[item]; seen {
		return low
	}
	place := len(c.stack)
	c.stack = append(c.stack, item)
	c.low[item] = place
	for _, id := range append(c.desired.needs(item), item.DependsOn...) {
		if next := c.desired.Get(id); next != nil {
			c.low[item] = min(c.visit(next), c.low[item])
		}
	}
	if c.low[item] < place {
		return c.low[item]
	}
	members := c.stack[place:]
	if len(members) > 1 || slices.Contains(item.DependsOn, item.ID) {
		c.desired.refuseCycle(members)
	}
	for _, member := range members {
		c.low[member] = finished
	}
	c.stack = c.stack[:place]
	return finished
}

func (d *Desired) refuseCycle(members []*Item) {
	var names []string
	for _, member := range members {
		names = append(names, d.Names.Of(member.ID))
	}
	slices.Sort(names)
	message := "is in a dependency cycle: " + enumerate(names)
	hint := "Remove a " + object.DependsOnAnnotation + " annotation from one of them."
	for _, member := range members {
		member.Faults = append(member.Faults, d.problem(member, object.Error, message, hint))
	}
}
