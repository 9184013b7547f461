package status

import (
	"slices"
	"testing"
)

func TestJoinedSyncsNameTheAppOfEachEntry(t *testing.T) {
	one := NewSync()
	same := []Change{{ID: "shop:deployment/web"}}
	one.Changes, one.Waiting, one.Skipped, one.Drift = same, same, same, []Drift{{ID: same[0].ID}}
	replica, all := NewSync(), NewSync()
	replica.Join("fleet/east", one)
	replica.Join("fleet/west", one)
	all.Join("", replica)

	var apps []string
	for _, change := range slices.Concat(all.Changes, all.Waiting, all.Skipped) {
		apps = append(apps, change.App)
	}
	for _, drift := range all.Drift {
		apps = append(apps, drift.App)
	}
	if want := slices.Repeat([]string{"fleet/east", "fleet/west"}, 4); !slices.Equal(apps, want) {
		t.Errorf("got the apps %q, want %q", apps, want)
	}
	if same[0].App != "" {
		t.Error("the app's own report has been changed")
	}
}
