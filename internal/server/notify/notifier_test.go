package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

var (
	owner   = object.Owner{Namespace: "weir", Name: "default"}
	badFile = object.Problem{
		Severity: object.Error, Origin: object.Origin{File: "a.yaml", Line: 3}, Message: "is broken", Hint: "Mend it.",
	}
	repair = OfRepair(status.Change{ID: "shop:configmap/a", Detail: "data.key changed"})
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func saved(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// at is a leader's status. The commit is applied if there is no problem.
func at(commit string, problems ...object.Problem) status.Source {
	s := status.Source{Leading: true}
	s.Synced.Commit, s.Problems = commit, problems
	if len(problems) == 0 {
		s.Applied.Commit = commit
	}
	return s
}

func with(s status.Source, condition object.Condition) status.Source {
	health := object.Health{Condition: condition, Reason: "CrashLoopBackOff"}
	s.Objects.Total, s.Unhealthy = 1, []status.Rollout{{ID: "shop:deployment/web", Health: health}}
	s.Health.Add(condition)
	return s
}

// scene is a notifier on a fake clock, whose requests never leave the process.
type scene struct {
	*Notifier
	t *testing.T

	lock   sync.Mutex
	status status.Source
	// fault answers in the receiver's place.
	fault    http.HandlerFunc
	requests int
	told     []string
	log      strings.Builder
}

func play(t *testing.T, kinds []Kind, story func(*scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scene{t: t, status: at("c1")}
		config := Config{JSONFiles: []string{saved(t, "http://127.0.0.1/s3cret")}, Kinds: kinds, After: 15 * time.Second}
		s.Notifier, client.Transport = New(config, owner, slog.New(slog.NewTextHandler(s, nil))), s
		var running sync.WaitGroup
		running.Go(func() {
			s.Run(t.Context(), func(context.Context) (now status.Source) {
				s.locked(func() { now = s.status })
				return now
			})
		})
		t.Cleanup(func() {
			running.Wait()
			client.Transport = nil
		})
		story(s)
	})
}

func (s *scene) locked(do func()) {
	s.lock.Lock()
	defer s.lock.Unlock()
	do()
}

func (s *scene) Write(line []byte) (n int, err error) {
	s.locked(func() { n, err = s.log.Write(line) })
	return n, err
}

func (s *scene) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	var fault http.HandlerFunc
	s.locked(func() { fault, s.requests = s.fault, s.requests+1 })
	if fault != nil {
		fault(answer, r)
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		return answer.Result(), nil
	}
	var m Message
	err := json.NewDecoder(r.Body).Decode(&m)
	s.locked(func() {
		for _, e := range m.Events {
			e.Message = strings.TrimPrefix(e.Message, `the error "`)
			s.told = append(s.told, fmt.Sprint(e.Kind, " ", e.subject(), " ", e.Count))
		}
		if m.Dropped > 0 {
			s.told = []string{fmt.Sprint(len(m.Events), " events, ", m.Dropped, " dropped")}
		}
	})
	return answer.Result(), err
}

// after lets time pass, and checks what the receiver has taken meanwhile.
func (s *scene) after(d time.Duration, want ...string) {
	s.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	var told []string
	s.locked(func() { told, s.told = s.told, nil })
	same(s.t, "told", told, want)
}

func (s *scene) shows(now status.Source, d time.Duration, want ...string) {
	s.t.Helper()
	s.locked(func() { s.status = now })
	s.after(d, want...)
}

func (s *scene) fails(fault http.HandlerFunc) { s.locked(func() { s.fault, s.requests = fault, 0 }) }

func answering(code int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			w.Header().Set(name, value)
		}
		http.Error(w, r.URL.String(), code)
	}
}

func TestLastingFailureIsToldOnceAndSoIsItsEnd(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.shows(at("c2", badFile), 10*time.Second)
		s.shows(at("c3"), time.Minute)
		s.shows(at("c4", badFile), time.Minute, "failed a.yaml 1")
		reworded := badFile
		reworded.Line, reworded.Message = 9, "is broken in another way"
		s.shows(at("c5", reworded), 3*time.Hour)
		s.shows(at("c6"), 10*time.Second)
		s.shows(at("c7", badFile), time.Minute)
		s.shows(at("c8"), time.Minute, "recovered a.yaml 1")
		s.shows(at("c8", object.Problem{Severity: object.Warning, Message: "is odd"}), time.Hour)
	})
}

func TestLosingTheClusterIsToldAndMendsNothing(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.shows(at("c2", badFile), time.Minute, "failed a.yaml 1")
		cutOff := status.Source{Leader: "the last one known"}
		cutOff.Problems = []object.Problem{{Severity: object.Error, Message: "cannot take the Lease: refused"}}
		s.shows(cutOff, time.Minute, "failed cannot take the Lease 1")
		s.shows(status.Source{Leader: "another"}, time.Minute, "recovered cannot take the Lease 1")
		s.shows(at(""), time.Minute)
		s.shows(at("c2", badFile), time.Minute)
		s.shows(at("c3"), time.Minute, "recovered a.yaml 1")
	})
}

func TestWorkloadBetweenTwoCrashesHasNotRecovered(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.shows(with(at("c1"), object.Progressing), time.Minute)
		s.shows(with(at("c1"), object.Failing), time.Minute, "failed shop:deployment/web 1")
		s.shows(with(at("c1"), object.Progressing), time.Minute)
		s.shows(with(at("c1"), object.Failing), time.Minute)
		s.shows(at("c1"), time.Minute, "recovered shop:deployment/web 1")
	})
}

func TestRepeatedRepairsAreMerged(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.Publish(repair)
		s.after(time.Second, "drifted shop:configmap/a 1")
		for range 20 {
			s.Publish(repair)
			s.after(time.Minute)
		}
		s.after(quiet, "drifted shop:configmap/a 20")
		s.after(quiet)
		s.Publish(repair)
		s.after(time.Second, "drifted shop:configmap/a 1")
	})
}

func TestOnlyTheChosenKindsAreTold(t *testing.T) {
	play(t, []Kind{Held, Drifted}, func(s *scene) {
		now := at("c2", badFile)
		now.Held, now.Drift = []status.Hold{{ID: "namespace/shop"}}, []status.Drift{{ID: "shop:service/web"}}
		s.shows(now, time.Minute, "drifted shop:service/web 1", "held namespace/shop 1")
		s.shows(at("c3"), time.Minute)
	})
}

func TestMessageIsSentAgainUntilItIsTaken(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.fails(answering(http.StatusServiceUnavailable))
		s.shows(at("c2", badFile), time.Hour)
		s.shows(at("c3"), time.Hour)
		same(s.t, "problems", len(s.Problems()), 1)
		s.locked(func() { same(s.t, "lines logged", strings.Count(s.log.String(), "\n"), 1) })
		s.fails(nil)
		s.after(2*time.Minute, "failed a.yaml 1", "recovered a.yaml 1")
		same(s.t, "problems", len(s.Problems()), 0)
	})
}

func TestRateLimitsAreObeyed(t *testing.T) {
	for _, slack := range []bool{true, false} {
		play(t, Kinds, func(s *scene) {
			s.fails(answering(http.StatusTooManyRequests, "Retry-After: 600"))
			if !slack {
				reset := fmt.Sprint("X-Ratelimit-Reset: ", time.Now().Unix()+600)
				s.fails(answering(http.StatusForbidden, "X-Ratelimit-Remaining: 0", reset))
			}
			s.Publish(repair)
			s.after(time.Second)
			s.fails(nil)
			s.after(9 * time.Minute)
			s.after(2*time.Minute, "drifted shop:configmap/a 1")
		})
	}
}

func TestRefusedMessageDoesNotHoldUpTheNext(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.fails(answering(http.StatusBadRequest))
		s.shows(at("c2", badFile), time.Hour)
		s.locked(func() { same(s.t, "requests", s.requests, 1) })
		s.fails(nil)
		s.shows(at("c3"), time.Minute, "recovered a.yaml 1")
	})
}

func TestReceiverThatHangsBlocksNoCallerAndFillsNoMemory(t *testing.T) {
	play(t, Kinds, func(s *scene) {
		s.fails(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		for i := range 500 {
			began := time.Now()
			s.Publish(Event{Kind: Released, Commit: fmt.Sprint(i)})
			s.Refresh()
			s.Problems()
			same(s.t, "time spent waiting", time.Since(began), 0)
			s.after(time.Second)
		}
		s.fails(nil)
		s.after(2*time.Minute, "200 events, 300 dropped")
	})
}

func TestNoFailureShowsTheURL(t *testing.T) {
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server
	}
	elsewhere := serve(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	quoting := serve(answering(http.StatusNotFound))
	for name, address := range map[string]string{
		"quoted in the answer": quoting.URL,
		"redirected":           serve(answering(http.StatusTemporaryRedirect, "Location: "+elsewhere.URL+"/s3cret")).URL,
		"redirected badly":     serve(answering(http.StatusFound, "Location: http://127.0.0.1:port/s3cret")).URL,
		"cut off":              serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL,
		"no TLS":               strings.Replace(quoting.URL, "http:", "https:", 1),
		"malformed":            quoting.URL + "/%zz",
	} {
		var log strings.Builder
		file := saved(t, strings.Replace(address, "://", "://user:s3cret@", 1)+"/s3cret?key=s3cret")
		n := New(Config{SlackFiles: []string{file}}, owner, slog.New(slog.NewTextHandler(&log, nil)))
		r := n.receivers[0]
		r.add(Message{Events: []Event{repair}})
		_, err := r.send(t.Context())
		r.sender.failed(err, 1)
		if err == nil || strings.Contains(fmt.Sprint(err, n.Problems(), log.String()), "s3cret") {
			t.Errorf("%s: %v", name, err)
		}
	}
	lookup := &net.OpError{Err: &net.DNSError{Name: "s3cret.example.com", Err: "no such host"}}
	same(t, "a failed look-up", withoutURL(lookup, &url.URL{}).Error(), "cannot look up its host: no such host")
}

func TestFilesAreCheckedWithoutBeingQuoted(t *testing.T) {
	const address = "https://hooks.example.com/s3cret"
	got, err := readURL(saved(t, "\ufeff"+address+" \r\n"))
	same(t, "URL", fmt.Sprint(got, err), address+"<nil>")
	for want, config := range map[string]Config{
		"is empty":            {SlackFiles: []string{saved(t, "\n")}},
		"more than one line":  {JSONFiles: []string{saved(t, address+"\n"+address)}},
		"must hold an https":  {SlackFiles: []string{saved(t, "hooks.example.com/s3cret")}},
		"nothing else":        {SlackFiles: []string{saved(t, address+" # ops")}},
		"the name of a file":  {SlackFiles: []string{address}},
		"invisible character": {Commits: CommitConfig{Host: GitHub, TokenFile: saved(t, "s3cret\u200b")}},
	} {
		if text := fmt.Sprint(config.Check()); !strings.Contains(text, want) || strings.Contains(text, "s3cret") {
			t.Errorf("got %q, want %q", text, want)
		}
	}
}
