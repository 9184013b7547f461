package e2e

import (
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
	"github.com/weir-gitops/weir/test/testbed"
)

// inbox is Slack, a plain receiver and GitHub in one. It keeps a line for each thing that it is told.
type inbox struct {
	*httptest.Server
	t     *testing.T
	mu    sync.Mutex
	lines []string
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{t: t}
	in.Server = serve(t, func(_ http.ResponseWriter, r *http.Request) {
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
	})
	return in
}

// told gives the lines so far.
func (in *inbox) told() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.lines)
}

// await waits until one line has all of some texts.
func (in *inbox) await(parts ...string) {
	in.t.Helper()
	defer func() {
		if in.t.Failed() {
			in.t.Logf("told so far:\n%s", strings.Join(in.told(), ""))
		}
	}()
	eventually(in.t, fmt.Sprintf("it is told %q", parts), func() bool {
		return slices.ContainsFunc(in.told(), func(line string) bool { return hasAll(line, parts) })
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
		"--commit-status", "github", "--commit-status-api", in.URL,
		"--commit-status-token-file", w.file("status-token", "t0ken\n"))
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
	in.await("/json prod released", w.onServer("rev-parse", "main"), "web:2")

	w.proxy.Set(testbed.Answer(http.StatusBadGateway))
	in.await("/json prod failed", "the cluster cannot be reached")
	w.proxy.Set(nil)
	in.await("/json prod recovered", "the cluster cannot be reached")
	lacks(t, d.Log(), "t0ken", in.URL)
}

func TestReceiverThatHangsStopsNoSync(t *testing.T) {
	w := newWorld(t)
	var hanging sync.Map
	server := serve(t, func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/gone/") {
			http.Error(rw, "no such hook: "+r.URL.Path, http.StatusNotFound)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // until then, the server does not see the caller leave
		hanging.Store(strings.Split(r.URL.Path, "/")[1], true)
		<-r.Context().Done()
	})
	w.overHTTP()
	w.commit(files{"a.yaml": configMap("a", "0"), "bad.yaml": "kind: [broken"})
	d := w.start("--notify-after", "100ms",
		"--notify-json-file", w.file("hangs", server.URL+"/hangs/s3cret"),
		"--notify-slack-file", w.file("gone", server.URL+"/gone/s3cret"),
		"--commit-status", "gitlab", "--commit-status-api", server.URL,
		"--commit-status-token-file", w.file("status-token", "s3cret"))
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
