// Package document reads a YAML or JSON file, however it was saved, as documents
// that know where each of their nodes stands.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

// Large is the size from which a text is costly to parse. Parsing takes some forty times the text's size in memory.
const Large = 1 << 20

// Document is one YAML document or JSON value, read twice: its nodes give
// positions and duplicate keys, and kubectl's parser gives its values, so that
// yes, 0400 and merge keys mean what they mean to kubectl.
type Document struct {
	chunk
	// Root is nil if the document is empty.
	Root   *yaml.Node
	IsJSON bool
	meter  *Budget
}

// All parses a file's documents one at a time, so that only one is in memory.
func All(data []byte) iter.Seq2[*Document, *Fault] { return new(Budget).All(data) }

// All is like the function All, but CheckLimits of its documents counts towards the meter.
func (m *Budget) All(data []byte) iter.Seq2[*Document, *Fault] {
	return func(yield func(*Document, *Fault) bool) {
		text, bad := Decode(data)
		if bad != nil {
			yield(nil, bad)
			return
		}
		chunks, isJSON, bad := split(text)
		if bad != nil {
			yield(nil, bad)
			return
		}
		for _, c := range chunks {
			if !yield(m.parse(c, isJSON)) {
				return
			}
		}
	}
}

func split(text []byte) (chunks []chunk, isJSON bool, bad *Fault) {
	chunks, isJSON = splitJSON(text)
	if !isJSON {
		chunks = splitDocuments(text)
	}
	if len(chunks) > maxDocuments {
		return nil, false, &Fault{Message: tooManyDocuments, Hint: splitHint, OverLimit: true}
	}
	return chunks, isJSON, nil
}

// First gives the first document that is not empty, or an empty one.
func First(data []byte) (*Document, *Fault) {
	for doc, bad := range All(data) {
		if bad != nil || doc.Root != nil {
			return doc, bad
		}
	}
	return &Document{}, nil
}

func (m *Budget) parse(c chunk, isJSON bool) (*Document, *Fault) {
	if !mayBeParsed(c.Text) {
		return nil, &Fault{Line: c.offset + 1, Message: tooManyValues, Hint: splitHint, OverLimit: true}
	}
	d := &Document{chunk: c, IsJSON: isJSON, meter: m}
	if isJSON {
		d.Root = jsonNodes(c.Text)
		return d, nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(c.Text))
	var first, second yaml.Node
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		return d, nil
	}
	if err != nil {
		return nil, d.syntaxFault(err)
	}
	// Whatever follows the document would be lost.
	err = decoder.Decode(&second)
	if err == nil {
		return nil, &Fault{
			Line:    d.Line(&second),
			Message: "a document begins after an unusual line break",
			Hint:    "Put --- on a line of its own.",
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, d.syntaxFault(err)
	}
	if len(first.Content) > 0 && first.Content[0].Tag != "!!null" {
		d.Root = first.Content[0]
	}
	return d, nil
}

// Line is the line of a node in the file.
func (d *Document) Line(node *yaml.Node) int { return d.offset + node.Line }

// Values decodes a document that has passed its checks.
func (d *Document) Values() (object.Fields, *Fault) {
	data := d.Text
	var err error
	if !d.IsJSON {
		data, err = kubeyaml.YAMLToJSON(data)
	}
	var fields object.Fields
	if err == nil {
		fields, err = object.Decode(data)
	}
	if err == nil {
		return fields, nil
	}
	// The errors of this step quote values, so only their kind is passed on.
	f := &Fault{Line: d.Line(d.Root), Message: "has a value that does not fit its tag, or a number out of range"}
	if _, unsupported := errors.AsType[*json.UnsupportedValueError](err); unsupported {
		f.Message, f.Hint = "has .inf or .nan, which JSON cannot hold", "Put the value in quotes."
	} else if strings.Contains(err.Error(), "excessive aliasing") {
		f.Message = tooManyAliases
	} else if strings.Contains(err.Error(), "map merge") {
		f.Message = "has a merge key (<<) whose value is not a mapping"
	}
	return nil, f
}
