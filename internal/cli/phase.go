package cli

import (
	"slices"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// phase sums up the state of an app, a source or a release in one word.
type phase string

const (
	failedPhase      phase = "failed"
	unhealthyPhase   phase = "unhealthy"
	waitingPhase     phase = "waiting"
	progressingPhase phase = "progressing"
	suspendedPhase   phase = "suspended"
	pinnedPhase      phase = "pinned"
	frozenPhase      phase = "frozen"
	readyPhase       phase = "ready"
)

func phaseOf(r status.Resource) phase {
	switch {
	case isSuspended(r):
		return suspendedPhase
	case !r.IsReady() && !r.Waiting:
		return failedPhase
	case r.Unhealthy.InTrouble():
		return unhealthyPhase
	case r.Health.Progressing > 0:
		return progressingPhase
	case r.Waiting || r.Pending != nil:
		return waitingPhase
	case r.Controls.Pin.Commit != "":
		return pinnedPhase
	case r.Controls.Freeze.InForce():
		return frozenPhase
	}
	return readyPhase
}

// urgency is lowest for what needs a person most.
func (p phase) urgency() int {
	return slices.Index([]phase{
		failedPhase, unhealthyPhase, waitingPhase, progressingPhase,
		suspendedPhase, pinnedPhase, frozenPhase, readyPhase,
	}, p)
}

// condition is the nearest health.
func (p phase) condition() object.Condition {
	switch p {
	case failedPhase, unhealthyPhase:
		return object.Failing
	case waitingPhase, progressingPhase:
		return object.Progressing
	case suspendedPhase:
		return object.Unknown
	default:
		return object.Healthy
	}
}

// causeOf is the first line of why a resource is not simply ready.
func causeOf(r status.Resource) string {
	message := r.Message
	switch phaseOf(r) {
	case suspendedPhase:
		if whole := r.Controls.OfWholeApps().Suspensions; len(whole) > 0 {
			message = whole[0].String()
		} else if r.Suspended {
			message = "its spec.suspend is set"
		}
	case unhealthyPhase, progressingPhase:
		message = r.Unhealthy.ID + ": " + r.Unhealthy.Reason
	case waitingPhase:
		if r.Pending != nil {
			message = r.Pending.String()
		} else if r.IsReady() { // The message is that of its last sync.
			message = "it is about to be synced"
		}
	case pinnedPhase:
		message = r.Controls.Pin.String()
	case frozenPhase:
		message = r.Controls.Freeze.String()
	case readyPhase:
		message = ""
	case failedPhase:
	}
	return firstLine(message)
}
