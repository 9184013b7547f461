package app

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Choice is how a rendering's commit was chosen.
type Choice struct {
	// Pin is the one that was in force.
	Pin    status.Pin
	Wanted delivery.Candidate
	// Decided is the commit that the gate gave. The rendering is of another only if that changes nothing, or is a stand-in.
	Decided string
	// StandsIn is set if the decided commit cannot be rendered, or there is none. The rendering is then of the
	// wanted one, and all its changes wait.
	StandsIn bool
	// Held is the rendering of the commit that waits, or nil.
	Held *Rendering
}

// ErrOutdated stops a pass whose commit would no longer be chosen.
var ErrOutdated = errors.New("another commit is to be applied")

// Gate is what a new commit must pass now.
func (s *Session) Gate() delivery.Gate {
	if s.spec.Retire {
		return delivery.Gate{}
	}
	return delivery.Gate{Policy: s.spec.Delivery, Controls: s.Controls(), Current: s.Current().Commit, Now: time.Now()}
}

// Current is the revision that was last let through, whatever has become of it.
func (s *Session) Current() status.Revision { return *s.current.Load() }

// lastBegun finds the revision that was last let through in the stored state. The ledger is written before the history,
// so it may know of a later one.
func (s *Session) lastBegun() status.Revision {
	history := s.History()
	commit, at := "", history.Synced.At.Unix()
	for _, entry := range s.Engine.Ledger().All() {
		if entry.Revision != "" && !entry.Restored && entry.Time >= at {
			commit, at = entry.Revision, entry.Time
		}
	}
	synced := func(commit string) bool {
		return commit == history.Synced.Commit || slices.ContainsFunc(history.Records, func(r status.Record) bool {
			return r.Kind != status.UpdateRecord && r.Revision.Commit == commit
		})
	}
	if op := s.Engine.Ledger().Head().Operation; op.Open() && !synced(op.Revision) {
		commit = op.Revision
	}
	if commit == "" || synced(commit) {
		return history.Synced.Revision
	}
	return status.Revision{Commit: commit}
}

// Candidate describes the head, or a pinned commit, for the gate.
func (s *Session) Candidate(ctx context.Context, revision status.Revision, pinned bool) delivery.Candidate {
	candidate := delivery.Candidate{Revision: revision}
	if !pinned {
		return candidate
	}
	candidate.WasSynced = slices.Contains(syncedCommits(s.History()), revision.Commit)
	candidate.IsEarlier = s.HasPassed(ctx, revision.Commit)
	return candidate
}

// HasPassed reports whether the app is known to be at a commit of git, or at a descendant of it.
func (s *Session) HasPassed(ctx context.Context, commit string) bool {
	repo, current := s.spec.Repo(), s.Current().Commit
	if repo == nil || current == "" {
		return false
	}
	mirror, err := repo.Mirror()
	return err == nil && mirror.Contains(ctx, current, commit)
}

// LastFailure gives the first error of a commit's last sync, or "" if that had none, or is not in the history.
func (s *Session) LastFailure(commit string) string {
	for _, record := range s.History().Records {
		if record.Kind != status.SyncRecord || record.Revision.Commit != commit {
			continue
		}
		if len(record.Problems) == 0 {
			return ""
		}
		message, _, _ := strings.Cut(record.Problems[0].Message, "\n")
		return strings.TrimSpace(record.Problems[0].ID + " " + message)
	}
	return ""
}

// Outdated reports whether the controls, the time or an earlier pass now call for another commit than a rendering's.
func (s *Session) Outdated(rendering *Rendering) bool {
	if rendering.Pin.Commit != s.Controls().Pin.Commit {
		return true
	}
	decided := s.Gate().Decide(rendering.Wanted).Commit
	return decided != rendering.Decided && (decided != rendering.Revision.Commit || rendering.StandsIn)
}

// Pending gives the commit that a rendering's choice has left waiting, with the reason as it is now, or nil.
func (s *Session) Pending(rendering *Rendering) *status.Pending {
	if rendering == nil || rendering.Wanted.Commit == rendering.Revision.Commit && !rendering.StandsIn {
		return nil
	}
	return s.WaitOf(rendering.Wanted)
}

// WaitOf says what a commit would wait for, and until when, or gives nil.
func (s *Session) WaitOf(candidate delivery.Candidate) *status.Pending {
	gate := s.Gate()
	pending := gate.Decide(candidate).Pending
	if pending == nil || pending.Awaits == status.ApprovalWait {
		return pending
	}
	known := s.opening.Load()
	if known == nil || known.freeze != gate.Controls.Freeze || !gate.Now.Before(known.validUntil) {
		opens := gate.Opens()
		known = &opening{gate.Controls.Freeze, opens, pace.Earliest(opens, gate.Now.Add(time.Hour))}
		s.opening.Store(known)
	}
	pending.Opens = known.at
	return pending
}

// opening is when a closed gate opens. It is kept, since it takes long to find out that a gate never does.
type opening struct {
	freeze         status.Freeze
	at, validUntil time.Time
}

// SameChange reports whether going from one rendering to another would change nothing in the cluster.
func (s *Spec) SameChange(ctx context.Context, from, to *Rendering) bool {
	digests := func(r *Rendering) (all []string) {
		for _, o := range r.Objects {
			all = append(all, o.ID.Namespace+" "+o.Digest)
		}
		slices.Sort(all)
		return all
	}
	return len(from.Failed)+len(to.Failed) == 0 && slices.Equal(digests(from), digests(to)) && !s.hasOwnCharts(ctx, to)
}

// hasOwnCharts reports whether a release may take its chart from the commit itself, so that a change to any file may
// change the release. If git cannot be read it reports true, so that the commit does not slip past the gate.
func (s *Spec) hasOwnCharts(ctx context.Context, rendering *Rendering) bool {
	if s.Helm == nil {
		return false
	}
	tree, err := s.Source.Open(ctx, rendering.Revision.Commit)
	if err != nil {
		return true
	}
	defer tree.Close()
	return slices.ContainsFunc(rendering.Objects, func(o *object.Object) bool {
		chart := helm.OutlineOf(o.ID, o.JSON)
		if chart == nil {
			return false
		}
		_, _, err := git.Resolve(tree.Files, chart.Path)
		return !errors.Is(err, fs.ErrNotExist)
	})
}
