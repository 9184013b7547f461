package fluxapi

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

const keptJobs = 100

type job struct {
	Result struct {
		Revision string  `json:"revision,omitempty"`
		Spec     *Spec   `json:"spec,omitempty"`
		Result   results `json:"result,omitempty"`
	}
	Err          string
	StatusString string
}

const running, succeeded, failed = "running", "succeeded", "failed"

// jobs keeps those that are running, and the last that have ended.
type jobs struct {
	mu    sync.Mutex
	byID  map[string]job
	ended []string
}

func (j *jobs) set(id string, state job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.byID == nil {
		j.byID = map[string]job{}
	}
	j.byID[id] = state
	if state.StatusString != running {
		j.ended = append(j.ended, id)
		if len(j.ended) > keptJobs {
			delete(j.byID, j.ended[0])
			j.ended = j.ended[1:]
		}
	}
}

func (j *jobs) get(id string) (job, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	state, found := j.byID[id]
	return state, found
}

var validJobID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func newJobID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b) // it never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *Server) job(r *http.Request) (reply, error) {
	id := r.URL.Query().Get("id")
	state, found := s.jobs.get(id)
	if !found && validJobID.MatchString(id) {
		state, found = s.jobFromNote(r.Context(), id)
	}
	if !found {
		return reply{}, missing(fmt.Errorf("there is no job %q; the daemon may have restarted since", id))
	}
	return jsonReply(state), nil
}

func (s *Server) updateManifests(r *http.Request) (reply, error) {
	spec, err := decode[Spec](r)
	if err != nil {
		return reply{}, err
	}
	return s.submit(r.Context(), spec)
}

func causeOf(r *http.Request) Cause {
	return Cause{r.URL.Query().Get("message"), r.URL.Query().Get("user")}
}

func (s *Server) updateImages(r *http.Request) (reply, error) {
	query := r.URL.Query()
	spec := imageSpec{
		ServiceSpecs: query["service"],
		ImageSpec:    query.Get("image"),
		Kind:         query.Get("kind"),
		Excludes:     query["exclude"],
	}
	return s.submit(r.Context(), Spec{"image", causeOf(r), encode(spec)})
}

func (s *Server) updatePolicies(r *http.Request) (reply, error) {
	spec, err := decode[json.RawMessage](r)
	if err != nil {
		return reply{}, err
	}
	return s.submit(r.Context(), Spec{"policy", causeOf(r), spec})
}

// submit starts a job, and answers with its ID. It records the job first, since fluxctl gives up if it is not found. A
// dry run is made at once, and its failure is the answer.
func (s *Server) submit(ctx context.Context, spec Spec) (reply, error) {
	id := newJobID()
	work := func(ctx context.Context, end func(job)) { end(s.sync(ctx)) }
	var request update.Request
	if spec.Type != "sync" {
		var err error
		request, err = requestOf(spec)
		if err != nil {
			return reply{}, err
		}
		request.Job, request.TimeoutSeconds = id, s.timeoutSeconds()
		work = func(ctx context.Context, end func(job)) { s.release(ctx, spec, request, end) }
	}
	if _, _, err := s.Daemon.View(ctx); err != nil {
		return reply{}, err
	}
	began := time.Now()
	s.jobs.set(id, job{StatusString: running})
	s.Signals.JobBegan(id)
	end := func(state job) {
		s.jobs.set(id, state)
		s.Signals.JobEnded(id, state.Err, time.Since(began))
	}
	if !request.DryRun {
		go work(context.WithoutCancel(ctx), end)
		return jsonReply(id), nil
	}
	work(ctx, end)
	if state, _ := s.jobs.get(id); state.Err != "" {
		return reply{}, errors.New(state.Err)
	}
	return jsonReply(id), nil
}

// timeoutSeconds returns --sync-timeout if that is longer than weir's default timeout, and otherwise 0 for the default.
func (s *Server) timeoutSeconds() float64 {
	if s.Flags.SyncTimeout > app.DefaultTimeout {
		return s.Flags.SyncTimeout.Seconds()
	}
	return 0
}

// sync ends when the pass has, so that it fails with the real cause.
func (s *Server) sync(ctx context.Context) (state job) {
	report, err := s.Daemon.Sync(ctx, controller.SyncRequest{TimeoutSeconds: s.timeoutSeconds()}, func(status.Event) {})
	if err != nil {
		report = status.Failure(app.Problem(err))
	}
	state.Result.Revision, state.StatusString = report.Revision.Commit, succeeded
	if !report.Failed() {
		return state
	}
	state.StatusString, state.Err = failed, causes(report.Problems)
	s.mu.Lock()
	defer s.mu.Unlock()
	// fluxctl knows these words, and goes on to wait for the revision.
	unverified, ok := errors.AsType[*git.UnverifiedError](s.fetchErr)
	if ok && unverified.Verified != "" && unverified.Verified == report.Revision.Commit {
		state.Err = fmt.Sprintf("The branch HEAD in the git repo is not verified: %v. The last verified commit was %.8s.",
			unverified, unverified.Verified)
	}
	return state
}

// release ends the job with the commit. fluxctl follows the rest through the sync status.
func (s *Server) release(ctx context.Context, spec Spec, request update.Request, end func(job)) {
	began := time.Now()
	var once sync.Once
	conclude := func(report status.ImageUpdate) {
		once.Do(func() {
			state := jobOf(spec, request, report)
			s.writeNote(request.Job, spec, report)
			s.Signals.ReleaseEnded(request, state.Err == "", time.Since(began))
			end(state)
		})
	}
	report, err := s.Daemon.Release(ctx, request, func(event status.Event) {
		if event.Release != nil {
			conclude(*event.Release)
		}
	})
	if err != nil {
		report.Problems = append(report.Problems, app.Problem(err))
	}
	conclude(report)
}

func jobOf(spec Spec, request update.Request, report status.ImageUpdate) (state job) {
	state.StatusString = succeeded
	state.Result.Spec, state.Result.Result = &spec, resultsOf(report)
	state.Result.Revision = report.Revision.Commit
	if report.Revision.Commit != "" {
		return state
	}
	jobFailed := slices.ContainsFunc(report.Problems, func(p object.Problem) bool {
		return p.Severity == object.Error && p.ID == ""
	})
	// A dry run that would update some workloads succeeds, and lists the failures of the others.
	updatesAny := slices.ContainsFunc(report.Workloads, func(w status.Updated) bool { return w.Skipped == "" })
	if report.Failed() && (jobFailed || !request.DryRun || !updatesAny) {
		state.StatusString, state.Err = failed, causes(report.Problems)
		return state
	}
	// A release that was asked for by name and could not be made must not pass for one that was not needed.
	var reasons []string
	for _, w := range report.Workloads {
		if !request.All && !request.DryRun && w.Skipped != "" && w.Skipped != status.UpToDate {
			reasons = append(reasons, w.ID+": "+w.Skipped)
		}
	}
	if len(reasons) > 0 {
		state.StatusString, state.Err = failed, "no changes made in repo: "+strings.Join(reasons, "; ")
	}
	return state
}
