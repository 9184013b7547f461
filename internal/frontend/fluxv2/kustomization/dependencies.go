package kustomization

import (
	"cmp"
	"context"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/object"
)

// blocker is a dependency that is not ready. The zero value is none.
type blocker struct {
	id  object.ID
	why string
}

// wait returns the reason that the engine shows for each change that it holds back, or "".
func (o blocker) wait() string {
	if o.why == "" {
		return ""
	}
	return "depends on Kustomization " + nameOf(o.id) + ", which " + o.why
}

// findBlocker returns the first dependency that keeps a revision of an app from being applied.
func (k *Kustomizations) findBlocker(ctx context.Context, r *run, revision string) blocker {
	unblocked := r.unblockedRevision.Load()
	if len(r.dependencies) == 0 || k.env.Preview || unblocked != nil && *unblocked == revision {
		return blocker{}
	}
	for _, d := range r.dependencies {
		if why := k.whyNotReady(ctx, r, d, revision); why != "" {
			if dependency.DependsOn(d.ID, r.ID(), k.dependsOn) {
				why = dependency.Cyclic
			}
			return blocker{d.ID, why}
		}
	}
	r.unblockedRevision.Store(&revision)
	return blocker{}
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

func (k *Kustomizations) noteDependencies(of object.ID) {
	names := dependency.Names(of, k.dependsOn(of))
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range names {
		k.dependencies[name] = true
	}
}

func (k *Kustomizations) hasDependents(id object.ID) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.dependencies[nameOf(id)]
}

// judgeDependencies fills in the verdict of an app whose last pass was held back by a dependency. If all are ready by
// now, it has the app build again.
func (k *Kustomizations) judgeDependencies(ctx context.Context, m *member, r *run, v *verdict) {
	by := []object.ID{m.id}
	for _, d := range r.dependencies {
		by = append(by, d.ID)
	}
	k.setGated(m, by) // Before the check, so that no change is missed.

	if o := k.findBlocker(ctx, r, v.label.Revision); o.why != "" {
		v.failure = dependency.Failure(o.id, o.why)
		v.blocker = o.id
		return
	}
	k.setGated(m, nil)
	v.progress, v.starting = "Reconciliation in progress", true
	if r.built.Load().Rendering == v.of.Rendering {
		r.app.Load().RequestFetch()
	}
}
