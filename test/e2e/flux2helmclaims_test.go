package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const helmReleases = "helmreleases.helm.toolkit.fluxcd.io"

func TestAReleaseOfFluxV2MovesBetweenTheAccountsOfTwoNamespaces(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	w.addTenant("b")
	w.kubectl("create", "rolebinding", "b", "-n", "$NS-a", "--clusterrole=cluster-admin", "--serviceaccount=$NS-b:deployer")
	w.startWith(chartIn("charts/app", "1.0.0", nil), release("$NS-a:app", asDeployer))
	w.isReleased("$NS-a:app")
	uid := w.uid("$NS-a:configmap/app")

	w.declare(release("$NS-b:app", asDeployer, "releaseName: app", "targetNamespace: $NS-a", "storageNamespace: $NS-a"))
	w.isNotReleased("$NS-b:app", "ReleaseConflict", "belongs to HelmRelease/$NS-a/app")
	w.kubectl("delete", helmReleases, "app", "-n", "$NS-a")
	w.isReleased("$NS-b:app", "app.v2 ")
	equal(t, "its UID", w.uid("$NS-a:configmap/app"), uid)
}

func TestATenantCanNeitherBlockNorUninstallAnothersRelease(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	w.startReleases(with(chartIn("charts/app", "1.0.0", nil), files{
		"root/apps.yaml": release("$NS-a:vouched") + release("db"), "root/gone.yaml": release("gone"),
	}))
	for _, name := range []string{"$NS-a:vouched", "db", "gone"} {
		w.isReleased(name)
	}
	for _, name := range []string{"future", "gone"} {
		w.declare(asAppliedBy("$NS", "root",
			release("$NS-a:"+name, "releaseName: "+name, "storageNamespace: $NS", "targetNamespace: $NS")))
		w.isNotReleased("$NS-a:"+name, "AccessDenied")
	}
	w.d.refused(files{"root/gone.yaml": deleted, "root/future.yaml": release("future")})
	w.isReleased("future")
	w.awaitGone("configmap/gone")

	w.d.Stop(syscall.SIGTERM)
	w.kubectl("patch", helmReleases, "vouched", "-n", "$NS-a", "--subresource=status", "--type=json", "-p", `[
		{"op": "replace", "path": "/status/storageNamespace", "value": "$NS"},
		{"op": "replace", "path": "/status/history/0/name", "value": "db"},
		{"op": "replace", "path": "/status/history/0/namespace", "value": "$NS"}]`)
	w.launchFlux()
	w.d.awaitLog("/db stays, since it is not this")
	equal(t, "history", w.history("db"), "deployed")
}

func TestARenameOfFluxV2LeavesTheOldReleaseUnlessTheNewCanTakeItsPlace(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("s")
	const noWait = "install: {disableWait: true}"
	data := files{"templates/d.yaml": claim("'{{ .Release.Name }}'", "")}
	all := func(typo, hooked, strict, kept string) string {
		return release("typo", "releaseName: typo", typo) + release("hooked", gitChart("hooked", ""), noWait, hooked) +
			release("strict", gitChart("fixed", ""), "install: {disableTakeOwnership: true}", strict) +
			release("kept", gitChart("data", ""), noWait, "releaseName: kept", kept)
	}
	const same = "maxHistory: 5"
	w.startWith(with(chartIn("charts/app", "1.0.0", nil), chartIn("charts/data", "1.0.0", data),
		chartIn("charts/hooked", "1.0.0", with(data, files{"templates/h.yaml": hook("wipe", "1", "pre-delete")})),
		chartIn("charts/fixed", "1.0.0", files{"templates/f.yaml": configMap("fixed", "1")})), all(same, same, same, same))
	for _, name := range []string{"typo", "hooked", "strict", "kept"} {
		w.isReleased(name)
	}

	w.declare(all("targetNamespace: $NS-nowhere", "storageNamespace: $NS-s", "releaseName: renamed", "targetNamespace: $NS-s"))
	w.isNotReleased("typo", "InstallFailed", "release $NS/typo stays", "$NS-nowhere")
	w.isReleased("strict", "renamed.v1 ")
	w.isReleased("hooked")
	w.absent("job/wipe")
	w.isNotReleased("kept", "UninstallHeld", "persistentvolumeclaim/kept")
	w.kubectl("annotate", helmReleases, "kept", "weir.dev/uninstall=false")
	w.isNotReleased("kept", "UninstallHeld", "another releaseName or storageNamespace")
	w.exist("configmap/typo", "pvc/hooked", "pvc/kept")
}

func TestARemediationOfFluxV2EndsAndGivesWayToAFix(t *testing.T) {
	w := newFluxWorld(t)
	const remediated = "upgrade: {remediation: {remediateLastFailure: true}}"
	hooks := files{"templates/up.yaml": hook("'{{ .Release.Name }}'", "{{ .Values.tag }}", "post-upgrade")}
	doomed := func(values string) string {
		return release("doomed", gitChart("doomed", ""), remediated, "values: {"+values+"}")
	}
	old := func(values string) string {
		return release("old", "maxHistory: 2", "upgrade: {remediation: {strategy: uninstall, remediateLastFailure: true}}",
			"values: {"+values+"}")
	}
	slow := func(tag, text string) string {
		return release("slow", gitChart("web", ""), "install: {disableWait: true}", "rollback: {timeout: 1h}",
			"upgrade: {timeout: 1s, remediation: {retries: 1}, disableWait: "+strconv.FormatBool(tag == "2")+"}",
			"values: {tag: '"+tag+"', text: "+text+"}")
	}
	w.startWith(with(chartIn("charts/app", "1.0.0", hooks), chartIn("charts/web", "1.0.0", webTemplate),
		chartIn("charts/doomed", "1.0.0", with(hooks, files{"templates/back.yaml": hook("back", "fails", "post-rollback")})),
		chartIn("charts/odd", "1.0.0", files{
			"crds/x.yaml":      manifest("unserved.example.com/v1", "Thing", "x", ""),
			"templates/h.yaml": hook("odd", "fails", "post-install"),
		})), doomed("")+old("")+slow(testbed.MissingImage, "a")+release("odd", gitChart("odd", ""), "install: {crds: Skip}"))
	w.awaitCondition("release/odd", "Stalled", "after 1 attempt(s)")

	w.isReleased("doomed")
	w.declare(doomed("tag: fails"))
	w.awaitCondition("release/doomed", "Stalled", "True RetriesExceeded")
	w.isNotReleased("doomed", "RollbackFailed", "job/back has failed")

	for _, values := range []string{"text: a", "text: b", "tag: fails"} {
		w.isReleased("old")
		w.declare(old(values))
	}
	w.awaitCondition("release/old", "Remediated", "True UninstallSucceeded")

	w.isReleased("slow")
	w.declare(slow(testbed.MissingImage, "b"))
	w.awaitCondition("release/slow", "Reconciling", "Running 'rollback' action")
	w.declare(slow("2", "c"))
	w.isReleased("slow")
}

func TestARetryOfAnInstallKeepsWhatItsHooksHaveMade(t *testing.T) {
	w := newFluxWorld(t)
	const once = "helm.sh/hook: pre-install"
	password := manifest("v1", "Secret", "password", "stringData: {key: '{{ randAlpha 9 }}'}", once)
	app := func(tag string) string { return release("app", "values: {tag: '"+tag+"'}") }
	w.startWith(chartIn("charts/app", "1.0.0", files{
		"templates/password.yaml": password,
		"templates/check.yaml":    hook("check", "{{ .Values.tag }}", "post-install,post-upgrade"),
	}), app("fails"))
	w.isNotReleased("app", "InstallFailed")
	uid := w.uid("secret/password")
	w.declare(app("2"))
	w.isReleased("app")
	equal(t, "its UID", w.uid("secret/password"), uid)
}

func TestAReleaseWhoseDeletionIsHeldKeepsItsValues(t *testing.T) {
	w := newFluxWorld(t)
	app := release("app", "install: {disableWait: true}", "valuesFrom: [{kind: ConfigMap, name: values, optional: true}]") +
		manifest("v1", "ConfigMap", "$NS:values", "data: {values.yaml: 'text: production'}")
	w.startReleases(with(chartIn("charts/app", "1.0.0", files{"templates/d.yaml": claim("data", "")}),
		files{"root/app.yaml": app, "root/keep.yaml": configMap("$NS:keep", "1")}))
	w.isReleased("app")
	w.publish(files{"root/app.yaml": deleted})
	w.d.weir("sync").says("uninstalling it would delete")
	w.d.await("the values are queued behind the release", func(s status.Source) bool {
		return slices.ContainsFunc(s.Held, func(h status.Hold) bool {
			return h.Object.Name == "values" && h.Reason == string(ledger.Queued)
		})
	})
	w.kubectl("delete", "configmap/values")
	w.kubectl("annotate", helmReleases+"/app", "reconcile.fluxcd.io/requestedAt=1")
	w.isNotReleased("app", "DependencyNotReady", "so its release stays as it is")
	w.d.released(files{"root/app.yaml": app})
	w.isReleased("app", "app.v1 ")
	equal(t, "value", w.value("app"), "production")
}

func TestASchemaOfValuesCannotReadAFileOrAURL(t *testing.T) {
	w := newFluxWorld(t)
	var asked atomic.Bool
	server := serve(t, func(http.ResponseWriter, *http.Request) { asked.Store(true) })
	w.startWith(with(chartIn("charts/app", "1.0.0", files{"values.schema.json": `{"$ref": "` + server.URL + `"}`}),
		chartIn("charts/strict", "1.0.0", files{"values.schema.json": `{"required": ["size"]}`})),
		release("app")+release("strict", gitChart("strict", "")))
	w.isReleased("app")
	w.isNotReleased("strict", "InstallFailed", "size")
	equal(t, "a request", asked.Load(), false)
}
