package e2e

import "testing"

func TestDoubtfulDeletionsOfAKustomizationAreHeld(t *testing.T) {
	w := newFluxWorld(t)
	w.ready("app", w.startWith(files{
		"app/all.yaml": configMap("a", "1"), "app/README": "x", "data/all.yaml": configMap("b", "1") + claim("disk", ""),
		"unpruned/all.yaml": configMap("c", "1") + configMap("d", "1"), "orphaning/all.yaml": configMap("e", "1"),
		"waiting/all.yaml": withMetadata(configMap("f", "1"), "finalizers: [example.com/slow]"),
	}, kustomization("app")+kustomization("data")+kustomization("unpruned", "prune: false")+
		kustomization("orphaning", "deletionPolicy: Orphan")+
		kustomization("waiting", "prune: false", "deletionPolicy: WaitForTermination")))
	w.allReady(5)

	emptied := w.publish(files{"app/all.yaml": deleted, "unpruned/all.yaml": configMap("c", "1")})
	w.ready("app", emptied)
	w.awaitCondition("kustomization/app", "DeletionsHeld", "True", "configmap/a: the render was empty")
	equal(t, "the inventory", w.inventory("app"), "a__ConfigMap")
	w.ready("unpruned", emptied)
	equal(t, "the inventory with no pruning", w.inventory("unpruned"), "c__ConfigMap")
	w.d.weir("prune", "--yes").exits(0).says("[" + w.ns + "/app] the render was empty")
	w.absent("configmap/a")
	eventually(t, "the condition has gone", func() bool { return conditionOf(w.get("kustomization/app"), "DeletionsHeld") == "" })

	w.kubectl("delete", "gitrepository", "repo")
	w.kubectl("delete", "kustomizations", "--all", "--wait=false")
	w.awaitGone("configmap/b")
	for _, name := range []string{"app", "unpruned", "orphaning"} {
		w.awaitGone("kustomization/" + name)
	}
	w.awaitCondition("kustomization/data", "DeletionsHeld", "persistentvolumeclaim/disk")
	w.exist("pvc/disk", "configmap/c", "configmap/d", "configmap/e")
	w.d.weir("prune", "--yes", w.ns+":persistentvolumeclaim/disk").exits(0)
	w.awaitGone("kustomization/data")

	w.awaitTerminating("configmap/f")
	w.awaitCondition("kustomization/waiting", "Ready", "Deleting its objects")
	w.finalize("configmap/f")
	w.awaitGone("kustomization/waiting")
	lacks(t, w.kubectl("get", "secrets"), "weir.ks.")
}

func TestAnObjectThatMovesBetweenKustomizationsKeepsItsUID(t *testing.T) {
	w := newFluxWorld(t)
	moving := configMap("moving", "1") + claim("disk", "")
	w.startWith(files{
		"root/apps.yaml": kustomization("a") + kustomization("b", "dependsOn: [{name: a}]"),
		"a/own.yaml":     configMap("a", "1"), "a/moving.yaml": moving, "b/own.yaml": configMap("b", "1"),
	}, kustomization("root"))
	w.allReady(3)
	uids := w.uid("configmap/moving") + w.uid("pvc/disk")
	isIn := func(name, commit string) {
		t.Helper()
		w.ready(name, commit)
		// An app is ready while it shares an object with the one that is about to let that go.
		eventually(t, "the owner is "+name, func() bool {
			return w.get("configmap/moving").Text("metadata", "labels", "kustomize.toolkit.fluxcd.io/name") == name
		})
		w.awaitHolds("")
		equal(t, "the UIDs", w.uid("configmap/moving")+w.uid("pvc/disk"), uids)
	}

	// To one that waits for its old owner, to one that the same commit adds, and with a rename.
	isIn("b", w.publish(files{"a/moving.yaml": deleted, "b/moving.yaml": moving}))
	eventually(t, "it has left the old inventory", func() bool { return w.inventory("a") == "a__ConfigMap" })
	isIn("c", w.publish(files{"b/moving.yaml": deleted, "c/moving.yaml": moving, "root/new.yaml": kustomization("c")}))
	isIn("d", w.publish(files{"root/new.yaml": kustomization("d", "path: c")}))
	w.awaitGone("kustomization/c")

	// Of two that want it, the first keeps it.
	w.publish(files{"a/moving.yaml": configMap("moving", "2")})
	w.fails("a", "ReconciliationFailed", "a/moving.yaml:1", "belongs to Kustomization $NS/d")
	equal(t, "the value", w.value("moving"), "1")

	// It is not deleted while the files that it has moved to are broken.
	w.publish(files{"a/broken.yaml": "kind: ["})
	w.fails("a", "BuildFailed")
	w.ready("d", w.publish(files{"c/moving.yaml": claim("disk", "")}))
	w.awaitHolds("configmap/moving render-failed")
	isIn("a", w.publish(files{"a/broken.yaml": deleted}))
}

func TestAnObjectThatItsNewKustomizationOnlyCreatesMovesToo(t *testing.T) {
	w := newFluxWorld(t)
	w.startWith(files{
		"root/app.yaml": kustomization("old", "path: app"),
		"app/x.yaml":    withMetadata(configMap("seed", "1"), "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}"),
	}, kustomization("root"))
	w.allReady(2)
	uid := w.uid("configmap/seed")
	w.ready("new", w.publish(files{"root/app.yaml": kustomization("new", "path: app")}))
	w.awaitGone("kustomization/old")
	equal(t, "the UID", w.uid("configmap/seed"), uid)
}

func TestAPinnedKustomizationCanBeDeleted(t *testing.T) {
	w := newFluxWorld(t)
	commit := w.startWith(files{"app/x.yaml": configMap("a", "1")}, kustomization("app"))
	w.ready("app", commit)
	w.d.weir("pin", commit).exits(0)
	w.kubectl("delete", "kustomization", "app", "--wait=false")
	w.awaitGone("kustomization/app")
	w.absent("configmap/a")
}

func TestAKustomizationWhoseAccountHasGoneDeletesNothing(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	w.ready("$NS-a:app", w.startWith(files{"app/x.yaml": configMap("$NS-a:a", "1")}, kustomization("$NS-a:app", asDeployer)))
	w.kubectl("delete", "-n", "$NS-a", "serviceaccount/deployer", "kustomization/app", "--wait=false")
	w.awaitGone("$NS-a:kustomization/app")
	w.exist("$NS-a:configmap/a")
}

func TestAParentThatIsStuckHoldsOnlyTheDeletionsOfItsOwnRepoAndSaysSo(t *testing.T) {
	w := newFluxWorld(t)
	both := func(name string) string { return configMap(name, "1") + configMap(name+"-old", "1") }
	w.commit(files{"near/x.yaml": both("near"), "far/x.yaml": both("far"), "root/child.yaml": kustomization("child")})
	w.git("push", "origin", "HEAD:other")
	w.startWith(files{"README": "x"}, kustomization("root", "dependsOn: [{name: absent}]")+kustomization("near")+
		w.gitRepository("other", "ref: {branch: other}")+kustomization("far", "sourceRef: {kind: GitRepository, name: other}"))
	w.fails("root", "DependencyNotReady")
	w.awaitValue("near-old", "1")
	w.awaitValue("far-old", "1")

	w.commit(files{"near/x.yaml": configMap("near", "1"), "far/x.yaml": configMap("far", "1")})
	w.git("push", "origin", "HEAD:other")
	w.publish(files{"README": "y"})
	w.awaitGone("configmap/far-old")
	w.awaitCondition("kustomization/near", "DeletionsHeld", "configmap/near-old", "Kustomization $NS/root has not applied")
	w.declare(kustomization("root"))
	w.awaitGone("configmap/near-old")
}

func TestATenantCannotPassForThePlatformToKeepAnObject(t *testing.T) {
	w := newFluxWorld(t)
	w.addTenant("a")
	hung := w.hungServer()
	commit := w.startWith(files{
		"team/x.yaml": configMap("$NS-a:wanted", "team"), "app/x.yaml": configMap("a", "1") + configMap("old", "1"),
	}, kustomization("$NS-a:team", asDeployer)+kustomization("app"))
	w.ready("$NS-a:team", commit)
	w.ready("app", commit)

	// One has no account and is suspended. The other has none, and names a parent that never builds.
	ofHung := "sourceRef: {kind: GitRepository, name: hung}"
	w.declare(kustomization("$NS-a:team", "suspend: true") + sourceAt("GitRepository", "$NS-a:hung", hung.URL, "timeout: 60m") +
		kustomization("$NS-a:parent", asDeployer, ofHung) + asAppliedBy("$NS-a", "parent", kustomization("$NS-a:child", ofHung)) +
		kustomization("platform", "targetNamespace:"))
	w.fails("$NS-a:child", "AccessDenied")
	w.ready("platform", w.publish(files{
		"platform/x.yaml": configMap("$NS-a:wanted", "platform"), "app/x.yaml": configMap("a", "1"),
	}))
	w.awaitGone("configmap/old")
}
