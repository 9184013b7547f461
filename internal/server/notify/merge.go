package notify

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// quiet is how long repeats of an event are gathered, to be told as one.
const quiet = 30 * time.Minute

// merger turns statuses and one-off events into what is worth telling. It makes no request, and reads no clock.
type merger struct {
	// after is how long something must last, or stay away, before that is told.
	after    time.Duration
	standing map[key]*lasting
	recent   map[key]*repeats
	due      []Event
}

type lasting struct {
	Event
	// since is when it last came or went.
	since         time.Time
	present, told bool
	// ofPass is set if it takes a pass to know of it.
	ofPass bool
}

type repeats struct {
	// Event has a count of those that are not yet told.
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
		if !present && l.told && (l.ofPass && !passed || k.kind == Failed && progressing(s, l.Event)) {
			l.since = now // it is out of sight, which is no recovery
			continue
		}
		if present != l.present {
			l.present, l.since = present, now
		}
		switch {
		case now.Sub(l.since) < m.after && (l.present || l.told):
		case l.present && !l.told:
			l.told, l.Time, l.Count = true, now, 1
			m.due = append(m.due, l.Event)
		case !l.present:
			delete(m.standing, k)
			if l.told && k.kind == Failed {
				first, _, _ := strings.Cut(l.Message, "\n")
				m.due = append(m.due, Event{
					Kind:    Recovered,
					App:     l.App,
					Time:    now,
					ID:      l.ID,
					Origin:  l.Origin,
					Message: "no longer fails with: " + first,
					Commit:  s.Synced.Commit,
					Count:   1,
				})
			}
		}
	}
}

// progressing is what a workload that crashes seems to be between two crashes, and an app while it tries again.
func progressing(s status.Source, e Event) bool {
	crashing := func(r status.Rollout) bool {
		return r.App == e.App && r.ID == e.ID && r.Condition == object.Progressing
	}
	trying := func(r status.Resource) bool { return r.Waiting && (r.Name == e.App || r.Kind+" "+r.Name == e.ID) }
	return slices.ContainsFunc(s.Unhealthy, crashing) || slices.ContainsFunc(s.Apps, trying)
}

// add tells an event at once, unless it is no failure and the same was told lately.
func (m *merger) add(e Event, now time.Time) {
	e.Time, e.Count = now, 1
	if r := m.recent[e.key()]; r != nil && e.Kind != Failed {
		e.Count += r.Count
		r.Event = e
		return
	}
	m.due, m.recent[e.key()] = append(m.due, e), &repeats{until: now.Add(quiet)}
}

// take gives what is to be told now.
func (m *merger) take(now time.Time) []Event {
	maps.DeleteFunc(m.recent, func(_ key, r *repeats) bool {
		if now.Before(r.until) || r.Count == 0 {
			return !now.Before(r.until)
		}
		m.due, *r = append(m.due, r.Event), repeats{until: now.Add(quiet)}
		return false
	})
	due := m.due
	m.due = nil
	slices.SortStableFunc(due, func(a, b Event) int {
		return cmp.Or(slices.Index(Kinds, a.Kind)-slices.Index(Kinds, b.Kind), cmp.Compare(a.subject(), b.subject()))
	})
	return due
}
