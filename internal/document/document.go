// Package document reads a YAML or JSON file, however it was saved, as documents
// that know where each of their nodes stands.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

// Large is the size from which a text is costly to parse: that takes some forty times as much.
const Large = 1 << 20

// Document is one YAML document or JSON value, read twice: its nodes give
// positions and duplicate keys, and kubectl's parser gives its values, so that
// yes, 0400 and merge keys mean what they mean to kubectl.
type Document struct {
	chunk
	// Root is nil if the document is empty.
	Root   *yaml.Node
	IsJSON bool
	meter  *Meter
}

// All parses a file's documents one at a time, so that only one is in memory.
func All(data []byte) iter.Seq2[*Document, *Fault] { return new(Meter).All(data) }

// All is the function of that name, with documents whose CheckLimits counts towards the meter.
func (m *Meter) All(data []byte) iter.Seq2[*Document, *Fault] {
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

func (m *Meter) parse(c chunk, isJSON bool) (*Document, *Fault) {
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
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return nil, d.syntaxFault(err)
	}
	// Whatever follows the document would be lost.
	if err := decoder.Decode(&second); err == nil {
		return nil, &Fault{
			Line:    d.Line(&second),
			Message: "a document begins after an unusual line break",
			Hint:    "Put --- on a line of its own.",
		}
	} else if !errors.Is(err, io.EOF) {
		return nil, d.syntaxFault(err)
	}
	if len(first.Content) > 0 && first.Content[0].Tag != "!!null" {
		d.Root = first.Content[0]
	}
	return d, nil
}

// Line is the line of a node in the file.
func (d *Document) Line(node *yaml.Node) int { return d.offset + node.Line }

var (
	yamlPosition  = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func (d *Document) syntaxFault(err error) *Fault {
	f := &Fault{Line: d.offset + 1, Message: "is not valid YAML"}
	match := yamlPosition.FindStringSubmatch(err.Error())
	if match == nil {
		return f
	}
	// The parser names the line where a construct began, which may be far
	// above the mistake, and sometimes names none.
	said, _ := strconv.Atoi(match[1])
	f.Line = d.offset + firstBadLine(d.Text, match[2], max(said, 1))
	f.Message = "invalid YAML: " + match[2]
	line := lineAt(d.Text, f.Line-d.offset)
	switch {
	case unknownAnchor.MatchString(match[2]): // its name may be a password
		f.Message = "invalid YAML: an alias has no anchor in this document"
		f.Hint = "Put quotes around a value that begins with *."
	case strings.HasPrefix(match[2], "exceeded max depth"):
		f.Message, f.OverLimit = tooDeep, true
	case strings.HasPrefix(line, "<<<<<<<") || bytes.Contains(d.Text, []byte("\n<<<<<<< ")):
		f.Hint = "The file has a merge conflict."
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		f.Hint = "Indent with spaces, not tabs."
	case bytes.Contains(d.Text, []byte("{{")):
		f.Hint = templateHint
	}
	return f
}

// firstBadLine finds the fewest lines, from first on, that give the same error as the whole text.
func firstBadLine(text []byte, message string, first int) int {
	if len(text) > Large {
		return first
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	low, high := min(first, len(ends)), len(ends)
	for low < high {
		middle := (low + high) / 2
		if err := parseAll(text[:ends[middle-1]]); strings.HasSuffix(err.Error(), message) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// parseAll returns the error that ends a YAML stream, which is io.EOF for a good one.
func parseAll(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err
		}
	}
}

func lineAt(text []byte, n int) string {
	for line := range bytes.Lines(text) {
		n--
		if n == 0 {
			return string(line)
		}
	}
	return ""
}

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
