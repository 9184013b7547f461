package document

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
)

// File is a file cut into its documents, with every byte kept.
type File struct {
	// Parts are UTF-8, with the line ends and byte order marks that they were saved with.
	Parts [][]byte
	wide  encoding.Encoding
}

// Cut splits a file at its documents. The result has at least one part.
func Cut(data []byte) (*File, *Fault) {
	text, bad := Decode(data)
	if bad != nil {
		return nil, bad
	}
	f, raw := &File{wide: wideEncoding(data)}, data
	if f.wide != nil {
		raw, _ = f.wide.NewDecoder().Bytes(data) // Decode has done the same with no error.
	}
	chunks, _, bad := split(text)
	if bad != nil {
		return nil, bad
	}
	starts := lineStarts(raw)
	from := 0
	for _, c := range chunks[min(1, len(chunks)):] {
		to := starts[c.offset] + c.column
		f.Parts = append(f.Parts, raw[from:to:to])
		from = to
	}
	f.Parts = append(f.Parts, raw[from:])
	if !bytes.Equal(f.Bytes(), data) {
		return nil, invalidWideText()
	}
	return f, nil
}

// Bytes joins the parts, in the file's own encoding.
func (f *File) Bytes() []byte {
	data := slices.Concat(f.Parts...)
	if f.wide != nil {
		data, _ = f.wide.NewEncoder().Bytes(data) // these encodings hold every character
	}
	return data
}

// lineStarts gives where the text of each line begins, past any byte order mark.
func lineStarts(raw []byte) []int {
	var starts []int
	for at := 0; ; {
		if bytes.HasPrefix(raw[at:], byteOrderMark) {
			at += len(byteOrderMark)
		}
		starts = append(starts, at)
		i := bytes.IndexAny(raw[at:], "\r\n")
		if i < 0 {
			return starts
		}
		at += i + len(lineEnd(raw[at+i:]))
	}
}

// lineEnd is the first line end in a text, or "".
func lineEnd(raw []byte) string {
	i := bytes.IndexAny(raw, "\r\n")
	switch {
	case i < 0:
		return ""
	case bytes.HasPrefix(raw[i:], []byte("\r\n")):
		return "\r\n"
	default:
		return string(raw[i])
	}
}

// Index is where a node begins in Text. Its anchor and its tag are part of it.
func (d *Document) Index(node *yaml.Node) int {
	breaks := "\n\u0085\u2028\u2029" // The YAML parser counts all of these as line breaks.
	if d.IsJSON {
		breaks = "\n"
	}
	at := 0
	for range node.Line - 1 {
		i := bytes.IndexAny(d.Text[at:], breaks)
		if i < 0 {
			return len(d.Text)
		}
		_, size := utf8.DecodeRune(d.Text[at+i:])
		at += i + size
	}
	if d.IsJSON {
		return at + node.Column - 1
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRune(d.Text[at:])
		at += size
	}
	return at
}

// Splice replaces Text[from:to] in raw, the UTF-8 that the document was parsed from. New lines end as their neighbours do.
func (d *Document) Splice(raw []byte, from, to int, text string) []byte {
	starts := lineStarts(raw)
	place := func(i int) (line, at int) {
		line = bytes.Count(d.Text[:i], []byte("\n"))
		column := i - bytes.LastIndexByte(d.Text[:i], '\n') - 1
		if line == 0 {
			column += d.column
		}
		return d.offset + line, min(starts[d.offset+line]+column, len(raw))
	}
	line, start := place(from)
	_, end := place(to)
	neighbour := min(line, max(len(starts)-2, 0)) // The last line has no line end.
	if ending := lineEnd(raw[starts[neighbour]:]); ending != "" {
		text = strings.ReplaceAll(text, "\n", ending)
	}
	return slices.Concat(raw[:start], []byte(text), raw[end:])
}
