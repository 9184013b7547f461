package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// noteStarted reports a hook that a step has started, whose outcome is from now on that of its run.
func (op *operation) noteStarted(ctx context.Context, s *step) {
	x := op.run
	if o := x.outcomeOf(s.ID); o.action.Changes() {
		x.report.Changes = append(x.report.Changes, x.change(s.ID, o))
		x.set(s.ID, op.outcomeOfRun(ctx, s))
	}
}

// outcomeOfRun gives the outcome of a hook that has been started. A deletion hook that has failed counts as done once
// a person has deleted its object.
func (op *operation) outcomeOfRun(ctx context.Context, s *step) outcome {
	x, what := op.run, "a "+string(s.hook.phase)+" hook"
	progress := op.checkRun(ctx, s.hook.id, s.Item)
	entry, _ := x.ledger.Get(s.hook.id)
	if entry.Run.Ended == object.Failing && s.hook.phase.Deletes() && x.probe(ctx, s.hook.id).Gone {
		x.endRun(s.hook.id, object.Healthy, "")
		return unchanged
	}

	var o outcome
	switch {
	case entry.Run.Ended == object.Healthy:
		o = unchanged
	case entry.Run.Ended == object.Failing && s.hook.phase.Deletes():
		o = refused("has failed as "+what+": "+entry.Run.Why, "To go on without it, delete "+x.name(s.hook.id)+".")
	case entry.Run.Ended == object.Failing:
		o = refused("has failed as "+what+": "+entry.Run.Why, "Push a fix, or sync this app again with --retry-hooks.")
	default:
		o = waiting(strings.TrimSuffix("is running as "+what+": "+progress.Reason, ": "))
		if progress.Retrying {
			o.outlook = retrying
		}
	}
	o.noRequest = true
	return o
}

// silentHook is how long the controller of a custom kind gets to report on a hook, which then counts as done.
const silentHook = 30 * time.Second

var argoWorkflow = object.GroupKind{Group: "argoproj.io", Kind: "Workflow"}

// checkRun records the end of a run, if it has come. Until then it gives the run's health. The hook may be nil.
func (op *operation) checkRun(ctx context.Context, id object.ID, hook *Item) object.Health {
	x := op.run
	entry, _ := x.ledger.Get(id)
	if !entry.Run.Running() {
		return object.Health{}
	}
	seen := x.probe(ctx, id)
	switch {
	case seen.Err != nil:
		return object.Health{Condition: object.Progressing, Reason: "it cannot be read: " + seen.Err.Error()}
	case seen.Gone || seen.UID != entry.UID:
		x.endRun(id, object.Failing, "it was deleted before it ended")
		return object.Health{}
	}

	health := x.reconciler.Health(ctx, id, seen.State)
	health.Reason = x.secretsOf(hook).Redact(health.Reason)
	ended := seen.Ended
	switch {
	case id.GroupKind == object.Job, id.GroupKind == object.Pod: // Their state says exactly how they have ended.
	case health.Condition == object.Unknown && id.GroupKind != argoWorkflow && !op.appliedWithin(id, silentHook):
		ended = object.Healthy
	case health.Condition == object.Healthy, health.Condition == object.Failing && !health.Retrying:
		ended = health.Condition
	}
	switch ended {
	case object.Healthy:
		x.endRun(id, ended, "")
	case object.Failing:
		x.endRun(id, ended, x.describeFailure(ctx, seen.Resource.At(id.Namespace, id.Name), hook, health))
	default:
	}
	return health
}

func (x *run) endRun(id object.ID, ended object.Condition, why string) {
	x.edit(id, func(e *ledger.Entry) {
		e.Run = new(*e.Run)
		e.Run.Ended, e.Run.Why = ended, why
	})
}

// secretsOf gives the secret values of the pass and of a hook's manifest. The hook may be nil.
func (x *run) secretsOf(hook *Item) redact.Secrets {
	if hook == nil {
		return x.pass.Secrets
	}
	return slices.Concat(x.pass.Secrets, show.SecretValues(hook.Fields(""), hook.SecretPaths))
}

// describeFailure adds the last lines of the hook's pod, less the values of the Secrets that the pod was given.
func (x *run) describeFailure(ctx context.Context, ref kube.Ref, hook *Item, health object.Health) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	why := cmp.Or(health.Reason, "it gives no reason")
	if hook == nil {
		return why // It is not known which of its values are secret.
	}
	log, err := x.client.LogOfFailure(ctx, ref)
	if log.Pod == "" && err == nil {
		return why
	}
	if !strings.Contains(why, log.Cause) {
		why += "; pod " + log.Pod + ": " + log.Cause
	}
	switch {
	case err != nil:
		why += "; its log cannot be shown: " + kube.Explain(err, nil, false)
	case len(log.Lines) > 0:
		why += "; the last lines of container " + log.Container + ":\n" + strings.Join(log.Lines, "\n")
	}
	return slices.Concat(x.secretsOf(hook), log.Secrets).Redact(why)
}

// forgetFailures has the hooks that failed in this operation run again.
func (op *operation) forgetFailures() {
	for _, id := range op.run.hookRuns() {
		entry, _ := op.run.ledger.Get(id)
		run := entry.Run
		if run.Operation == op.stored.ID && run.Ended == object.Failing && run.Phase != object.SyncFail {
			op.run.edit(id, func(e *ledger.Entry) {
				e.Run = new(*run)
				e.Run.Operation = ""
			})
		}
	}
}

// hookRuns lists the objects whose ledger entry has a hook's run, the newest first.
func (x *run) hookRuns() []object.ID {
	var ids []object.ID
	times := map[object.ID]int64{}
	for id, entry := range x.ledger.All() {
		if entry.Run != nil {
			ids = append(ids, id)
			times[id] = entry.Time
		}
	}
	slices.SortFunc(ids, func(a, b object.ID) int { return cmp.Or(cmp.Compare(times[b], times[a]), a.Compare(b)) })
	return ids
}

// hookOf finds the hook that an entry is a run of, or gives nil.
func (d *Desired) hookOf(id object.ID, run *ledger.HookRun) *Item {
	if run == nil {
		return nil
	}
	id.Name = cmp.Or(run.Of, id.Name)
	if item := d.Get(id); item != nil && item.Hook != nil {
		return item
	}
	return nil
}

// awaitOvertaken deals with the PreSync and Sync hooks that earlier operations have left running. One that is at work
// may finish, since a migration must neither be cut off nor run twice at once. One that is stuck is deleted.
func (op *operation) awaitOvertaken(ctx context.Context) (b blockage) {
	x := op.run
	for _, id := range x.hookRuns() {
		entry, _ := x.ledger.Get(id)
		run := entry.Run
		awaited := run.Phase == object.PreSync || run.Phase == object.Sync
		if !awaited || !run.Running() || run.Operation == op.stored.ID {
			continue
		}
		atWork, err := op.stopIfStuck(ctx, id, run)
		switch {
		case op.stored.NoHooks:
		case err != nil:
			b = waitFor(id, "is a hook of an earlier commit, and cannot be stopped: "+err.Error())
		case atWork:
			b = waitFor(id, "is a hook of an earlier commit, and still at work; to cut it short, delete it")
		}
		if atWork || err != nil {
			op.lookAgainIn(5 * time.Second) // No watch shows its pods.
		}
	}
	return b
}

// stopIfStuck deletes the object of an earlier run that has not ended and has no container running.
func (op *operation) stopIfStuck(ctx context.Context, id object.ID, run *ledger.HookRun) (atWork bool, err error) {
	x := op.run
	resource, live, err := x.reconciler.Find(ctx, id)
	if err != nil {
		return false, err
	}
	if live == nil || string(live.UID) == run.Replaces {
		x.endRun(id, object.Failing, "it was overtaken")
		return false, nil
	}
	x.edit(id, func(e *ledger.Entry) { e.UID = string(live.UID) }) // A crash may have kept it out of the ledger.
	op.checkRun(ctx, id, nil)
	if entry, _ := x.ledger.Get(id); !entry.Run.Running() {
		return false, nil
	}

	ref := resource.At(id.Namespace, id.Name)
	atWork, err = x.client.HasRunningContainer(ctx, ref, live)
	if atWork || err != nil || x.pass.Guard.Forbids(id) != "" {
		return true, err
	}
	if err := x.writer.Delete(ctx, ref, live); err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	x.endRun(id, object.Failing, "it was overtaken")
	x.reportDeleted(id, "a stuck hook of an earlier commit")
	return false, nil
}

func (x *run) reportDeleted(id object.ID, detail string) {
	change := x.change(id, outcome{action: status.Deleted, detail: detail})
	x.report.Changes = append(x.report.Changes, change)
	x.pass.Observer(status.Event{Change: &change})
}
