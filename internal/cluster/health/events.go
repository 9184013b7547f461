package health

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// WithEvents adds the cause that only an Event has: a volume that cannot be mounted, the answer to a probe, or why a
// pod cannot be created. The events are those of the object that EventsOf names.
func (t Trouble) WithEvents(events []object.Fields) Trouble {
	var latest object.Fields
	for _, event := range events {
		if t.bearsOn(event) && !LastSeen(event).Before(LastSeen(latest)) {
			latest = event
		}
	}
	switch {
	case latest.Text("type") != "Warning":
	case t.kind == notReady:
		t.Reason += " (" + strings.TrimSpace(latest.Text("message")) + ")"
	default:
		t.kind, t.Reason = blocked, explanation(latest)
		t.since = cmp.Or(t.since, timeOf(latest, "firstTimestamp"))
	}
	return t
}

// bearsOn picks the warnings that explain a trouble, and the Events that show such a warning to be over.
func (t Trouble) bearsOn(event object.Fields) bool {
	reason := event.Text("reason")
	switch t.kind {
	case notReady:
		probe, _, _ := strings.Cut(strings.ToLower(event.Text("message")), " probe ")
		return reason == "Unhealthy" && probe == t.probe
	case podsMissing:
		return reason == "FailedCreate" || reason == "SuccessfulCreate"
	default:
		// Whether the pod still lacks a node is in its status.
		return event.Text("type") == "Warning" && reason != "FailedScheduling" || reason == "Pulling" || reason == "Pulled"
	}
}

// LastSeen is the time of an Event, whichever API has written it.
func LastSeen(event object.Fields) time.Time {
	return cmp.Or(timeOf(event, "series", "lastObservedTime"), timeOf(event, "lastTimestamp"), timeOf(event, "eventTime"))
}
