// Package delivery decides which commit an app is kept at, given its approvals, windows and freeze.
// It makes no request, and reads no clock.
package delivery

import (
	"cmp"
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

// Decision is the commit to keep an app at, which is "" if there is none yet. If that is not the candidate, Pending is set.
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
	closed := g.Closed()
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

// Closed says why no new commit may be applied now, and when one may. It gives nil if one may.
func (g Gate) Closed() *status.Pending {
	closed := g.closedAt(g.Now)
	if closed.Awaits == "" {
		return nil
	}
	// This covers a year of hourly windows. Past it, the opening is not known.
	const mostChanges = 20_000
	next := closed.Opens
	closed.Opens = time.Time{}
	for range mostChanges {
		if next.IsZero() {
			break
		}
		then := g.closedAt(next)
		if then.Awaits == "" {
			closed.Opens = next.UTC()
			break
		}
		next = then.Opens
	}
	return &closed
}

// closedAt has in Opens the next time at which anything may change.
func (g Gate) closedAt(now time.Time) (closed status.Pending) {
	if freeze := g.Controls.At(now).Freeze; freeze.InForce() {
		return status.Pending{Awaits: status.FreezeWait, Detail: "the app is " + freeze.String(), Opens: freeze.Until}
	}
	for _, windows := range g.Windows {
		why, until := windows.at(now)
		closed.Detail, closed.Opens = cmp.Or(closed.Detail, why), pace.Earliest(closed.Opens, until)
	}
	if closed.Detail != "" {
		closed.Awaits = status.WindowWait
	}
	return closed
}
