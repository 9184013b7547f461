package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// moves is what a source remembers in order to tell an object that has moved from one that is to go.
type moves struct {
	// releases is nil unless a Helm controller runs. It is set before the first pass.
	releases ReleaseController
	// awaitsRelease is set while a hold waits for news of a HelmRelease.
	awaitsRelease atomic.Bool

	mu sync.Mutex
	// render is the newest, and renderedAt is when the first pass over it began.
	render     *render.Result
	renderedAt time.Time
	// applied is set once a pass has made that render's applies, and unapplied is a new object that it could not create.
	applied   bool
	unapplied string
	// orphans and dropped say when each object left git, or a chart.
	orphans, dropped map[object.ID]time.Time

	// siblings are those of the newest render.
	siblings *siblings
}

// see takes note of a pass's render, and forgets which siblings were found.
func (m *moves) see(pass Pass) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.siblings = &siblings{find: pass.Siblings}
	if pass.Render != m.render {
		m.render, m.renderedAt, m.applied = pass.Render, time.Now(), false
	}
	if m.dropped == nil {
		m.dropped = map[object.ID]time.Time{}
	}
}

// track notes what a pass has applied, and when each orphan left git. The zero time stands for before this process began.
func (m *moves) track(orphans []orphan, unapplied string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.applied, m.unapplied = true, unapplied
	known := m.orphans
	m.orphans = make(map[object.ID]time.Time, len(orphans))
	for _, o := range orphans {
		since, found := known[o.id]
		if !found && o.entry.Hold.Reason != ledger.Unreleased {
			since = m.renderedAt
		}
		m.orphans[o.id] = since
	}
}

func (m *moves) leftGit(id object.ID) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.orphans[id]
}

func (m *moves) leftTogether(a, b object.ID) bool { return m.leftGit(a).Equal(m.leftGit(b)) }

// successors are what may be about to take an orphan over. Each is looked for at most once in a pass.
type successors struct {
	siblings func() ([]Sibling, error)
	releases func() []pendingRelease
	// heirs is only for a stand-in.
	heirs func() func(object.ID) Heir
}

func (x *run) successors(ctx context.Context) successors {
	return successors{
		siblings: sync.OnceValues(func() ([]Sibling, error) { return x.reconciler.findSiblings(ctx) }),
		heirs:    sync.OnceValue(func() func(object.ID) Heir { return x.config.StandIn.Peers.Heirs() }),
		releases: sync.OnceValue(func() []pendingRelease {
			x.reconciler.moves.awaitsRelease.Store(true) // first, so that a release which ends now is not missed
			return x.reconciler.pendingReleases(ctx, x.desired)
		}),
	}
}

// judgeMove holds an orphan that has moved to another source, or may have moved into a chart.
// It is given the verdict so far, which it returns for any other.
func (x *run) judgeMove(ctx context.Context, o orphan, s successors, verdict outcome, decided bool) (outcome, bool) {
	stored := o.entry.Hold.Reason
	if o.gone() || stored.Decided() {
		return verdict, decided
	}
	if x.config.StandIn != nil {
		return x.leaveToPeer(o, s, verdict, decided)
	}
	// A move deletes nothing, so it is made despite most holds. It is looked for once, and again before a deletion.
	movable := verdict.action == status.Held && verdict.hold != ledger.RenderFailed && verdict.hold != ledger.Ignored
	unsettled := stored == "" || stored == ledger.Moved || stored == ledger.Unchecked
	if !decided || movable && unsettled && x.config.Allows(o.id) {
		moved, found, err := x.handOver(ctx, o, s)
		switch {
		case found:
			return moved, true
		case err != nil && (!decided || stored == ledger.Moved):
			return x.unchecked("cannot check whether it has moved to another source", err), true
		}
	}
	if decided || o.entry.Keep || x.pass.DryRun {
		return verdict, decided
	}
	return x.awaitsCharts(ctx, o, s)
}

// awaitsCharts holds an orphan that a chart may yet take, or a HelmRelease whose objects another may.
func (x *run) awaitsCharts(ctx context.Context, o orphan, s successors) (outcome, bool) {
	verdict, decided := x.awaitsRelease(ctx, o, s.releases())
	if decided || !o.id.IsRelease() {
		return verdict, decided
	}
	verdict, decided, err := x.awaitsMembers(ctx, o, s)
	if err != nil {
		return x.unchecked("cannot check whether its objects have moved", err), true
	}
	return verdict, decided
}

// awaitsMembers holds a HelmRelease while another release or source may yet take one of its objects.
func (x *run) awaitsMembers(ctx context.Context, o orphan, s successors) (verdict outcome, holds bool, err error) {
	siblings, err := s.siblings()
	if len(siblings)+len(s.releases()) == 0 || err != nil {
		return outcome{}, false, err
	}
	if heir, err := x.hasHeir(ctx, o.id); heir || err != nil {
		return outcome{}, false, err
	}
	members, err := x.reconciler.membersOf(ctx, o.id)
	if err != nil {
		return outcome{}, false, err
	}
	since := x.reconciler.moves.leftGit(o.id)
	for _, id := range members {
		heir := newOwnerAmong(siblings, id)
		taker := slices.IndexFunc(s.releases(), func(p pendingRelease) bool { return p.mayTake(id, since) })
		switch {
		case heir.Named():
			verdict, holds = held(ledger.Moved, x.name(id)+" "+movedTo(heir)), true
			if err := x.offer(ctx, id, heir); err != nil {
				return outcome{}, false, err
			}
		case taker >= 0 && !holds:
			verdict, holds = x.unreleased(x.name(id), s.releases()[taker]), true
		}
	}
	return verdict, holds, nil
}

// unchecked is the hold of an orphan that the next try of the whole pass looks at again.
func (x *run) unchecked(what string, err error) outcome {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.retry = true
	return held(ledger.Unchecked, what+": "+kube.Explain(err, x.pass.Secrets, false))
}
