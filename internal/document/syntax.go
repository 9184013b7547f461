package document

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlPosition  = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// syntaxFault turns the YAML parser's error into a fault, with the right line and a hint at the likely cause.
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
