package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// chartCheckTimeout bounds the check of a chart that a prune waits for. A chart whose check takes longer counts as
// changed.
const chartCheckTimeout = 2 * time.Second

// progress is how far the last full reconcile got with its inputs. It tells a prune whether the release may be
// about to replace what has left git.
type progress struct {
	generation int64
	// inputs identifies the spec, chart and values, which were read after readAt.
	inputs string
	readAt time.Time
	// ref is zero if the inputs could not all be had.
	ref                        chart.Ref
	chartDigest, chartRevision string
	readsFiles                 bool
	sources                    []object.ID

	released bool
	// failedAt is when these inputs first failed, and mentions are those of the chart that did.
	failedAt time.Time
	mentions safety.Mentions
}

// noteProgress stores the worker's progress at the end of a reconcile, and reports whether it has changed.
func (r *reconciliation) noteProgress() bool {
	if !r.wasFull || r.live == nil {
		return false
	}
	var old progress
	var lastErr error
	r.worker.locked(func() { old, lastErr = r.worker.progress, r.worker.view.err })
	p := progress{
		generation: r.live.Generation, inputs: fmt.Sprint(r.inputs.digest(), r.live.Generation), readAt: r.began,
		chartDigest: r.memory.chartDigest, chartRevision: r.memory.chartRevision,
		readsFiles: r.memory.hr.Spec.Reads(spec.FromChartFile),
		released:   lastErr == nil && r.status.Phase == succeeded,
	}
	if r.memory.chartDigest != "" {
		p.ref = r.memory.chartRef
	}
	for _, source := range r.inputs.sources {
		p.sources = append(p.sources, source.ID())
	}
	_, paused := errors.AsType[pause](lastErr)
	switch {
	case p.released:
	case p.inputs == old.inputs && !old.failedAt.IsZero():
		p.failedAt, p.mentions = old.failedAt, old.mentions
	case !paused && old.failedAt.IsZero() && !old.released:
		p.failedAt, p.mentions = r.failingSince(), mentionsOf(r.inputs.chart)
	case !paused:
		p.failedAt, p.mentions = time.Now(), mentionsOf(r.inputs.chart)
	}
	r.worker.locked(func() { r.worker.progress = p })
	return p.inputs != old.inputs || p.chartRevision != old.chartRevision || p.released != old.released ||
		!p.failedAt.Equal(old.failedAt)
}

// failingSince dates the first failure that a worker sees. The same one may have been there before a restart.
func (r *reconciliation) failingSince() time.Time {
	was, is := r.stored.get(isReleased), r.status.get(isReleased)
	since, err := time.Parse(time.RFC3339, was.LastUpdate)
	if err != nil || was.Status != no || was.Message != is.Message || r.stored.ObservedGeneration != r.live.Generation {
		return time.Now()
	}
	return since
}

// mentionsOf returns the kinds and names that a chart's files mention, or none if it cannot be loaded.
func mentionsOf(c chart.Chart) (mentions safety.Mentions) {
	var scan func(*v2.Chart)
	scan = func(loaded *v2.Chart) {
		for _, file := range loaded.Raw {
			mentions.Scan(file.Data)
		}
		for _, dependency := range loaded.Dependencies() {
			scan(dependency)
		}
	}
	if loaded, err := c.Load(); err == nil {
		scan(loaded)
	}
	return mentions
}

// Pending implements engine.ReleaseController. It is ahead of the worker, which may not have seen the commit yet.
func (c *Controller) Pending(ctx context.Context, query engine.ReleaseQuery) (engine.Pending, bool) {
	var w *worker
	c.locked(func() { w = c.workers[query.ID] })
	if _, left := errors.AsType[operatorError](c.operators.checkNamespace(query.ID.Namespace)); left {
		return engine.Pending{}, false
	}
	var p progress
	var due triggers
	var seen summary
	if w != nil {
		w.locked(func() {
			p, due, seen = w.progress, w.next|w.serving, w.seen
			w.pruneWaits = w.pruneWaits || due != 0
		})
	}
	paused := seen.ignored || c.host.Guard.Forbids(query.ID) != ""
	if p.generation == 0 && paused {
		return engine.Pending{}, false // it has been paused for as long as this controller has run
	}
	pending := p.pending(query, due, seen.release)
	holdsAll := pending.Why != "" && pending.MayTake == nil
	if !holdsAll && c.chartMoved(ctx, p) {
		pending = engine.Pending{Why: "has a new chart that is not released yet"}
	}
	if paused && pending.Why != "" && pending.MayTake == nil {
		pending = engine.PendingWhilePaused(query.ID)
	}
	return pending, true
}

// pending says what a prune must wait for, apart from a new chart. Due are the triggers that the worker has not
// finished with.
func (p progress) pending(query engine.ReleaseQuery, due triggers, release sdk.Name) engine.Pending {
	rewritten := func(source object.ID) bool { return due&checkAll != 0 && query.AppliedSince(source, p.readAt) }
	switch {
	case p.generation < query.Generation, !p.released && p.failedAt.IsZero():
		return engine.Pending{Why: "is not released yet"}
	case slices.ContainsFunc(p.sources, query.Unapplied), slices.ContainsFunc(p.sources, rewritten):
		return engine.Pending{Why: "has new values that are not released yet"}
	case p.released:
		return engine.Pending{}
	case p.chartDigest == "" && due&checkChart != 0:
		return engine.Pending{Why: "is not released yet"} // the commit may have brought what it lacked
	}
	// What was already failing when an object left is no replacement for it, unless it looks like one.
	return engine.Pending{Why: "has failed", Failed: true, MayTake: func(id object.ID, left time.Time) bool {
		return !p.failedAt.Before(left) || namedAfter(release, id) || p.mentions.Has(id)
	}}
}

// chartMoved reports whether a chart in git is no longer the one that the last reconcile had. It fetches nothing new.
func (c *Controller) chartMoved(ctx context.Context, p progress) bool {
	if p.ref.Git == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, chartCheckTimeout)
	defer cancel()
	now, err := c.charts.Get(ctx, p.ref, chart.Since{})
	return err != nil || now.Digest != p.chartDigest || p.readsFiles && now.Revision != p.chartRevision
}
