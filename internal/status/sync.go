// Package status holds the reports that every way out shows. Their JSON is the
// public form: fields may be added, but none is renamed or removed.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Action is what a sync did with an object.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Deleted    Action = "deleted"
	// Abandoned is an object that left the ledger and stays in the cluster.
	Abandoned Action = "released"
	// Skipped is an object that is paused, suspended or out of bounds.
	Skipped Action = "skipped"
	Waiting Action = "waiting"
	Held    Action = "held"
	Failed  Action = "failed"
)

// Changes reports whether the action changed the cluster or the ledger.
func (a Action) Changes() bool {
	return a == Created || a == Configured || a == Deleted || a == Abandoned
}

// Change is the result for one object.
type Change struct {
	// App is set where the changes of several are listed together.
	App string `json:"app,omitempty"`
	ID  string `json:"id"`
	object.Origin
	Action Action `json:"action"`
	Detail string `json:"detail,omitempty"`
	// Repair is set if the cluster had changed, and git had not.
	Repair bool `json:"repair,omitempty"`
	// Hook is set if the object is started as a hook of that phase.
	Hook object.Phase `json:"hook,omitempty"`
	// Diff is given by a dry run.
	Diff string `json:"diff,omitempty"`

	// Subject finds the object in the cluster, within the process that made the change.
	Subject Subject `json:"-"`
}

// Compare orders changes by ID.
func (c Change) Compare(other Change) int { return strings.Compare(c.ID, other.ID) }

// Subject is an object as a Kubernetes Event names it.
type Subject struct {
	object.ID
	Version, UID string
}

// Counts are the objects of a sync by action.
type Counts struct {
	Created    int `json:"created"`
	Configured int `json:"configured"`
	Unchanged  int `json:"unchanged"`
	Deleted    int `json:"deleted"`
	Abandoned  int `json:"released"`
	Skipped    int `json:"skipped"`
	Waiting    int `json:"waiting"`
	Held       int `json:"held"`
	Failed     int `json:"failed"`
}

// Actions are in the order in which counts are shown.
var Actions = []Action{Created, Configured, Deleted, Abandoned, Unchanged, Skipped, Waiting, Held, Failed}

// Of returns the count of one of the Actions.
func (c *Counts) Of(action Action) *int {
	return map[Action]*int{
		Created: &c.Created, Configured: &c.Configured, Unchanged: &c.Unchanged,
		Deleted: &c.Deleted, Abandoned: &c.Abandoned, Skipped: &c.Skipped,
		Waiting: &c.Waiting, Held: &c.Held, Failed: &c.Failed,
	}[action]
}

// Changed counts the objects whose action is a change.
func (c *Counts) Changed() int { return c.Created + c.Configured + c.Deleted + c.Abandoned }

// Revision is a commit. A directory has none.
type Revision struct {
	Commit  string    `json:"commit"`
	Ref     string    `json:"ref,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Author  string    `json:"author,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

// Short is the commit's ID as people quote it.
func (r Revision) Short() string { return r.Commit[:min(len(r.Commit), 7)] }

// Hold is a deletion that has not been made.
type Hold struct {
	// App is set in a report that covers several.
	App    string    `json:"app,omitempty"`
	ID     string    `json:"id"`
	Object object.ID `json:"object"`
	UID    string    `json:"uid,omitempty"`
	Reason string    `json:"reason"`
	Detail string    `json:"detail"`
	// Data says what would go with it. Such a deletion is confirmed only by name.
	Data string `json:"data,omitempty"`
	// Blocked is set if no confirmation can lift the hold.
	Blocked bool `json:"blocked,omitempty"`
	// Passing is set if the hold is part of an ordinary change, and ends as that completes.
	Passing bool `json:"passing,omitempty"`
	// Release is set if a confirmation only takes the object out of the ledger.
	Release bool `json:"release,omitempty"`
}

// DataFirst gives holds with those that would take data first, so that no list which is cut hides them.
func DataFirst(holds []Hold) []Hold {
	sorted := make([]Hold, 0, len(holds))
	for _, withData := range []bool{true, false} {
		for _, hold := range holds {
			if (hold.Data != "") == withData {
				sorted = append(sorted, hold)
			}
		}
	}
	return sorted
}

// Confirmation lifts one hold, for the very object that was shown.
type Confirmation struct {
	Object object.ID `json:"object"`
	UID    string    `json:"uid,omitempty"`
	// Named allows the deletion to take data with it.
	Named bool `json:"named,omitempty"`
}

// Drift is a way in which an object still differs from git.
type Drift struct {
	// App is set where that of several is listed together.
	App string `json:"app,omitempty"`
	ID  string `json:"id"`
	// Kind is "added", "changed" or "deleted".
	Kind     string   `json:"kind"`
	Managers []string `json:"managers,omitempty"`
	Fields   []string `json:"fields,omitempty"`
}

func (d Drift) String() string {
	text := d.Kind
	if len(d.Fields) > 0 {
		text = strings.Join(d.Fields, ", ") + " " + text
	}
	if len(d.Managers) > 0 {
		text += " by " + strings.Join(d.Managers, ", ")
	}
	return text
}

// Outstanding is all that keeps the cluster from being equal to git.
type Outstanding struct {
	Problems []object.Problem `json:"problems"`
	Waiting  []Change         `json:"waiting"`
	Skipped  []Change         `json:"skipped"`
	Held     []Hold           `json:"held"`
	Drift    []Drift          `json:"drift"`
	// Pending has at most one commit for each app.
	Pending []Pending `json:"pending,omitempty"`
}

// Sync is the report of one sync, repair or dry run.
type Sync struct {
	Revision Revision  `json:"revision,omitzero"`
	DryRun   bool      `json:"dryRun,omitempty"`
	Started  time.Time `json:"started"`
	Seconds  float64   `json:"seconds"`
	Counts   Counts    `json:"counts"`
	Changes  []Change  `json:"changes"`
	Outstanding
}

// NewSync begins a report whose lists are empty, and not null, in JSON.
func NewSync() Sync {
	return Sync{Started: time.Now(), Changes: []Change{}, Outstanding: Outstanding{
		Problems: []object.Problem{}, Waiting: []Change{}, Skipped: []Change{}, Held: []Hold{}, Drift: []Drift{},
	}}
}

// Failure is the report of a sync that one problem ended.
func Failure(problem object.Problem) Sync {
	report := NewSync()
	report.Problems = append(report.Problems, problem)
	return report
}

// Failed reports whether any problem is an error.
func (s Sync) Failed() bool { return object.Errors(s.Problems) > 0 }

// OnlyRepairs reports whether there are changes, and git called for none of them.
func (s Sync) OnlyRepairs() bool {
	return len(s.Changes) > 0 && !slices.ContainsFunc(s.Changes, func(c Change) bool { return !c.Repair })
}

// Merge adds a later pass over the same objects, which has the last word on what is outstanding.
func (s Sync) Merge(next Sync) Sync {
	next.Started, next.Seconds = s.Started, time.Since(s.Started).Seconds()
	next.Changes = append(slices.Clip(s.Changes), next.Changes...)
	for _, action := range Actions {
		if action.Changes() {
			*next.Counts.Of(action) += *s.Counts.Of(action)
		}
	}
	// The server gives its warnings only with a write.
	written := map[string]bool{}
	for _, change := range s.Changes {
		written[change.ID] = true
	}
	next.Problems = slices.Clip(next.Problems)
	for _, p := range s.Problems {
		if p.Severity == object.Warning && written[p.ID] && p.File != "" && !slices.Contains(next.Problems, p) {
			next.Problems = append(next.Problems, p)
		}
	}
	next.Counts.Unchanged = max(next.Counts.Unchanged-s.Counts.Created-s.Counts.Configured, 0)
	return next
}

// Step is what a loop is doing.
type Step struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
	// Done and Total count objects, where the step has any.
	Done  int `json:"done,omitempty"`
	Total int `json:"total,omitempty"`
}

func (s Step) String() string {
	text := s.Name + " since " + s.Since.UTC().Format("15:04:05 UTC")
	if s.Total > 0 {
		text += fmt.Sprintf(" (%d of %d)", s.Done, s.Total)
	}
	return text
}

// Rollout is the health of one object.
type Rollout struct {
	// App is set in a status that covers several.
	App string `json:"app,omitempty"`
	ID  string `json:"id"`
	object.Health
}

// Event is news of a running sync or release. One field is set. The last event has the report, or a release that is done.
type Event struct {
	Step    *Step        `json:"step,omitempty"`
	Change  *Change      `json:"change,omitempty"`
	Rollout *Rollout     `json:"rollout,omitempty"`
	Report  *Sync        `json:"report,omitempty"`
	Release *ImageUpdate `json:"release,omitempty"`
}

// Observer is told of events, from any goroutine. It must not block.
type Observer func(Event)

// Steps passes on only the steps, as for a dry run, whose changes are not made.
func (o Observer) Steps(event Event) {
	if event.Step != nil {
		o(event)
	}
}

// Begin announces a step.
func (o Observer) Begin(name string) { o(Event{Step: &Step{Name: name, Since: time.Now()}}) }

// Join adds what is outstanding in an app, under its name, or with none, in several apps.
func (o *Outstanding) Join(app string, more Outstanding) {
	for _, problem := range more.Problems {
		problem.App = cmp.Or(app, problem.App)
		o.Problems = append(o.Problems, problem)
	}
	for _, hold := range more.Held {
		hold.App = cmp.Or(app, hold.App)
		o.Held = append(o.Held, hold)
	}
	for _, pending := range more.Pending {
		pending.App = cmp.Or(app, pending.App)
		o.Pending = append(o.Pending, pending)
	}
	for _, drift := range more.Drift {
		drift.App = cmp.Or(app, drift.App)
		o.Drift = append(o.Drift, drift)
	}
	o.Waiting = joinChanges(o.Waiting, app, more.Waiting)
	o.Skipped = joinChanges(o.Skipped, app, more.Skipped)
}

func joinChanges(all []Change, app string, more []Change) []Change {
	for _, change := range more {
		change.App = cmp.Or(app, change.App)
		all = append(all, change)
	}
	return all
}

// WithChanges gives a sync whose changes are those of several passes, of which it was the last.
func (s Sync) WithChanges(all []Change) Sync {
	applied := s.Counts.Unchanged + s.Counts.Created + s.Counts.Configured
	for _, action := range Actions {
		if action.Changes() {
			*s.Counts.Of(action) = 0
		}
	}
	for _, change := range all {
		*s.Counts.Of(change.Action)++
	}
	s.Counts.Unchanged = max(applied-s.Counts.Created-s.Counts.Configured, 0)
	others := slices.DeleteFunc(slices.Clone(s.Changes), func(c Change) bool { return c.Action.Changes() })
	s.Changes = append([]Change{}, slices.Concat(all, others)...) // In JSON it is a list, even if empty.
	return s
}

// Join adds the sync of an app. The revision stays only if all have the same.
func (s *Sync) Join(app string, more Sync) {
	isFirst := s.Counts == (Counts{}) && len(s.Problems) == 0
	if isFirst {
		s.Revision = more.Revision
	} else if s.Revision.Commit != more.Revision.Commit {
		s.Revision = Revision{}
	}
	for _, action := range Actions {
		*s.Counts.Of(action) += *more.Counts.Of(action)
	}
	s.Changes = joinChanges(s.Changes, app, more.Changes)
	s.Outstanding.Join(app, more.Outstanding)
}
