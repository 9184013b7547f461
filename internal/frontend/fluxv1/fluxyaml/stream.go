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
	unquoted map[variable]bool
}

// variable is a field whose value is a variable. Its path leaves out list indexes, since a patch may insert items, and
// the items of an enclosing List.
type variable struct{ path, text string }

// eachVariable visits the fields that begin with one.
func eachVariable(fields object.Fields, visit func(object.Path, variable)) {
	fields.EditLeaves(func(path object.Path, value any) any {
		if text, _ := value.(string); strings.HasPrefix(text, "${") {
			keys := slices.DeleteFunc(slices.Clone(path), func(step string) bool {
				return strings.Trim(step, "0123456789") == ""
			})
			visit(path, variable{strings.TrimPrefix(keys.Pointer(), "/items"), text})
		}
		return value
	})
}

func readStream(data []byte) (stream, *document.Fault) {
	var s stream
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
		}
		if bad != nil {
			return nil, bad
		}
		s = append(s, printed{fields, unquotedVariables(fields, doc.Root)})
	}
	return s, nil
}

func unquotedVariables(fields object.Fields, root *yaml.Node) map[variable]bool {
	unquoted := map[variable]bool{}
	eachVariable(fields, func(path object.Path, v variable) {
		if node := document.Lookup(root, path...); node != nil && node.Style == 0 {
			unquoted[v] = true
		}
	})
	return unquoted
}

// manifests returns all that a patch may name: each document, and the items of each list. A document of a kind such as
// AllowList may be an object in its own right. The results share their fields with the stream.
func (s stream) manifests() (all []printed) {
	for _, doc := range s {
		all = append(all, doc)
		if !strings.HasSuffix(doc.fields.Text("kind"), "List") {
			continue
		}
		for _, item := range doc.fields.Maps("items") {
			all = append(all, printed{item, doc.unquoted})
		}
	}
	return all
}

// bytes writes JSON, which is quicker to read again, unless that would put quotes around a variable.
func (s stream) bytes() (data []byte) {
	needsYAML := slices.ContainsFunc(s, func(doc printed) bool { return len(doc.unquoted) > 0 })
	for _, doc := range s {
		text, _ := json.Marshal(doc.fields) // it came from JSON
		if needsYAML {
			text = doc.asYAML(text)
		}
		data = append(data, text...)
		data = append(data, '\n')
	}
	return data
}

// asYAML keeps the quotes of every string but the variables that had none, so that no value changes its type.
func (p printed) asYAML(text []byte) []byte {
	doc, _ := document.First(text) // it is valid JSON
	eachVariable(p.fields, func(path object.Path, v variable) {
		if !p.unquoted[v] {
			return
		}
		for i := range len(path) + 1 { // inside braces, a variable would need its quotes
			document.Lookup(doc.Root, path[:i]...).Style = 0
		}
	})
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
