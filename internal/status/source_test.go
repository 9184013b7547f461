package status

import (
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

func TestABriefStatusCountsWhatItLeavesOut(t *testing.T) {
	whole := Source{Outstanding: Outstanding{
		Problems: make([]object.Problem, 101), Waiting: make([]Change, 3), Skipped: make([]Change, 50_000),
		Held: make([]Hold, 150), Drift: make([]Drift, 100),
	}}
	brief := whole.Brief()
	if want := (Omitted{Problems: 1, Skipped: 49_900, Held: 50}); brief.Omitted != want {
		t.Errorf("omitted %+v, want %+v", brief.Omitted, want)
	}
	kept := [...]int{len(brief.Problems), len(brief.Waiting), len(brief.Skipped), len(brief.Held), len(brief.Drift)}
	if kept != [...]int{100, 3, 100, 100, 100} || len(whole.Skipped) != 50_000 {
		t.Errorf("kept %v, and the whole has %d skipped", kept, len(whole.Skipped))
	}
}
