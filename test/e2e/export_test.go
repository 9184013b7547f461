package e2e

import "testing"

func TestAnExportShowsNoSecretThatAChartOrAnotherSourceFilledIn(t *testing.T) {
	w := newWorld(t)
	const charted, other = "charted-hunter2", "other-hunter2"
	w.byHand(manifest("v1", "Secret", "values", "stringData: {values.yaml: 'tag: "+charted+"', TAG: "+other+"}"), "create")
	w.commit(files{"other/other.yaml": deployment("other", "${TAG}", "", substitute)})
	w.apply("--name", "other", "--vars-from", "secret/values", "--git-path", "other")

	release := w.app("valuesFrom: [{secretKeyRef: {name: values}}]")
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), release, files{
		"other/other.yaml": deleted, "own.yaml": deployment("own", "1", ""),
	}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	contains(t, w.kubectl("get", "deployments", "-o", "yaml"), charted, other)

	exported := d.weir("export").exits(0)
	lacks(t, exported.stdout, charted, other)
	exported.says("name: own\n", "kind: HelmRelease", "deployment/web is left out", "deployment/other is left out")
}
