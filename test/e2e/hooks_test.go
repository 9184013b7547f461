package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/server/notify"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// tellOfPush is GitHub. It gives the status code of the answer.
func tellOfPush(t *testing.T, address, secret string) int {
	t.Helper()
	const body = `{"ref":"refs/heads/main"}`
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address, strings.NewReader(body))
	check(t, err)
	request.Header.Set("X-GitHub-Event", "push")
	request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestSignedPushToAnyReplicaIsSynced(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "0")})
	secretFile := w.file("webhook-secret", "shared words\n")
	replica := func() (*running, string) {
		address, err := testbed.FreeAddress()
		check(t, err)
		return w.launch("", "--webhook-secret-file", secretFile, "--webhook-listen", address), address
	}
	leader, ofLeader := replica()
	leader.awaitPass()
	standby, ofStandby := replica()
	standby.await("it knows the leader", func(s status.Source) bool { return s.Leader != "" })

	// The standby's first push makes the Secret that carries it, and its second changes it.
	for i, address := range []string{ofLeader, ofStandby, ofStandby} {
		commit := w.commit(files{"a.yaml": configMap("a", fmt.Sprint(i+1))})
		equal(t, "answer to another secret", tellOfPush(t, address, "other words"), http.StatusUnauthorized)
		equal(t, "answer", tellOfPush(t, address, "shared words"), http.StatusAccepted)
		leader.awaitApplied(commit)
	}
	equal(t, "the standby leads", standby.status().Leading, false)
	equal(t, "problems", fmt.Sprint(leader.status().Problems), "[]")
	equal(t, "the API on the webhooks' port", tellOfPush(t, ofLeader+"/api/v1/sync", ""), http.StatusUnauthorized)
}

// inbox is Slack, a plain receiver and GitHub in one. It keeps a line for each thing that it is told.
type inbox struct {
	*httptest.Server
	t     *testing.T
	mu    sync.Mutex
	lines []string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{t: t}
	in.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct {
			notify.Message
			Text, State, Context string
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		for _, e := range body.Events {
			in.lines = append(in.lines, fmt.Sprintln(r.URL.Path, body.Cluster, e.Kind, e.File, e.ID, e.Commit, e.Message))
		}
		in.lines = append(in.lines, fmt.Sprintln(r.URL.Path, r.Header.Get("Authorization"), body.Context, body.State, body.Text))
	}))
	t.Cleanup(in.Close)
	return in
}

func (in *inbox) await(parts ...string) {
	in.t.Helper()
	var lines []string
	defer func() {
		if in.t.Failed() {
			in.t.Logf("told so far:\n%s", strings.Join(lines, ""))
		}
	}()
	eventually(in.t, fmt.Sprintf("it is told %q", parts), func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		lines = slices.Clone(in.lines)
		return slices.ContainsFunc(lines, func(line string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		})
	})
}

func TestNewsReachesPeopleAndTheGitHost(t *testing.T) {
	w := newWorld(t)
	in := newInbox(t)
	w.overHTTP()
	w.useRegistry("web:1", "web:2")
	first := w.commit(files{"a.yaml": configMap("a", "1"), "web.yaml": app("web", "web:1")})
	d := w.start("--cluster-name", "prod", "--notify-after", "100ms",
		"--notify-json-file", w.file("json-url", in.URL+"/json\n"), "--notify-slack-file", w.file("slack-url", in.URL+"/slack\n"),
		"--commit-status", "github", "--commit-status-api", in.URL, "--commit-status-token-file", w.file("status-token", "t0ken\n"))
	in.await("/repos/", "/statuses/"+first, "Bearer t0ken", w.expand("weir/prod/$NS/default success"))

	broken := w.commit(files{"bad.yaml": "kind: [broken"})
	d.trySync()
	in.await("/json prod failed bad.yaml", broken)
	in.await("/slack", "✗ failed: bad.yaml:1")
	in.await("/statuses/"+broken, "failure")

	mended := w.commit(files{"bad.yaml": deleted})
	d.sync()
	in.await("/json prod recovered bad.yaml", mended)
	in.await("/statuses/"+mended, "success")

	w.edit("a", "by hand")
	in.await("/json prod drifted", "configmap/a", "was repaired")

	d.push(files{"data.yaml": claim("data", "")})
	w.commit(files{"data.yaml": deleted})
	d.trySync()
	in.await("/json prod held", "persistentvolumeclaim/data")

	d.release("web", "web:2").exits(0)
	in.await("/json prod released", w.server("rev-parse", "main"), "web:2")

	w.proxy.Set(testbed.Answer(http.StatusBadGateway))
	in.await("/json prod failed", "the cluster cannot be reached")
	w.proxy.Set(nil)
	in.await("/json prod recovered", "the cluster cannot be reached")
	lacks(t, d.Log(), "t0ken", in.URL)
}

func TestReceiverThatHangsStopsNoSync(t *testing.T) {
	w := newWorld(t)
	var hanging sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/gone/") {
			http.Error(rw, "no such hook: "+r.URL.Path, http.StatusNotFound)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // until then, the server does not see the caller leave
		hanging.Store(strings.Split(r.URL.Path, "/")[1], true)
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	w.overHTTP()
	w.commit(files{"a.yaml": configMap("a", "0"), "bad.yaml": "kind: [broken"})
	d := w.start("--notify-after", "100ms",
		"--notify-json-file", w.file("hangs", server.URL+"/hangs/s3cret"), "--notify-slack-file", w.file("gone", server.URL+"/gone/s3cret"),
		"--commit-status", "gitlab", "--commit-status-api", server.URL, "--commit-status-token-file", w.file("status-token", "s3cret"))
	for _, path := range []string{"hangs", "projects"} {
		eventually(t, "a request to /"+path+" hangs", func() bool {
			_, hangs := hanging.Load(path)
			return hangs
		})
	}
	d.awaitProblem("it answered 404")
	for _, value := range []string{"1", "2", "3"} {
		d.push(files{"a.yaml": configMap("a", value), "bad.yaml": "# mended"})
		w.edit("a", "by hand")
		w.awaitValue("a", value)
	}
	lacks(t, fmt.Sprint(d.status().Problems)+d.Log(), "s3cret")
	d.Stop(syscall.SIGTERM)
	contains(t, d.Log(), "msg=stopped")
}

func TestAPushReachesAFleetAndItsNewsNamesTheApp(t *testing.T) {
	w := newFluxWorld(t)
	in := newInbox(t)
	address, err := testbed.FreeAddress()
	check(t, err)
	w.startWith(files{"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1")}, kustomization("a")+kustomization("b"),
		"--webhook-secret-file", w.file("webhook-secret", "shared words"), "--webhook-listen", address,
		"--notify-after", "100ms", "--notify-slack-file", w.file("slack-url", in.URL+"/slack"))
	w.allReady(2)
	push := func(changes files) string {
		commit := w.commit(changes)
		equal(t, "answer", tellOfPush(t, address, "shared words"), http.StatusAccepted)
		return commit
	}

	w.ready("a", push(files{"b/bad.yaml": "kind: [broken"}))
	in.await("failed", w.ns+"/b", "b/bad.yaml:1")
	push(files{"b/bad.yaml": deleted})
	in.await("recovered", w.ns+"/b", "b/bad.yaml:1")
	w.edit("a", "by hand")
	in.await("drifted", w.ns+"/a", "configmap/a")
}
