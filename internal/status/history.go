package status

import (
	"maps"
	"slices"
	"strings"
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
	SyncRecord    RecordKind = "sync"
	RepairRecord  RecordKind = "repair"
	PruneRecord   RecordKind = "prune"
	UpdateRecord  RecordKind = "release"
	ControlRecord RecordKind = "control"
	HelmRecord    RecordKind = "helm"
	TagRecord     RecordKind = "tag"
	// DriftRecord is of edits that weir has left in place. Its changes are skipped ones.
	DriftRecord RecordKind = "drift"
)

// Record is a sync that changed something or failed in a new way, a commit of weir's, or a control.
// Its counts are whole, and its lists are only the beginning.
type Record struct {
	// App is set in a history that covers several, and is never stored.
	App      string     `json:"app,omitempty"`
	Kind     RecordKind `json:"kind"`
	Time     time.Time  `json:"time"`
	Seconds  float64    `json:"seconds"`
	Revision Revision   `json:"revision,omitzero"`
	// From is the commit that the app was at before a sync. Commits are those that came since, the newest first, and
	// MoreCommits counts those that are left out. A sync that goes back has none.
	From        string     `json:"from,omitempty"`
	Commits     []Revision `json:"commits,omitempty"`
	MoreCommits int        `json:"moreCommits,omitempty"`
	// By is who asked for it, if anyone did. Detail says how a control changed, what Helm did, or which tag was moved.
	By       string           `json:"by,omitempty"`
	Detail   string           `json:"detail,omitempty"`
	Counts   Counts           `json:"counts"`
	Changes  []Change         `json:"changes,omitempty"`
	Problems []object.Problem `json:"problems,omitempty"`
	Release  *UpdateSummary   `json:"release,omitempty"`
	// Others has the IDs of the changes after those of Changes, one to a line, as far as there is room.
	Others map[Action]string `json:"others,omitempty"`
	// Maybe is set in the history of some objects, if the record names too few to tell. It is never stored.
	Maybe bool `json:"maybe,omitempty"`
}

// UpdateSummary is what a record keeps of a release.
type UpdateSummary struct {
	Kind UpdateKind `json:"kind"`
	By   string     `json:"by,omitempty"`
	// Total counts the workloads that it changed.
	Total     int       `json:"total"`
	Workloads []Updated `json:"workloads"`
	Stages    []Stage   `json:"stages"`
}

// These keep a history far below the 1 MiB that a Secret holds.
const (
	// Each kind has its own allowance, so that a run of repairs cannot push out the syncs.
	recordsOfKind  = 50
	recordChanges  = 20
	recordProblems = 5
	recordText     = 300
	subjectBytes   = 160
	authorBytes    = 60
	// otherBytes gives a sync room for about 100 more IDs. Any other record has a quarter of that.
	otherBytes = 4000
)

// NewRecord cuts a report down to a record.
func NewRecord(kind RecordKind, by string, report Sync) Record {
	r := Record{
		Kind:     kind,
		By:       Clip(by),
		Time:     report.Started.UTC(),
		Seconds:  report.Seconds,
		Revision: report.Revision,
		Counts:   report.Counts,
	}
	r.Revision.Subject = Clip(r.Revision.Subject)
	r.Revision.Author = ClipBytes(r.Revision.Author, authorBytes)
	for _, change := range report.Changes[:min(len(report.Changes), recordChanges)] {
		change.Detail, change.Subject = Clip(change.Detail), Subject{}
		r.Changes = append(r.Changes, change)
	}
	r.listOthers(report.Changes[len(r.Changes):])
	r.addErrors(report.Problems)
	return r
}

func (r *Record) addErrors(problems []object.Problem) {
	for _, problem := range problems {
		if problem.Severity == object.Error && len(r.Problems) < recordProblems {
			problem.Message, problem.Hint = Clip(problem.Message), ""
			r.Problems = append(r.Problems, problem)
		}
	}
}

func (r *Record) listOthers(changes []Change) {
	room := otherBytes
	if r.Kind != SyncRecord {
		room /= 4
	}
	for _, change := range changes {
		room -= len(change.ID) + 1
		if room < 0 {
			return
		}
		if r.Others == nil {
			r.Others = map[Action]string{}
		}
		r.Others[change.Action] += change.ID + "\n"
	}
}

// AddCommit lists one more of the commits that a sync has brought.
func (r *Record) AddCommit(commit Revision) {
	commit.Ref = ""
	commit.Subject = ClipBytes(commit.Subject, subjectBytes)
	commit.Author = ClipBytes(commit.Author, authorBytes)
	r.Commits = append(r.Commits, commit)
}

// ClipBytes cuts a text after a number of bytes, but not within a character, and marks the cut.
func ClipBytes(text string, most int) string {
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// Clip cuts a text to the length that a record keeps.
func Clip(text string) string {
	if runes := []rune(text); len(runes) > recordText {
		return string(runes[:recordText]) + "…"
	}
	return text
}

// With puts a record first, and drops the oldest of its kind if there are too many.
func (h History) With(record Record) History { return h.insert(0, record) }

// WithLate is With for a record that others may have overtaken.
func (h History) WithLate(record Record) History {
	at := 0
	for at < len(h.Records) && h.Records[at].Time.After(record.Time) {
		at++
	}
	return h.insert(at, record)
}

// insert adds no record twice, since a write whose answer was lost is made again.
func (h History) insert(at int, record Record) History {
	if slices.ContainsFunc(h.Records, record.isSameEvent) {
		return h
	}
	all := slices.Concat(h.Records[:at], []Record{record}, h.Records[at:])
	ofKind := 0
	h.Records = slices.DeleteFunc(all, func(r Record) bool {
		if r.Kind != record.Kind {
			return false
		}
		ofKind++
		return ofKind > recordsOfKind
	})
	return h
}

func (r Record) isSameEvent(other Record) bool {
	return r.Kind == other.Kind && r.Time.Equal(other.Time) && r.Seconds == other.Seconds &&
		r.Revision.Commit == other.Revision.Commit && r.By == other.By && r.Detail == other.Detail
}

// WithControl records a change to the controls.
func (h History) WithControl(change ControlChange, by string, now time.Time) History {
	return h.With(Record{Kind: ControlRecord, Time: now, By: Clip(by), Detail: Clip(change.String())})
}

// WithControlsOf takes the records of controls from another copy.
// They are stored by whoever changes them, and the rest by the leader.
func (h History) WithControlsOf(other History) History {
	isControl := func(r Record) bool { return r.Kind == ControlRecord }
	h.Records = slices.DeleteFunc(slices.Clone(h.Records), isControl)
	for _, control := range other.Records {
		if isControl(control) {
			at := 0
			for at < len(h.Records) && !h.Records[at].Time.Before(control.Time) {
				at++
			}
			h.Records = slices.Insert(h.Records, at, control)
		}
	}
	return h
}

// WithUpdate records a release, in place of any earlier record of its commit.
func (h History) WithUpdate(report ImageUpdate) History {
	record := NewRecord(UpdateRecord, report.By, Sync{
		Started:     report.Started,
		Revision:    report.Revision,
		Outstanding: Outstanding{Problems: report.Problems},
	})
	record.Seconds = report.Stages[len(report.Stages)-1].At.Sub(report.Started).Seconds()
	record.Release = &UpdateSummary{Kind: report.Kind, By: report.By, Stages: report.Stages}
	for _, w := range report.Workloads {
		if w.Skipped != "" {
			continue
		}
		record.Release.Total++
		if record.Release.Total <= recordChanges {
			updates := slices.Clone(w.Updates[:min(len(w.Updates), recordProblems)])
			for i, u := range updates {
				updates[i].From, updates[i].To = Clip(u.From), Clip(u.To)
			}
			record.Release.Workloads = append(record.Release.Workloads, Updated{ID: w.ID, Updates: updates})
		}
	}
	i := slices.IndexFunc(h.Records, func(r Record) bool {
		return r.Kind == UpdateRecord && r.Revision.Commit == report.Revision.Commit
	})
	if i < 0 {
		return h.With(record)
	}
	h.Records = slices.Clone(h.Records)
	h.Records[i] = record
	return h
}

// AwaitsHealth reports whether it is of a release that was applied, and has not been followed to its end.
func (r Record) AwaitsHealth() bool {
	if r.Release == nil || r.Release.Kind == PolicyChange || len(r.Release.Stages) == 0 {
		return false
	}
	last := r.Release.Stages[len(r.Release.Stages)-1]
	return last.Name == Applied && last.Verdict == Pass
}

// WithStage adds the last stage to the record of a release that awaits it.
func (h History) WithStage(commit string, stage Stage, problems []object.Problem) History {
	h.Records = slices.Clone(h.Records)
	for i, r := range h.Records {
		if r.Revision.Commit == commit && r.AwaitsHealth() {
			release := *r.Release
			release.Stages = append(slices.Clip(release.Stages), stage)
			r.Release = &release
			r.Seconds = stage.At.Sub(r.Time).Seconds()
			r.Problems = slices.Clip(r.Problems)
			r.addErrors(problems)
			h.Records[i] = r
		}
	}
	return h
}

// JoinHistories adds those of apps, by their names, to that of their daemon. It keeps only the newest records.
func JoinHistories(joined History, apps map[string]History) History {
	const newest = 200
	for _, name := range slices.Sorted(maps.Keys(apps)) {
		for _, record := range apps[name].Records {
			record.App = name
			joined.Records = append(joined.Records, record)
		}
	}
	slices.SortStableFunc(joined.Records, func(a, b Record) int { return b.Time.Compare(a.Time) })
	joined.Records = joined.Records[:min(len(joined.Records), newest)]
	return joined
}
