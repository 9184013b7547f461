package ledger

import (
	"strings"
	"testing"
)

func TestHealthyCommitsOpenWhole(t *testing.T) {
	opensWhole[storedShard](t, "format1/ledger-healthy.json")
}

func TestTheNewestHealthyCommitsAreKeptOnceEach(t *testing.T) {
	var entry Entry
	for _, commit := range strings.Split("a,b,c,d,e,f,g,h,i,j,k,k,,e", ",") {
		entry.Revision = commit
		entry.NoteHealthy()
	}
	if got, want := strings.Join(entry.HealthyCommits(), ""), "ekjihgfdcb"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
