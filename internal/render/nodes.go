package render

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is four times that of the deepest CRDs in common use.
	maxDepth = 256
	// maxAliasBytes bounds what aliases add to one document. The API server would refuse far less.
	maxAliasBytes = 16 << 20
	// nodeBytes is about what a decoded value costs, besides its text.
	nodeBytes = 16

	templateHint = "If this is a template, list it in .weirignore."
)

var (
	tooDeep        = fmt.Sprintf("is nested deeper than the limit of %d levels", maxDepth)
	tooManyAliases = fmt.Sprintf("its aliases expand beyond the limit of %d MiB, or make up nearly all of it", maxAliasBytes>>20)
)

// extent is the size and depth of a node with its aliases expanded.
type extent struct{ bytes, depth int }

// measurer applies the limits without expanding anything.
type measurer struct {
	doc     *document
	anchors map[*yaml.Node]extent
	aliased int
	fault   *fault
}

// checkLimits refuses a document that would cost too much to decode.
func (d *document) checkLimits() *fault {
	m := measurer{doc: d, anchors: map[*yaml.Node]extent{}}
	m.measure(d.root, 0)
	return m.fault
}

func (m *measurer) measure(node *yaml.Node, depth int) extent {
	e := extent{bytes: nodeBytes + len(node.Value)}
	if node.Kind == yaml.AliasNode {
		var closed bool
		if e, closed = m.anchors[node.Alias]; !closed {
			m.refuse(node, "an alias refers to an anchor that holds it")
		}
		if m.aliased += e.bytes; m.aliased > maxAliasBytes {
			m.refuse(node, tooManyAliases)
		}
	}
	if depth+e.depth > maxDepth {
		m.refuse(node, tooDeep)
	}
	for _, child := range node.Content {
		if m.fault != nil {
			break
		}
		inner := m.measure(child, depth+1)
		e = extent{e.bytes + inner.bytes, max(e.depth, inner.depth+1)}
	}
	if node.Anchor != "" {
		m.anchors[node] = e
	}
	return e
}

func (m *measurer) refuse(node *yaml.Node, message string) {
	if m.fault == nil {
		m.fault = &fault{line: m.doc.line(node), message: message}
	}
}

// checkKeys finds the keys that would lose a value: those given twice, and those that JSON cannot hold.
func (d *document) checkKeys(node *yaml.Node) []*fault {
	var faults []*fault
	if node.Kind == yaml.MappingNode {
		seen := make(map[string]*yaml.Node, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			at, key := node.Content[i], follow(node.Content[i])
			switch name := keyName(key); {
			case key.Kind != yaml.ScalarNode:
				return []*fault{{line: d.line(at), message: "a key is a mapping or a list", hint: "Put quotes around a value that begins with {{. " + templateHint}}
			case key.Tag == "!!null":
				faults = append(faults, &fault{line: d.line(at), message: "a key is empty or null", hint: "Put it in quotes."})
			case seen[name] != nil && key.Tag != "!!merge":
				faults = append(faults, &fault{
					line: d.line(at), message: fmt.Sprintf("key %q is given twice, first on line %d", key.Value, d.line(seen[name])),
					hint: "Remove one. If they belong to two objects, put --- between them.",
				})
			default:
				seen[name] = at
			}
		}
	}
	for _, child := range node.Content {
		faults = append(faults, d.checkKeys(child)...)
	}
	return faults
}

// keyName is the key that kubectl makes of a node: it reads YAML 1.1, where "on" is true.
func keyName(key *yaml.Node) string {
	if key.Style == 0 {
		switch key.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "True", "TRUE":
			return "true"
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "False", "FALSE":
			return "false"
		}
		if n, err := strconv.ParseInt(strings.ReplaceAll(key.Value, "_", ""), 0, 64); key.Tag == "!!int" && err == nil {
			return strconv.FormatInt(n, 10)
		}
	}
	return key.Value
}

func follow(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// lookup finds the node at a path, through aliases and merge keys, or gives nil.
func lookup(node *yaml.Node, path ...string) *yaml.Node {
	for _, step := range path {
		node = member(follow(node), step, map[*yaml.Node]bool{})
	}
	return follow(node)
}

func member(node *yaml.Node, step string, merged map[*yaml.Node]bool) *yaml.Node {
	if node == nil {
		return nil
	}
	if i, err := strconv.Atoi(step); node.Kind == yaml.SequenceNode && err == nil && i >= 0 && i < len(node.Content) {
		return node.Content[i]
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	var sources []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		switch key, value := follow(node.Content[i]), follow(node.Content[i+1]); {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == "!!merge":
			sources = append(sources, value)
		case key.Value == step:
			return value
		}
	}
	for _, source := range sources {
		if source = follow(source); !merged[source] {
			merged[source] = true
			if found := member(source, step, merged); found != nil {
				return found
			}
		}
	}
	return nil
}

// scalar is the text at a path, or "".
func scalar(node *yaml.Node, path ...string) string {
	if node = lookup(node, path...); node == nil || node.Kind != yaml.ScalarNode || node.Tag == "!!null" {
		return ""
	}
	return node.Value
}

// items are the members of the list at a path.
func items(node *yaml.Node, path ...string) []*yaml.Node {
	if node = lookup(node, path...); node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}
