// Package show writes objects and their differences for people, with no secret in them.
package show

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Hidden is what must not be shown of an object, besides the values of a Secret.
type Hidden struct {
	// Paths are the fields that were filled from secret variables, and Values are those variables.
	Paths  []object.Path
	Values redact.Secrets
}

// Mask hides secrets in place, in a way that the API server refuses: a Secret's
// value is no longer base64, and any other is no longer a string.
func Mask(fields object.Fields, paths []object.Path) {
	own := ownSecrets(fields)
	fields.EditLeaves(func(path object.Path, value any) any {
		switch {
		case own(path, value) && path[0] == "data":
			return redact.Mask
		case own(path, value), slices.ContainsFunc(paths, func(p object.Path) bool { return slices.Equal(p, path) }):
			return map[string]any{"masked": redact.Mask}
		}
		return value
	})
}

// MaskLike hides the fields of a live object that are at those paths, in whichever item of a list.
func MaskLike(fields object.Fields, paths []object.Path) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if slices.ContainsFunc(paths, func(p object.Path) bool { return alike(p, path) }) {
			return redact.Mask
		}
		return value
	})
}

// SecretValues are the values that an object has at those paths, in whichever item of a list, and if it is a Secret,
// its own.
func SecretValues(fields object.Fields, paths []object.Path) redact.Secrets {
	var values redact.Secrets
	if fields.Text("kind") == object.Secret.Kind {
		values = object.HeldSecretValues(fields)
	}
	fields.EditLeaves(func(path object.Path, value any) any {
		if slices.ContainsFunc(paths, func(p object.Path) bool { return alike(p, path) }) {
			values = append(values, fmt.Sprint(value))
		}
		return value
	})
	return values
}

// ValuesAt are those that an object has at exactly those paths.
func ValuesAt(fields object.Fields, paths []object.Path) (values redact.Secrets) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if slices.ContainsFunc(paths, func(p object.Path) bool { return slices.Equal(p, path) }) {
			values = append(values, fmt.Sprint(value))
		}
		return value
	})
	return values
}

// PathsWith finds the fields that hold any of some secrets, but for those that name the object.
func PathsWith(fields object.Fields, secrets redact.Secrets) (paths []object.Path) {
	if len(secrets) == 0 {
		return nil
	}
	fields.EditLeaves(func(path object.Path, value any) any {
		if text := fmt.Sprint(value); !isIdentity(path) && secrets.Values(text) != text {
			paths = append(paths, slices.Clone(path))
		}
		return value
	})
	return paths
}

// ownSecrets tells the fields that hold a Secret's values. It allows for a
// misspelt kind or field, since a render is often the first to meet one.
func ownSecrets(fields object.Fields) func(object.Path, any) bool {
	if !strings.EqualFold(fields.Text("kind"), object.Secret.Kind) {
		return func(object.Path, any) bool { return false }
	}
	group, _ := object.SplitAPIVersion(fields.Text("apiVersion"))
	custom := strings.Contains(group, ".")
	values := redact.Secrets(object.SecretValues(fields))
	return func(path object.Path, value any) bool {
		switch path[0] {
		case "data", "stringData":
			return true
		case "metadata": // tools copy whole manifests into annotations
			text := fmt.Sprint(value)
			return len(path) == 3 && path[1] == "annotations" && !strings.HasPrefix(path[2], "weir.dev/") &&
				values.Values(text) != text ||
				len(path) > 2 && (path[1] == "data" || path[1] == "stringData")
		case "apiVersion", "kind", "type", "immutable":
			return false
		}
		return !custom
	}
}

// YAML writes an object as it is. No object is no text.
func YAML(fields object.Fields) string {
	if fields == nil {
		return ""
	}
	data, err := yaml.Marshal(fields)
	if err != nil {
		return "# cannot be written as YAML\n" // it came from JSON, so this is not expected
	}
	return string(data)
}

// Side is one version of an object in a diff. It has no fields if it does not exist.
type Side struct {
	Label  string
	Fields object.Fields
}

// Diff is a unified diff, or "" if the two are equal. It changes the fields that it is given.
func Diff(before, after Side, hidden Hidden) string {
	old, next := secretsOf(before.Fields, hidden), secretsOf(after.Fields, hidden)
	conceal(before.Fields, old, next, "before")
	conceal(after.Fields, next, old, "after")
	return udiff.Unified(before.label(), after.label(), YAML(before.Fields), YAML(after.Fields))
}

func (s Side) label() string {
	if s.Fields == nil {
		return "/dev/null"
	}
	return s.Label
}

// secretsOf finds the fields that hold a secret, by path.
func secretsOf(fields object.Fields, hidden Hidden) map[string]any {
	found := map[string]any{}
	own := ownSecrets(fields)
	fields.EditLeaves(func(path object.Path, value any) any {
		text := fmt.Sprint(value)
		if own(path, value) ||
			slices.ContainsFunc(hidden.Paths, func(p object.Path) bool { return alike(p, path) }) ||
			!isIdentity(path) && hidden.Values.Values(text) != text {
			found[key(path)] = value
		}
		return value
	})
	return found
}

func isIdentity(path object.Path) bool {
	return len(path) == 1 || len(path) == 2 && path[0] == "metadata"
}

// alike ignores list indexes, since the live object may have its items in another order.
func alike(a, b object.Path) bool {
	return slices.EqualFunc(a, b, func(x, y string) bool {
		_, errX := strconv.Atoi(x)
		_, errY := strconv.Atoi(y)
		return x == y || errX == nil && errY == nil
	})
}

func key(path object.Path) string { return strings.Join(path, "\x00") }

// conceal masks a field that is secret on either side, and marks one that differs.
func conceal(fields object.Fields, own, other map[string]any, side string) {
	fields.EditLeaves(func(path object.Path, value any) any {
		_, secret := own[key(path)]
		theirs, secretThere := other[key(path)]
		switch {
		case !secret && !secretThere:
			return value
		case secretThere && !reflect.DeepEqual(theirs, value):
			return redact.Mask + " (" + side + ")"
		}
		return redact.Mask
	})
}
