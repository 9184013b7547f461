package document

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const templateHint = "If this is a template, list it in .weirignore."

// HintOutsideManifests leaves out advice that holds only for a file under a source's paths.
func (f *Fault) HintOutsideManifests() string {
	return strings.TrimSpace(strings.TrimSuffix(f.Hint, templateHint))
}

// CheckKeys finds the keys that would lose a value: those given twice, and those that JSON cannot hold.
func (d *Document) CheckKeys(node *yaml.Node) []*Fault {
	var faults []*Fault
	if node.Kind == yaml.MappingNode {
		seen := make(map[string]*yaml.Node, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			at, key := node.Content[i], Follow(node.Content[i])
			name := keyName(key)
			switch {
			case key.Kind != yaml.ScalarNode:
				return []*Fault{{
					Line:    d.Line(at),
					Message: "a key is a mapping or a list",
					Hint:    "Put quotes around a value that begins with {{. " + templateHint,
				}}
			case key.Tag == "!!null":
				faults = append(faults,
					&Fault{Line: d.Line(at), Message: "a key is empty or null", Hint: "Put it in quotes."})
			case seen[name] != nil && key.Tag != "!!merge":
				faults = append(faults, &Fault{
					Line:    d.Line(at),
					Message: fmt.Sprintf("key %q is given twice, first on line %d", key.Value, d.Line(seen[name])),
					Hint:    "Remove one. If they belong to two objects, put --- between them.",
					Repeats: true,
				})
			default:
				seen[name] = at
			}
		}
	}
	for _, child := range node.Content {
		faults = append(faults, d.CheckKeys(child)...)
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

// Follow gives the node that an alias stands for.
func Follow(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Lookup finds the node at a path, through aliases and merge keys, or gives nil.
func Lookup(node *yaml.Node, path ...string) *yaml.Node {
	for _, step := range path {
		node = member(Follow(node), step, map[*yaml.Node]bool{})
	}
	return Follow(node)
}

// member finds one step of a path. merged has the mappings that merge keys have led to, which ends a loop of them.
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
		key, value := Follow(node.Content[i]), Follow(node.Content[i+1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == "!!merge":
			sources = append(sources, value)
		case key.Value == step:
			return value
		}
	}
	for _, source := range sources {
		source = Follow(source)
		if !merged[source] {
			merged[source] = true
			if found := member(source, step, merged); found != nil {
				return found
			}
		}
	}
	return nil
}

// Scalar is the text at a path, or "".
func Scalar(node *yaml.Node, path ...string) string {
	node = Lookup(node, path...)
	if node == nil || node.Kind != yaml.ScalarNode || node.Tag == "!!null" {
		return ""
	}
	return node.Value
}

// Items are the members of the list at a path.
func Items(node *yaml.Node, path ...string) []*yaml.Node {
	node = Lookup(node, path...)
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}
