package object

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Prepare rewrites a manifest so that a server-side apply of it has the result of kubectl apply.
// It reports whether it changed anything.
func Prepare(fields Fields) (changed bool) {
	group, _ := SplitAPIVersion(fields.Text("apiVersion"))
	kind := GroupKind{group, fields.Text("kind")}
	custom := !kind.BuiltIn() || kind == CRD
	DropNulls(fields, func(path Path) bool {
		absent := !custom || !mayHoldNull(path)
		changed = changed || absent
		return absent
	})
	if pod := PodSpec(fields); pod != nil && !custom {
		changed = nameAccountTwice(pod) || changed
		for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers")) {
			changed = dropOverriddenEnv(container) || changed
		}
	}
	return changed
}

// mayHoldNull reports whether a null at this place in a custom resource may be a value. In Helm's values it removes a
// default. In a list, which kubectl sends whole, it may be part of a patch, and the server says if it is not allowed.
func mayHoldNull(path Path) bool {
	return path[0] != "metadata" && slices.ContainsFunc(path[:len(path)-1], func(step string) bool {
		_, notIndex := strconv.Atoi(step)
		return notIndex == nil || strings.Contains(strings.ToLower(step), "values")
	})
}

// DropNulls removes each field that is null, if absent says so. The path is only valid during the call.
func DropNulls(fields Fields, absent func(Path) bool) { dropNulls(map[string]any(fields), nil, absent) }

func dropNulls(value any, path Path, absent func(Path) bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if child == nil && absent(append(path, key)) {
				delete(value, key)
			}
			dropNulls(child, append(path, key), absent)
		}
	case []any:
		for i, child := range value {
			dropNulls(child, append(path, strconv.Itoa(i)), absent)
		}
	}
}

// nameAccountTwice sets both of a pod's fields for its account. The server copies each into the other,
// so the copy, which nobody would own, would bring back an account that has left git.
func nameAccountTwice(pod Fields) bool {
	name, hasName := pod["serviceAccountName"]
	old, hasOld := pod["serviceAccount"]
	switch {
	case hasName && !hasOld:
		pod["serviceAccount"] = name
	case hasOld && !hasName:
		pod["serviceAccountName"] = old
	}
	return hasName != hasOld
}

// dropOverriddenEnv keeps only the last variable of each name, which is the one that the container gets.
// A server-side apply refuses a list with two. One that another variable expands meanwhile has to stay.
func dropOverriddenEnv(container Fields) bool {
	env := container.Maps("env")
	var kept []any
	for i, variable := range env {
		name, later := variable.Text("name"), env[i+1:]
		next := slices.IndexFunc(later, func(other Fields) bool { return other.Text("name") == name })
		expanded := slices.ContainsFunc(later[:next+1], func(other Fields) bool {
			return strings.Contains(other.Text("value"), fmt.Sprintf("$(%s)", name))
		})
		if next < 0 || expanded {
			kept = append(kept, map[string]any(variable))
		}
	}
	if len(kept) == len(env) {
		return false
	}
	container["env"] = kept
	return true
}
