package sdk

import (
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"
)

// Its answer decides between an install and an upgrade, and is what a rollback goes back to.
func TestWhichRevisionIsTheLastGoodOne(t *testing.T) {
	for history, want := range map[string]int{
		"":                                0,
		"failed failed":                   0,
		"superseded deployed":             2,
		"deployed failed pending-upgrade": 1,
		"superseded failed":               1,
		"deployed superseded failed":      1, // A rollback that fails supersedes the failed upgrade.
		"superseded uninstalled":          0,
		"superseded uninstalled failed":   0,
		"superseded uninstalled deployed": 3,
	} {
		var records Records
		for i, status := range strings.Fields(history) {
			records = append(records, Record{Revision: i + 1, Status: common.Status(status)})
		}
		if got := records.Good().Revision; got != want {
			t.Errorf("%q: got revision %d, want %d", history, got, want)
		}
	}
}
