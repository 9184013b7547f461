package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

// providers is every kind of Provider in one server. It keeps each request as a line, and never answers below /hung/.
type providers struct {
	*httptest.Server
	w *fluxWorld

	mu    sync.Mutex
	lines []string
}

func (w *fluxWorld) startProviders(start func(http.Handler) *httptest.Server) *providers {
	p := &providers{w: w}
	p.Server = start(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		line := fmt.Sprintf("%s %s %s %s", r.URL.EscapedPath(), r.Header.Get("Authorization"), r.Header.Get("X-Team"), body)
		if r.Header.Get("X-Signature") == signature("signing words", string(body)) {
			line += " signed"
		}
		p.mu.Lock()
		p.lines = append(p.lines, line)
		p.mu.Unlock()
		switch {
		case strings.HasPrefix(r.URL.Path, "/hung/"):
			<-r.Context().Done()
		case strings.HasPrefix(r.URL.Path, "/gone/"):
			http.Error(out, "there is no "+r.URL.Path, http.StatusNotFound)
		case strings.HasSuffix(r.URL.Path, "/access_tokens"):
			_, _ = fmt.Fprint(out, `{"token": "app-token", "expires_at": "2100-01-01T00:00:00Z"}`)
		}
	}))
	w.t.Cleanup(p.Close)
	return p
}

// count gives the number of requests that have each of some texts.
func (p *providers) count(parts ...string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, line := range p.lines {
		if hasAll(line, p.w.expandAll(parts)) {
			n++
		}
	}
	return n
}

func (p *providers) await(times int, parts ...string) {
	p.w.t.Helper()
	defer func() {
		if p.w.t.Failed() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.w.t.Logf("the requests were:\n%s", strings.Join(p.lines, "\n"))
		}
	}()
	eventually(p.w.t, fmt.Sprintf("%d requests have %q", times, parts), func() bool { return p.count(parts...) >= times })
}

func provider(name, kind string, spec ...string) string {
	return fluxObject("notification.toolkit.fluxcd.io/v1beta3", "Provider", name, append(spec, "type: "+kind)...)
}

// alert sends the events of all Kustomizations to the Provider of its own name.
func alert(name string, spec ...string) string {
	defaults := []string{
		"providerRef: {name: " + name[strings.Index(name, ":")+1:] + "}", "eventSources: [{kind: Kustomization, name: '*'}]",
	}
	return fluxObject("notification.toolkit.fluxcd.io/v1beta3", "Alert", name, withDefaults(spec, defaults...)...)
}

func TestAlertsTellEachKindOfProvider(t *testing.T) {
	w := newFluxWorld(t)
	p := w.startProviders(httptest.NewServer)
	w.newSecret("slack", map[string]string{"address": p.URL + "/slack\n", "token": "xoxb-1\n"})
	w.newSecret("signed", map[string]string{"token": "signing words", "headers": "X-Team: shop\r\n"})
	objects := kustomization("app") +
		provider("slack", "slack", "address: http://127.0.0.1:1", "secretRef: {name: slack}", "channel: ops") +
		alert("slack", "eventMetadata: {cluster: prod}") +
		provider("signed", "generic-hmac", "address: "+p.URL+"/signed", "secretRef: {name: signed}") + alert("signed") +
		provider("errors", "discord", "address: "+p.URL+"/discord") + alert("errors", "eventSeverity: error") +
		provider("teams", "msteams", "address: "+p.URL+"/teams") + alert("teams", "exclusionList: [created]") +
		provider("pager", "alertmanager", "address: "+p.URL+"/api/v2/alerts") +
		alert("pager", "eventSeverity: error", "summary: prod")
	commit := w.startWith(files{"app/x.yaml": configMap("a", "1")}, objects)

	p.await(1, "/slack Bearer xoxb-1", `"channel":"ops"`, `"color":"good"`, "kustomization/app.$NS", "ConfigMap/$NS/a created",
		`{"title":"cluster","value":"prod"}`, `{"title":"revision","value":"main@sha1:`+commit+`"}`)
	p.await(1, "/signed  shop", `"reason":"ReconciliationSucceeded"`, `"reportingController":"kustomize-controller"`,
		`"revision":"main@`, " signed")

	w.publish(files{"app/x.yaml": "kind: ["})
	p.await(1, "/slack", `"color":"danger"`, "app/x.yaml")
	p.await(1, "/discord/slack", "app/x.yaml")
	p.await(1, "/teams", "AdaptiveCard", `"color":"attention"`, "app/x.yaml")
	firing := []string{
		"/api/v2/alerts", `"alertname":"FluxKustomizationBuildfailed"`, `"summary":"prod"`,
		`"reportingcontroller":"kustomize-controller"`,
	}
	p.await(1, firing...)
	equal(t, "the messages that are filtered out", p.count("/discord", "created")+p.count("/teams", "created")+
		p.count("/slack", "finished"), 0)

	w.flux("get", "alerts").exits(0).says("slack", "True")
	w.flux("get", "alert-providers").exits(0).says("pager", "True")
	w.flux("suspend", "alert", "slack").exits(0)
	w.flux("suspend", "alert-provider", "teams").exits(0)
	equal(t, "the problems", strings.Contains(fmt.Sprint(w.d.status().Problems), "Provider"), false)

	// Alertmanager would take the alert for resolved if a new leader did not go on telling it.
	w.d.Stop(syscall.SIGTERM)
	before := p.count(firing...)
	w.launchFlux()
	p.await(before+1, firing...)

	w.publish(files{"app/x.yaml": configMap("while-suspended", "1")})
	p.await(1, "/signed", "while-suspended created")
	w.flux("resume", "alert", "slack").exits(0)
	w.flux("resume", "alert-provider", "teams").exits(0)
	w.publish(files{"app/x.yaml": configMap("while-suspended", "2")})
	p.await(1, "/slack", "while-suspended configured")
	p.await(1, "/teams", "while-suspended configured")
	equal(t, "the messages while it was suspended", p.count("/slack", "while-suspended created"), 0)
}

func TestGitHostsShowHowEachCommitHasFared(t *testing.T) {
	w := newFluxWorld(t)
	p := w.startProviders(httptest.NewTLSServer)
	_, private := newRSAKey(t)
	w.newSecret("ca", map[string]string{"ca.crt": string(certificateOf(p.Server))})
	w.newSecret("token", map[string]string{"token": "git-token"})
	w.newSecret("app", map[string]string{
		"githubAppID": "1", "githubAppInstallationID": "2", "githubAppBaseURL": p.URL + "/api/v3",
		"githubAppPrivateKey": private,
	})
	host := func(kind, repo, secret string, spec ...string) string {
		spec = append(spec, "address: "+p.URL+repo, "secretRef: {name: "+secret+"}", "certSecretRef: {name: ca}")
		return provider(kind, kind, spec...) + alert(kind, "eventMetadata: {cluster: prod}")
	}
	w.newSecret("vars", map[string]string{"VALUE": "one"})
	commit := w.startWith(files{"app/x.yaml": configMap("a", "${VALUE}")},
		kustomization("app", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")+
			host("github", "/ops/fleet", "app")+host("gitea", "/ops/fleet.git", "token")+
			host("gitlab", "/ops/all/fleet", "token",
				`commitStatusExpr: "alert.spec.eventMetadata.cluster + '/' + event.involvedObject.name"`))

	uid, _, _ := strings.Cut(w.get("provider/github").Text("metadata", "uid"), "-")
	github := []string{
		"/api/v3/repos/ops/fleet/statuses/" + commit + " Bearer app-token", `"context":"kustomization/app/` + uid + `"`,
	}
	gitlab := []string{"/api/v4/projects/ops%2Fall%2Ffleet/statuses/" + commit + " Bearer git-token", `"name":"prod/app"`}
	p.await(1, append(github, `"state":"success"`, `"description":"reconciliation succeeded"`)...)
	p.await(1, append(gitlab, `"state":"success"`)...)
	p.await(1, "/api/v1/repos/ops/fleet/statuses/"+commit+" token git-token", `"state":"success"`)
	w.flux("reconcile", "kustomization", "app").exits(0)

	// The same failure twice within the rate limit must not leave the commit green.
	for round := 1; round <= 2; round++ {
		w.kubectl("delete", "secret", "vars")
		w.kubectl("annotate", "--overwrite", "kustomization/app", fmt.Sprint("reconcile.fluxcd.io/requestedAt=broken-", round))
		p.await(round, append(github, `"state":"failure"`)...)
		p.await(round, append(gitlab, `"state":"failed"`)...)
		equal(t, "the successes that were sent", p.count(append(github, `"state":"success"`)...), round)
		w.newSecret("vars", map[string]string{"VALUE": "one"})
		w.kubectl("annotate", "--overwrite", "kustomization/app", fmt.Sprint("reconcile.fluxcd.io/requestedAt=mended-", round))
		p.await(round+1, append(github, `"state":"success"`)...)
	}
	equal(t, "the tokens that the app was asked for", p.count("/access_tokens"), 1)
}

func TestOneTeamsProviderHoldsUpNoOtherAndShowsNoSecret(t *testing.T) {
	w, address := newFluxWorld(t), freeAddress(t)
	p := w.startProviders(httptest.NewServer)
	w.addTenant("spy")
	w.newSecret("hung", map[string]string{"address": p.URL + "/hung/s3cret"})
	w.newSecret("gone", map[string]string{"address": p.URL + "/gone/s3cret", "token": "s3cret-token"})
	w.newSecret("down", map[string]string{"address": "http://" + freeAddress(t) + "/s3cret?key=s3cret"})
	sources := "eventSources: [{kind: GitRepository, name: '*', namespace: $NS, matchLabels: {world: $NS}}]"
	w.startWith(files{"x": ""}, provider("hung", "slack", "secretRef: {name: hung}", "timeout: 60m")+alert("hung", sources)+
		provider("gone", "slack", "secretRef: {name: gone}")+alert("gone", sources)+
		provider("down", "slack", "secretRef: {name: down}")+alert("down", sources)+
		provider("fine", "generic", "address: "+p.URL+"/fine")+alert("fine", sources)+
		provider("$NS-spy:spy", "generic", "address: "+p.URL+"/spy")+alert("$NS-spy:spy", sources)+
		provider("pager", "pagerduty")+alert("lost"),
		"--events-listen", address, "--no-cross-namespace-refs")
	w.awaitCondition("gitrepository/repo", "Ready", "True")
	w.d.await("it has started", func(s status.Source) bool { return len(s.Sources) > 0 })
	p.await(1, "/hung/")

	// Another program posts, as it would to Flux.
	post := func(name, message string) int {
		return postJSON(t, "http://"+address, w.expand(`{"involvedObject": {
			"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "namespace": "$NS", "name": "`+name+`"},
			"severity": "info", "message": "`+message+`", "reportingController": "another",
			"metadata": {"source.toolkit.fluxcd.io/revision": "r1", "source.toolkit.fluxcd.io/token": "internal"}}`))
	}
	for _, event := range [][2]string{
		{"repo", "again"}, {"repo", "again"}, {"unlabelled", "not selected"}, {"repo", "the last"},
	} {
		equal(t, "the answer", post(event[0], event[1]), http.StatusAccepted)
	}
	equal(t, "the answer to no event", postJSON(t, "http://"+address, "{}"), http.StatusBadRequest)
	p.await(1, "/fine", "the last", `"metadata":{"revision":"r1"}`)
	equal(t, "the repeats", p.count("/fine", "again"), 1)
	equal(t, "the requests that must not be made", p.count("not selected")+p.count("/spy"), 0)
	equal(t, "the requests that hang", p.count("/hung/"), 1)

	for _, problem := range []string{
		"404 Not Found", "connection refused", "Providers of the type pagerduty", "there is no Provider", "cross-namespace",
	} {
		w.d.awaitProblem(problem)
	}
	w.awaitEvent("Alert", "gone", "NotificationDispatchFailed", "404 Not Found")
	w.awaitEvent("Alert", "down", "connection refused")
	w.awaitEvent("Provider", "pager", "NotImplemented")
	lacks(t, w.d.Log()+w.d.weir("status").says("pagerduty").text()+w.kubectl("get", "events", "-o", "yaml"), "s3cret")

	// What waits is sent once the Secret is put right, and a Provider that has gone is no problem.
	w.newSecret("down", map[string]string{"address": p.URL + "/mended"})
	p.await(1, "/mended", "the last")
	w.kubectl("patch", "provider", "gone", "--type=merge", "-p", `{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}`)
	w.kubectl("delete", "provider/gone", "alert/gone")
	w.d.await("none fails", func(s status.Source) bool { return !strings.Contains(fmt.Sprint(s.Problems), "cannot tell") })
}

func TestAControllerThatIsKeptGetsTheEventsAndKeepsItsKinds(t *testing.T) {
	w := newFluxWorld(t)
	p := w.startProviders(httptest.NewServer)
	objects := kustomization("app") + receiver("google", "type: gcr") +
		provider("all", "generic", "address: "+p.URL+"/provider") + alert("all")
	w.startWith(files{"app/x.yaml": configMap("a", "1")}, objects, "--keep-notification-controller",
		"--events-addr", p.URL+"/controller")
	p.await(1, "/controller", "ReconciliationSucceeded", `"kustomize.toolkit.fluxcd.io/revision":"main@`)
	equal(t, "the messages that weir sent itself", p.count("/provider"), 0)
	equal(t, "the Receiver's condition", conditionOf(w.get("receiver/google"), "Ready"), "")
	lacks(t, w.kubectl("get", "leases"), "notification-controller")
}
