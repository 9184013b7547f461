package document

import (
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSpliceChangesOnlyItsNode(t *testing.T) {
	utf16 := func(text string) string {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return wide
	}
	for name, c := range map[string]struct{ before, after string }{
		"a second document":  {"tag: old\n---\n# old\ntag: old # old\n", "tag: old\n---\n# old\ntag: new # old\n"},
		"CRLF and a BOM":     {"\ufeffa: 1\r\ntag: old\r\n", "\ufeffa: 1\r\ntag: new\r\n"},
		"letters of 2 bytes": {"{é: é, tag: old}", "{é: é, tag: new}"},
		"UTF-16":             {utf16("a: 1\n---\ntag: old\n"), utf16("a: 1\n---\ntag: new\n")},
		"JSON in a row":      {`{"tag": 1} {"é": 1, "tag": 100}`, `{"tag": 1} {"é": 1, "tag": new}`},
	} {
		file, bad := Cut([]byte(c.before))
		if bad != nil {
			t.Fatalf("%s: %v", name, bad)
		}
		last := len(file.Parts) - 1
		doc, bad := First(file.Parts[last])
		if bad != nil {
			t.Fatalf("%s: %v", name, bad)
		}
		at := doc.Index(Lookup(doc.Root, "tag"))
		file.Parts[last] = doc.Splice(file.Parts[last], at, at+len("old"), "new")
		if got := string(file.Bytes()); got != c.after {
			t.Errorf("%s: got %q, want %q", name, got, c.after)
		}
	}
}
