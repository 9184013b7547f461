package render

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

// document is one YAML document or JSON value, read twice: its nodes give
// positions and duplicate keys, and kubectl's parser gives its values, so that
// yes, 0400 and merge keys mean what they mean to kubectl.
type document struct {
	chunk
	// root is nil if the document is empty.
	root   *yaml.Node
	isJSON bool
}

// documents parses a file's documents one at a time, so that only one is in memory.
func documents(data []byte) iter.Seq2[*document, *fault] {
	return func(yield func(*document, *fault) bool) {
		text, bad := decodeText(data)
		if bad != nil {
			yield(nil, bad)
			return
		}
		chunks, isJSON := splitJSON(text)
		if !isJSON {
			chunks = splitDocuments(text)
		}
		for _, c := range chunks {
			if !yield(parseChunk(c, isJSON)) {
				return
			}
		}
	}
}

func parseChunk(c chunk, isJSON bool) (*document, *fault) {
	d := &document{chunk: c, isJSON: isJSON}
	if isJSON {
		d.root = jsonNodes(c.text)
		return d, nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(c.text))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return d, nil
	} else if err != nil {
		return nil, d.syntaxFault(err)
	}
	// Whatever follows the document would be lost.
	if err := decoder.Decode(&second); err == nil {
		return nil, &fault{line: d.line(&second), message: "a document begins after an unusual line break", hint: "Put --- on a line of its own."}
	} else if !errors.Is(err, io.EOF) {
		return nil, d.syntaxFault(err)
	}
	if len(first.Content) > 0 && first.Content[0].Tag != "!!null" {
		d.root = first.Content[0]
	}
	return d, nil
}

func (d *document) line(node *yaml.Node) int { return d.offset + node.Line }

var (
	yamlPosition  = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func (d *document) syntaxFault(err error) *fault {
	f := &fault{line: d.offset + 1, message: "is not valid YAML"}
	match := yamlPosition.FindStringSubmatch(err.Error())
	if match == nil {
		return f
	}
	// The parser names the line where a construct began, which may be far
	// above the mistake, and sometimes names none.
	said, _ := strconv.Atoi(match[1])
	f.line = d.offset + firstBadLine(d.text, match[2], max(said, 1))
	f.message = "invalid YAML: " + match[2]
	line := lineAt(d.text, f.line-d.offset)
	switch {
	case unknownAnchor.MatchString(match[2]): // its name may be a password
		f.message, f.hint = "invalid YAML: an alias has no anchor in this document", "Put quotes around a value that begins with *."
	case strings.HasPrefix(match[2], "exceeded max depth"):
		f.message = tooDeep
	case strings.HasPrefix(line, "<<<<<<<") || bytes.Contains(d.text, []byte("\n<<<<<<< ")):
		f.hint = "The file has a merge conflict."
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		f.hint = "Indent with spaces, not tabs."
	case bytes.Contains(d.text, []byte("{{")):
		f.hint = templateHint
	}
	return f
}

// firstBadLine finds the fewest lines, from first on, that give the same error as the whole text.
func firstBadLine(text []byte, message string, first int) int {
	if len(text) > largeDocument {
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
		if n--; n == 0 {
			return string(line)
		}
	}
	return ""
}

// values decodes a document that has passed its checks.
func (d *document) values() (object.Fields, *fault) {
	data := d.text
	var err error
	if !d.isJSON {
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
	f := &fault{line: d.line(d.root), message: "has a value that does not fit its tag, or a number out of range"}
	if _, unsupported := errors.AsType[*json.UnsupportedValueError](err); unsupported {
		f.message, f.hint = "has .inf or .nan, which JSON cannot hold", "Put the value in quotes."
	} else if strings.Contains(err.Error(), "excessive aliasing") {
		f.message = tooManyAliases
	} else if strings.Contains(err.Error(), "map merge") {
		f.message = "has a merge key (<<) whose value is not a mapping"
	}
	return nil, f
}
