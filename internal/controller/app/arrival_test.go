package app

import (
	"testing"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/status"
)

func TestEachPassOfAMoveKnowsWhereTheAppCameFrom(t *testing.T) {
	var j journal
	var history status.History
	for i, pass := range []struct {
		commit          string
		waits, recorded bool
		want            string
	}{
		{"a", false, true, "..a"},
		{"a", false, true, ".."},    // A repair is part of no move.
		{"b", false, false, "a..b"}, // It changes nothing for the app.
		{"c", true, false, "b..c"},
		{"d", true, false, "b..d"}, // Nothing of the commit before has been applied or recorded.
		{"d", true, true, "b..d"},
		{"d", false, true, "b..d"},
		{"e", false, true, "d..e"},
	} {
		result := &engine.Result{Whole: !pass.waits}
		result.Revision.Commit = pass.commit
		if pass.waits {
			result.Waiting = []status.Change{{}}
		}
		if came := j.arrive(history, result, pass.recorded); came.from+".."+came.to != pass.want {
			t.Errorf("pass %d: got %+v, want %s", i, came, pass.want)
		}
		history.Synced.Commit = pass.commit
	}
}
