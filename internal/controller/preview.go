package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

// Purpose is the command that a dry run is for.
type Purpose string

// The purposes.
const (
	// ForSync is of the head, or of the pinned commit.
	ForSync Purpose = "sync"
	// ForPin is of a revision.
	ForPin Purpose = "pin"
	// ForApproval is of a revision, or with none, of what waits for approval.
	ForApproval Purpose = "approval"
)

// PreviewRequest asks for a dry run.
type PreviewRequest struct {
	For      Purpose
	Revision string
}

// Check reports a request that makes no sense.
func (r PreviewRequest) Check() error {
	switch {
	case r.For != ForSync && r.For != ForPin && r.For != ForApproval:
		return errors.New("for must be sync, pin or approval")
	case r.For == ForPin && r.Revision == "", r.For == ForSync && r.Revision != "":
		return errors.New("a pin needs a revision, and a sync takes none")
	}
	return nil
}

// Preview shows what a revision would change in the cluster. For an approval, it gives nothing if no commit waits.
func (a *App) Preview(ctx context.Context, request PreviewRequest) ([]status.Preview, error) {
	return a.preview(ctx, request, &fetchOnce{})
}

func (a *App) preview(ctx context.Context, request PreviewRequest, fetched *fetchOnce) ([]status.Preview, error) {
	s, err := a.currentSession(ctx)
	if err != nil {
		return nil, err
	}
	if request.For == ForApproval && !a.spec.Delivery.Manual {
		return nil, errNeedsNoApproval
	}
	ctx, cancel := s.bound(ctx, app.DefaultTimeout)
	defer cancel()
	rendering, err := s.renderPreview(ctx, request, fetched)
	if err != nil {
		return nil, err
	}
	commit := rendering.Revision.Commit
	if request.For == ForApproval && request.Revision != "" {
		if err := s.checkNotOvertaken(ctx, commit); err != nil {
			return nil, err
		}
	}
	pending := s.wouldWait(ctx, rendering)
	if request.For == ForApproval && request.Revision == "" && pending == nil {
		return []status.Preview{}, nil
	}

	var report status.Sync
	stopped := s.writer.runBetweenPasses(ctx, func(context.Context) {
		s.writer.writing.begin("dry-running")
		report, err = s.opened.Preview(ctx, rendering)
	})
	if stopped != nil {
		return nil, stopped
	}
	if pending != nil {
		pending.App = a.options.Name
		report.Pending = []status.Pending{*pending}
	}
	if request.For == ForSync {
		report = app.Conclude(report, app.ControlWarnings(a.shown(a.controls.Known()), a.options.Name))
	}
	preview := status.Preview{App: a.options.Name, Sync: report}
	if request.For == ForPin {
		preview.GoesBack = commit == s.opened.History().Applied.Commit || s.opened.HasPassed(ctx, commit)
		preview.LastFailure = s.opened.LastFailure(commit)
	}
	return []status.Preview{preview}, err
}

func (s *session) renderPreview(ctx context.Context, request PreviewRequest, fetched *fetchOnce) (*app.Rendering, error) {
	pin := s.app.controls.Known().Pin
	var revision status.Revision
	var err error
	if request.For == ForPin { // As for the pin itself, HEAD is the commit last fetched.
		revision, err = s.app.resolveMerged(ctx, request.Revision, s.head().Commit)
		if err != nil {
			return nil, unknownRevisionError{err}
		}
	} else {
		revision, err = s.resolve(ctx, cmp.Or(request.Revision, pin.Commit), fetched)
		if err != nil {
			return nil, err
		}
	}
	rendering, err := s.app.spec.RenderAside(ctx, revision, s.opened.Engine.Ledger().Head().Bases)
	if err != nil {
		return nil, err
	}
	if request.For == ForPin {
		rendering.Pin = status.Pin{Commit: revision.Commit, Hooks: true} // They are shown, for a person to decide on.
	} else if strings.HasPrefix(revision.Commit, pin.Commit) {
		rendering.Pin = pin
	}
	return rendering, nil
}

// wouldWait says what the commit of a rendering would wait for, or gives nil.
func (s *session) wouldWait(ctx context.Context, rendering *app.Rendering) *status.Pending {
	pending := s.opened.WaitOf(s.opened.Candidate(ctx, rendering.Revision, rendering.Pin.Commit != ""))
	kept := s.renderer.chosen.Load()
	if pending != nil && kept != nil && !kept.StandsIn && s.app.spec.SameChange(ctx, kept, rendering) {
		return nil
	}
	return pending
}

// Preview gives that of each app that runs. It leaves out those to which an approval, or a pin, would not apply.
func (f *Fleet) Preview(ctx context.Context, request PreviewRequest) ([]status.Preview, error) {
	if request.For == ForApproval && request.Revision != "" {
		return nil, errNameAnApp
	}
	if err := f.awaitApps(ctx); err != nil {
		return nil, err
	}
	apps := slices.DeleteFunc(f.apps(), func(a *App) bool {
		return a.spec.Retire ||
			request.For == ForApproval && !a.spec.Delivery.Manual ||
			request.For == ForPin && a.spec.Repo() == nil
	})
	fetched := &fetchOnce{}
	each, failures := make([][]status.Preview, len(apps)), make([]error, len(apps))
	var previews errgroup.Group
	previews.SetLimit(4)
	for i, a := range apps {
		previews.Go(func() error {
			each[i], failures[i] = a.preview(ctx, request, fetched)
			_, lacksCommit := errors.AsType[unknownRevisionError](failures[i])
			if failures[i] != nil && !lacksCommit {
				each[i] = []status.Preview{{App: a.options.Name, Sync: status.Failure(app.Problem(failures[i]))}}
			}
			return nil
		})
	}
	theirs, errTheirs := joinPreviews(askPreview.askFollowers(ctx, f, request))
	_ = previews.Wait() // Each failure is in its app's report.
	all := append([]status.Preview{}, slices.Concat(append(each, theirs)...)...)
	slices.SortStableFunc(all, func(a, b status.Preview) int { return strings.Compare(a.App, b.App) })
	if len(all) == 0 {
		return all, cmp.Or(cmp.Or(failures...), errTheirs)
	}
	return all, nil
}

// joinPreviews gives those of the followers, with a failure in the place of each follower that does not answer or is
// starting. The error is the first reason that any has given for having no preview.
func joinPreviews(followers replies[[]status.Preview]) (previews []status.Preview, err error) {
	for _, reply := range followers {
		previews = append(previews, reply.answer...)
		err = cmp.Or(err, reply.err)
		if _, idle := errors.AsType[*NotLeadingError](reply.err); idle {
			previews = append(previews, status.Preview{Sync: status.Failure(app.Problem(reply.err))})
		}
	}
	return previews, err
}

// unknownRevisionError is a name that leads to no commit at which the app may be pinned.
type unknownRevisionError struct{ error }

func (e unknownRevisionError) Unwrap() error { return e.error }

// fetchOnce has each repo fetched only once for a request, however many apps follow it. The zero value is ready to use.
type fetchOnce struct {
	mu    sync.Mutex
	heads map[*artifact.Repo]func() (status.Revision, error)
}

func (f *fetchOnce) head(ctx context.Context, repo *artifact.Repo) (status.Revision, error) {
	f.mu.Lock()
	if f.heads == nil {
		f.heads = map[*artifact.Repo]func() (status.Revision, error){}
	}
	if f.heads[repo] == nil {
		f.heads[repo] = sync.OnceValues(func() (status.Revision, error) { return repo.Fetch(ctx) })
	}
	fetch := f.heads[repo]
	f.mu.Unlock()
	return fetch()
}
