package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/test/testbed"
)

// ownCluster is a world with a control plane of its own, so that it can have the namespace flux-system and lose its CRDs.
type ownCluster struct {
	*fluxWorld
	cluster *testbed.Cluster
	// offline refuses the request in which the flux command asks GitHub for its latest release.
	offline *httptest.Server
}

func newOwnCluster(t *testing.T) *ownCluster {
	c := &ownCluster{fluxWorld: newFluxWorld(t), offline: httptest.NewServer(http.NotFoundHandler())}
	t.Cleanup(c.offline.Close)
	c.cluster = startCluster(t)
	check(t, c.cluster.StartControllers(t.Context()))
	c.kubeconfig = c.cluster.Kubeconfig()
	return c
}

// admin runs kubectl or flux in the namespace flux-system.
func (c *ownCluster) admin(program, stdin string, args ...string) ran {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, filepath.Join(cluster.Tools, program), append(args, "-n", "flux-system")...)
	command.Env = append(os.Environ(), "HOME="+c.dir, "KUBECONFIG="+c.cluster.Kubeconfig(),
		"HTTPS_PROXY="+c.offline.URL, "NO_PROXY=127.0.0.1")
	command.Stdin = strings.NewReader(stdin)
	return c.run(command)
}

func (c *ownCluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.admin("kubectl", "", args...).exits(0).stdout
}

func (c *ownCluster) flux(args ...string) ran {
	c.t.Helper()
	return c.admin("flux", "", args...)
}

// runInstalled starts the daemon with the account of the install, and the settings in its Deployment.
func (c *ownCluster) runInstalled() {
	c.t.Helper()
	eventually(c.t, "weir is installed", func() bool { return c.admin("kubectl", "", "get", "deployment/weir").code == 0 })
	access := c.cluster.Weir
	access.Token = strings.TrimSpace(c.kubectl("create", "token", "weir"))
	c.kubeconfig = filepath.Join(c.dir, "account")
	defer func() { c.kubeconfig = c.cluster.Kubeconfig() }()
	check(c.t, access.WriteKubeconfig(c.kubeconfig))
	args := strings.Fields(c.kubectl("get", "deployment/weir", "-o", "jsonpath={.spec.template.spec.containers[0].args[3:]}"))
	c.launchFlux(append(args, "--state-namespace", "flux-system", "--watch-label-selector", "")...)
}

// installFlux applies Flux's components, of which no pod runs, and gives their manifests.
func (c *ownCluster) installFlux() string {
	c.t.Helper()
	const extra = "--components-extra=image-reflector-controller,image-automation-controller,source-watcher"
	components := c.flux("install", "--export", extra).exits(0).stdout
	c.admin("kubectl", components, "apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-").exits(0)
	c.kubectl("wait", "--for=condition=Established", "crds", "--all")
	return components
}

func installForFlux(more ...string) []string {
	return append([]string{"install", "--flux-v2", "--image", "weir:1"}, more...)
}

func (c *ownCluster) takeOver() {
	c.t.Helper()
	// The command is prepared first, since runInstalled changes the world's kubeconfig for a while.
	install := c.command(c.t.Context(), "weir", installForFlux("--apply", "--yes")...)
	installed := background(func() ran { return c.run(install) })
	c.runInstalled()
	installed().exits(0)
}

// running names the Deployments that have replicas.
func (c *ownCluster) running() string {
	c.t.Helper()
	return c.kubectl("get", "deployments", "-o", "jsonpath={.items[?(@.spec.replicas>0)].metadata.name}")
}

const managedBy = `jsonpath={.metadata.labels.app\.kubernetes\.io/managed-by}`

func TestNoneOfFluxsControllersRunsAfterATakeoverAndFluxCheckPasses(t *testing.T) {
	c := newOwnCluster(t)
	components := c.installFlux()
	all := c.running()
	const lockdown = `
resources: [gotk-components.yaml]
patches:
- target: {kind: Deployment, name: helm-controller}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--default-service-account=tenant"}]'
`
	c.commit(files{"flux/gotk-components.yaml": components, "flux/kustomization.yaml": lockdown})
	c.admin("kubectl", c.expand(c.gitRepository("flux-system:repo")+
		kustomization("flux-system:flux", "sourceRef: {kind: GitRepository, name: repo}")+
		provider("flux-system:pager", "pagerduty")), "apply", "-f", "-").exits(0)

	c.weir(installForFlux("--dry-run")...).exits(0).says("notification-controller goes on running",
		"Provider/flux-system/pager", "pagerduty", "--keep-notification-controller",
		"helm-controller, image-reflector-controller, image-automation-controller in the cluster")
	c.kubectl("scale", "deployment/notification-controller", "--replicas=0")
	c.admin("kubectl", c.expand(provider("flux-system:pager", "slack")), "apply", "-f", "-").exits(0)
	c.weir(installForFlux("--dry-run")...).exits(0).says("weir would run them: 1 of Provider")
	c.kubectl("scale", "deployment/notification-controller", "--replicas=2")
	c.takeOver()

	// The bootstrap directory starts none of them again, and the flag that it adds is obeyed.
	c.d.awaitLog("helm-controller:--default-service-account=tenant")
	c.flux("reconcile", "kustomization", "flux").exits(0)
	equal(t, "the Deployments that run", c.running(), "weir")
	equal(t, "the Leases that weir holds", strings.Count(c.kubectl("get", "leases"), "weir flux-system/default"), 7)
	c.flux("check", "--poll-interval=200ms").exits(0).says("weir: deployment ready", "all checks passed")
	c.flux("version").exits(0).says(`weir: "1"`)
	equal(t, "the manager that flux uninstall names",
		c.kubectl("get", "crd/gitrepositories.source.toolkit.fluxcd.io", "-o", managedBy), "weir")

	c.d.Stop(syscall.SIGTERM)
	c.weir("uninstall", "-n", "flux-system", "--yes").exits(0)
	equal(t, "the Deployments that run", c.running(), all)
	equal(t, "the replicas", c.kubectl("get", "deployment/notification-controller", "-o", "jsonpath={.spec.replicas}"), "2")
	equal(t, "the Leases", c.kubectl("get", "leases", "-o", "name"), "")
	equal(t, "the manager", c.kubectl("get", "crd/gitrepositories.source.toolkit.fluxcd.io", "-o", managedBy), "")
}

func TestFluxCheckPassesFromNothingAndFluxUninstallDeletesNoWorkload(t *testing.T) {
	c := newOwnCluster(t)
	c.weir("install", "--flux-v2", "--image", "registry.example.com/weir:v1", "--apply").exits(0)
	c.runInstalled()
	c.d.weir("sync").exits(0)
	c.flux("check", "--poll-interval=200ms").exits(0).
		says("weir: deployment ready", "receivers.notification", "all checks passed")
	c.flux("version").exits(0).says("distribution: flux-v2.9", "weir: v1")

	c.commit(files{"app/x.yaml": configMap("default:a", "1")})
	c.flux("create", "source", "git", "repo", "--url", c.url, "--branch", "main").exits(0)
	c.flux("create", "kustomization", "app", "--source", "repo", "--path", "app", "--prune").exits(0)

	// The daemon goes on running, as a pod does for a while, and sees its Kustomization go.
	c.flux("uninstall", "--silent", "--keep-namespace").exits(0).
		says("Deployment/flux-system/weir deleted", "ClusterRoleBinding/weir")
	eventually(t, "the CRDs have gone", func() bool { return c.kubectl("get", "crds", "-o", "name") == "" })
	c.d.Stop(syscall.SIGTERM)
	contains(t, c.kubectl("get", "configmaps", "-A", "--field-selector", "metadata.name=a"), "default")
}

func TestAHandBackKeepsTheReleasesThatAreHeldAndAPreviewNamesThoseThatWouldChange(t *testing.T) {
	c := newOwnCluster(t)
	c.admin("kubectl", string(helm.Definition), "apply", "-f", "-").exits(0)
	c.installFlux()
	c.takeOver()
	c.commit(chartIn("charts/app", "1.0.0", files{"templates/data.yaml": claim("'{{ .Release.Name }}'", "")}))
	const home, noWait = "flux-system", "install: {disableWait: true}"
	declare := func(manifests string) {
		c.admin("kubectl", strings.ReplaceAll(manifests, "$NS", home), "apply", "-f", "-").exits(0)
	}
	own := func(name string, more ...string) string { return release(name, append(more, noWait)...) }
	declare(c.gitRepository("repo") + own("same") + own("edited") + own("deleted") + own("renamed"))
	c.kubectl("wait", "--for=condition=Ready", "hr", "same", "edited", "deleted", "renamed")
	c.kubectl("delete", "hr", "deleted", "--wait=false")
	declare(own("renamed", "releaseName: other"))
	c.kubectl("wait", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=UninstallHeld`, "hr", "deleted", "renamed")

	c.flux("suspend", "source", "git", "repo").exits(0)
	c.d.Stop(syscall.SIGTERM)
	c.weir("uninstall", "-n", home, "--yes").exits(0).says("HelmRelease/flux-system/deleted: its held uninstall is dropped",
		"until they are resumed: GitRepository/flux-system/repo")
	equal(t, "those with a history", c.kubectl("get", "hr", "-o", "jsonpath={.items[?(@.status.history)].metadata.name}"),
		"edited same")
	equal(t, "claims", c.kubectl("get", "pvc", "-o", "jsonpath={.items[*].metadata.name}"), "deleted edited renamed same")
	equal(t, "the charts that weir serves", c.kubectl("get", "helmcharts", "-o", "jsonpath={.items[*].status.artifact}"), "")

	declare(own("edited", "values: {text: new}") + own("far", "kubeConfig: {configMapRef: {name: cloud}}"))
	before := c.kubectl("get", "hr,helmcharts,secrets", "-o", "yaml")
	preview := c.weir(installForFlux("--dry-run")...).exits(1)
	preview.says("release flux-system/edited would be upgraded, with chart app@1.0.0",
		"release flux-system/other would be installed", "configMapRef", "1 Helm release would get no new revision")
	lacks(t, preview.text(), "flux-system/same")
	equal(t, "what the preview has left", c.kubectl("get", "hr,helmcharts,secrets", "-o", "yaml"), before)
}

func TestTheDeletionOfFluxsCRDsDeletesNoWorkloadThoughTheDaemonKeepsItsRights(t *testing.T) {
	c := newOwnCluster(t)
	c.kubectl("create", "namespace", "flux-system")
	c.launchFlux("--state-namespace", "flux-system", "--watch-label-selector", "")
	c.d.weir("sync").exits(0)
	c.commit(files{"app/x.yaml": configMap("default:a", "1")})
	c.flux("create", "source", "git", "repo", "--url", c.url, "--branch", "main").exits(0)
	c.flux("create", "kustomization", "app", "--source", "repo", "--path", "app", "--prune").exits(0)

	c.flux("uninstall", "--silent", "--keep-namespace").exits(0)
	eventually(t, "the CRDs have gone", func() bool { return c.kubectl("get", "crds", "-o", "name") == "" })
	contains(t, c.kubectl("get", "configmaps", "-A", "--field-selector", "metadata.name=a"), "default")
}
