package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

// restrict gives weir an account that may manage only the ConfigMaps of the world's namespace, and its own state.
func (w *world) restrict() {
	const rbac = "rbac.authorization.k8s.io/v1"
	w.byHand(manifest("v1", "ServiceAccount", "narrow", "")+manifest(rbac, "Role", "narrow", `rules:
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}`)+
		manifest(rbac, "RoleBinding", "narrow", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: narrow}\n"+
			"subjects: [{kind: ServiceAccount, name: narrow}]"), "apply")
	w.useToken(strings.TrimSpace(w.kubectl("create", "token", "narrow")))
}

func TestNamespaceOnlyRBACIsEnough(t *testing.T) {
	w := newWorld(t)
	w.restrict()
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("elsewhere:a", "1"), "b.yaml": configMap("b", "1")})
	d := w.start("--k8s-allow-namespace", "$NS")
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	w.commit(files{"b.yaml": deleted})
	d.weir("sync").exits(0).says("elsewhere:configmap/a", "--k8s-allow-namespace", "1 deleted")
	equal(t, "problems", len(d.status().Problems), 1)
	d.weir("doctor").exits(0).says("no Events are recorded")
}

func TestKindThatCannotBeWatchedIsSaidSo(t *testing.T) {
	w := newWorld(t)
	w.restrict()
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.awaitProblem("cannot watch configmap")
	w.edit("a", "by hand")
	d.sync()
	equal(t, "value after a sync", w.value("a"), "1")
}

func TestDoctorSaysWhatToDoForEachFault(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + widgets(sized) + widget("w", "")})
	w.weir("doctor", "--git-url", w.url).exits(0).says("✓ git", "✓ api", "✓ rbac", "✓ watch", "✓ memory")

	w.restrict()
	w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "") + widget("w", "")})
	w.proxy.SilenceWatches(true)
	w.wroteNothing(func() {
		w.weir("doctor", ".", "--prune").exits(1).says(
			"weir may not get, create, patch, delete deployments.apps in namespace "+w.ns,
			"weir may not list, watch configmaps across the cluster", "--k8s-allow-namespace",
			"the server has no kind Widget", "went silent", "load balancer")
	})
	w.weir("doctor", "--git-url", w.url, "--git-branch", "nosuch").exits(1).says("✗ git", "Push it")
}

func TestAPIRefusesWhatABrowserCouldBeMadeToSend(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": stay})
	d := w.start()
	for name, c := range map[string]struct {
		change func(*http.Request)
		body   string
		want   int
	}{
		"plain":         {func(*http.Request) {}, `{"resume":{}}`, http.StatusOK},
		"rebound name":  {func(r *http.Request) { r.Host = "example.com" }, `{"resume":{}}`, http.StatusUnauthorized},
		"other origin":  {withHeader("Origin", "http://example.com"), `{"resume":{}}`, http.StatusForbidden},
		"unknown field": {func(*http.Request) {}, `{"resume":{"all":true}}`, http.StatusBadRequest},
		"no change":     {func(*http.Request) {}, ``, http.StatusBadRequest},
	} {
		request := newRequest(t, http.MethodPost, d.URL+"/api/v1/controls", c.body)
		c.change(request)
		code, _ := exchange(t, request)
		equal(t, "status of "+name, code, c.want)
	}
}

func TestTokensAreCheckedForReadingAndWritingApart(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("$NS:a", "1")})
	server := w.overSSH()
	w.install("--apply", "--api-auth", "token", "--git-key-file", server.KeyFile, "--git-known-hosts", server.KnownHosts).exits(0)
	d := w.runPod()
	as := func(role string) {
		w.kubectl("create", "serviceaccount", role)
		w.kubectl("create", "-n", "$NS-weir", "rolebinding", role, "--role", "weir."+role, "--serviceaccount", "$NS:"+role)
		token, err := cluster.Token(t.Context(), w.ns, role)
		check(t, err)
		w.env = []string{"WEIR_TOKEN=" + token}
	}
	w.awaitValue("a", "1")
	for _, open := range []string{"/healthz", "/readyz", "/metrics", "/"} {
		eventually(t, open+" answers", func() bool { return d.Probe(open) == http.StatusOK })
	}
	d.weir("status").exits(1).says("needs a bearer token", "WEIR_TOKEN")
	w.env = []string{"WEIR_TOKEN=n0t-a-t0ken"}
	lacks(t, d.weir("status").exits(1).says("does not accept the token").text()+d.Log(), "n0t-a-t0ken")

	as("stranger")
	d.weir("status").exits(1).says(":stranger may not get")
	as("viewer")
	d.weir("status").exits(0)
	for _, write := range [][]string{{"sync"}, {"suspend", "-m", "no"}, {"lock", "-w", "$NS:deployment/web"}} {
		d.weir(write...).exits(1).says(":viewer may not update")
	}
	as("operator")
	d.weir("suspend", "-m", "a test").exits(0)
	eventually(t, "the history says who", func() bool {
		return slices.ContainsFunc(d.records(), func(r status.Record) bool {
			return r.By == "system:serviceaccount:"+w.ns+":operator"
		})
	})
}
