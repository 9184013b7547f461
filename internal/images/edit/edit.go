// Package edit changes single values in a YAML or JSON file, and no other byte.
//
// Nothing is serialised again. Each edit is a splice at a node's position, and
// is kept only if the text then parses to the same tree but for that node.
package edit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// errLayout means that no splice gives the wanted document.
var errLayout = errors.New("is laid out in a way that weir cannot edit safely")

// File is a file that is being edited.
type File struct {
	*document.File
	Docs []*Doc
}

// Doc is one document of a File.
type Doc struct {
	raw    *[]byte
	parsed *document.Document
}

// Open cuts a file into documents, which are parsed when they are first used.
func Open(data []byte) (*File, error) {
	cut, bad := document.Cut(data)
	if bad != nil {
		return nil, bad
	}
	f := &File{File: cut}
	for i := range cut.Parts {
		f.Docs = append(f.Docs, &Doc{raw: &cut.Parts[i]})
	}
	return f, nil
}

// Root is the document as it now stands, or nil if it is empty or broken.
func (d *Doc) Root() *yaml.Node {
	if d.parsed == nil {
		d.parsed = parse(*d.raw)
	}
	return d.parsed.Root
}

// parse returns a document with no root unless the text is exactly one valid document.
func parse(raw []byte) *document.Document {
	only, n := &document.Document{}, 0
	for doc, bad := range document.All(raw) {
		n++
		if n > 1 || bad != nil || doc.Root == nil || doc.CheckLimits() != nil {
			return &document.Document{}
		}
		only = doc
	}
	return only
}

// Set puts a value at a path, and makes the mappings on the way. If the path leads
// through an alias, the anchor is changed, and with it all that refer to it.
func (d *Doc) Set(path object.Path, value *yaml.Node) error {
	node, rest := d.Root(), path
	for len(rest) > 0 {
		child := document.Lookup(node, rest[0])
		if child == nil {
			break
		}
		node, rest = child, rest[1:]
	}
	switch {
	case node == nil:
		return errLayout
	case len(rest) == 0 && shape(node, false) == shape(value, false):
		return nil
	case len(rest) == 0 && node.Kind == yaml.ScalarNode, node.Tag == nullTag:
		return d.replace(node, Nest(rest, value))
	case len(rest) > 0 && node.Kind == yaml.MappingNode:
		return d.extend(node, Nest(rest, value))
	}
	return fmt.Errorf("%s is not of the type that weir expects", path[:len(path)-len(rest)])
}

// SetScalar gives a scalar of Root another text, which stays a string. The nodes of Root are then no longer valid.
func (d *Doc) SetScalar(node *yaml.Node, value string) error { return d.replace(node, Text(value)) }

// Checkpoint returns a function that undoes all later edits.
func (d *Doc) Checkpoint() (undo func()) {
	raw := *d.raw
	return func() { *d.raw, d.parsed = raw, nil }
}

// Append adds an item to the list at a path, and makes the list if there is none.
func (d *Doc) Append(path object.Path, item *yaml.Node) error {
	addition := &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{item}}
	if list := document.Lookup(d.Root(), path...); list != nil && list.Kind == yaml.SequenceNode {
		return d.extend(list, addition)
	}
	return d.Set(path, addition)
}

// Remove takes out a key or an item. If that was the last one, it removes the mapping or list too.
func (d *Doc) Remove(path object.Path) error {
	if document.Lookup(d.Root(), path...) == nil {
		return nil
	}
	last := len(path) - 1
	parent := document.Lookup(d.Root(), path[:last]...)
	first, size := 0, 2
	if parent.Kind == yaml.SequenceNode {
		first, _ = strconv.Atoi(path[last]) // the lookup has read it
		size = 1
	} else {
		for first < len(parent.Content) && parent.Content[first].Value != path[last] {
			first += 2
		}
	}
	switch {
	case first == len(parent.Content):
		return fmt.Errorf("%s comes from a merge key (<<)", path)
	case len(parent.Content) == size && last > 0 && parent.Anchor == "":
		return d.Remove(path[:last])
	}
	splices := d.text().removals(parent, first, size)
	parent.Content = slices.Delete(parent.Content, first, first+size)
	return d.choose(splices)
}

func (d *Doc) text() text { return text{d.parsed, string(d.parsed.Text)} }

func (d *Doc) replace(node, value *yaml.Node) error {
	splices := d.text().replacements(node, value)
	node.Kind = value.Kind
	node.Tag = value.Tag
	node.Style = value.Style
	node.Value = value.Value
	node.Content = value.Content
	return d.choose(splices)
}

func (d *Doc) extend(collection, addition *yaml.Node) error {
	splices := d.text().additions(collection, addition)
	collection.Content = append(collection.Content, addition.Content...)
	return d.choose(splices)
}

// splice puts text in the place of a range of a document.
type splice struct {
	from, to int
	text     string
}

// choose keeps the first splice that gives the tree, which the caller has changed to what it should become.
func (d *Doc) choose(splices []splice) error {
	before := d.parsed
	d.parsed = nil
	want := shape(before.Root, true)
	for _, s := range splices {
		if s.from < 0 || s.to < s.from || s.to > len(before.Text) {
			continue
		}
		raw := before.Splice(*d.raw, s.from, s.to, s.text)
		if after := parse(raw); after.Root != nil && shape(after.Root, true) == want {
			*d.raw, d.parsed = raw, after
			return nil
		}
	}
	return errLayout
}

// oldBoolean matches what kubectl, which reads YAML 1.1, does not take for a string.
var oldBoolean = regexp.MustCompile(`^([yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF)$`)

// shape is equal for trees that differ only in layout, and in the order of keys.
func shape(node *yaml.Node, anchors bool) string {
	var parts []string
	switch {
	case node.Kind == yaml.AliasNode:
		return "*" + node.Value
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			parts = append(parts, shape(pair[0], anchors)+":"+shape(pair[1], anchors))
		}
		slices.Sort(parts)
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			parts = append(parts, shape(item, anchors))
		}
	case node.Style == 0 && oldBoolean.MatchString(node.Value):
		parts = []string{"!!bool", node.Value}
	case node.Tag != nullTag:
		parts = []string{node.Tag, strconv.Quote(node.Value)}
	}
	if anchors {
		parts = append(parts, "&"+node.Anchor)
	}
	return fmt.Sprint(node.Kind, parts)
}
