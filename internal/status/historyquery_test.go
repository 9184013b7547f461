package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func syncOf(commit string, hour int, ids ...string) Record {
	report := Sync{Revision: Revision{Commit: commit}, Started: noon.Add(time.Duration(hour) * time.Hour)}
	for _, id := range ids {
		report.Changes = append(report.Changes, Change{ID: id, Action: Configured})
	}
	report.Counts.Configured = len(ids)
	return NewRecord(SyncRecord, "", report)
}

func configMapIDs(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("big:configmap/c", i))
	}
	return ids
}

func pattern(t *testing.T, text string) *object.Pattern {
	t.Helper()
	p, err := object.ParsePattern(text)
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

func TestHistoryIsSelectedByObjectNamespaceCommitAndTime(t *testing.T) {
	failed := syncOf("c3", 3)
	failed.Problems = []object.Problem{{ID: "shop:service/web"}}
	failed.Commits = []Revision{{Commit: "c3"}, {Commit: "b7"}}
	history := History{Records: []Record{
		{Kind: ControlRecord, Time: noon, Revision: Revision{Commit: "control"}, Detail: "suspended namespace shop: why"},
		{Kind: HelmRecord, Time: noon, Revision: Revision{Commit: "helm"}, Detail: "db:helmrelease/pg: upgrade failed"},
		syncOf("c4", 4, configMapIDs(49)...), failed,
		syncOf("c2", 2, "shop:deployment/web", "test:deployment/web"),
		syncOf("c1", 1, "<cluster>:namespace/shop", "shop:widget.a.example/w"),
	}}
	for name, c := range map[string]struct {
		q    HistoryQuery
		want string
	}{
		"a short kind":        {HistoryQuery{ID: pattern(t, "deploy/web")}, "c2:2"},
		"a group":             {HistoryQuery{ID: pattern(t, "deployment.apps/web"), Namespace: "test"}, "c2:1"},
		"another group":       {HistoryQuery{ID: pattern(t, "widget.b.example/w")}, ""},
		"the last of 49":      {HistoryQuery{ID: pattern(t, "cm/c48")}, "c4:1"},
		"a failure":           {HistoryQuery{ID: pattern(t, "shop:svc/web")}, "c3:0"},
		"a Helm release":      {HistoryQuery{ID: pattern(t, "hr/pg")}, "helm:0"},
		"a namespace":         {HistoryQuery{Namespace: "shop"}, "control:0 c3:0 c2:1 c1:2"},
		"part of a namespace": {HistoryQuery{Namespace: "sho"}, ""},
		"a commit":            {HistoryQuery{Commit: "c4"}, "c4:49"},
		"an earlier commit":   {HistoryQuery{Commit: "b7"}, "c3:0"},
		"a time":              {HistoryQuery{Since: noon.Add(2 * time.Hour), Until: noon.Add(3 * time.Hour)}, "c3:0 c2:2"},
	} {
		var got []string
		for _, r := range history.Select(c.q).Records {
			got = append(got, fmt.Sprint(r.Revision.Commit, ":", len(r.Changes)))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRecordThatNamesTooFewIsKeptAsAMaybe(t *testing.T) {
	history := History{Records: []Record{syncOf("c1", 1, configMapIDs(1000)...)}}
	for id, maybe := range map[string]bool{"cm/c30": false, "cm/c999": true} {
		if got := history.Select(HistoryQuery{ID: pattern(t, id)}).Records; len(got) != 1 || got[0].Maybe != maybe {
			t.Errorf("%s: %+v", id, got)
		}
	}
}

func TestBaseIsWhereTheAppCameFrom(t *testing.T) {
	pushed := syncOf("c4", 4)
	pushed.From, pushed.Commits = "c2b", []Revision{{Commit: "c4"}, {Commit: "c3"}}
	history := History{Records: []Record{syncOf("c4", 5), pushed, syncOf("c2", 2), syncOf("c1", 1)}}
	for commit, want := range map[string]string{"c4": "c2b", "c3": "c3^", "c2": "c1", "c1": "", "c9": "none"} {
		if base, found := history.Base(commit); found == (want == "none") || found && base != want {
			t.Errorf("%s: got %q, %t", commit, base, found)
		}
	}
}

func TestCommitsAndOtherIDsTakeLittleRoom(t *testing.T) {
	record := syncOf("c1", 1, configMapIDs(5000)...)
	long := strings.Repeat("語", 1000)
	record.AddCommit(Revision{Subject: long, Author: long})
	commit := record.Commits[0]
	if size := len(record.Others[Configured]) + 10*len(commit.Subject+commit.Author); size*recordsOfKind > 320<<10 {
		t.Errorf("they may take %d bytes of each sync's record", size)
	}
}
