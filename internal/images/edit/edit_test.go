package edit

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-gitops/weir/internal/object"
)

func path(text string) object.Path { return strings.Split(text, ".") }

func set(at, value string) func(*Doc) error {
	return func(d *Doc) error { return d.Set(path(at), Text(value)) }
}

func remove(at string) func(*Doc) error { return func(d *Doc) error { return d.Remove(path(at)) } }

func addImage(d *Doc) error { return d.Append(path("images"), Map("name", "app", "newTag", "1.10")) }

func utf16(text string) string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return wide
}

func TestOnlyTheEditedBytesChange(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		edit   func(*Doc) error
		after  string
	}{
		"comments, blank lines and odd indents": {"# top\na:\n\n     b:   app:1   # keep\n\nc:   1\n", set("a.b", "app:2"), "# top\na:\n\n     b:   app:2   # keep\n\nc:   1\n"},
		"single quotes":                         {"a: 'app:1'", set("a", "app:2"), "a: 'app:2'"},
		"escapes stay as they are spelt":        {`{"a":"x\/app:1"}`, set("a", "x/app:22"), `{"a":"x\/app:22"}`},
		"a tag that looks like a number":        {"tag: v1\n", set("tag", "1.10"), "tag: \"1.10\"\n"},
		"a tag that YAML 1.1 calls true":        {"tag: v1\n", set("tag", "yes"), "tag: \"yes\"\n"},
		"a number becomes a string":             {"tag: 1.2 # c\n", set("tag", "1.2.1"), "tag: 1.2.1 # c\n"},
		"an empty value":                        {"tag:\nb: 1\n", set("tag", "v1"), "tag: v1\nb: 1\n"},
		"anchor and tag":                        {"a: &x !!str\n  app:1\nb: *x\n", set("b", "app:2"), "a: &x !!str\n  app:2\nb: *x\n"},
		"a folded block":                        {"a: >-  # c\n    app:1\nb: 1\n", set("a", "app:2"), "a: >-  # c\n    app:2\nb: 1\n"},
		"one line of a literal block":           {"p: |\n   x: 1\n \n   y: 2\nq: 1\n", set("p", "x: 1\n\ny: 3\n"), "p: |\n   x: 1\n \n   y: 3\nq: 1\n"},
		"characters of several bytes":           {"{é: \"😀\u2028\", a: app:1}", set("a", "app:2"), "{é: \"😀\u2028\", a: app:2}"},
		"a later document":                      {"%YAML 1.2\n---\na: 1\n...\n# c\n\ufeff--- {a: x}\n", set("a", "z"), "%YAML 1.2\n---\na: 1\n...\n# c\n\ufeff--- {a: z}\n"},
		"JSON values in a row":                  {`{"a":"x"} {"a":"x"}`, set("a", "y"), `{"a":"x"} {"a":"y"}`},
		"BOM and CRLF":                          {"\ufeffm:\r\n  n: 1\r\n", set("m.k", "true"), "\ufeffm:\r\n  n: 1\r\n  k: \"true\"\r\n"},
		"UTF-16":                                {utf16("a: app:1\n"), set("a", "app:2"), utf16("a: app:2\n")},
		"a new mapping takes the file's indent": {"m:\n    n: 1 # c\n\ns: 1", set("m.a.k", "v"), "m:\n    n: 1 # c\n    a:\n        k: v\n\ns: 1"},
		"under a null":                          {"m:\n  a: ~ # c\n  n: 1\n", set("m.a.k", "v"), "m:\n  a: # c\n    k: v\n  n: 1\n"},
		"in a flow mapping":                     {"m: {n: 1}\n", set("m.a.k", "a, b"), "m: {n: 1, a: {k: \"a, b\"}}\n"},
		"in indented JSON":                      {"{\n\t\"n\": 1\n}\n", set("k", "v"), "{\n\t\"n\": 1,\n\t\"k\": \"v\"\n}\n"},
		"text stays text":                       {"m: 1\n", set("k", "x\ny: #z"), "m: 1\nk: \"x\\ny: #z\"\n"},
		"a new list":                            {"resources:\n  - a\n", addImage, "resources:\n  - a\nimages:\n  - name: app\n    newTag: \"1.10\"\n"},
		"one more item":                         {"images:\n- name: b\n# c\nx: 1\n", addImage, "images:\n- name: b\n- name: app\n  newTag: \"1.10\"\n# c\nx: 1\n"},
		"a key is removed":                      {"m:\n  a: 1 # gone\n  # stays\n  b: 2\n", remove("m.a"), "m:\n  # stays\n  b: 2\n"},
		"the last key takes its mapping":        {"m:\n  a:\n    k: v\n  n: 1\n", remove("m.a.k"), "m:\n  n: 1\n"},
		"the key after a dash":                  {"- a: 1\n  b: 2\n", remove("0.a"), "- b: 2\n"},
		"an item is removed":                    {"l:\n- a: 1\n  b: 2\n- c\n", remove("l.0"), "l:\n- c\n"},
	} {
		t.Run(name, func(t *testing.T) {
			file, err := Open([]byte(c.before))
			if err == nil {
				err = c.edit(file.Docs[len(file.Docs)-1])
			}
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.after, string(file.Bytes())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatCannotBeEditedIsLeftAsItIs(t *testing.T) {
	for before, c := range map[string]struct {
		edit func(*Doc) error
		says string
	}{
		"a: [1]\n":                        {set("a", "x"), "a is not of the type"},
		"a: text\n":                       {set("a.b", "x"), "a is not of the type"},
		"b: &b {k: v}\na: {<<: *b, n: 1}": {remove("a.k"), "comes from a merge key"},
		"a: {k: &x v, n: 1}\nb: *x\n":     {remove("a.k"), "cannot edit safely"},
		"a: [broken":                      {set("a", "x"), "cannot edit safely"},
	} {
		file, err := Open([]byte(before))
		if err == nil {
			err = c.edit(file.Docs[0])
		}
		if err == nil || !strings.Contains(err.Error(), c.says) || string(file.Bytes()) != before {
			t.Errorf("%q: got %v, and %q", before, err, file.Bytes())
		}
	}
}
