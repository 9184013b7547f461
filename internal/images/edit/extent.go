package edit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
)

// text finds where the nodes of a document begin and end. The parser gives only
// beginnings. A wrong guess does no harm, since every splice is checked.
type text struct {
	*document.Document
	src string
}

var (
	gap      = regexp.MustCompile(`^(\s|#[^\n]*)*`)
	property = regexp.MustCompile(`^(&[-\w]+|![^\s,\]}]*)`)
	quoted   = regexp.MustCompile(`(?s)^("([^"\\]|\\.)*"|'([^']|'')*')`)
)

// skip passes white space and comments.
func (t text) skip(at int) int { return at + len(gap.FindString(t.src[at:])) }

func (t text) lineStart(at int) int { return strings.LastIndexByte(t.src[:at], '\n') + 1 }

func (t text) lineEnd(at int) int {
	line, _, _ := strings.Cut(t.src[at:], "\n")
	return at + len(line)
}

func (t text) column(at int) int { return at - t.lineStart(at) }

func (t text) beginsLine(at int) bool { return strings.TrimSpace(t.src[t.lineStart(at):at]) == "" }

func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && node.Style&^yaml.TaggedStyle == 0
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isBlockText(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// start is where a node's value begins, past its anchor and its tag.
func (t text) start(node *yaml.Node) int {
	at := t.Index(node)
	if node.Anchor == "" && node.Style&yaml.TaggedStyle == 0 {
		return at
	}
	for next := at; property.MatchString(t.src[next:]); next = t.skip(at) {
		at = next + len(property.FindString(t.src[next:]))
	}
	if isEmpty(node) {
		return at
	}
	return t.skip(at)
}

// end is just past a node's last byte.
func (t text) end(node *yaml.Node) int {
	at := t.start(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return min(at+1+len(node.Value), len(t.src))
	case node.Kind != yaml.ScalarNode:
		return t.collectionEnd(node, at)
	case isBlockText(node):
		_, end, _ := t.content(node)
		return end
	case node.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		return at + len(quoted.FindString(t.src[at:]))
	case t.IsJSON && node.Tag == nullTag:
		return at + len("null")
	}
	for word := range strings.FieldsSeq(node.Value) { // its lines may be folded
		if i := strings.Index(t.src[at:], word); i >= 0 {
			at += i + len(word)
		}
	}
	return at
}

func (t text) collectionEnd(node *yaml.Node, start int) int {
	at := min(start+1, len(t.src))
	if len(node.Content) > 0 {
		at = t.end(node.Content[len(node.Content)-1])
	}
	// A pair in a flow list has no braces.
	if !isFlow(node) || !strings.ContainsAny(t.src[start:min(start+1, len(t.src))], "{[") {
		return at
	}
	at = t.skip(at)
	if strings.HasPrefix(t.src[at:], ",") {
		at = t.skip(at + 1)
	}
	return min(at+1, len(t.src))
}

// content gives the lines of a block scalar, and their indent.
func (t text) content(node *yaml.Node) (from, to, indent int) {
	start := t.start(node)
	to = t.lineEnd(start)
	from = min(to+1, len(t.src))
	header, _, _ := strings.Cut(t.src[start:to], "#")
	keeps := strings.Contains(header, "+")
	indent = indentOf(t.src[from:]) - indentOf(node.Value)
	if strings.TrimSpace(node.Value) == "" {
		indent = len(t.src)
	}
	for at := from; at < len(t.src); at = t.lineEnd(at) + 1 {
		line := t.src[at:t.lineEnd(at)]
		if strings.Trim(line[:min(max(indent, 0), len(line))], " ") != "" {
			break
		}
		if len(line) > indent || keeps {
			to = at + len(line)
		}
	}
	return from, to, max(indent, 0)
}

// indentOf counts the spaces before the first line that has more.
func indentOf(lines string) int {
	first := len(lines) - len(strings.TrimLeft(lines, " \n"))
	return first - strings.LastIndexByte(lines[:first], '\n') - 1
}

// holder finds the collection that a node is in, or returns nil.
func holder(root, node *yaml.Node) *yaml.Node {
	if slices.Contains(root.Content, node) {
		return root
	}
	for _, child := range root.Content {
		if parent := holder(child, node); parent != nil {
			return parent
		}
	}
	return nil
}

// style takes the indents from the first mapping and the first list that the document has under a key.
func (t text) style() style {
	steps := map[yaml.Kind]int{}
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		for i, child := range node.Content {
			_, known := steps[child.Kind]
			if !known && node.Kind == yaml.MappingNode && i%2 == 1 && len(child.Content) > 0 && !isFlow(child) {
				steps[child.Kind] = max(t.indent(child)-t.indent(node), 0)
			}
			visit(child)
		}
	}
	visit(t.Root)
	return style{json: t.IsJSON, step: cmp.Or(steps[yaml.MappingNode], usual.step), listStep: steps[yaml.SequenceNode]}
}

// indent is the column of a block collection's keys or dashes.
func (t text) indent(collection *yaml.Node) int {
	if collection.Kind == yaml.MappingNode {
		return t.column(t.Index(collection.Content[0]))
	}
	return t.column(t.start(collection))
}
