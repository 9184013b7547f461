package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// asFlux starts a daemon in v1 mode.
func (w *world) asFlux(args ...string) *running {
	w.t.Helper()
	return w.start(append([]string{"--flux-v1", "--git-branch=main"}, args...)...)
}

// mark is the one that a Flux of the world's repo gives to "kind/name".
func (w *world) mark(id string) string {
	kind, name, _ := strings.Cut(id, "/")
	return fluxv1.Repo{URL: w.url, Branch: "main"}.Migration(nil).Mark(object.ID{
		GroupKind: object.GroupKind{Kind: kind}, Namespace: w.ns, Name: name,
	})
}

// byFlux leaves an object as fluxd 1.25 does: applied by kubectl on the client's side, with a mark and a checksum.
func (w *world) byFlux(id, manifest string) {
	w.t.Helper()
	w.markedByFlux(w.mark(id), manifest)
}

func (w *world) markedByFlux(mark, manifest string) {
	w.t.Helper()
	if !strings.Contains(manifest, "\n  annotations:\n") {
		manifest = strings.Replace(manifest, "\nmetadata:\n", "\nmetadata:\n  annotations:\n", 1)
	}
	w.byHand(strings.Replace(manifest, "\n  annotations:\n",
		"\n  labels: {fluxcd.io/sync-gc-mark: "+mark+
			"}\n  annotations:\n    fluxcd.io/sync-checksum: df63c51d235a2c8411de40e92225ba83809aba4d\n", 1), "apply")
}

// tagged is the commit that a tag of the server's repo is at, or "".
func (w *world) tagged(tag string) string {
	// Git fails if there is no such tag.
	out, _ := exec.Command("git", "-C", w.repo.Bare, "rev-parse", "-q", "--verify", tag+"^{commit}").Output()
	return strings.TrimSpace(string(out))
}

func (w *world) awaitTag(tag, commit string) {
	w.t.Helper()
	eventually(w.t, "the tag "+tag+" is at "+commit, func() bool { return w.tagged(tag) == commit })
}

func TestWhatFluxAppliedIsTakenOverAndHandedBack(t *testing.T) {
	w := newWorld(t)
	two := manifest("v1", "ConfigMap", "two", `data: {key: "1", extra: "1"}`)
	w.byFlux("deployment/web", deployment("web", "1", "minReadySeconds: 0\n  revisionHistoryLimit: 3"))
	w.byFlux("configmap/two", two)
	w.byFlux("configmap/left", configMap("left", "1"))
	w.byFlux("configmap/kept", configMap("kept", "1", "fluxcd.io/ignore: sync_only"))
	w.byFlux("configmap/ignored", configMap("ignored", "1", `flux.weave.works/ignore: "true"`))
	w.byFlux("endpoints/unseen", manifest("v1", "Endpoints", "unseen", ""))
	w.markedByFlux(w.mark("configmap/left"), configMap("copied", "1"))
	w.markedByFlux("sha256.of-another-flux", configMap("other", "1"))
	w.kubectl("rollout", "status", "deployment/web")
	pods := func() string { return w.kubectl("get", "pods,deployments,replicasets", "-o", "jsonpath={..uid}") }
	before := pods()
	commit := w.commit(files{
		"web.yaml": deployment("web", "1", "revisionHistoryLimit: 3"), "two.yaml": two, "new.yaml": configMap("new", "1"),
	})

	preview := w.weir("diff", "--flux-v1", "--name=flux", "--git-url", w.url, "--git-branch=main", "--sync-garbage-collection")
	lacks(t, preview.exits(1).says("configmap/left", "configmap/new").text(), "no ledger")
	w.proxy.Take()
	d := w.asFlux()
	d.awaitApplied(commit)
	for _, request := range w.proxy.Take() {
		if query := request.URL.Query(); query.Get("labelSelector") == fluxv1.MarkLabel && query.Get("limit") == "" {
			t.Errorf("the search is not paged: %s", request)
		}
	}
	w.absent("configmap/left")
	w.exist("configmap/kept", "configmap/ignored", "configmap/copied", "configmap/other", "endpoints/unseen")
	equal(t, "pods", pods(), before)
	w.awaitTag("flux-sync", commit)
	for _, id := range []string{"deployment/web", "configmap/two", "configmap/new"} {
		equal(t, "mark of "+id, w.get(id).Text("metadata", "labels", fluxv1.MarkLabel), w.mark(id))
	}

	d.push(files{"two.yaml": configMap("two", "1")})
	equal(t, "a field that left git", w.get("configmap/two").Text("data", "extra"), "")

	d = d.restart(syscall.SIGTERM)
	w.proxy.Take()
	d.awaitPass().sync()
	lacks(t, fmt.Sprint(w.proxy.Take()), "sync-gc-mark")

	// Flux has it back for a time, and makes an object that leaves git before weir returns.
	d.Stop(syscall.SIGTERM)
	w.byFlux("configmap/two", two)
	w.byFlux("configmap/meanwhile", configMap("meanwhile", "1"))
	d = w.launch(d.Address, d.args...)
	w.awaitGone("configmap/meanwhile")
	equal(t, "a field that Flux applied", w.get("configmap/two").Text("data", "extra"), "")
	d.await("nothing is amiss", func(s status.Source) bool {
		return s.Leading && len(s.Drift) == 0 && holds(s.Outstanding) == "configmap/ignored ignored"
	})
	equal(t, "pods", pods(), before)
}

func TestTakeOverPrunesOnlyIfFluxWouldAndUnderTheGuards(t *testing.T) {
	w := newWorld(t)
	w.byFlux("configmap/left", configMap("left", "1"))
	w.byFlux("persistentvolumeclaim/data", claim("data", ""))
	w.commit(files{"a.yaml": configMap("a", "1")})

	d := w.asFlux("--sync-garbage-collection-dry")
	d.weir("status").says("configmap/left")
	w.exist("configmap/left")
	d.Stop(syscall.SIGTERM)

	d = w.asFlux("--k8s-unsafe-exclude-resource=v1/Secret")
	w.awaitGone("configmap/left")
	d.weir("status").says("persistentvolumeclaim/data")
	w.exist("pvc/data")
	d.push(files{"s.yaml": secret("s", "1")})
	d.push(files{"s.yaml": deleted})
	w.exist("secret/s")
}

func TestWhatAnotherFluxHasTakenIsLeftToIt(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1"), "moved.yaml": configMap("moved", "1")})
	d := w.asFlux()
	w.markedByFlux("sha256.of-another-flux", configMap("moved", "2"))
	d.awaitProblem("adopted by another Flux v1")
	d.push(files{"moved.yaml": deleted})
	equal(t, "value", w.value("moved"), "2")
}

func TestAnInheritedObjectThatDoesNotApplyStays(t *testing.T) {
	w := newWorld(t)
	const env = "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: A, value: '$(A)b'}]"
	twice := manifest("apps/v1", "Deployment", "web", workload("web", "1", "", env))
	w.byFlux("deployment/web", twice)
	w.commit(files{"web.yaml": twice})
	d := w.asFlux("--docker-config", "absent.json")
	lacks(t, d.weir("status").says("duplicate entries", "only once").text()+d.Log(), "drift")
	w.exist("deployment/web")
}

func TestTakeOverSurvivesABrokenGroup(t *testing.T) {
	w := newWorld(t)
	w.byHand(widgets(sized), "create")
	w.kubectl("wait", "--for=condition=Established", widgetCRD)
	w.byFlux("widget/left", widget("left", "size: 1"))
	w.byFlux("configmap/left", configMap("left", "1"))
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.breakGroup(w.ns + ".example.com")

	d := w.asFlux("--sync-interval=2s")
	w.awaitGone("configmap/left")
	w.exist("configmap/a", "widget/left")
	d.awaitProblem(w.ns + ".example.com is not known")

	w.proxy.Set(nil)
	w.awaitGone("widget/left")
}

func TestFluxModeLoadsTheFilesThatFluxWould(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"kustomization.yaml": "namePrefix: k-\nresources: [a.yaml]\n", "a.yaml": configMap("a", "1"),
		".hidden/b.yml":    configMap("b", "1"),
		"c.json":           `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}`,
		"chart/Chart.yaml": "name: c", "chart/values.yaml": "a: b", "chart/d.yaml": configMap("d", "1"),
		"half/Chart.yaml": "name: c", "half/e.yaml": configMap("e", "1"),
		"paused.yaml": configMap("f", "1", `fluxcd.io/ignore: "true"`),
	})
	d := w.asFlux()
	names := strings.Fields(w.kubectl("get", "configmaps", "-l", object.OwnerLabel, "-o", "jsonpath={.items[*].metadata.name}"))
	equal(t, "ConfigMaps", fmt.Sprint(slices.Sorted(slices.Values(names))), "[a b e]")

	w.kubectl("annotate", "configmap/a", "fluxcd.io/ignore=true")
	d.push(files{"a.yaml": configMap("a", "2")})
	equal(t, "value of one that is ignored in the cluster", w.value("a"), "1")
	w.kubectl("annotate", "configmap/a", "fluxcd.io/ignore-")
	w.awaitValue("a", "2")
}

func TestTwoFluxesShareANamespace(t *testing.T) {
	w := newWorld(t)
	commit := w.commit(files{"one/a.yaml": configMap("a", "1"), "two/b.yaml": configMap("b", "1")})
	one, two := w.asFlux("--git-path=one", "--git-label=one"), w.asFlux("--git-path=two", "--sync-state=secret")
	one.sync()
	two.sync()
	w.exist("configmap/a", "configmap/b")
	w.awaitTag("one", commit)
	eventually(t, "the Secret has the position", func() bool {
		return w.find("secret/flux-git-deploy").Text("metadata", "annotations", "flux.weave.works/sync-hwm") == commit
	})
	equal(t, "tags", w.onServer("tag"), "one")
}

func TestATagThatCannotBePushedDelaysNothing(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	gate := w.file("gate", "")
	check(t, w.repo.Hook("pre-receive", fmt.Sprintf(`grep -q refs/tags/ || exit 0
while [ -e %q ]; do sleep 0.1; done
[ -e %[1]q.open ] || { echo no tags here; exit 1; }`, gate)))
	d := w.asFlux("--git-timeout=5m")
	commit := d.push(files{"a.yaml": configMap("a", "2")}).Revision.Commit
	equal(t, "value while the push hangs", w.value("a"), "2")

	check(t, files{"gate": deleted}.Write(w.dir))
	d.awaitProblem("no tags here")
	w.file("gate.open", "")
	w.awaitTag("flux-sync", commit)
	equal(t, "message", w.onServer("tag", "-l", "--format=%(subject)|%(taggername)"), "Sync pointer|Weave Flux")
}

func TestTheArgumentsOfAFluxDeploymentWorkUnchanged(t *testing.T) {
	w := newWorld(t)
	server := w.overSSH()
	w.useTools()
	w.env = append(w.env, "GIT_SSH_COMMAND=ssh -F /dev/null -o UserKnownHostsFile="+server.KnownHosts)
	w.kubectl("create", "secret", "generic", "flux-git-deploy", "--from-literal=identity="+contentOf(t, server.KeyFile))
	commit := w.commit(files{
		".flux.yaml":              "version: 1\npatchUpdated:\n  generators: [{command: kubectl kustomize .}]\n  patchFile: flux-patch.yaml\n",
		"kustomization.yaml":      "namePrefix: prod-\nresources:\n- " + w.url + "//base?ref=master\n",
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap("a", "1"),
	})
	w.git("push", "-q", "origin", "main:master")
	address := freeAddress(t)
	metrics := freeAddress(t)

	command := w.command(t.Context(), "fluxd", "--listen="+address, "--memcached-service=",
		"--ssh-keygen-dir="+t.TempDir(), "--git-url="+w.url, "--git-branch=master", "--git-label=flux",
		"--registry-exclude-image=*", "--manifest-generation=true", "--listen-metrics="+metrics, "--git-readonly",
		"--git-timeout=300s", "--sync-timeout=30m")
	process, err := testbed.Start(command, filepath.Join(w.dir, "fluxd.log"))
	check(t, err)
	defer process.Stop(syscall.SIGTERM)
	check(t, process.Await(t.Context(), func() bool {
		return w.find("secret/flux-git-deploy").Text("metadata", "annotations", "flux.weave.works/sync-hwm") == commit
	}))
	equal(t, "value", w.value("prod-a"), "1")
	api, apart := &testbed.Daemon{URL: "http://" + address}, &testbed.Daemon{URL: "http://" + metrics}
	equal(t, "answers", fmt.Sprint(api.Probe("/api/flux/v6/identity.pub"), api.Probe("/metrics"), apart.Probe("/metrics")),
		"200 404 200")
	equal(t, "notices", strings.Count(process.Log(), "ignoring --memcached-service"), 1)
	contains(t, process.Log(), `identity.pub="ssh-ed25519 `)
	equal(t, "tags", w.onServer("tag"), "")
}
