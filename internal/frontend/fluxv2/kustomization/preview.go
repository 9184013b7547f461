package kustomization

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Preview builds every Kustomization and makes a dry run of its first pass. The sources must be running. It writes
// nothing.
func (k *Kustomizations) Preview(ctx context.Context) (status.Sync, error) {
	var loops sync.WaitGroup
	defer loops.Wait()
	defer k.caches.close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loops.Go(func() { k.objects.Run(ctx) })
	k.objects.Await(ctx)
	if err := k.objects.Status().Err; err != nil {
		return status.Sync{}, err
	}

	members := slices.DeleteFunc(k.all(), func(m *member) bool {
		o, exists := k.objects.Get(m.id)
		return !exists || o.Spec.Suspend || o.Deleted() || !k.env.Selects(&o.Head)
	})
	slices.SortFunc(members, func(a, b *member) int { return a.id.Compare(b.id) })
	// An app waits for its source, and either may have to wait for its parent's build.
	for pending := slices.Clone(members); len(pending) > 0 && pace.Sleep(ctx, 100*time.Millisecond); {
		each(pending, func(_ int, m *member) { k.buildOnce(ctx, m) })
		pending = slices.DeleteFunc(pending, func(m *member) bool { return m.seen.Load() != nil })
	}
	k.sources.Settle(ctx)

	reports, sessions := make([]status.Sync, len(members)), make([]*app.Session, len(members))
	each(members, func(i int, m *member) { reports[i], sessions[i] = k.diffOnce(ctx, m) })
	report := status.NewSync()
	for i, m := range members {
		report.Join(nameOf(m.id), reports[i])
		if sessions[i] != nil {
			sessions[i].Engine.Close() // Only now, so that each kind is listed once for all apps.
		}
	}
	report.DryRun, report.Revision = true, status.Revision{}
	object.SortProblems(report.Problems)
	return report, context.Cause(ctx)
}

func each(members []*member, work func(int, *member)) {
	var group errgroup.Group
	group.SetLimit(8)
	for i, m := range members {
		group.Go(func() error {
			work(i, m)
			return nil
		})
	}
	_ = group.Wait() // None fails.
}

// buildOnce builds a Kustomization, or gives it a verdict that says why it cannot be built. It leaves seen unset if the
// Kustomization has to wait for its source or its parent.
func (k *Kustomizations) buildOnce(ctx context.Context, m *member) {
	o, exists := k.objects.Get(m.id)
	if !exists {
		m.seen.Store(&kustomization{})
		return
	}
	p, err := k.newPlan(ctx, m, o)
	if errors.As(err, new(pendingError)) {
		return
	}
	defer m.seen.Store(o)

	news := &controller.FetchNews{}
	if err == nil {
		news.Head, err = p.source.Fetch(ctx)
	}
	if err != nil {
		m.verdict.Store(&verdict{head: &o.Head, failure: failureOf("", []object.Problem{app.Problem(err)})})
		return
	}
	r := k.newRun(p)
	news.Rendering, news.Err = r.spec.Render(ctx, news.Head, nil)
	r.built.Store(r.newBuild(news))
	m.run.Store(r)
}

func (k *Kustomizations) diffOnce(ctx context.Context, m *member) (status.Sync, *app.Session) {
	r, v := m.run.Load(), m.verdict.Load()
	switch {
	case v != nil:
		return status.Failure(app.Problem(v.failure)), nil
	case r == nil:
		return status.NewSync(), nil
	case r.built.Load().Err != nil:
		return status.Failure(app.Problem(r.built.Load().Err)), nil
	}
	session, err := r.spec.OpenSession(ctx, nil, app.NewControls(r.spec.State, r.spec.Owner, nil))
	if err != nil {
		return status.Failure(app.Problem(err)), nil
	}
	result, err := session.Diff(ctx, r.built.Load().Rendering, func(status.Event) {})
	if err != nil {
		return status.Failure(app.Problem(err)), session
	}
	return app.Conclude(result.Sync, r.warnings()), session
}
