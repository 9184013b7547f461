package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func receiver(name string, spec ...string) string {
	defaults := []string{"type: generic", "secretRef: {name: hook}", "resources: [{kind: GitRepository, name: repo}]"}
	return fluxObject("notification.toolkit.fluxcd.io/v1", "Receiver", name, withDefaults(spec, defaults...)...)
}

// hookOf waits until a Receiver has the path that Flux would give it, and until the daemon answers there.
func (w *fluxWorld) hookOf(address, name, token string) (url string) {
	w.t.Helper()
	path := fmt.Sprintf("/hook/%x", sha256.Sum256([]byte(token+name+w.ns)))
	equal(w.t, "the path",
		w.awaitCondition("receiver/"+name, "Ready", "True Succeeded", path).Text("status", "webhookPath"), path)
	w.d.await("it has started", func(s status.Source) bool { return len(s.Sources) > 0 })
	return "http://" + address + path
}

func (w *fluxWorld) requestOf(id string) string {
	w.t.Helper()
	return w.get(id).Text("metadata", "annotations", "reconcile.fluxcd.io/requestedAt")
}

func (w *fluxWorld) awaitEvent(kind, name string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		w.awaitKubectl(part, "get", "events", "--field-selector", "involvedObject.kind="+kind+",involvedObject.name="+name)
	}
}

func TestAPushToAReceiverIsDeployed(t *testing.T) {
	w, address := newFluxWorld(t), freeAddress(t)
	w.newSecret("hook", map[string]string{"token": "shared words"})
	first := w.startWith(files{"app/x.yaml": configMap("a", "1")},
		kustomization("app")+receiver("github", "type: github", "events: [ping, push]"), "--receiver-listen", address)
	w.ready("app", first)
	url := w.hookOf(address, "github", "shared words")
	const body = `{"ref": "refs/heads/main"}`
	send := func(url, event, secret string) int {
		return postJSON(t, url, body, "X-GitHub-Event", event, "X-Hub-Signature-256", signature(secret, body))
	}

	second := w.commit(files{"app/x.yaml": configMap("a", "2")})
	equal(t, "the answer to another secret", send(url, "push", "other words"), http.StatusBadRequest)
	equal(t, "the answer to another event", send(url, "issues", "shared words"), http.StatusBadRequest)
	equal(t, "the answer at another path", send(url+"0", "push", "shared words"), http.StatusNotFound)
	equal(t, "the request", w.requestOf("gitrepository/repo"), "")
	equal(t, "the answer", send(url, "push", "shared words"), http.StatusOK)
	w.ready("app", second)

	w.flux("get", "receivers").exits(0).says("github", "True", "Receiver initialized for path: /hook/")
	w.flux("reconcile", "receiver", "github").exits(0)
	w.flux("suspend", "receiver", "github").exits(0)
	eventually(t, "it is suspended", func() bool { return send(url, "push", "shared words") == http.StatusServiceUnavailable })
	w.flux("resume", "receiver", "github").exits(0)
	equal(t, "the answer", send(url, "push", "shared words"), http.StatusOK)

	// A new token ends the old path.
	w.kubectl("label", "secret", "hook", "reconcile.fluxcd.io/watch=Enabled")
	w.newSecret("hook", map[string]string{"token": "new words"})
	equal(t, "the answer at the new path", send(w.hookOf(address, "github", "new words"), "push", "new words"), http.StatusOK)
	equal(t, "the answer at the old one", send(url, "push", "shared words"), http.StatusNotFound)
	lacks(t, w.d.Log()+w.kubectl("get", "events", "-o", "yaml"), "/hook/", "shared words", "new words")

	// Flux leaves a finalizer on each.
	w.kubectl("patch", "receiver", "github", "--type=merge", "-p", `{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}`)
	w.kubectl("delete", "receiver", "github")
}

func TestAReceiverTellsOnlyWhatItSelectsAndMayReach(t *testing.T) {
	w, address := newFluxWorld(t), freeAddress(t)
	w.addTenant("other")
	w.newSecret("hook", map[string]string{"token": "t0ken"})
	team := func(name string) string {
		return strings.Replace(w.gitRepository(name, "suspend: true"), "labels: {", "labels: {team: shop, ", 1)
	}
	w.startWith(files{"x": ""}, team("web")+team("db")+w.gitRepository("$NS-other:theirs", "suspend: true")+
		receiver("hub", "type: dockerhub", "resources: [{kind: GitRepository, name: '*', matchLabels: {team: shop}}]",
			"resourceFilter: req.repository.name == res.metadata.name || res.metadata.name == 'repo'")+
		receiver("wide",
			"resources: [{kind: GitRepository, name: theirs, namespace: $NS-other}, {kind: GitRepository, name: db}]")+
		receiver("foreign", "resources: [{apiVersion: s3.example.com/v1, kind: Bucket, name: data}]")+
		receiver("typo", "resourceFilter: req.(")+receiver("google", "type: gcr")+receiver("early", "secretRef: {name: late}"),
		"--receiver-listen", address, "--controller-flag", "notification-controller:--no-cross-namespace-refs")

	equal(t, "the answer", postJSON(t, w.hookOf(address, "hub", "t0ken"), `{"repository": {"name": "web"}}`), http.StatusOK)
	equal(t, "web is told", w.requestOf("gitrepository/web") != "", true)
	equal(t, "the others' requests", w.requestOf("gitrepository/db")+w.requestOf("gitrepository/repo"), "")

	equal(t, "the answer", postJSON(t, w.hookOf(address, "wide", "t0ken"), ""), http.StatusInternalServerError)
	equal(t, "db is told", w.requestOf("gitrepository/db") != "", true)
	equal(t, "the other team's request", w.requestOf("$NS-other:gitrepository/theirs"), "")
	w.awaitEvent("Receiver", "wide", "cross-namespace references have been blocked")
	equal(t, "the answer", postJSON(t, w.hookOf(address, "foreign", "t0ken"), ""), http.StatusInternalServerError)
	w.awaitEvent("Receiver", "foreign", "not one of Flux's kinds")

	w.awaitCondition("receiver/typo", "Stalled", "True InvalidCELExpression: spec.resourceFilter")
	w.awaitCondition("receiver/google", "Ready", "False NotImplemented", "gcr")
	w.awaitCondition("receiver/early", "Ready", "False TokenNotFound", "late")
	w.d.awaitProblem("weir does not implement Receivers of the type gcr")
	w.newSecret("late", map[string]string{"token": "at last"})
	w.hookOf(address, "early", "at last")
}

// podWithAddress stands for a pod of weir's, whose process the test runs. Nothing connects to its address.
func (w *fluxWorld) podWithAddress(name, address string) {
	w.t.Helper()
	w.byHand(manifest("v1", "ServiceAccount", "weir", "")+
		manifest("v1", "Pod", name, "spec: {serviceAccountName: weir, containers: [{name: weir, image: 'weir:1'}]}"), "apply")
	w.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "-p",
		`{"status": {"podIP": "`+address+`", "podIPs": [{"ip": "`+address+`"}]}}`)
}

func TestFluxsServicesLeadToTheReplicaThatLeads(t *testing.T) {
	w := newFluxWorld(t)
	service := func(name, app, target string) string {
		return manifest("v1", "Service", name,
			"spec: {selector: {app: "+app+"}, ports: [{name: web, port: 80, targetPort: "+target+"}]}")
	}
	w.byHand(service("webhook-receiver", "notification-controller", "http-webhook")+service("other", "other", "9292"), "apply")
	before := w.kubectl("get", "service", "webhook-receiver", "-o", "yaml")
	replica := func(pod, ip string) (d *running, hooks, events string) {
		w.podWithAddress(pod, ip)
		hooks, events = freeAddress(t), freeAddress(t)
		w.d, w.env = nil, []string{"WEIR_POD_NAME=" + pod}
		return w.launchFlux("--receiver-listen", hooks, "--events-listen", events), hooks, events
	}
	awaitRoute := func(service, portName, ip, address string) {
		t.Helper()
		_, port, _ := strings.Cut(address, ":")
		selector := "endpointslice.kubernetes.io/managed-by=weir.dev,kubernetes.io/service-name=" + service
		const route = "jsonpath={.items[*].endpoints[*].addresses[*]} {.items[*].ports[*].name}:{.items[*].ports[*].port}"
		eventually(t, service+" leads to "+ip, func() bool {
			return w.kubectl("get", "endpointslices", "-l", selector, "-o", route) == ip+" "+portName+":"+port
		})
	}

	leader, hooks, events := replica("first", "192.0.2.1")
	awaitRoute("webhook-receiver", "web", "192.0.2.1", hooks)
	awaitRoute("notification-controller", "http", "192.0.2.1", events)
	// A team's own Service, as Flux's guide has it.
	w.byHand(service("receiver", "notification-controller", "9292"), "apply")
	awaitRoute("receiver", "web", "192.0.2.1", hooks)
	w.absent("endpointslice/other-weir-ipv4")

	standby, hooks, _ := replica("second", "192.0.2.2")
	standby.await("it knows the leader", func(s status.Source) bool { return s.Leader != "" })
	equal(t, "the standby's answer", postJSON(t, "http://"+hooks+"/hook/0", ""), http.StatusServiceUnavailable)
	leader.Stop(syscall.SIGTERM)
	awaitRoute("webhook-receiver", "web", "192.0.2.2", hooks)

	standby.Stop(syscall.SIGTERM)
	w.env = nil
	w.weir("uninstall", "-n", "$NS", "--yes").exits(0)
	lacks(t, w.kubectl("get", "endpointslices,services", "-o", "name"), "weir", "service/notification-controller")
	equal(t, "Flux's Service", w.kubectl("get", "service", "webhook-receiver", "-o", "yaml"), before)
}
