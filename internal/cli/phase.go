package cli

import (
	"slices"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// standing is an app, a source or a release in one word.
type standing string

const (
	failedStanding      standing = "failed"
	unhealthyStanding   standing = "unhealthy"
	waitingStanding     standing = "waiting"
	progressingStanding standing = "progressing"
	suspendedStanding   standing = "suspended"
	pinnedStanding      standing = "pinned"
	frozenStanding      standing = "frozen"
	readyStanding       standing = "ready"
)

func standingOf(r status.Resource) standing {
	switch {
	case isSuspended(r):
		return suspendedStanding
	case !r.IsReady() && !r.Waiting:
		return failedStanding
	case r.Unhealthy.InTrouble():
		return unhealthyStanding
	case r.Health.Progressing > 0:
		return progressingStanding
	case r.Waiting || r.Pending != nil:
		return waitingStanding
	case r.Controls.Pin.Commit != "":
		return pinnedStanding
	case r.Controls.Freeze.InForce():
		return frozenStanding
	}
	return readyStanding
}

// urgency is lowest for what needs a person most.
func (s standing) urgency() int {
	return slices.Index([]standing{
		failedStanding, unhealthyStanding, waitingStanding, progressingStanding,
		suspendedStanding, pinnedStanding, frozenStanding, readyStanding,
	}, s)
}

// condition is the nearest health.
func (s standing) condition() object.Condition {
	switch s {
	case failedStanding, unhealthyStanding:
		return object.Failing
	case waitingStanding, progressingStanding:
		return object.Progressing
	case suspendedStanding:
		return object.Unknown
	default:
		return object.Healthy
	}
}

// causeOf is the first line of why a resource is not simply ready.
func causeOf(r status.Resource) string {
	message := r.Message
	switch standingOf(r) {
	case suspendedStanding:
		message = "its spec.suspend is set"
		if whole := r.Controls.OfWholeApps().Suspensions; len(whole) > 0 {
			message = whole[0].String()
		}
	case unhealthyStanding, progressingStanding:
		message = r.Unhealthy.ID + ": " + r.Unhealthy.Reason
	case waitingStanding:
		if r.Pending != nil {
			message = r.Pending.String()
		}
	case pinnedStanding:
		message = r.Controls.Pin.String()
	case frozenStanding:
		message = r.Controls.Freeze.String()
	case readyStanding:
		message = ""
	case failedStanding:
	}
	return firstLine(message)
}
