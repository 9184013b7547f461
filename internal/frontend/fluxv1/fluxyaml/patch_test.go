package fluxyaml

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestAPatchFileChangesOnlyWhereItMust(t *testing.T) {
	const (
		web   = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy:1"},{"name":"main","image":"web:1"}]}}}}`
		chart = `{"apiVersion":"helm.fluxcd.io/v1","kind":"HelmRelease","metadata":{"name":"web","namespace":"shop"},"spec":{"values":{"image":{"repository":"web","tag":"1"}}}}`
		other = "# Another's.\nkind: Deployment\nmetadata: {name: api}"
		head  = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n"
		image = head + "spec:\n  template:\n    spec:\n      $setElementOrder/containers:\n      - name: proxy\n      - name: main\n      containers:\n      - image: web:2\n        name: main\n"
	)
	setImage := func(to string) workload.Edit {
		return workload.Edit{Path: strings.Fields("spec template spec containers 1 image"), Container: "main", To: to}
	}
	locked := strings.Replace(head, "  name", "  annotations:\n    fluxcd.io/locked: \"true\"\n  name", 1)
	for name, c := range map[string]struct {
		generated, before string
		edit              workload.Edit
		after             string
	}{
		"new":                   {web, "", setImage("web:2"), image},
		"after no last newline": {web, other, setImage("web:2"), other + "\n" + image},
		"in place": {
			web, image + "# Why.\n", setImage("web:3"), strings.Replace(image, "web:2", "web:3", 1) + "# Why.\n",
		},
		"back to the generated": {web, other + "\n" + image, setImage("web:1"), other + "\n"},
		"last policy removed": {
			web, locked, workload.Edit{Path: []string{"metadata", "annotations", "fluxcd.io/locked"}, Remove: true}, "",
		},
		"a kind that is not built in": {chart, "", workload.Edit{Path: strings.Fields("spec values image tag"), To: "1.10"},
			"---\napiVersion: helm.fluxcd.io/v1\nkind: HelmRelease\nmetadata:\n  name: web\n  namespace: shop\nspec:\n  values:\n    image:\n      tag: \"1.10\"\n"},
	} {
		generated, err := object.Decode([]byte(c.generated))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := repatch([]byte(c.before), generated, []workload.Edit{c.edit}); string(got) != c.after || err != nil {
			t.Errorf("%s: got %v\n%s\nwant\n%s", name, err, got, c.after)
		}
	}
}

func TestAPatchLeavesAVariableItsType(t *testing.T) {
	deployment := func(name string) string {
		return "---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: " + name +
			"\n  annotations: {weir.dev/substitute: 'true'}\n" +
			"spec:\n  replicas: ${N}\n  text: \"${N}\"\n  others: [null, 'yes', '1', 1.5, true, {}, \"\\ta\\n\"]\n" +
			"  template:\n    spec:\n      containers:\n      - name: main\n        port: ${N}\n"
	}
	dir := t.TempDir()
	err := testbed.Files{
		fileName:     "version: 1\npatchUpdated:\n  generators: [{command: cat all.txt}]\n  patchFile: patch.yaml\n",
		"all.txt":    deployment("patched") + deployment("beside"),
		"patch.yaml": "kind: Deployment\nmetadata: {name: patched}\nspec:\n  minReadySeconds: ${N}\n  template: {spec: {containers: [{name: sidecar}]}}\n",
	}.Write(dir)
	if err != nil {
		t.Fatal(err)
	}
	snap, err := git.OpenWorkdir([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	renderer := render.NewCache(git.NewCache(git.Options{}), switchedOn).NewRenderer()
	vars := render.Vars{Values: map[string]render.Var{"N": {Value: "3"}}}
	result := renderer.Render(t.Context(), render.Input{Snapshot: snap, Paths: snap.Paths, Vars: vars})
	if len(result.Objects) != 2 {
		t.Fatal(result.Problems)
	}
	for _, o := range result.Objects {
		want := object.Fields{
			"replicas": int64(3), "text": "3", "others": []any{nil, "yes", "1", 1.5, true, map[string]any{}, "\ta\n"},
		}
		containers := []any{map[string]any{"name": "main", "port": int64(3)}}
		if o.ID.Name == "patched" {
			want["minReadySeconds"], containers = int64(3), append([]any{map[string]any{"name": "sidecar"}}, containers...)
		}
		want.Set(containers, "template", "spec", "containers")
		if diff := cmp.Diff(want, o.Fields("").Map("spec")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", o.ID.Name, diff)
		}
	}
}

func TestAPatchReachesTheItemsOfAListAndAKindThatIsOnlyNamedLikeOne(t *testing.T) {
	const (
		custom = "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: a}\nitems: [{host: example.com}]\n"
		list   = "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]\n"
	)
	for kind, generated := range map[string]string{"AllowList": custom, "ConfigMap": list} {
		result := renderDir(t, switchedOn, testbed.Files{
			fileName: "version: 1\npatchUpdated: {generators: [{command: cat a}], patchFile: b}",
			"a":      generated,
			"b":      "kind: " + kind + "\nmetadata: {name: a, labels: {patched: 'yes'}}\n",
		})
		if len(result.Problems) > 0 || len(result.Objects) != 1 {
			t.Fatalf("%s: %d objects, and %v", kind, len(result.Objects), result.Problems)
		}
		if got := result.Objects[0].Fields("").Text("metadata", "labels", "patched"); got != "yes" {
			t.Errorf("%s: the label is %q", kind, got)
		}
	}
}
