package fluxyaml

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// stream is what a generator printed, decoded so that it can be patched.
type stream []printed

// printed is one document of a stream.
type printed struct {
	fields object.Fields
	// unquoted are the fields that hold a variable with no quotes, and so may become a number or a boolean.
	unquoted []object.Path
}

func readStream(data []byte) (s stream, _ *document.Fault) {
	for doc, bad := range document.All(data) {
		if bad != nil {
			return nil, bad
		}
		if doc.Root == nil {
			continue
		}
		fields, bad := valuesOf(doc)
		if bad != nil && document.Lookup(doc.Root, "kind") == nil {
			return nil, &document.Fault{Line: doc.Line(doc.Root), Message: "is not a manifest"}
		} else if bad != nil {
			return nil, bad
		}
		s = append(s, printed{fields, unquotedVariables(fields, doc.Root)})
	}
	return s, nil
}

func unquotedVariables(fields object.Fields, root *yaml.Node) (paths []object.Path) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if text, _ := value.(string); strings.HasPrefix(text, "${") {
			if node := document.Lookup(root, path...); node != nil && node.Style == 0 {
				paths = append(paths, slices.Clone(path))
			}
		}
		return value
	})
	return paths
}

// manifests has the items of a list in its place. A change to one is a change to the stream.
func (s stream) manifests() (all []object.Fields) {
	for _, doc := range s {
		if !strings.HasSuffix(doc.fields.Text("kind"), "List") || doc.fields["items"] == nil {
			all = append(all, doc.fields)
		}
		all = append(all, doc.fields.Maps("items")...)
	}
	return all
}

// bytes writes JSON, which is quicker to read again, unless that would put quotes around a variable.
func (s stream) bytes() (data []byte) {
	needsYAML := slices.ContainsFunc(s, func(doc printed) bool { return len(doc.unquoted) > 0 })
	for _, doc := range s {
		text, _ := json.Marshal(doc.fields) // it came from JSON
		if needsYAML {
			text = asYAML(text, doc.unquoted)
		}
		data = append(append(data, text...), '\n')
	}
	return data
}

// asYAML keeps the quotes of every string but the variables at some paths, so that no value changes its type.
func asYAML(text []byte, unquoted []object.Path) []byte {
	doc, _ := document.First(text) // it is valid JSON
	for _, path := range unquoted {
		node := document.Lookup(doc.Root, path...)
		if node == nil || !strings.HasPrefix(node.Value, "${") {
			continue // a patch has set it
		}
		for i := range len(path) + 1 { // inside braces, a variable would need its quotes
			document.Lookup(doc.Root, path[:i]...).Style = 0
		}
	}
	spellNulls(doc.Root)
	text, _ = yaml.Marshal(doc.Root) // its nodes are well formed
	return append([]byte("---\n"), text...)
}

// spellNulls keeps them from being written as empty strings.
func spellNulls(node *yaml.Node) {
	if node.Tag == "!!null" {
		node.Value = "null"
	}
	for _, child := range node.Content {
		spellNulls(child)
	}
}
