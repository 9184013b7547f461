package delivery

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

func TestWhichCommitAnAppIsKeptAt(t *testing.T) {
	from := func(commit, current string) status.Permit { return status.Permit{Commit: commit, From: current} }
	for name, c := range map[string]struct {
		manual, frozen     bool
		approval, override status.Permit
		wanted             Candidate
		commit, waits      string
	}{
		"nothing in the way":                   {commit: "c"},
		"no approval":                          {manual: true, commit: "a", waits: "c approval"},
		"the head is approved":                 {manual: true, approval: from("c", "z"), commit: "c"},
		"an earlier one is approved":           {manual: true, approval: from("b", "a"), commit: "b", waits: "c approval"},
		"and the app has since moved":          {manual: true, approval: from("b", "z"), commit: "a", waits: "c approval"},
		"an approval where none is needed":     {approval: from("b", "a"), commit: "c"},
		"frozen":                               {frozen: true, commit: "a", waits: "c freeze"},
		"approved and frozen":                  {manual: true, frozen: true, approval: from("b", "a"), commit: "a", waits: "b freeze"},
		"approved and overridden":              {manual: true, frozen: true, approval: from("b", "a"), override: from("b", "a"), commit: "b", waits: "c approval"},
		"an override is no approval":           {manual: true, frozen: true, override: from("c", "a"), commit: "a", waits: "c approval"},
		"an override is for its commit":        {frozen: true, override: from("b", "a"), commit: "b", waits: "c freeze"},
		"a pin at what has been synced":        {manual: true, frozen: true, wanted: Candidate{WasSynced: true}, commit: "c"},
		"a pin at an earlier commit, frozen":   {frozen: true, wanted: Candidate{IsEarlier: true}, commit: "c"},
		"a pin at one that was never approved": {manual: true, wanted: Candidate{IsEarlier: true}, commit: "a", waits: "c approval"},
	} {
		gate := Gate{Policy: Policy{Manual: c.manual}, Current: "a", Now: time.Now()}
		gate.Controls.Approval, gate.Controls.Override, c.wanted.Commit = c.approval, c.override, "c"
		if c.frozen {
			gate.Controls.Freeze.Since = gate.Now
		}
		got, waits := gate.Decide(c.wanted), ""
		if got.Pending != nil {
			waits = got.Pending.Commit + " " + string(got.Pending.Awaits)
		}
		if got.Commit != c.commit || waits != c.waits {
			t.Errorf("%s: got %q and %q, want %q and %q", name, got.Commit, waits, c.commit, c.waits)
		}
	}
}

func TestSoakGoesOnUnderCommitsThatChangeNothing(t *testing.T) {
	var soak Soak
	minute := func(n int) time.Time { return time.Unix(int64(60*n), 0) }
	ripe := func(since int, want string) {
		t.Helper()
		if got, _ := soak.HealthySince(minute(since)); got.Commit != want {
			t.Errorf("healthy since minute %d: got %q, want %q", since, got.Commit, want)
		}
	}
	soak.See(status.Revision{Commit: "a"}, "one", minute(1))
	soak.See(status.Revision{Commit: "b"}, "one", minute(2))
	soak.See(status.Revision{Commit: "b"}, "one", minute(3))
	ripe(0, "")
	ripe(1, "a")
	ripe(2, "b")

	soak.Done(status.Revision{Commit: "b"})
	soak.See(status.Revision{Commit: "b"}, "one", minute(4))
	ripe(9, "")

	soak.See(status.Revision{Commit: "c"}, "one", minute(5))
	soak.See(status.Revision{Commit: "d"}, "two", minute(6))
	ripe(5, "")
	soak.Reset()
	soak.See(status.Revision{Commit: "d"}, "two", minute(7))
	ripe(6, "")
	ripe(7, "d")
}
