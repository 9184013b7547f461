package object

import (
	"fmt"
	"strconv"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Fields is a decoded object of any kind. It stays unstructured because Go
// types drop the fields that they do not know.
type Fields map[string]any

// Decode reads JSON as the API server does: whole numbers stay int64.
func Decode(data []byte) (Fields, error) {
	var fields map[string]any
	err := kjson.Unmarshal(data, &fields)
	return fields, err
}

// Get returns the value under a chain of keys, or nil.
func (f Fields) Get(keys ...string) any {
	var value any = map[string]any(f)
	for _, key := range keys {
		parent, _ := value.(map[string]any)
		value = parent[key]
	}
	return value
}

// Text returns the string under keys, or "".
func (f Fields) Text(keys ...string) string {
	text, _ := f.Get(keys...).(string)
	return text
}

// Map returns the mapping under keys, or nil.
func (f Fields) Map(keys ...string) Fields {
	m, _ := f.Get(keys...).(map[string]any)
	return m
}

// Maps returns the mappings in the list under keys.
func (f Fields) Maps(keys ...string) []Fields {
	list, _ := f.Get(keys...).([]any)
	var maps []Fields
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			maps = append(maps, m)
		}
	}
	return maps
}

// Set puts a value under keys, and makes the mappings on the way.
func (f Fields) Set(value any, keys ...string) {
	for _, key := range keys[:len(keys)-1] {
		if f.Map(key) == nil {
			f[key] = map[string]any{}
		}
		f = f.Map(key)
	}
	f[keys[len(keys)-1]] = value
}

// Path leads to a field: each step is a key, or a list index in digits.
type Path []string

var (
	toPointer   = strings.NewReplacer("~", "~0", "/", "~1")
	fromPointer = strings.NewReplacer("~1", "/", "~0", "~")
)

// ParsePointer reads a JSON pointer (RFC 6901).
func ParsePointer(pointer string) (Path, error) {
	rest, ok := strings.CutPrefix(pointer, "/")
	if !ok || rest == "" {
		return nil, fmt.Errorf("%q is not a JSON pointer such as /spec/replicas", pointer)
	}
	path := strings.Split(rest, "/")
	for i, step := range path {
		path[i] = fromPointer.Replace(step)
	}
	return path, nil
}

// Pointer gives the path as a JSON pointer.
func (p Path) Pointer() string {
	var b strings.Builder
	for _, step := range p {
		b.WriteString("/" + toPointer.Replace(step))
	}
	return b.String()
}

// String gives the path as the API server would: "spec.ports[0].name".
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		if _, err := strconv.Atoi(step); err == nil {
			b.WriteString("[" + step + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		b.WriteString(step)
	}
	return b.String()
}

// EditLeaves calls edit for each scalar, and stores what it returns.
// The path is only valid during the call.
func (f Fields) EditLeaves(edit func(path Path, value any) any) {
	editLeaves(map[string]any(f), nil, edit)
}

func editLeaves(value any, path Path, edit func(Path, any) any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = editLeaves(child, append(path, key), edit)
		}
		return value
	case []any:
		for i, child := range value {
			value[i] = editLeaves(child, append(path, strconv.Itoa(i)), edit)
		}
		return value
	}
	return edit(path, value)
}
