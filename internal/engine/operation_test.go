package engine

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// runOver begins a pass over manifests, which are as for resolved. It has an empty ledger, and no cluster.
func runOver(t *testing.T, manifests ...string) *run {
	t.Helper()
	r := newReconciler(Clients{}, Config{})
	r.store = kube.NewLiveCache(nil, kube.Applied()).Open("", nil)
	x := r.newRun(Pass{Render: &render.Result{}, Guard: Unguarded{}, Observer: func(status.Event) {}})
	x.desired = resolved(t, manifests...)
	return x
}

// setLiveState makes a state the one that the pass has read.
func setLiveState(x *run, id object.ID, state kube.State) {
	_, _ = x.probes.get(id, func() (Observation, error) { return Observation{State: state}, nil })
}

func TestWhenAnOperationBegins(t *testing.T) {
	withHook := []string{"Job migrate argo/hook: PreSync", "ConfigMap a"}
	for name, c := range map[string]struct {
		manifests []string
		// last is the ledger's operation. If it has no content, it is for these manifests.
		last             *ledger.Operation
		applied, retires bool
		want             string
	}{
		"no hooks or waves":           {manifests: []string{"ConfigMap a"}, want: "none"},
		"a first sync":                {manifests: withHook, want: "new"},
		"the same manifests":          {manifests: withHook, last: &ledger.Operation{}, want: "resumed"},
		"the same, after it is done":  {manifests: withHook, last: &ledger.Operation{Done: true}, want: "resumed and done"},
		"other manifests":             {manifests: withHook, last: &ledger.Operation{Content: "old", Done: true}, want: "new"},
		"applied, with no operation":  {manifests: withHook, applied: true, want: "new and done"},
		"the last hook has left git":  {manifests: []string{"ConfigMap a"}, last: &ledger.Operation{Content: "old"}, want: "new"},
		"a deletion with no own hook": {manifests: withHook, last: &ledger.Operation{}, retires: true, want: "new and done"},
		"a deletion with a hook": {
			manifests: []string{"Job clean argo/hook: PreDelete"}, last: &ledger.Operation{Done: true}, retires: true,
			want: "new",
		},
	} {
		x := runOver(t, c.manifests...)
		x.config.Retire = c.retires
		if c.last != nil && c.last.Content == "" {
			c.last.Content = x.desired.Content()
		}
		x.ledger.SetHead(ledger.Head{Operation: c.last})
		if c.applied {
			for _, item := range x.desired.Items {
				x.ledger.Edit(item.ID, func(e *ledger.Entry) { e.Digest = item.Digest })
			}
		}

		op, got := x.newOperation(plan{}), "resumed"
		switch {
		case op == nil:
			got = "none"
		case op.isNew:
			got = "new"
		}
		if op != nil && op.stored.Done {
			got += " and done"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhichEditsAreAnotherOperation(t *testing.T) {
	before := resolved(t, "Job migrate argo/hook: PreSync", "ConfigMap a").Content()
	for name, c := range map[string]struct {
		manifests []string
		another   bool
	}{
		"another order":          {[]string{"ConfigMap a", "Job migrate argo/hook: PreSync"}, false},
		"a hook that never runs": {[]string{"Job migrate argo/hook: PreSync", "ConfigMap a", "Job b argo/hook: Skip"}, false},
		"an edit":                {[]string{"Job migrate argo/hook: PreSync", "ConfigMap a note: new"}, true},
		"an object has left":     {[]string{"Job migrate argo/hook: PreSync"}, true},
	} {
		if got := resolved(t, c.manifests...).Content() != before; got != c.another {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyChangesToWavesThatAreNotOverAreDeferred(t *testing.T) {
	x := runOver(t, "ConfigMap passed", "ConfigMap edited argo/sync-wave: '1'", "ConfigMap drifted argo/sync-wave: '1'")
	op := x.newOperation(plan{})
	op.stored.Passed = 1
	passed, edited, repair := x.desired.Items[0], x.desired.Items[1], x.desired.Items[2]

	steps := []*step{{Item: passed, why: changed}, {Item: edited, why: changed}, {Item: repair, why: drifted}}
	var now []string
	for _, s := range op.deferChanges(steps) {
		now = append(now, s.ID.Name)
	}
	if !slices.Equal(now, []string{"passed", "drifted"}) || x.outcomeOf(edited.ID).reason != earlierWave {
		t.Errorf("%q are applied now, and the other has the outcome %+v", now, x.outcomeOf(edited.ID))
	}
}

func TestWhatKeepsAWaveFromBeingOver(t *testing.T) {
	answer := func(code int32) outcome {
		return failure(object.ID{}, &apierrors.StatusError{ErrStatus: metav1.Status{Code: code}}, nil)
	}
	noAnswer := failure(object.ID{}, &kube.UnreachableError{Err: errors.New("EOF")}, nil)
	paused := (&step{why: changed}).paused()
	health := func(condition object.Condition, retrying bool) *object.Health {
		return &object.Health{Condition: condition, Retrying: retrying}
	}
	for name, c := range map[string]struct {
		hook    bool
		outcome outcome
		// health is nil if no later wave needs it.
		health *object.Health
		// fails is what starts the SyncFail hooks.
		blocks, fails bool
	}{
		"applied":                   {outcome: unchanged},
		"healthy":                   {outcome: unchanged, health: health(object.Healthy, false)},
		"rolling out":               {outcome: unchanged, health: health(object.Progressing, false), blocks: true},
		"failing, and retried":      {outcome: unchanged, health: health(object.Failing, true), blocks: true},
		"failed for good":           {outcome: unchanged, health: health(object.Failing, false), blocks: true, fails: true},
		"refused by the server":     {outcome: answer(http.StatusUnprocessableEntity), blocks: true, fails: true},
		"a fault of the server":     {outcome: answer(http.StatusInternalServerError), blocks: true},
		"no answer from the server": {outcome: noAnswer, blocks: true},
		"not tried":                 {outcome: outcome{action: untried}, blocks: true},
		"its change is skipped":     {outcome: notPreflighted, blocks: true},
		"paused":                    {outcome: paused, health: health(object.Failing, false)},
		"a hook that is paused":     {hook: true, outcome: paused, blocks: true},
		"a hook that has succeeded": {hook: true, outcome: unchanged, health: health(object.Failing, false)},
		"a hook that has failed":    {hook: true, outcome: refused("has failed", ""), blocks: true, fails: true},
	} {
		x := runOver(t, "Job plain", "Job hook argo/hook: Sync")
		item := x.desired.Items[0]
		if c.hook {
			item = x.desired.Items[1]
		}
		x.set(item.ID, c.outcome)
		if c.health != nil {
			setLiveState(x, item.ID, kube.State{Health: *c.health})
		}
		got := x.newOperation(plan{}).blockageBy(t.Context(), item, c.health != nil)
		if (got.why != "") != c.blocks || got.fails != c.fails {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAWaveIsBlockedByItsWorstMember(t *testing.T) {
	x := runOver(t, "ConfigMap waits", "ConfigMap failed", "ConfigMap fine", "Job later argo/hook: PostSync")
	x.set(x.desired.Items[0].ID, waiting("needs something"))
	x.set(x.desired.Items[1].ID, refused("is invalid", ""))
	op := x.newOperation(plan{})
	if got := op.blockageIn(t.Context(), op.waves[0], false); got.id.Name != "failed" || !got.fails {
		t.Errorf("got %+v", got)
	}
}
