package e2e

import (
	"strings"
	"testing"
)

func TestACheckFailsAChangeThatBreaksWhatItDoesNotTouch(t *testing.T) {
	w := newReviewWorld(t)
	from := func(names ...string) string {
		return "valuesFrom: [{kind: ConfigMap, name: " + strings.Join(names, "}, {kind: ConfigMap, name: ") + "}]"
	}
	values := manifest("v1", "ConfigMap", "values", "data: {values.yaml: 'text: a'}")
	base := with(chartIn("charts/app", "1.0.0", nil), chartIn("charts/open", "1.0.0", nil), files{
		"cluster/apps.yaml": ownApp("apps") + ownApp("kept", "prune: false"), "apps/values.yaml": values,
		"kept/a.yaml":   configMap("a", "1"),
		"kept/b.yaml":   configMap("b", "1"),
		"apps/app.yaml": release("app", chartOfCheckout("charts/app"), from("values")), "apps/crd.yaml": widgets(sized),
		"apps/open.yaml":   release("open", chartOfCheckout("charts/open"), from("elsewhere")),
		"apps/widget.yaml": widget("w", "size: 1"),
	})
	w.commit(base)
	w.onTree("check", "--base", "main").exits(0).says("1 release with the same chart and values")
	w.onTree("diff", "--base", "main", "--helm=false").says("since --helm is false")
	w.weir("diff", "--base", "main", "apps").says("since it is of Flux v2")

	for _, c := range []struct {
		changes files
		code    int
		says    string
	}{
		{files{"apps/values.yaml": values + configMap("app", "mine")}, 1, "is also defined at"},
		{files{"apps/values.yaml": ""}, 1, "configmap/values, which this change deletes"},
		{files{"apps/crd.yaml": ""}, 1, ".example.com, which this change deletes"},
		{files{"charts/open/templates/config.yaml": "{{ if }"}, 1, "parse error"},
		{
			files{"apps/app.yaml": strings.Replace(base["apps/app.yaml"], "HelmRelease", "Helmrelease", 1)}, 1,
			"Did you mean HelmRelease?",
		},
		{files{"apps/app.yaml": release("app", chartOfCheckout("charts/app"), from("valeus"))}, 0, "less of it can be shown"},
		{files{"kept/a.yaml": ""}, 0, "so it stays in the cluster"},
	} {
		w.propose(c.changes)
		w.onTree("check", "--base", "main").exits(c.code).says(c.says)
		w.propose(base)
	}
}

func TestTheCheckoutStandsForTheBranchThatACIJobMergesInto(t *testing.T) {
	w := newReviewWorld(t)
	w.commit(files{
		"cluster/apps.yaml": w.gitRepository("fleet", "ref: {branch: develop}") +
			kustomization("apps", "sourceRef: {kind: GitRepository, name: fleet}"),
		"apps/a.yaml": configMap("a", "1"),
	})
	w.propose(files{"apps/a.yaml": configMap("a", "2")})
	w.onTree("diff", "--base", "HEAD", "--offline").says("what these files would change in develop", "--base origin/develop")
	w.env = append(w.env, "GITHUB_BASE_REF=develop")
	w.onTree("diff", "--base", "HEAD", "--offline").exits(1).says("1 to change")
}
