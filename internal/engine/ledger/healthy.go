package ledger

import (
	"slices"
	"strings"
)

// healthyKept bounds what a workload adds to its shard.
const healthyKept = 10

// HealthyCommits are the commits whose version of a workload ran well, newest first.
func (e *Entry) HealthyCommits() []string { return strings.Fields(e.Healthy) }

// NoteHealthy records that the version which was last applied ran well.
func (e *Entry) NoteHealthy() {
	if e.Revision == "" {
		return
	}
	older := slices.DeleteFunc(e.HealthyCommits(), func(commit string) bool { return commit == e.Revision })
	e.Healthy = strings.Join(append([]string{e.Revision}, older[:min(len(older), healthyKept-1)]...), "\n")
}
