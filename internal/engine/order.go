package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// wave is the objects that have one place in a sync.
type wave struct {
	object.Place
	members []object.ID
}

// member is an object at one of its places. Only a hook can have several.
type member struct {
	*Item
	at object.Place
}

// arrange sorts the objects into waves. An app whose objects all have the same place gets none.
func (d *Desired) arrange() {
	needsWaves := func(item *Item) bool {
		first := d.Items[0]
		return item.Hook != nil && !item.neverRuns() || item.Phase != first.Phase || item.Wave != first.Wave
	}
	if !slices.ContainsFunc(d.Items, needsWaves) {
		return
	}
	var members []*member
	first := map[object.ID]*member{}
	for _, item := range d.Items {
		phases := []object.Phase{cmp.Or(item.Phase, object.Sync)}
		if item.Hook != nil {
			phases = item.Hook.Phases
		}
		for _, phase := range phases {
			m := &member{item, object.Place{Phase: phase, Wave: item.Wave}}
			members = append(members, m)
			first[item.ID] = cmp.Or(first[item.ID], m)
		}
	}
	// The earliest hook goes first, since what it has moved is early enough for the others too.
	for _, m := range slices.SortedFunc(slices.Values(members), func(a, b *member) int { return a.at.Compare(b.at) }) {
		if m.Hook != nil && m.at.Phase.Syncs() {
			d.advanceDependencies(m, m.DependsOn, first)
		}
	}
	followDependencies(members, first)
	d.advanceDefinitions(members, first)

	byPlace := map[object.Place][]object.ID{}
	for _, m := range members {
		if ids := byPlace[m.at]; len(ids) == 0 || ids[len(ids)-1] != m.ID {
			byPlace[m.at] = append(ids, m.ID)
		}
	}
	for _, place := range slices.SortedFunc(maps.Keys(byPlace), object.Place.Compare) {
		d.waves = append(d.waves, wave{place, byPlace[place]})
	}
}

// advanceDependencies moves objects of a later phase up to a hook's place, with all that they need in turn, since a hook
// keeps its phase. Another hook keeps its phase too, so the two would wait for each other.
func (d *Desired) advanceDependencies(hook *member, ids []object.ID, first map[object.ID]*member) {
	for _, id := range ids {
		other := first[id]
		if other == nil || other.at.Phase == hook.at.Phase || other.at.Compare(hook.at) < 0 || !other.at.Phase.Syncs() {
			continue
		}
		if other.Hook != nil {
			message := fmt.Sprintf("is a %s hook, and depends on %s, which is a %s hook",
				hook.at.Phase, d.Names.Of(id), other.at.Phase)
			hook.Faults = append(hook.Faults, d.problem(hook.Item, object.Error, message, "Give them the same phase."))
			continue
		}
		other.at = hook.at
		d.advanceDependencies(hook, slices.Concat(other.DependsOn, d.needs(other.Item)), first)
	}
}

// followDependencies moves each object on to the wave of what it depends on, or the two would wait for each other.
func followDependencies(members []*member, first map[object.ID]*member) {
	for moved := true; moved; {
		moved = false
		for _, m := range members {
			for _, id := range m.DependsOn {
				other := first[id]
				if other != nil && other.at.Phase.Syncs() && other.at.Compare(m.at) > 0 && len(m.Faults) == 0 {
					m.at, moved = other.at, true
				}
			}
		}
	}
}

// advanceDefinitions moves each Namespace and CRD up to the first wave that needs it.
func (d *Desired) advanceDefinitions(members []*member, first map[object.ID]*member) {
	for _, m := range members {
		for _, id := range d.needs(m.Item) {
			need := first[id]
			if need != nil && need.Hook == nil && tierOf(id.GroupKind) == definitions && m.at.Compare(need.at) < 0 {
				need.at = m.at
			}
		}
	}
}

// Content is a digest of all that would be applied or run, whatever files it is in. The ledger stores it with an
// operation, so a change to how it is made would run every app's hooks again.
func (d *Desired) Content() string {
	d.digestOnce.Do(func() {
		var lines []string
		for _, item := range d.Items {
			if !item.neverRuns() {
				lines = append(lines, item.ID.Namespace+" "+item.Digest)
			}
		}
		slices.Sort(lines)
		d.digest = object.Digest([]byte(strings.Join(lines, "\n")))
	})
	return d.digest
}

// wavesOf gives those of some phases. In an app with none, all objects are in one.
func (d *Desired) wavesOf(in func(object.Phase) bool) []wave {
	if d.waves == nil && in(object.Sync) {
		all := wave{Place: object.Place{Phase: object.Sync}}
		for _, item := range d.Items {
			all.members = append(all.members, item.ID)
		}
		return []wave{all}
	}
	return slices.DeleteFunc(slices.Clone(d.waves), func(w wave) bool { return !in(w.Phase) })
}

// neverRuns reports whether the item is a hook for no phase that weir has.
func (i *Item) neverRuns() bool { return i.Hook != nil && len(i.Hook.Phases) == 0 }
