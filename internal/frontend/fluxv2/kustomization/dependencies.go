package kustomization

import (
	"cmp"
	"context"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/object"
)

// obstacle is a dependency that is not ready. The zero value is none.
type obstacle struct {
	id  object.ID
	why string
}

// wait is what the engine says of each change that it holds back.
func (o obstacle) wait() string {
	if o.why == "" {
		return ""
	}
	return "depends on Kustomization " + nameOf(o.id) + ", which " + o.why
}

// obstacle finds what keeps a revision of an app from being applied.
func (k *Kustomizations) obstacle(ctx context.Context, r *run, revision string) obstacle {
	if opened := r.opened.Load(); len(r.dependencies) == 0 || k.env.Preview || opened != nil && *opened == revision {
		return obstacle{}
	}
	for _, d := range r.dependencies {
		if why := k.whyNotReady(ctx, r, d, revision); why != "" {
			if dependency.LeadsTo(d.ID, r.ID(), k.dependsOn) {
				why = dependency.Cyclic
			}
			return obstacle{d.ID, why}
		}
	}
	r.opened.Store(&revision)
	return obstacle{}
}

func (k *Kustomizations) whyNotReady(ctx context.Context, r *run, d dependency.Dependency, revision string) string {
	o, exists := k.objects.Get(d.ID)
	m := k.member(d.ID)
	if !exists || m == nil {
		return dependency.NotFound
	}
	current := m.statusOf(o)
	if d.HasExpression() {
		self, _ := k.objects.Get(r.ID())
		self = cmp.Or(self, r.kustomization)
		return d.WhyNot(ctx, self.FieldsWith(self.Status), o.FieldsWith(current))
	}

	if !dependency.IsReady(&o.Head, current.ObservedGeneration, current.Conditions) {
		return dependency.NotReady
	}
	if theirs, _ := k.sourceID(o); theirs != r.source.ID || current.LastAppliedRevision == revision {
		return ""
	}
	// An app that is pinned does not wait for others to go back too.
	if newest := r.source.Current(); newest != nil && newest.Revision == current.LastAppliedRevision {
		return ""
	}
	return "is not at the same revision yet"
}

// dependsOn gives the entries of a Kustomization's spec, or none if it does not exist.
func (k *Kustomizations) dependsOn(id object.ID) []meta.DependencyReference {
	if o, exists := k.objects.Get(id); exists {
		return o.Spec.DependsOn
	}
	return nil
}

// judgeGate is for an app whose last pass held its changes back. It has the app go on if nothing is in the way now.
func (k *Kustomizations) judgeGate(ctx context.Context, m *member, r *run, v *verdict) {
	by := []object.ID{m.id}
	for _, d := range r.dependencies {
		by = append(by, d.ID)
	}
	k.setGated(m, by) // First, so that no news falls between.

	if o := k.obstacle(ctx, r, v.label.Revision); o.why != "" {
		v.failure = dependency.Failure(o.id, o.why)
		v.obstacle = o.id
		return
	}
	k.setGated(m, nil)
	v.progress, v.starting = "Reconciliation in progress", true
	if r.built.Load().Rendering == v.of.Rendering {
		r.app.Load().RequestFetch()
	}
}
