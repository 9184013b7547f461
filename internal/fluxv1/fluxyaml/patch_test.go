package fluxyaml

import (
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/workload"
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
		"in place":              {web, image + "# Why.\n", setImage("web:3"), strings.Replace(image, "web:2", "web:3", 1) + "# Why.\n"},
		"back to the generated": {web, other + "\n" + image, setImage("web:1"), other + "\n"},
		"last policy removed":   {web, locked, workload.Edit{Path: []string{"metadata", "annotations", "fluxcd.io/locked"}, Remove: true}, ""},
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
