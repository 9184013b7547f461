package app

import (
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Select is History.Select, but it asks the ledger about the records whose lists were cut.
func (s *Session) Select(history status.History, q status.HistoryQuery) status.History {
	return selectWith(s.Engine.Ledger(), history, q)
}

func selectWith(entries *ledger.Ledger, history status.History, q status.HistoryQuery) status.History {
	selected := history.Select(q)
	if !slices.ContainsFunc(selected.Records, func(r status.Record) bool { return r.Maybe }) {
		return selected
	}
	covered := map[string]ledger.Entry{}
	for id, entry := range entries.All() {
		if q.Covers(id.Qualified()) || q.Covers(id.String()) && id.GroupKind == object.Namespace {
			covered[id.String()] = entry
		}
	}
	// The ledger cannot speak for an object that has left it, at whatever time.
	q.Since, q.Until, q.Commit = time.Time{}, time.Time{}, ""
	mayHaveLeft := slices.ContainsFunc(history.Select(q).Records, func(r status.Record) bool {
		left := func(c status.Change) bool { return c.Action == status.Deleted || c.Action == status.Abandoned }
		return slices.ContainsFunc(r.Changes, left) || r.Maybe && r.Counts.Deleted+r.Counts.Abandoned > 0
	})

	settled := []status.Record{}
	for _, r := range selected.Records {
		possible := true
		if r.Maybe && r.Kind == status.DriftRecord {
			possible = len(covered) > 0
		} else if r.Maybe && r.Release == nil {
			r.Changes, possible = writtenBy(r, covered)
			r.Maybe = len(r.Changes) == 0
		}
		if possible || mayHaveLeft {
			settled = append(settled, r)
		}
	}
	selected.Records = settled
	return selected
}

// writtenBy lists the objects that a record's pass is known to have written. Possible is false if it surely wrote none,
// since none has been written since the pass began.
func writtenBy(r status.Record, entries map[string]ledger.Entry) (changes []status.Change, possible bool) {
	end := r.Time.Add(time.Duration(r.Seconds * float64(time.Second)))
	for name, entry := range entries {
		write, change := entry.LastChange(), status.Change{ID: name, Action: status.Configured}
		if r.Kind == status.RepairRecord && entry.Changed != nil {
			write, change.Repair = ledger.Write{Revision: r.Revision.Commit, Time: entry.Time}, true
		}
		if r.Counts.Configured == 0 {
			change.Action = status.Created
		} else if r.Counts.Created > 0 {
			change.Detail = "or created, which the history does not say"
		}
		possible = possible || entry.Time >= r.Time.Unix()
		if write.Revision == r.Revision.Commit && write.Time >= r.Time.Unix() && write.Time <= end.Unix() {
			changes = append(changes, change)
		}
	}
	slices.SortFunc(changes, status.Change.Compare)
	return changes, possible
}

// Recall adds what the history has: the last change, and the subject and author of the commit that was applied.
func (s *Session) Recall(e *status.Explanation) { recall(s.Engine.Ledger(), s.History(), e) }

func recall(entries *ledger.Ledger, history status.History, e *status.Explanation) {
	for _, r := range history.Records {
		if e.LastApplied.Commit != "" && r.Revision.Commit == e.LastApplied.Commit {
			e.LastApplied.Revision = r.Revision
			if len(r.Commits) > 1 && r.Time.Unix() <= e.LastApplied.At.Unix() && e.Commits == nil {
				e.Commits, e.MoreCommits = r.Commits, r.MoreCommits
			}
		}
	}
	id, err := object.ParsePattern(e.ID)
	if err != nil {
		return
	}
	for _, r := range selectWith(entries, history, status.HistoryQuery{ID: &id}).Records {
		if len(r.Changes) > 0 && r.Kind != status.DriftRecord {
			e.LastChange = &r.Changes[0]
			return
		}
	}
}
