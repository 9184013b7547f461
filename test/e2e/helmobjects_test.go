package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

func TestAChartsObjectsAreShownAndKeptAsThoseOfFiles(t *testing.T) {
	w := newWorld(t)
	w.byHand(manifest("v1", "Secret", "values", "stringData: {values.yaml: 'tag: hunter2-tag'}"), "apply")
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), w.app("valuesFrom: [{secretKeyRef: {name: values}}]")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	const from = ":helmrelease/app"
	listed := d.weir("workloads", "-w", "deployment/web").exits(0).says("from "+w.ns+from, "healthy")
	lacks(t, listed.text(), "hunter2")
	d.weir("release", "-w", "deployment/web", "--update-image", "web:2").exits(1).says("not among the workloads in git")
	page, err := api.Call[status.ObjectPage](t.Context(), d.client, http.MethodGet, "objects?kind=Deployment", struct{}{})
	check(t, err)
	equal(t, "objects on the page", fmt.Sprintf("%d %s", page.Matching, page.Objects[0].FromChartOf), "1 "+w.ns+from)

	w.kubectl("label", "deployment", "web", "by=hand")
	d.await("the addition is reported", func(s status.Source) bool { return len(s.Drift) == 1 })
	d.weir("explain", "deployment/web").exits(0).says("templates/web.yaml", "metadata.labels.by added by kubectl-label")

	d.Stop(syscall.SIGTERM)
	d = w.withHelm("--drift=strict")
	d.awaitHistory("removed metadata.labels.by, added by kubectl-label")
	equal(t, "the label", w.kubectl("get", "deployment", "web", "-o", "jsonpath={.metadata.labels.by}"), "")
	equal(t, "history", w.history("app"), "deployed")
}

func TestAnObjectThatIsTakenFromAReleaseHoldsUpNoRepair(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/crd.yaml": widgets(sized)}), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.released(files{"charts/app/templates/own.yaml": widget("own", "size: 1")})

	w.kubectl("annotate", widgetCRD, "--overwrite", "meta.helm.sh/release-name=other")
	w.kubectl("label", widgetCRD, "weir.dev/helm-source-")
	d.awaitProblem("has been taken")
	w.kubectl("delete", "widgets.$NS.example.com/own")
	w.awaitExists("widget/own")
	equal(t, "drift", fmt.Sprint(d.sync().Drift), "[]")
	d.weir("explain", widgetCRD).exits(1).says("is not among")
}

func TestAPausedObjectOfAnAdoptedReleaseIsJudgedAndNotRepaired(t *testing.T) {
	w := newWorld(t)
	const paused = `weir.dev/ignore: "true"`
	templates := files{"templates/paused.yaml": configMap("paused", "1", paused) + configMap("gone", "1", paused)}
	w.commit(with(chartIn("charts/app", "1.0.0", templates), w.app("")))
	w.helm("install", "app", "charts/app")
	w.edit("paused", "by hand")
	w.kubectl("delete", "configmap/gone")

	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.weir("explain", "configmap/paused").exits(0).says("paused by an ignore annotation in git", "healthy")
	d.weir("explain", "configmap/gone").exits(0).says("paused by an ignore annotation in git")
	equal(t, "the paused value", w.value("paused"), "by hand")
	w.absent("configmap/gone")
	equal(t, "history", w.history("app"), "deployed")
}

func TestAReleaseIsRepairedWhenAnotherNamespacesSuspensionRunsOut(t *testing.T) {
	w := newWorld(t)
	elsewhere := files{"templates/far.yaml": withMetadata(configMap("far", "1"), "namespace: $NS-a")}
	w.byHand(namespace("$NS-a"), "create")
	w.commit(with(chartIn("charts/app", "1.0.0", elsewhere), w.app("")))
	d := w.withHelm("--k8s-allow-namespace", "$NS-a")
	d.weir("sync", "--wait").exits(0)

	d.weir("suspend", "-m", "briefly", "-n", "$NS-a", "--for", "3s").exits(0)
	w.kubectl("delete", "-n", "$NS-a", "configmap/far")
	eventually(t, "it is restored", func() bool {
		return w.kubectl("get", "-n", "$NS-a", "configmap/far", "--ignore-not-found", "-o", "name") != ""
	})
}

func TestANameThatFitsTwoFilesObjectsIsNotTakenForACharts(t *testing.T) {
	w := newWorld(t)
	twins := ""
	for _, name := range []string{"$NS-a", "$NS-b"} {
		twins += namespace(name) + withMetadata(configMap("app", "1"), "namespace: "+name)
	}
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app(""), files{"twins.yaml": twins}))
	d := w.withHelm("--k8s-allow-namespace", "$NS-a,$NS-b")
	d.weir("sync", "--wait").exits(0)
	d.weir("explain", "configmap/app").exits(1).says("could mean")
}

func TestStatusListsAChartsPausedObjectsAndWhatDriftsInASuspension(t *testing.T) {
	w := newWorld(t)
	templates := files{"templates/more.yaml": configMap("paused", "1") + configMap("gone", "1")}
	w.commit(with(chartIn("charts/app", "1.0.0", templates), w.app("")))
	d := w.withHelm("--drift=report")
	d.weir("sync", "--wait").exits(0)
	w.kubectl("annotate", "configmap/paused", "weir.dev/ignore=true")
	d.await("the pause is listed", func(s status.Source) bool {
		return len(s.Skipped) == 1 && s.Skipped[0].ID == w.ns+":configmap/paused"
	})

	d.weir("suspend", "-m", "an incident").exits(0)
	d.await("the release waits", func(s status.Source) bool { return len(s.Waiting) == 1 })
	w.edit("paused", "by hand")
	w.edit("app", "by hand")
	w.kubectl("delete", "configmap/gone")
	d.await("the drift is listed", func(s status.Source) bool { return len(s.Drift) == 2 })
	d.weir("explain", "configmap/gone").exits(0).says("it does not exist")

	d.weir("resume").exits(0)
	d.weir("sync", "--wait", "--reapply").exits(0)
	equal(t, "values", w.value("app")+", "+w.value("gone")+", "+w.value("paused"), "default, 1, by hand")
}
