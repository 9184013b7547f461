// Package delivery decides which commit an app is kept at, given its approvals, windows and freeze.
// It makes no request, and reads no clock.
package delivery

import (
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Policy is what a new commit must pass. The zero value lets each through at once.
type Policy struct {
	// Manual has each wait for a person's approval.
	Manual bool
	// Windows must all be open: the daemon's, and the app's own.
	Windows []Windows
}

// With adds the conditions of another policy, and so never lifts one.
func (p Policy) With(other Policy) Policy {
	return Policy{Manual: p.Manual || other.Manual, Windows: slices.Concat(p.Windows, other.Windows)}
}

// Candidate is the commit that an app would be kept at with nothing in the way: its head, or its pin.
type Candidate struct {
	status.Revision
	// WasSynced and IsEarlier are only for a pin: the app has been at that commit before, or is at a descendant of it.
	WasSynced, IsEarlier bool
}

// Gate is all that bears on a decision.
type Gate struct {
	Policy
	Controls status.Controls
	// Current is the commit that was last let through, or "".
	Current string
	Now     time.Time
}

// Decision is the commit to keep an app at, which is "" if there is none yet. If that is not the candidate, Pending
// says why. It lacks the time at which the gate opens, which Opens gives.
type Decision struct {
	Commit  string
	Pending *status.Pending
}

// Decide lets a pin back to a known commit through, since that is for incidents. To pin anything else is no way round
// an approval.
func (g Gate) Decide(wanted Candidate) Decision {
	d := Decision{Commit: wanted.Commit}
	approval, override := g.Controls.Approval, g.Controls.Override
	if g.Manual && wanted.Commit != g.Current && wanted.Commit != approval.Commit && !wanted.WasSynced {
		d.Commit = g.Current
		d.Pending = &status.Pending{Revision: wanted.Revision, Awaits: status.ApprovalWait, Detail: "it needs approval"}
		if g.awaits(approval) {
			d.Commit = approval.Commit
		}
	}

	goesBack := d.Commit == wanted.Commit && (wanted.WasSynced || wanted.IsEarlier)
	if d.Commit == g.Current || d.Commit == override.Commit || goesBack {
		return d
	}
	closed, _ := g.closedAt(g.Now)
	if closed == nil {
		return d
	}
	closed.Revision = status.Revision{Commit: d.Commit}
	if d.Commit == wanted.Commit {
		closed.Revision = wanted.Revision
	}
	d = Decision{Commit: g.Current, Pending: closed}
	if !g.Manual && g.awaits(override) {
		d.Commit = override.Commit
	}
	return d
}

// awaits reports whether a permit has been given, and the app has not moved since.
func (g Gate) awaits(permit status.Permit) bool {
	return permit.Commit != "" && permit.From == g.Current
}

// Opens is the first time from now at which a new commit may be applied. It is zero if that is not known.
func (g Gate) Opens() time.Time {
	// This covers a year of hourly windows.
	const mostChanges = 20_000
	at := g.Now
	for range mostChanges {
		closed, until := g.closedAt(at)
		if closed == nil {
			return at.UTC()
		}
		if until.IsZero() {
			break
		}
		at = until
	}
	return time.Time{}
}

// closedAt says why no new commit may be applied at a time, or gives nil. The answer holds at least until the time that
// it also gives.
func (g Gate) closedAt(now time.Time) (closed *status.Pending, until time.Time) {
	if freeze := g.Controls.At(now).Freeze; freeze.InForce() {
		return &status.Pending{Awaits: status.FreezeWait, Detail: "the app is " + freeze.String()}, freeze.Until
	}
	for _, windows := range g.Windows {
		why, change := windows.at(now)
		until = pace.Earliest(until, change)
		if why != "" && closed == nil {
			closed = &status.Pending{Awaits: status.WindowWait, Detail: why}
		}
	}
	return closed, until
}
