package engine

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// operationWith gives the operation "this" of an app that has only one hook, and that hook.
func operationWith(t *testing.T, manifest string) (*operation, *Item) {
	t.Helper()
	x := runOver(t, manifest)
	op := x.newOperation(plan{})
	op.stored.ID = "this"
	return op, x.desired.Items[0]
}

// started is the entry of a PreSync hook whose object has been created.
func started(operation string, ended object.Condition) ledger.Entry {
	return ledger.Entry{UID: "1", Digest: "sent", Run: &ledger.HookRun{Operation: operation, Phase: object.PreSync, Ended: ended}}
}

func TestWhichHooksMustRun(t *testing.T) {
	const (
		preSync = "Job a argo/hook: PreSync"
		install = "Job a helm.sh/hook: pre-install"
	)
	for name, c := range map[string]struct {
		manifest string
		// phase is PreSync if it is empty.
		phase   object.Phase
		entry   ledger.Entry
		noHooks bool
		want    bool
	}{
		"it has never run":          {manifest: preSync, want: true},
		"hooks are turned off":      {manifest: preSync, noHooks: true},
		"it is paused in git":       {manifest: preSync + ", " + object.IgnoreAnnotation + ": 'true'"},
		"it is running":             {manifest: preSync, entry: started("this", ""), want: true},
		"it has failed":             {manifest: preSync, entry: started("this", object.Failing), want: true},
		"it has succeeded":          {manifest: preSync, entry: started("this", object.Healthy)},
		"it ran for another commit": {manifest: preSync, entry: started("old", object.Healthy), want: true},
		"it ran in an earlier phase": {
			manifest: "Job a argo/hook: 'PreSync,PostSync'", phase: object.PostSync,
			entry: started("this", object.Healthy), want: true,
		},

		"for an install, new":              {manifest: install, want: true},
		"for an install, once succeeded":   {manifest: install, entry: started("old", object.Healthy)},
		"for an install, once failed":      {manifest: install, entry: started("old", object.Failing), want: true},
		"for an install, applied as usual": {manifest: install, entry: ledger.Entry{UID: "1", Digest: "sent"}},

		"a Job runs again for a failure": {
			manifest: "Job a argo/hook: 'PreSync,SyncFail'", phase: object.SyncFail,
			entry: started("this", object.Failing), want: true,
		},
		"an account is not applied again for one": {
			manifest: "ServiceAccount a argo/hook: 'PreSync,SyncFail', argo/hook-delete-policy: HookSucceeded",
			phase:    object.SyncFail, entry: started("this", object.Healthy),
		},
	} {
		op, hook := operationWith(t, c.manifest)
		op.stored.NoHooks = c.noHooks
		op.run.ledger.Edit(hook.ID, func(e *ledger.Entry) { *e = c.entry })
		if got := op.mustRun(hook, cmp.Or(c.phase, object.PreSync)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhetherAHookIsStartedOrAwaited(t *testing.T) {
	for name, c := range map[string]struct {
		entry ledger.Entry
		retry bool
		// want is "start", or else the hook's outcome.
		want string
	}{
		"new":                   {want: "start"},
		"stored before a crash": {entry: ledger.Entry{Run: started("this", "").Run}, want: "start"},
		"running":               {entry: started("this", ""), want: "waiting"},
		"succeeded":             {entry: started("this", object.Healthy), want: "unchanged"},
		"failed":                {entry: started("this", object.Failing), want: "failed"},
		"failed, and retried":   {entry: started("this", object.Failing), retry: true, want: "start"},
		"succeeded, not again":  {entry: started("this", object.Healthy), retry: true, want: "unchanged"},
	} {
		op, hook := operationWith(t, "Job a argo/hook: PreSync")
		op.run.ledger.Edit(hook.ID, func(e *ledger.Entry) { *e = c.entry })
		setLiveState(op.run, hook.ID, kube.State{UID: "1", Health: object.Health{Condition: object.Progressing}})
		if c.retry {
			op.forgetFailures()
		}
		got := "start"
		if op.nextStepOf(t.Context(), hook, object.PreSync) == nil {
			got = string(op.run.outcomeOf(hook.ID).action)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhenARunHasEnded(t *testing.T) {
	custom := object.GroupKind{Group: "example.com", Kind: "Migration"}
	state := func(condition, ended object.Condition) kube.State {
		return kube.State{UID: "1", Health: object.Health{Condition: condition}, Ended: ended}
	}
	retried := state(object.Failing, "")
	retried.Health.Retrying = true
	for name, c := range map[string]struct {
		kind  object.GroupKind
		state kube.State
		age   time.Duration
		want  object.Condition
	}{
		"a Job that runs":           {kind: object.Job, state: state(object.Progressing, "")},
		"a Job that has completed":  {kind: object.Job, state: state(object.Healthy, object.Healthy), want: object.Healthy},
		"a Job that has failed":     {kind: object.Job, state: state(object.Failing, object.Failing), want: object.Failing},
		"a Job that is suspended":   {kind: object.Job, state: state(object.Unknown, ""), age: time.Hour},
		"a Job that was deleted":    {kind: object.Job, state: kube.State{Gone: true}, want: object.Failing},
		"a Job that was replaced":   {kind: object.Job, state: kube.State{UID: "2", Ended: object.Healthy}, want: object.Failing},
		"a Pod that is only ready":  {kind: object.Pod, state: state(object.Healthy, "")},
		"another kind, healthy":     {kind: custom, state: state(object.Healthy, ""), want: object.Healthy},
		"another kind, failed":      {kind: custom, state: state(object.Failing, ""), want: object.Failing},
		"another kind, retried":     {kind: custom, state: retried},
		"no report yet":             {kind: custom, state: state(object.Unknown, "")},
		"no report for long":        {kind: custom, state: state(object.Unknown, ""), age: time.Hour, want: object.Healthy},
		"a Workflow with no report": {kind: argoWorkflow, state: state(object.Unknown, ""), age: time.Hour},
	} {
		op, _ := operationWith(t, "Job other argo/hook: PreSync")
		id := object.ID{GroupKind: c.kind, Namespace: "shop", Name: "a"}
		op.run.ledger.Edit(id, func(e *ledger.Entry) {
			*e = started("this", "")
			e.Time = time.Now().Add(-c.age).Unix()
		})
		setLiveState(op.run, id, c.state)
		op.checkRun(t.Context(), id, nil)
		if entry, _ := op.run.ledger.Get(id); entry.Run.Ended != c.want {
			t.Errorf("%s: got %q, want %q", name, entry.Run.Ended, c.want)
		}
	}
}

func TestAGeneratedNameIsTheSameAfterACrashAndNewForEachRun(t *testing.T) {
	op, hook := operationWith(t, "Job "+strings.Repeat("a", 70)+" argo/hook: 'PreSync,PostSync'")
	hook.Hook.Generated = true
	nameIn := func(operation string, phase object.Phase) string {
		op.stored.ID = operation
		return op.startOf(hook, phase).id.Name
	}
	first := nameIn("this", object.PreSync)
	if again := nameIn("this", object.PreSync); again != first || len(first) > 63 {
		t.Errorf("got %q, and then %q", first, again)
	}
	if nameIn("next", object.PreSync) == first || nameIn("this", object.PostSync) == first {
		t.Errorf("another run has the name %q too", first)
	}
	hook.Hook.Once = true
	if nameIn("this", object.PreSync) != nameIn("next", object.PreSync) {
		t.Error("a later operation would not find the run of a hook for an install")
	}
}
