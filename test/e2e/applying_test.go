package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// The server does not document this, and weir's first write of each object relies on it.
func TestApplyWithResourceVersionOneCreatesOrConflicts(t *testing.T) {
	w := newWorld(t)
	w.push(files{"crd.yaml": widgets(sized)})
	for id, text := range map[string]string{"configmap/a": configMap("a", "1"), "widget/a": widget("a", "size: 1")} {
		body := strings.TrimSuffix(withMetadata(w.expand(text), `resourceVersion: "1"`), "---\n")
		send := func() error {
			return cluster.Client.RESTClient().Patch(types.ApplyPatchType).AbsPath(w.path(id)).
				Param("fieldManager", "test").Param("force", "true").Body([]byte(body)).Do(t.Context()).Error()
		}
		check(t, send())
		if err := send(); !apierrors.IsConflict(err) {
			t.Errorf("%s: the second apply gave %v, want a conflict", id, err)
		}
	}
}

func TestCRDAndItsResourceConvergeInOneSync(t *testing.T) {
	w := newWorld(t)
	large := fmt.Sprintf("size: {type: integer, description: %q}", strings.Repeat("too large for an annotation ", 12_000))
	report := w.push(files{"a.yaml": widget("$NS-new:w", "size: 1"), "z.yaml": widgets(large) + namespace("$NS-new")})
	equal(t, "counts", report.Counts, status.Counts{Created: 3})
	w.settled()

	w.push(files{
		"a.yaml": widget("$NS-new:w", "size: 1, colour: red"),
		"z.yaml": widgets(sized+", colour: {type: string}") + namespace("$NS-new"),
	})
	equal(t, "the new field", w.get("$NS-new:widget/w").Text("spec", "colour"), "red")
}

func TestBadObjectFailsAloneAndKeepsItsLiveCopy(t *testing.T) {
	w := newWorld(t)
	w.push(files{"web.yaml": deployment("web", "1", "replicas: 2"), "hpa.yaml": autoscaler("other")})
	w.commit(files{
		"web.yaml":  deployment("web", "1", "replicaz: 3"),
		"hpa.yaml":  strings.Replace(autoscaler("other"), "autoscaling/v2", "autoscaling/v2beta1", 1),
		"rest.yaml": configMap("good", "1") + deployment("typed", "1", "replicas: three") + manifest("v1", "ConfigMapp", "x", ""),
	})
	w.proxy.Take()
	w.try().exits(1).
		says("web.yaml:1  "+w.ns+":deployment/web", "spec.replicaz: unknown field", "spec.replicas: expected a number",
			"it serves autoscaling/v2, autoscaling/v1", "the server has no kind ConfigMapp in v1", "1 created, 4 failed")
	sent := slices.DeleteFunc(w.writes(), func(r testbed.Request) bool { return !strings.HasSuffix(r.URL.Path, "/typed") })
	equal(t, "tries of a manifest that cannot work", len(sent), 1)
	equal(t, "replicas", w.replicas("web"), 2)
	w.exist("hpa/other", "configmap/good")
}

func TestSecondSyncWritesNothing(t *testing.T) {
	w := newWorld(t)
	const rbac = "rbac.authorization.k8s.io/v1"
	aggregated := manifest(rbac, "ClusterRole", "$NS",
		"rules: []\naggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}")
	part := withMetadata(manifest(rbac, "ClusterRole", "$NS-part", `rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]`),
		"labels: {part-of: $NS}")
	w.push(files{"all.yaml": aggregated + part + secret("s", "hunter2") + service("web", "") +
		manifest("apps/v1", "Deployment", "web",
			workload("web", "1", "", "resources: {limits: {cpu: 1000m}}, ports: [{containerPort: 80}]"))}, "--wait")
	rules := func() int { return len(w.get("clusterrole/$NS").Maps("rules")) }
	eventually(t, "the rules are aggregated", func() bool { return rules() == 1 })
	w.settled()

	version := w.get("clusterrole/$NS").Text("metadata", "resourceVersion")
	equal(t, "counts of a reapply", w.apply("--reapply").Counts, status.Counts{Unchanged: 5})
	equal(t, "objects sent by a reapply", len(w.writes()), 5)
	equal(t, "the role's version", w.get("clusterrole/$NS").Text("metadata", "resourceVersion"), version)
	w.weir("diff", "--name", "default").exits(0)
}

func TestKeyThatLeavesStringDataLeavesTheSecret(t *testing.T) {
	w := newWorld(t)
	w.push(files{"s.yaml": manifest("v1", "Secret", "s", "stringData: {a: one, b: two}")})
	w.push(files{"s.yaml": manifest("v1", "Secret", "s", "stringData: {a: one}")})
	equal(t, "data", fmt.Sprint(w.get("secret/s").Map("data")), "map[a:b25l]")
}

func TestExportedManifestAppliesCleanly(t *testing.T) {
	w := newWorld(t)
	w.byHand(deployment("web", "1", "replicas: 2"), "apply")
	exported := w.kubectl("get", "deployment", "web", "-o", "yaml", "--show-managed-fields")
	contains(t, exported, "uid:", "resourceVersion:", "managedFields:", "status:")
	w.kubectl("delete", "deployment", "web")
	equal(t, "counts", w.push(files{"web.yaml": exported}, "--wait").Counts, status.Counts{Created: 1})
	w.settled()
}

func TestObjectWaitsForWhatItNeeds(t *testing.T) {
	w := newWorld(t)
	bad := manifest("v1", "ConfigMap", "settings", "dataa: {}")
	w.commit(files{"a.yaml": consumer("web", "settings") + deployment("other", "1", ""), "b.yaml": bad,
		"c.yaml": manifest("v1", "Namespace", "$NS-bad", "specc: {}") + configMap("$NS-bad:inside", "1")})
	w.try().exits(1).says("needs "+w.ns+":configmap/settings, which failed",
		"needs <cluster>:namespace/"+w.ns+"-bad, which failed", "1 created, 2 waiting, 2 failed")
	w.absent("deployment/web")
	w.push(files{"b.yaml": configMap("settings", "1"), "c.yaml": deleted})
	w.exist("deployment/web")
}

func TestImmutableFieldNeedsTheRecreateAnnotation(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": job("migrate", "1", "") + binding("view") + claim("data", "storageClassName: a")})
	jobUID, claimUID := w.uid("job/migrate"), w.uid("pvc/data")

	w.commit(files{"a.yaml": job("migrate", "2", "") + binding("edit") + claim("data", "storageClassName: a")})
	w.try().exits(1).says("spec.template: field is immutable", "spec.template cannot change", "roleRef cannot change", recreate)

	w.commit(files{
		"a.yaml": job("migrate", "2", "parallelism: -1", recreate) + binding("view") +
			claim("data", "storageClassName: b", recreate),
	})
	w.try().exits(1).says("spec.parallelism", "weir never recreates an object that holds data", "2 failed")
	equal(t, "the invalid Job", w.uid("job/migrate"), jobUID)
	w.exist("pvc/data")
	equal(t, "the claim", w.uid("pvc/data"), claimUID)

	w.commit(files{
		"a.yaml": job("migrate", "2", "", recreate) + binding("edit", recreate) + claim("data", "storageClassName: a"),
	})
	w.weir("diff", "--name", "default").exits(1).says("deleted and created again")
	equal(t, "the Job after a diff", w.uid("job/migrate"), jobUID)
	w.try().exits(0).says("job/migrate configured: deleted and created again")
	equal(t, "role", w.get("rolebinding/b").Text("roleRef", "name"), "edit")
	if w.uid("job/migrate") == jobUID {
		t.Error("the Job was not recreated")
	}
	w.settled()
}

func TestStrategyChangesInPlace(t *testing.T) {
	w := newWorld(t)
	set := func(extra string) string {
		return manifest("apps/v1", "StatefulSet", "db", workload("db", "1", extra, ""))
	}
	w.push(files{"a.yaml": deployment("web", "1", "") + set("")})
	uid := w.uid("deployment/web")
	w.commit(files{"a.yaml": deployment("web", "2", "strategy: {type: Recreate}") + set("updateStrategy: {type: OnDelete}")})
	w.weir("diff", "--name", "default").exits(1).says("+    type: Recreate", "-    rollingUpdate:", "app:2")
	w.apply()
	equal(t, "strategy", fmt.Sprint(w.get("deployment/web").Map("spec", "strategy")), "map[type:Recreate]")
	equal(t, "update strategy", fmt.Sprint(w.get("statefulset/db").Map("spec", "updateStrategy")), "map[type:OnDelete]")
	equal(t, "uid", w.uid("deployment/web"), uid)
	w.settled()

	w.push(files{"a.yaml": deployment("web", "2", "") + set("")})
	equal(t, "strategy once it has left git", w.get("deployment/web").Text("spec", "strategy", "type"), "RollingUpdate")
}

// scale does what an autoscaler does.
func (w *world) scale(name string, replicas int) {
	w.t.Helper()
	w.kubectl("patch", "deployment", name, "--subresource=scale", "--field-manager=kube-controller-manager", "--type=merge",
		"-p", fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

func TestAutoscalerKeepsItsReplicas(t *testing.T) {
	for name, inGit := range map[string]bool{"in git": true, "made by hand": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			all := func(tag, scaled, idle string) files {
				return files{"a.yaml": deployment("scaled", tag, scaled) + deployment("idle", tag, idle)}
			}
			if inGit {
				w.commit(files{"hpa.yaml": autoscaler("scaled") + autoscaler("idle")})
			} else {
				w.byHand(autoscaler("scaled")+autoscaler("idle"), "create")
			}
			w.push(all("1", "replicas: 2", "replicas: 5"))
			w.scale("scaled", 7)
			equal(t, "changes after a scale", len(w.apply().Changes), 0)
			w.settled()
			w.push(all("2", "replicas: 2", "replicas: 5"))
			equal(t, "replicas after a new image", w.replicas("scaled"), 7)

			w.push(all("2", "", ""))
			equal(t, "replicas that the autoscaler set, once they left git", w.replicas("scaled"), 7)
			equal(t, "replicas that git set, once they left it", w.replicas("idle"), 5)
			w.push(all("3", "", ""))
			equal(t, "those replicas after another commit", w.replicas("idle"), 5)

			w.push(all("3", "replicas: 0", ""))
			equal(t, "replicas that git sets to zero", w.replicas("scaled"), 0)
			w.push(all("3", "replicas: 3", ""))
			equal(t, "replicas that git raises from zero", w.replicas("scaled"), 3)
		})
	}
}

func TestReplicasReturnToGitWhenTheAutoscalerGoes(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"web.yaml": deployment("web", "1", "replicas: 2"), "hpa.yaml": autoscaler("web")})
	d := w.start()
	w.scale("web", 7)
	d.sync()
	equal(t, "replicas", w.replicas("web"), 7)
	d.push(files{"hpa.yaml": deleted})
	w.awaitReplicas("web", 2)
}

func TestInjectedCABundleIsKept(t *testing.T) {
	for name, placeholder := range map[string]string{"absent": "", "empty": `caBundle: ""`, "newline": "caBundle: Cg=="} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.push(files{"hook.yaml": webhook("CREATE", placeholder)})
			bundle := base64.StdEncoding.EncodeToString(cluster.Admin.CA)
			w.kubectl("patch", "validatingwebhookconfiguration", "$NS", "--field-manager=injector", "--type=json",
				"-p", `[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"`+bundle+`"}]`)
			w.apply()
			w.push(files{"hook.yaml": webhook("UPDATE", placeholder)})
			equal(t, "caBundle", w.get("webhook/$NS").Maps("webhooks")[0].Text("clientConfig", "caBundle"), bundle)
			w.settled()
		})
	}
}

func TestRolloutRestartCausesNoSecondRollout(t *testing.T) {
	w := newWorld(t)
	w.push(files{"web.yaml": deployment("web", "1", "")})
	w.kubectl("rollout", "restart", "deployment/web")
	template := fmt.Sprint(w.get("deployment/web").Map("spec", "template"))
	w.settled("--drift", "strict")
	w.push(files{"web.yaml": deployment("web", "1", "replicas: 2")}, "--drift", "strict")
	equal(t, "template", fmt.Sprint(w.get("deployment/web").Map("spec", "template")), template)
}

func TestJobRemovedByItsTTLRunsAgainOnlyWhenItChanges(t *testing.T) {
	w := newWorld(t)
	w.push(files{"job.yaml": job("once", "1", "ttlSecondsAfterFinished: 0")}, "--wait")
	w.awaitGone("job/once")
	w.settled()
	w.settled("--reapply")
	equal(t, "counts", w.push(files{"job.yaml": job("once", "2", "ttlSecondsAfterFinished: 0")}).Counts,
		status.Counts{Created: 1})
}

func TestWebhookGoesLastAndStopsOnlyWhatItGuards(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": webhook("CREATE, UPDATE", ""),
		"b.yaml": guarded("guarded", "1") + configMap("free", "1") + deployment("backend", "1", ""),
	})
	d := w.start()
	sent := slices.DeleteFunc(w.writes(), func(r testbed.Request) bool { return r.Method != http.MethodPatch })
	contains(t, sent[len(sent)-1].URL.Path, "validatingwebhookconfigurations")
	w.awaitWebhook("create", "-f", "-")

	commit := w.commit(files{"b.yaml": guarded("guarded", "2") + configMap("free", "2") + deployment("backend", "1", "")})
	d.weir("sync").exits(1).says("configmap/guarded", `failed calling webhook "guard.example.com"`, "1 configured", "1 failed")
	equal(t, "the object that is not guarded", w.value("free"), "2")

	w.kubectl("annotate", "validatingwebhookconfiguration", "$NS", "weir.dev/ignore=true")
	w.kubectl("patch", "validatingwebhookconfiguration", "$NS",
		"-p", `{"webhooks":[{"name":"guard.example.com","failurePolicy":"Ignore"}]}`)
	d.awaitApplied(commit)
	equal(t, "the guarded object, once it was retried", w.value("guarded"), "2")
}

func TestPreflightAppliesAllOrNothing(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1") + configMap("old", "1")})
	fresh := namespace("$NS-new") + configMap("$NS-new:b", "1") + widgets(sized) + widget("w", "size: 1")
	w.commit(files{"a.yaml": configMap("a", "2") + fresh, "bad.yaml": deployment("web", "1", "replicas: -1")})
	w.try("--preflight").exits(1).says("spec.replicas", "none of the changes in git was applied")
	equal(t, "value", w.value("a"), "1")
	w.absent("namespace/$NS-new", widgetCRD)
	w.exist("configmap/old")

	w.commit(files{"bad.yaml": "kind: [broken"})
	w.try("--preflight").exits(1).says("bad.yaml:1")
	equal(t, "value", w.value("a"), "1")

	equal(t, "counts", w.push(files{"bad.yaml": deleted}, "--preflight").Counts,
		status.Counts{Created: 4, Configured: 1, Deleted: 1})
}

func TestDaemonWithPreflightStillRepairs(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1")})
	d := w.start("--preflight")
	w.commit(files{"a.yaml": configMap("a", "2") + deployment("web", "1", "replicas: -1")})
	d.weir("sync").exits(1)
	w.edit("b", "by hand")
	w.awaitValue("b", "1")
	equal(t, "the change that passed its dry run", w.value("a"), "1")
	d.push(files{"a.yaml": configMap("a", "2")})
	equal(t, "that change once the other is gone", w.value("a"), "2")
}

func TestApplyWithNoNameKeepsNoLedger(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": deployment("db", "1", "") + configMap("a", "1", dependsOn("apps", "Deployment", "db")) +
			configMaps("many", 20, "1"),
	})
	w.weir("apply", "--wait").exits(0).says("22 created")
	equal(t, "labels", len(w.get("configmap/a").Map("metadata", "labels")), 0)
	equal(t, "state", w.kubectl("get", "secrets,leases", "-o", "name"), "")
	w.weir("apply").exits(0).says("22 unchanged")
	w.weir("diff").exits(0)

	w.push(files{"a.yaml": manifest("v1", "ConfigMap", "a", "data: {other: x}")})
	equal(t, "data once a named source has it", fmt.Sprint(w.get("configmap/a").Map("data")), "map[other:x]")
}
