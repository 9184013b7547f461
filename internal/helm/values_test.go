package helm

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/helm/sdk"
)

func TestValuesAreTheSameHoweverTheyWereSaved(t *testing.T) {
	want := sdk.Values{"a": sdk.Values{"b": true}, "c": "x\n"}
	for saved, text := range map[string]string{
		"on Windows":       "\ufeffa:\r\n  b: yes\r\nc: |\r\n  x\r\n",
		"as JSON":          "{\n\t\"a\": {\"b\": true},\n\t\"c\": \"x\\n\"\n}",
		"in two parts":     "---\na: {b: false}\n---\na: {b: true}\nc: \"x\\n\"",
		"with a key twice": "a: 1\na: {b: true}\nc: \"x\\n\"",
	} {
		got, err := valuesFile{text: []byte(text)}.parse()
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", saved, err, diff)
		}
	}
}

func TestAMistakeInValuesIsPlacedAndDropsNone(t *testing.T) {
	for text, want := range map[string]struct{ place, hint string }{
		"a:\n\tb: hidden\n":    {"values, line 2: ", "Indent with spaces, not tabs."},
		"  a: hidden\nb: 2\n":  {"values, line 2: ", ""}, // Helm would drop b
		"a: '{{ x }}'\nb: [\n": {"values, line 2: ", ""},
		"- hidden\n":           {"values: ", ""},
	} {
		_, err := valuesFile{name: "values", text: []byte(text), secret: true}.parse()
		if err == nil || !strings.HasPrefix(err.Error(), want.place) || strings.Contains(err.Error(), "hidden") ||
			hintFor(err) != want.hint {
			t.Errorf("%q: got %v, want %+v", text, err, want)
		}
	}
}
