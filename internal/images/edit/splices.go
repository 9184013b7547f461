package edit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Each function here gives the splices that may make one change, the smallest first.

func (t text) replacements(node, value *yaml.Node) []splice {
	from, to, s := t.start(node), t.end(node), t.style()
	var splices []splice
	switch {
	case len(value.Content) > 0:
		splices = t.blockBelow(node, value)
	case isBlockText(node):
		splices = []splice{t.changedLines(node, value.Value)}
	default:
		splices = t.inStyle(node, value.Value)
	}
	if isEmpty(node) {
		return append(splices, splice{from, to, " " + s.flow(value)}, splice{from, to, ": " + s.flow(value)})
	}
	return append(splices, splice{from, to, s.flow(value)})
}

// inStyle keeps a scalar's quotes, and if it can, the spelling of all but its end.
func (t text) inStyle(node *yaml.Node, value string) []splice {
	from, to := t.start(node), t.end(node)
	whole, closing := value, ""
	switch {
	case node.Style&yaml.DoubleQuotedStyle != 0:
		whole, closing = quote(value), `"`
	case node.Style&yaml.SingleQuotedStyle != 0:
		whole, closing = "'"+strings.ReplaceAll(value, "'", "''")+"'", "'"
	case !isPlain(value) || t.IsJSON || isEmpty(node):
		return nil
	}
	same := commonPrefix([]byte(node.Value), []byte(value))
	if tail := node.Value[same:] + closing; strings.HasSuffix(t.src[from:to], tail) {
		return []splice{{to - len(tail), to, value[same:] + closing}, {from, to, whole}}
	}
	return []splice{{from, to, whole}}
}

func commonPrefix[T comparable](a, b []T) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// changedLines replaces only those lines of a block scalar that differ.
func (t text) changedLines(node *yaml.Node, value string) splice {
	from, _, by := t.content(node)
	old := strings.Split(strings.TrimRight(node.Value, "\n"), "\n")
	next := strings.Split(strings.TrimRight(value, "\n"), "\n")
	head, tail := commonPrefix(old, next), 0
	for tail < min(len(old), len(next))-head && old[len(old)-1-tail] == next[len(next)-1-tail] {
		tail++
	}
	// Each line is taken with the line end before it, since the last may have none after it.
	past := func(at, lines int) int {
		for range lines {
			at = t.lineEnd(min(at+1, len(t.src)))
		}
		return at
	}
	from = past(max(from-1, 0), head)
	return splice{from, past(from, len(old)-head-tail), newLines(next[head:len(next)-tail], by)}
}

// newLines gives lines that are to follow the end of another.
func newLines(lines []string, by int) string {
	return strings.Join(append([]string{""}, indent(lines, by)...), "\n")
}

// blockBelow puts a collection on the lines below a key whose value is null.
func (t text) blockBelow(null, value *yaml.Node) []splice {
	parent := holder(t.Root, null)
	if parent == nil || parent.Kind != yaml.MappingNode || isFlow(parent) {
		return nil
	}
	s := t.style()
	from, to := len(strings.TrimRight(t.src[:t.start(null)], " ")), t.end(null)
	return []splice{{
		from, t.lineEnd(to), t.src[to:t.lineEnd(to)] + newLines(s.block(value), t.indent(parent)+s.under(value)),
	}}
}

func (t text) additions(collection, addition *yaml.Node) []splice {
	s := t.style()
	if len(collection.Content) == 0 {
		at := t.start(collection) + 1
		return []splice{{at, at, s.members(addition)}}
	}
	first, last := t.Index(collection.Content[0]), t.end(collection.Content[len(collection.Content)-1])
	if isFlow(collection) {
		comma := ", "
		if t.beginsLine(first) {
			comma = ",\n" + t.src[t.lineStart(first):first]
		}
		return []splice{{last, last, comma + s.members(addition)}, {first, first, s.members(addition) + comma}}
	}
	lines, end := newLines(s.block(addition), t.indent(collection)), t.lineEnd(last)
	// A block scalar at the very end of a file would gain a newline from a line after it.
	return []splice{
		{end, end, lines},
		{first, first, strings.TrimLeft(lines, "\n ") + "\n" + strings.Repeat(" ", t.indent(collection))},
	}
}

// removals take out size members of a collection: an item, or a key and its value.
func (t text) removals(collection *yaml.Node, first, size int) []splice {
	members := collection.Content
	from, to := t.Index(members[first]), t.end(members[first+size-1])
	var splices []splice
	if !isFlow(collection) {
		if collection.Kind == yaml.SequenceNode {
			from = max(strings.LastIndexByte(t.src[:from], '-'), 0)
		}
		// The line goes with the line end before it, which is how it would have been added.
		if start := t.lineStart(from); t.beginsLine(from) {
			splices = []splice{{start - len("\n"), t.lineEnd(to), ""}, {start, min(t.lineEnd(to)+1, len(t.src)), ""}}
		}
	}
	switch {
	case len(members) == size:
		empty := usual.flow(&yaml.Node{Kind: collection.Kind})
		return append(splices, splice{from, to, ""}, splice{from, t.skip(to) + len(","), ""}, splice{from, to, empty})
	case first+size < len(members):
		return append(splices, splice{from, t.Index(members[first+size]), ""})
	}
	return append(splices, splice{t.end(members[first-1]), to, ""}, splice{from, to, ""})
}
