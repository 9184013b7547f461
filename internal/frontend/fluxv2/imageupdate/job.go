package imageupdate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
)

// job is one run of an automation. It makes at most one commit, besides a merge into a separate push branch.
type job struct {
	automation *automation
	upstream   *source.Upstream
	target     target
	author     git.Message
	setters    setters
	mayMerge   bool
	known      *knownCommit
	// checkSuspension gives an error if nothing may be pushed now.
	checkSuspension func() error

	// head is the checkout's commit, and tip is where the push branch is, or "" if there is no such branch.
	head   git.Commit
	tip    string
	update *update
	// pushed is the commit that the job has made, and message is its text.
	pushed  git.Commit
	message string
	// owesRefspec is set while the push branch has a commit that the refspec has not been given.
	owesRefspec, hasPushed bool
}

// knownCommit is what the last run has found, so that a run with no new commit costs only the fetch.
type knownCommit struct {
	key string
	// base is the commit to build on.
	base string
	// conflicts is set if that lacks the checkout, since the two cannot be merged.
	conflicts bool
	files     []markedFile
	blobs     map[string]fileMarkers
}

func (j *job) run(ctx context.Context) error {
	return git.RetryRaces(ctx, func(int) error { return j.attempt(ctx) })
}

func (j *job) attempt(ctx context.Context) error {
	if err := j.fetch(ctx); err != nil {
		return err
	}
	if err := j.read(ctx); err != nil {
		return err
	}
	snapshot := j.upstream.Mirror.Snapshot(ctx, j.known.base)
	defer snapshot.Close()
	var err error
	j.update, err = j.setters.apply(ctx, snapshot, j.known.files)
	if err != nil {
		return toolkit.Fail(automationv1.UpdateFailedReason, err)
	}
	if j.known.conflicts {
		j.update.skipped = slices.Insert(j.update.skipped, 0,
			"the checkout's newer files, since branch "+j.target.branch+" conflicts with it: merge or delete that branch")
	}
	if len(j.update.changes) == 0 && !j.owesRefspec {
		return nil
	}

	if err := j.checkSuspension(); err != nil {
		return err
	}
	if len(j.update.changes) == 0 {
		return j.catchUp(ctx)
	}
	return j.commit(ctx, git.NewDraft(snapshot).With(j.update.files))
}

func (j *job) fetch(ctx context.Context) (err error) {
	j.head, err = j.upstream.Mirror.Fetch(ctx, j.target.checkout)
	j.tip = j.head.ID
	if err == nil && j.target.isSeparate() {
		j.tip, err = j.upstream.Mirror.Tip(ctx, j.target.branch)
	}
	return err
}

// read finds the commit to build on and its markers, unless they are known.
func (j *job) read(ctx context.Context) error {
	key := fmt.Sprintln(j.automation.Generation, j.upstream.Mirror.Remote(), j.head.ID, j.tip, j.mayMerge)
	if key == j.known.key {
		return nil
	}
	base, err := j.base(ctx)
	conflicts := errors.Is(err, git.ErrConflict)
	if conflicts {
		base = j.tip // The branch goes on alone, and its pull request shows the conflict to someone who can resolve it.
	} else if err != nil {
		return err
	}
	snapshot := j.upstream.Mirror.Snapshot(ctx, base)
	defer snapshot.Close()
	files, blobs, err := findFiles(ctx, git.NewDraft(snapshot), j.automation.Spec.Update.Path, j.known.blobs)
	if err != nil {
		return toolkit.Fail(automationv1.UpdateFailedReason, err)
	}
	*j.known = knownCommit{key: key, base: base, conflicts: conflicts, files: files, blobs: blobs}
	return nil
}

// base returns the commit to build on. It descends from both the push branch and the checkout, so that nothing on the
// branch is lost or proposed twice.
func (j *job) base(ctx context.Context) (string, error) {
	if j.tip == "" || j.tip == j.head.ID || !j.mayMerge {
		return cmp.Or(j.tip, j.head.ID), nil
	}
	if !j.target.takesMerges() && !j.upstream.Mirror.Contains(ctx, j.head.ID, j.tip) {
		return j.tip, nil
	}
	merge := j.author
	merge.Text = fmt.Sprintf("Merge %s into %s", cmp.Or(j.head.Ref, j.head.ID), j.target.branch)
	return j.upstream.Mirror.Advance(ctx, j.head.ID, j.tip, merge)
}

func (j *job) commit(ctx context.Context, draft *git.Draft) (err error) {
	message := j.author
	message.Text, err = commitMessage(ctx, j.automation, j.update.changes)
	if err != nil {
		return err
	}
	commit, err := j.upstream.Mirror.Commit(ctx, draft, message)
	if err != nil {
		return err
	}
	if err := j.pushBranch(ctx, commit.ID); err != nil {
		return err
	}
	j.pushed, j.message = commit, message.Text
	return j.pushRefspec(ctx, commit.ID)
}

// catchUp sends the refspec what an earlier run could not. The branch gets it first, since it may be a new merge.
func (j *job) catchUp(ctx context.Context) error {
	if j.known.base != j.tip {
		if err := j.pushBranch(ctx, j.known.base); err != nil {
			return err
		}
	}
	return j.pushRefspec(ctx, j.known.base)
}

func (j *job) pushBranch(ctx context.Context, commit string) error {
	err := j.checkSignatures(ctx)
	if err == nil {
		err = j.upstream.Mirror.Push(ctx, commit, j.target.branch, j.tip, j.target.options...)
	}
	j.hasPushed = j.hasPushed || err == nil
	return err
}

func (j *job) pushRefspec(ctx context.Context, commit string) error {
	refspec := j.target.refspec
	if refspec == nil {
		return nil
	}
	if refspec.fromCheckout {
		commit = j.head.ID
	}
	err := j.upstream.Mirror.PushRef(ctx, commit, refspec.to, refspec.force, j.target.options...)
	j.owesRefspec = err != nil
	if err != nil {
		return fmt.Errorf("spec.git.push.refspec: %w", err)
	}
	j.hasPushed = true
	return nil
}

// checkSignatures keeps a signed commit from vouching for one below it that the GitRepository's spec.verify refuses.
func (j *job) checkSignatures(ctx context.Context) error {
	if j.author.Sign == nil {
		return nil
	}
	for _, commit := range []string{j.tip, j.head.ID} {
		if err := j.upstream.VerifyTip(ctx, j.target.branch, commit); err != nil {
			return fmt.Errorf("no commit is signed on top of one that the GitRepository does not trust: %w", err)
		}
	}
	return nil
}

// observed is the checkout's commit as the job leaves it.
func (j *job) observed() git.Commit {
	if j.pushed.ID == "" || j.target.isSeparate() {
		return j.head
	}
	return git.Commit{ID: j.pushed.ID, Ref: j.target.branch}
}

// summary has Flux's words for a push, which the filters of Alerts match.
func (j *job) summary() string {
	summary := fmt.Sprintf("pushed commit '%.7s' to branch '%s'", j.pushed.ID, j.target.branch)
	if j.target.refspec != nil && !j.owesRefspec {
		summary += fmt.Sprintf(" and refspecs '%s'", j.target.refspec.text)
	}
	return fmt.Sprintf("%s\n%.10000s", summary, j.message)
}
