package edit

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// layout writes a random document in a random style.
type layout struct {
	*rapid.T
	anchors int
}

func (l *layout) pick(options ...string) string { return rapid.SampledFrom(options).Draw(l.T, "") }

func (l *layout) some(least, most int) int { return rapid.IntRange(least, most).Draw(l.T, "") }

func (l *layout) anchor() string {
	l.anchors++
	if l.some(0, 6) == 0 {
		return fmt.Sprintf("&a%d ", l.anchors)
	}
	return ""
}

func (l *layout) scalar() string {
	return l.anchor() + l.pick("app:1", "r.example.com:5000/app:v1", "'app:1'", `"app:1"`,
		`"é \" \x41"`, "'it''s'", "!!str app:1", "two words", "1.20", "~", `""`)
}

func (l *layout) flow(depth int, pad string) string {
	if depth == 0 || l.some(0, 2) == 0 {
		return l.scalar()
	}
	brackets, space := l.pick("{}", "{}", "[]"), l.pick("", " ", "\n"+pad+" ", " # c\n"+pad+" ")
	var members []string
	for i := range l.some(0, 3) {
		if member := l.flow(depth-1, pad); brackets == "{}" {
			members = append(members, fmt.Sprintf(l.pick("k%d: %s", `"k%d":%s`), i, member))
		} else {
			members = append(members, member)
		}
	}
	if len(members) > 0 && l.some(0, 4) == 0 {
		members = append(members, "")
	}
	return l.anchor() + brackets[:1] + space + strings.Join(members, ", "+space) + space + brackets[1:]
}

// value is what follows a key's colon or a dash, to the end of its last line.
func (l *layout) value(depth int, pad string) string {
	deeper, comment := pad+l.pick(" ", "  ", "    ", "       "), l.pick("", "", "  # c: [x")
	switch kind := l.some(0, 8); {
	case kind < 3 && depth > 0:
		return " " + l.anchor() + comment + "\n" + l.mapping(depth-1, deeper)
	case kind == 3 && depth > 0:
		text := comment + "\n"
		for range l.some(1, 2) {
			text += deeper + "- " + strings.TrimLeft(l.mapping(depth-1, deeper+"  "), " ")
		}
		return text
	case kind == 4:
		return " " + l.pick("|", "|-", ">-", "|+") + comment + "\n" + deeper + l.pick("app:1", "a: 1\n"+deeper+"# b") + "\n"
	case kind == 5:
		return comment + "\n" + l.pick("", deeper+l.scalar()+"\n", deeper+"folded\n"+deeper+"lines\n")
	}
	return l.pick(" ", "   ") + l.flow(depth, deeper) + comment + "\n"
}

func (l *layout) mapping(depth int, pad string) (text string) {
	for i := range l.some(1, 3) {
		text += pad + fmt.Sprintf(l.pick("k%d:", "k%d:", `"k%d" :`), i) + l.value(depth, pad) + l.pick("", "", "\n", "# c\n")
	}
	return text
}

func (l *layout) file() []byte {
	text := l.pick("", "---\n", "# c\n\n") + l.mapping(3, "")
	for range l.some(0, 2) {
		text += l.pick("---\n", "--- # c\n", "...\n---\n") + l.mapping(2, l.pick("", " "))
	}
	if l.some(0, 5) == 0 {
		data, _ := json.MarshalIndent(read(l.T, []byte(text))[0], "", l.pick("", "  ", "\t"))
		text = string(data)
	}
	text = strings.ReplaceAll(strings.TrimSuffix(text, l.pick("", "\n")), "\n", l.pick("\n", "\n", "\r\n", "\r"))
	return []byte(l.pick(text, text, "\ufeff"+text, utf16(text)))
}

type fataler interface{ Fatalf(string, ...any) }

// values reads a file as kubectl would. It is nil if that fails.
func values(data []byte) (all []object.Fields) {
	for doc, bad := range document.All(data) {
		if bad != nil || doc.Root == nil || doc.CheckLimits() != nil || len(doc.CheckKeys(doc.Root)) > 0 {
			return nil
		}
		fields, bad := doc.Values()
		if bad != nil || fields == nil {
			return nil
		}
		all = append(all, fields)
	}
	return all
}

func read(t fataler, data []byte) []object.Fields {
	all := values(data)
	if all == nil {
		t.Fatalf("cannot read:\n%s", data)
	}
	return all
}

// leaves lists the paths of the scalars, and of the mappings.
func leaves(value any, at object.Path) (scalars, mappings []object.Path) {
	children := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		children, mappings = value, []object.Path{at}
	case []any:
		for i, child := range value {
			children[strconv.Itoa(i)] = child
		}
	default:
		return []object.Path{at}, nil
	}
	for key, child := range children {
		s, m := leaves(child, append(slices.Clip(at), key))
		scalars, mappings = append(scalars, s...), append(mappings, m...)
	}
	slices.SortFunc(scalars, slices.Compare)
	slices.SortFunc(mappings, slices.Compare)
	return scalars, mappings
}

func put(into any, at object.Path, value any) {
	i, _ := strconv.Atoi(at[0])
	switch parent := into.(type) {
	case map[string]any:
		if len(at) == 1 {
			parent[at[0]] = value
		} else {
			put(parent[at[0]], at[1:], value)
		}
	case []any:
		if len(at) == 1 {
			parent[i] = value
		} else {
			put(parent[i], at[1:], value)
		}
	}
}

func open(t fataler, data []byte) *File {
	file, err := Open(data)
	if err != nil {
		t.Fatalf("%v:\n%s", err, data)
	}
	return file
}

var newValues = rapid.OneOf(
	rapid.SampledFrom([]string{"app:2", "app:v2@sha256:ab", "1.10", "true", "semver:>=1 <2", "it's: \"#1\"\n"}),
	rapid.String(),
)

func TestASetChangesOneFieldOfAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := &layout{T: t}
		data := l.file()
		want, file := read(t, data), open(t, data)
		i := l.some(0, len(want)-1)
		scalars, mappings := leaves(map[string]any(want[i]), nil)
		newKey := append(slices.Clip(mappings[l.some(0, len(mappings)-1)]), "new")
		at := rapid.SampledFrom(append(scalars, newKey)).Draw(t, "path")
		value := newValues.Draw(t, "value")
		if err := file.Docs[i].Set(at, Text(value)); err != nil {
			t.Fatalf("%v:\n%s", err, data)
		}
		put(map[string]any(want[i]), at, value)
		if diff := cmp.Diff(want, read(t, file.Bytes())); diff != "" {
			t.Fatalf("%s\n%s", diff, file.Bytes())
		}
	})
}

func TestANewTagChangesOneByteOfAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := (&layout{T: t}).file()
		scalars, _ := leaves(map[string]any(read(t, data)[0]), nil)
		for _, at := range scalars {
			file := open(t, data)
			if document.Scalar(file.Docs[0].Root(), at...) != "app:1" {
				continue
			}
			err := file.Docs[0].Set(at, Text("app:2"))
			after := file.Bytes()
			i := commonPrefix(data, after)
			if err != nil || i == len(data) || !bytes.Equal(after, slices.Concat(data[:i], []byte("2"), data[i+1:])) {
				t.Fatalf("%s: %v:\n%q\n%q", at, err, data, after)
			}
		}
	})
}

func TestAddingAndRemovingAKeyRestoresAnyLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := (&layout{T: t}).file()
		_, mappings := leaves(map[string]any(read(t, data)[0]), nil)
		at, file := rapid.SampledFrom(mappings).Draw(t, "mapping"), open(t, data)
		doc := file.Docs[0]
		if len(document.Lookup(doc.Root(), at...).Content) == 0 {
			return // an empty mapping goes with its last key
		}
		at = append(slices.Clip(at), "annotations", "weir.dev/locked")
		if err := doc.Set(at, Text("true")); err != nil {
			t.Fatalf("%v:\n%s", err, data)
		}
		if err := doc.Remove(at); err != nil || !bytes.Equal(file.Bytes(), data) {
			t.Fatalf("%v:\n%q\n%q", err, data, file.Bytes())
		}
	})
}

// FuzzSet allows a refusal, but no wrong result.
func FuzzSet(f *testing.F) {
	for _, seed := range []string{
		"a:\n  - b: app:1 # c\n    c: |+\n      x\n\n---\nd: {e: 'x', f}\n", "{\"a\": [null, \"\\/\"]}\r\n",
		"? a\n: !!str b\nc: [d: e]\n", utf16("a: >\n b\n\n c\n"),
	} {
		f.Add([]byte(seed), uint8(0), "app:2")
	}
	f.Fuzz(func(t *testing.T, data []byte, n uint8, value string) {
		want := values(data)
		file, err := Open(data)
		if want == nil || err != nil || bytes.ContainsAny(data, "*<") { // an alias or a merge shares its value by design
			return
		}
		scalars, mappings := leaves(map[string]any(want[0]), nil)
		for _, m := range mappings {
			scalars = append(scalars, append(slices.Clip(m), "annotation"))
		}
		at := scalars[int(n)%len(scalars)]
		exists := func(at object.Path) bool { return document.Lookup(file.Docs[0].Root(), at...) != nil }
		if !exists(at) && (at[len(at)-1] != "annotation" || !exists(at[:len(at)-1])) {
			return // kubectl spells some keys in its own way, such as y as true
		}
		if file.Docs[0].Set(at, Text(value)) == nil {
			put(map[string]any(want[0]), at, value)
		}
		if diff := cmp.Diff(want, read(t, file.Bytes())); diff != "" {
			t.Fatalf("%s\n%q", diff, file.Bytes())
		}
		_ = file.Docs[0].Remove(at) // it may refuse, but not crash
	})
}
