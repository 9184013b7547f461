package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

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
}

// job makes at most one commit.
type job struct {
	runner   *Runner
	request  Request
	kind     status.UpdateKind
	plan     func(context.Context, *head) ([]*intent, error)
	observer status.Observer

	mirror *git.Mirror
}

// Do serves a request that has been checked, as far as the commit.
func (r *Runner) Do(ctx context.Context, request Request, observer status.Observer) Outcome {
	m := &manual{runner: r, request: request, scanner: &scanner{runner: r}}
	return (&job{runner: r, request: request, kind: request.Kind(), plan: m.plan, observer: observer}).run(ctx)
}

// run begins again on the new head whenever someone else pushes first.
func (j *job) run(ctx context.Context) Outcome {
	began := status.NewImageUpdate(j.kind)
	began.By, began.DryRun, began.Job = oneLine(j.request.User), j.request.DryRun, j.request.Job
	o := Outcome{ImageUpdate: began}
	release := func() {}
	err := j.prepare()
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
	h, err := j.runner.open(ctx, target.base)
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
	o.Review, o.intents = target.review, merged(o.intents)
	switch {
	case err != nil:
		return err
	// Workloads that are named together are meant to move together.
	case !j.request.lenient() && j.kind != status.AutomaticUpdate &&
		slices.ContainsFunc(o.intents, func(in *intent) bool { return in.Err != nil }):
		return errRefused
	case j.request.DryRun:
		o.Diff, err = rewrite.Diff(draft)
		return err
	case len(draft.Changed()) == 0:
		return nil
	}
	j.observer.Begin("pushing")
	o.Revision, err = j.commit(ctx, draft, target, o.intents)
	return err
}

// edit gives each intent that cannot be carried out its Err.
func (j *job) edit(ctx context.Context, h *head, snapshot *git.CommitSnapshot, intents []*intent) (*git.Draft, error) {
	spec := j.runner.spec
	draft, err := spec.Draft(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	config := rewrite.Config{
		Render:      spec.UnitRenderer(h.rendering),
		NoKustomize: spec.Renders.Options().Plain != nil,
		Updater:     j.runner.Updater,
		Spelling:    j.runner.Spelling,
	}
	return rewrite.Apply(ctx, config, draft, changesOf(intents))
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
	return status.Revision{Commit: commit.ID, Ref: t.branch, Subject: commit.Subject, Time: commit.Time}, nil
}

var errRefused = errors.New("a workload was refused")

// target is where a commit goes.
type target struct {
	// tip is where the branch is now, and base the commit to build on. They differ only on a branch for review.
	branch, tip, base string
	review            bool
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
		return t, fmt.Errorf("--git-push-branch names %s, which is the branch that is synced", t.branch)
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
	for _, in := range o.intents {
		updated := status.Updated{ID: in.name, Updates: in.Updates, Files: in.Files}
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
		}
		o.Workloads = append(o.Workloads, updated)
	}
	o.err = err
	if err != nil && !errors.Is(err, errRefused) {
		o.Problems = append(o.Problems, app.Problem(err))
	}
	switch {
	case o.DryRun:
	case o.Revision.Commit != "" && o.Review:
		o.ImageUpdate = o.With(status.Committed, status.Pass,
			o.Revision.Short()+" to "+o.Revision.Ref+"; it is applied once that is merged")
	case o.Revision.Commit != "":
		o.ImageUpdate = o.With(status.Committed, status.Pass, o.Revision.Short()+" to "+o.Revision.Ref)
	case o.Failed():
		o.ImageUpdate = o.With(status.Committed, status.Fail, "nothing was pushed")
	case len(o.followed()) > 0:
		o.ImageUpdate = o.With(status.Committed, status.Pass, "git has it already")
	}
}
