package engine

import (
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/object"
)

// A manifest's paths count list items, and managedFields name them by key. With
// no schema, only the live object can translate between the two.

// child takes one step into a decoded value.
func child(parent any, step string) (any, bool) {
	switch parent := parent.(type) {
	case map[string]any:
		found, ok := parent[step]
		return found, ok
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(parent) {
			return parent[i], true
		}
	}
	return nil, false
}

func valueAt(fields object.Fields, path object.Path) (any, bool) {
	var at any = map[string]any(fields)
	for _, step := range path {
		var ok bool
		at, ok = child(at, step)
		if !ok {
			return nil, false
		}
	}
	return at, true
}

// counterpart turns a path in a manifest into the path of the same field in
// the live object, whose lists may hold injected items. Nil is no such item.
func counterpart(path object.Path, manifest, live object.Fields) object.Path {
	translated := slices.Clone(path)
	for i := range path {
		item, _ := valueAt(manifest, path[:i+1])
		siblings, _ := valueAt(live, translated[:i])
		name, named := child(item, "name")
		if list, isList := siblings.([]any); isList && named {
			at := slices.IndexFunc(list, func(other any) bool {
				return equalAt(other, "name", value.NewValueInterface(name))
			})
			if at < 0 {
				return nil
			}
			translated[i] = strconv.Itoa(at)
		}
	}
	return translated
}

func equalAt(item any, key string, want value.Value) bool {
	found, ok := child(item, key)
	return ok && value.Equals(value.NewValueInterface(found), want)
}

// pathIn finds a managed field in an object.
func pathIn(fields object.Fields, field fieldpath.Path) (object.Path, bool) {
	var path object.Path
	var at any = map[string]any(fields)
	for _, element := range field {
		var step string
		if list, _ := at.([]any); element.FieldName != nil {
			step = *element.FieldName
		} else {
			step = strconv.Itoa(slices.IndexFunc(list, func(item any) bool { return ssa.Selects(element, item) }))
		}
		var ok bool
		at, ok = child(at, step)
		if !ok {
			return nil, false
		}
		path = append(path, step)
	}
	return path, true
}

func under(path, ancestor object.Path) bool {
	return len(path) >= len(ancestor) && slices.Equal(path[:len(ancestor)], ancestor)
}

// overlapsAny reports whether a path is at, above or below one of some others.
func overlapsAny(path object.Path, others []object.Path) bool {
	return slices.ContainsFunc(others, func(other object.Path) bool { return under(path, other) || under(other, path) })
}

// reach says whether a set holds a field or part of it, and whether it holds an atomic value around it.
func reach(set *fieldpath.Set, live object.Fields, path object.Path) (within, around bool) {
	for field := range set.Leaves().All() {
		if found, ok := pathIn(live, field); ok {
			within = within || under(found, path)
			around = around || len(found) < len(path) && under(path, found)
		}
	}
	return within, around
}

// put sets a field, if the list items on the way to it exist.
func put(fields object.Fields, path object.Path, v any) {
	parent, ok := valueAt(fields, path[:len(path)-1])
	last := path[len(path)-1]
	if _, err := strconv.Atoi(last); !ok && err != nil && len(path) > 1 {
		put(fields, path[:len(path)-1], map[string]any{last: v})
		return
	}
	switch parent := parent.(type) {
	case map[string]any:
		parent[last] = v
	case []any:
		if _, exists := child(parent, last); exists {
			i, _ := strconv.Atoi(last) // child has read it
			parent[i] = v
		}
	}
}

// drop removes a field or a list item.
func drop(fields object.Fields, path object.Path) {
	parent, _ := valueAt(fields, path[:len(path)-1])
	last := path[len(path)-1]
	if _, exists := child(parent, last); !exists {
		return
	}
	switch parent := parent.(type) {
	case map[string]any:
		delete(parent, last)
	case []any:
		i, _ := strconv.Atoi(last) // child has read it
		put(fields, path[:len(path)-1], slices.Delete(parent, i, i+1))
	}
}

// outline names the fields of a set for a person: a new list item once, and not the mappings that only hold others.
func outline(set *fieldpath.Set) []string {
	var names []string
	leaves := set.Leaves()
	for field := range set.All() {
		inItem := false
		for i, element := range field[:len(field)-1] {
			inItem = inItem || element.FieldName == nil && set.Has(field[:i+1])
		}
		if !inItem && (leaves.Has(field) || field[len(field)-1].FieldName == nil) {
			names = append(names, strings.TrimPrefix(field.String(), "."))
		}
	}
	slices.Sort(names)
	return names
}

// keepOnly deletes from a value, which is at a path, each field that is not at, above or below one of some paths.
func keepOnly(value any, at object.Path, paths []object.Path) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			path := append(slices.Clone(at), key)
			if !overlapsAny(path, paths) {
				delete(value, key)
			}
			keepOnly(inner, path, paths)
		}
	case []any:
		for i, inner := range value {
			keepOnly(inner, append(slices.Clone(at), strconv.Itoa(i)), paths)
		}
	}
}
