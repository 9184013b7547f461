package engine

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// keptRuns is how many objects a hook with a generateName leaves in the cluster.
const keptRuns = 5

// tidy does what the hooks that have ended ask for, and forgets the operation of an app that has no more hooks or waves.
func (op *operation) tidy(ctx context.Context) {
	x := op.run
	counts, finished := map[*Item]int{}, op.stored.Done
	for _, id := range x.hookRuns() {
		entry, _ := x.ledger.Get(id)
		hook := x.desired.hookOf(id, entry.Run)
		counts[hook]++
		over := op.stored.Done || entry.Run.Operation != op.stored.ID
		if over && entry.Digest != "" {
			op.checkRun(ctx, id, hook)
		}
		// A hook that gets a new name for each run would otherwise fill the cluster and the ledger.
		accumulates := hook != nil && entry.Run.Of != "" && !hook.Hook.Once
		surplus := over && accumulates && (counts[hook] > keptRuns || x.isGone(id))
		if err := op.tidyRun(ctx, id, surplus); err != nil {
			finished = false
			op.lookAgainIn(10 * time.Second)
			x.problems = append(x.problems, object.Problem{
				Severity: object.Warning, ID: x.name(id),
				Message: "cannot be cleaned up after its run: " + kube.Explain(err, nil, false),
			})
		}
		entry, _ = x.ledger.Get(id)
		finished = finished && !entry.Run.Running()
	}
	if head := x.ledger.Head(); finished && x.desired.waves == nil {
		head.Operation = nil
		x.ledger.SetHead(head)
	}
}

func (x *run) isGone(id object.ID) bool { return orphan{id, x.known(id)}.gone() }

// tidyRun deletes a run's object, or gives it its TTL. What does not run, such as an account, stays until the end of
// the operation, since later hooks may need it.
func (op *operation) tidyRun(ctx context.Context, id object.ID, surplus bool) error {
	x := op.run
	entry, _ := x.ledger.Get(id)
	run := entry.Run
	due := surplus || run.Cleanup != ledger.Cleanup{} && (id.Runs() || op.stored.Done)
	if run.Running() || !due || x.pass.Guard.Forbids(id) != "" {
		return nil
	}
	deletes := surplus ||
		run.Ended == object.Healthy && run.DeleteIfSucceeded ||
		run.Ended == object.Failing && run.DeleteIfFailed
	if deletes || run.TTL != nil {
		if err := x.cleanUp(ctx, id, entry, deletes); err != nil {
			return err
		}
	}
	if surplus {
		x.forget(id)
		return nil
	}
	x.edit(id, func(e *ledger.Entry) {
		e.Run = new(*run)
		e.Run.Cleanup = ledger.Cleanup{}
	})
	return nil
}

// cleanUp deletes the object of a run, or sets its TTL. It saves the ledger first, since until then only the object
// tells how the run has ended.
func (x *run) cleanUp(ctx context.Context, id object.ID, entry ledger.Entry, deletes bool) error {
	if err := x.refreshed(); err != nil {
		return err
	}
	if err := x.save(ctx); err != nil {
		return err
	}
	resource, live, err := x.reconciler.Find(ctx, id)
	if err != nil || live == nil || string(live.UID) != entry.UID {
		return err
	}
	ref := resource.At(id.Namespace, id.Name)
	if !deletes {
		patch := object.Fields{}
		patch.Set(*entry.Run.TTL, "spec", "ttlSecondsAfterFinished")
		_, err := x.writer.Merge(ctx, ref, patch, live.ResourceVersion)
		return err
	}

	// No policy of a hook overrules the rules for data, or for what a pod still uses.
	risk, err := x.risk(ctx, x.newChecker(), id, live)
	if err != nil || risk.Verdict != safety.Safe || tierOf(id.GroupKind) == definitions {
		return err
	}
	if err := x.writer.Delete(ctx, ref, live); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	x.reportDeleted(id, "a hook that has ended")
	return nil
}
