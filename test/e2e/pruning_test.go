package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// stay keeps a render from being empty.
var stay = configMap("stay", "1")

func (w *world) prune(args ...string) ran {
	w.t.Helper()
	return w.weir(append([]string{"prune", "--name", "default"}, args...)...)
}

func TestMovedObjectKeepsItsUID(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1") + strings.Replace(autoscaler("web"), "autoscaling/v2", "autoscaling/v1", 1)})
	uids := w.uid("configmap/a") + w.uid("hpa/web")
	report := w.push(files{
		"a.yaml": deleted, "hpa.yaml": autoscaler("web"),
		"k/kustomization.yaml": "namespace: $NS\nresources: [a.yaml]", "k/a.yaml": configMap("a", "1"),
	})
	equal(t, "deletions", report.Counts.Deleted, 0)
	equal(t, "uids", w.uid("configmap/a")+w.uid("hpa/web"), uids)

	w.commit(files{"k/a.yaml": "kind: [broken"})
	lacks(t, w.try().exits(1).text(), "held")
	w.exist("configmap/a")
}

func TestChildrenWithOurLabelAreNotOurs(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": service("web", "") + manifest("v1", "Endpoints", "external", "") + stay})
	d := w.start("--drift", "strict")
	eventually(t, "the Endpoints have the label", func() bool {
		return w.find("endpoints/web").Text("metadata", "labels", "weir.dev/owner") != ""
	})
	w.byHand(withMetadata(configMap("child", "1"), "labels: {weir.dev/owner: $NS.default}"), "create")
	w.wroteNothing(func() { equal(t, "drift", len(d.sync().Drift), 0) })
	d.push(files{"a.yaml": service("web", "") + configMap("stay", "2")})
	w.exist("endpoints/web", "configmap/child")
}

func TestObjectRecreatedByHandIsNotDeleted(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("plain", "1") + configMap("copy", "1"), "b.yaml": configMap("again", "1") + stay})
	exported := w.kubectl("get", "configmap", "copy", "-o", "yaml", "--show-managed-fields")
	w.kubectl("delete", "configmap", "plain", "copy", "again")
	w.byHand(configMap("plain", "mine")+configMap("again", "mine")+exported, "create")
	equal(t, "counts", w.push(files{"a.yaml": deleted}).Counts, status.Counts{Abandoned: 2, Configured: 1, Unchanged: 1})
	w.exist("configmap/plain", "configmap/copy")
	w.push(files{"b.yaml": stay})
	w.absent("configmap/again")
}

func TestNamespaceAndCRDInUseAreKept(t *testing.T) {
	w := newWorld(t)
	w.push(files{
		"containers.yaml": namespace("$NS-a") + widgets(sized),
		"contents.yaml":   configMap("$NS-a:a", "1") + widget("w", ""), "stay.yaml": stay,
	})
	equal(t, "holds", holds(w.push(files{"containers.yaml": deleted}).Outstanding),
		w.expand("customresourcedefinition/widgets.$NS.example.com in-use, namespace/$NS-a in-use"))
	w.prune("--yes").exits(0).says("is still in git")
	w.prune("--yes", "namespace/$NS-a").exits(1).says("cannot be deleted")
	w.exist("namespace/$NS-a", widgetCRD)

	equal(t, "deletions", w.push(files{"contents.yaml": deleted}).Counts.Deleted, 4)
	w.awaitGone("namespace/$NS-a")
	w.awaitGone(widgetCRD)
	equal(t, "problems", len(w.apply().Problems), 0)
}

func TestNamespaceGoesWithWhatControllersMadeInIt(t *testing.T) {
	w := newWorld(t)
	w.push(files{
		"a.yaml": namespace("$NS-a") + deployment("$NS-a:web", "1", "") + service("$NS-a:web", ""), "stay.yaml": stay,
	}, "--wait")
	w.commit(files{"a.yaml": deleted})
	w.weir("diff", "--git-url", w.url, "--name", "default").exits(1).says("3 to delete")
	w.exist("namespace/$NS-a", "$NS-a:deployment/web")
	equal(t, "deletions", w.apply().Counts.Deleted, 3)
	w.awaitGone("namespace/$NS-a")
}

func TestDeletionThatTakesDataMustBeNamed(t *testing.T) {
	w := newWorld(t)
	set := manifest("apps/v1", "StatefulSet", "db",
		workload("db", "1", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n"+
			"  volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
			""))
	w.push(files{
		"a.yaml": namespace("$NS-a") + claim("$NS-a:data", "") + namespace("$NS-b") + widgets(sized) + set +
			configMap("plain", "1"),
		"stay.yaml": stay,
	})
	w.byHand(widget("theirs", ""), "create")
	w.kubectl("create", "secret", "generic", "theirs", "-n", "$NS-b")

	report := w.push(files{"a.yaml": deleted})
	equal(t, "holds", holds(report.Outstanding),
		w.expand("customresourcedefinition/widgets.$NS.example.com data, namespace/$NS-a contents-held, "+
			"namespace/$NS-b data, statefulset/db data, persistentvolumeclaim/data data"))
	w.absent("configmap/plain")
	w.prune("--yes").exits(0).says("stays unless it is named", w.ns+"-b:secret/theirs", "widget/theirs")
	w.exist("namespace/$NS-a", "namespace/$NS-b", "$NS-a:pvc/data", widgetCRD, "statefulset/db")

	w.prune("--yes", "$NS-a:persistentvolumeclaim/data", "namespace/$NS-b").exits(0).says("2 deleted")
	w.awaitGone("$NS-a:pvc/data")
	equal(t, "deletions that follow", w.apply().Counts.Deleted, 1)
	w.awaitGone("namespace/$NS-a")
	w.exist(widgetCRD)
}

func TestFailedListHoldsANamespace(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": namespace("$NS-a"), "stay.yaml": stay})
	listsClaims := func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "-a/persistentvolumeclaims") }
	w.proxy.Set(testbed.Only(listsClaims, testbed.Answer(http.StatusForbidden)))
	equal(t, "holds", holds(w.push(files{"a.yaml": deleted}).Outstanding), w.expand("namespace/$NS-a unchecked"))
	w.proxy.Set(nil)
	equal(t, "deletions", w.apply().Counts.Deleted, 1)
}

func TestOwnInstallIsHeld(t *testing.T) {
	w := newWorld(t)
	const rbac = "rbac.authorization.k8s.io/v1"
	account := manifest("v1", "ServiceAccount", "ops", "") +
		manifest(rbac, "ClusterRole", "$NS", `rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`) +
		manifest(rbac, "ClusterRoleBinding", "$NS",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}\n"+
				"subjects: [{kind: ServiceAccount, name: ops, namespace: $NS}]")
	self := strings.Replace(consumer("gitops", "settings"), "spec: {containers", "spec: {serviceAccountName: ops, containers", 1)
	w.push(files{
		"install.yaml": account + self + configMap("settings", "1") + consumer("app", "other") + configMap("other", "1"),
		"stay.yaml":    stay,
	})
	w.useToken(strings.TrimSpace(w.kubectl("create", "token", "ops")))
	report := w.push(files{"install.yaml": deleted})
	equal(t, "holds", holds(report.Outstanding),
		w.expand("clusterrole/$NS data, clusterrolebinding/$NS data, configmap/settings data, "+
			"deployment/gitops data, serviceaccount/ops data"))
	equal(t, "deletions", report.Counts.Deleted, 2)
}

func TestObjectOrKindThatIsAlreadyGoneIsDone(t *testing.T) {
	w := newWorld(t)
	w.byHand(widgets(sized), "create")
	w.kubectl("wait", "--for=condition=Established", widgetCRD)
	w.push(files{"a.yaml": configMap("a", "1") + widget("w", ""), "stay.yaml": stay})
	w.kubectl("delete", "configmap/a", widgetCRD)
	report := w.push(files{"a.yaml": deleted})
	equal(t, "counts", report.Counts, status.Counts{Unchanged: 1})
	equal(t, "problems", len(report.Problems), 0)
	w.settled()
}

func TestDiscoveryFailureDoesNotMeanAKindIsGone(t *testing.T) {
	w := newWorld(t)
	w.push(files{"crd.yaml": widgets(sized), "a.yaml": widget("w", "")})
	w.breakGroup(w.ns + ".example.com")
	w.commit(files{"a.yaml": deleted})
	w.try().exits(1).says("cannot be deleted", "API group "+w.ns+".example.com/v1 is unavailable")
	w.proxy.Set(nil)
	equal(t, "deletions", w.apply().Counts.Deleted, 1)
}

func TestFinalizerIsShownUntilTheObjectGoes(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1"), "stay.yaml": stay})
	w.kubectl("patch", "configmap/a", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	w.commit(files{"a.yaml": deleted})
	w.try().exits(0).says("deleted: terminating, held by finalizer example.com/hold")
	w.wroteNothing(func() { w.try().exits(0).says("left git and is terminating, held by finalizer example.com/hold") })
	w.finalize("configmap/a")
	equal(t, "problems", len(w.apply().Problems), 0)
}

func TestDeniedDeletionIsRetried(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": guarded("a", "1"), "stay.yaml": stay})
	d := w.start()
	w.byHand(webhook("DELETE", ""), "create")
	w.awaitWebhook("delete", "configmap/a")
	w.commit(files{"a.yaml": deleted})
	d.weir("sync").exits(1).says("cannot be deleted", "guard.example.com")
	w.byHand(webhook("DELETE", ""), "delete")
	w.awaitGone("configmap/a")
}

func TestOtherPathsOrRepoHoldTheRest(t *testing.T) {
	w := newWorld(t)
	w.push(files{"one/a.yaml": configMap("a", "1"), "two/b.yaml": configMap("b", "1")})
	const held = "configmap/b other-origin"
	equal(t, "holds", holds(w.apply("--git-path", "one").Outstanding), held)
	equal(t, "holds in the next sync", holds(w.apply("--git-path", "one").Outstanding), held)
	equal(t, "holds once it returns", holds(w.apply().Outstanding), "")

	w.weir("apply", "--name", "default", "--prune").exits(0).says("2 unchanged") // a clone is the same repo
	w.weir("apply", "--name", "default", "--prune", "one").exits(0).says("1 deletion held", "written for other paths")
	w.apply()

	other := t.TempDir()
	check(t, files{"a.yaml": configMap("a", "1")}.Write(other))
	w.weir("apply", "--name", "default", "--prune", other).exits(0).says("written for another repo")
	w.exist("configmap/b")
	w.prune("--yes").exits(0)
	w.absent("configmap/b")
}

func TestBaseOfADeletedOverlayIsNotDeployed(t *testing.T) {
	w := newWorld(t)
	w.push(files{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", "1"), "stay.yaml": stay,
		"prod/kustomization.yaml": "namePrefix: prod-\nresources: [../base]",
	})
	w.commit(files{"prod/kustomization.yaml": "resources: [broken"})
	w.try().exits(1)
	w.absent("configmap/a")
	w.push(files{"prod": deleted})
	w.absent("configmap/a", "configmap/prod-a")
	w.apply("--git-path", "base")
	w.exist("configmap/a")
}

func TestObjectMarkedAgainstPruningIsReleased(t *testing.T) {
	w := newWorld(t)
	w.push(files{"stay.yaml": stay, "a.yaml": configMap("weir", "1", `weir.dev/prune: "false"`) + configMap("live", "1") +
		configMap("flux", "1", "kustomize.toolkit.fluxcd.io/prune: disabled") +
		configMap("argo", "1", "argocd.argoproj.io/sync-options: Validate=false,Prune=false")})
	w.kubectl("annotate", "configmap/live", "weir.dev/prune=false")
	equal(t, "counts", w.push(files{"a.yaml": deleted}).Counts, status.Counts{Abandoned: 4, Unchanged: 1})
	w.exist("configmap/weir", "configmap/flux", "configmap/argo", "configmap/live")
	w.settled()
}

func TestDoubtHoldsDeletionsUntilItClears(t *testing.T) {
	for name, c := range map[string]struct {
		doubt  files
		reason string
		code   int
	}{
		"broken file": {files{"old.yaml": deleted, "new.yaml": "kind: [broken"}, "render-failed", 1},
		"failed new object": {
			files{"old.yaml": deleted, "new.yaml": manifest("v1", "ConfigMap", "new", "dataa: {}")}, "apply-failed", 1,
		},
		"failed workload":    {files{"old.yaml": deleted, "web.yaml": deployment("web", "1", "replicas: -1")}, "apply-failed", 1},
		"ignored file":       {files{".weirignore": "old.yaml"}, "render-failed", 0},
		"chart":              {files{"Chart.yaml": "name: chart"}, "render-failed", 0},
		"no longer manifest": {files{"old.yaml": "some: settings"}, "render-failed", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.push(files{"old.yaml": configMap("old", "1"), "web.yaml": deployment("web", "1", "")})
			w.commit(c.doubt)
			contains(t, holds(decode[status.Sync](w.try("-o", "json").exits(c.code)).Outstanding), "configmap/old "+c.reason)
			w.exist("configmap/old")
			w.push(files{
				"old.yaml": deleted, ".weirignore": deleted, "Chart.yaml": deleted, "new.yaml": configMap("new", "1"),
				"web.yaml": deployment("web", "1", ""),
			})
			w.absent("configmap/old")
		})
	}
}

func TestDuplicatedRefusedOrIgnoredObjectIsStillDesired(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("twice", "1") + secret("sealed", "1") + configMap("paused", "1")})
	w.commit(files{
		"a.yaml": configMap("twice", "2") + secret("sealed", "ENC[AES256_GCM,data:abc,type:str]") +
			configMap("paused", "2", `weir.dev/ignore: "true"`),
		"b.yaml": configMap("twice", "3") + configMap("same", "1") + configMap("same", "1"),
	})
	w.try().exits(1).says("is defined twice: a.yaml:1 and b.yaml:1", "still encrypted with SOPS", "They are identical",
		"1 created, 1 skipped, 2 failed")
	equal(t, "values", w.value("twice")+w.value("paused")+w.get("secret/sealed").Text("data", "key"), "11MQ==")
}

func TestEmptyRenderAndTooManyDeletionsStayHeld(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMaps("a", 3, "1")})
	equal(t, "holds", holds(w.push(files{"a.yaml": deleted}).Outstanding),
		"configmap/a0 empty-render, configmap/a1 empty-render, configmap/a2 empty-render")
	equal(t, "holds once one returns", holds(w.push(files{"a.yaml": configMap("a0", "1")}).Outstanding),
		"configmap/a1 empty-render, configmap/a2 empty-render")
	w.prune().exits(1).says("--yes")
	w.prune("--dry-run").exits(0).says("configmap/a1", "the render was empty")
	w.exist("configmap/a1")
	w.prune("--yes").exits(0).says("2 deleted")

	w.push(files{"b.yaml": configMaps("b", 31, "1")})
	equal(t, "held", w.push(files{"b.yaml": deleted}).Counts.Held, 31)
	equal(t, "held once fewer than the limit are left", w.push(files{"b.yaml": configMaps("b", 5, "1")}).Counts.Held, 26)
	equal(t, "deleted beside those", w.push(files{"b.yaml": deleted}).Counts.Deleted, 5)
}

func TestPruneConfirmsOnlyWhatWasShown(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("back", "1"), "b.yaml": configMap("b", "1") + stay})
	d := w.start("--prune=false")
	d.push(files{"a.yaml": deleted})
	shown, err := d.client.Holds(t.Context(), nil)
	check(t, err)
	w.commit(files{"a.yaml": configMap("back", "1"), "b.yaml": stay}) // the daemon has not fetched this

	var confirmed []status.Confirmation
	for _, hold := range shown {
		confirmed = append(confirmed, status.Confirmation{Object: hold.Object, UID: hold.UID})
	}
	report, err := d.client.Prune(t.Context(), confirmed)
	check(t, err)
	contains(t, fmt.Sprint(report.Problems), "configmap/back: is no longer held")
	w.absent("configmap/a")
	w.exist("configmap/b", "configmap/back")
	equal(t, "holds", holds(d.status().Outstanding), "configmap/b pruning-off")
	d.weir("prune", "--yes").exits(0).says("1 deleted")
}

func TestLostOrDamagedLedgerDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1"), "stay.yaml": stay})
	w.kubectl("delete", "secrets", "--all")
	equal(t, "counts", w.push(files{"a.yaml": deleted}).Counts, status.Counts{Unchanged: 2})

	w.kubectl("patch", "secret", "weir.default.ledger-0", "-p", `{"stringData":{"state.json.gz":"not gzip"}}`)
	w.commit(files{"b.yaml": deleted})
	w.try().exits(0).says("this part of the ledger cannot be read")
	w.exist("configmap/a", "configmap/b")
}

func TestNothingIsCreatedBeforeTheLedgerListsIt(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	writesSecret := func(r testbed.Request) bool { return r.Writes() && strings.Contains(r.URL.Path, "/secrets") }
	w.proxy.Set(testbed.Only(writesSecret, testbed.Answer(http.StatusForbidden)))
	w.try().exits(1).says("cannot write the ledger")
	w.absent("configmap/a")
}
