package document

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is four times that of the deepest CRDs in common use.
	maxDepth = 256
	// maxAliasBytes bounds what aliases add to one file. The API server would refuse far less.
	maxAliasBytes = 16 << 20
	// nodeBytes is about what a decoded value costs, besides its text.
	nodeBytes = 16
	// maxValues bounds the keys and values of one document. Each takes some 500 bytes while it is parsed.
	maxValues = 1_000_000
	// maxDocuments bounds the documents of one file.
	maxDocuments = 100_000
)

var (
	tooDeep        = fmt.Sprintf("is nested deeper than the limit of %d levels", maxDepth)
	tooManyAliases = fmt.Sprintf("its aliases expand beyond the limit of %d MiB, or make up nearly all of it",
		maxAliasBytes>>20)
	tooManyValues    = fmt.Sprintf("has more keys and values in one document than the limit of %d", maxValues)
	tooManyDocuments = fmt.Sprintf("has more documents than the limit of %d", maxDocuments)
)

const splitHint = "Split it."

// Budget applies the limits to files that count as one, such as those of a chart. The zero value is ready.
type Budget struct {
	// Values counts the keys and values so far, with those that aliases add.
	Values int
	// aliased is what aliases have added so far, in bytes.
	aliased int
}

// Check refuses a text that would cost another parser too much. It leaves all other faults to that parser.
func (m *Budget) Check(data []byte) *Fault {
	for doc, bad := range m.All(data) {
		if bad == nil {
			bad = doc.CheckLimits()
		}
		if bad != nil && bad.OverLimit {
			return bad
		}
	}
	return nil
}

// mayBeParsed estimates the values in a text from the characters that can begin one, since the parser cannot be told
// to stop at some number of values. Each such character begins at most two.
func mayBeParsed(text []byte) bool {
	if len(text) <= maxValues {
		return true
	}
	marks := 0
	for _, mark := range []string{",", ":", "[", "{", "?", "- ", "-\t", "-\n"} {
		marks += bytes.Count(text, []byte(mark))
	}
	return marks <= maxValues
}

// CheckLimits refuses a document that would cost too much to decode. Its aliases count towards the file's limit.
func (d *Document) CheckLimits() *Fault {
	if d.Root == nil {
		return nil
	}
	m := measurer{doc: d, anchors: map[*yaml.Node]extent{}}
	d.meter.Values += m.measure(d.Root, 0).values
	return m.fault
}

// extent is the size and depth of a node with its aliases expanded.
type extent struct{ bytes, values, depth int }

// measurer applies the limits without expanding anything.
type measurer struct {
	doc     *Document
	anchors map[*yaml.Node]extent
	values  int
	fault   *Fault
}

func (m *measurer) measure(node *yaml.Node, depth int) extent {
	e := extent{bytes: nodeBytes + len(node.Value), values: 1}
	if node.Kind == yaml.AliasNode {
		var closed bool
		e, closed = m.anchors[node.Alias]
		if !closed {
			m.refuse(node, "an alias refers to an anchor that holds it")
		}
		m.doc.meter.aliased += e.bytes
		if m.doc.meter.aliased > maxAliasBytes {
			m.refuse(node, tooManyAliases)
		}
	}
	if depth+e.depth > maxDepth {
		m.refuse(node, tooDeep)
	}
	m.values++
	if m.values > maxValues {
		m.refuse(m.doc.Root, tooManyValues)
	}
	for _, child := range node.Content {
		if m.fault != nil {
			break
		}
		inner := m.measure(child, depth+1)
		e = extent{e.bytes + inner.bytes, e.values + inner.values, max(e.depth, inner.depth+1)}
	}
	if node.Anchor != "" {
		m.anchors[node] = e
	}
	return e
}

func (m *measurer) refuse(node *yaml.Node, message string) {
	if m.fault == nil {
		m.fault = &Fault{Line: m.doc.Line(node), Message: message, OverLimit: true}
	}
}
