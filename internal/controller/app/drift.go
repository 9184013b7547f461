package app

import (
	"slices"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/status"
)

// noteDrift records the edits that weir leaves in place by its settings: fields that were added by hand, and where
// drift is only reported, any. No repair would tell of them. Previous is nil in a session's first pass.
func (s *Session) noteDrift(previous, result *engine.Result) {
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
		stays := drift.Kind == "added" || s.spec.Drift == engine.Report
		if stays && !known[change] && (previous != nil || !s.hasRecorded(change)) {
			report.Changes = append(report.Changes, change)
		}
	}
	report.Counts.Skipped = len(report.Changes)
	if len(report.Changes) > 0 {
		s.Note(status.NewRecord(status.DriftRecord, "", report))
	}
}

func driftChange(drift status.Drift) status.Change {
	return status.Change{ID: drift.ID, Action: status.Skipped, Detail: drift.String()}
}

// hasRecorded reports whether the history has an edit already, so that a restart does not record it again. A record
// whose list was cut counts as having it.
func (s *Session) hasRecorded(change status.Change) bool {
	same := func(c status.Change) bool { return c.ID == change.ID && c.Detail == status.Clip(change.Detail) }
	return slices.ContainsFunc(s.History().Records, func(r status.Record) bool {
		return r.Kind == status.DriftRecord && (len(r.Changes) < r.Counts.Skipped || slices.ContainsFunc(r.Changes, same))
	})
}
