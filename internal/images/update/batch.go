package update

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// What has been found is committed when all scans have ended, or none has succeeded for batchQuiet, and within batchLimit.
const batchQuiet, batchLimit = 2 * time.Second, time.Minute

// offerAgain is how long what git did not take waits for another try, if no commit comes.
const offerAgain = 10 * time.Minute

// offers reports whether a watch has an image for git.
// One that was refused, or is in review, is offered again after a commit, or a while.
func (a *Automation) offers(w *watch) bool {
	return w.next != (image.Ref{}) && (w.tried != a.attempt(w) || time.Since(w.triedAt) > offerAgain) &&
		a.Runner.halted(w.subject) == ""
}

func (a *Automation) attempt(w *watch) string {
	return w.next.String() + " " + a.Runner.session.Latest().Revision.Commit
}

// halted gives the reason that automation leaves a workload alone for now, if there is one.
func (r *Runner) halted(s *subject) string { return cmp.Or(r.paused(s.item.ID), r.held(s)) }

// paused gives the suspension or the pin during which nothing is committed unasked for a workload, if there is one.
func (r *Runner) paused(id object.ID) string {
	controls := r.session.Controls()
	if suspension, found := controls.Suspends(id, time.Now()); found {
		return suspension.String()
	} else if controls.Pin.Commit != "" {
		return controls.Pin.String()
	}
	return ""
}

func (a *Automation) commitAt() time.Time {
	if a.found.IsZero() || a.scanning == 0 {
		return a.found
	}
	return pace.Earliest(a.heard.Add(batchQuiet), a.found.Add(batchLimit))
}

func (a *Automation) commit(ctx context.Context) {
	a.found = time.Time{}
	offered := slices.DeleteFunc(slices.Collect(maps.Values(a.watches)), func(w *watch) bool { return !a.offers(w) })
	if len(offered) == 0 {
		return
	}
	slices.SortFunc(offered, func(a, b *watch) int {
		return cmp.Or(a.item.ID.Compare(b.item.ID), cmp.Compare(a.access(), b.access()),
			cmp.Compare(a.container.Name, b.container.Name))
	})
	attempts := make([]string, len(offered))
	for i, w := range offered {
		attempts[i] = a.attempt(w)
	}
	b := &batch{runner: a.Runner, offered: offered, scanner: &scanner{runner: a.Runner}}
	j := &job{runner: a.Runner, kind: status.AutomaticUpdate, unasked: true, plan: b.plan, observer: func(status.Event) {}}
	o := j.run(ctx)
	refusals := map[watchKey]error{}
	for _, in := range o.intents {
		for name := range in.images {
			refusals[watchKey{in.item.ID, name}] = in.Err
		}
	}
	for i, w := range offered {
		w.refusal, w.pushErr = refusals[watchKey{w.item.ID, w.container.Name}], o.err
		if o.err == nil {
			w.tried, w.triedAt, w.proposed = attempts[i], time.Now(), o.Review && w.refusal == nil
		}
	}
	if o.Revision.Commit != "" {
		o.Problems = nil // they are those of other workloads, which status shows
		a.Released(o)
	} else if b.outdated && !o.Review {
		a.Stale()
	}
}

// batch plans the commit for what the scans have found.
type batch struct {
	runner  *Runner
	offered []*watch
	scanner *scanner
	// outdated is set if git no longer has a container as it was scanned.
	outdated bool
}

// plan takes a choice only if it was made for the very image and policy that the head has.
// So it never undoes what someone has just committed, nor what another cluster has.
func (b *batch) plan(ctx context.Context, h *head) (intents []*intent, err error) {
	var last *watch
	for _, w := range b.offered {
		s := b.runner.subject(h.desired, h.desired.Get(w.item.ID))
		if s == nil || !s.automatic() || b.runner.halted(s) != "" || s.Container(w.container.Name) == nil {
			b.outdated = true
			continue
		}
		c, next := s.Container(w.container.Name), w.next
		stale := (query{s, c}).signature() != w.signature
		b.outdated = b.outdated || stale
		if stale && (b.runner.PushBranch == "" || c.Ref == next || c.BadRule != "") {
			continue
		}
		// The containers of one image move together. One of another image that cannot be edited does not hold them back.
		if last == nil || last.item.ID != s.item.ID || last.access() != w.access() {
			intents = append(intents, newIntent(s))
		}
		in := intents[len(intents)-1]
		last = w
		if stale { // the branch for review is ahead of the cluster
			choice, err := b.scanner.chooseOne(ctx, s, c)
			in.Err, next = cmp.Or(in.Err, err), cmp.Or(choice.Next, c.Ref)
		}
		in.move(c, next)
	}
	return intents, nil
}
