package object

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// Prepare rewrites a manifest so that a server-side apply of it has the result of kubectl apply.
func Prepare(fields Fields) {
	group, _ := SplitAPIVersion(fields.Text("apiVersion"))
	kind := GroupKind{group, fields.Text("kind")}
	custom := !kind.BuiltIn() || kind == CRD
	DropNulls(fields, func(path Path) bool { return !custom || !mayHoldNull(path) })
	pod := PodSpec(fields)
	if pod == nil || custom {
		return
	}
	SetBothAccountFields(fields)
	joinRepeated(pod, "imagePullSecrets", "name", "")
	joinRepeated(pod, "hostAliases", "ip", "hostnames")
	for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers")) {
		dropOverriddenEnv(container)
	}
}

// mayHoldNull reports whether a null at this place in a custom resource may be a value. In Helm's values it removes a
// default. In a list, which kubectl sends whole, it may be part of a patch, and the server says if it is not allowed.
func mayHoldNull(path Path) bool {
	return path[0] != "metadata" && slices.ContainsFunc(path[:len(path)-1], func(step string) bool {
		_, err := strconv.Atoi(step)
		inList := err == nil
		return inList || strings.Contains(strings.ToLower(step), "values")
	})
}

// DropNulls removes each null field for whose path absent returns true. The path is only valid during the call.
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

// SetBothAccountFields sets both serviceAccountName and serviceAccount in a built-in workload's pods. The server copies
// each into the other, so if weir owned only one, the copy would bring back an account that has been removed from git.
func SetBothAccountFields(fields Fields) {
	group, _ := SplitAPIVersion(fields.Text("apiVersion"))
	pod := PodSpec(fields)
	name := pod["serviceAccountName"]
	if name == nil || name == "" { // The server then takes the deprecated field.
		name = cmp.Or(pod["serviceAccount"], name)
	}
	if name != nil && (GroupKind{Group: group}).BuiltIn() {
		pod["serviceAccountName"], pod["serviceAccount"] = name, name
	}
}

// joinRepeated leaves one item of a list for each key, since a server-side apply refuses two.
// It joins the lists that such items have under inner.
func joinRepeated(holder Fields, list, key, inner string) {
	var joined []any
	first := map[string]Fields{}
	for _, item := range holder.Maps(list) {
		earlier := first[item.Text(key)]
		if earlier == nil {
			first[item.Text(key)] = item
			joined = append(joined, map[string]any(item))
		} else if more, ok := item[inner].([]any); ok {
			had, _ := earlier[inner].([]any)
			earlier[inner] = append(had, more...)
		}
	}
	if len(joined) < len(holder.Maps(list)) {
		holder[list] = joined
	}
}

// dropOverriddenEnv keeps only the last variable of each name, which is the one that the container gets. If a variable
// in between refers to an earlier value, that value is written into it. If that cannot be done, the earlier one stays.
func dropOverriddenEnv(container Fields) {
	env := container.Maps("env")
	var kept []any
	for i, variable := range env {
		name, later := variable.Text("name"), env[i+1:]
		next := slices.IndexFunc(later, func(other Fields) bool { return other.Text("name") == name })
		if next < 0 || !expand(variable, later[:next+1]) {
			kept = append(kept, map[string]any(variable))
		}
	}
	if len(kept) < len(env) {
		container["env"] = kept
	}
}

// expand writes a variable's value into those that refer to it, and reports whether none still does.
func expand(variable Fields, others []Fields) bool {
	reference, value := "$("+variable.Text("name")+")", variable.Text("value")
	for _, other := range others {
		text := other.Text("value")
		if !strings.Contains(text, reference) {
			continue
		}
		if variable["valueFrom"] != nil || strings.Contains(value, "$") || strings.Contains(text, "$$") {
			return false
		}
		other["value"] = strings.ReplaceAll(text, reference, value)
	}
	return true
}
