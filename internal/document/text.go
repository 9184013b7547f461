package document

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/weir-gitops/weir/internal/object"
)

// Fault is something wrong at a line of a file. It never quotes a value.
type Fault struct {
	Line          int
	Message, Hint string
	// Repeats marks a key that is given twice.
	Repeats bool
	// OverLimit marks a text that may be valid, but would cost too much to read.
	OverLimit bool
}

func (f *Fault) Error() string { return f.Message }

// Problem places the fault in a file, as an error.
func (f *Fault) Problem(file string) object.Problem {
	return object.Problem{
		Severity: object.Error,
		Origin:   object.Origin{File: file, Line: f.Line},
		Message:  f.Message,
		Hint:     f.Hint,
	}
}

var byteOrderMark = []byte("\ufeff")

// Decode gives a file as UTF-8 with plain newlines, however it was saved.
func Decode(data []byte) ([]byte, *Fault) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		data, err = wide.NewDecoder().Bytes(data)
		if err != nil {
			return nil, invalidWideText()
		}
	}
	data = bytes.TrimPrefix(data, byteOrderMark)
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if !utf8.Valid(data) {
		return nil, &Fault{
			Line:    firstLine(data, func(line []byte) bool { return !utf8.Valid(line) }),
			Message: "is not UTF-8 text",
			Hint:    "Save it as UTF-8.",
		}
	}
	return data, nil
}

func invalidWideText() *Fault {
	return &Fault{Message: "is not valid UTF-16 or UTF-32", Hint: "Save it as UTF-8."}
}

// wideEncoding detects UTF-16 and UTF-32 as the YAML standard does: by the byte
// order mark, or else by the zero bytes of the first character.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 2:
		return nil
	case starts("\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe\x00\x00"), bytes.HasPrefix(data[1:], []byte("\x00\x00\x00")):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\xfe\xff"), data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case starts("\xff\xfe"), data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}

// firstLine numbers the first line that matches, or gives 0.
func firstLine(text []byte, matches func([]byte) bool) int {
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if matches(line) {
			return n
		}
	}
	return 0
}

// chunk is the text of one YAML document.
type chunk struct {
	// Text is as Decode gives it.
	Text []byte
	// offset is the number of lines before it, and column the bytes before it on its first line.
	offset, column int
}

// splitDocuments cuts a YAML stream at its markers. YAML forbids a line that
// starts with one anywhere else, even in a string, so no parsing is needed.
func splitDocuments(text []byte) []chunk {
	var chunks []chunk
	var current chunk
	begun, n := false, 0
	end := func(next int) {
		if begun {
			chunks = append(chunks, current)
		}
		current, begun = chunk{offset: next}, false
	}
	for line := range bytes.Lines(text) {
		if len(chunks) > maxDocuments {
			break
		}
		n++
		line = bytes.TrimPrefix(line, byteOrderMark) // files joined with cat keep theirs
		switch {
		case IsMarker(line, "...") && isBlank(line[3:]):
			end(n)
			continue
		case IsMarker(line, "---"):
			if begun {
				end(n - 1)
			}
			begun = true
		case bytes.HasPrefix(line, []byte("%YAML 1.")):
			line = []byte("\n") // the parsers know only 1.1, and refuse a file that says 1.2
		case !begun:
			begun = !isBlank(line) && line[0] != '%'
		}
		current.Text = append(current.Text, line...)
	}
	// A directive with no document after it is kept, so that the parser refuses it.
	begun = begun || bytes.HasPrefix(current.Text, []byte("%")) || bytes.Contains(current.Text, []byte("\n%"))
	end(n)
	return chunks
}

// IsMarker reports whether a line begins or ends a document with marker.
func IsMarker(line []byte, marker string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(marker))
	return ok && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n')
}

// isBlank reports whether a line holds nothing but perhaps a comment.
func isBlank(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\n")
	return len(line) == 0 || line[0] == '#'
}
