package status

import (
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// Settled reports whether the cluster is being kept at the newest commit, has all of it, and is healthy. An object that
// git marks as ignored, or whose health is unknown, does not count against that. Nor does a field that someone has added.
func (s Source) Settled() bool {
	failed := object.Errors(s.Problems) > 0 || s.Health.Failed > 0
	onItsWay := len(s.Waiting) > 0 || s.Health.Progressing > 0
	heldBack := len(s.Pending) > 0 || len(s.Held) > 0 || s.Controls.Any()
	drifted := slices.ContainsFunc(s.Drift, func(d Drift) bool { return d.Kind != "added" })
	return s.Leading && s.atHead() && !failed && !onItsWay && !heldBack && !drifted &&
		!slices.ContainsFunc(slices.Concat(s.Apps, s.Sources, s.Releases), Resource.unsettled)
}

// atHead is true of a whole fleet, which has no revision.
func (s Source) atHead() bool {
	return s.Apps != nil && s.App == "" || !s.Synced.At.IsZero() && s.Synced.Commit == s.Fetched.Commit
}

func (r Resource) unsettled() bool {
	return !r.IsReady() || r.Waiting || r.Suspended || r.Controls.Any()
}
