package update

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// A batch is committed once all scans have ended, or none has succeeded for batchQuiet. It waits batchLimit at most.
const batchQuiet, batchLimit = 2 * time.Second, time.Minute

// offerAgain is how long a change that git did not take waits for another try, unless a new commit comes first.
const offerAgain = 10 * time.Minute

// offers reports whether a container has a newer image to commit. An image that was refused, or is in review, is
// offered again only after a new commit, or after offerAgain.
func (a *Automation) offers(img *trackedImage) bool {
	return img.next != (image.Ref{}) && (img.tried != a.offerOf(img) || time.Since(img.triedAt) > offerAgain) &&
		a.Runner.whyHalted(img.subject) == ""
}

func (a *Automation) offerOf(img *trackedImage) offer {
	return offer{img.next, a.Runner.session.Latest().Revision.Commit}
}

// commitAt returns when the batch is to be committed, or zero if there is none.
func (a *Automation) commitAt() time.Time {
	if a.batchBegan.IsZero() || a.scanning == 0 {
		return a.batchBegan
	}
	return pace.Earliest(a.lastScanEnded.Add(batchQuiet), a.batchBegan.Add(batchLimit))
}

func (a *Automation) commit(ctx context.Context) {
	a.batchBegan = time.Time{}
	offered := slices.Collect(maps.Values(a.tracked))
	offered = slices.DeleteFunc(offered, func(img *trackedImage) bool { return !a.offers(img) })
	if len(offered) == 0 {
		return
	}
	slices.SortFunc(offered, func(a, b *trackedImage) int {
		return cmp.Or(a.item.ID.Compare(b.item.ID), cmp.Compare(a.access(), b.access()),
			cmp.Compare(a.container.Name, b.container.Name))
	})
	offers := make([]offer, len(offered))
	for i, img := range offered {
		offers[i] = a.offerOf(img)
	}
	b := &batch{runner: a.Runner, offered: offered, scanner: a.Runner.newScanner()}
	j := &job{runner: a.Runner, kind: status.AutomaticUpdate, automatic: true, plan: b.plan, observer: ignoreEvents}
	o := j.run(ctx)
	refusals := map[containerKey]error{}
	for _, in := range o.intents {
		for name := range in.images {
			refusals[containerKey{in.item.ID, name}] = in.Err
		}
	}
	for i, img := range offered {
		img.refusal, img.pushErr = refusals[containerKey{img.item.ID, img.container.Name}], o.err
		if o.err == nil {
			img.tried, img.triedAt = offers[i], time.Now()
			img.proposed = o.Review && img.refusal == nil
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
	offered []*trackedImage
	scanner *scanner
	// outdated is set if git no longer has a container as it was scanned.
	outdated bool
}

// plan takes a choice only if it was made for the very image and policy that the head has.
// So it never undoes what someone has just committed, nor what another cluster has.
func (b *batch) plan(ctx context.Context, h *head) (intents []*intent, err error) {
	var last *trackedImage
	for _, img := range b.offered {
		s := b.runner.subject(h.desired, h.desired.Get(img.item.ID))
		if s == nil || !s.isAutomated() || b.runner.whyHalted(s) != "" || s.Container(img.container.Name) == nil {
			b.outdated = true
			continue
		}
		c, next := s.Container(img.container.Name), img.next
		stale := (query{s, c}).signature() != img.signature
		b.outdated = b.outdated || stale
		if stale && (b.runner.PushBranch == "" || c.Ref == next || c.BadRule != "") {
			continue
		}
		// The containers of one image move together. One of another image that cannot be edited does not hold them back.
		if last == nil || last.item.ID != s.item.ID || last.access() != img.access() {
			intents = append(intents, newIntent(s))
		}
		in := intents[len(intents)-1]
		last = img
		if stale { // the branch for review is ahead of the cluster
			choice, err := b.scanner.chooseOne(ctx, s, c)
			in.Err = cmp.Or(in.Err, err)
			next = cmp.Or(choice.Next, c.Ref)
		}
		in.move(c, next)
	}
	return intents, nil
}
