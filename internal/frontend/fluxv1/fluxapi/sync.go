package fluxapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// syncStatus lists the commits up to a ref that are not applied. Where more waiting will not
// help, it answers with the cause, which fluxctl prints in place of a timeout.
func (s *Server) syncStatus(r *http.Request) (reply, error) {
	ctx, ref := r.Context(), r.URL.Query().Get("ref")
	if ref == "" {
		return reply{}, missing(errors.New("give a ref"))
	}
	pass, _, err := s.Daemon.View(ctx)
	if err != nil {
		return reply{}, err
	}
	revision, err := s.Source.Repo().Resolve(ctx, ref, "")
	if err != nil {
		return reply{}, err
	}
	mirror, err := s.Source.Repo().Mirror()
	if err != nil {
		return reply{}, err
	}
	// A short wait here saves fluxctl a retry, which would come a second later at the earliest.
	own := s.awaitRelease(ctx, revision.Commit)
	s.mu.Lock()
	settled, fetchErr := s.settled, s.fetchErr
	s.mu.Unlock()
	const most = 1000
	pending, err := mirror.Between(ctx, settled, revision.Commit, most)
	switch {
	case err != nil:
		return reply{}, err
	// A commit of weir's is applied once its own workloads are, whatever else is broken.
	case len(pending) == 0, len(own.Stages) > 1 && own.Stages[1].Verdict == status.Pass:
		return jsonReply([]string{}), nil
	case own.Review:
		return reply{}, errors.New("the commit went to branch " + own.Revision.Ref +
			" for review, and is applied once that is merged")
	}
	if pass != nil && !mirror.Contains(ctx, pass.Revision.Commit, revision.Commit) {
		pass = nil
	}
	if text := causes(s.obstacles(pass, own, fetchErr)); text != "" {
		return reply{}, errors.New(revision.Short() + " is not applied:\n" + text)
	}
	if pass == nil {
		s.Daemon.RequestFetch()
	}
	return jsonReply(pending), nil
}

// obstacles are what keeps a commit from being applied. The pass is nil if none has tried it.
func (s *Server) obstacles(pass *engine.Result, own status.ImageUpdate, fetchErr error) []object.Problem {
	problems := app.ControlProblems(s.Daemon.Controls(), "")
	for i := range problems {
		if pass == nil || len(pass.Skipped) > 0 {
			problems[i].Severity = object.Error
		}
	}
	if pass != nil && len(own.Stages) != 1 {
		problems = append(problems, pass.Problems...)
	} else if pass == nil && stillHolds(fetchErr) {
		problems = append(problems, app.Problem(fetchErr))
	}
	return problems
}

// stillHolds reports whether the error of the last fetch still blocks a commit. A failure to reach the repo does not,
// since the commit has been found since then.
func stillHolds(fetchErr error) bool {
	_, passing := errors.AsType[*git.FetchError](fetchErr)
	return fetchErr != nil && !passing
}

// awaitRelease gives the report of a commit of weir's, or none. It waits a moment for that to be applied.
func (s *Server) awaitRelease(ctx context.Context, commit string) (report status.ImageUpdate) {
	began := time.Now()
	for {
		s.mu.Lock()
		i := slices.IndexFunc(s.releases, func(r status.ImageUpdate) bool { return r.Revision.Commit == commit })
		if i >= 0 {
			report = s.releases[i]
		}
		s.mu.Unlock()
		if len(report.Stages) != 1 || report.Done || time.Since(began) > time.Second || ctx.Err() != nil {
			return report
		}
		pace.Sleep(ctx, 20*time.Millisecond)
	}
}
