// Package notify tells people when a source needs them, and git hosts how each commit has fared.
// It only reads the status, on goroutines of its own, so no receiver can delay a sync.
package notify

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Kind is what an event tells of.
type Kind string

// The kinds.
const (
	Failed    Kind = "failed"
	Recovered Kind = "recovered"
	Drifted   Kind = "drifted"
	Held      Kind = "held"
	Released  Kind = "released"
	Waiting   Kind = "waiting"
)

// Kinds has every kind, in the order in which a message lists them.
var Kinds = []Kind{Failed, Recovered, Drifted, Held, Waiting, Released}

// Event is one piece of news. Its JSON is public.
type Event struct {
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	// App is set if the daemon has many.
	App string `json:"app,omitempty"`
	ID  string `json:"id,omitempty"`
	object.Origin
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	Commit  string `json:"commit,omitempty"`
	// Count is how many times it has happened since it was last told.
	Count int `json:"count"`

	// OfHealth is set for an object that was applied, and has failed since.
	OfHealth bool `json:"-"`
}

var digits = regexp.MustCompile(`\d+`)

// subject is the same for as long as it is the same thing that is wrong, though its words or its line may change.
func (e Event) subject() string {
	if e.ID == "" && e.File == "" {
		first, _, _ := strings.Cut(e.Message, ": ")
		return digits.ReplaceAllString(first, "")
	}
	return cmp.Or(e.ID, e.File)
}

type key struct {
	kind    Kind
	subject string
}

func (e Event) key() key {
	if e.Kind == Released || e.Kind == Waiting {
		return key{e.Kind, e.App + e.ID + e.Commit + e.Message}
	}
	return key{e.Kind, e.App + " " + e.subject()}
}

// standing gives an event for each thing in a status that needs a person.
func standing(s status.Source) map[key]Event {
	all := map[key]Event{}
	add := func(e Event) {
		if _, seen := all[e.key()]; !seen {
			e.Commit = cmp.Or(e.Commit, s.Synced.Commit)
			all[e.key()] = e
		}
	}
	for _, p := range s.Problems {
		if p.Severity == object.Error {
			add(Event{Kind: Failed, App: p.App, ID: p.ID, Origin: p.Origin, Message: p.Message, Hint: p.Hint})
		}
	}
	for _, r := range s.Unhealthy {
		if r.Condition == object.Failing {
			add(Event{Kind: Failed, App: r.App, ID: r.ID, Message: "is applied, and has failed: " + r.Reason, OfHealth: true})
		}
	}
	for _, hold := range s.Held {
		add(Event{
			Kind:    Held,
			App:     hold.App,
			ID:      hold.ID,
			Message: "its deletion is held: " + hold.Detail,
			Hint:    "See it with: weir prune --dry-run",
		})
	}
	for _, pending := range s.Pending {
		add(Event{Kind: Waiting, App: pending.App, Commit: pending.Commit, Message: pending.String(), Hint: pending.Hint()})
	}
	for _, drift := range s.Drift {
		add(Event{Kind: Drifted, App: drift.App, ID: drift.ID, Message: "differs from git: " + drift.String()})
	}
	return all
}

// OfRepair tells of drift that has been undone.
func OfRepair(change status.Change) Event {
	return Event{Kind: Drifted, ID: change.ID, Origin: change.Origin, Message: "was repaired: " + change.Detail}
}

// OfUpdate tells how far a commit of weir's came.
func OfUpdate(report status.ImageUpdate) Event {
	stage := report.Stages[len(report.Stages)-1]
	e := Event{
		Kind:    Released,
		Commit:  report.Revision.Commit,
		Message: fmt.Sprintf("%s: %s", report.Revision.Subject, stage.Name),
	}
	if stage.Verdict != status.Pass {
		e.Message = fmt.Sprintf("%s: not %s", report.Revision.Subject, stage.Name)
	}
	if problem, failed := report.FirstError(); failed {
		e.Kind, e.ID, e.Hint = Failed, problem.ID, problem.Hint
		e.Message += ": " + problem.Message
	} else if report.By != "" {
		e.Message += ", asked for by " + report.By
	}
	if report.Cause != "" {
		e.Message += "; " + report.Cause
	}
	return e
}
