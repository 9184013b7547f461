package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// movingWeb is the Deployment that changes hands. Its variable tells whose it is.
func movingWeb(owner string) string {
	return manifest("apps/v1", "Deployment", "web", workload("web", "1", "", "env: [{name: "+owner+", value: x}]"))
}

// webIs checks that the Deployment is the same object, and has only the variable of its new owner.
func (w *world) webIs(uid, owner string) {
	w.t.Helper()
	equal(w.t, "the Deployment's UID", w.uid("deployment/web"), uid)
	container := w.get("deployment/web").Maps("spec", "template", "spec", "containers")[0]
	equal(w.t, "its variables", fmt.Sprint(container["env"]), "[map[name:"+owner+" value:x]]")
}

func TestAnObjectKeepsItsUIDBetweenAFileAndAChart(t *testing.T) {
	for name, spec := range map[string]string{"server side": "", "client side": "disableOpenAPIValidation: true"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			const template = "charts/app/templates/web.yaml"
			w.commit(with(chartIn("charts/app", "1.0.0", nil), files{
				"web.yaml": movingWeb("FILE"), "keep.yaml": configMap("keep", "1"),
			}))
			d := w.withHelm()
			d.weir("sync", "--wait").exits(0)
			uid := w.uid("deployment/web")

			d.released(with(w.app(spec), files{"web.yaml": deleted, template: movingWeb("CHART")}))
			w.webIs(uid, "CHART")
			d.released(files{"web.yaml": movingWeb("FILE"), template: deleted})
			w.webIs(uid, "FILE")
			d.released(files{"web.yaml": deleted, template: movingWeb("CHART")})
			w.webIs(uid, "CHART")

			// Both have it, until it leaves the chart.
			d.refused(files{"web.yaml": movingWeb("FILE")}).says("belongs to Helm release " + w.ns + "/app")
			w.webIs(uid, "CHART")
			d.released(files{template: deleted})
			w.webIs(uid, "FILE")
			d.released(files{"web.yaml": deleted, template: movingWeb("CHART")})
			d.released(files{"web.yaml": movingWeb("FILE"), "app.yaml": deleted})
			w.awaitGone("helmrelease/app")
			w.webIs(uid, "FILE")
			w.absent("configmap/app")
		})
	}
}

func TestAnObjectKeepsItsUIDBetweenReleases(t *testing.T) {
	w := newWorld(t)
	const inA, inB = "charts/a/templates/web.yaml", "charts/b/templates/web.yaml"
	w.commit(with(chartIn("charts/a", "1.0.0", nil), chartIn("charts/b", "1.0.0", nil), files{
		inA: movingWeb("A"), "a.yaml": helmRelease("a", w.ownChart("charts/a"), ""),
		"b.yaml": helmRelease("b", w.ownChart("charts/b"), ""),
	}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	uid := w.uid("deployment/web")

	d.released(files{inA: deleted, inB: movingWeb("B")})
	w.webIs(uid, "B")

	d.refused(files{inB: deleted, inA: movingWeb("A") + templateTypo})
	w.awaitPhase("b", "Succeeded")
	w.webIs(uid, "B")
	d.released(files{inA: movingWeb("A")})
	w.webIs(uid, "A")

	d.refused(files{inB: movingWeb("B")}).says("belongs to Helm release " + w.ns + "/a")
	d.released(files{"a.yaml": deleted})
	w.awaitGone("helmrelease/a")
	w.webIs(uid, "B")

	d.released(files{"b.yaml": helmRelease("b", w.ownChart("charts/b"), "releaseName: renamed")})
	equal(t, "releases", w.releases(), "renamed")
	w.webIs(uid, "B")
}

func TestARollbackLeavesWhatItsUpgradeTookOver(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("rollback: {enable: true}"), files{"web.yaml": movingWeb("FILE")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	uid := w.uid("deployment/web")

	const template = "charts/app/templates/web.yaml"
	d.refused(files{"web.yaml": deleted, template: movingWeb("CHART") + hook("after", "fails", "post-upgrade")})
	w.awaitPhase("app", "RolledBack")
	equal(t, "the Deployment's UID", w.uid("deployment/web"), uid)
	d.released(files{"web.yaml": movingWeb("FILE"), template: deleted})
	w.webIs(uid, "FILE")
}

func TestAChartTakesAnotherToolsObjectsOnlyWhenToldToAdopt(t *testing.T) {
	w := newWorld(t)
	tracked := withMetadata(movingWeb("ARGO"), `annotations: {argocd.argoproj.io/tracking-id: "shop:apps/Deployment:$NS/web"}`)
	w.byHand(tracked, "create", "--field-manager", "argocd-controller")
	w.byHand(twoKeys("app"), "apply")
	uid := w.uid("deployment/web")
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/web.yaml": movingWeb("CHART")}), w.app(""),
		files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1).says("deployment/web belongs to Argo CD application shop", "weir.dev/adopt")
	w.webIs(uid, "ARGO")

	d.released(w.app("", adopt))
	w.webIs(uid, "CHART")
	lacks(t, fmt.Sprint(w.get("deployment/web")), "argocd")
	equal(t, "what kubectl had applied", fmt.Sprint(w.get("configmap/app").Map("data")), "map[key:default]")

	// Argo CD takes it back, so it is no longer the release's to delete.
	w.byHand(tracked, "apply", "--server-side", "--force-conflicts", "--field-manager", "argocd-controller")
	d.awaitProblem("deployment/web has been taken by")
	d.push(files{"app.yaml": deleted})
	w.awaitGone("helmrelease/app")
	w.absent("configmap/app")
	equal(t, "the Deployment's UID", w.uid("deployment/web"), uid)
}

func TestAChartTakesNoObjectThatIsMarkedToBeLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.byHand(configMap("app", "by hand", `weir.dev/ignore: "true"`), "create")
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("", adopt)))
	w.withHelm().weir("sync", "--wait").exits(1).says("configmap/app exists, and is marked to be left alone")
	equal(t, "value", w.value("app"), "by hand")
}

func TestAReleaseOfFluxV2IsTakenOnlyWhenToldToAdopt(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app(""), files{"keep.yaml": configMap("keep", "1")}))
	markAsFlux := func() {
		w.kubectl("label", "configmap", "app", "--field-manager", "helm-controller",
			"helm.toolkit.fluxcd.io/name=app", "helm.toolkit.fluxcd.io/namespace=flux-system")
	}
	w.helm("install", "app", "charts/app")
	markAsFlux()
	uid := w.uid("configmap/app")
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1).says("belongs to Flux HelmRelease flux-system/app", "weir.dev/adopt")

	d.released(w.app("", adopt))
	equal(t, "the ConfigMap", w.uid("configmap/app"), uid)
	lacks(t, fmt.Sprint(w.get("configmap/app")), "helm.toolkit.fluxcd.io")

	// Flux takes it back while weir looks away.
	d.weir("suspend", "-m", "a migration", "-n", w.ns).exits(0)
	w.helm("upgrade", "app", "charts/app", "--set", "text=flux")
	markAsFlux()
	d.weir("resume", "-n", w.ns).exits(0)
	d.awaitProblem("has been adopted by Flux HelmRelease flux-system/app")
	d.push(files{"app.yaml": deleted})
	w.awaitGone("helmrelease/app")
	equal(t, "value", w.value("app"), "flux")
}

func TestTillersObjectsAreTakenOnlyByTheConvertedRelease(t *testing.T) {
	w := newWorld(t)
	old := files{"templates/old.yaml": withMetadata(configMap("old", "{{ .Values.text }}"), "labels: {heritage: Tiller}")}
	w.commit(with(chartIn("charts/app", "1.0.0", old), w.app("values: {text: new}"),
		files{"other.yaml": helmRelease("other", w.ownChart("charts/other"), "")},
		chartIn("charts/other", "1.0.0", files{"templates/theirs.yaml": configMap("theirs", "new")})))
	w.byHand(withMetadata(configMap("theirs", "1"), "labels: {heritage: Tiller}"), "create")
	w.helm("install", "app", "charts/app", "--server-side=false")
	w.kubectl("annotate", "configmap", "old", "meta.helm.sh/release-name-", "meta.helm.sh/release-namespace-")

	w.withHelm().awaitProblem("configmap/theirs belongs to a Helm 2 release")
	w.awaitValue("old", "new")
}

func TestAnUpgradedCRDLosesWhatLeavesTheChart(t *testing.T) {
	w := newWorld(t)
	const crd = "charts/app/crds/widgets.yaml"
	coloured := widgets(sized + ", colour: {type: string}")
	short := func(text string) string {
		return strings.Replace(text, "plural: widgets", "plural: widgets, shortNames: [w$NS]", 1)
	}
	withStatus := func(text string) string {
		return strings.Replace(text, "storage: true", "storage: true\n    subresources: {status: {}}", 1)
	}
	w.byHand(short(coloured), "create")
	w.commit(with(chartIn("charts/app", "1.0.0", nil), files{crd: withStatus(short(coloured))},
		w.app("", `weir.dev/upgrade-crds: "true"`)))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	for _, step := range []struct{ crd, lost string }{
		{withStatus(short(widgets(sized))), "colour"},
		{withStatus(widgets(sized)), "shortNames"},
		{widgets(sized), "subresources"},
	} {
		d.released(files{crd: step.crd})
		lacks(t, fmt.Sprint(w.get(widgetCRD)["spec"]), step.lost)
	}
}

func TestACRDKeepsItsUIDFromAFileToAChart(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app(""), files{"crd.yaml": widgets(sized)}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	uid := w.uid(widgetCRD)

	d.released(files{"crd.yaml": deleted, "charts/app/crds/widgets.yaml": widgets(sized)})
	equal(t, "holds", holds(d.sync().Outstanding), "")
	equal(t, "the CRD", w.uid(widgetCRD), uid)
}
