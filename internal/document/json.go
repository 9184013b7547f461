package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splitJSON cuts a text into JSON values, if it is nothing else. JSON is almost
// YAML, but YAML parsers refuse some of its escapes, and values in a row.
func splitJSON(text []byte) ([]chunk, bool) {
	chunks, err := jsonValues(text)
	return chunks, err == nil && len(chunks) > 0
}

var errNotJSON = errors.New("does not begin with { or [")

func jsonValues(text []byte) ([]chunk, error) {
	if start := bytes.TrimSpace(text); len(start) > 0 && start[0] != '{' && start[0] != '[' {
		return nil, errNotJSON
	}
	var chunks []chunk
	lines := lineCounter{text: text}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for len(chunks) <= maxDocuments {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return chunks, nil
		}
		if err != nil {
			return nil, err
		}
		start := int(decoder.InputOffset()) - len(value)
		line := lines.at(start)
		chunks = append(chunks, chunk{Text: value, offset: line - 1, column: start - lines.start})
	}
	return chunks, nil
}

// JSONFault says why a .json file is not JSON, if it is not.
func JSONFault(data []byte) *Fault {
	text, bad := Decode(data)
	if bad != nil {
		return bad
	}
	_, err := jsonValues(text)
	if err == nil {
		return nil
	}
	lines := lineCounter{text: text}
	f := &Fault{Line: 1, Message: "invalid JSON: " + err.Error()}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		// The decoder's offsets drift in a stream; those of a whole-text scan do not.
		errWhole := json.Unmarshal(text, new(json.RawMessage))
		if whole, ok := errors.AsType[*json.SyntaxError](errWhole); ok && whole.Error() == syntax.Error() {
			syntax = whole
		}
		f.Line = lines.at(max(int(syntax.Offset)-1, 0))
		if strings.HasSuffix(syntax.Error(), "exceeded max depth") {
			f.Message = tooDeep
		}
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		f.Line, f.Message = lines.at(len(bytes.TrimSpace(text))), "invalid JSON: the file ends too early"
	}
	return f
}

// lineCounter turns offsets into line numbers. The offsets must not decrease from one call to the next.
type lineCounter struct {
	text           []byte
	offset, breaks int
	// start is the offset at which the last line given begins.
	start int
}

func (c *lineCounter) at(offset int) int {
	offset = min(offset, len(c.text))
	c.breaks += bytes.Count(c.text[c.offset:offset], []byte("\n"))
	if i := bytes.LastIndexByte(c.text[c.offset:offset], '\n'); i >= 0 {
		c.start = c.offset + i + 1
	}
	c.offset = offset
	return c.breaks + 1
}

// jsonNodes gives valid JSON the shape of parsed YAML, so that one set of checks serves both.
// Its columns count bytes.
func jsonNodes(text []byte) *yaml.Node {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	lines := lineCounter{text: text}
	open := []*yaml.Node{{}}
	for {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\n,:"))
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content[0]
		}
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: lines.at(start)}
		node.Column = start - lines.start + 1
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		switch token := token.(type) {
		case json.Delim:
			node.Kind, node.Style = yaml.MappingNode, yaml.FlowStyle
			if token == '[' {
				node.Kind = yaml.SequenceNode
			}
			open = append(open, node)
		case string:
			node.Tag, node.Style, node.Value = "!!str", yaml.DoubleQuotedStyle, token
		case nil:
			node.Tag = "!!null"
		default:
			node.Value = fmt.Sprint(token)
		}
	}
}
