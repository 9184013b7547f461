package e2e

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// resumeFrom asks for a write from one loopback address, and gives the status code.
func resumeFrom(t *testing.T, source, address string, change func(*http.Request)) int {
	t.Helper()
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}
	transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
	client := &http.Client{Transport: transport, Timeout: patience}
	route := strings.TrimSuffix(address, "/") + "/api/v1/controls"
	request := newRequest(t, http.MethodPost, route, `{"resume":{}}`)
	request.Host = "localhost"
	if change != nil {
		change(request)
	}
	response, err := client.Do(request)
	check(t, err)
	check(t, response.Body.Close())
	return response.StatusCode
}

// runPodWith installs weir with more lines in its pod's spec, and runs the pod.
func (w *world) runPodWith(spec string, args ...string) *running {
	w.t.Helper()
	w.commit(files{"a.yaml": configMap("$NS:a", "1")})
	server := w.overSSH()
	args = append(args, "--k8s-allow-namespace", "$NS", "--git-key-file", server.KeyFile, "--git-known-hosts", server.KnownHosts)
	printed := w.install(args...)
	w.kubectl("label", "namespace", "$NS-weir", "pod-security.kubernetes.io/enforce-")
	const line = "      enableServiceLinks: false\n"
	w.byHand(strings.Replace(printed.exits(0).stdout, line, line+"      "+spec+"\n", 1), "apply", anyNamespace)
	d := w.runPod()
	w.awaitValue("a", "1")
	return d
}

// kubeconfigOfAccount is that of a service account in the install's namespace.
func (w *world) kubeconfigOfAccount(account string) string {
	w.t.Helper()
	access, file := w.proxy.Access, filepath.Join(w.dir, account+".kubeconfig")
	token, err := cluster.Token(w.t.Context(), w.ns+"-weir", account)
	check(w.t, err)
	access.Namespace, access.Token = w.ns+"-weir", token
	check(w.t, access.WriteKubeconfig(file))
	return file
}

func TestAPlainPodTrustsAPortForwardAndNotAMeshProxy(t *testing.T) {
	d := newWorld(t).runPodWith("initContainers: [{name: prepare, image: 'prepare:1'}]", "--namespaced")
	equal(t, "from a mesh's proxy", resumeFrom(t, "127.0.0.6", d.URL, nil), http.StatusForbidden)
	equal(t, "through a port-forward", resumeFrom(t, "127.0.0.1", d.URL, nil), http.StatusOK)
	d.says("POST /v9/update-manifests", `{"type":"sync","spec":{}}`, http.StatusOK)
	d.w.absent("$NS-weir:secret/weir.default.api-key")
}

func TestOnTheHostsNetworkOnlyWeirsCommandsAndTokensGetIn(t *testing.T) {
	w := newWorld(t)
	d := w.runPodWith("hostNetwork: true")
	equal(t, "from a process of the node", resumeFrom(t, "127.0.0.1", d.URL, nil), http.StatusUnauthorized)
	w.inCluster("suspend", "-m", "a test").exits(0)

	w.kubectl("create", "serviceaccount", "ci")
	w.kubectl("create", "-n", "$NS-weir", "rolebinding", "ci", "--role", "weir.operator", "--serviceaccount", "$NS:ci")
	token, err := cluster.Token(t.Context(), w.ns, "ci")
	check(t, err)
	equal(t, "with a token", resumeFrom(t, "127.0.0.1", d.URL, withHeader("Authorization", "Bearer "+token)), http.StatusOK)

	// Someone who has a token, and may not read the key, is told what is wrong with the token.
	w.kubectl("create", "-n", "$NS-weir", "serviceaccount", "nobody")
	w.env = []string{"KUBECONFIG=" + w.kubeconfigOfAccount("nobody"), "WEIR_TOKEN=expired"}
	d.weir("status").exits(1).says("does not accept the token")
}

func TestBesideASidecarOnlyThoseWhoMayReadTheKeyGetIn(t *testing.T) {
	w := newWorld(t)
	d := w.runPodWith("initContainers: [{name: proxy, image: 'proxy:1', restartPolicy: Always}]", "--namespaced")
	equal(t, "from the sidecar", resumeFrom(t, "127.0.0.1", d.URL, nil), http.StatusUnauthorized)
	d.says("GET /v6/export", "", http.StatusForbidden, "container proxy", "weir.default.api-key")

	w.commit(files{"a.yaml": configMap("$NS:a", "2")})
	w.inCluster("sync").exits(0)
	equal(t, "value", w.value("a"), "2")
	w.inCluster("identity").exits(0).says("ssh-")

	page := w.servePageWith(asAdminOfInstall()...)
	equal(t, "from the page", resumeFrom(t, "127.0.0.1", page, nil), http.StatusOK)
	rebound := func(r *http.Request) { r.Host = "example.com" }
	equal(t, "from a rebound name", resumeFrom(t, "127.0.0.1", page, rebound), http.StatusForbidden)
	equal(t, "from another site", resumeFrom(t, "127.0.0.1", page, withHeader("Origin", "http://example.com")),
		http.StatusForbidden)

	// As in weir's own container, or behind a port-forward that was made by hand.
	w.env = []string{"KUBECONFIG=" + w.kubeconfigOfAccount("weir"), "FLUX_URL=" + d.URL + "/api/flux"}
	w.fluxctl("sync").exits(0)
	equal(t, "from the page, given a URL", resumeFrom(t, "127.0.0.1", w.servePageWith("--url", d.URL), nil), http.StatusOK)

	key := w.kubectl("get", "-n", "$NS-weir", "secret/weir.default.api-key", "-o", "go-template={{.data.token | base64decode}}")
	asFluxctl := withHeader("Authorization", "Scope-Probe token="+key)
	equal(t, "with the key", resumeFrom(t, "127.0.0.1", d.URL, asFluxctl), http.StatusOK)
	equal(t, "with the key, from elsewhere", resumeFrom(t, "127.0.0.6", d.URL, asFluxctl), http.StatusForbidden)
	lacks(t, d.Log(), key)

	w.kubectl("create", "-n", "$NS-weir", "serviceaccount", "nobody")
	w.env = []string{"KUBECONFIG=" + w.kubeconfigOfAccount("nobody")}
	d.weir("status").exits(1).says(fmt.Sprintf("get %s-weir:secret/weir.default.api-key", w.ns))
}

func TestADaemonThatCannotSeeItsPodAsksForTheKey(t *testing.T) {
	w := newWorld(t)
	w.restrict()
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1"} // as in Flux v1's Deployment
	d := w.launch("", "--k8s-allow-namespace", "$NS")
	d.says("GET /v11/version", "", http.StatusForbidden, "cannot see who shares its pod", `cannot list resource \"pods\"`)
	d.weir("sync").exits(0)

	keyUID := w.uid("secret/weir.default.api-key")
	w.kubectl("delete", "secret/weir.default.api-key")
	eventually(t, "commands work with a new key", func() bool { return d.weir("status").code == 0 })
	equal(t, "it is the old key", w.uid("secret/weir.default.api-key") == keyUID, false)

	// The daemon at an address may be anyone's, so it does not get the key of whichever namespace it names.
	w.env = []string{"KUBECONFIG=" + cluster.Kubeconfig()}
	w.byHand(withMetadata(manifest("coordination.k8s.io/v1", "Lease", "weir.other.lease", ""),
		"labels: {weir.dev/state-of: other}"), "create")
	d.weir("status").exits(1).says("--name default --state-namespace " + w.ns)
}
