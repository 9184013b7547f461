package notify

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// forge serves the commit status API of one host, and refuses what that host would.
type forge struct {
	*commits
	t      *testing.T
	lock   sync.Mutex
	states map[string]string
	set    []string
	// ref is that of the last status.
	ref string
}

func newForge(t *testing.T, host Host) *forge {
	f := &forge{t: t, states: map[string]string{}}
	route, label := "POST /api/repos/ops/fleet/statuses/{sha}", "context"
	states := []string{"error", "failure", "pending", "success"}
	if host == GitLab {
		route, label = "POST /api/projects/ops%2Ffleet/statuses/{sha}", "name"
		states = []string{"pending", "running", "success", "failed", "canceled", "skipped"}
	}
	mux := http.NewServeMux()
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		f.lock.Lock()
		defer f.lock.Unlock()
		var fields map[string]string
		err := json.NewDecoder(r.Body).Decode(&fields)
		switch sha, state := r.PathValue("sha"), fields["state"]; {
		case r.Header.Get("Authorization") != "Bearer s3cret":
			http.Error(w, "bad credentials: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		case err != nil || r.Header.Get("Content-Type") != "application/json" || r.UserAgent() != "weir/test" ||
			!slices.Contains(states, state) || len(fields["description"]) > 140 || fields[label] != "weir/prod/weir/default":
			t.Errorf("malformed: %v %v", r.Header, fields)
		case sha == "gone" && host == GitHub:
			http.Error(w, `{"message":"No commit found for SHA"}`, http.StatusUnprocessableEntity)
		case sha == "gone":
			http.Error(w, `{"message":"404 Commit Not Found"}`, http.StatusNotFound)
		case state == "running" && f.states[sha] == state:
			http.Error(w, `{"message":"Cannot transition status via :run from :running"}`, http.StatusBadRequest)
		default:
			f.states[sha], f.set = state, append(f.set, sha+" "+state)
			f.ref = fields["ref"]
			w.WriteHeader(http.StatusCreated)
		}
	})
	mux.HandleFunc("GET /api/projects/ops%2Ffleet", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret" {
			http.Error(w, `{"message":"404 Project Not Found"}`, http.StatusNotFound)
			return
		}
		_, _ = fmt.Fprintf(w, `{"description":%q,"default_branch":"trunk"}`, strings.Repeat("long ", 1000))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	config := CommitConfig{Host: host, TokenFile: saved(t, "s3cret\r\n"), API: server.URL + "/api/", Project: "ops/fleet"}
	log := slog.New(slog.DiscardHandler)
	f.commits = New(Config{Cluster: "prod", UserAgent: "weir/test", Commits: config}, owner, log).commits
	return f
}

// shows checks the statuses that are set, and gives the last error.
func (f *forge) shows(s status.Source, want ...string) (last error) {
	f.t.Helper()
	f.see(s)
	for range 5 {
		if sent, err := f.send(f.t.Context()); sent {
			last = err
		}
	}
	f.lock.Lock()
	defer f.lock.Unlock()
	same(f.t, "statuses", f.set, want)
	f.set = nil
	return last
}

func TestEachCommitShowsHowItFared(t *testing.T) {
	for host, words := range map[Host]struct{ pending, failed, overtaken string }{
		GitHub: {"pending", "failure", "error"},
		GitLab: {"running", "failed", "canceled"},
	} {
		f := newForge(t, host)
		shows := func(s status.Source, want ...string) {
			t.Helper()
			same(t, "error", f.shows(s, want...), nil)
		}
		shows(status.Source{Leader: "another"})
		shows(with(at("c1"), object.Progressing), "c1 "+words.pending)
		shows(at("c1"), "c1 success")
		shows(at("c1"))
		shows(with(at("c1"), object.Progressing))
		shows(at("c1", object.Problem{Severity: object.Error, Message: "cannot fetch"}))
		shows(with(at("c1"), object.Failing), "c1 "+words.failed)
		shows(with(at("c1"), object.Progressing))
		shows(at("c2", badFile), "c2 "+words.failed)
		shows(with(at("c3"), object.Progressing), "c3 "+words.pending)
		shows(at("c4"), "c3 "+words.overtaken, "c4 success")

		torn := at("c5")
		torn.Synced.At = torn.Now.Add(time.Millisecond)
		shows(torn)

		f.see(at("gone"))
		shows(at("c6"), "c6 success")
	}
}

func TestStateThatGitLabHasAlreadyIsNoFailure(t *testing.T) {
	f := newForge(t, GitLab)
	f.states["c1"] = "running"
	same(t, "error", f.shows(with(at("c1"), object.Progressing)), nil)
}

// With no ref, GitLab takes any branch that has the commit, and refuses a commit that only a tag has.
func TestGitLabIsToldTheRefThatIsFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		host                  Host
		synced, fetched, want string
	}{
		"a branch":           {GitLab, "prod", "prod", "prod"},
		"a tag":              {GitLab, "v1.2.0", "v1.3.0", "v1.2.0"},
		"the default branch": {GitLab, "HEAD", "HEAD", "trunk"},
		"a pin":              {GitLab, "", "prod", "prod"},
		"a fixed commit":     {GitLab, "", "", ""},
		"GitHub":             {GitHub, "HEAD", "HEAD", ""},
	} {
		f, s := newForge(t, c.host), at("c1")
		s.Synced.Ref, s.Fetched.Ref = c.synced, c.fetched
		same(t, name+": error", f.shows(s, "c1 success"), nil)
		same(t, name, f.ref, c.want)
	}
}

func TestStatusesWaitForAGoodToken(t *testing.T) {
	f := newForge(t, GitHub)
	good := f.TokenFile
	f.TokenFile = saved(t, "old-s3cret")
	f.see(with(at("c1"), object.Progressing))
	same(t, "error", fmt.Sprint(f.shows(at("c1"))), "it answered 401 Unauthorized")
	f.TokenFile = good
	same(t, "error", f.shows(at("c2"), "c1 success", "c2 success"), nil)
}

func TestCommitWithObjectsOfUnknownHealthIsNotCalledHealthy(t *testing.T) {
	s := at("c1")
	s.Health.Unknown = 2
	same(t, "state", judge(s).state, Success)
	same(t, "words", judge(s).words, "Applied, and none has failed; the health of 2 objects is unknown")
}

func TestStatusSaysNothingOfTheCluster(t *testing.T) {
	for _, s := range []status.Source{at("c1", badFile), with(at("c1"), object.Failing)} {
		if words := judge(s).words; strings.Contains(words, "a.yaml") || strings.Contains(words, "shop") {
			t.Error(words)
		}
	}
}

func TestAPIIsFoundFromTheGitHost(t *testing.T) {
	for config, want := range map[CommitConfig]string{
		{Host: GitHub, Server: "github.com"}:           "https://api.github.com",
		{Host: GitHub, Server: "ssh.github.com"}:       "https://api.github.com",
		{Host: GitHub, Server: "acme.ghe.com"}:         "https://api.acme.ghe.com",
		{Host: GitHub, Server: "git.example.com"}:      "https://git.example.com/api/v3",
		{Host: GitLab, Server: "altssh.gitlab.com"}:    "https://gitlab.com/api/v4",
		{Host: GitLab, Server: "git.example.com:8443"}: "https://git.example.com:8443/api/v4",
	} {
		same(t, config.Server, config.api(), want)
	}
}

func TestCommitThatIsHeldBackIsPending(t *testing.T) {
	f := newForge(t, GitHub)
	waiting := func(commit string, awaits status.Wait) status.Source {
		s := at("c1")
		s.Fetched.Commit, s.Pending = commit, []status.Pending{{Revision: status.Revision{Commit: commit}, Awaits: awaits}}
		return s
	}
	same(t, "error", f.shows(waiting("c2", status.ApprovalWait), "c2 pending", "c1 success"), nil)
	same(t, "error", f.shows(waiting("c2", status.ApprovalWait)), nil)
	same(t, "error", f.shows(waiting("c3", status.WindowWait), "c2 error", "c3 pending"), nil)
	same(t, "error", f.shows(at("c3"), "c3 success"), nil)

	events := standing(waiting("c4", status.ApprovalWait))
	same(t, "events", len(events), 1)
	for _, e := range events {
		same(t, "event", string(e.Kind)+" "+e.Commit+" "+e.Hint, "waiting c4 Review it with: weir approve c4")
	}
}
