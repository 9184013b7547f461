package app

import (
	"slices"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestCommitThatWasOnlyPinnedVouchesForNoPin(t *testing.T) {
	var history status.History
	history.Applied.Revision = status.Revision{Commit: "pinned"}
	history.Records = []status.Record{
		{Kind: status.SyncRecord, Revision: status.Revision{Commit: "pinned"}},
		{Kind: status.SyncRecord, Revision: status.Revision{Commit: "merged", Ref: "HEAD"}},
	}
	if got := syncedCommits(history); !slices.Equal(got, []string{"merged"}) {
		t.Errorf("got %v", got)
	}
}
