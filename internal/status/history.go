package status

import (
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// History is a source's recent past. It is stored as it is here.
type History struct {
	// Synced is the last commit that was tried, and Applied the last that was applied whole.
	Synced  Reached `json:"synced,omitzero"`
	Applied Reached `json:"applied,omitzero"`
	// Records has the newest first.
	Records []Record `json:"records"`
}

// RecordKind is what a record tells of.
type RecordKind string

// The kinds of record.
const (
	SyncRecord   RecordKind = "sync"
	RepairRecord RecordKind = "repair"
	PruneRecord  RecordKind = "prune"
)

// Record is a sync that changed something or failed in a new way. Its counts
// are whole, and its lists are only the beginning.
type Record struct {
	Kind     RecordKind       `json:"kind"`
	Time     time.Time        `json:"time"`
	Seconds  float64          `json:"seconds"`
	Revision Revision         `json:"revision,omitzero"`
	Counts   Counts           `json:"counts"`
	Changes  []Change         `json:"changes,omitempty"`
	Problems []object.Problem `json:"problems,omitempty"`
}

// These keep a history far below the 1 MiB that a Secret holds.
const (
	// Each kind has its own allowance, so that a run of repairs cannot push out the syncs.
	recordsOfKind  = 50
	recordChanges  = 20
	recordProblems = 5
	recordText     = 300
)

// NewRecord cuts a report down to a record.
func NewRecord(kind RecordKind, report Sync) Record {
	r := Record{Kind: kind, Time: report.Started.UTC(), Seconds: report.Seconds, Revision: report.Revision, Counts: report.Counts}
	r.Revision.Subject = clip(r.Revision.Subject)
	for _, change := range report.Changes[:min(len(report.Changes), recordChanges)] {
		change.Detail, change.Subject = clip(change.Detail), Subject{}
		r.Changes = append(r.Changes, change)
	}
	for _, problem := range report.Problems {
		if problem.Severity == object.Error && len(r.Problems) < recordProblems {
			problem.Message, problem.Hint = clip(problem.Message), ""
			r.Problems = append(r.Problems, problem)
		}
	}
	return r
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > recordText {
		return string(runes[:recordText]) + "…"
	}
	return text
}

// With puts a record first, and drops the oldest of its kind if there are too many.
func (h History) With(record Record) History {
	n := 0
	h.Records = slices.DeleteFunc(append([]Record{record}, h.Records...), func(r Record) bool {
		if r.Kind == record.Kind {
			n++
		}
		return r.Kind == record.Kind && n > recordsOfKind
	})
	return h
}
