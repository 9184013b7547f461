package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// charted is a HelmRelease in NAME.yaml, and its chart with some manifests in the template that templateOf names.
func (w *world) charted(name, manifests, spec string) files {
	release := files{name + ".yaml": helmRelease(name, w.ownChart("charts/"+name), spec)}
	return with(chartIn("charts/"+name, "1.0.0", nil), release, files{templateOf(name): manifests})
}

func templateOf(chart string) string { return "charts/" + chart + "/templates/more.yaml" }

// awaitHold waits until an object is among the held, for a reason.
func (d *running) awaitHold(hold string) {
	d.w.t.Helper()
	d.await(hold+" is held", func(s status.Source) bool { return strings.Contains(holds(s.Outstanding), hold) })
}

func adminBinding(user string) string {
	return manifest("rbac.authorization.k8s.io/v1", "RoleBinding", user,
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}\nsubjects: [{kind: User, name: "+user+"}]")
}

func TestOperatorOutlivesItsResourceWhereverEitherIs(t *testing.T) {
	operator := accountWithRights("operator") + configMap("settings", "1") + mounting("operator", "1", "operator", "settings")
	// Each way to have manifests gives the files, and the one to delete in order to remove them.
	ways := map[string]func(w *world, name, manifests string) (files, string){
		"file": func(_ *world, name, manifests string) (files, string) {
			return files{name + ".yaml": manifests}, name + ".yaml"
		},
		"release": func(w *world, name, manifests string) (files, string) {
			return w.charted(name, manifests, ""), name + ".yaml"
		},
		"template": func(w *world, name, manifests string) (files, string) {
			return w.charted(name, manifests, ""), templateOf(name)
		},
	}
	for _, pair := range []string{"release release", "file release", "template file", "template template", "release template"} {
		t.Run(pair, func(t *testing.T) {
			w := newWorld(t)
			first, second, _ := strings.Cut(pair, " ")
			ofOperator, operatorFile := ways[first](w, "op", operator)
			ofResource, resourceFile := ways[second](w, "cr", finalized(widget("w", "")))
			w.push(files{"crd.yaml": widgets(sized)})
			w.commit(with(ofOperator, ofResource))
			d := w.withHelm()
			d.weir("sync", "--wait").exits(0)

			d.push(files{operatorFile: deleted, resourceFile: deleted})
			w.awaitTerminating("widget/w")
			d.awaitHold(" queued")
			w.exist("deployment/operator", "serviceaccount/operator", "rolebinding/operator")
			w.finalize("widgets.$NS.example.com/w")
			w.awaitGone("deployment/operator")
		})
	}
}

func TestWhatLeavesAChartIsHeldWhileItsReplacementIsRefused(t *testing.T) {
	w := newWorld(t)
	w.commit(w.charted("app", deployment("old", "1", ""), ""))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.refused(files{templateOf("app"): deleted, "new.yaml": deployment("new", "1", "replicas: -1")})
	d.awaitHold("deployment/old apply-failed")
	d.weir("status").says("it has left the chart of " + w.ns + ":helmrelease/app")
	w.exist("deployment/old")
	d.push(files{"new.yaml": deployment("new", "1", "")})
	w.awaitGone("deployment/old")
}

func TestRenameThatNeedsADeletionGoesOnOnceConfirmed(t *testing.T) {
	w := newWorld(t)
	web := strings.ReplaceAll(deployment("web", "1", ""), "app: web", "app: '{{ .Release.Name }}'")
	w.commit(w.charted("app", web, ""))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.refused(files{"app.yaml": helmRelease("renamed", w.ownChart("charts/app"), "")})
	d.await("the hold is a warning", func(s status.Source) bool { return len(s.Held) == 1 && !s.Held[0].Passing })
	d.weir("status").says("helmrelease/app: ", "weir prune")

	d.weir("prune", "--yes").exits(0)
	w.awaitGone("helmrelease/app")
	w.awaitPhase("renamed", "Succeeded")
}

func TestAnotherSourcesReleaseClaimsNothingOnceItIsDeployed(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), files{
		"a/stay.yaml": stay,
		"a/x.yaml":    configMap("app-dashboards", "1") + helmRelease("app-canary", w.ownChart("charts/app"), ""),
		"b/app.yaml":  w.app("")["app.yaml"],
	}))
	a := w.withHelm("--name", "a", "--git-path", "a")
	w.withHelm("--name", "b", "--git-path", "b")
	w.awaitPhase("app", "Succeeded")
	w.awaitPhase("app-canary", "Succeeded")
	a.push(files{"a/x.yaml": deleted})
	w.awaitGone("configmap/app-dashboards")
	w.awaitGone("helmrelease/app-canary")
}

func TestReleasesThatUseEachOtherCanLeaveTogether(t *testing.T) {
	w := newWorld(t)
	w.commit(with(w.charted("a", consumer("a", "b"), ""), w.charted("b", consumer("b", "a"), ""), files{"stay.yaml": stay}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.push(files{"a.yaml": deleted, "b.yaml": deleted})
	w.awaitGone("helmrelease/a")
	w.awaitGone("helmrelease/b")
}

func TestReleaseThatFailedBeforeARestartHoldsNothingUnrelated(t *testing.T) {
	w := newWorld(t)
	w.commit(with(w.charted("app", templateTypo, ""), files{"bob.yaml": adminBinding("bob")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1)
	d.Stop(syscall.SIGTERM)
	w.commit(files{"bob.yaml": deleted})
	w.launch(d.Address, d.args...)
	w.awaitGone("rolebinding/bob")
}

func TestReleaseThatIsHeldKeepsItsRightsAndNotThoseOfPeople(t *testing.T) {
	w := newWorld(t)
	w.commit(with(w.charted("app", "", ""), files{"stay.yaml": stay, "x.yaml": accountWithRights("app") + adminBinding("bob")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	w.byHand(consumer("theirs", "app"), "create")
	report := d.push(files{"app.yaml": deleted, "x.yaml": deleted})
	equal(t, "holds", holds(report.Outstanding),
		"helmrelease/app needed, role/app queued, rolebinding/app queued, serviceaccount/app queued")
	w.absent("rolebinding/bob")
}

func TestRestartLosesNothingThatHasLeftAChart(t *testing.T) {
	t.Run("a HelmRelease", func(t *testing.T) {
		w := newWorld(t)
		child := w.charted("child", deployment("child", "1", ""), "")
		parent := w.charted("parent", child["child.yaml"], "")
		delete(child, "child.yaml")
		w.commit(with(parent, child))
		d := w.withHelm()
		d.weir("sync", "--wait").exits(0)
		d.refused(files{templateOf("parent"): deleted, "broken.yaml": "kind: [broken"})
		d.awaitHold("helmrelease/child render-failed")
		w.awaitDroppedRecord("helmrelease/parent")
		d.restart(syscall.SIGTERM).push(files{"broken.yaml": deleted})
		w.awaitGone("deployment/child")
	})
	t.Run("during its tests", func(t *testing.T) {
		w := newWorld(t)
		const name = "config-{{ .Values.text }}"
		test := manifest("v1", "Pod", "check",
			"spec: {restartPolicy: Never, containers: [{name: m, image: 'app:{{ .Values.tag }}'}]}", "helm.sh/hook: test")
		w.commit(w.charted("app", configMap(name, "1")+mounting("web", "1", "default", name)+test,
			"test: {enable: true}, values: {text: a}"))
		d := w.withHelm()
		d.weir("sync", "--wait").exits(0)
		w.byHand(consumer("theirs", "config-a"), "create")
		d.push(w.app("test: {enable: true}, values: {text: b, tag: " + testbed.SlowImage + "}"))
		eventually(t, "it is tested", func() bool { return w.get("helmrelease/app").Text("status", "phase") == "Testing" })
		contains(t, w.get("helmrelease/app").Text("metadata", "annotations", "weir.dev/helm-dropped"), "config-a")
	})
}
