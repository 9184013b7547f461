package edit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

const (
	textTag = "!!str"
	nullTag = "!!null"
)

// Text is a value that stays a string, whatever it looks like.
func Text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: textTag, Style: yaml.DoubleQuotedStyle, Value: value}
}

// Map is a mapping of keys to strings, given as key, value, key, value. A key with an empty value is left out.
func Map(pairs ...string) *yaml.Node {
	m := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			m.Content = append(m.Content, Text(pair[0]), Text(pair[1]))
		}
	}
	return m
}

// Nest puts a value under a chain of keys.
func Nest(keys object.Path, value *yaml.Node) *yaml.Node {
	for _, key := range slices.Backward(keys) {
		value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{Text(key), value}}
	}
	return value
}

// Join makes one mapping of several.
func Join(mappings ...*yaml.Node) *yaml.Node {
	joined := Map()
	for _, m := range mappings {
		joined.Content = append(joined.Content, m.Content...)
	}
	return joined
}

// Block writes a mapping or a list as a document of its own.
func Block(value *yaml.Node) string { return strings.Join(usual.block(value), "\n") + "\n" }

var plainText = regexp.MustCompile(`^[\w$/]([-\w ./:@+*~^$<>=|!{}]*[-\w./*}>])?$`)

// isPlain reports whether a string may stand with no quotes: YAML 1.1 and 1.2 must both read it as itself.
func isPlain(value string) bool {
	var node yaml.Node
	if !plainText.MatchString(value) || yaml.Unmarshal([]byte(value), &node) != nil || len(node.Content) == 0 ||
		node.Content[0].Tag != textTag {
		return false
	}
	asKubectl, err := kubeyaml.YAMLToJSON([]byte(value))
	var read string
	return err == nil && json.Unmarshal(asKubectl, &read) == nil && read == value
}

// quote writes a string in the form that JSON and YAML share.
func quote(value string) string {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	var b strings.Builder
	for _, r := range strings.TrimSpace(encoded.String()) {
		if r <= 0xffff && !strconv.IsPrint(r) { // JSON allows more of these than YAML
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// style is how a document writes what is added to it.
type style struct {
	json bool
	// step is the indent of a mapping under its key, and listStep that of a list.
	step, listStep int
}

var usual = style{step: 2}

// flow writes a value on one line.
func (s style) flow(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "{" + s.members(node) + "}"
	case node.Kind == yaml.SequenceNode:
		return "[" + s.members(node) + "]"
	case !s.json && isPlain(node.Value) && !strings.ContainsAny(node.Value, "{}"):
		return node.Value
	}
	return quote(node.Value)
}

func (s style) members(collection *yaml.Node) string {
	var b strings.Builder
	for i, member := range collection.Content {
		if collection.Kind == yaml.MappingNode && i%2 == 1 {
			b.WriteString(": ")
		} else if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(s.flow(member))
	}
	return b.String()
}

// block writes the lines of a mapping or a list.
func (s style) block(collection *yaml.Node) (lines []string) {
	if collection.Kind == yaml.SequenceNode {
		for _, item := range collection.Content {
			inner := []string{s.flow(item)}
			if len(item.Content) > 0 {
				inner = s.block(item)
			}
			lines = append(lines, "- "+inner[0])
			lines = append(lines, indent(inner[1:], 2)...)
		}
		return lines
	}
	for pair := range slices.Chunk(collection.Content, 2) {
		key, value := s.flow(pair[0])+":", pair[1]
		switch {
		case len(value.Content) > 0:
			lines = append(lines, key)
			lines = append(lines, indent(s.block(value), s.under(value))...)
		case isLines(value.Value):
			lines = append(lines, key+" |")
			lines = append(lines, indent(strings.Split(strings.TrimSuffix(value.Value, "\n"), "\n"), s.step)...)
		default:
			lines = append(lines, key+" "+s.flow(value))
		}
	}
	return lines
}

// under is the indent of a collection below its key.
func (s style) under(collection *yaml.Node) int {
	if collection.Kind == yaml.SequenceNode {
		return s.listStep
	}
	return s.step
}

var wholeLines = regexp.MustCompile(`^[[:graph:]][[:print:]]*\n([[:print:]]*[[:graph:]]\n)+$`)

// isLines reports whether a string is best written as a literal block.
func isLines(value string) bool { return wholeLines.MatchString(value) }

func indent(lines []string, by int) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		if line != "" {
			indented[i] = strings.Repeat(" ", by) + line
		}
	}
	return indented
}
