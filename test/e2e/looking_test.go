package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// talker is a Deployment whose pod has printed a line. It needs the node of startNode.
func talker(name, tag, line string) string {
	app := name[strings.Index(name, ":")+1:]
	return manifest("apps/v1", "Deployment", name, `spec:
  selector: {matchLabels: {app: `+app+`}}
  template:
    metadata: {labels: {app: `+app+`}, annotations: {`+testbed.LogAnnotation+`: "first\n`+line+`\n"}}
    spec: {nodeName: $NS, containers: [{name: main, image: 'app:`+tag+`'}]}`)
}

// complete gives what a shell would be offered for the last word.
func (d *running) complete(words ...string) string {
	d.w.t.Helper()
	args := append([]string{"__complete", words[0], "--url", d.URL}, words[1:]...)
	return d.w.weir(args...).exits(0).stdout
}

func TestCommandsLeadFromAListToTheCauseOfAFailure(t *testing.T) {
	w := newWorld(t)
	w.startNode()
	first := w.commit(files{"a.yaml": talker("web", "1", "ready") + withMetadata(configMap("a", "1"), "labels: {tier: db}")})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	d.weir("status", "--exit-code").exits(0)
	d.weir("get", "apps").exits(0).says("$NS/default", "ready", "2/2", first[:8])
	d.weir("get", "sources", "-o", "yaml").exits(0).says("items:", "kind: Repo")
	equal(t, "by label", d.weir("get", "objects", "-l", "tier in (db)", "-o", "name").stdout, w.ns+":configmap/a\n")
	equal(t, "by kind", d.weir("get", "objects", "deployments", "-n", "$NS", "-o", "name").stdout, w.ns+":deployment/web\n")
	d.weir("get", "objects", "deploy/none").exits(1).says("deploy/none: not found")
	d.weir("get", "objects", "secrets").exits(0).says("No objects found")
	d.weir("get", "pods").exits(1).says("give apps, sources, objects or releases")
	d.weir("explain", "configmaps/a", "-n", "$NS").exits(0).says("a.yaml")
	d.weir("explain", "other:cm/a", "-n", "$NS").exits(1).says("give the namespace only once")
	contains(t, d.complete("explain", "dep"), "deployment/web\n")
	contains(t, d.complete("logs", "deploy/"), "deploy/web\n")
	contains(t, d.complete("logs", "po/"), "po/web-")
	contains(t, d.complete("pin", ""), first[:7]+"\t")

	watched := filepath.Join(w.dir, "watched")
	out, err := os.Create(watched)
	check(t, err)
	watch := exec.CommandContext(t.Context(), "weir", "get", "objects", "--watch", "--url", d.URL)
	watch.Stdout = out
	check(t, watch.Start())
	t.Cleanup(func() { _, _ = watch.Wait(), out.Close() }) // The end of the test has killed it.
	awaitLine := func(parts ...string) {
		t.Helper()
		eventually(t, "the watch has printed "+strings.Join(parts, " "), func() bool {
			text, _ := os.ReadFile(watched)
			return strings.Contains(strings.Join(strings.Fields(string(text)), " "), strings.Join(parts, " "))
		})
	}
	awaitLine("configmap/a", "healthy")

	d.push(files{"a.yaml": talker("web", testbed.CrashingImage, `no such table \e[2J`)})
	awaitLine("configmap/a", "deleted")
	awaitLine("CrashLoopBackOff")
	d.weir("status", "--exit-code").exits(1)
	d.weir("get", "apps").exits(0).says("unhealthy", "CrashLoopBackOff")
	tree := decode[status.Tree](d.weir("tree", "deploy/web", "-o", "json").exits(0))
	var crashing *status.Node
	for node := range status.Walk(tree.Nodes) {
		if node.Containers != nil && strings.Contains(node.Health.Reason, "CrashLoopBackOff") {
			crashing = node
		}
	}
	if crashing == nil {
		t.Fatal("the tree has no pod that crashes")
	}
	d.weir("tree", "app/default").exits(0).says("✗ $NS:deployment/web", "─ ✗ "+crashing.ID)
	d.weir("logs").exits(0).says("/main] ready", `/main] no such table \x1b[2J`)
	equal(t, "the tail", strings.Count(d.weir("logs", "pod/"+crashing.Object.Name, "--tail", "1").exits(0).stdout, "\n"), 1)
	d.weir("logs", "-c", "side").exits(1).says("no pod has a container side; they have main")
	eventually(t, "the Events have come", func() bool {
		return strings.Contains(d.weir("events", "deploy/web").exits(0).stdout, "SuccessfulCreate")
	})

	w.weir("status", "--exit-code", "--url", "127.0.0.1:1").exits(2)
}

func TestAFleetIsListedAndItsChartsAreInTheTree(t *testing.T) {
	w := newFluxWorld(t)
	w.startWith(with(chartIn("charts/app", "1.0.0", webTemplate), files{
		"root/all.yaml": release("app") + kustomization("late", "dependsOn: [{name: missing}]"),
		"late/x.yaml":   configMap("x", "1"),
	}), kustomization("root"))
	w.isReleased("app")
	w.fails("late", "DependencyNotReady")

	d := w.d
	equal(t, "the worst first", d.weir("get", "apps", "-o", "name").stdout, w.expand("$NS/late\n$NS/root\n"))
	lacks(t, d.weir("get", "ks", "-l", "kustomize.toolkit.fluxcd.io/name=root", "-o", "wide").exits(0).
		says("waiting", "GitRepository/$NS/repo", "$NS/missing").stdout, "/root")
	d.weir("get", "releases", "-n", "$NS", "-A").exits(0).says("$NS/app", "app@1.0.0", "$NS/root")
	d.weir("get", "sources", "repo").exits(0).says("GitRepository", "main@sha1:")
	d.weir("status", "--exit-code").exits(1)
	contains(t, d.complete("sync", "--app", "la"), "late\n")

	d.weir("tree").exits(0).says("app/$NS/root", "└─ … app/$NS/late")
	d.weir("tree", "app/root").exits(0).says("helmrelease/app", "─ ✓ $NS:deployment/web", "$NS:pod/web-")
	d.weir("tree", "deployment/web").exits(0).says("App $NS/root", "$NS:replicaset/web-")
	d.weir("tree", "deployment/none").exits(1).says("is not among the objects of any app")
	eventually(t, "the app's own Events have come", func() bool {
		return strings.Contains(d.weir("events", "app/root").exits(0).stdout, "kustomization/root")
	})

	// Flux's status stays ready when a chart's workload fails later.
	d.weir("status", "app/root").exits(0)
	w.kubectl("set", "image", "deployment/web", "main=app:"+testbed.CrashingImage)
	d.awaitOutput("unhealthy", "get", "releases")
	d.weir("get", "apps", "app/root").exits(0).says("unhealthy", "deployment/web", "CrashLoopBackOff")
	d.weir("tree", "hr/app").exits(0).says("✗ $NS:helmrelease/app")

	d.weir("suspend", "-m", "all of them").exits(0)
	d.weir("get", "apps", "late").exits(0).says("suspended", "all of them")

	// What is suspended can still be looked at.
	for _, id := range []string{"kustomization/root", helmReleases + "/app"} {
		w.kubectl("patch", id, "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	}
	eventually(t, "the app has stopped", func() bool { return strings.Contains(d.weir("get", "objects").stderr, w.ns+"/root") })
	d.weir("tree", "app/root").exits(0).says("helmrelease/app", "$NS:pod/web-", "spec.suspend is set")
	d.weir("events", "deploy/web").exits(0)
}

func TestACauseInATreeShowsNoSecret(t *testing.T) {
	w := newFluxWorld(t)
	const tag = "hunter2-" + testbed.MissingImage
	w.newSecret("vars", map[string]string{"TAG": tag})
	w.startWith(with(chartIn("charts/app", "1.0.0", webTemplate), files{"own/x.yaml": deployment("own", "${TAG}", "")}),
		kustomization("own", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")+
			release("app", "install: {disableWait: true}",
				"valuesFrom: [{kind: Secret, name: vars, valuesKey: TAG, targetPath: tag}]"))
	awaitTrees := func(cause string) {
		t.Helper()
		for _, id := range []string{"deploy/own", "hr/app"} {
			eventually(t, "the pod of "+id+" says "+cause, func() bool {
				tree := w.d.weir("tree", id).text()
				lacks(t, tree+w.d.weir("status", "-o", "json").text(), "hunter2")
				_, pod, _ := strings.Cut(tree, ":pod/")
				return strings.Contains(pod, cause)
			})
		}
	}
	awaitTrees("Back-off pulling image")
	for _, id := range []string{"kustomization/own", helmReleases + "/app"} {
		w.kubectl("patch", id, "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	}
	awaitTrees("may quote a secret")
}
