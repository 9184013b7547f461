package e2e

import (
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const templateTypo = "{{ .Values.no.such }}"

func TestNothingIsPrunedUntilTheChartThatMayReplaceItIsReleased(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": deployment("a", "1", ""), "b.yaml": deployment("b", "1", ""), "c.yaml": deployment("c", "1", ""),
		"values.yaml": chartValues(""),
	})
	d := w.withHelm()
	staysUntilFixed := func(id string, broken, fixed files) {
		t.Helper()
		d.refused(broken)
		equal(t, "holds", holds(d.sync().Outstanding), id+" unreleased")
		w.exist(id)
		d.push(fixed)
		w.awaitGone(id)
	}
	const template = "charts/app/templates/new.yaml"
	release := with(chartIn("charts/app", "1.0.0", nil), w.app("valuesFrom: [{configMapKeyRef: {name: values}}]"))
	broken := with(release, files{"a.yaml": deleted, template: templateTypo})
	staysUntilFixed("deployment/a", broken, files{template: deployment("new-a", "1", "")})

	// Only the chart changes.
	guard := "{{ if .Values.broken }}" + templateTypo + "{{ end }}"
	staysUntilFixed("deployment/b", files{"b.yaml": deleted, template: templateTypo}, files{template: guard})

	// Only the values change, and the daemon restarts meanwhile.
	d.refused(files{"c.yaml": deleted, "values.yaml": chartValues("broken: true")})
	d = d.restart(syscall.SIGTERM).awaitPass()
	staysUntilFixed("deployment/c", files{"other.yaml": stay}, files{"values.yaml": chartValues("")})
}

func chartValues(text string) string {
	return manifest("v1", "ConfigMap", "values", "data: {values.yaml: '"+text+"'}")
}

// awaitDroppedRecord waits until a HelmRelease has the annotation that lists what has left its chart.
func (w *world) awaitDroppedRecord(id string) {
	w.t.Helper()
	eventually(w.t, id+" lists what has left its chart", func() bool {
		return w.get(id).Text("metadata", "annotations", "weir.dev/helm-dropped") != ""
	})
}

func TestReleaseThatWasAlreadyFailingHoldsOnlyWhatItsChartHas(t *testing.T) {
	w := newWorld(t)
	chart := chartIn("charts/app", "1.0.0", with(webTemplate, files{"templates/typo.yaml": templateTypo}))
	w.commit(with(chart, w.app(""), files{"a.yaml": deployment("web", "1", "") + configMap("unrelated", "1")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1)
	d.push(files{"a.yaml": deleted})
	w.awaitGone("configmap/unrelated")
	d.await("the Deployment is held", func(s status.Source) bool { return holds(s.Outstanding) == "deployment/web unreleased" })
	w.exist("deployment/web")
}

func TestConfigThatLeavesAChartStaysUntilNoPodUsesIt(t *testing.T) {
	w := newWorld(t)
	const name = "config-{{ .Values.text }}"
	templates := files{"templates/web.yaml": configMap(name, "1") + mounting("web", "{{ .Values.tag }}", "default", name)}
	w.commit(with(chartIn("charts/app", "1.0.0", templates), w.app("values: {text: a}"), files{"stay.yaml": stay}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	d.push(w.app("values: {text: b, tag: " + testbed.SlowImage + "}"))
	w.awaitPhase("app", "Succeeded")
	w.exist("configmap/config-a")
	w.awaitDroppedRecord("helmrelease/app")
	d = d.restart(syscall.SIGTERM).awaitPass()
	w.releaseSlowPod()
	w.awaitGone("configmap/config-a")

	// An uninstall takes what is left of an earlier revision, and waits for a user outside the release.
	d.push(w.app("values: {text: c, tag: " + testbed.MissingImage + "}"))
	w.awaitPhase("app", "Succeeded")
	w.byHand(consumer("theirs", "config-c"), "create")
	d.push(files{"app.yaml": deleted})
	d.awaitHold("helmrelease/app needed")
	w.kubectl("delete", "deployment/theirs")
	w.awaitGone("helmrelease/app")
	w.absent("configmap/config-b", "configmap/config-c")
}

func TestHelmSparesWhatOwnsAClaimThroughAChain(t *testing.T) {
	w := newWorld(t)
	chart := chartIn("charts/app", "1.0.0", files{"templates/a.yaml": widget("a", ""), "templates/b.yaml": widget("b", "")})
	w.commit(with(chart, w.app(""), files{"crd.yaml": widgets(sized)}))
	d := w.withHelm()
	w.awaitPhase("app", "Succeeded")
	w.giveClaimThroughStatefulSet("widget/a", "a")
	w.giveClaimThroughStatefulSet("widget/b", "b")

	d.released(files{"charts/app/templates/a.yaml": deleted})
	w.exist("widget/a")
	equal(t, "holds", holds(d.push(files{"app.yaml": deleted}).Outstanding), "helmrelease/app data")
	w.exist("widget/b", "pvc/a", "pvc/b")
}

func TestHelmDeletesAnAccountOnlyAfterTheFinalizerThatMayNeedIt(t *testing.T) {
	w := newWorld(t)
	operated := func(name string) string { return accountWithRights(name) + finalized(configMap(name, "1")) }
	chart := chartIn("charts/app", "1.0.0", files{"templates/a.yaml": operated("a"), "templates/b.yaml": operated("b")})
	w.commit(with(chart, w.app(""), files{"stay.yaml": stay}))
	d := w.withHelm()
	w.awaitPhase("app", "Succeeded")
	staysUntilFinalized := func(name string) {
		t.Helper()
		w.awaitTerminating("configmap/" + name)
		w.exist("serviceaccount/"+name, "rolebinding/"+name)
		w.finalize("configmap/" + name)
		w.awaitGone("serviceaccount/" + name)
	}

	d.released(files{"charts/app/templates/a.yaml": deleted})
	staysUntilFinalized("a")
	d.push(files{"app.yaml": deleted})
	staysUntilFinalized("b")
	w.awaitGone("helmrelease/app")
}

func TestObjectOfAChartThatMovesBetweenSourcesKeepsItsUID(t *testing.T) {
	w := newWorld(t)
	const template = "charts/app/templates/x.yaml"
	x, release := configMap("x", "1"), w.app("")["app.yaml"]
	w.commit(with(chartIn("charts/app", "1.0.0", nil), files{
		"a/x.yaml": x, "a/stay.yaml": stay, "b/b.yaml": configMap("b", "1"), "b/app.yaml": release,
	}))
	a, b := w.withHelm("--name", "a", "--git-path", "a"), w.withHelm("--name", "b", "--git-path", "b")
	w.awaitPhase("app", "Succeeded")
	uid := w.uid("configmap/x")
	move := func(changes files, from, to *running, label, owner string) {
		t.Helper()
		w.commit(changes)
		from.trySync()
		eventually(t, owner+" has it", func() bool {
			to.trySync()
			return w.get("configmap/x").Text("metadata", "labels", label) == w.ns+"."+owner
		})
		equal(t, "uid", w.uid("configmap/x"), uid)
		equal(t, "mark", w.get("configmap/x").Text("metadata", "annotations", "weir.dev/moved-to"), "")
	}
	const inChart, inFile = "weir.dev/helm-source", "weir.dev/owner"

	move(files{"a/x.yaml": deleted, template: x}, a, b, inChart, "b")
	move(files{"a/x.yaml": x, template: deleted}, b, a, inFile, "a")
	move(files{"a/x.yaml": deleted, template: x}, a, b, inChart, "b")
	move(files{"b/app.yaml": deleted, "a/app.yaml": release}, b, a, inChart, "a")
	move(files{"a/app.yaml": deleted, "b/x.yaml": x}, a, b, inFile, "b")
	w.awaitGone("configmap/app")
}
