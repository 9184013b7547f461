package e2e

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fluxController is a Deployment of Flux's, as a bootstrap directory has it.
func fluxController(name string) string {
	return manifest("apps/v1", "Deployment", name,
		workload(name, "1", "replicas: 1", "args: [--watch-label-selector=world=$NS, --no-remote-bases]"))
}

// leaveAsFlux applies objects as Flux's Kustomization of a name would have, and gives that their inventory.
func (w *fluxWorld) leaveAsFlux(name, manifests, revision string, ids ...string) {
	w.t.Helper()
	labels := "labels: {kustomize.toolkit.fluxcd.io/name: " + name + ", kustomize.toolkit.fluxcd.io/namespace: $NS"
	for one := range strings.SplitSeq(strings.TrimSuffix(manifests, "---\n"), "---\n") {
		labelled := strings.Replace(one, "labels: {world", labels+", world", 1)
		if labelled == one {
			labelled = withMetadata(one, labels+"}")
		}
		w.byHand(labelled, "apply", "--server-side", "--field-manager=kustomize-controller")
	}
	var entries []string
	for _, id := range ids {
		entries = append(entries, `{"id": "`+id+`", "v": "v1"}`)
	}
	w.kubectl("patch", "kustomization", name, "--subresource=status", "--type=merge", "-p",
		`{"status": {"lastAppliedRevision": "`+revision+`", "inventory": {"entries": [`+strings.Join(entries, ", ")+`]}}}`)
}

// holdLease renews one of Flux's Leases for as long as its controller has replicas, as the controller would.
func (w *fluxWorld) holdLease(controller string) (released func() bool) {
	lease := func(holder string) string {
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte("world="+w.ns))) // Of its label selector.
		return manifest("coordination.k8s.io/v1", "Lease", controller+"-leader-election-"+hash[:8],
			"spec: {holderIdentity: '"+holder+"', leaseDurationSeconds: 3600, renewTime: '"+
				time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")+"'}")
	}
	w.byHand(lease(controller+"-abc"), "apply")
	return func() bool {
		if w.replicas(controller) > 0 {
			return false
		}
		w.byHand(lease(""), "apply")
		return true
	}
}

// It is serial, since an install looks for a Flux in every namespace.
func TestWeirTakesOverFromFluxAndHandsBack(t *testing.T) {
	w := inFluxWorld(newSerialWorld(t))
	bootstrap := w.gitRepository("repo") + kustomization("root", "targetNamespace:") + kustomization("shop") +
		strings.ReplaceAll(fluxController("$NS:kustomize-controller")+fluxController("$NS:source-controller"),
			"app: $NS:", "app: ")
	shop := configMap("settings", "1") + deployment("web", "1", "") + claim("disk", "")
	commit := w.commit(files{"root/flux.yaml": bootstrap + namespace("$NS"), "shop/all.yaml": shop})
	w.leaveAsFlux("root", bootstrap+namespace("$NS"), commit, "_$NS__Namespace",
		"$NS_root_kustomize.toolkit.fluxcd.io_Kustomization")
	w.leaveAsFlux("shop", shop+configMap("left-git", "1"), commit, "$NS_settings__ConfigMap", "$NS_web_apps_Deployment",
		"$NS_left-git__ConfigMap")
	w.kubectl("label", "configmap", "settings", "added=by-hand")
	kustomizeStopped, sourceStopped := w.holdLease("kustomize-controller"), w.holdLease("source-controller")
	identities := func() string {
		return w.kubectl("get", "deployment/web", "configmap/settings", "pvc/disk", "kustomization/shop", "gitrepository/repo",
			"-o", "jsonpath={range .items[*]}{.metadata.uid} {.metadata.generation} {end}")
	}
	before := identities()

	install := []string{"install", "--flux-v2", "-n", "$NS", "--image", "weir:1"}
	w.weir("install", "--flux-v2", "--dry-run").exits(1).says("-n " + w.ns)
	w.wroteNothing(func() {
		listing := w.weir(append(install, "--dry-run")...).exits(0).
			says("kustomize-controller, source-controller", "--no-remote-bases", "configmap/left-git deleted",
				"-    added: by-hand", "+  replicas: 0", "3 to change, 1 to delete")
		lacks(t, listing.text(), "deployment/web")
		w.proxy.Take()
	})
	w.weir(append(install, "--apply")...).exits(1).says("nothing was changed")
	w.absent("deployment/weir")

	// Flux is stopped only once the daemon is up, and that does nothing until it has Flux's Leases.
	installed := background(func() ran { return w.weir(append(install, "--apply", "--yes")...) })
	w.awaitExists("deployment/weir")
	contains(t, w.kubectl("get", "deployment", "weir", "-o", "yaml"), "--flux-v2", "--no-remote-bases=true")
	equal(t, "Flux's replicas", w.replicas("kustomize-controller"), 1)
	w.launchFlux().awaitProblem("kustomize-controller-abc holds the Lease")
	w.exist("configmap/left-git")
	eventually(t, "Flux is stopped", kustomizeStopped)
	eventually(t, "its source-controller is stopped", sourceStopped)
	installed().exits(0).says("weir uninstall -n " + w.ns)
	w.ready("root", commit)
	w.ready("shop", commit)
	w.absent("configmap/left-git")
	equal(t, "the UIDs and generations", identities(), before)
	equal(t, "Flux's replicas", w.replicas("kustomize-controller")+w.replicas("source-controller"), 0)

	// The namespace that weir stands on is never pruned, and no held object is left for Flux to prune.
	w.publish(files{"root/flux.yaml": bootstrap, "shop/all.yaml": configMap("settings", "1") + deployment("web", "1", "")})
	w.awaitCondition("kustomization/shop", "DeletionsHeld", "persistentvolumeclaim/disk")
	w.awaitCondition("kustomization/root", "DeletionsHeld", "namespace/"+w.ns)
	w.awaitCondition("gitrepository/repo", "Ready", "True")

	lacks(t, w.d.Log(), "deploys nothing")

	// Another daemon only waits, and has nothing to hand back.
	first := w.d
	w.d = nil
	w.launchFlux("--name", "second").awaitProblem("holds the Lease")
	w.d.Stop(syscall.SIGTERM)
	lacks(t, w.weir("uninstall", "-n", "$NS", "--name", "second", "--yes").exits(0).text(), "Flux")
	equal(t, "Flux's replicas", w.replicas("kustomize-controller"), 0)

	first.weir("suspend", "-m", "a freeze").exits(0)
	first.Stop(syscall.SIGTERM)
	w.weir("uninstall", "-n", "$NS", "--yes").exits(0).
		says("Flux's controllers are started again", "Flux will not obey that", "persistentvolumeclaim/disk")
	equal(t, "the URL that nothing serves now", w.get("gitrepository/repo").Text("status", "artifact", "url"), "")
	equal(t, "Flux's replicas", w.replicas("kustomize-controller")+w.replicas("source-controller"), 2)
	equal(t, "the inventory", w.inventory("shop"), "settings__ConfigMap web_apps_Deployment")
	equal(t, "the UIDs and generations", identities(), before)
	w.absent("deployment/weir")
	lacks(t, w.kubectl("get", "secrets,leases,networkpolicies"), "weir", "leader-election")
	w.kubectl("delete", "deployment", "kustomize-controller")
}

func TestAnUninstallLeavesTheFinalizersOfWhatItDidNotRun(t *testing.T) {
	w := newFluxWorld(t)
	others := strings.Replace(kustomization("others"), "labels: {world: $NS}", "finalizers: [finalizers.fluxcd.io]", 1)
	w.ready("own", w.startWith(files{"own/x.yaml": configMap("a", "1")}, kustomization("own")+others))
	w.d.Stop(syscall.SIGTERM)
	w.weir("uninstall", "-n", "$NS", "--yes").exits(0)
	equal(t, "the finalizers", w.kubectl("get", "kustomizations",
		"-o", "jsonpath={range .items[*]}{.metadata.name}:{.metadata.finalizers[*]};{end}"),
		"others:finalizers.fluxcd.io;own:;")
}

func TestTheOperatorStaysPausedThoughGitEnablesIt(t *testing.T) {
	w := newFluxWorld(t)
	w.byHand(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: fluxinstances.fluxcd.controlplane.io},
		spec: {group: fluxcd.controlplane.io, scope: Namespaced, names: {kind: FluxInstance, plural: fluxinstances}, versions: [
		{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, "apply")
	const mark = "fluxcd.controlplane.io/reconcile"
	instance := func(version string) files {
		return files{
			"root/flux.yaml": manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux",
				"  annotations: {"+mark+": enabled}\nspec: {version: '"+version+"'}"),
		}
	}
	w.ready("root", w.startWith(instance("1"), kustomization("root")))
	equal(t, "the mark", w.get("fluxinstance/flux").Text("metadata", "annotations", mark), "enabled")
	w.kubectl("annotate", "--overwrite", "--field-manager=weir", "fluxinstance/flux", mark+"=disabled")
	w.ready("root", w.publish(instance("2")))
	equal(t, "the mark", w.get("fluxinstance/flux").Text("metadata", "annotations", mark), "disabled")
}

func TestWeirStartsFromNothingAndWarnsWhileNothingRunsFluxsObjects(t *testing.T) {
	w := newFluxWorld(t)
	bare := startCluster(t)
	w.kubeconfig = bare.Kubeconfig()
	kubectl := func(args ...string) string {
		return w.tool("kubectl", append([]string{"--kubeconfig", w.kubeconfig}, args...)...).exits(0).stdout
	}

	w.weir("install", "--flux-v2", "--image", "weir:1").exits(0).
		says("kind: NetworkPolicy", "namespace: \"flux-system\"", "WEIR_POD_IP")
	w.weir("install", "--flux-v2", "--image", "weir:1", "--apply").exits(0).
		says("namespace/flux-system created", "flux-system:deployment/weir created")
	w.launchFlux("--state-namespace", "flux-system", "--watch-label-selector", "")
	w.d.weir("sync").exits(0)
	contains(t, kubectl("get", "crds"), "kustomizations.kustomize", "gitrepositories.source", "artifactgenerators.source")

	w.commit(files{"app/x.yaml": configMap("default:a", "1")})
	w.flux("--kubeconfig", w.kubeconfig, "-n", "flux-system", "create", "source", "git", "repo", "--url", w.url,
		"--branch", "main").exits(0)
	w.flux("--kubeconfig", w.kubeconfig, "-n", "flux-system", "create", "kustomization", "app", "--source", "repo",
		"--path", "app", "--prune").exits(0)
	contains(t, kubectl("get", "configmap", "a", "-o", "yaml"), "key: \"1\"")

	// With no Flux to hand back to, nothing is left that could not be deleted.
	w.d.Stop(syscall.SIGTERM)
	w.weir("uninstall", "-n", "flux-system", "--yes").exits(0).says("The cluster has no Flux")
	kubectl("delete", "kustomization", "app", "-n", "flux-system")
	kubectl("get", "configmap", "a")

	w.commit(files{"cluster/app.yaml": kustomization("default:app")})
	w.weir("apply", "cluster").exits(0).says("cluster/app.yaml:1", "deploys nothing", "weir run --flux-v2")
}

func TestOneCommitLocksFluxDownAndItsRevertLiftsThat(t *testing.T) {
	w := newFluxWorld(t)
	w.kubectl("create", "serviceaccount", "kustomize-controller")
	w.kubectl("create", "rolebinding", "flux", "--clusterrole=cluster-admin", "--serviceaccount=$NS:kustomize-controller")
	bootstrap := func(flag, account string) files {
		controller := strings.Replace(fluxController("kustomize-controller"), "--no-remote-bases", flag, 1)
		return files{"root/flux.yaml": controller, "root/sync.yaml": kustomization("root", account)}
	}
	open := bootstrap("--no-remote-bases", "prune: true")
	w.startWith(open, kustomization("root"))
	starts := func() int { return strings.Count(w.d.Log(), "standing in for Flux v2") }
	for i, next := range []files{
		bootstrap("--default-service-account=nobody", "serviceAccountName: kustomize-controller"), open,
	} {
		eventually(t, "it has the flags", func() bool { return starts() == i+2 })
		w.ready("root", "")
		w.publish(next)
		eventually(t, "it has the new flags", func() bool { return starts() == i+3 })
		w.publish(files{"root/more.yaml": configMap("more", strconv.Itoa(i))})
		w.awaitValue("more", strconv.Itoa(i))
	}
}
