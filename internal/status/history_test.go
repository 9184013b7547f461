package status

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

func TestRepairsCannotPushSyncsOutOfTheHistory(t *testing.T) {
	history := History{}.With(Record{Kind: SyncRecord})
	for i := range 3 * recordsOfKind {
		history = history.With(Record{Kind: RepairRecord, Time: time.Unix(int64(i), 0)})
	}
	if n := len(history.Records); n != recordsOfKind+1 || history.Records[n-1].Kind != SyncRecord {
		t.Errorf("%d records, of which the oldest is a %s", n, history.Records[n-1].Kind)
	}
}

func TestARecordIsNotAddedTwice(t *testing.T) {
	install := Record{Kind: HelmRecord, Time: time.Unix(1, 0), Detail: "installed web"}
	other := Record{Kind: HelmRecord, Time: install.Time, Detail: "installed db"}
	if records := (History{}).With(install).With(other).With(install).WithLate(other).Records; len(records) != 2 {
		t.Errorf("got %v, want one record for each release", records)
	}
}

func TestRecordOfAHugeSyncIsSmall(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	change := Change{ID: "shop:deployment/web", Action: Created, Detail: long}
	report := Sync{Counts: Counts{Created: 1000}, Changes: slices.Repeat([]Change{change}, 1000)}
	report.Problems = slices.Repeat([]object.Problem{{Severity: object.Error, Message: long}}, 1000)
	record := NewRecord(SyncRecord, "", report)
	if data, err := json.Marshal(record); err != nil || len(data) > 14_000 || record.Counts.Created != 1000 {
		t.Errorf("%d bytes and the counts %+v: %v", len(data), record.Counts, err)
	}
}
