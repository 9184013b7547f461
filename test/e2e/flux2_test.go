package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestTheStockFluxCommandWorksWithWeir(t *testing.T) {
	w := newFluxWorld(t)
	first := w.startWith(files{
		"root/apps.yaml": kustomization("shop"),
		"shop/all.yaml":  configMap("settings", "one") + deployment("web", "1", ""),
	}, kustomization("root"))
	w.ready("root", first)
	shop := w.ready("shop", "main@sha1:"+first)
	equal(t, "the inventory", w.inventory("shop"), "settings__ConfigMap web_apps_Deployment")
	equal(t, "the history", shop.Maps("status", "history")[0].Text("metadata", "revision"), "main@sha1:"+first)
	equal(t, "the labels", fmt.Sprint(w.get("configmap/settings").Map("metadata", "labels")),
		"map[kustomize.toolkit.fluxcd.io/name:shop kustomize.toolkit.fluxcd.io/namespace:"+w.ns+"]")

	w.flux("get", "kustomizations").exits(0).says("shop", "main@sha1:"+first[:8], "True", "Applied revision")
	w.awaitCondition("gitrepository/repo", "Ready", "True")
	w.flux("get", "sources", "git").exits(0).says("repo", "stored artifact for revision")
	w.flux("tree", "kustomization", "root").exits(0).says("Kustomization/"+w.ns+"/shop", "Deployment/"+w.ns+"/web")
	w.flux("trace", "deployment", "web").exits(0).says("Managed by Flux", "Kustomization:", "shop", w.url, first)
	equal(t, "the diff of what is live",
		w.flux("diff", "kustomization", "shop", "--path", "shop", "--progress-bar=false").exits(0).stdout, "")

	second := w.commit(files{"shop/all.yaml": configMap("settings", "two")})
	w.flux("diff", "kustomization", "shop", "--path", "shop", "--progress-bar=false").exits(1).
		says("ConfigMap/"+w.ns+"/settings drifted", "Deployment/"+w.ns+"/web deleted")
	w.flux("reconcile", "kustomization", "shop", "--with-source").exits(0).says("applied revision main@sha1:" + second)
	equal(t, "the value", w.value("settings"), "two")
	w.absent("deployment/web")
	eventually(t, "the Events are there", func() bool {
		events := w.flux("events", "--for", "Kustomization/shop").text()
		return strings.Contains(events, "Deployment/"+w.ns+"/web deleted") && strings.Contains(events, "NewArtifact") &&
			strings.Contains(events, "ReconciliationSucceeded")
	})

	w.flux("suspend", "kustomization", "shop").exits(0)
	w.d.await("it is suspended", func(s status.Source) bool { return s.Objects.Total == 1 })
	w.edit("settings", "by hand")
	third := w.commit(files{"shop/all.yaml": configMap("settings", "three")})
	w.flux("reconcile", "source", "git", "repo").exits(0).says("fetched revision main@sha1:" + third)
	w.ready("root", third)
	equal(t, "the value while it is suspended", w.value("settings"), "by hand")
	w.flux("resume", "kustomization", "shop").exits(0).says("applied revision main@sha1:" + third)
	equal(t, "the value once it has resumed", w.value("settings"), "three")

	w.flux("suspend", "source", "git", "repo").exits(0)
	w.flux("resume", "source", "git", "repo").exits(0)
}

func TestEveryFieldOfAKustomizationShapesItsBuild(t *testing.T) {
	w := newFluxWorld(t)
	identity, key := newAgeKey(t)
	sealed := encrypt(t, "s.yaml", secret("sealed", "hunter2-sealed"), "^stringData$", key)
	w.newSecret("keys", map[string]string{"app.agekey": identity})
	w.newSecret("private", map[string]string{"TOKEN": "hunter2-token"})
	w.byHand(manifest("v1", "ConfigMap", "vars", "data: {SIZE: '3', COLOUR: red}"), "apply")

	commit := w.startWith(files{
		"app/web.yaml":             deployment("web", "1", "replicas: ${SIZE}"),
		"app/deep/more.yml":        configMap("vars-used", "${COLOUR} ${ABSENT:=plain} $${KEPT} $BARE ${TOKEN}"),
		"app/left-alone.yaml":      configMap("left-alone", "${COLOUR}", "kustomize.toolkit.fluxcd.io/substitute: disabled"),
		"app/sealed.yaml":          sealed,
		"app/.sops.yaml":           "creation_rules: []",
		"extra/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [c.yaml]",
		"extra/c.yaml":             configMap("component", "c"),
	}, kustomization("app", "namePrefix: a-", "nameSuffix: -z", "components: [../extra, ../absent]",
		"ignoreMissingComponents: true",
		"images: [{name: app, newTag: '2'}]", "commonMetadata: {labels: {team: blue}, annotations: {note: kept}}",
		`patches: [{target: {kind: Deployment}, patch: '[{"op": "add", "path": "/spec/minReadySeconds", "value": 1}]'}]`,
		"decryption: {provider: sops, secretRef: {name: keys}}", "ignore: [{paths: [/data/key], target: {name: .*component.*}}]",
		"postBuild: {substitute: {COLOUR: blue}, substituteFrom: [{kind: ConfigMap, name: vars}, {kind: Secret, name: private}, "+
			"{kind: Secret, name: absent, optional: true}]}"))
	w.ready("app", commit)

	web := w.get("deployment/a-web-z")
	equal(t, "the replicas", w.replicas("a-web-z"), 3)
	equal(t, "the image", object.PodSpec(web).Maps("containers")[0].Text("image"), "app:2")
	equal(t, "the patch", web.Get("spec", "minReadySeconds"), any(int64(1)))
	equal(t, "the metadata", web.Text("metadata", "labels", "team")+web.Text("metadata", "annotations", "note"), "bluekept")
	equal(t, "the variables", w.value("a-vars-used-z"), "blue plain ${KEPT} $BARE hunter2-token")
	equal(t, "what is marked", w.value("a-left-alone-z"), "${COLOUR}")
	equal(t, "the Secret", w.get("secret/a-sealed-z").Text("data", "key"), "aHVudGVyMi1zZWFsZWQ=")

	w.edit("a-component-z", "someone's")
	w.edit("a-left-alone-z", "someone's")
	w.awaitValue("a-left-alone-z", "${COLOUR}")
	w.d.sync()
	equal(t, "the ignored field", w.value("a-component-z"), "someone's")

	// A ConfigMap with Flux's label is followed.
	w.byHand(manifest("v1", "ConfigMap", "vars", "  labels: {reconcile.fluxcd.io/watch: Enabled}\ndata: {SIZE: '4'}"), "apply")
	w.awaitReplicas("a-web-z", 4)

	w.publish(files{"app/bad.yaml": "# A comment.\n" + deployment("bad", "1", "replicas: ${TOKEN}")})
	message := w.fails("app", "ReconciliationFailed", "app/bad.yaml:2")
	lacks(t, message+w.d.Log()+w.d.weir("status").text()+w.kubectl("get", "events"), "hunter2")
}

func TestFluxsMarksAreObeyed(t *testing.T) {
	w := newFluxWorld(t)
	const mark = "kustomize.toolkit.fluxcd.io/"
	all := func(value string) string {
		return configMap("once", value, mark+"ssa: IfNotPresent") + configMap("never", value, mark+"ssa: Ignore") +
			configMap("merged", value, mark+"ssa: Merge") + configMap("paused", value) + configMap("plain", value) +
			job("task", value, "", mark+"force: enabled")
	}
	w.ready("app", w.startWith(files{
		"app/all.yaml": all("1"), "app/old.yaml": configMap("kept", "1", mark+"prune: disabled") + configMap("kept-by-hand", "1"),
	}, kustomization("app")))
	w.absent("configmap/never")
	contains(t, w.inventory("app"), "never__ConfigMap")
	task := w.uid("job/task")

	w.kubectl("annotate", "configmap", "paused", mark+"reconcile=disabled")
	w.kubectl("annotate", "configmap", "kept-by-hand", mark+"prune=disabled")
	w.kubectl("label", "configmap", "merged", "plain", "added=by-hand")
	eventually(t, "the addition is undone", func() bool {
		return w.get("configmap/plain").Text("metadata", "labels", "added") == ""
	})

	w.ready("app", w.publish(files{"app/all.yaml": all("2"), "app/old.yaml": deleted}))
	for name, want := range map[string]string{
		"once": "1", "merged": "2", "paused": "1", "plain": "2", "kept": "1", "kept-by-hand": "1",
	} {
		equal(t, name, w.value(name), want)
	}
	equal(t, "the merged label", w.get("configmap/merged").Text("metadata", "labels", "added"), "by-hand")
	equal(t, "the forced Job is the same", w.uid("job/task") == task, false)
	lacks(t, w.inventory("app"), "kept")
}

func TestAnEditIsUndoneAtOnceAndACommitTouchesOnlyItsApp(t *testing.T) {
	w := newFluxWorld(t)
	content, objects := files{}, ""
	for _, name := range []string{"a", "b", "c"} {
		content[name+"/x.yaml"], objects = configMap(name, "1"), objects+kustomization(name)
	}
	first := w.startWith(content, objects)
	for _, name := range []string{"a", "b", "c"} {
		w.ready(name, first)
	}
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	w.kubectl("delete", "configmap", "c")
	w.awaitValue("c", "1")
	w.d.sync()

	w.proxy.Take()
	second := w.publish(files{"b/x.yaml": configMap("b", "2")})
	for _, name := range []string{"a", "b", "c"} {
		w.ready(name, second)
	}
	var others []string
	for _, request := range w.proxy.Take() {
		path := request.URL.Path
		if strings.Contains(path+"/", "s/a/") || strings.Contains(path+"/", "s/c/") || strings.Contains(path, ".a.") {
			others = append(others, request.Method+" "+path[strings.LastIndex(path, w.ns):])
		}
	}
	slices.Sort(others)
	equal(t, "the requests for the other apps", strings.Join(others, ", "),
		w.expand("PATCH $NS/kustomizations/a/status, PATCH $NS/kustomizations/c/status"))

	// Nor does a restart write anything, but for the new port in the artifact's URL.
	w.awaitCondition("gitrepository/repo", "Ready", second)
	w.d.Stop(syscall.SIGTERM)
	w.proxy.Take()
	w.launchFlux()
	w.d.weir("sync", "--wait").exits(0).says("3 unchanged")
	for _, request := range w.writes() {
		contains(t, request.URL.Path, "/gitrepositories/repo/status")
	}
}

func TestADependencyOpensWhenItIsReadyAndAFixOvertakesItsWait(t *testing.T) {
	w := newFluxWorld(t)
	w.startWith(files{
		"infra/all.yaml": deployment("db", testbed.SlowImage, ""),
		"shop/all.yaml":  configMap("shop", "${REGION}") + widget("w", "size: 1"),
		"late/all.yaml":  configMap("late", "1"),
	}, kustomization("infra", "wait: true", "timeout: 1h")+
		kustomization("shop", "dependsOn: [{name: infra}]", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}")+
		kustomization("late", `dependsOn: [{name: shop, readyExpr: "dep.metadata.?annotations.?go.orValue('') == 'yes'"}]`))
	w.awaitCondition("kustomization/infra", "Healthy", "Unknown Progressing: Running health checks")
	w.fails("shop", "DependencyNotReady", "dependency '$NS/infra' is not ready")
	w.absent("configmap/shop")

	// The dependency brings the variables and the kind that the other needs.
	fixed := w.publish(files{
		"infra/all.yaml": deployment("db", "2", "") + widgets(sized) +
			manifest("v1", "ConfigMap", "vars", "data: {REGION: north}"),
	})
	w.ready("infra", fixed)
	w.awaitCondition("kustomization/infra", "Healthy", "True Succeeded: Health check passed")
	w.ready("shop", fixed)
	equal(t, "the value", w.value("shop"), "north")

	w.fails("late", "DependencyNotReady", "readyExpr")
	w.kubectl("annotate", "kustomization", "shop", "go=yes")
	w.ready("late", fixed)

	// While a dependency fails, changes and deletions wait, and drift is still repaired.
	w.publish(files{"infra/job.yaml": job("migrate", testbed.FailingImage, ""), "shop/all.yaml": configMap("shop", "changed")})
	w.fails("infra", "HealthCheckFailed", "infra/job.yaml:1", "Job/$NS/migrate")
	w.fails("shop", "DependencyNotReady")
	w.edit("shop", "by hand")
	w.awaitValue("shop", "north")
	w.exist("widget/w")

	w.ready("shop", w.publish(files{"infra/job.yaml": deleted}))
	equal(t, "the value", w.value("shop"), "changed")
	w.awaitGone("widget/w")

	w.declare(kustomization("infra", "dependsOn: [{name: shop}]"))
	w.publish(files{"README": "more"})
	w.fails("infra", "DependencyNotReady", "depends on this one in turn")
}

func TestHealthChecksTakeOtherObjectsAndExpressions(t *testing.T) {
	w := newFluxWorld(t)
	w.byHand(widgets(sized), "apply")
	commit := w.startWith(files{"app/all.yaml": widget("own", "size: 1")}, kustomization("app", "timeout: 1h",
		"healthChecks: [{kind: Deployment, name: other, namespace: $NS}, "+
			"{apiVersion: $NS.example.com/v1, kind: Widget, name: own, namespace: $NS}]",
		"healthCheckExprs: [{apiVersion: $NS.example.com/v1, kind: Widget, failed: 'spec.size == 1', current: 'spec.size > 1'}]"))
	w.fails("app", "HealthCheckFailed", "app/all.yaml:1", "its expression for failed is true",
		"Deployment/$NS/other: it does not exist")
	equal(t, "the applied revision", w.get("kustomization/app").Text("status", "lastAppliedRevision"), "")
	equal(t, "the attempted revision", w.get("kustomization/app").Text("status", "lastAttemptedRevision"), "main@sha1:"+commit)

	commit = w.publish(files{"app/all.yaml": widget("own", "size: 2")})
	w.awaitCondition("kustomization/app", "Ready", "Unknown Progressing")
	w.byHand(deployment("other", "1", ""), "apply")
	w.ready("app", commit)

	w.declare(kustomization("app", "healthCheckExprs: [{apiVersion: a/v1, kind: B, current: 'spec.size >'}]"))
	w.awaitCondition("kustomization/app", "Stalled", "True InvalidCELExpression", "spec.healthCheckExprs[0].current")
}

func TestEveryErrorOfAKustomizationHasItsFileAndLine(t *testing.T) {
	w := newFluxWorld(t)
	w.ready("app", w.startWith(files{"app/a.yaml": configMap("a", "1"), "app/old.yaml": configMap("old", "1")},
		kustomization("app", "postBuild: {substitute: {SET: x}}")))

	for _, c := range []struct {
		content, reason string
		says            []string
	}{
		{"# A comment.\nkind: [\n", "BuildFailed", []string{"app/b.yaml:2"}},
		{configMap("b", "${UNSET}"), "BuildFailed", []string{"app/b.yaml:5", "variable UNSET is not set"}},
		{
			deployment("b", "1", "replicas: three") + deployment("c", "1", "colour: red"), "ReconciliationFailed",
			[]string{"app/b.yaml:1 ", "replicas", "app/b.yaml:12 ", "colour"},
		},
	} {
		w.publish(files{"app/a.yaml": configMap("a", "2"), "app/b.yaml": c.content, "app/old.yaml": deleted})
		w.fails("app", c.reason, c.says...)
		w.edit("a", "by hand")
		w.awaitValue("a", "1")
		w.exist("configmap/old")
	}
	w.d.weir("status").exits(0).says("["+w.ns+"/app] app/b.yaml:12", "ReconciliationFailed")

	w.declare(kustomization("app", "path: absent"))
	w.fails("app", "ArtifactFailed", "kustomization path not found")
	w.declare(kustomization("app", "sourceRef: {kind: GitRepository, name: absent}"))
	w.fails("app", "ArtifactFailed", "GitRepository/$NS/absent not found")
	w.exist("configmap/old", "configmap/a")
}

func TestAKustomizationThatChangesItselfFirstAppliesAllTheRest(t *testing.T) {
	w := newFluxWorld(t)
	w.ready("root", w.startWith(files{"root/a.yaml": kustomization("root")}, kustomization("root")))
	var sources string
	for i := range 100 { // More than are sent at once.
		sources += w.gitRepository(fmt.Sprint("other-", i), "suspend: true")
	}
	moved := kustomization("root", "sourceRef: {kind: GitRepository, name: the-new-one}")
	commit := w.publish(files{"root/a.yaml": moved + sources + w.gitRepository("the-new-one")})
	w.awaitCondition("gitrepository/the-new-one", "Ready", "True")
	equal(t, "its source", w.ready("root", commit).Text("spec", "sourceRef", "name"), "the-new-one")
}

func TestBetaVersionThatFluxHasRemovedIsAppliedAsItsSuccessor(t *testing.T) {
	w := newFluxWorld(t)
	beta := func(manifest string) string {
		return strings.Replace(manifest, "fluxcd.io/v1\n", "fluxcd.io/v1beta2\n", 1)
	}
	head := w.startWith(files{"root/child.yaml": beta(kustomization("child")), "child/a.yaml": configMap("a", "1")},
		kustomization("root"))
	w.ready("child", head)
	w.d.weir("sync").exits(0).says("is applied as v1, since the server no longer serves kustomize.toolkit.fluxcd.io/v1beta2")

	w.publish(files{"root/child.yaml": beta(kustomization("child", "validation: client"))})
	w.fails("root", "ReconciliationFailed", "spec.validation")
}
