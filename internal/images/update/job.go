package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// job makes at most one commit.
type job struct {
	runner   *Runner
	request  Request
	kind     status.UpdateKind
	plan     func(context.Context, *head) ([]*intent, error)
	observer status.Observer
	// automatic is set if a policy makes the commit. One workload then does not hold back the others.
	automatic bool
	// path is set if the workloads are in one that the app does not deploy.
	path string
	// refusal, if set, is why the job cannot begin.
	refusal error

	mirror *git.Mirror
}

// Do serves a request that has been checked, as far as the commit.
func (r *Runner) Do(ctx context.Context, request Request, observer status.Observer) Outcome {
	if request.Promote != nil {
		return r.promote(ctx, request, observer)
	}
	j := &job{runner: r, request: request, kind: request.Kind(), plan: r.newPlanner(request).plan, observer: observer}
	return j.run(ctx)
}

func ignoreEvents(status.Event) {}

// run begins again on the new head whenever someone else pushes first.
func (j *job) run(ctx context.Context) Outcome {
	began := status.NewImageUpdate(j.kind)
	began.By, began.DryRun, began.Job = oneLine(j.request.User), j.request.DryRun, j.request.Job
	began.Path = j.path
	o := Outcome{ImageUpdate: began, automatic: j.automatic}
	release := func() {}
	err := cmp.Or(j.refusal, j.prepare())
	if err == nil {
		err = git.RetryRaces(ctx, func(attempt int) error {
			if attempt == 1 {
				release = j.acquireRetrySlot(ctx)
			}
			o = Outcome{ImageUpdate: began, automatic: j.automatic}
			return j.attempt(ctx, &o)
		})
	}
	release()
	if o.Revision.Commit != "" && j.runner.Upstream != nil {
		j.runner.Upstream.Pushed(ctx)
	}
	o.conclude(err)
	return o
}

func (j *job) acquireRetrySlot(ctx context.Context) (release func()) {
	select {
	case j.runner.retrySlot <- struct{}{}:
		return func() { <-j.runner.retrySlot }
	case <-ctx.Done():
		return func() {}
	}
}

func (j *job) prepare() (err error) {
	if reason := j.runner.whyReadOnly(); reason != "" && !j.request.DryRun {
		return &object.HintedError{Err: errors.New(reason), Hint: "To see the diff, and commit it yourself, add --dry-run."}
	}
	if j.runner.PushBranch != "" && j.request.Wait {
		return &object.HintedError{
			Err:  fmt.Errorf("there is nothing to wait for: commits go to branch %s for review", j.runner.PushBranch),
			Hint: "Leave out --wait.",
		}
	}
	if j.path != "" && j.request.Wait {
		return &object.HintedError{
			Err:  fmt.Errorf("there is nothing to wait for: this app does not deploy %s", j.path),
			Hint: "Leave out --wait, and ask the daemon that does with: weir sync --wait",
		}
	}
	j.mirror, err = j.runner.spec.Repo().Mirror()
	return err
}

func (j *job) attempt(ctx context.Context, o *Outcome) error {
	j.observer.Begin("fetching")
	target, err := j.fetch(ctx)
	if err != nil {
		return err
	}
	j.observer.Begin("finding the images")
	h, err := j.open(ctx, target.base)
	if err != nil {
		return err
	}
	o.intents, err = j.plan(ctx, h)
	if err != nil {
		return err
	}
	j.observer.Begin("editing")
	snapshot := j.mirror.Snapshot(ctx, target.base)
	defer snapshot.Close()
	draft, err := j.edit(ctx, h, snapshot, o.intents)
	o.Review, o.unmerged = target.review, target.unmerged
	o.intents = merged(o.intents)
	// Workloads that are named together are meant to move together.
	allOrNone := !j.request.lenient() && !j.automatic
	switch {
	case err != nil:
		return err
	case allOrNone && slices.ContainsFunc(o.intents, func(in *intent) bool { return in.Err != nil }):
		return errRefused
	case j.request.DryRun:
		o.Diff, err = rewrite.Diff(draft)
		return err
	case len(draft.Changed()) == 0:
		return nil
	}
	j.observer.Begin("pushing")
	o.Revision, err = j.commit(ctx, draft, target, o.intents)
	o.unmerged = target.review
	return err
}

func (j *job) open(ctx context.Context, commit string) (*head, error) {
	if j.path != "" {
		return j.runner.openPath(ctx, commit, j.path)
	}
	return j.runner.open(ctx, commit)
}

// edit returns a draft with the intents carried out. It sets the Err of each one that cannot be.
func (j *job) edit(ctx context.Context, h *head, snapshot *git.CommitSnapshot, intents []*intent) (*git.Draft, error) {
	spec := j.runner.spec
	draft, err := spec.Draft(ctx, snapshot)
	if err != nil && h.path == "" { // The keys of another path may well be lacking.
		return nil, err
	}
	config := rewrite.Config{
		Render:      h.render,
		NoKustomize: spec.Renders.Options().Plain != nil,
		Updater:     j.runner.Updater,
		Spelling:    j.runner.Spelling,
	}
	return j.runner.editWithHooks(ctx, config, h, draft, intents)
}

// commit gives a revision only once it is pushed.
func (j *job) commit(ctx context.Context, draft *git.Draft, t target, intents []*intent) (status.Revision, error) {
	commit, err := j.mirror.Commit(ctx, draft, j.message(intents))
	if err == nil {
		err = j.push(ctx, commit.ID, t)
	}
	if err != nil {
		return status.Revision{}, err
	}
	commit.Ref = t.branch
	return artifact.RevisionOf(commit), nil
}

var errRefused = errors.New("a workload was refused")

// target is where a commit goes.
type target struct {
	// tip is where the branch is now, and base the commit to build on. They differ only on a branch for review.
	branch, tip, base string
	review, unmerged  bool
}

// fetch builds on the branch for review, if that has anything unmerged, so that nothing is proposed twice and nothing
// on it is lost.
func (j *job) fetch(ctx context.Context) (t target, err error) {
	synced, err := j.runner.spec.Repo().Fetch(ctx)
	if err == nil {
		_, err = j.runner.session.Verify(ctx, synced) // a commit of weir's must not vouch for what is under it
	}
	t.tip, t.base = synced.Commit, synced.Commit
	if err != nil || j.runner.whyReadOnly() != "" {
		return t, err
	}
	t.branch, err = j.mirror.Branch(ctx, j.runner.spec.Repo().Ref)
	if err != nil || j.runner.PushBranch == "" {
		return t, err
	}
	if j.runner.PushBranch == t.branch {
		return t, fmt.Errorf("the branch for review is %s, which is the branch that is synced", t.branch)
	}
	main := t.branch
	t.branch, t.review = j.runner.PushBranch, true
	t.tip, err = j.mirror.Tip(ctx, t.branch)
	if err != nil || t.tip == "" {
		return t, err
	}
	if err := j.runner.session.VerifyAside(ctx, t.tip); err != nil {
		return t, fmt.Errorf("on branch %s, %w", t.branch, err)
	}
	t.base, err = j.mirror.Combine(ctx, synced.Commit, t.tip, git.Message{
		Text: "Merge " + main + " into " + t.branch + j.runner.Footer, Committer: j.runner.Committer,
	})
	t.unmerged = t.base != synced.Commit
	if errors.Is(err, git.ErrConflict) {
		err = &object.HintedError{
			Err:  fmt.Errorf("branch %s conflicts with %s", t.branch, main),
			Hint: "Resolve that, or delete " + t.branch + ".",
		}
	}
	return t, err
}

func (j *job) push(ctx context.Context, commit string, t target) error {
	if !j.runner.session.Leads() {
		return kube.ErrLeaseLost
	}
	return j.mirror.Push(ctx, commit, t.branch, t.tip)
}
