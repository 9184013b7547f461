package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// hookStart is the run that a step is to start.
type hookStart struct {
	operation string
	phase     object.Phase
	// id is that of the run's object, which has a name of its own if the hook's is generated.
	id object.ID
}

// startOf names the run of a hook in one phase of the operation. The name is the same after a crash.
func (op *operation) startOf(item *Item, phase object.Phase) *hookStart {
	start := &hookStart{operation: op.stored.ID, phase: phase, id: item.ID}
	// The run for a failure must not take the place of the hook's other run, which may be what has failed.
	beside := phase == object.SyncFail && len(item.Hook.Phases) > 1 && item.ID.Runs()
	if item.Hook.Generated || beside {
		seed := start.operation + string(phase)
		if item.Hook.Once {
			seed = "" // Its one run must be found by later operations.
		}
		const room = 63 - 7 // A Job's name becomes a label.
		prefix := strings.TrimRight(item.ID.Name[:min(len(item.ID.Name), room)], "-.")
		start.id.Name = fmt.Sprintf("%s-%.3x", prefix, sha256.Sum256([]byte(seed+item.ID.Name)))
	}
	return start
}

// runOf gives the entry of a hook's run in a phase, and whether that has been started.
func (op *operation) runOf(start *hookStart) (ledger.Entry, bool) {
	entry, _ := op.run.ledger.Get(start.id)
	return entry, start.is(entry.Run) && (entry.Digest != "" || entry.Run.Ended != "")
}

func (s *hookStart) is(run *ledger.HookRun) bool {
	return run != nil && run.Operation == s.operation && run.Phase == s.phase
}

// runs reports whether an item is a hook that has yet to succeed in a phase of this operation.
func (op *operation) runs(item *Item, phase object.Phase) bool {
	if item.Hook == nil || op.stored.NoHooks || item.Ignore || !op.run.config.Allows(item.ID) {
		return false
	}
	start := op.startOf(item, phase)
	entry, started := op.runOf(start)
	switch {
	case phase == object.SyncFail && entry.Run != nil && entry.Run.Operation == op.stored.ID && entry.Run.Phase != phase:
		return false // It is of a kind that does not run, and an earlier phase has applied it.
	case started, item.Hook.Once && phase.Syncs() && entry.Run != nil:
		return entry.Run.Ended != object.Healthy
	case item.Hook.Once && phase.Syncs() && entry.UID != "": // It has been applied as an ordinary object.
		return op.run.known(start.id).ended() == object.Failing
	}
	return true
}

// stepOfHook gives the step that starts a hook. For one that has been started, it sets the outcome instead.
func (op *operation) stepOfHook(ctx context.Context, item *Item, phase object.Phase) *step {
	x := op.run
	if item.Hook == nil || len(item.Faults) > 0 {
		return nil
	}
	if !op.runs(item, phase) {
		if x.outcomeOf(item.ID).reason == earlierWave {
			x.set(item.ID, unchanged)
		}
		return nil
	}
	s := &step{Item: item, known: &unlisted, why: changed, hook: op.startOf(item, phase)}
	if _, started := op.runOf(s.hook); started {
		x.set(item.ID, op.outcomeOfRun(ctx, s))
		return nil
	}
	if m, found := x.memory.recall(item.ID); found && !m.settled() && m.stillValid(s.inputs(), x.pass.Retry, time.Now()) {
		x.set(item.ID, m.outcome)
		return nil
	}
	return s
}

// previewHooks gives a dry run the steps of the hooks that are still to run, whatever their phase.
func (op *operation) previewHooks() (steps []*step) {
	if op.stored.Done {
		return nil
	}
	for _, item := range op.run.desired.Items {
		if item.Hook == nil || len(item.Faults) > 0 {
			continue
		}
		i := slices.IndexFunc(item.Hook.Phases, func(phase object.Phase) bool {
			_, started := op.runOf(op.startOf(item, phase))
			return op.runs(item, phase) && !started
		})
		if i >= 0 {
			steps = append(steps, &step{Item: item, known: &unlisted, why: changed, hook: op.startOf(item, item.Hook.Phases[i])})
		}
	}
	return op.run.admit(steps)
}

// startHook creates a hook's object, in place of the one that an earlier run has left.
func (x *run) startHook(ctx context.Context, s *step) outcome {
	item, ttl := instanceOf(s.Item, s.hook.id)
	instance := &step{Item: item, known: new(x.known(item.ID)), why: changed, hook: s.hook}
	if !s.hook.is(instance.entry.Run) {
		_, live, err := x.reconciler.findAt(ctx, item.ID, item.Version)
		if err == nil {
			instance.entry.Run = newHookRun(s, live, ttl)
			err = x.expectHook(ctx, instance)
		}
		if err != nil {
			return failure(s.ID, err, x.pass.Secrets)
		}
	}

	o := x.apply(ctx, instance)
	x.probes.forget(item.ID) // It was of an earlier run.
	s.state.UID = instance.state.UID
	switch {
	case s.hook.phase.Deletes() && o.reason == namespaceGone:
		return x.giveUpHook(s, "its namespace is being deleted")
	case o.action == status.Unchanged:
		o.action = status.Configured
	}
	if o.action.Changes() {
		o.hook, o.detail = s.hook.phase, describeStart(s, x.pass.DryRun)
	}
	return o
}

func describeStart(s *step, dry bool) string {
	switch phase := s.hook.phase; {
	case dry && phase == object.SyncFail:
		return "a SyncFail hook, which runs if the sync fails"
	case dry && phase.Deletes():
		return "a " + string(phase) + " hook, which runs when the app is deleted"
	case dry:
		return "runs as a " + string(phase) + " hook"
	case s.hook.id != s.ID:
		return "started as a " + string(phase) + " hook, under the name " + s.hook.id.Name
	default:
		return "started as a " + string(phase) + " hook"
	}
}

// instanceOf is a hook as it is created: under the name of one run, and with no TTL, which it returns.
func instanceOf(hook *Item, id object.ID) (*Item, *int64) {
	fields := hook.Fields("")
	fields.Set(id.Name, "metadata", "name")
	var ttl *int64
	if seconds, expires := fields.Get("spec", "ttlSecondsAfterFinished").(int64); expires && hook.Expires {
		ttl = &seconds
		delete(fields.Map("spec"), "ttlSecondsAfterFinished")
	}
	manifest := *hook.Object
	manifest.JSON, _ = json.Marshal(fields) // It has just been decoded.
	manifest.Expires, manifest.CreateOnly = false, false
	return &Item{Object: &manifest, ID: id, Digest: hook.Digest}, ttl
}

// newHookRun takes the object that has the run's name now, which may be nil.
func newHookRun(s *step, live *kube.Live, ttl *int64) *ledger.HookRun {
	run := &ledger.HookRun{Operation: s.hook.operation, Phase: s.hook.phase}
	// To delete a failed hook is to let the app's deletion go on without it, which is for a person to decide.
	run.Cleanup = ledger.Cleanup{
		DeleteIfSucceeded: s.Hook.DeleteIfSucceeded, DeleteIfFailed: s.Hook.DeleteIfFailed && !run.Phase.Deletes(), TTL: ttl,
	}
	if s.hook.id != s.ID {
		run.Of = s.ID.Name
	}
	if live != nil && s.ID.Runs() {
		run.Replaces = string(live.UID)
	}
	return run
}

// expectHook stores a run before its object is created. After a crash, the object tells whether it has been.
func (x *run) expectHook(ctx context.Context, instance *step) error {
	x.edit(instance.ID, func(e *ledger.Entry) {
		*e = withManifestMarks(*e, instance.Item)
		e.Version, e.Digest, e.Pending, e.Run = instance.Version, "", true, instance.entry.Run
	})
	return x.save(ctx)
}

// giveUpHook lets an app's deletion go on without a hook that cannot be created.
func (x *run) giveUpHook(s *step, why string) outcome {
	x.endRun(s.hook.id, object.Healthy, "")
	o := skipped(why)
	o.warnings = []warning{{message: "is not run: " + why}}
	return o
}

// replacesRun reports whether the live object is what an earlier run of a hook has left.
func (a *application) replacesRun() bool {
	return a.hook != nil && a.entry.Run.Replaces == string(a.live.UID)
}

// noteStarted reports a hook that a step has started, whose outcome is from now on that of its run.
func (op *operation) noteStarted(ctx context.Context, s *step) {
	x := op.run
	if o := x.outcomeOf(s.ID); o.action.Changes() {
		x.report.Changes = append(x.report.Changes, x.change(s.ID, o))
		x.set(s.ID, op.outcomeOfRun(ctx, s))
	}
}

// outcomeOfRun is that of a hook which has been started.
func (op *operation) outcomeOfRun(ctx context.Context, s *step) outcome {
	x, what := op.run, "a "+string(s.hook.phase)+" hook"
	progress := op.follow(ctx, s.hook.id, s.Item)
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

// follow records the end of a run, if it has come. Until then it gives the run's health. The hook may be nil.
func (op *operation) follow(ctx context.Context, id object.ID, hook *Item) object.Health {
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
	health.Reason = x.secretsOf(hook).From(health.Reason)
	ended := seen.Ended
	switch {
	case id.GroupKind == object.Job, id.GroupKind == object.Pod:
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

// secretsOf are those that the pass and a hook's manifest have. The hook may be nil.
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
	return slices.Concat(x.secretsOf(hook), log.Secrets).From(why)
}

// forgetFailures has the hooks that failed in this operation run again.
func (op *operation) forgetFailures() {
	for _, id := range op.run.hookRuns() {
		entry, _ := op.run.ledger.Get(id)
		if run := entry.Run; run.Operation == op.stored.ID && run.Ended == object.Failing && run.Phase != object.SyncFail {
			op.run.edit(id, func(e *ledger.Entry) {
				e.Run = new(*run)
				e.Run.Operation = ""
			})
		}
	}
}

// hookRuns lists the entries that have one, the newest first.
func (x *run) hookRuns() []object.ID {
	var ids []object.ID
	times := map[object.ID]int64{}
	for id, entry := range x.ledger.All() {
		if entry.Run != nil {
			ids, times[id] = append(ids, id), entry.Time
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
// is let finish, since a migration must neither be cut off nor run twice at once. One that is stuck is deleted.
func (op *operation) awaitOvertaken(ctx context.Context) (b blockage) {
	x := op.run
	for _, id := range x.hookRuns() {
		entry, _ := x.ledger.Get(id)
		run := entry.Run
		if !run.Running() || run.Operation == op.stored.ID || run.Phase != object.PreSync && run.Phase != object.Sync {
			continue
		}
		atWork, err := op.stopIfStuck(ctx, id, run)
		switch {
		case op.stored.NoHooks:
		case err != nil:
			b = blockage{id: id, obstacle: obstacle{why: "is a hook of an earlier commit, and cannot be stopped: " + err.Error()}}
		case atWork:
			b = blockage{id: id, obstacle: obstacle{why: "is a hook of an earlier commit, and still at work; to cut it short, delete it"}}
		}
		if atWork || err != nil {
			op.due = pace.Earliest(op.due, time.Now().Add(5*time.Second)) // No watch shows its pods.
		}
	}
	return b
}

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
	x.edit(id, func(e *ledger.Entry) { e.UID = string(live.UID) }) // A crash may have kept it out.
	op.follow(ctx, id, nil)
	if entry, _ := x.ledger.Get(id); !entry.Run.Running() {
		return false, nil
	}

	ref := resource.At(id.Namespace, id.Name)
	atWork, err = x.client.AtWork(ctx, ref, live)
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
