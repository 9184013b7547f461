package cli

import (
	"testing"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/status"
)

func TestNobodyIsUrgedToConfirmAHoldThatWillEndOrIsAMistake(t *testing.T) {
	off, other := status.Hold{Reason: string(ledger.PruningOff)}, status.Hold{Reason: "other"}
	passing, blocked := status.Hold{Passing: true}, status.Hold{Blocked: true}
	for _, c := range []struct {
		holds []status.Hold
		want  string
	}{
		{[]status.Hold{blocked}, ""},
		{[]status.Hold{blocked, passing}, "No action is needed, unless the cause lasts."},
		{[]status.Hold{passing, off}, "Use --prune, or confirm with: weir prune"},
		{[]status.Hold{{Reason: string(ledger.ContentsHeld)}}, "Confirm with: weir prune"},
		{[]status.Hold{off, other}, "Put the cause right, or review them with: weir prune --dry-run"},
	} {
		if got := holdAdvice(c.holds, "weir prune"); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.holds, got, c.want)
		}
	}
}
