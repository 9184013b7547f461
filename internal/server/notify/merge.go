package notify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// quiet is how long repeats of an event are gathered, to be sent as one.
const quiet = 30 * time.Minute

// merger turns statuses and one-off events into notifications. It makes no request, and reads no clock.
type merger struct {
	// after is how long something must last, or stay away, before that is reported.
	after    time.Duration
	standing map[key]*lasting
	recent   map[key]*repeats
	due      []Event
}

// lasting is something that a status has shown, such as an error, until it has stayed away for long enough.
type lasting struct {
	Event
	// since is when it last came or went.
	since             time.Time
	present, reported bool
	// ofPass is set if it was seen after a sync. A status from before the next sync then says nothing of it.
	ofPass bool
}

// repeats gathers the recurrences of a one-off event until the end of its quiet time.
type repeats struct {
	// Event has a count of those that have not been sent yet.
	Event
	until time.Time
}

func newMerger(after time.Duration) *merger {
	return &merger{after: after, standing: map[key]*lasting{}, recent: map[key]*repeats{}}
}

func (m *merger) see(s status.Source, now time.Time) {
	current, passed := standing(s), s.Synced.Commit != "" || len(s.Apps) > 0
	for k, e := range current {
		if m.standing[k] == nil {
			m.standing[k] = &lasting{}
		}
		m.standing[k].Event, m.standing[k].ofPass = e, passed
	}
	for k, l := range m.standing {
		_, present := current[k]
		if !present && l.reported && (l.ofPass && !passed || k.kind == Failed && progressing(s, l.Event)) {
			l.since = now // it is out of sight, which is no recovery
			continue
		}
		if present != l.present {
			l.present, l.since = present, now
		}
		switch {
		case now.Sub(l.since) < m.after && (l.present || l.reported): // It is too soon to say.
		case l.present && !l.reported:
			l.reported, l.Time, l.Count = true, now, 1
			m.due = append(m.due, l.Event)
		case !l.present:
			delete(m.standing, k)
			if l.reported && k.kind == Failed {
				m.due = append(m.due, recoveryFrom(l.Event, s.Synced.Commit, now))
			}
		}
	}
}

func recoveryFrom(failure Event, commit string, now time.Time) Event {
	first, _, _ := strings.Cut(failure.Message, "\n")
	return Event{
		Kind: Recovered, App: failure.App, ID: failure.ID, Origin: failure.Origin,
		Message: `the error "` + first + `" has cleared`, Commit: commit, Time: now, Count: 1,
	}
}

// progressing is what a workload that crashes seems to be between two crashes, and an app while it tries again.
func progressing(s status.Source, e Event) bool {
	crashing := func(r status.Rollout) bool {
		return r.App == e.App && r.ID == e.ID && r.Condition == object.Progressing
	}
	trying := func(r status.Resource) bool { return r.Waiting && (r.Name == e.App || r.Kind+" "+r.Name == e.ID) }
	return slices.ContainsFunc(s.Unhealthy, crashing) || !e.OfHealth && slices.ContainsFunc(s.Apps, trying)
}

// add makes a one-off event due at once, unless it is no failure and the same was sent lately.
func (m *merger) add(e Event, now time.Time) {
	e.Time, e.Count = now, 1
	if r := m.recent[e.key()]; r != nil && e.Kind != Failed {
		e.Count += r.Count
		r.Event = e
		return
	}
	m.due = append(m.due, e)
	m.recent[e.key()] = &repeats{until: now.Add(quiet)}
}

// take gives the events that are due, and forgets them.
func (m *merger) take(now time.Time) []Event {
	for k, r := range m.recent {
		switch {
		case now.Before(r.until):
		case r.Count == 0:
			delete(m.recent, k)
		default:
			m.due = append(m.due, r.Event)
			*r = repeats{until: now.Add(quiet)}
		}
	}
	due := m.due
	m.due = nil
	slices.SortStableFunc(due, func(a, b Event) int {
		return cmp.Or(slices.Index(Kinds, a.Kind)-slices.Index(Kinds, b.Kind), cmp.Compare(a.subject(), b.subject()))
	})
	return due
}
