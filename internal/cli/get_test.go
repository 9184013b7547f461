package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
)

func TestAWatchCallsARowDeletedOnlyIfEveryDaemonHasAnswered(t *testing.T) {
	rows := func(states ...string) (all []row) {
		for _, text := range states {
			cells := strings.Fields(text)
			all = append(all, row{name: cells[0], cells: cells, json: []byte("{}")})
		}
		return all
	}
	linesOf := func(all []row) (lines []string) {
		for _, r := range all {
			lines = append(lines, strings.Join(r.cells, " "))
		}
		return lines
	}
	changed, known := changedRows(rows("a ready", "b ready", "c ready"), rows("a ready", "b failed"), false)
	if got := linesOf(changed); !slices.Equal(got, []string{"b failed"}) {
		t.Errorf("with a daemon down, it prints %q", got)
	}
	changed, _ = changedRows(known, rows("a ready", "b failed", "d waiting"), true)
	if got := linesOf(changed); !slices.Equal(got, []string{"d waiting", "c deleted"}) {
		t.Errorf("with all up, it prints %q", got)
	}
}

func TestAppsThatApplyEachOtherAreAllInTheTree(t *testing.T) {
	tree := treeOfApps([]status.Resource{
		{Name: "x/a", Parent: "x/b"}, {Name: "x/b", Parent: "x/a"},
		{Name: "x/own", Parent: "x/own"}, {Name: "x/lost", Parent: "y/gone"},
	})
	var ids []string
	for node := range status.Walk(tree.Nodes) {
		ids = append(ids, node.ID)
	}
	if want := []string{"app/x/b", "app/x/a", "app/x/own", "app/x/lost"}; !slices.Equal(ids, want) {
		t.Errorf("the tree has %q, want %q", ids, want)
	}
}
