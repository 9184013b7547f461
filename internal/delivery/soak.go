package delivery

import (
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

// Soak keeps the time since which each commit has been healthy without a break. A commit that changes nothing for the app
// has its own time, and leaves that of the earlier ones running, so a busy repo cannot keep them from ever being due.
// The zero value has none.
type Soak struct {
	content string
	// commits has the oldest first. Last is the newest that has been seen, which stays when it is done.
	commits []status.Reached
	last    string
}

// See notes that the app is healthy at a commit, whose manifests have some content.
func (s *Soak) See(revision status.Revision, content string, now time.Time) {
	if content != s.content {
		*s = Soak{content: content}
	}
	if revision.Commit != s.last {
		s.commits = append(s.commits, status.Reached{Revision: revision, At: now})
		s.last = revision.Commit
	}
}

// Reset notes that the app is not healthy, which starts the time of every commit afresh.
func (s *Soak) Reset() { *s = Soak{} }

// HealthySince gives the newest commit that has been healthy since a time.
func (s *Soak) HealthySince(since time.Time) (revision status.Revision, found bool) {
	for _, commit := range s.commits {
		if !commit.At.After(since) {
			revision, found = commit.Revision, true
		}
	}
	return revision, found
}

// Done drops a commit, and those before it.
func (s *Soak) Done(revision status.Revision) {
	i := slices.IndexFunc(s.commits, func(commit status.Reached) bool { return commit.Commit == revision.Commit })
	s.commits = s.commits[i+1:]
}

// Next is the oldest that is not done, with the time since which it is healthy, or the zero value.
func (s *Soak) Next() status.Reached {
	if len(s.commits) == 0 {
		return status.Reached{}
	}
	return s.commits[0]
}
