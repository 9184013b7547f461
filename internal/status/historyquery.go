package status

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// HistoryQuery selects records. What is empty does not narrow it.
type HistoryQuery struct {
	ID        *object.Pattern
	Namespace string
	// Commit is an ID, or its beginning.
	Commit       string
	Since, Until time.Time
}

// OfObjects reports whether it asks about only some objects.
func (q HistoryQuery) OfObjects() bool { return q.ID != nil || q.Namespace != "" }

// Covers reports whether it asks about an object, whose ID is spelt as in a report.
func (q HistoryQuery) Covers(name string) bool {
	inNamespace := q.Namespace == "" || strings.HasPrefix(name, q.Namespace+":") ||
		name == object.ID{GroupKind: object.Namespace, Name: q.Namespace}.String()
	return inNamespace && (q.ID == nil || q.ID.MatchesName(name))
}

// Select keeps the records that a query asks for. If that is about some objects, each record lists only those, though
// its counts stay whole. A record whose list was cut, and so may lack them, is kept with Maybe set.
func (h History) Select(q HistoryQuery) History {
	selected := []Record{}
	for _, r := range h.Records {
		if r.Time.Before(q.Since) || !q.Until.IsZero() && r.Time.After(q.Until) || !r.Has(q.Commit) {
			continue
		}
		found := true
		if q.OfObjects() {
			r, found = r.narrowed(q)
		} else if q.Commit != "" {
			r.Changes, r.Others = r.Listed(), nil
		}
		if found {
			selected = append(selected, r)
		}
	}
	h.Records = selected
	return h
}

// Has reports whether the record is of a commit, or lists it. Every record has "".
func (r Record) Has(commit string) bool {
	is := func(revision Revision) bool { return strings.HasPrefix(revision.Commit, commit) }
	return is(r.Revision) || slices.ContainsFunc(r.Commits, is)
}

// Total counts the changes that the record would list if it were not cut.
func (r Record) Total() int {
	if r.Kind == DriftRecord {
		return r.Counts.Skipped
	}
	return r.Counts.Changed()
}

// Listed gives all the changes that the record names.
func (r Record) Listed() []Change {
	all := slices.Clone(r.Changes)
	for _, action := range Actions {
		for name := range strings.Lines(r.Others[action]) {
			all = append(all, Change{ID: strings.TrimSuffix(name, "\n"), Action: action, Repair: r.Kind == RepairRecord})
		}
	}
	return all
}

func (r Record) narrowed(q HistoryQuery) (_ Record, found bool) {
	listed := r.Listed()
	cut := len(listed) < r.Total()
	r.Changes = slices.DeleteFunc(listed, func(c Change) bool { return !q.Covers(c.ID) })
	r.Others = nil
	r.Problems = slices.DeleteFunc(slices.Clone(r.Problems), func(p object.Problem) bool { return !q.Covers(p.ID) })
	found = len(r.Changes)+len(r.Problems) > 0 || r.detailIsAbout(q)
	if r.Release != nil {
		release := *r.Release
		cut = len(release.Workloads) < release.Total
		unasked := func(w Updated) bool { return !q.Covers(w.ID) }
		release.Workloads = slices.DeleteFunc(slices.Clone(release.Workloads), unasked)
		r.Release = &release
		found = found || len(release.Workloads) > 0
	}
	r.Maybe = cut && !found
	return r, found || cut
}

// detailIsAbout is for the records that list no objects. Helm's begin with their HelmRelease, and a control names
// its namespace straight after its verb.
func (r Record) detailIsAbout(q HistoryQuery) bool {
	subject, _, _ := strings.Cut(r.Detail, ": ")
	switch r.Kind {
	case HelmRecord:
		return q.Covers(subject)
	case ControlRecord:
		subject, _, _ = strings.Cut(subject, ",")
		return q.ID == nil && strings.HasSuffix(subject, " namespace "+q.Namespace)
	default:
		return false
	}
}

// Changes is how the manifests of an app differ between two commits.
type Changes struct {
	// App is set if the daemon has many.
	App string `json:"app,omitempty"`
	// From is empty for an app's first sync, of which every object is new.
	From     string           `json:"from"`
	Revision Revision         `json:"revision"`
	Changes  []Change         `json:"changes"`
	Problems []object.Problem `json:"problems"`
}

// ChangesQuery asks for the Changes of a commit. From defaults to the commit that the app was at before it.
type ChangesQuery struct {
	Commit, From string
	// ID and Namespace narrow it, as they do a history.
	ID        *object.Pattern
	Namespace string
}

// Objects is the query for the same objects in a history.
func (q ChangesQuery) Objects() HistoryQuery { return HistoryQuery{ID: q.ID, Namespace: q.Namespace} }

// Base finds what a commit is compared with. That is the commit from which the app came to it, or if it came with
// others, its parent. It is empty for a first sync.
func (h History) Base(commit string) (base string, found bool) {
	syncs := slices.DeleteFunc(slices.Clone(h.Records), func(r Record) bool { return r.Kind != SyncRecord })
	for _, r := range syncs {
		if strings.HasPrefix(r.Revision.Commit, commit) {
			found = true
			if r.From != "" {
				return r.From, true
			}
		} else if found { // A stored record may have no From. The sync before it then stands in.
			return r.Revision.Commit, true
		}
	}
	if !found && slices.ContainsFunc(syncs, func(r Record) bool { return r.Has(commit) }) {
		return commit + "^", true
	}
	return "", found
}
