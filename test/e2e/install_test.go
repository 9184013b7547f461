package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

var deployKey = regexp.MustCompile(`ssh-ed25519 \S+ weir`)

func (w *world) needHelmReleases() {
	w.t.Helper()
	d := w.withHelm("--name", "first")
	eventually(w.t, "HelmReleases are served", func() bool { return w.kubectlWith("", "get", "hrs").code == 0 })
	d.Stop(syscall.SIGTERM)
}

func TestAnInstallDoesItsWholeJobWithItsOwnRights(t *testing.T) {
	t.Parallel()
	for name, scope := range map[string][]string{"cluster-wide": nil, "namespaced": {"--namespaced"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.commit(files{"README.md": "Ours."})
			w.needHelmReleases()
			server := w.overSSH()
			check(t, server.AllowWrites())
			w.useRegistry("web:1.0.0")
			w.commit(with(chartIn("charts/app", "1.0.0", nil), files{
				"app.yaml":  helmRelease("$NS:app", w.ownChart("charts/app"), "values: {text: one}"),
				"web.yaml":  app("$NS:web", "web:1.0.0", automated, filter("semver:*")),
				"kept.yaml": configMap("$NS:kept", "1"), "old.yaml": configMap("$NS:old", "1"),
			}))
			flags := []string{"--prune", "--helm", "--k8s-allow-namespace", "$NS", "--automation-interval", "200ms"}
			printed := w.install(append(flags, scope...)...).exits(0)
			fingerprint := w.run(exec.Command("ssh-keygen", "-lf", server.KnownHosts)).exits(0).stdout
			contains(t, printed.stderr, strings.Fields(fingerprint)[1])
			// A warning would be of a field that is unknown, or of the restricted level.
			w.byHand(printed.stdout, "apply", "--warnings-as-errors", anyNamespace)

			d := w.runPod()
			owner := w.run(exec.Command("ps", "-o", "uid=", "-p", fmt.Sprint(d.PID()))).exits(0).stdout
			equal(t, "it is root", strings.TrimSpace(owner) == "0", false)
			d.awaitProblem("Permission denied")
			contains(t, w.inCluster("identity").exits(0).stdout, strings.Fields(deployKey.FindString(printed.stderr))[1])
			check(t, server.Trust(deployKey.FindString(printed.stderr)))
			w.inCluster("sync", "--wait").exits(0)
			equal(t, "the chart's value", w.value("app"), "one")

			w.edit("kept", "by hand")
			w.edit("app", "by hand")
			w.awaitValue("kept", "1")
			w.awaitValue("app", "one")
			w.commit(files{"old.yaml": deleted})
			w.inCluster("sync").exits(0)
			w.absent("configmap/old")
			w.pushImages("web:1.1.0")
			d.awaitAllStages()
			equal(t, "image", w.image("web"), "web:1.1.0")
			w.inCluster("suspend", "-m", "a test").exits(0)
			w.inCluster("resume").exits(0)
			w.inCluster("doctor").exits(0)
			w.awaitKubectl("Released", "get", "events", "-n", "$NS-weir")
			equal(t, "problems", fmt.Sprint(decode[status.Source](w.inCluster("status", "-o", "json").exits(0)).Problems), "[]")
			lacks(t, strings.ToLower(d.Log()), "forbidden")

			w.inCluster("uninstall").exits(1).says("deployment/weir", "--yes")
			w.exist("$NS-weir:deployment/weir")
			uninstalled := background(func() ran { return w.inCluster("uninstall", "--yes") })
			w.awaitGone("$NS-weir:deployment/weir")
			d.Stop(syscall.SIGTERM)
			uninstalled().exits(0)
			equal(t, "what is left of it",
				w.kubectl("get", "-n", "$NS-weir", "secrets,leases,services,roles,rolebindings", "-o", "name"), "")
			lacks(t, w.kubectl("get", "clusterrolebindings,rolebindings,roles", "-o", "name"), w.ns+"-weir")
			w.exist("configmap/kept", "configmap/app", "deployment/web", "helmrelease/app", "crd/helmreleases.helm.fluxcd.io")
			equal(t, "finalizers", w.get("helmrelease/app").Get("metadata", "finalizers"), nil)
			equal(t, "releases", w.releases(), "app")
		})
	}
}

func TestInstallingAgainKeepsTheKeyAndNarrowsTheRights(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.overSSH()
	first := w.install("--apply").exits(0).says("deployment/weir", "SHA256:")
	again := w.install("--apply").exits(0)
	equal(t, "changes", again.stdout, "")
	equal(t, "key", deployKey.FindString(again.stderr), deployKey.FindString(first.stderr))
	lacks(t, first.text()+again.text(), "PRIVATE KEY")

	may := func(what ...string) bool {
		canI := []string{"auth", "can-i", "--as", "system:serviceaccount:$NS-weir:weir"}
		return w.kubectlWith("", append(canI, what...)...).code == 0
	}
	equal(t, "it may read another namespace's Secrets", may("get", "secrets"), true)
	w.install("--apply", "--namespaced").exits(0).says("clusterrolebinding/weir." + w.ns + "-weir.default")
	eventually(t, "it may not", func() bool { return !may("get", "secrets") })
	equal(t, "it may in its own", may("get", "secrets", "-n", "$NS-weir"), true)

	w.install("--apply").exits(1).says("has flags that this one lacks", "--namespaced", "--yes")
	equal(t, "it may again", may("get", "secrets"), false)

	w.install("--apply", "--name", "second", "--prune", "--image-pull-secret", "ours", "--replicas", "2").exits(0)
	contains(t, fmt.Sprint(w.get("$NS-weir:deployment/weir-second").Get("spec", "template", "spec", "imagePullSecrets")), "ours")
	w.install("--apply", "--name", "second").exits(1).says("lacks: --image-pull-secret --prune --replicas\n")
	w.install("--apply", "--name", "second", "--replicas", "1").exits(1).says("lacks: --image-pull-secret --prune\n")
	w.install("--apply", "--name", "second", "--yes", "--git-path", "a,b").exits(0).says("deployment/weir-second")
	w.install("--apply", "--name", "second", "--git-path", "a").exits(1).says("lacks: --git-path=b\n")
	lacks(t, w.inCluster("uninstall", "--yes").exits(0).stdout, "weir.default.controls")
	w.absent("$NS-weir:deployment/weir", "$NS-weir:secret/weir")
	w.exist("$NS-weir:deployment/weir-second", "$NS-weir:secret/weir-second")
	w.inCluster("uninstall", "--yes").exits(1).says("found nothing", "--name second -n "+w.ns+"-weir")

	w.url = "https://git.example.com/other.git"
	w.install("--apply", "--name", "second").exits(1).says("has another --git-url")

	w.kubectl("create", "-n", "$NS-weir", "serviceaccount", "weir-third")
	w.install("--apply", "--name", "third").exits(1).says("is not part of this install")
	w.inCluster("status").exits(1).says("none holds a Lease")
}

func TestAnInstallThatAnOverlayHasMovedIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.url = "https://git.example.com/fleet.git"
	moved := strings.ReplaceAll(w.install().exits(0).stdout, w.expand(`namespace: "$NS-weir"`), "namespace: "+w.ns)
	w.byHand(moved, "apply", anyNamespace)
	w.inCluster("uninstall", "--yes").exits(1).says("found nothing")
	w.install("--apply").exits(1).says("clusterrolebinding", "is not part of this install")
	contains(t, w.kubectl("get", "roles"), "weir.viewer", "weir.operator")
}

func TestAnInstallWarnsOfASuspensionThatIsInForce(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.weir("suspend", "-m", "left over").exits(0)
	w.weir("install", "--apply", "--namespaced", "-n", w.ns, "--image", "weir:1",
		"--git-url", "https://git.example.com/shop.git", "--kubeconfig", cluster.Kubeconfig()).
		exits(0).says("left over", "weir resume --only", " --name default --state-namespace "+w.ns)
}

func TestANamespacedInstallWithHelmGetsItsCRDAndLeavesItBehind(t *testing.T) {
	w := newWorld(t)
	bare := startCluster(t) // the shared one may have the CRD already
	const crd = "customresourcedefinition/helmreleases.helm.fluxcd.io"
	install := []string{
		"install", "--namespaced", "--helm", "-n", "default", "--image", "weir:1",
		"--git-url", "https://git.example.com/shop.git", "--kubeconfig", bare.Kubeconfig(),
	}
	lacks(t, w.weir(install...).exits(0).stdout, "CustomResourceDefinition")
	w.weir(append(install, "--apply")...).exits(0).says(crd + " created")
	w.weir("uninstall", "-n", "default", "--yes", "--kubeconfig", bare.Kubeconfig()).exits(0)
	lacks(t, w.weir(append(install, "--apply")...).exits(0).stdout, crd)
}

func TestANamespacesAdminCanInstallAndUninstall(t *testing.T) {
	w := newWorld(t)
	w.kubectl("create", "serviceaccount", "lead")
	w.kubectl("create", "rolebinding", "lead", "--clusterrole", "admin", "--serviceaccount", "$NS:lead")
	token, err := cluster.Token(t.Context(), w.ns, "lead")
	check(t, err)
	w.useToken(token)
	w.weir("install", "--apply", "--namespaced", "-n", w.ns, "--image", "weir:1",
		"--git-url", "https://git.example.com/shop.git").exits(0)
	w.exist("deployment/weir")
	w.weir("uninstall", "-n", w.ns, "--yes").exits(0)
	equal(t, "bindings", w.kubectl("get", "rolebindings", "-o", "name"), "rolebinding.rbac.authorization.k8s.io/lead\n")
}

func TestInstallingAgainKeepsResourcesThatWereSetByHand(t *testing.T) {
	w := newWorld(t)
	w.url = "https://git.example.com/fleet.git"
	w.install("--apply").exits(0)
	lacks(t, w.install("--apply", "--prune").exits(0).says("deployment/weir configured").text(), "keeps")
	resources := func() string {
		return w.kubectl("get", "deployment", "weir", "-n", "$NS-weir", "-o", "jsonpath={..containers[0].resources}")
	}

	w.kubectl("set", "resources", "deployment/weir", "-n", "$NS-weir", "--limits", "memory=3Gi", "--requests", "cpu=1")
	byHand := resources()
	equal(t, "changes", w.install("--apply", "--prune").exits(0).stdout, "")
	w.install("--apply", "--prune", "--replicas", "2").exits(0).says("configured: keeps", "limits.memory=3Gi")
	equal(t, "the resources", resources(), byHand)

	w.kubectl("patch", "deployment", "weir", "-n", "$NS-weir", "--type=json", "-p",
		`[{"op": "remove", "path": "/spec/template/spec/containers/0/resources/limits"}]`)
	w.install("--apply", "--prune", "--replicas", "2").exits(0)
	lacks(t, resources(), "limits")
}
