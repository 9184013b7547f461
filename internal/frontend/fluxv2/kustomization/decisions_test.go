package kustomization

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestInventoryIDsAreFluxs(t *testing.T) {
	role := object.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	for text, id := range map[string]object.ID{
		"shop_web_apps_Deployment":                           {GroupKind: object.Deployment, Namespace: "shop", Name: "web"},
		"_shop__Namespace":                                   {GroupKind: object.Namespace, Name: "shop"},
		"_system__a_b_rbac.authorization.k8s.io_ClusterRole": {GroupKind: role, Name: "system:a_b"},
	} {
		parsed, valid := toolkit.ParseInventoryID(text)
		same(t, text, parsed, id)
		same(t, text+" is valid", valid, true)
		same(t, id.String(), toolkit.InventoryID(id), text)
	}
	// Whoever may write the status can put anything there.
	for _, text := range []string{"", "a_b_c", "shop___Secret", "shop_web__", "shop_..__Secret", "shop_a/b__Secret"} {
		_, valid := toolkit.ParseInventoryID(text)
		same(t, text+" is valid", valid, false)
	}
}

// These names are stored, so they never change.
func TestEachKustomizationHasAStateNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("n", 60)
	same(t, "a short one", OwnerOf("weir", idOf("team", "web")).Name, "ks.team.web")
	same(t, "a long one", OwnerOf("weir", idOf("team", long)).Name, "ksh.team."+long[:21]+".ca8d1a5dd68a12d1389f2469a7201de5")
	seen := map[string]bool{}
	for _, id := range []object.ID{
		idOf("a-b", "c"), idOf("a", "b-c"), idOf("a", "b.c"), idOf(long, "a"), idOf(long, "b"), idOf(long[:25], long),
	} {
		name := OwnerOf("weir", id).Name
		if seen[name] || len(validation.IsValidLabelValue(name))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			t.Errorf("%s has the name %s, which is taken or not valid", id, name)
		}
		seen[name] = true
	}
}

func TestAnAppIsNamedByItsStateEvenIfThatIsHashed(t *testing.T) {
	short, long := idOf("team", "web.v2"), idOf("team", strings.Repeat("n", 60))
	k := &Kustomizations{members: map[object.ID]*member{long: {id: long}}}
	same(t, "a short one", k.NameApp(OwnerOf("weir", short)), "team/web.v2")
	same(t, "a long one", k.NameApp(OwnerOf("weir", long)), "team/"+long.Name)
}

func TestOnlyTheStatusOfAnAppThatStaysReadyIsRoutine(t *testing.T) {
	head := &toolkit.Head{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	stored := func(ready metav1.ConditionStatus, generation int64) kustomizev1.KustomizationStatus {
		return kustomizev1.KustomizationStatus{
			ObservedGeneration: generation, Conditions: []metav1.Condition{{Type: "Ready", Status: ready}},
		}
	}
	wasReady, wasHeld := stored(metav1.ConditionTrue, 2), stored(metav1.ConditionTrue, 2)
	wasHeld.Conditions = append(wasHeld.Conditions, metav1.Condition{Type: HeldCondition, Status: metav1.ConditionTrue})
	for name, c := range map[string]struct {
		verdict verdict
		old     kustomizev1.KustomizationStatus
		routine bool
	}{
		"another revision": {verdict{label: artifact.Label{Revision: "v2"}}, wasReady, true},
		"a recovery":       {verdict{}, stored(metav1.ConditionFalse, 2), false},
		"a new spec":       {verdict{}, stored(metav1.ConditionTrue, 1), false},
		"a failure":        {verdict{failure: toolkit.Fail("BuildFailed", errors.New("no"))}, wasReady, false},
		"a request":        {verdict{request: "now"}, wasReady, false},
		"a held deletion":  {verdict{held: "a claim"}, wasReady, false},
		"a hold's end":     {verdict{}, wasHeld, false},
	} {
		c.verdict.head = head
		same(t, name, c.verdict.isRoutine(c.old), c.routine)
	}
}

func TestAStatusIsPostponedOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var report reportState
		same(t, "one that cannot wait", report.postpone(false), false)
		for range 2 {
			time.Sleep(time.Minute)
			began := time.Now()
			for report.postpone(true) {
				time.Sleep(routineDelay)
			}
			same(t, "its wait", time.Since(began), backlogDelay)
		}
	})
}

func TestAWarrantIsForOneObjectWithOneSpec(t *testing.T) {
	head := func(uid types.UID, parent string) *toolkit.Head {
		return &toolkit.Head{ObjectMeta: metav1.ObjectMeta{UID: uid, Labels: map[string]string{nameLabel: parent}}}
	}
	warrant := warrantOf(head("uid", "root"), kustomizev1.KustomizationSpec{Path: "a"})
	same(t, "another parent", warrantOf(head("uid", "gone"), kustomizev1.KustomizationSpec{Path: "a"}) == warrant, false)
	same(t, "suspended", warrantOf(head("uid", "root"), kustomizev1.KustomizationSpec{Path: "a", Suspend: true}) == warrant, true)
	same(t, "another path", warrantOf(head("uid", "root"), kustomizev1.KustomizationSpec{Path: "b"}) == warrant, false)
	same(t, "a namesake", warrantOf(head("other", "root"), kustomizev1.KustomizationSpec{Path: "a"}) == warrant, false)
}

func TestWhetherDeletingAKustomizationDeletesItsObjects(t *testing.T) {
	for _, c := range []struct {
		spec kustomizev1.KustomizationSpec
		want bool
	}{
		{kustomizev1.KustomizationSpec{Prune: true}, true},
		{kustomizev1.KustomizationSpec{}, false},
		{kustomizev1.KustomizationSpec{DeletionPolicy: "Delete"}, true},
		{kustomizev1.KustomizationSpec{DeletionPolicy: "WaitForTermination"}, true},
		{kustomizev1.KustomizationSpec{Prune: true, DeletionPolicy: "Orphan"}, false},
		{kustomizev1.KustomizationSpec{Prune: true, DeletionPolicy: "Delete", Suspend: true}, false},
	} {
		if got := deletesObjects(&kustomization{Spec: c.spec}); got != c.want {
			t.Errorf("%+v: got %t", c.spec, got)
		}
	}
}

func TestTheStatusOfEachVerdict(t *testing.T) {
	o := &kustomization{
		Head: toolkit.Head{ObjectMeta: metav1.ObjectMeta{Generation: 2}}, Spec: kustomizev1.KustomizationSpec{Wait: true},
	}
	old, broken := kustomizev1.KustomizationStatus{ObservedGeneration: 1, LastAppliedRevision: "old"}, errors.New("broken")
	for _, c := range []struct {
		verdict
		conditions, applied string
		observed            int64
	}{
		{verdict{health: "passed"}, "Ready=True/ReconciliationSucceeded Healthy=True/Succeeded", "new", 2},
		{verdict{held: "some"}, "Ready=True/ReconciliationSucceeded DeletionsHeld=True/ConfirmationNeeded", "new", 2},
		{verdict{progress: "a", health: "a"}, "Reconciling=True/Progressing Ready=Unknown/Progressing Healthy=Unknown/Progressing", "old", 1},
		{verdict{failure: toolkit.Fail("BuildFailed", broken)}, "Reconciling=True/ProgressingWithRetry Ready=False/BuildFailed", "old", 1},
		{verdict{failure: toolkit.Stall("AccessDenied", broken)}, "Stalled=True/AccessDenied Ready=False/AccessDenied", "old", 2},
	} {
		c.head, c.label = &o.Head, artifact.Label{Revision: "new"}
		next := c.applyTo(o, old)
		var conditions []string
		for _, condition := range next.Conditions {
			conditions = append(conditions, condition.Type+"="+string(condition.Status)+"/"+condition.Reason)
		}
		same(t, "conditions", strings.Join(conditions, " "), c.conditions)
		same(t, c.conditions+": revisions", next.LastAttemptedRevision+" "+next.LastAppliedRevision, "new "+c.applied)
		same(t, c.conditions+": generation", next.ObservedGeneration, c.observed)
		same(t, c.conditions+": after a restart", (&verdict{head: c.head, progress: "a", starting: true}).applyTo(o, next), next)
	}
	same(t, "a verdict on an older spec", (&verdict{head: &toolkit.Head{}}).applyTo(o, old), old)
}

func TestTheHistoryCountsOnlyWhatIsNewOrAskedFor(t *testing.T) {
	var current kustomizev1.KustomizationStatus
	for i, c := range []struct {
		digest, revision, request string
		totals                    []int64
	}{
		{"a", "1", "", []int64{1}},
		{"a", "1", "", []int64{1}},
		{"a", "2", "", []int64{2}},
		{"a", "2", "now", []int64{3}},
		{"b", "3", "", []int64{1, 3}},
	} {
		v := &verdict{
			head: &toolkit.Head{}, of: &controller.PassNews{Took: time.Second},
			digest: c.digest, label: artifact.Label{Revision: c.revision}, request: c.request,
		}
		v.addHistory(current, &current)
		var totals []int64
		for _, snapshot := range current.History {
			totals = append(totals, snapshot.TotalReconciliations)
		}
		same(t, "step "+string(rune('1'+i)), totals, c.totals)
	}
}

func TestHealthExpressionsAreTriedInFluxsOrder(t *testing.T) {
	rules, err := expression.ParseHealthRules([]kustomize.CustomHealthCheck{{
		APIVersion: "example.com/v1",
		HealthCheckExpressions: kustomize.HealthCheckExpressions{
			InProgress: "status.phase == 'a'", Failed: "status.phase in ['a', 'b']", Current: "status.phase != 'd'",
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]object.Condition{
		`{"status": {"phase": "a"}}`: object.Progressing,
		`{"status": {"phase": "b"}}`: object.Failing,
		`{"status": {"phase": "c"}}`: object.Healthy,
		`{"status": {"phase": "d"}}`: object.Progressing,
		`{}`:                         object.Progressing,
		`{"metadata": {"generation": 2}, "status": {"phase": "c", "observedGeneration": 1}}`: object.Progressing,
	} {
		fields, _ := object.Decode([]byte(text))
		same(t, text, rules.Judge(t.Context(), object.GroupKind{Group: "example.com", Kind: "Any"}, fields).Condition, want)
	}
	same(t, "another group", rules.Covers(object.Deployment), false)
}

func TestTheLimitsLeaveAnOrdinaryExpressionAlone(t *testing.T) {
	for _, text := range []string{
		"'a-b'.replace('-', '+') == 'a+b' && 'aa'.replace('a', 'b', 1) == 'ba'",
		"['a', 'b'].join('-') == 'a-b' && ['a'].join() == 'a'",
		"'abc'.indexOf('c') == 2", "[1, 1].distinct() == [1] && sets.contains([1, 2], [2])",
		"lists.range(5000).map(n, {'n': n}).size() == 5000",
	} {
		test, err := expression.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if holds, err := test.Holds(t.Context(), nil); !holds {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAnExpressionThatIsCostlyOrNoTestFails(t *testing.T) {
	nested := func(first, next string) string {
		return "[" + first + "].all(x, " + strings.Repeat("["+next+"].all(x, ", 40) + "x == x" + strings.Repeat(")", 41)
	}
	for text, want := range map[string]string{
		"'a'" + strings.Repeat(".replace('a', '"+strings.Repeat("a", 1000)+"')", 5) + " == ''": "too much data",
		"lists.range(100000).distinct() == []":                                                 "too much data",

		nested("'a'", "x + x"): "cost limit",
		nested("[1]", "x + x"): "cost limit",
		nested("1", "[x, x]"):  "too much data",

		"'a'": "not true or false",
		"lists.range(500).all(a, lists.range(500).all(b, lists.range(500).all(c, true)))": "",
	} {
		test, err := expression.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if holds, err := test.Holds(t.Context(), nil); holds || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %t, %v", text, holds, err)
		}
	}
}
