package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const asDeployer = "serviceAccountName: deployer"

// asAppliedBy gives one of Flux's objects the labels of a Kustomization.
func asAppliedBy(namespace, name, manifest string) string {
	labels := "labels: {kustomize.toolkit.fluxcd.io/name: " + name +
		", kustomize.toolkit.fluxcd.io/namespace: " + namespace + ", "
	return strings.Replace(manifest, "labels: {", labels, 1)
}

func TestWeirsRightsAreLentOnlyToWhatThePlatformHasInGit(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	grab := func(name string) string { return configMap("$NS:"+name, "1") }
	commit := w.startWith(files{
		"root/apps.yaml": kustomization("$NS-a:vouched") + kustomization("$NS-a:team", asDeployer),
		"vouched/x.yaml": grab("vouched"), "by-hand/x.yaml": grab("by-hand"), "child/x.yaml": grab("child"),
		"greedy/x.yaml": grab("greedy"),
		"team/x.yaml":   configMap("$NS-a:own", "1") + kustomization("$NS-a:child"),
	}, kustomization("root", "targetNamespace:")+kustomization("$NS-a:greedy", asDeployer)+
		asAppliedBy("$NS", "root", kustomization("$NS-a:by-hand")))
	w.ready("$NS-a:vouched", commit)
	w.ready("$NS-a:team", commit)
	w.fails("$NS-a:by-hand", "AccessDenied", "--lend-rights-to=$NS-a")
	w.fails("$NS-a:child", "AccessDenied")
	w.fails("$NS-a:greedy", "ReconciliationFailed", "greedy/x.yaml:1", "system:serviceaccount:$NS-a:deployer")
	w.d.weir("doctor", "--app", "greedy").exits(1).says(w.ns + "-a:serviceaccount/deployer may not")
	w.declare(kustomization("$NS-a:alone", "path: by-hand"))
	w.awaitCondition("$NS-a:kustomization/alone", "Stalled", "True AccessDenied", "spec.serviceAccountName")
	w.kubectl("delete", "kustomization", "alone", "-n", "$NS-a")

	// With the parent out of the way, the one that it had goes on, even after a restart. No other spec does.
	w.flux("suspend", "kustomization", "root").exits(0)
	w.d.Stop(syscall.SIGTERM)
	w.byHand(asAppliedBy("$NS", "root", kustomization("$NS-a:team", "path: greedy")),
		"apply", "-n", "$NS-a", "--server-side", "--field-manager=kustomize-controller")
	w.launchFlux()
	w.ready("$NS-a:vouched", w.publish(files{"README": "x"}))
	w.fails("$NS-a:team", "AccessDenied")
	w.absent("configmap/by-hand", "configmap/child", "configmap/greedy")

	w.d.Stop(syscall.SIGTERM)
	w.launchFlux("--lend-rights-to", "$NS-a")
	w.awaitValue("by-hand", "1")
}

func TestALoanEndsWhenTheParentLosesItsRights(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	commit := w.startWith(files{
		"root/team.yaml": kustomization("$NS-a:team"), "team/child.yaml": kustomization("$NS-a:child"),
		"child/x.yaml": configMap("$NS:grabbed", "1"),
	}, kustomization("root", "targetNamespace:"))
	w.ready("$NS-a:child", commit)
	w.publish(files{"root/team.yaml": kustomization("$NS-a:team", asDeployer, "deletionPolicy: Orphan")})
	w.fails("$NS-a:child", "AccessDenied")

	// It does not begin again when that has gone.
	w.publish(files{"root/team.yaml": configMap("$NS:none", "1"), "child/x.yaml": configMap("$NS:grabbed", "2")})
	w.awaitGone("$NS-a:kustomization/team")
	w.d.Stop(syscall.SIGTERM)
	w.launchFlux()
	w.d.weir("sync", "--wait").exits(1).says("--lend-rights-to")
	equal(t, "the value", w.value("grabbed"), "1")
}

func TestFluxsLockdownIsTakenFromItsOwnFlags(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	controller := func(args string) string {
		return manifest("apps/v1", "Deployment", "kustomize-controller",
			workload("kustomize-controller", "1", "replicas: 1", "args: ["+args+"]"))
	}
	w.byHand(manifest("v1", "ServiceAccount", "kustomize-controller", "")+
		manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "$NS",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\n"+
				"subjects: [{kind: ServiceAccount, name: kustomize-controller, namespace: $NS}]"), "apply")
	own := "sourceRef: {kind: GitRepository, name: repo}"
	commit := w.startWith(files{
		"root/flux.yaml": controller("--log-level=info"), "across/x.yaml": configMap("$NS-a:across", "1"),
		"plain/x.yaml":              configMap("$NS-a:plain", "1"),
		"plain/kustomization.yaml":  "resources: [x.yaml]",
		"remote/kustomization.yaml": "resources: ['" + w.url + "//plain?ref=main']",
	}, kustomization("root", "serviceAccountName: kustomize-controller")+kustomization("$NS-a:across", asDeployer)+
		w.gitRepository("$NS-a:repo")+kustomization("$NS-a:plain", own)+
		kustomization("$NS-a:remote", own, asDeployer, "namePrefix: r-"))
	w.ready("$NS-a:across", commit)
	w.ready("$NS-a:remote", commit)
	w.fails("$NS-a:plain", "AccessDenied")
	w.ready("root", commit)
	equal(t, "the replicas of the controller that weir replaces", w.replicas("kustomize-controller"), 0)

	w.publish(files{
		"root/flux.yaml": controller("--no-cross-namespace-refs=true, --no-remote-bases, --default-service-account=deployer"),
	})
	w.fails("$NS-a:across", "AccessDenied", "cross-namespace references have been blocked")
	w.fails("$NS-a:remote", "BuildFailed", "remote/kustomization.yaml:1", "--no-remote-bases")
	w.ready("$NS-a:plain", "main@")
}

func TestATenantGetsNoOthersSecretKeyMirrorOrBuild(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	w.addTenant("b")
	w.addTenant("lent")
	seal := func(name string) (identity, sealed string) {
		identity, key := newAgeKey(t)
		return identity, encrypt(t, "s.yaml", secret(name, "hunter2"), "^stringData$", key)
	}
	tenantsKey, ofTenant := seal("of-tenant")
	weirsKey, ofWeir := seal("of-weir")
	w.env = append(w.env, "SOPS_AGE_KEY="+weirsKey)
	w.server.Set(testbed.RequirePassword("hunter2-git"))
	for _, name := range []string{"login", "$NS-a:login"} {
		w.byHand(manifest("v1", "Secret", name, "stringData: {username: git, password: hunter2-git}"), "apply",
			"-n", namespaceIn(name))
	}
	w.byHand(manifest("v1", "Secret", "keys", fmt.Sprintf("stringData: {a.agekey: %q}", tenantsKey))+
		manifest("v1", "Secret", "vars", "stringData: {TOKEN: hunter2}"), "apply", "-n", "$NS-a")
	w.byHand(manifest("v1", "Secret", "keys", "stringData: {note: none}"), "apply", "-n", "$NS-b")

	commit := w.commit(files{"sealed/s.yaml": ofTenant, "ambient/s.yaml": ofWeir, "vars/c.yaml": configMap("c", "${TOKEN}")})
	objects := w.gitRepository("repo", "secretRef: {name: login}") + kustomization("ambient", "decryption: {provider: sops}") +
		kustomization("$NS-lent:ambient", asDeployer, "targetNamespace: $NS-lent", "decryption: {provider: sops}")
	for _, tenant := range []string{"$NS-a", "$NS-b"} {
		in := "targetNamespace: " + tenant
		objects += w.gitRepository(tenant+":private", "secretRef: {name: login}") +
			w.gitRepository(tenant+":guessed", "ref: {commit: '"+commit+"'}") +
			kustomization(tenant+":sealed", asDeployer, in, "decryption: {provider: sops, secretRef: {name: keys}}") +
			kustomization(tenant+":ambient", asDeployer, in, "decryption: {provider: sops}") +
			kustomization(tenant+":vars", asDeployer, in, "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")
	}
	w.declare(objects + kustomization("$NS-b:peek", asDeployer, "path: vars", "targetNamespace: $NS-b", "timeout: 30s",
		"healthChecks: [{apiVersion: v1, kind: Secret, name: vars, namespace: $NS-a}]",
		"healthCheckExprs: [{apiVersion: v1, kind: Secret, current: \"data.TOKEN.startsWith('a')\"}]"))
	w.launchFlux("--lend-rights-to", "$NS-lent")

	for _, name := range []string{"ambient", "$NS-lent:ambient", "$NS-a:sealed", "$NS-a:vars"} {
		w.ready(name, commit)
	}
	w.stores("$NS-a:gitrepository/private", "main@sha1:"+commit)
	w.fails("$NS-b:sealed", "BuildFailed", "sealed/s.yaml")
	w.fails("$NS-b:vars", "BuildFailed", "Secret/$NS-b/vars")
	w.awaitCondition("$NS-b:gitrepository/private", "Ready", "False AuthenticationFailed")
	for _, tenant := range []string{"$NS-a", "$NS-b"} {
		w.fails(tenant+":ambient", "BuildFailed", "ambient/s.yaml")
		w.awaitCondition(tenant+":gitrepository/guessed", "Ready", "False AuthenticationFailed")
	}
	w.awaitCondition("$NS-b:kustomization/peek", "Healthy", "Unknown")
	w.absent("$NS-b:secret/of-tenant", "$NS-a:secret/of-weir", "$NS-b:secret/of-weir")
	lacks(t, w.kubectl("get", "-n", "$NS-b", "kustomizations,gitrepositories,configmaps,secrets,events", "-o", "yaml")+
		w.d.Log(), "hunter2", "aHVudGVy")
}

func namespaceIn(name string) string {
	if namespace, _, scoped := strings.Cut(name, ":"); scoped {
		return namespace
	}
	return "$NS"
}

func TestATenantsHungRepoBrokenBuildOrHugeAppDelaysNoOneElse(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	hung := w.hungServer()

	// The requests for one app never end, and the build of another lasts for minutes.
	var stuck atomic.Int32
	w.proxy.Set(testbed.Only(func(r testbed.Request) bool { return strings.Contains(r.URL.Path, "/configmaps/stuck") },
		func(out http.ResponseWriter, r *http.Request, next http.Handler) {
			stuck.Add(1)
			testbed.Hang(out, r, next)
		}))
	ofTenant := func(name, path string) string {
		return kustomization("$NS-a:"+name, asDeployer, "path: "+path, "targetNamespace: $NS-a",
			"sourceRef: {kind: GitRepository, name: own}")
	}
	w.ready("good", w.startWith(files{
		"good/x.yaml": configMap("good", "1") + configMap("old", "1"), "broken/x.yaml": "kind: [",
		"huge/x.yaml": configMaps("huge", 10_000, "1"), "stuck/x.yaml": configMaps("stuck", 100, "1"),
		"bases/kustomization.yaml": "resources: ['" + hung.URL + "//good?ref=main']",
	}, kustomization("good")+w.gitRepository("$NS-a:own")+ofTenant("broken", "broken")+ofTenant("stuck", "stuck")))
	w.fails("$NS-a:broken", "BuildFailed")
	eventually(t, "its requests hang", func() bool { return stuck.Load() > 0 })

	objects := ofTenant("huge", "huge")
	for i := range 40 {
		objects += sourceAt("GitRepository", fmt.Sprint("$NS-a:hung-", i), fmt.Sprint(hung.URL, "/", i), "timeout: 60m")
	}
	for i := range 12 {
		objects += ofTenant(fmt.Sprint("bases-", i), "bases")
	}
	w.declare(objects)
	w.d.await("the tenant's apps have started", func(s status.Source) bool { return len(s.Sources) == 42 && len(s.Apps) == 16 })

	w.ready("good", w.publish(files{"good/x.yaml": configMap("good", "2")}))
	w.awaitGone("configmap/old")
	w.edit("good", "by hand")
	w.awaitValue("good", "2")
	w.d.weir("status", "--app", "huge").exits(0).says("nothing yet")
}

func TestARemoteClusterThatIsDownStopsOnlyItsOwnApps(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	remote := startCluster(t)
	kubeconfig := w.read(remote.Kubeconfig())
	there := func(args ...string) ran {
		return w.tool("kubectl", append([]string{"--kubeconfig", remote.Kubeconfig(), "-n", "default"}, args...)...)
	}
	isThere := func(value string) {
		t.Helper()
		eventually(t, "the remote value is "+value, func() bool {
			return there("get", "configmap", "far", "-o", "jsonpath={.data.key}").stdout == value
		})
	}
	inTenant := func(name, value string) {
		w.byHand(manifest("v1", "Secret", name, fmt.Sprintf("stringData: {value: %q}", value)), "apply", "-n", "$NS-a")
	}
	inTenant("spoke", kubeconfig)
	marker := filepath.Join(w.dir, "ran")
	inTenant("exec", strings.Replace(kubeconfig, "token: ",
		"exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: touch, args: ["+marker+"]}\n    username: ", 1))
	inTenant("file", strings.Replace(kubeconfig, "token: ", "tokenFile: ", 1))
	to := func(name, secret string, more ...string) string {
		return kustomization("$NS-a:"+name,
			append(more, "path: far", "targetNamespace: default", "kubeConfig: {secretRef: {name: "+secret+"}}")...)
	}

	commit := w.startWith(files{"far/x.yaml": configMap("far", "1"), "near/x.yaml": configMap("near", "1")},
		kustomization("near")+to("far", "spoke")+to("exec", "exec")+to("file", "file")+
			to("limited", "spoke", asDeployer, "namePrefix: x-"))
	w.ready("$NS-a:far", commit)
	w.absent("default:configmap/far")
	w.fails("$NS-a:exec", "ReconciliationFailed", "--insecure-kubeconfig-exec")
	w.fails("$NS-a:file", "ReconciliationFailed", "names a file")
	w.fails("$NS-a:limited", "ReconciliationFailed", "system:serviceaccount:$NS-a:deployer")
	_, err := os.Stat(marker)
	equal(t, "the program has not run", os.IsNotExist(err), true)
	there("delete", "configmap", "far").exits(0)
	isThere("1")

	remote.KillAPIServer()
	commit = w.publish(files{"far/x.yaml": configMap("far", "2"), "near/x.yaml": configMap("near", "2")})
	w.ready("near", commit)
	w.fails("$NS-a:far", "ReconciliationFailed", remote.Admin.Server)
	check(t, remote.StartAPIServer(t.Context()))
	w.ready("$NS-a:far", commit)
	isThere("2")

	// A kubeconfig that is pointed at another cluster deploys nothing there.
	inTenant("spoke", w.read(cluster.Kubeconfig()))
	w.flux("reconcile", "kustomization", "far", "-n", "$NS-a", "--timeout", "1s")
	w.fails("$NS-a:far", "ReconciliationFailed", "the ledger was written for another cluster")
	w.absent("default:configmap/far")
	inTenant("spoke", kubeconfig)
	w.d.weir("sync", "--app", "far").exits(0)
}
