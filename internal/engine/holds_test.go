package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

func TestJudgeGivesTheHoldThatIsHardestToLift(t *testing.T) {
	stored := func(reason ledger.Reason) ledger.Entry { return ledger.Entry{Hold: ledger.Hold{Reason: reason}} }
	generated := ledger.Entry{Generation: object.Generation{Generated: true}}
	for name, c := range map[string]struct {
		entry      ledger.Entry
		doubts     doubts
		failed     []string
		pruningOff bool
		// want is empty for an object that goes on to be deleted or released.
		want ledger.Reason
	}{
		"no doubt":                     {},
		"pruning is off":               {pruningOff: true, want: ledger.PruningOff},
		"another file is broken":       {failed: []string{"other.yaml"}, pruningOff: true, want: ledger.RenderFailed},
		"its file is unread":           {doubts: doubts{unread: map[string]string{"a.yaml": "skipped"}}, want: ledger.RenderFailed},
		"its generators are gone":      {entry: generated, want: ledger.RenderFailed},
		"a new object is not applied":  {doubts: doubts{unapplied: "shop:configmap/b"}, want: ledger.ApplyFailed},
		"a workload beside it is held": {doubts: doubts{stuck: map[string]string{"shop": "web"}}, want: ledger.ApplyFailed},
		"a workload elsewhere is held": {doubts: doubts{stuck: map[string]string{"bank": "web"}}},
		"it was over the limit":        {entry: stored(ledger.OverLimit), want: ledger.OverLimit},
		"it was in use":                {entry: stored(ledger.Needed)},
		"it is confirmed":              {entry: stored(ledger.Confirmed), pruningOff: true},
		"confirmed, and a new doubt":   {entry: stored(ledger.Confirmed), failed: []string{"other.yaml"}, want: ledger.RenderFailed},
		"it is marked to stay":         {entry: ledger.Entry{Keep: true}, pruningOff: true},
	} {
		x := &run{config: Config{Prune: !c.pruningOff}, desired: &Desired{Items: []*Item{{}}}}
		x.pass.Render = &render.Result{Failed: c.failed}
		c.entry.Unit, c.entry.UID = "a.yaml", "1"
		o := orphan{object.ID{GroupKind: object.ConfigMap, Namespace: "shop", Name: "a"}, known{entry: c.entry}}
		verdict, decided := x.judge(o, c.doubts)
		if verdict.hold != c.want || decided != (c.want != "") {
			t.Errorf("%s: got %+v, want %q", name, verdict, c.want)
		}
	}
}

func TestAControllerIsDeletedAfterItsResourcesAndBeforeItsRights(t *testing.T) {
	want := [][]object.GroupKind{
		{{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"}},
		{{Group: "example.com", Kind: "Database"}, {Group: "networking.k8s.io", Kind: "Ingress"}},
		nil, // No kind is in releaseStage by itself.
		{object.Deployment, object.Job, object.HelmRelease},
		{object.ConfigMap, object.Secret, object.Service, object.Claim, {Group: "resource.k8s.io", Kind: "ResourceClaim"}},
		{object.ServiceAccount, object.Role, object.ClusterRoleBinding},
		{object.Namespace, object.CRD},
	}
	got := InStages(slices.Concat(want...), func(kind object.GroupKind) object.GroupKind { return kind })
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v", got)
	}
}

func TestAStuckFinalizerHoldsALaterDeletionOnlyIfAControllerMayRunOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		kind     object.GroupKind
		json     string
		together bool
		want     bool
	}{
		"config that left with it":  {kind: object.ConfigMap, json: `{}`, together: true, want: true},
		"config":                    {kind: object.ConfigMap, json: `{}`},
		"workload with no account":  {kind: object.Pod, json: `{"spec":{"containers":[]}}`},
		"workload with an account":  {kind: object.Pod, json: `{"spec":{"containers":[],"serviceAccountName":"a"}}`, want: true},
		"account":                   {kind: object.ServiceAccount, json: `{}`, want: true},
		"binding of an account":     {kind: object.RoleBinding, json: `{"subjects":[{"kind":"ServiceAccount"}]}`, want: true},
		"binding of a person alone": {kind: object.RoleBinding, json: `{"subjects":[{"kind":"User"}]}`},
	} {
		d := &deletion{orphan: orphan{id: object.ID{GroupKind: c.kind}}}
		got := d.mayServe(t.Context(), candidate{recent: c.together, terminating: true}, &kube.Live{JSON: []byte(c.json)})
		if got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnOrphanKeepsTheTimeAtWhichItLeftGit(t *testing.T) {
	a, b := orphan{id: object.ID{Name: "a"}}, orphan{id: object.ID{Name: "b"}}
	beforeRestart := orphan{id: object.ID{Name: "c"}}
	beforeRestart.entry.Hold.Reason = ledger.Unreleased
	first, second := time.Unix(1, 0), time.Unix(2, 0)
	m := &moves{renderedAt: first}
	m.track([]orphan{a, beforeRestart}, "")
	m.renderedAt = second
	m.track([]orphan{a, b, beforeRestart}, "")
	for id, want := range map[object.ID]time.Time{a.id: first, b.id: second, beforeRestart.id: {}} {
		if got := m.leftGit(id); !got.Equal(want) {
			t.Errorf("%s: got %v, want %v", id.Name, got, want)
		}
	}
}
