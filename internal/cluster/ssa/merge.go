package ssa

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// owner is a manager that owns a value, or a part of it.
type owner struct {
	entry kube.Entry
	ours  bool
	// whole is set if it owns the value itself. Parts are the fields that it owns inside the value.
	whole bool
	parts *fieldpath.Set
}

type owners []owner

func ownersOf(live *kube.Live, ours func(kube.Entry) bool) owners {
	var all owners
	for _, entry := range live.ManagedFields {
		all = append(all, owner{entry: entry, ours: ours(entry), parts: kube.FieldsOf(entry)})
	}
	return all
}

// at gives the owners of one field or item of the value.
func (all owners) at(step fieldpath.PathElement) owners {
	var found owners
	for _, o := range all {
		o.whole, o.parts = o.parts.Members.Has(step), o.parts.WithPrefix(step)
		if o.whole || !o.parts.Empty() {
			found = append(found, o)
		}
	}
	return found
}

// granular reports whether the value is merged part by part, and not replaced as a whole.
func (all owners) granular() bool {
	return slices.ContainsFunc(all, func(o owner) bool { return !o.parts.Empty() })
}

func (all owners) onlyOurs() bool {
	return len(all) > 0 && !slices.ContainsFunc(all, func(o owner) bool { return !o.ours })
}

// stepTo gives the step to an item of the list: its keys if the owners know their items by keys, else its value.
func (all owners) stepTo(item any) fieldpath.PathElement {
	var key value.FieldList
	for _, o := range all {
		o.parts.Iterate(func(field fieldpath.Path) {
			if key == nil && field[0].Key != nil {
				key = slices.Clone(*field[0].Key)
			}
		})
	}
	if key == nil {
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
	}
	fields, _ := item.(map[string]any)
	for i := range key {
		key[i].Value = value.NewValueInterface(fields[key[i].Name])
	}
	return fieldpath.PathElement{Key: &key}
}

// Selects reports whether a step of a managed field's path leads to a list item.
func Selects(step fieldpath.PathElement, item any) bool {
	return matches(step, item, false)
}

// matches is Selects. With defaulted, the item may lack some of the keys, as a port may lack its protocol.
func matches(step fieldpath.PathElement, item any, defaulted bool) bool {
	if step.Value != nil {
		return value.Equals(value.NewValueInterface(item), *step.Value)
	}
	fields, isMapping := item.(map[string]any)
	if step.Key == nil || !isMapping {
		return false
	}
	equal := 0
	for _, key := range *step.Key {
		found, has := fields[key.Name]
		switch {
		case has && value.Equals(value.NewValueInterface(found), key.Value):
			equal++
		case has || !defaulted:
			return false
		}
	}
	return equal > 0
}

// extra is a field or list item that the merged object has and the manifest lacks. With no owner, it is a default.
type extra struct {
	path   fieldpath.Path
	owners owners
	value  any
}

// merger lays a manifest over a live object as a server-side apply would. It has no schema, and learns from the
// managed fields which lists have keys and which mappings are atomic.
type merger struct {
	// omit has the paths of the extras to leave out.
	omit map[string]bool
	// extras are those that were kept.
	extras []extra
}

// merge changes neither of its inputs, and shares values with both.
func merge(live, manifest object.Fields, all owners, omit []extra) (object.Fields, []extra) {
	m := merger{omit: map[string]bool{}}
	for _, e := range omit {
		m.omit[e.path.String()] = true
	}
	merged := m.mapping(live, manifest, all, nil)
	return merged, m.extras
}

// wanted merges a value that the manifest has.
func (m *merger) wanted(live, wanted any, all owners, path fieldpath.Path) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		if have, ok := live.(map[string]any); ok && (len(all) == 0 || all.granular()) {
			return m.mapping(have, wanted, all, path)
		}
	case []any:
		if have, ok := live.([]any); ok && all.granular() {
			return m.list(have, wanted, all, path)
		}
	}
	return wanted
}

// leftover gives what stays of a value that the manifest lacks, and reports whether anything does.
func (m *merger) leftover(live any, all owners, path fieldpath.Path) (any, bool) {
	if all.onlyOurs() {
		return nil, false
	}
	if have, _ := live.(map[string]any); len(have) > 0 && (len(all) == 0 || all.granular()) {
		rest := m.mapping(have, nil, all, path)
		return rest, len(rest) > 0
	}
	if have, _ := live.([]any); len(have) > 0 && all.granular() {
		rest := m.list(have, nil, all, path)
		return rest, len(rest) > 0
	}
	return live, m.keeps(extra{path, all, live})
}

// keeps reports whether an extra stays, and if so records it.
func (m *merger) keeps(e extra) bool {
	if m.omit[e.path.String()] {
		return false
	}
	m.extras = append(m.extras, e)
	return true
}

func (m *merger) mapping(live, wanted map[string]any, all owners, path fieldpath.Path) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, wanted)
	for _, key := range slices.Sorted(maps.Keys(live)) {
		step := fieldpath.PathElement{FieldName: &key}
		if value, isWanted := wanted[key]; isWanted {
			merged[key] = m.wanted(live[key], value, all.at(step), below(path, step))
		} else if rest, stays := m.leftover(live[key], all.at(step), below(path, step)); stays {
			merged[key] = rest
		}
	}
	return merged
}

// list keeps the manifest's order. Another's item stays behind the one that it follows now.
func (m *merger) list(live, wanted []any, all owners, path fieldpath.Path) []any {
	merged := slices.Clone(wanted)
	// followers has others' items by the index of the wanted item that they follow, plus one.
	followers, last := map[int][]any{}, 0
	for i, match := range pair(live, wanted, all) {
		step := all.stepTo(live[i])
		of := all.at(step)
		// An item goes with whoever put it in the list, whoever has changed a field of it since.
		adders := slices.DeleteFunc(slices.Clone(of), func(o owner) bool { return !o.whole })
		switch {
		case match >= 0:
			merged[match] = m.wanted(live[i], wanted[match], of, below(path, step))
			last = match + 1
		case !adders.onlyOurs() && m.keeps(extra{below(path, step), of, live[i]}):
			followers[last] = append(followers[last], live[i])
		}
	}
	items := append([]any{}, followers[0]...)
	for i, item := range merged {
		items = append(append(items, item), followers[i+1]...)
	}
	return items
}

// pair gives for each live item the index of the wanted item that it is, or -1.
func pair(live, wanted []any, all owners) []int {
	paired := slices.Repeat([]int{-1}, len(live))
	for _, defaulted := range []bool{false, true} {
		for i, item := range live {
			step := all.stepTo(item)
			for j := 0; j < len(wanted) && paired[i] < 0; j++ {
				if !slices.Contains(paired, j) && matches(step, wanted[j], defaulted) {
					paired[i] = j
				}
			}
		}
	}
	return paired
}

func below(path fieldpath.Path, step fieldpath.PathElement) fieldpath.Path {
	return append(slices.Clip(path), step)
}
