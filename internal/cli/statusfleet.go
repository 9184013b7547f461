package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// fleet shows a daemon that has many apps. If there are too many to list, those that are ready are only counted.
func (s *screen) fleet(src status.Source) {
	s.controls(src.Controls)
	if !src.Leading {
		return
	}
	s.field("Sources", plain, readiness(src.Sources))
	s.field("Apps", plain, readiness(src.Apps))
	if len(src.Releases) > 0 {
		s.field("Releases", plain, readiness(src.Releases))
	}
	for i, replica := range src.Replicas {
		s.replica(i == 0, replica)
	}
	s.totals(src)

	const room = 50
	resources := slices.Concat(src.Sources, src.Apps, src.Releases)
	if len(resources) > room {
		resources = slices.DeleteFunc(resources, func(r status.Resource) bool {
			return r.IsReady() && !r.Suspended && !r.Controls.Any()
		})
	}
	if len(resources) == 0 {
		return
	}
	rows := [][]string{{"KIND", "NAME", "REVISION", "STATE"}}
	for _, r := range resources[:min(len(resources), room)] {
		rows = append(rows, []string{r.Kind, r.Name, shortRevision(r), controlsOf(r) + stateOf(r)})
	}
	lines := table(rows)
	s.line(bold, "\n%s", lines[0])
	for i, line := range lines[1:] {
		s.line(styleOf(resources[i]), "%s", line)
	}
	s.more(len(resources) - room)
}

func (s *screen) replica(leads bool, replica status.Replica) {
	role, clusters := "Follower", len(replica.Clusters)
	if leads {
		role, clusters = "Leader", clusters+1
	}
	text := fmt.Sprintf("%s: %s in %s", replica.Name, count(replica.Apps, "app"), count(clusters, "cluster"))
	if replica.Error != "" {
		text += "; it does not answer"
	}
	s.field(role, plain, text)
}

func readiness(resources []status.Resource) string {
	var ready, suspended, waiting, failed, pinned int
	for _, r := range resources {
		if r.Controls.Pin.Commit != "" {
			pinned++
		}
		switch {
		case isSuspended(r):
			suspended++
		case r.IsReady():
			ready++
		case r.Waiting:
			waiting++
		default:
			failed++
		}
	}
	text := tallies(tally{ready, "ready"}, tally{waiting, "waiting"}, tally{failed, "failed"}, tally{suspended, "suspended"})
	if pinned > 0 {
		text += "; " + number(pinned) + " pinned"
	}
	return text
}

// isSuspended reports whether a resource is suspended, by its spec or by a suspension of the whole app, or has a change
// that waits for a suspension to end.
func isSuspended(r status.Resource) bool {
	_, whole := r.Controls.Suspends(object.ID{}, time.Time{}) // The daemon has left out those that are over.
	return r.Suspended || whole || r.Reason == meta.SuspendedReason
}

func controlsOf(r status.Resource) string {
	text := ""
	if r.Controls.Pin.Commit != "" {
		text = "pinned, "
	}
	if r.Controls.Freeze.InForce() {
		text += "frozen, "
	}
	return text
}

// stateOf leaves the cause of a failure to the problems.
func stateOf(r status.Resource) string {
	switch {
	case isSuspended(r):
		return "suspended"
	case r.IsReady():
		return "ready"
	case r.Waiting:
		return withDetail("waiting", firstLine(r.Message))
	}
	return cmp.Or(r.Reason, "failed")
}

func styleOf(r status.Resource) style {
	switch {
	case isSuspended(r), r.IsReady() && r.Controls.Any():
		return yellow
	case r.IsReady(), r.Waiting:
		return plain
	}
	return red
}
