package render

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// flat is a snapshot of files with no directories.
type flat files

func (f flat) List(dir string) ([]git.Entry, error) {
	if dir != "." {
		return nil, fs.ErrNotExist
	}
	var entries []git.Entry
	for _, name := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, git.Entry{Name: name})
	}
	return entries, nil
}

func (f flat) Read(file string) ([]byte, error) { return []byte(f[file]), nil }
func (flat) Label(file string) string           { return file }

func renderFile(t *testing.T, name, text string, vars Vars) Result {
	t.Helper()
	renderer := NewCache(git.NewCache(git.Options{}), Options{}).NewRenderer()
	return renderer.Render(t.Context(), Input{Snapshot: flat{name: text}, Paths: []string{"."}, Vars: vars})
}

func load(t *testing.T, text string) Result { return renderFile(t, "a.yaml", text, Vars{}) }

func TestFileGivesTheSameObjectsHoweverItWasSaved(t *testing.T) {
	clean := configMap("a") + "  text: |\n    grüß\n    dich\n---\n" + configMap("b")
	const asJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},` + "\n\t" +
		`"data":{"key":"value","text":"gr\u00fcß\ndich\n"}}` + "\n" +
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"},"data":{"key":"value"}}`
	wide := func(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
		encoded, err := unicode.UTF16(order, bom).NewEncoder().String(text)
		check(t, err)
		return encoded
	}
	digests := func(result Result) (all []string) {
		for _, o := range result.Objects {
			all = append(all, o.Digest)
		}
		return all
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range (files{
		"bom.yaml": "\ufeff" + clean, "crlf.yaml": crlf, "a.yml": clean, "a.YAML": clean,
		"unended.yaml": strings.TrimSuffix(clean, "\n"),
		"utf16le.yaml": wide(unicode.LittleEndian, unicode.UseBOM, crlf),
		"utf16be.yaml": wide(unicode.BigEndian, unicode.IgnoreBOM, clean),
		"a.json":       asJSON, "bom.JSON": "\ufeff" + asJSON, "utf16.json": wide(unicode.LittleEndian, unicode.UseBOM, asJSON),
	}) {
		result := renderFile(t, name, text, Vars{})
		if diff := cmp.Diff(digests(load(t, clean)), digests(result)); diff != "" || len(result.Objects) != 2 {
			t.Errorf("%s differs:\n%s%s", name, diff, problems(result))
		}
	}
}

var separators = []string{
	"---\n", "--- \n", "--- # a comment\n", "---\t\n", "...\n", "...\n---\n", "---\n---\n",
	"---\n# only a comment\n---\n", "--- !!map\n",
	"...\n%YAML 1.2\n---\n", "\n\n---\n\n", "--- null\n---\n", "---\n\ufeff", "--- &anchor\n",
}

func TestNoSpellingOfTheSeparatorLosesADocument(t *testing.T) {
	for _, first := range separators {
		for _, second := range separators {
			text := configMap("a") + "  block: |\n    ---\n    ...\n" + first + configMap("b") + second + configMap("c")
			result := load(t, text)
			if len(result.Objects) != 3 || problems(result) != "" {
				t.Fatalf("%q gives %d objects\n%s", text, len(result.Objects), problems(result))
			}
			// A document with a tag or an anchor begins on the separator's line.
			last, want := result.Objects[2].Origin.Line, strings.Count(text, "\n")-5
			if last != want && (last != want-1 || !strings.ContainsAny(second, "!&")) {
				t.Errorf("%q puts the last on line %d, want %d", text, last, want)
			}
		}
	}
	yields(t, load(t, "--- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n"+
		"--- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}"),
		"a@a.yaml:1", "b@a.yaml:2")
	yields(t, load(t, "# nothing\n---\n"+configMap("a")+"---\n# nothing\n---\n"), "a@a.yaml:3")
}

func TestValuesMeanWhatTheyMeanToKubectl(t *testing.T) {
	result := load(t, `apiVersion: example.com/v1
kind: Thing
metadata: {name: a}
spec:
  base: &base {a: 1, b: 1}
  merged: {<<: *base, b: 2}
  flag: yes
  mode: 0400
  date: 2024-01-02
  large: 9007199254740993
`)
	const want = "map[base:map[a:1 b:1] date:2024-01-02 flag:true large:9007199254740993 merged:map[a:1 b:2] mode:256]"
	if got := fmt.Sprint(value(t, result, "spec")); got != want {
		t.Errorf("got %s", got)
	}
}

func TestOtherFilesAreSkippedAndListed(t *testing.T) {
	others := files{
		"workflow.yaml": "name: CI\non: [push]\njobs: {test: {runs-on: linux}}", "playbook.yml": "- hosts: all\n  tasks: []",
		"lint.yaml":    "version: \"2\"\nlinters: {default: none}",
		"values.yaml":  "replicaCount: 1\nimage: {tag: v1}\nkind: Deployment",
		"package.json": `{"name": "x", "version": "1.0.0"}`, "tsconfig.json": "{\n// a comment\n\"strict\": true}",
		"skaffold.yaml":          "apiVersion: skaffold/v4beta1\nkind: Config\nmetadata: {name: x}",
		"chart/Chart.yaml":       "apiVersion: v2\nname: chart\nversion: 1.0.0",
		"chart/templates/a.yaml": "{{ if .Values.on }}\nkind: [",
	}
	f := newFixture(t)
	f.render(others)
	result := f.render(files{"a.yaml": configMap("a")})
	yields(t, result, "a@a.yaml:1")
	if len(result.Skipped) != len(others)-1 { // the chart is skipped whole
		t.Errorf("skipped: %v", result.Skipped)
	}
}

func TestBadDocumentIsAProblemWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"apiVersion: v1\nmetadata: {name: a}\ndata: {}":           "a.yaml:8: looks like a manifest, but has no kind",
		"kind: ConfigMap\nmetadata: {name: a}":                    "a.yaml:8: looks like a manifest, but has no apiVersion",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {}":           "a.yaml:8: looks like a manifest, but has no metadata.name",
		"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}": "has generateName but no name",
		configMap("a") + "  key: again":                           `a.yaml:14: key "key" is given twice, first on line 13`,
		configMap("a") + configMap("b"):                           "put --- between them",
		configMap("a") + "\tother: tab":                           "a.yaml:14: invalid YAML",
		configMap("a") + "<<<<<<< HEAD\n  x: y\n=======\n":        "merge conflict",
		configMap("a") + "  other: {{ .Value }}":                  "a.yaml:14",
		configMap("a") + "  other: caf\xe9":                       "a.yaml:14: is not UTF-8",
		configMap("123"):                                          "metadata.name: expected a string",
		configMap("a/b"):                                          "may not hold /",
		"- apiVersion: v1\n  kind: Pod":                           "is a bare list",
	} {
		result := load(t, configMap("first")+"---\n"+text)
		reports(t, result, want)
		has(t, result)
	}
	reports(t, renderFile(t, "a.json", "{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\",\n}", Vars{}), "a.json:3")
	reports(t, renderFile(t, "a.json", "{\"apiVersion\": \"v1\",\n\"kind\": \"Pod\",\n\"kind\": \"Pod\"}", Vars{}),
		`a.json:3: key "kind" is given twice`)
}

func TestListItemsAreObjectsAndACustomListKindIsOne(t *testing.T) {
	yields(t, load(t, `apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleList
  items:
  - metadata: {name: b}
---
apiVersion: example.com/v1
kind: AllowList
metadata: {name: c}
items: [{cidr: 10.0.0.0/8}]
`), "a@a.yaml:4", "b@a.yaml:8", "c@a.yaml:10")
}

func TestObjectsThatMustNotBeAppliedAreStillRendered(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	annotated := func(annotation string) string {
		return strings.Replace(configMap("a"), "\ndata", "\n  annotations: {"+annotation+"}\ndata", 1)
	}
	for text, want := range map[string]string{
		secret + "data: {key: 'ENC[AES256_GCM,data:x]'}\nsops: {mac: x}": "error a.yaml:1: is still encrypted with SOPS",
		secret + "data: {key: not base64}":                               "error a.yaml:1: data.key: the value is not base64",
		annotated("weir.dev/prune: 'no'"):                                `error a.yaml:1: weir.dev/prune must be "true" or "false"`,
		annotated("weir.dev/prune: false"):                               "Put the value in quotes",
		annotated("weir.dev/ignore-fields: spec.replicas"):               "is not a JSON pointer",
		annotated("config.kubernetes.io/depends-on: deployment/web"):     "apps/namespaces/shop/Deployment/db",
		annotated("argocd.argoproj.io/sync-wave: first"):                 `error a.yaml:1: argocd.argoproj.io/sync-wave must be a whole number, not "first"`,
		annotated("argocd.argoproj.io/hook: BeforeSync"):                 `error a.yaml:1: argocd.argoproj.io/hook cannot have "BeforeSync"`,
		annotated("helm.sh/hook: test"):                                  "warning a.yaml:1: is not applied: it is a hook",
		annotated("weir.dev/prnue: 'false'"):                             "warning a.yaml:1: weir.dev/prnue is not an annotation",
	} {
		result := load(t, text)
		reports(t, result, want)
		has(t, result, "a@a.yaml:1")
	}
}

func TestLimitsRefuseClearlyAndAllowLargeFiles(t *testing.T) {
	bomb := configMap("a") + "  a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	reports(t, load(t, bomb), "aliases expand beyond the limit")
	for _, depth := range []int{300, 20_000} {
		nested := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		reports(t, load(t, configMap("a")+"  deep: "+nested), "nested deeper than the limit of 256")
		reports(t, renderFile(t, "a.json", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"},"spec":`+nested+"}", Vars{}),
			"nested deeper")
	}
	result := newFixture(t).render(files{
		"huge.yaml":  strings.Repeat("#", git.MaxFileSize+1),
		"large.yaml": configMap("a") + "  large: " + strings.Repeat("x", 3<<20),
	})
	reports(t, result, "huge.yaml: is larger than the limit of 32 MiB")
	has(t, result, "a@large.yaml:1")
}

// FuzzDocuments checks that no input crashes the loader, and that none hides a manifest that follows it.
func FuzzDocuments(f *testing.F) {
	others := []string{
		configMap("a"), "a: |\n  x", `{"a": [1, 2]}`, "a: &a [*a]", "? [a]\n: b", "%TAG ! x\n---\n", "a: \"x\n",
	}
	for _, seed := range slices.Concat(separators, others) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		renderFile(t, "a.json", text, Vars{})
		text = "#\n" + text + "\n---\n" + configMap("last")
		result := load(t, text)
		found := slices.ContainsFunc(result.Objects, func(o *object.Object) bool { return o.ID.Name == "last" })
		if failed := object.Errors(result.Problems) > 0; found == failed {
			t.Errorf("%q: found is %t\n%s", text, found, problems(result))
		}
	})
}
