package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// ownedBy gives a manifest an owner that is in the cluster.
func (w *world) ownedBy(manifest, owner string) string {
	live := w.get(owner)
	return withMetadata(manifest, fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]",
		live.Text("apiVersion"), live.Text("kind"), live.Text("metadata", "name"), live.Text("metadata", "uid")))
}

// giveClaimThroughStatefulSet does what a database's operator does.
func (w *world) giveClaimThroughStatefulSet(owner, name string) {
	w.byHand(w.ownedBy(manifest("apps/v1", "StatefulSet", name, workload(name, "1", "replicas: 0", "")), owner), "create")
	w.byHand(w.ownedBy(claim(name, ""), "statefulset/"+name), "create")
}

// mounting is a Deployment whose pods run as an account, and mount a ConfigMap.
func mounting(name, tag, account, configMap string) string {
	pod := fmt.Sprintf("spec: {serviceAccountName: %s, volumes: [{name: v, configMap: {name: %q}}], containers",
		account, configMap)
	return strings.Replace(deployment(name, tag, ""), "spec: {containers", pod, 1)
}

// accountWithRights is an account, a role and their binding, all of one name.
func accountWithRights(name string) string {
	const rbac = "rbac.authorization.k8s.io/v1"
	const binds = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}\nsubjects: [{kind: ServiceAccount, name: %[1]s}]"
	short := name[strings.Index(name, ":")+1:]
	return manifest("v1", "ServiceAccount", name, "") + manifest(rbac, "Role", name, "") +
		manifest(rbac, "RoleBinding", name, fmt.Sprintf(binds, short))
}

func finalized(manifest string) string {
	return withMetadata(manifest, "finalizers: [example.com/cleanup]")
}

// finalize does what the controller of a finalized object would.
func (w *world) finalize(args ...string) {
	w.kubectl(append([]string{"patch", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`}, args...)...)
}

func TestRecreateSparesWhatOwnsAClaim(t *testing.T) {
	w := newWorld(t)
	fixed := `size: {type: integer, x-kubernetes-validations: [{rule: "self == oldSelf", message: "size is immutable"}]}`
	all := func(size string) (manifests string) {
		for _, name := range []string{"direct", "chained", "plain"} {
			manifests += manifest("$NS.example.com/v1", "Widget", name, "spec: {size: "+size+"}", recreate)
		}
		return manifests
	}
	w.push(files{"crd.yaml": widgets(fixed), "a.yaml": all("1")})
	w.byHand(w.ownedBy(claim("direct", ""), "widget/direct"), "create")
	w.giveClaimThroughStatefulSet("widget/chained", "chained")
	kept, plain := w.uid("widget/direct")+w.uid("widget/chained"), w.uid("widget/plain")

	w.commit(files{"a.yaml": all("2")})
	w.try().exits(1).says("owns "+w.ns+":persistentvolumeclaim/direct", "owns "+w.ns+":persistentvolumeclaim/chained", "2 failed")
	equal(t, "the owners", w.uid("widget/direct")+w.uid("widget/chained"), kept)
	equal(t, "whether the other was recreated", w.uid("widget/plain") != plain, true)
	equal(t, "holds once they leave git", holds(w.push(files{"a.yaml": deleted}).Outstanding),
		"widget/chained data, widget/direct data")
}

func TestCRDWhoseObjectsHaveOwnersIsHeld(t *testing.T) {
	w := newWorld(t)
	w.push(files{"crd.yaml": widgets(sized), "stay.yaml": stay})
	w.byHand(w.ownedBy(widget("db", ""), "configmap/stay"), "create")
	w.byHand(w.ownedBy(claim("data", ""), "widget/db"), "create")
	report := w.push(files{"crd.yaml": deleted})
	equal(t, "holds", holds(report.Outstanding), w.expand("customresourcedefinition/widgets.$NS.example.com data"))
	w.exist("widget/db", "pvc/data")
}

func TestCustomResourceIsHeldIfClaimsCannotBeListed(t *testing.T) {
	w := newWorld(t)
	w.push(files{"crd.yaml": widgets(sized), "a.yaml": widget("db", "")})
	listsClaims := func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") }
	w.proxy.Set(testbed.Only(listsClaims, testbed.Answer(http.StatusForbidden)))
	equal(t, "holds", holds(w.push(files{"a.yaml": deleted}).Outstanding), "widget/db unchecked")
	w.prune("--yes", "widget/db").exits(0).says("1 deleted")
}

func TestConfigStaysUntilNoPodUsesIt(t *testing.T) {
	w := newWorld(t)
	version := func(v, tag string) files {
		return files{"a.yaml": accountWithRights(v) + configMap(v, "1") + mounting("web", tag, v, v)}
	}
	w.push(version("v1", "1"), "--wait")
	w.commit(files{"a.yaml": accountWithRights("v1") + mounting("web", "2", "v1", "v1")})
	w.weir("diff", "--git-url", w.url, "--name", "default").exits(1).says("1 deletion held", "still used by")
	w.commit(version("v2", testbed.SlowImage))
	w.weir("diff", "--git-url", w.url, "--name", "default").exits(1).says("4 to delete")
	w.try().exits(0).says("4 deletions held", "still used by a pod of "+w.ns+":deployment/web")
	w.exist("configmap/v1", "serviceaccount/v1", "role/v1", "rolebinding/v1")

	waited := background(func() ran { return w.try("--wait") })
	w.releaseSlowPod()
	waited().exits(0).says("4 deleted")

	d := w.start()
	equal(t, "held by the daemon", d.push(version("v3", testbed.SlowImage)).Counts.Held, 4)
	w.releaseSlowPod()
	for _, id := range []string{"configmap/v2", "serviceaccount/v2", "role/v2", "rolebinding/v2"} {
		w.awaitGone(id)
	}
}

func TestConfigStaysForAUserOutsideGit(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": configMap("a", "1") + configMap("b", "1"), "stay.yaml": stay})
	nightly := "spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, " +
		"containers: [{name: main, image: 'app:1', envFrom: [{configMapRef: {name: b}}]}]}}}}}"
	w.byHand(consumer("theirs", "a")+manifest("batch/v1", "CronJob", "nightly", nightly), "create")
	equal(t, "holds", holds(w.push(files{"a.yaml": deleted}).Outstanding), "configmap/a needed, configmap/b needed")

	w.prune("--yes").exits(0).says("stays unless it is named")
	w.prune("--yes", "configmap/b").exits(0).says("1 deleted")
	w.kubectl("delete", "deployment/theirs")
	equal(t, "deletions once its user has gone", w.apply().Counts.Deleted, 1)
}

func TestEachStageOfAPruneWaitsForTheLast(t *testing.T) {
	w := newWorld(t)
	operator := accountWithRights("$NS-a:operator") + configMap("$NS-a:settings", "1") +
		mounting("$NS-a:operator", "1", "operator", "settings")
	resource := finalized(widget("w", ""))
	w.commit(files{"a.yaml": namespace("$NS-a") + widgets(sized) + operator + resource, "b.yaml": configMap("b", "1") + stay})
	d := w.start()
	d.weir("sync", "--wait").exits(0)

	equal(t, "counts", d.push(files{"a.yaml": deleted}).Counts, status.Counts{Deleted: 1, Held: 7, Unchanged: 2})
	d.weir("status").says("it waits for " + w.ns + ":widget/w to go, since the finalizer example.com/cleanup may need it")
	equal(t, "other work", d.push(files{"b.yaml": configMap("stay", "2")}).Counts,
		status.Counts{Configured: 1, Deleted: 1, Held: 7})
	d = d.restart(syscall.SIGTERM).awaitPass()
	equal(t, "held after a restart", d.sync().Counts.Held, 7)
	w.exist("$NS-a:deployment/operator", "$NS-a:serviceaccount/operator", "$NS-a:rolebinding/operator")

	w.finalize("widgets.$NS.example.com/w")
	w.awaitGone("namespace/$NS-a")
	w.awaitGone(widgetCRD)
}

func TestOneApplyFinishesAPruneInStages(t *testing.T) {
	w := newWorld(t)
	resource := finalized(configMap("$NS-a:resource", "1"))
	app := accountWithRights("$NS-a:web") + configMap("$NS-a:settings", "1") + mounting("$NS-a:web", "1", "web", "settings")
	w.push(files{"a.yaml": namespace("$NS-a") + app + resource, "stay.yaml": stay}, "--wait")
	w.commit(files{"a.yaml": deleted})
	applied := background(func() ran { return w.try() })
	eventually(t, "the account is held", func() bool {
		return strings.Contains(w.prune("--dry-run").text(), "example.com/cleanup may need it")
	})
	w.exist("$NS-a:serviceaccount/web")
	w.finalize("-n", "$NS-a", "configmap/resource")
	lacks(t, applied().exits(0).says("7 deleted").stdout, "deletions held")
}

func TestConfirmedDeletionsWaitTheirTurnToo(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": accountWithRights("a") + finalized(configMap("resource", "1")), "stay.yaml": stay})
	d := w.start("--prune=false")
	d.push(files{"a.yaml": deleted})
	d.weir("prune", "--yes").exits(0).says("1 deleted", "3 held")
	equal(t, "holds", holds(d.sync().Outstanding), "role/a confirmed, rolebinding/a confirmed, serviceaccount/a confirmed")
	d.weir("prune", "--yes").exits(0).says("stays unless it is named")
	d.weir("prune", "--yes", "role/a").exits(0).says("1 deleted")
	w.finalize("configmap/resource")
	w.awaitGone("serviceaccount/a")
}

func TestNamedNamespaceOutlivesAFinalizerInIt(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": namespace("$NS-a") + finalized(configMap("$NS-a:resource", "1")), "stay.yaml": stay})
	w.byHand(secret("$NS-a:theirs", "1"), "create", "-n", "$NS-a")
	w.push(files{"a.yaml": deleted}, "--prune=false")
	w.prune("--yes", "namespace/$NS-a", "configmap/resource").exits(1).says("1 deleted", "example.com/cleanup may need it")
	w.finalize("-n", "$NS-a", "configmap/resource")
	equal(t, "holds", holds(w.apply().Outstanding), w.expand("namespace/$NS-a data"))
}

func TestObjectThatMovesBetweenSourcesKeepsItsUID(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a/x.yaml": configMap("x", "1"), "a/old.yaml": configMap("old", "1"), "a/stay.yaml": stay,
		"b/b.yaml": configMap("b", "1"),
	})
	a, b := w.start("--name", "a", "--git-path", "a"), w.start("--name", "b", "--git-path", "b")
	uid := w.uid("configmap/x")
	awaitOwner := func(name string, former *running) {
		eventually(t, name+" has it", func() bool {
			return w.find("configmap/x").Text("metadata", "labels", "weir.dev/owner") == w.ns+"."+name
		})
		former.await("the old owner has let go", func(s status.Source) bool { return len(s.Held) == 0 })
		equal(t, "uid", w.uid("configmap/x"), uid)
		equal(t, "annotations", len(w.get("configmap/x").Map("metadata", "annotations")), 0)
	}

	// The old owner sees the commit first, and the file has a typo in its new place.
	report := a.push(files{"a/x.yaml": deleted, "a/old.yaml": deleted, "b/x.yaml": configMap("x", "2") + "kind: [broken"})
	equal(t, "holds", holds(report.Outstanding), "configmap/x moved")
	w.absent("configmap/old")
	b.push(files{"b/x.yaml": configMap("x", "2")})
	awaitOwner("b", a)

	// The new owner sees it first.
	w.commit(files{"b/x.yaml": deleted, "a/x.yaml": configMap("x", "3")})
	a.trySync()
	b.sync()
	awaitOwner("a", b)
	equal(t, "value", w.value("x"), "3")

	// A move that is reverted before the other has seen it leaves no mark.
	a.push(files{"a/x.yaml": deleted, "b/x.yaml": configMap("x", "3")})
	a.push(files{"b/x.yaml": deleted, "a/x.yaml": configMap("x", "3")})
	awaitOwner("a", a)
}
