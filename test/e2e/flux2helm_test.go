package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

// release is a HelmRelease of Flux v2 for the chart in charts/app.
func release(name string, spec ...string) string {
	return fluxObject("helm.toolkit.fluxcd.io/v2", "HelmRelease", name,
		withDefaults(spec, "interval: 1h", gitChart("app", ""))...)
}

// gitChart is released only when its version changes, unless more fields say otherwise.
func gitChart(name, more string) string {
	return chartSpec("chart: charts/" + name + ", sourceRef: {kind: GitRepository, name: repo, namespace: $NS}, " + more)
}

// chartSpec gives the HelmChart the label of the world's shard.
func chartSpec(fields string) string {
	return "chart: {metadata: {labels: {world: $NS}}, spec: {" + fields + "}}"
}

func releaseID(name string) string {
	at := strings.Index(name, ":") + 1
	return name[:at] + "release/" + name[at:]
}

// isReleased waits until a HelmRelease is ready, with a message that has some texts.
func (w *fluxWorld) isReleased(name string, parts ...string) object.Fields {
	w.t.Helper()
	return w.awaitCondition(releaseID(name), "Ready", append(parts, "True ")...)
}

func (w *fluxWorld) isNotReleased(name, reason string, parts ...string) {
	w.t.Helper()
	w.awaitCondition(releaseID(name), "Ready", append(parts, "False "+reason+": ")...)
}

// startReleases has the Kustomization "root" apply the directory of that name.
func (w *fluxWorld) startReleases(content files) {
	w.t.Helper()
	w.startWith(content, kustomization("root", "targetNamespace:"))
}

func TestAHelmReleaseOfFluxV2FollowsGitFromInstallToUninstall(t *testing.T) {
	w := newFluxWorld(t)
	app := func(values string) string {
		return release("app", "values: {"+values+"}", "commonMetadata: {labels: {team: a}, annotations: {note: 'yes'}}",
			"valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: absent, optional: true}]",
			`postRenderers: [{kustomize: {images: [{name: app, newName: mirror/app}], patches: [{target: {kind: Deployment}, `+
				`patch: '[{"op": "replace", "path": "/spec/replicas", "value": 2}]'}]}}]`)
	}
	values := func(text string) string {
		return manifest("v1", "ConfigMap", "$NS:values", "data: {values.yaml: 'text: "+text+"'}")
	}
	w.startReleases(with(chartIn("charts/app", "1.0.0", with(webTemplate, files{
		"crds/w.yaml": widgets(sized), "templates/NOTES.txt": "a: [",
	})), files{"root/app.yaml": app(""), "root/values.yaml": values("one")}))
	installed := w.isReleased("app", "InstallSucceeded: Helm install succeeded for release $NS/app.v1 with chart app@1.0.0")
	equal(t, "value", w.value("app"), "one")
	equal(t, "replicas", w.replicas("web"), 2)
	web := w.get("deployment/web")
	equal(t, "image", web.Maps("spec", "template", "spec", "containers")[0].Text("image"), "mirror/app:1")
	equal(t, "labels", fmt.Sprint(web.Map("metadata", "labels")),
		w.expand(
			"map[app.kubernetes.io/managed-by:Helm helm.toolkit.fluxcd.io/name:app helm.toolkit.fluxcd.io/namespace:$NS team:a]"))
	equal(t, "annotation", web.Text("metadata", "annotations", "note"), "yes")
	equal(t, "manager", web.Maps("metadata", "managedFields")[0].Text("manager"), "helm-controller")
	equal(t, "the CRD's label", w.get(widgetCRD).Text("metadata", "labels", "helm.toolkit.fluxcd.io/name"), "app")
	equal(t, "its HelmChart", installed.Text("status", "helmChart"), w.expand("$NS/$NS-app"))
	equal(t, "inventory", len(installed.Maps("status", "inventory", "entries")), 3)

	// One commit changes the chart, the values and the spec, and makes one upgrade once it builds.
	w.d.refused(files{
		"charts/app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.1.0", "root/values.yaml": values("two"),
		"root/app.yaml":  app("tag: '2'"),
		"root/typo.yaml": "a: [",
	})
	w.isNotReleased("app", "DependencyNotReady", "fails to build")
	w.d.released(files{"root/typo.yaml": deleted})
	equal(t, "value", w.value("app"), "two")
	equal(t, "history", w.history("app"), "superseded deployed")
	w.isReleased("app", "UpgradeSucceeded", "app.v2 with chart app@1.1.0")
	w.d.weir("status").exits(0).says("Releases", "1 ready", "HelmRelease", "app@1.1.0")

	// As in Flux, an edit waits for a new version. Unlike Flux, weir says so.
	w.d.released(files{"charts/app/templates/more.yaml": configMap("more", "1")})
	w.d.weir("status").says("chart app is as it was when it got version 1.1.0")
	w.awaitCondition("helmchart/$NS-app", "Ready", "True ChartPackageSucceeded", "not released until its version does")
	w.absent("configmap/more")

	w.flux("get", "helmreleases").exits(0).says("1.1.0", "True")
	w.flux("tree", "kustomization", "root").exits(0).says("Deployment/" + w.ns + "/web")
	w.flux("trace", "web", "--kind", "deployment", "--api-version", "apps/v1").exits(0).
		says("HelmRelease:", "HelmChart:", "GitRepository:")
	w.flux("reconcile", "helmrelease", "app", "--with-source").exits(0)
	equal(t, "history", w.history("app"), "superseded deployed")
	w.flux("reconcile", "helmrelease", "app", "--force").exits(0)
	w.flux("suspend", "helmrelease", "app").exits(0)
	w.flux("resume", "helmrelease", "app").exits(0)
	equal(t, "history", w.history("app"), "superseded superseded deployed")

	// What a person does with helm is undone, and a restart changes nothing.
	w.helm("rollback", "app", "1", "--force-conflicts")
	w.isReleased("app", "app.v5 ")
	equal(t, "value", w.value("app"), "two")
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	w.d.released(files{"README": "x"})
	w.isReleased("app", "app.v5 ")

	w.d.released(files{"root/app.yaml": deleted})
	w.awaitGone("release/app")
	equal(t, "releases", w.releases(), "")
	w.absent("deployment/web", "configmap/app", "helmchart/$NS-app")
	w.exist(widgetCRD)
}

func TestAFailedReleaseIsRemediatedAndRetriedAsItsSpecSays(t *testing.T) {
	w := newFluxWorld(t)
	chart := chartIn("charts/app", "1.0.0", files{
		"templates/hook.yaml": hook("'{{ .Release.Name }}-hook'", "{{ .Values.tag }}", "post-install,post-upgrade"),
		"templates/test.yaml": hook("'{{ .Release.Name }}-test'", `{{ .Values.test | default "1" }}`, "test"),
		"templates/data.yaml": "{{ if .Values.data }}\n" + claim("data", "") + "\n{{ end }}",
	})
	const failing = "values: {tag: fails, text: bad}"
	rolled := func(more ...string) string {
		return release("rolled", append(more, "upgrade: {remediation: {retries: 1}}")...)
	}
	tested := func(more ...string) string {
		return release("tested", append(more, "test: {enable: true}", "upgrade: {remediation: {remediateLastFailure: true}}")...)
	}
	w.startWith(chart, release("once", failing)+
		release("twice", failing, "install: {remediation: {retries: 1, remediateLastFailure: true}}")+
		release("patient", failing, "install: {strategy: {name: RetryOnFailure, retryInterval: 1s}}")+rolled()+tested()+
		release("data", "values: {tag: fails, data: true}", "install: {disableWait: true, remediation: {retries: 1}}"))

	w.awaitCondition("release/once", "Stalled", "True RetriesExceeded: Failed to install after 1 attempt(s)")
	w.isNotReleased("once", "InstallFailed", "job/once-hook has failed")
	w.flux("reconcile", "helmrelease", "once", "--reset", "--timeout", "1s")
	eventually(t, "it is tried again", func() bool { return w.history("once") == "failed failed" })
	w.declare(release("once"))
	w.isReleased("once", "InstallSucceeded")

	w.awaitCondition("release/twice", "Stalled", "after 2 attempt(s)")
	w.isNotReleased("twice", "InstallFailed", "job/twice-hook has failed", "Helm uninstall remediation for release $NS/twice.v1")
	w.absent("configmap/twice")

	uid := w.uid("pvc/data")
	w.awaitCondition("release/data", "Stalled", "after 2 attempt(s)")
	equal(t, "the claim", w.uid("pvc/data"), uid)

	eventually(t, "it is tried three times", func() bool { return strings.Count(w.history("patient"), "failed") >= 3 })
	w.exist("configmap/patient")
	w.declare(release("patient"))
	w.isReleased("patient")

	w.isReleased("rolled")
	w.declare(rolled(failing))
	w.awaitCondition("release/rolled", "Stalled", "True RetriesExceeded: Failed to upgrade after 2 attempt(s)")
	w.isNotReleased("rolled", "RollbackSucceeded", "job/rolled-hook has failed")
	equal(t, "value", w.value("rolled"), "default")
	w.d.weir("status").says("✗ HelmRelease " + w.ns + "/rolled")
	w.declare(rolled())
	w.isReleased("rolled", "rolled.v5 ")

	w.isReleased("tested", "TestSucceeded", "1 test hook completed successfully")
	w.declare(tested("values: {test: fails, text: untested}"))
	w.isNotReleased("tested", "RollbackSucceeded", "Helm test failed")
	equal(t, "value", w.value("tested"), "default")
}

func TestAFixOrARestartDoesNotWaitForAStuckRelease(t *testing.T) {
	w := newFluxWorld(t)
	app := func(tag string) string { return release("app", "values: {tag: '"+tag+"'}", "timeout: 1h") }
	w.startWith(chartIn("charts/app", "1.0.0", webTemplate),
		app(testbed.MissingImage)+release("after", gitChart("other", ""), "dependsOn: [{name: app}]"))
	w.publish(chartIn("charts/other", "1.0.0", nil))
	w.awaitCondition("release/app", "Ready", "Unknown Progressing: Running 'install' action", "deployment/web", "ImagePull")
	w.isNotReleased("after", "DependencyNotReady", "dependency '$NS/app' is not ready")

	w.d.Stop(syscall.SIGKILL)
	w.kubectl("delete", "leases", "--all")
	w.launchFlux()
	eventually(t, "it is tried again", func() bool { return w.history("app") == "failed pending-install" })
	w.declare(app("2"))
	w.isReleased("app", "InstallSucceeded")
	w.isReleased("after")
	equal(t, "failures", w.get("release/app").Get("status", "installFailures"), nil)
}

func TestDriftOfAReleaseIsLeftReportedOrRepairedAsItsSpecSays(t *testing.T) {
	w := newFluxWorld(t)
	ignore := `ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}, {paths: [""], target: {name: free}}]`
	w.startWith(with(chartIn("charts/app", "1.0.0", nil),
		chartIn("charts/web", "1.0.0", with(webTemplate, files{"templates/free.yaml": configMap("free", "1")}))),
		release("left")+release("warned", "driftDetection: {mode: warn}")+
			release("repaired", gitChart("web", ""), "driftDetection: {mode: enabled, "+ignore+"}"))
	for _, name := range []string{"left", "warned", "repaired"} {
		w.isReleased(name)
	}
	w.kubectl("patch", "deployment", "web", "-p", `{"spec": {"replicas": 3}}`)
	for _, name := range []string{"left", "warned", "free", "repaired"} {
		w.edit(name, "edited")
	}
	w.awaitValue("repaired", "default")
	w.awaitCondition("release/warned", "Drifted", "True DriftDetected", "configmap/warned")
	w.kubectl("delete", "configmap", "repaired")
	w.awaitValue("repaired", "default")

	w.d.weir("suspend", "-m", "an incident").exits(0)
	w.edit("repaired", "mine")
	w.declare(release("left", "values: {text: new}"))
	w.isNotReleased("left", "Suspended")
	equal(t, "values", w.value("left")+w.value("warned")+w.value("free")+w.value("repaired"), strings.Repeat("edited", 3)+"mine")
	equal(t, "replicas", w.replicas("web"), 3)
	w.d.weir("resume").exits(0)
	w.awaitValue("repaired", "default")
	w.awaitValue("left", "new")
	equal(t, "history", w.history("repaired"), "deployed")
}

func TestAReleaseOfFluxV2LosesNoDataUnasked(t *testing.T) {
	w := newFluxWorld(t)
	const noWait = "install: {disableWait: true}"
	chart := chartIn("charts/app", "1.0.0", files{"templates/data.yaml": claim("'{{ .Release.Name }}'", "")})
	w.startReleases(with(chart, files{
		"root/a.yaml": release("a", noWait, "releaseName: db"), "root/keep.yaml": configMap("$NS:keep", "1"),
	}))
	w.isReleased("a")
	uid := w.uid("pvc/db")

	// Another HelmRelease cannot take the release while the first has it, and does once that goes.
	w.d.refused(files{"root/b.yaml": release("b", noWait, "releaseName: db", "upgrade: {disableWait: true}")}).
		says("belongs to HelmRelease/" + w.ns + "/a")
	w.d.released(files{"root/a.yaml": deleted})
	w.awaitGone("release/a")
	w.isReleased("b", "db.v2 ")

	// Its records move, and its objects stay.
	w.addTenant("store")
	w.d.released(files{"root/b.yaml": release("b", noWait, "releaseName: db", "storageNamespace: $NS-store")})
	equal(t, "releases", w.releases(), "")
	w.exist("$NS-store:secret/sh.helm.release.v1.db.v1")
	equal(t, "the claim", w.uid("pvc/db"), uid)

	w.d.refused(files{"root/b.yaml": release("b", noWait, "releaseName: other")}).
		says("is not uninstalled, since that would delete", "weir.dev/uninstall=true")
	equal(t, "the claim", w.uid("pvc/db"), uid)
	w.kubectl("annotate", helmReleases, "b", "weir.dev/uninstall=true")
	w.isReleased("b", "other.v1 ")
	w.awaitGone("pvc/db")

	w.publish(files{"root/b.yaml": deleted})
	w.awaitHolds("helmrelease/b data")
	w.d.weir("prune", "helmrelease/b", "--yes").exits(0)
	w.awaitGone("release/b")
	w.awaitGone("pvc/other")

	w.declare(release("manual", noWait))
	w.isReleased("manual")
	w.kubectl("delete", helmReleases, "manual", "--wait=false")
	w.isNotReleased("manual", "UninstallHeld", "persistentvolumeclaim/manual")
	w.kubectl("annotate", helmReleases, "manual", "weir.dev/uninstall=false")
	w.awaitGone("release/manual")
	equal(t, "releases", w.releases(), "manual")
}

func TestAnObjectThatMovesBetweenFilesAndChartsOfFluxV2KeepsItsUID(t *testing.T) {
	w := newFluxWorld(t)
	const always = "reconcileStrategy: Revision"
	moved := configMap("$NS:moved", "1")
	w.startReleases(with(chartIn("charts/a", "1.0.0", nil), chartIn("charts/b", "1.0.0", nil), files{
		"root/releases.yaml": release("a", gitChart("a", always)) + release("b", gitChart("b", always)), "root/moved.yaml": moved,
	}))
	w.isReleased("b", "with chart b@1.0.0+")
	uid := w.uid("configmap/moved")
	from := "root/moved.yaml"
	for _, to := range []string{
		"charts/a/templates/m.yaml", "charts/b/templates/m.yaml", "root/moved.yaml", "charts/a/templates/m.yaml",
	} {
		w.d.released(files{from: deleted, to: moved})
		equal(t, "its UID in "+to, w.uid("configmap/moved"), uid)
		from = to
	}
	w.d.released(files{from: deleted})
	w.awaitGone("configmap/moved")
}

func TestAHelmReleaseGetsWeirsRightsOnlyFromThePlatformsGit(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	const grabs = "targetNamespace: $NS"
	nested := files{"templates/child.yaml": release("$NS-a:child", "releaseName: child", grabs)}
	vouched := func(more string) files {
		values := "values: {text: lent, gone: null, " + more + "}"
		return files{"root/vouched.yaml": release("$NS-a:vouched", "releaseName: vouched", grabs, "uninstall: {}", values)}
	}
	w.startReleases(with(chartIn("charts/app", "1.0.0", nil), chartIn("charts/parent", "1.0.0", nested),
		vouched("a: {b: 1}, c: {d: {e: 1}}"), files{
			"root/apps.yaml": release("$NS-a:own", asDeployer) + release("$NS-a:greedy", asDeployer, grabs) +
				release("$NS-a:parent", gitChart("parent", "")),
		}))
	w.declare(asAppliedBy("$NS", "root", release("$NS-a:by-hand", grabs)))
	for _, name := range []string{"vouched", "own", "parent", "child"} {
		w.isReleased("$NS-a:" + name)
	}
	w.isNotReleased("$NS-a:by-hand", "AccessDenied", "--lend-rights-to=$NS-a")
	w.isNotReleased("$NS-a:greedy", "InstallFailed", "system:serviceaccount:$NS-a:deployer")
	equal(t, "values", fmt.Sprint(w.values()), "map[child:default vouched:lent]")

	w.publish(vouched("a: {}"))
	w.isReleased("$NS-a:vouched", "vouched.v2 ")

	// With the parent out of the way the loan lasts, even after a restart, but not for another spec.
	w.awaitKubectl("warrants", "get", "secrets")
	w.flux("suspend", "kustomization", "root").exits(0)
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	w.flux("reconcile", "helmrelease", "vouched", "-n", "$NS-a", "--force").exits(0)
	w.kubectl("patch", helmReleases, "vouched", "-n", "$NS-a", "--type", "merge", "-p", `{"spec": {"values": {"text": "taken"}}}`)
	w.isNotReleased("$NS-a:vouched", "AccessDenied")
	equal(t, "value", w.value("vouched"), "lent")
	w.kubectl("delete", helmReleases, "by-hand", "-n", "$NS-a")
}

func TestValuesOfFluxV2ComeFromSecretsAndNeverShow(t *testing.T) {
	w := newFluxWorld(t)
	const password = "hunter2-hunter2"
	w.newSecret("login", map[string]string{"password": password, "list": "a," + password})
	from := func(more string) string {
		return "valuesFrom: [{kind: Secret, name: login, targetPath: text, " + more + "}]"
	}
	w.startWith(with(chartIn("charts/app", "1.0.0", nil),
		chartIn("charts/loud", "1.0.0", files{"templates/x.yaml": `{{ fail .Values.text }}`})),
		release("set", from("valuesKey: password"))+
			release("literal", from("valuesKey: list, literal: true"))+release("comma", from("valuesKey: list"))+
			release("loud", from("valuesKey: password"), gitChart("loud", ""))+release("missing", from("valuesKey: other")))
	w.isReleased("set")
	w.isReleased("literal")
	equal(t, "values", w.value("set")+" "+w.value("literal"), password+" a,"+password)
	w.isNotReleased("comma", "ValuesError", "spec.valuesFrom[0]", "literal: true")
	w.isNotReleased("loud", "InstallFailed", "loud/templates/x.yaml")
	w.isNotReleased("missing", "ValuesError", "secret/login has no key other")
	lacks(t, w.kubectl("get", helmReleases+",events", "-o", "yaml")+w.d.weir("status").text()+w.d.Log(), password)

	w.kubectl("label", "secret", "login", "reconcile.fluxcd.io/watch=Enabled")
	w.newSecret("login", map[string]string{"password": "changed"})
	w.awaitValue("set", "changed")
}

func TestChartsOfFluxV2ComeFromRepositoriesAndRegistries(t *testing.T) {
	w := newFluxWorld(t)
	registry := startDistribution(t, "hunter2")
	charts := w.serveCharts()
	publish := func(version string) {
		archive := charts.publish("app", version, files{"prod.yaml": "text: prod-" + version})
		w.helm("push", archive, "oci://"+registry.Host+"/charts", "--plain-http", "--username", testbed.RegistryUser,
			"--password", "hunter2")
	}
	publish("1.0.0")
	w.newSecret("login", map[string]string{"username": testbed.RegistryUser, "password": "hunter2\n"})
	const login = "secretRef: {name: login}"
	in := func(repository, more string) string {
		return chartSpec("chart: app, sourceRef: {kind: HelmRepository, name: " + repository + "}, " + more)
	}
	w.startWith(chartIn("charts/umbrella", "1.0.0", files{
		"Chart.yaml": "apiVersion: v2\nname: umbrella\nversion: 1.0.0\n" +
			"dependencies: [{name: app, version: 1.0.0, repository: 'oci://" + registry.Host + "/charts'}]",
		"templates/config.yaml": "",
	}), sourceAt("HelmRepository", "web", charts.url)+
		sourceAt("HelmRepository", "oci", "oci://"+registry.Host+"/charts", "type: oci", "insecure: true", login)+
		sourceAt("OCIRepository", "app", "oci://"+registry.Host+"/charts/app", "ref: {semver: 1.x}", "insecure: true", login)+
		release("web", in("web", "version: 1.x"))+release("prod", in("web", "valuesFiles: [values.yaml, prod.yaml]"))+
		release("pinned", in("oci", "version: 1.0.0"))+release("floating", in("oci", ""))+
		release("unknown", in("web", "version: 2.x"))+
		release("unsigned", in("oci", "verify: {secretRef: {name: login}}"))+
		release("ref", "chart:", "chartRef: {kind: OCIRepository, name: app}")+release("umbrella", gitChart("umbrella", "")))
	w.isReleased("prod", "app@1.0.0+1")
	ref := w.isReleased("ref", "app@1.0.0+")
	contains(t, ref.Maps("status", "history")[0].Text("ociDigest"), "sha256:")
	for _, name := range []string{"web", "pinned", "floating", "umbrella"} {
		w.isReleased(name)
	}
	w.isNotReleased("unknown", "SourceNotReady", "no such version; its highest is 1.0.0")
	w.isNotReleased("unsigned", "SourceNotReady")
	w.awaitCondition("helmchart/$NS-unsigned", "SourceVerified", "False VerificationError")
	w.flux("get", "sources", "helm").exits(0).says("stored artifact")
	w.flux("get", "sources", "chart").exits(0).says("pulled 'app' chart with version '1.0.0'")

	publish("1.1.0")
	w.d.weir("sync", "--wait").exits(1).says("HelmRelease " + w.ns + "/unknown")
	equal(t, "values", fmt.Sprint(w.values()),
		"map[floating:1.1.0 pinned:1.0.0 prod:prod-1.1.0 ref:1.1.0 umbrella:1.0.0 web:1.1.0]")

	// A repository that is suspended gives no newer version, though a restart has to fetch its index again.
	w.awaitCondition("helmchart/$NS-web", "Ready", "with version '1.1.0'")
	w.flux("suspend", "source", "helm", "web").exits(0)
	publish("1.2.0")
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	w.d.weir("sync", "--wait").exits(1)
	equal(t, "values", w.value("web")+" "+w.value("floating"), "1.1.0 1.2.0")

	// A version that cannot be had leaves the release as it is.
	w.declare(release("web", in("web", "version: 3.0.0"), "values: {text: for-three}"))
	w.isNotReleased("web", "SourceNotReady", "no such version")
	equal(t, "value", w.value("web"), "1.1.0")
}

func TestAReleaseOfFluxV2GoesToARemoteCluster(t *testing.T) {
	w := newFluxWorld(t)
	remote := startCluster(t)
	w.newSecret("spoke", map[string]string{"value": w.read(remote.Kubeconfig())})
	w.startWith(chartIn("charts/app", "1.0.0", nil), release("far", "kubeConfig: {secretRef: {name: spoke}}",
		"targetNamespace: made", "storageNamespace: made", "install: {createNamespace: true}", "uninstall: {keepHistory: true}"))
	w.isReleased("far", "made/made-far.v1")
	there := func() string {
		return w.tool("kubectl", "--kubeconfig", remote.Kubeconfig(), "-n", "made", "get", "configmaps,secrets",
			"--show-labels").exits(0).stdout
	}
	contains(t, there(), "configmap/made-far", "status=deployed")
	w.absent("namespace/made")

	w.kubectl("delete", helmReleases, "far")
	lacks(t, there(), "configmap/made-far")
	contains(t, there(), "status=uninstalled")
}

func TestAnAppsSuspensionHoldsForItsReleaseWhileTheAppDoesNotRun(t *testing.T) {
	w := newFluxWorld(t)
	w.startReleases(with(chartIn("charts/app", "1.0.0", nil), files{"root/app.yaml": release("app")}))
	w.isReleased("app")
	w.d.weir("suspend", "--app", "root", "-m", "an incident").exits(0)
	w.flux("suspend", "kustomization", "root").exits(0)
	w.d.Stop(syscall.SIGTERM)
	w.kubectl("patch", helmReleases, "app", "--type=merge", "-p", `{"spec": {"values": {"text": "two"}}}`)

	w.launchFlux()
	w.isNotReleased("app", "Suspended", "an incident")
	equal(t, "the value", w.value("app"), "default")
	w.d.weir("resume", "--app", "root").exits(0)
	w.isReleased("app", "app.v2 ")
}
