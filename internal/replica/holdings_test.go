package replica

import (
	"log/slog"
	"testing"
)

type fakeWork struct {
	clusters               []string
	follows, busy, stopped bool
	told                   int
}

func (w *fakeWork) Clusters() ([]string, bool) { return w.clusters, true }
func (w *fakeWork) Follows() bool              { return w.follows }
func (w *fakeWork) HoldingsChanged()           { w.told++ }
func (w *fakeWork) Busy(string) bool           { return w.busy }
func (w *fakeWork) Stopped(string) bool        { return w.stopped }

func TestAClusterIsGivenUpOnlyOnceItsWorkHasStopped(t *testing.T) {
	h, work := &holdings{log: slog.New(slog.DiscardHandler)}, &fakeWork{}
	h.reset()
	h.setWork(work)
	h.take("a")
	for _, step := range []struct {
		name                        string
		work                        fakeWork
		free, holds, writes, isTold bool
	}{
		{"an action of Helm's is let finish", fakeWork{busy: true}, false, true, true, false},
		{"what had stopped before it was told does not count", fakeWork{stopped: true}, false, false, true, true},
		{"its last requests may be made", fakeWork{}, false, false, true, false},
		{"it has stopped", fakeWork{stopped: true}, true, false, false, false},
	} {
		*work = step.work
		got := [...]bool{h.drain("a"), h.holds("a"), h.mayWrite("a"), work.told > 0}
		if want := [...]bool{step.free, step.holds, step.writes, step.isTold}; got != want {
			t.Errorf("%s: free, holds, writes and told are %v, want %v", step.name, got, want)
		}
	}
}

func TestALeaderWithNoFollowerHoldsWhatItIsAskedAbout(t *testing.T) {
	h := &holdings{log: slog.New(slog.DiscardHandler)}
	h.reset()
	if h.holds("a") {
		t.Error("it holds a cluster before it has seen the Leases")
	}
	h.setOpen(true)
	h.holds("a")
	h.setOpen(false)
	if !h.holds("a") || h.holds("b") {
		t.Errorf("once a follower has come it holds %v, want only the one that it had", h.list())
	}
}
