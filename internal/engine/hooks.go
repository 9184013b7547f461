package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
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
	needsOwnName := phase == object.SyncFail && len(item.Hook.Phases) > 1 && item.ID.Runs()
	if item.Hook.Generated || needsOwnName {
		seed := start.operation + string(phase)
		if item.Hook.Once {
			seed = "" // Its one run must be found by later operations.
		}
		const room = 63 - len("-abcdef") // A Job's name becomes the value of a label.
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

// is reports whether a run in the ledger, which may be nil, is this one.
func (s *hookStart) is(run *ledger.HookRun) bool {
	return run != nil && run.Operation == s.operation && run.Phase == s.phase
}

// mustRun reports whether an item is a hook that has yet to succeed in a phase of this operation.
func (op *operation) mustRun(item *Item, phase object.Phase) bool {
	if item.Hook == nil || op.stored.NoHooks || item.Ignore || !op.run.config.Allows(item.ID) {
		return false
	}
	start := op.startOf(item, phase)
	entry, started := op.runOf(start)
	once := item.Hook.Once && phase.Syncs()
	ranInOtherPhase := entry.Run != nil && entry.Run.Operation == op.stored.ID && entry.Run.Phase != phase
	switch {
	case phase == object.SyncFail && ranInOtherPhase:
		return false // It is of a kind that does not run, and an earlier phase has applied it.
	case started, once && entry.Run != nil:
		return entry.Run.Ended != object.Healthy
	case once && entry.UID != "": // It has been applied as an ordinary object.
		return op.run.known(start.id).ended() == object.Failing
	}
	return true
}

func (op *operation) hookStep(item *Item, phase object.Phase) *step {
	return &step{Item: item, known: &unlisted, why: changed, hook: op.startOf(item, phase)}
}

// nextStepOf gives the step that starts a hook, or nil. For a hook that has been started, or whose start has failed
// and is not due again, it sets the outcome instead.
func (op *operation) nextStepOf(ctx context.Context, item *Item, phase object.Phase) *step {
	x := op.run
	if item.Hook == nil || len(item.Faults) > 0 {
		return nil
	}
	if !op.mustRun(item, phase) {
		if x.outcomeOf(item.ID).reason == earlierWave {
			x.set(item.ID, unchanged)
		}
		return nil
	}
	s := op.hookStep(item, phase)
	if _, started := op.runOf(s.hook); started {
		x.set(item.ID, op.outcomeOfRun(ctx, s))
		return nil
	}
	m, found := x.memory.recall(item.ID)
	if found && !m.settled() && m.stillValid(s.inputs(), x.pass.Retry, time.Now()) {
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
			return op.mustRun(item, phase) && !started
		})
		if i >= 0 {
			steps = append(steps, op.hookStep(item, item.Hook.Phases[i]))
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
	x.probes.forget(item.ID) // What the pass has read under this name is the object of an earlier run.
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

// newHookRun makes the record of a run. Live is the object that has the run's name now, or nil.
func newHookRun(s *step, live *kube.Live, ttl *int64) *ledger.HookRun {
	run := &ledger.HookRun{Operation: s.hook.operation, Phase: s.hook.phase}
	// To delete a failed hook is to let the app's deletion go on without it, which is for a person to decide.
	run.Cleanup = ledger.Cleanup{
		DeleteIfSucceeded: s.Hook.DeleteIfSucceeded,
		DeleteIfFailed:    s.Hook.DeleteIfFailed && !run.Phase.Deletes(),
		TTL:               ttl,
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
