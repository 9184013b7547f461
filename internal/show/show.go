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
		case own(path, value), anyEqual(paths, path):
			return map[string]any{"masked": redact.Mask}
		}
		return value
	})
}

// MaskLike hides the fields of a live object that are at the paths. An index in a path matches any item of its list.
func MaskLike(fields object.Fields, paths []object.Path) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if anyAlike(paths, path) {
			return redact.Mask
		}
		return value
	})
}

// SecretValues returns the values that an object has at the paths, and if it is a Secret, its own values too.
// An index in a path matches any item of its list.
func SecretValues(fields object.Fields, paths []object.Path) redact.Secrets {
	var values redact.Secrets
	if fields.Text("kind") == object.Secret.Kind {
		values = object.HeldSecretValues(fields)
	}
	fields.EditLeaves(func(path object.Path, value any) any {
		if anyAlike(paths, path) {
			values = append(values, fmt.Sprint(value))
		}
		return value
	})
	return values
}

// ValuesAt returns the values that an object has at exactly the paths.
func ValuesAt(fields object.Fields, paths []object.Path) (values redact.Secrets) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if anyEqual(paths, path) {
			values = append(values, fmt.Sprint(value))
		}
		return value
	})
	return values
}

// PathsWith finds the fields that contain any of the secrets, except the fields that identify the object.
func PathsWith(fields object.Fields, secrets redact.Secrets) (paths []object.Path) {
	if len(secrets) == 0 {
		return nil
	}
	fields.EditLeaves(func(path object.Path, value any) any {
		if !isIdentity(path) && containsSecret(value, secrets) {
			paths = append(paths, slices.Clone(path))
		}
		return value
	})
	return paths
}

// ownSecrets returns a test for the fields that hold a Secret's values. It allows for a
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
		case "metadata":
			if len(path) == 3 && path[1] == "annotations" { // Tools copy whole manifests into annotations.
				return !strings.HasPrefix(path[2], "weir.dev/") && containsSecret(value, values)
			}
			return len(path) > 2 && (path[1] == "data" || path[1] == "stringData") // They were indented too far.
		case "apiVersion", "kind", "type", "immutable":
			return false
		}
		return !custom
	}
}

// YAML writes an object as it is, with nothing masked. It returns "" for nil.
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
		if own(path, value) || anyAlike(hidden.Paths, path) || !isIdentity(path) && containsSecret(value, hidden.Values) {
			found[key(path)] = value
		}
		return value
	})
	return found
}

func containsSecret(value any, secrets redact.Secrets) bool {
	text := fmt.Sprint(value)
	return secrets.Values(text) != text
}

func anyEqual(paths []object.Path, path object.Path) bool {
	return slices.ContainsFunc(paths, func(p object.Path) bool { return slices.Equal(p, path) })
}

func anyAlike(paths []object.Path, path object.Path) bool {
	return slices.ContainsFunc(paths, func(p object.Path) bool { return alike(p, path) })
}

// isIdentity reports whether a field is one like kind or metadata.name, without which a diff could not be read.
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
