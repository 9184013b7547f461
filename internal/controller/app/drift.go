package app

import (
	"slices"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/status"
)

// noteDrift records the edits that weir leaves in place by its settings: fields that were added by hand, and where
// drift is only reported, any. No repair would tell of them. Previous is nil in a session's first pass.
func (t *Session) noteDrift(previous, result *engine.Result) {
	if len(result.Drift) == 0 {
		return
	}
	known := map[status.Change]bool{}
	if previous != nil {
		for _, drift := range previous.Drift {
			known[driftChange(drift)] = true
		}
	}

	report := status.Sync{Started: result.Started, Revision: result.Revision}
	for _, drift := range result.Drift {
		change := driftChange(drift)
		stays := drift.Kind == "added" || t.spec.Drift == engine.Report
		if stays && !known[change] && (previous != nil || !t.hasRecorded(change)) {
			report.Changes = append(report.Changes, change)
		}
	}
	report.Counts.Skipped = len(report.Changes)
	if len(report.Changes) > 0 {
		t.Note(status.NewRecord(status.DriftRecord, "", report))
	}
}

func driftChange(drift status.Drift) status.Change {
	return status.Change{ID: drift.ID, Action: status.Skipped, Detail: drift.String()}
}

// hasRecorded keeps a restart from recording the same edit again. If in doubt, it takes it to be recorded.
func (t *Session) hasRecorded(change status.Change) bool {
	same := func(c status.Change) bool { return c.ID == change.ID && c.Detail == status.Clip(change.Detail) }
	return slices.ContainsFunc(t.History().Records, func(r status.Record) bool {
		return r.Kind == status.DriftRecord && (len(r.Changes) < r.Counts.Skipped || slices.ContainsFunc(r.Changes, same))
	})
}
