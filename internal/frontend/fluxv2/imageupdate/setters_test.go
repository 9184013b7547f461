package imageupdate

import (
	"regexp"
	"strings"
	"testing"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// oneFile is a snapshot in which every file has one content.
type oneFile struct {
	git.Snapshot
	content string
}

func (f oneFile) Read(string) ([]byte, error) { return []byte(f.content), nil }

// marked spells out each <setter> as a marker.
func marked(text string) string {
	return regexp.MustCompile(`<([^<>]+)>`).ReplaceAllString(text, `# {"$$imagepolicy": "$1"}`)
}

func applyToText(t *testing.T, text string) (after, skipped string) {
	t.Helper()
	s := setters{
		namespace: "ns", automated: map[string]bool{"ns": true, "theirs": true},
		names: map[string]bool{"web": true, "pinned": true, "number": true, "new": true},
		latest: automationv1.ObservedPolicies{
			"web":    {Name: "r/web", Tag: "1.10"},
			"pinned": {Name: "r/db", Tag: "v2", Digest: "sha256:ab"},
			"number": {Name: "n", Tag: "123"},
		},
	}
	u, err := s.apply(t.Context(), oneFile{content: text}, []markedFile{{findMarkers([]byte(text)), "a.yaml", "a.yaml"}})
	if err != nil {
		t.Fatal(err)
	}
	if data, changed := u.files["a.yaml"]; changed {
		text = string(data)
	}
	return text, strings.Join(u.skipped, "\n")
}

func TestOnlyTheMarkedBytesChange(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	savings := map[string]func(string) string{
		"plain":   func(text string) string { return text },
		"Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16": func(text string) string {
			wide, _ := utf16.String(text)
			return wide
		},
	}
	for _, c := range []struct{ before, after string }{
		{"a:   r/web:1.9   <ns:web>\nb:    [ 1,2 ]\n", "a:   r/web:1.10   <ns:web>\nb:    [ 1,2 ]\n"},
		{"a: 'x' <ns:web:name>\nb: \"x\" <ns:web:tag>", "a: 'r/web' <ns:web:name>\nb: \"1.10\" <ns:web:tag>"},
		{"a: v1 <ns:web:tag>\nb: 122 <ns:number:tag>\n", "a: \"1.10\" <ns:web:tag>\nb: \"123\" <ns:number:tag>\n"},
		{"a: x <ns:pinned>\nb: '' <ns:pinned:digest>\n", "a: r/db:v2@sha256:ab <ns:pinned>\nb: 'sha256:ab' <ns:pinned:digest>\n"},
		{"a: x #{\"$imagepolicy\":\"ns:web\"}\n", "a: r/web:1.10 #{\"$imagepolicy\":\"ns:web\"}\n"},
		{"# é\n---\n---\na: x\n--- # b\nb: x <ns:web>\n...\n", "# é\n---\n---\na: x\n--- # b\nb: r/web:1.10 <ns:web>\n...\n"},
		{"a:\n- x <ns:web>\n<ns:web:name>\n- x\n- x\n", "a:\n- r/web:1.10 <ns:web>\n<ns:web:name>\n- r/web\n- x\n"},
		{"a: &i x <ns:web>\nb: *i\n", "a: &i r/web:1.10 <ns:web>\nb: *i\n"},
		{"a: {\n  b: x, <ns:web>\n  c: d\n}\n", "a: {\n  b: r/web:1.10, <ns:web>\n  c: d\n}\n"},
		{"a: >- <ns:web>\n  x\nb: c\n", "a: >- <ns:web>\n  r/web:1.10\nb: c\n"},
		{"a: x <ns:web>\nsops: {mac: m, mac_only_encrypted: true}\n", "a: r/web:1.10 <ns:web>\nsops: {mac: m, mac_only_encrypted: true}\n"},
		// These stay, with nothing to report.
		{"a: 1.10 <ns:web:tag>\n", ""},
		{"a: x <ns:new>\nb: x <theirs:web>\n", ""},
		{"# a: x <ns:web>\nb: x\n", ""},
		{"{{ if .Values.a }}\na: [\n", ""},
	} {
		if c.after == "" {
			c.after = c.before
		}
		for name, save := range savings {
			got, skipped := applyToText(t, save(marked(c.before)))
			if want := save(marked(c.after)); got != want || skipped != "" {
				t.Errorf("%s: got %q, want %q; skipped: %s", name, got, want, skipped)
			}
		}
	}
}

func TestAMarkerThatCannotBeFollowedIsReportedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\n---\n\nc: x <ns:wbe>\n":                  `a.yaml:4: the marker "ns:wbe" names no ImagePolicy`,
		"a: x <other:web>\n":                            `a.yaml:1: the marker "other:web" names another namespace`,
		"a: x <web>\n":                                  "must be like namespace:policy",
		"a: x <ns:web:version>\n":                       "must be like namespace:policy",
		"a: sha256:cd <ns:web:digest>\n":                "needs a digest",
		"a: <ns:web>\n  b: c\n":                         "must follow a single value",
		"a: {b: c} <ns:web>\n":                          "must follow a single value",
		"a: | <ns:web>\n  x\n":                          "put that on one line",
		"a: x <ns:web>\nsops: {mac: m}\n":               "SOPS checksum",
		"a: ENC[AES256_GCM,data:a,type:str] <ns:web>\n": "SOPS has encrypted",
		"a: x <ns:web>\n---\nb: c\n\td: e\n":            "a.yaml:4: invalid YAML",
	} {
		got, skipped := applyToText(t, marked(text))
		if got != marked(text) || !strings.Contains(skipped, want) {
			t.Errorf("%q became %q, and the report is %q", text, got, skipped)
		}
	}
}
