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
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Outcome is a job's report, and what there is to follow into the cluster.
type Outcome struct {
	status.ImageUpdate
	intents []*intent
	// err is why the job as a whole failed.
	err error
	// unmerged is set if the job leaves anything on the branch for review that the synced one lacks.
	unmerged bool
}

// job makes at most one commit.
type job struct {
	runner   *Runner
	request  Request
	kind     status.UpdateKind
	plan     func(context.Context, *head) ([]*intent, error)
	observer status.Observer
	// unasked is set for the commit of a policy, in which one workload does not hold back the others.
	unasked bool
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
	m := &manual{runner: r, request: request, scanner: &scanner{runner: r}}
	return (&job{runner: r, request: request, kind: request.Kind(), plan: m.plan, observer: observer}).run(ctx)
}

// run begins again on the new head whenever someone else pushes first.
func (j *job) run(ctx context.Context) Outcome {
	began := status.NewImageUpdate(j.kind)
	began.By, began.DryRun, began.Job = oneLine(j.request.User), j.request.DryRun, j.request.Job
	began.Path = j.path
	o := Outcome{ImageUpdate: began}
	release := func() {}
	err := cmp.Or(j.refusal, j.prepare())
	if err == nil {
		err = git.RetryRaces(ctx, func(attempt int) error {
			if attempt == 1 {
				release = j.acquire(ctx)
			}
			o = Outcome{ImageUpdate: began}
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

func (j *job) acquire(ctx context.Context) (release func()) {
	select {
	case j.runner.slot <- struct{}{}:
		return func() { <-j.runner.slot }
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
	if err == nil {
		o.intents, err = j.plan(ctx, h)
	}
	if err != nil {
		return err
	}
	j.observer.Begin("editing")
	snapshot := j.mirror.Snapshot(ctx, target.base)
	defer snapshot.Close()
	draft, err := j.edit(ctx, h, snapshot, o.intents)
	o.Review, o.unmerged, o.intents = target.review, target.unmerged, merged(o.intents)
	switch {
	case err != nil:
		return err
	// Workloads that are named together are meant to move together.
	case !j.request.lenient() && !j.unasked && slices.ContainsFunc(o.intents, func(in *intent) bool { return in.Err != nil }):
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

// edit gives each intent that cannot be carried out its Err.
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
	} else if j.runner.PushBranch == t.branch {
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

// conclude reports each workload, and how the commit went.
func (o *Outcome) conclude(err error) {
	var causes []string
	for _, in := range o.intents {
		updated := status.Updated{ID: in.name, Updates: in.shown(), Files: in.Files}
		if in.Err != nil {
			o.Problems = append(o.Problems, in.problem(object.Error, in.Err))
			continue
		} else if err != nil {
			continue
		}
		for _, warning := range in.warnings {
			o.Problems = append(o.Problems, in.problem(object.Warning, warning))
		}
		if len(in.Updates) == 0 {
			updated.Skipped = cmp.Or(in.skipped, status.UpToDate)
		} else if in.cause != "" {
			causes = append(causes, in.cause)
		}
		o.Workloads = append(o.Workloads, updated)
	}
	o.err, o.Cause = err, object.FirstFew(causes)
	if err != nil && !errors.Is(err, errRefused) {
		o.Problems = append(o.Problems, app.Problem(err))
	}
	switch {
	case o.DryRun:
	case o.Revision.Commit != "":
		o.ImageUpdate = o.With(status.Committed, status.Pass, o.whereTo())
	case o.Failed():
		o.ImageUpdate = o.With(status.Committed, status.Fail, "nothing was pushed")
	case len(o.followed()) > 0:
		o.ImageUpdate = o.With(status.Committed, status.Pass, "git has it already")
	}
}

// whereTo is the detail of a commit that has been pushed.
func (o *Outcome) whereTo() string {
	detail := o.Revision.Short() + " to " + o.Revision.Ref
	if o.Cause != "" {
		detail += ", since " + o.Cause
	}
	switch {
	case o.Review:
		detail += "; it is applied once that is merged"
	case o.Path != "":
		detail += "; it is applied by whatever deploys " + o.Path
	}
	return detail
}
