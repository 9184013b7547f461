package rewrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/test/gittest"
	"github.com/weir-gitops/weir/test/testbed"
)

type files = testbed.Files

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deployment(name, image string, annotations ...string) string {
	text := "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: " + name + "\n"
	if len(annotations) > 0 {
		text += "  annotations:\n    " + strings.Join(annotations, "\n    ") + "\n"
	}
	return text + "spec:\n  template:\n    spec:\n      containers:\n      - name: main\n        image: " + image + "\n"
}

// wish is "OBJECT CONTAINER IMAGE" or "OBJECT POLICY=VALUE".
func wish(t *testing.T, objects []*object.Object, changes []*Change, text string) []*Change {
	words := strings.Fields(text)
	isNamed := func(o *object.Object) bool { return o.ID.Name == words[0] || o.ID.Namespace+":"+o.ID.Name == words[0] }
	o := objects[slices.IndexFunc(objects, isNamed)]
	if len(changes) == 0 || changes[len(changes)-1].Object != o {
		changes = append(changes, &Change{Object: o})
	}
	c, w := changes[len(changes)-1], workload.Read(o, fluxv1.Spelling)
	if policy, value, isPolicy := strings.Cut(words[1], "="); isPolicy {
		edits, err := w.Set(policy, value)
		check(t, err)
		c.Edits = append(c.Edits, edits...)
	} else {
		c.Edits = append(c.Edits, w.Container(words[1]).Edits(image.Split(words[2]))...)
	}
	return changes
}

// rewritten gives the draft with the wishes, and the refusals.
func rewritten(t *testing.T, repo files, path string, wishes ...string) (*git.Draft, string) {
	r := gittest.New(t)
	snap := r.Snapshot(t, repo)
	renderer := render.NewCache(r.Cache, render.Options{}).NewRenderer()
	vars := render.Vars{Values: map[string]render.Var{"REG": {Value: "r.example.com"}, "TAG": {Value: "1"}}}
	renderUnit := func(ctx context.Context, snap git.Snapshot, of *object.Object) render.Result {
		return renderer.Render(ctx, render.Input{Snapshot: snap, Paths: []string{of.Unit}, Vars: vars})
	}
	whole := renderUnit(t.Context(), snap, &object.Object{Unit: path})
	if len(whole.Failed) > 0 {
		t.Fatal(whole.Problems)
	}
	var changes []*Change
	for _, text := range wishes {
		changes = wish(t, whole.Objects, changes, text)
	}
	draft, err := Apply(t.Context(), Config{Render: renderUnit}, git.NewDraft(snap), changes)
	check(t, err)
	refusals := ""
	for _, c := range changes {
		if c.Err != nil {
			refusals += fmt.Sprintf("%s: %v\n", c.Object.ID.Name, c.Err)
		}
		if hinted, ok := errors.AsType[*object.HintedError](c.Err); ok {
			refusals += hinted.Hint + "\n"
		}
	}
	return draft, refusals
}

type scenario struct {
	repo   files
	path   string
	wishes []string
	// changed has the files that differ afterwards, whole.
	changed files
	refusal string
}

func (s scenario) run(t *testing.T) {
	t.Parallel()
	draft, refusals := rewritten(t, s.repo, s.path, s.wishes...)
	got := files{}
	for _, file := range draft.Changed() {
		data, _ := draft.Read(file)
		got[file] = string(data)
	}
	diff := cmp.Diff(with(nil, s.changed), got)
	if diff != "" || !strings.Contains(refusals, s.refusal) || s.refusal == "" && refusals != "" {
		t.Errorf("refusals: %s\n%s", refusals, diff)
	}
}

func with(base, more files) files {
	all := files{}
	maps.Copy(all, base)
	maps.Copy(all, more)
	return all
}

var digest1, digest2 = "sha256:" + strings.Repeat("1", 64), "sha256:" + strings.Repeat("2", 64)

func TestPlainFiles(t *testing.T) {
	const substitute = `weir.dev/substitute: "true"`
	anchored := deployment("web", "&i app:1") + "      initContainers:\n      - {name: init, image: *i}\n"
	twins := strings.Replace(deployment("web", "app:1"), "web\n", "web\n  namespace: a\n", 1) + "---\n"
	release := "apiVersion: helm.fluxcd.io/v1\nkind: HelmRelease\nmetadata: {name: r}\nspec:\n  values:\n"
	aliased := strings.Replace(release, "r}",
		"r, annotations: {repository.fluxcd.io/app: image.repository, tag.fluxcd.io/app: image.tag}}", 1)
	for name, s := range map[string]scenario{
		"one name in two namespaces": {
			files{"a.yaml": twins + strings.Replace(twins, ": a\n", ": b\n", 1)}, ".", []string{"b:web main app:2"},
			files{"a.yaml": twins + strings.NewReplacer(": a\n", ": b\n", "app:1", "app:2").Replace(twins)}, "",
		},
		"an item of a list in JSON": {
			files{"a.json": `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"template":{"spec":{"containers":[{"name":"main","image":"app:1"}]}}}}]}`},
			".", []string{"web main app:2", "web locked=true"},
			files{"a.json": `{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web", "annotations": {"weir.dev/locked": "true"}},"spec":{"template":{"spec":{"containers":[{"name":"main","image":"app:2"}]}}}}]}`}, "",
		},
		"an anchor whose users all move": {
			files{"a.yaml": anchored}, ".", []string{"web main app:2", "web init app:2"},
			files{"a.yaml": strings.Replace(anchored, "app:1", "app:2", 1)}, "",
		},
		"an anchor whose other user stays, beside a workload that can move": {
			files{"a.yaml": anchored + "---\n" + deployment("api", "app:1")}, ".", []string{"web main app:2", "api main app:2"},
			files{"a.yaml": anchored + "---\n" + deployment("api", "app:2")},
			"web: in a.yaml, the edit would also change spec.template.spec.initContainers[0].image of deployment/web",
		},
		"a registry from a variable": {
			files{"a.yaml": deployment("web", "${REG}/app:1", substitute)}, ".", []string{"web main r.example.com/app:2"},
			files{"a.yaml": deployment("web", "${REG}/app:2", substitute)}, "",
		},
		"a tag from a variable": {
			files{"a.yaml": deployment("web", "app:${TAG:=1}", substitute)}, ".", []string{"web main app:2"}, nil,
			"comes from a variable",
		},
		"a file that SOPS has encrypted in part": {
			files{"a.yaml": deployment("web", "app:1") + "sops: {mac: x}\n"}, ".", []string{"web main app:2"}, nil,
			"a.yaml is encrypted with SOPS",
		},
		"a policy under two prefixes goes from both": {
			files{"a.yaml": deployment("web", "app:1", `fluxcd.io/locked: "true"`, `flux.weave.works/locked: "true"`)},
			".", []string{"web locked="},
			files{"a.yaml": deployment("web", "app:1")}, "",
		},
		"a filter keeps its key": {
			files{"a.yaml": deployment("web", "app:1", "filter.fluxcd.io/main: glob:a*")}, ".",
			[]string{"web tag.main=semver:~1"},
			files{"a.yaml": deployment("web", "app:1", "filter.fluxcd.io/main: semver:~1")}, "",
		},
		"a file that another directory's overlay includes": {
			files{"prod/a.yaml": deployment("web", "app:1"),
				"staging/kustomization.yaml": "resources: [../prod/a.yaml]"}, "prod", []string{"web main app:2"}, nil,
			"is a base of staging",
		},
		"values that leave the tag to the chart": {
			files{"a.yaml": release + "    image:\n      repository: app\n"}, ".", []string{"r chart-image app:v2"},
			files{"a.yaml": release + "    image:\n      repository: app\n      tag: v2\n"}, "",
		},
		"values under an alias keep their digest": {
			files{"a.yaml": aliased + "    image: {repository: app, tag: v1, digest: '" + digest1 + "'}\n"}, ".",
			[]string{"r app app:v2@" + digest2},
			files{"a.yaml": aliased + "    image: {repository: app, tag: v2, digest: '" + digest2 + "'}\n"}, "",
		},
		"values in each layout": {
			files{"a.yaml": release +
				"    image: {registry: r.example.com, repository: a/b, tag: 1.2}\n    db: {image: 'pg:1'}\n    ui: {image: ui, tag: ''}\n"}, ".",
			[]string{"r chart-image r.example.com/a/b:1.10", "r db pg:2", "r ui ui:3"},
			files{"a.yaml": release +
				"    image: {registry: r.example.com, repository: a/b, tag: \"1.10\"}\n    db: {image: 'pg:2'}\n    ui: {image: ui, tag: '3'}\n"}, "",
		},
	} {
		t.Run(name, s.run)
	}
}

func TestKustomize(t *testing.T) {
	const (
		k     = "prod/kustomization.yaml"
		top   = "resources:\n- ../base\n"
		patch = "patches:\n- target:\n    kind: Deployment\n    name: web\n  patch: |\n    apiVersion: apps/v1\n    kind: Deployment\n    metadata:\n      name: web\n"
		ops   = "patches:\n- target: {name: web}\n  patch: |-\n    - op: replace\n      path: /spec/template/spec/containers/0/image\n      value: app:%s\n"
	)
	base := files{
		"base/kustomization.yaml":    "resources: [web.yaml, db.yaml]\n",
		"base/web.yaml":              deployment("web", "app:1"),
		"base/db.yaml":               deployment("db", "pg:1"),
		"staging/kustomization.yaml": top,
		k:                            top,
	}
	twoUsers := with(base, files{"base/db.yaml": deployment("db", "app:1")})
	entry := func(more string) string { return top + "images:\n- name: app\n" + more }
	move := []string{"web main app:2"}
	for name, s := range map[string]scenario{
		"an entry is added": {base, "prod", move, files{k: entry("  newTag: \"2\"\n")}, ""},
		"an entry is edited": {
			with(base, files{k: entry("  newTag: '1.5' # c\n")}), "prod", move, files{k: entry("  newTag: '2' # c\n")}, "",
		},
		"an entry that renames": {
			with(base, files{k: entry("  newName: r.io/app\n")}), "prod", []string{"web main r.io/app:v2"},
			files{k: entry("  newName: r.io/app\n  newTag: v2\n")}, "",
		},
		"tag and digest": {
			with(base, files{k: entry("  newTag: v1\n  digest: " + digest1 + "\n")}), "prod",
			[]string{"web main app:v2@" + digest2},
			files{k: entry("  newTag: v2\n  digest: " + digest2 + "\n")}, "",
		},
		"a patch file": {
			with(base, files{k: top + "patches:\n- path: p.yaml\n",
				"prod/p.yaml": deployment("db", "pg:5") + "---\n" + deployment("web", "app:5")}), "prod", move,
			files{"prod/p.yaml": deployment("db", "pg:5") + "---\n" + deployment("web", "app:2")}, "",
		},
		"an inline JSON patch": {
			with(base, files{k: top + fmt.Sprintf(ops, "5")}), "prod", move, files{k: top + fmt.Sprintf(ops, "2")}, "",
		},
		"a patch that another overlay shares": {
			with(base, files{k: top + "patches: [{path: p.yaml}]\n", "prod/p.yaml": deployment("web", "app:5"),
				"staging/kustomization.yaml": top + "patches: [{path: ../prod/p.yaml}]\n"}),
			"prod", move, files{k: top + "patches: [{path: p.yaml}]\nimages:\n- name: app\n  newTag: \"2\"\n"}, "",
		},
		"a manifest of its own": {
			files{k: "namePrefix: p-\nresources: [web.yaml]\n", "prod/web.yaml": deployment("web", "app:1")}, "prod",
			[]string{"p-web main app:2", "p-web locked=true"},
			files{"prod/web.yaml": deployment("web", "app:2", `weir.dev/locked: "true"`)}, "",
		},
		"one entry for two workloads": {
			twoUsers, "prod", []string{"web main app:2", "db main app:2"}, files{k: entry("  newTag: \"2\"\n")}, "",
		},
		"a patch, where an entry would move another": {
			twoUsers, "prod", move,
			files{k: top + patch +
				"    spec:\n      template:\n        spec:\n          containers:\n          - name: main\n            image: app:2\n"}, "",
		},
		"one image to two versions, in two containers": {
			with(base, files{"base/web.yaml": deployment("web", "app:1") + "      - {name: side, image: 'app:1'}\n"}),
			"prod", []string{"web side app:3", "web main app:2"},
			files{k: top + patch +
				"    spec:\n      template:\n        spec:\n          containers:\n          - name: main\n            image: app:2\n          - name: side\n            image: app:3\n"}, "",
		},
		"an entry that holds another too": {
			with(twoUsers, files{k: entry("  newTag: v1\n")}), "prod", move, nil,
			"would also change spec.template.spec.containers[0].image of deployment/db\nBoth get their version from the images entry for app, which weir does not split",
		},
		"such an entry, with both named": {
			with(twoUsers, files{k: entry("  newTag: v1\n")}), "prod", []string{"web main app:v2", "db main app:v2"},
			files{k: entry("  newTag: v2\n")}, "",
		},
		"such an entry, once its version has gone to a patch": {
			with(twoUsers, files{k: entry("  newName: r.io/app\n") + fmt.Sprintf(ops, "5")}), "prod",
			[]string{"web main r.io/app:2"},
			files{k: entry("  newName: r.io/app\n") + fmt.Sprintf(ops, "2")}, "",
		},
		"a base that others share": {base, "base", move, nil, "base is a base of prod and staging"},
		"one of two overlays within a unit": {
			with(base, files{"kustomization.yaml": "resources: [staging, prod]\n", k: top + "namespace: p\n",
				"staging/kustomization.yaml": top + "namespace: s\n"}),
			".", []string{"p:web main app:2"}, files{k: top + "namespace: p\nimages:\n- name: app\n  newTag: \"2\"\n"}, "",
		},
		"annotations go in one patch": {
			with(base, files{k: "namePrefix: p-\n" + top}), "prod", []string{"p-web locked=true", "p-web locked_msg=why"},
			files{k: "namePrefix: p-\n" + top + patch +
				"      annotations:\n        weir.dev/locked: \"true\"\n        weir.dev/locked_msg: why\n"}, "",
		},
		"and the patch goes with the last": {
			with(base, files{k: top + patch + "      annotations:\n        weir.dev/locked: \"true\"\n"}), "prod",
			[]string{"web locked="}, files{k: top}, "",
		},
		"an annotation of the base is removed by a patch": {
			with(base, files{"base/web.yaml": deployment("web", "app:1", `fluxcd.io/automated: "true"`)}), "prod",
			[]string{"web automated="},
			files{k: top + patch + "      annotations:\n        fluxcd.io/automated: \"\"\n"}, "",
		},
		"a replacement has the last word": {
			with(base, files{k: top + "replacements:\n- source: {name: db, fieldPath: spec.template.spec.containers.0.image}\n" +
				"  targets: [{select: {name: web}, fieldPaths: [spec.template.spec.containers.0.image]}]\n"}), "prod",
			[]string{"web main pg:2"}, nil, "would also change",
		},
		"values of a release in a base": {
			with(base, files{"base/db.yaml": "apiVersion: helm.fluxcd.io/v1\nkind: HelmRelease\nmetadata: {name: r}\nspec: {values: {image: {repository: a, tag: v1}}}\n"}),
			"prod", []string{"r chart-image a:v2"},
			files{k: top + "patches:\n- target:\n    kind: HelmRelease\n    name: r\n  patch: |\n    apiVersion: helm.fluxcd.io/v1\n    kind: HelmRelease\n" +
				"    metadata:\n      name: r\n    spec:\n      values:\n        image:\n          tag: v2\n"}, "",
		},
	} {
		t.Run(name, s.run)
	}
}

func TestADiffShowsNoSecret(t *testing.T) {
	t.Parallel()
	secret := `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"k":"hunter2"}}`
	draft, _ := rewritten(t, files{
		"a.yaml": deployment("a", "app:1") + "---\n" + secret + "\n",
		"b.json": strings.Replace(secret, `"s"`, `"t"`, 1) +
			`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"b"},"spec":{"template":{"spec":{"containers":[{"name":"main","image":"app:1"}]}}}}`,
		"c/kustomization.yaml": "secretGenerator:\n- name: g\n  literals: [k=hunter2]\nimages: [{name: app, newTag: '1'}]\nresources: [c.yaml]\n",
		"c/c.yaml":             deployment("c", "app"),
		"d.yaml":               strings.Replace(deployment("d", "app:1"), "app:1\n", "app:1\n        args: [--password=hunter2]\n", 1),
	}, ".", "a main app:2", "b main app:2", "c main app:2", "d main app:2")
	diff, err := Diff(draft)
	check(t, err)
	if strings.Contains(diff, "hunter2") || strings.Count(diff, "\n+++ b/") != 4 ||
		!strings.Contains(diff, "+        image: app:2\n") {
		t.Error(diff)
	}
}

func TestADiffShowsNoSecretOnLinesThatAnUpdaterLaidOutAnew(t *testing.T) {
	t.Parallel()
	const secret = "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  a: hunter2 # old\n  b: |\n    hunter3\n  user: app\n  c: a long hunter5\n    and hunter6\n  d: 'hunter''7'\n"
	before := files{
		"a.yaml":               deployment("a", "app:1") + secret,
		"k/kustomization.yaml": "secretGenerator:\n  - name: g\n    literals:\n      - k=hunter4\n",
		"main.jsonnet":         "{\n  a: 1,\n} + {\n  image: 'web:1',\n}\n",
	}
	draft, _ := rewritten(t, before, ".")
	diff, err := Diff(draft.With(map[string][]byte{
		"a.yaml": []byte(deployment("a", "app:2") + strings.ReplaceAll(secret, "\n  ", "\n    ") +
			"---\n: not [YAML\n"),
		"k/kustomization.yaml": []byte("images:\n- {name: app, newTag: v2}\nsecretGenerator:\n- name: g\n  literals:\n  - \"k=hunter4\"\n"),
		"main.jsonnet":         []byte(strings.Replace(before["main.jsonnet"], "web:1", "web:2", 1)),
	}))
	check(t, err)
	if strings.Contains(diff, "hunter") || !strings.Contains(diff, "+        image: app:2\n") ||
		!strings.Contains(diff, "+  image: 'web:2',\n") || !strings.Contains(diff, "newTag: v2") {
		t.Error(diff)
	}
}
