package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// renderChosen renders the wanted commit if the gate lets it through, or if it changes nothing. If not, it renders the one
// that the app is to stay at, so that drift is repaired to that.
func (r *renderer) renderChosen(ctx context.Context, wanted status.Revision) (*app.Rendering, error) {
	opened := r.session.opened
	choice := app.Choice{Pin: r.pin, Wanted: opened.Candidate(ctx, wanted, r.isPinned())}
	gate := opened.Gate()
	decision := gate.Decide(choice.Wanted)
	choice.Decided = decision.Commit
	if decision.Commit != wanted.Commit {
		kept, err := r.renderKept(ctx, decision.Commit, wanted)
		if err == nil {
			choice.Held, err = r.renderHeld(ctx, wanted)
		}
		switch {
		case err != nil:
			choice.StandsIn, choice.Held = true, nil
		case decision.Commit != gate.Current || !r.spec.SameChange(ctx, kept, choice.Held):
			kept.Choice = choice
			return kept, nil
		default:
			choice.Held = nil
		}
	}

	rendering, err := r.spec.Render(ctx, wanted, r.bases)
	if err != nil {
		return nil, err
	}
	rendering.Choice = choice
	if choice.StandsIn {
		rendering.Wait = "is in a commit that is held back"
	}
	return rendering, nil
}

// renderKept renders the commit that was last let through, or one that has a permit. That is checked like a pin, since
// it comes from the same Secret.
func (r *renderer) renderKept(ctx context.Context, commit string, wanted status.Revision) (*app.Rendering, error) {
	revision := r.session.opened.Current()
	switch {
	case commit == "":
		return nil, errors.New("no commit has been let through")
	case r.last != nil && r.last.Revision.Commit == commit:
		revision = r.last.Revision
	case r.spec.Repo() == nil:
		revision = status.Revision{Commit: commit}
	default:
		var err error
		revision, err = r.session.app.resolveMerged(ctx, commit, r.session.head().Commit)
		if err != nil {
			return nil, err
		}
		revision.Ref = cmp.Or(wanted.Ref, r.session.head().Ref)
	}
	return r.spec.Render(ctx, revision, r.bases)
}

// renderHeld renders the commit that is held back. It does so once for each commit, or the cache would go back and
// forth between that and the kept one at every poll.
func (r *renderer) renderHeld(ctx context.Context, wanted status.Revision) (*app.Rendering, error) {
	if r.last != nil && r.last.Held != nil && r.last.Held.Revision.Commit == wanted.Commit && !r.last.Held.Retry {
		return r.last.Held, nil
	}
	return r.spec.RenderAside(ctx, wanted, r.bases)
}

// noteChosen keeps a rendering for status, and logs the commit that it leaves waiting if that is news.
func (r *renderer) noteChosen(rendering *app.Rendering) {
	before := r.chosen.Swap(rendering)
	waited := before != nil && before.Wanted.Commit == rendering.Wanted.Commit
	if pending := r.session.app.Pending(); pending != nil && !waited {
		r.session.app.log.Info(pending.String(), "hint", pending.Hint())
	}
}

// awaitOpening has the choice made again when a window opens or a freeze ends.
func (r *renderer) awaitOpening() {
	if r.last != nil && r.session.opened.Outdated(r.last) && r.retryAt.IsZero() && r.fetchErr == nil {
		r.session.leadership.renders.AddAt(r.session, time.Now().Add(time.Second)) // It opened during the render.
	} else if pending := r.session.app.Pending(); pending != nil {
		r.session.leadership.renders.AddAt(r.session, pending.Opens)
	}
}

// Pending is the commit that is held back, or nil.
func (a *App) Pending() *status.Pending {
	s := a.session.Load()
	if s == nil {
		return nil
	}
	pending := s.opened.Pending(s.renderer.chosen.Load())
	if pending != nil {
		pending.App = a.options.Name
	}
	return pending
}

func (a *App) pendingList() []status.Pending {
	if pending := a.Pending(); pending != nil {
		return []status.Pending{*pending}
	}
	return nil
}

// heldBack gives an error if the app is not on its way to its head, or with a commit, to that one.
func (s *session) heldBack(commit string) []object.Problem {
	pending, pin := s.app.Pending(), s.app.controls.Known().Pin
	switch chosen := s.renderer.chosen.Load(); {
	case commit != "" && commit == s.opened.Current().Commit:
	case commit != "" && chosen != nil && commit == chosen.Revision.Commit && !chosen.StandsIn: // It waits for another app.
	case pending != nil:
		return []object.Problem{pending.Problem()}
	case pin.Commit != "" && !strings.HasPrefix(s.head().Commit, pin.Commit) && !s.app.spec.Retire:
		return []object.Problem{{
			Severity: object.Error, Message: "the head, " + s.head().Short() + ", is not applied: the app is " + pin.String(),
			Hint: "To end that: " + status.UnpinCommand(s.app.options.Name),
		}}
	}
	return nil
}

// permit stores an approval or an override between two passes, so that it is known which commit the app is at.
func (s *session) permit(ctx context.Context, change status.ControlChange) (err error) {
	if err := change.Check(); err != nil {
		return err
	}
	stopped := s.writer.runBetweenPasses(ctx, func(context.Context) {
		if change.Approve != nil {
			err = s.checkNotOvertaken(ctx, change.Approve.Commit)
		}
		if err == nil {
			cmp.Or(change.Approve, change.Override).From = s.opened.Current().Commit
			_, err = s.app.controls.Change(ctx, change)
		}
	})
	return cmp.Or(stopped, err)
}

// checkNotOvertaken refuses to approve a commit that the app has passed, since to go back takes the right to pin.
func (s *session) checkNotOvertaken(ctx context.Context, commit string) error {
	current, pin := s.opened.Current(), s.app.controls.Known().Pin
	if commit == current.Commit || pin.Commit != "" || !s.opened.HasPassed(ctx, commit) {
		return nil
	}
	if head, err := s.app.spec.Repo().Fetch(ctx); err == nil && head.Commit == commit {
		return nil // The ref has been moved back.
	}
	short := status.Revision{Commit: commit}.Short()
	return &object.HintedError{
		Err:  fmt.Errorf("nothing was approved, since the app is already at %s, which comes after %s", current.Short(), short),
		Hint: "To go back to it: weir pin " + short,
	}
}

// isApproved reports whether an approval is stored, and still has its effect.
func (s *session) isApproved(commit string) bool {
	stored, current := s.app.controls.Known().Approval, s.opened.Current().Commit
	return stored.Commit == commit && (stored.From == current || commit == current)
}

// permitAndSync is awaitSync for a request that may have an approval or an override.
func (s *session) permitAndSync(
	ctx context.Context, request SyncRequest, observer status.Observer,
) (status.Sync, *engine.Result) {
	var err error
	if approval := request.approval; approval.Commit != "" && !s.isApproved(approval.Commit) {
		err = s.permit(ctx, status.ControlChange{Approve: &approval})
	}
	report, result := s.awaitSync(ctx, request, observer)
	if pending := s.app.Pending(); request.Override != "" && pending != nil && pending.Awaits != status.ApprovalWait {
		override := status.Permit{Commit: pending.Commit, Note: status.Note{Reason: request.Override}}
		err = s.permit(ctx, status.ControlChange{Override: &override})
		report, result = s.awaitSync(ctx, request, observer)
	}
	if err != nil {
		return app.Conclude(report, []object.Problem{app.Problem(err)}), nil
	}
	return report, result
}

// ApprovalRequest approves one commit, and syncs.
type ApprovalRequest struct {
	// Revision names it. What a person has looked at is named by its ID, since HEAD may have moved.
	Revision string `json:"revision"`
	Reason   string `json:"reason,omitempty"`
	// Wait and TimeoutSeconds are as in a SyncRequest.
	Wait           bool    `json:"wait,omitempty"`
	TimeoutSeconds float64 `json:"timeoutSeconds,omitempty"`
}

var errNeedsNoApproval = &object.HintedError{
	Err:  errors.New("this app's commits need no approval"),
	Hint: "That takes --approval=manual, or on a Kustomization, the annotation " + object.ApprovalAnnotation + ": manual.",
}

// Approve checks an approval, and gives the sync that stores and applies it.
func (a *App) Approve(ctx context.Context, request ApprovalRequest) (SyncRequest, error) {
	s, err := a.currentSession(ctx)
	if err != nil {
		return SyncRequest{}, err
	}
	if !a.spec.Delivery.Manual {
		return SyncRequest{}, errNeedsNoApproval
	}
	revision, err := s.resolve(ctx, request.Revision, &fetchOnce{})
	if err != nil {
		return SyncRequest{}, fmt.Errorf("cannot approve %s: %w", request.Revision, err)
	}
	if pin := a.controls.Known().Pin; pin.Commit != "" && !strings.HasPrefix(revision.Commit, pin.Commit) {
		return SyncRequest{}, &object.HintedError{
			Err:  errors.New("nothing was approved, since the app is " + pin.String()),
			Hint: "To end that: " + status.UnpinCommand(a.options.Name),
		}
	}
	if err := s.checkNotOvertaken(ctx, revision.Commit); err != nil {
		return SyncRequest{}, err
	}
	approval := status.Permit{Commit: revision.Commit, Note: status.Note{Reason: request.Reason}}
	sync := SyncRequest{Wait: request.Wait, TimeoutSeconds: request.TimeoutSeconds, approval: approval}
	return sync, status.ControlChange{Approve: &approval}.Check()
}

// Approve is refused, since a person approves the diff of one app.
func (f *Fleet) Approve(context.Context, ApprovalRequest) (SyncRequest, error) {
	return SyncRequest{}, errNameAnApp
}

// resolve finds a revision that may be deployed, or with no name, the head. It fetches, and tells no app of what it finds.
func (s *session) resolve(ctx context.Context, name string, fetched *fetchOnce) (status.Revision, error) {
	repo := s.app.spec.Repo()
	if repo == nil {
		head, err := s.app.spec.Source.Fetch(ctx)
		if err == nil && name != "HEAD" && !strings.HasPrefix(head.Commit, strings.TrimPrefix(name, "sha256:")) {
			err = fmt.Errorf("its source is no git repo, and is now at %s", head.Short())
		}
		return head, err
	}
	head, err := fetched.head(ctx, repo)
	if err != nil && git.IsCommitID(name) {
		head = s.head() // The mirror may have it.
	} else if err != nil {
		return head, err
	}
	return s.app.resolveMerged(ctx, cmp.Or(name, "HEAD"), head.Commit)
}
