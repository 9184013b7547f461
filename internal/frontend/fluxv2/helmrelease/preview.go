package helmrelease

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
)

// Preview says what a takeover would do to the releases, at the charts that Flux has. The watch and the sources must be
// running, and the apps must have been built. It writes nothing, and also counts those that would be left as they are.
func (rs *Releases) Preview(ctx context.Context) (problems []object.Problem, unchanged int) {
	members := slices.DeleteFunc(rs.all(), func(m *member) bool { return !rs.Runs(m.id) })
	for _, m := range members {
		defer m.release()
	}
	found := make([]error, len(members))
	// A release waits for its chart, and for the release that has made it.
	for round := 0; round == 0 || round < maxNesting && slices.ContainsFunc(found, isPending); round++ {
		var group errgroup.Group
		group.SetLimit(slotsPerCluster)
		for i, m := range members {
			if round == 0 || isPending(found[i]) {
				group.Go(func() error {
					found[i] = rs.previewRelease(ctx, m)
					return nil
				})
			}
		}
		_ = group.Wait() // None fails.
		rs.sources.Settle(ctx)
	}

	problems = rs.Problems()
	for i, err := range found {
		if err == nil {
			unchanged++
			continue
		}
		problem := object.Problem{
			Severity: object.Error, ID: toolkit.HelmRelease.Kind + " " + nameOf(members[i].id), Message: err.Error(),
		}
		if isPending(err) || errors.As(err, new(previewWarning)) {
			problem.Severity = object.Warning
		}
		problems = append(problems, problem)
	}
	return problems, unchanged
}

// previewWarning is an action that weir would take, or a failure that Flux has too.
type previewWarning struct{ error }

// previewRelease returns what would happen to a release, or nil if it would be left as it is.
func (rs *Releases) previewRelease(ctx context.Context, m *member) error {
	o, exists := rs.objects.Get(m.id)
	if !exists || o.Spec.Suspend || o.Deleted() {
		return nil
	}
	r := rs.newReconciliation(m, o, 0)
	err := r.previewRelease(ctx)
	r.view.pending = isPending(err)
	r.publish()
	if err == nil || r.view.pending || errors.As(err, new(previewWarning)) {
		return err
	}
	return errors.New(r.explain(err))
}

func (r *reconciliation) previewRelease(ctx context.Context) (err error) {
	defer helm.RecoverLibrary(&err)
	r.secrets = inlineSecrets(r.parent, r.o)
	if failure := r.readSpec(); failure != nil {
		return failure
	}
	for _, prepare := range []func(context.Context) error{r.open, r.gather, r.reread} {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	if err := r.refuseShared(); err != nil {
		return err
	}
	if old, renamed := r.renamedFrom(); renamed {
		return previewWarning{fmt.Errorf("release %s would be uninstalled and replaced, unless it holds data", old.Name)}
	}

	if last := r.m.records.Back(0); last.Unfinished() {
		return previewWarning{fmt.Errorf("revision %d is %s, so it is best to wait for Flux", last.Revision, last.Status)}
	}
	r.noteAttempt()
	next, _, err := r.next(ctx)
	if err != nil || next == inSync {
		return err
	} else if !next.acts() {
		return previewWarning{fmt.Errorf("release %s is stalled after a failure, and would stay so", r.release.Name)}
	}
	verb := map[step]string{
		deploy: "upgraded", test: "tested", rollBack: "rolled back", uninstall: "uninstalled, unless it holds data",
	}[next]
	if !r.m.records.Installed() {
		verb = "installed"
	}
	return previewWarning{fmt.Errorf("release %s would be %s, with chart %s@%s",
		r.release.Name, verb, r.inputs.chart.Name, r.inputs.chart.Version)}
}
