package engine

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// situation is all that a plan knows of one object. It begins as that of an object that is applied and intact.
type situation struct {
	planner
	item  Item
	entry ledger.Entry
	state kube.State
	memo  *memo
}

func newSituation() *situation {
	id := object.ID{GroupKind: object.ConfigMap, Namespace: "shop", Name: "a"}
	s := &situation{
		item:  Item{Object: &object.Object{}, ID: id, Digest: "one"},
		entry: ledger.Entry{UID: "uid", Digest: "one", Fingerprint: "ours"},
		state: kube.State{UID: "uid", Fingerprint: "ours"},
	}
	s.config.Owner, s.now = object.Owner{Namespace: "weir", Name: "prod"}, time.Unix(1000, 0)
	s.live = func(object.ID) (kube.State, bool) { return s.state, true }
	s.tried = func(object.ID) bool { return false }
	s.recall = func(object.ID) (memo, bool) {
		if s.memo == nil {
			return memo{}, false
		}
		return *s.memo, true
	}
	return s
}

// failed makes git's manifest a newer one, which has failed and is due again in a minute.
func (s *situation) failed(took time.Duration, retry Retry) {
	s.item.Digest, s.pass.Retry = "two", retry
	s.memo = &memo{outcome: refused("no", ""), of: inputsOf("two", s.state), took: took, due: s.now.Add(time.Minute)}
}

// ranJob makes the object a Job with a TTL, which has ended and gone.
func (s *situation) ranJob() {
	s.item.Expires, s.entry.Ended, s.state = true, object.Healthy, kube.State{Gone: true}
}

func (s *situation) makePlan(inGit bool) plan {
	s.ledger = ledger.New(s.config.Owner)
	if s.entry != (ledger.Entry{}) {
		s.ledger.Edit(s.item.ID, func(e *ledger.Entry) { *e = s.entry })
	}
	s.desired = &Desired{}
	if inGit {
		s.desired = &Desired{Items: []*Item{&s.item}, index: map[object.ID]int32{s.item.ID: 0}}
	}
	return s.planAll()
}

func TestWhichObjectsNeedARequest(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*situation)
		// An object has a step, or an outcome with no request, or neither.
		step    stepReason
		outcome status.Action
	}{
		"intact":                    {change: func(*situation) {}},
		"only its status has moved": {change: func(s *situation) { s.state.Version = "2" }},
		"new":                       {change: func(s *situation) { s.entry = ledger.Entry{} }, step: changed},
		"changed in git":            {change: func(s *situation) { s.item.Digest = "two" }, step: changed},
		"edited":                    {change: func(s *situation) { s.state.Fingerprint = "theirs" }, step: drifted},
		"deleted":                   {change: func(s *situation) { s.state.Gone = true }, step: drifted},
		"its creation may be lost":  {change: func(s *situation) { s.entry.Pending = true }, step: drifted},
		"added to by hand":          {change: func(s *situation) { s.state.ByHand = "x" }, step: hasAdditions},
		"to be applied again":       {change: func(s *situation) { s.pass.Reapply = true }, step: reapplied},

		"a Job that its TTL removed": {change: (*situation).ranJob},
		"that Job, changed in git":   {change: func(s *situation) { s.ranJob(); s.item.Digest = "two" }, step: changed},
		"a hook, changed and gone": {
			change: func(s *situation) {
				s.item.Hook, s.item.Digest, s.state.Gone = &object.Hook{Phases: []object.Phase{object.PreSync}}, "two", true
			},
			outcome: status.Unchanged,
		},

		"at fault in git":    {change: func(s *situation) { s.item.Faults = []object.Problem{{}} }, outcome: status.Failed},
		"out of bounds":      {change: func(s *situation) { s.config.Namespaces = []string{"bank"} }, outcome: status.Skipped},
		"paused in git":      {change: func(s *situation) { s.item.Ignore, s.state.Gone = true, true }, outcome: status.Skipped},
		"paused live":        {change: func(s *situation) { s.state.Ignored, s.item.Digest = true, "two" }, outcome: status.Skipped},
		"paused and deleted": {change: func(s *situation) { s.state.Ignored, s.state.Gone = true, true }, step: drifted},
		"terminating":        {change: func(s *situation) { s.state.Terminating, s.state.Fingerprint = true, "going" }, outcome: status.Waiting},

		"failed, in a repair":        {change: func(s *situation) { s.failed(0, RetryNone) }, outcome: status.Failed},
		"failed, and not yet due":    {change: func(s *situation) { s.failed(0, RetryDue) }, outcome: status.Failed},
		"failed, and due":            {change: func(s *situation) { s.failed(0, RetryDue); s.memo.due = s.now }, step: changed},
		"failed fast, in a commit":   {change: func(s *situation) { s.failed(0, RetryQuick) }, step: changed},
		"failed slowly, in a commit": {change: func(s *situation) { s.failed(slowRequest, RetryQuick) }, outcome: status.Failed},
		"failed slowly, in a sync":   {change: func(s *situation) { s.failed(slowRequest, RetryAll) }, step: changed},
		"failed, and fixed in git":   {change: func(s *situation) { s.failed(0, RetryNone); s.item.Digest = "three" }, step: changed},
		"failed, and then deleted":   {change: func(s *situation) { s.failed(0, RetryNone); s.state.Gone = true }, step: changed},
		"failed earlier in this sync": {
			change:  func(s *situation) { s.failed(0, RetryAll); s.tried = func(object.ID) bool { return true } },
			outcome: status.Failed,
		},
	} {
		s := newSituation()
		c.change(s)
		p := s.makePlan(true)
		var step stepReason
		if len(p.steps) > 0 {
			step = p.steps[0].why
		}
		if outcome := p.outcomes[s.item.ID].action; step != c.step || outcome != c.outcome || len(p.orphans) > 0 {
			t.Errorf("%s: got step %d and outcome %q, want %d and %q", name, step, outcome, c.step, c.outcome)
		}
	}
}

func TestAnObjectThatLeftGitIsAnOrphan(t *testing.T) {
	s := newSituation()
	p := s.makePlan(false)
	if len(p.steps) > 0 || len(p.orphans) != 1 || p.orphans[0].id != s.item.ID || p.orphans[0].gone() {
		t.Errorf("got %+v", p)
	}
}

func TestAMoveToAnotherFileNeedsNoRequest(t *testing.T) {
	s := newSituation()
	s.item.Unit = "other.yaml"
	p := s.makePlan(true)
	if len(p.steps) > 0 || len(p.outdatedEntries) != 1 {
		t.Errorf("got %+v", p)
	}
}
