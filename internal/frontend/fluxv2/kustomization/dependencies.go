package kustomization

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// dependency is an entry of spec.dependsOn.
type dependency struct {
	id object.ID
	// ready is nil unless the entry has an expression.
	ready *expression.Test
}

func (k *Kustomizations) readDependencies(o *kustomization) ([]dependency, *toolkit.Failure) {
	all := make([]dependency, len(o.Spec.DependsOn))
	for i, given := range o.Spec.DependsOn {
		all[i].id = idOf(cmp.Or(given.Namespace, o.Namespace), given.Name)
		if given.ReadyExpr == "" {
			continue
		}
		// An expression could spell out another tenant's spec and status, a bit at a time.
		if k.env.NoCrossNamespaceRefs && all[i].id.Namespace != o.Namespace {
			return nil, toolkit.Stall(toolkit.AccessDeniedReason,
				fmt.Errorf("spec.dependsOn[%d].readyExpr would read another namespace, and cross-namespace references have been blocked", i))
		}
		var err error
		all[i].ready, err = expression.Parse(given.ReadyExpr)
		if err != nil {
			return nil, toolkit.Stall(meta.InvalidCELExpressionReason, fmt.Errorf("spec.dependsOn[%d].readyExpr: %w", i, err))
		}
	}
	return all, nil
}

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
			if k.leadsTo(d.id, r.ID(), map[object.ID]bool{}) {
				why = "depends on this one in turn"
			}
			return obstacle{d.id, why}
		}
	}
	r.opened.Store(&revision)
	return obstacle{}
}

func (k *Kustomizations) whyNotReady(ctx context.Context, r *run, d dependency, revision string) string {
	o, exists := k.objects.Get(d.id)
	m := k.member(d.id)
	if !exists || m == nil {
		return "is not found"
	}
	current := m.statusOf(o)
	if d.ready != nil {
		self, _ := k.objects.Get(r.ID())
		self = cmp.Or(self, r.kustomization)
		holds, err := d.ready.Holds(ctx, object.Fields{"self": fieldsOf(self, self.Status), "dep": fieldsOf(o, current)})
		if err != nil {
			return "cannot be judged by readyExpr: " + err.Error()
		} else if !holds {
			return "is not ready according to readyExpr"
		}
		return ""
	}

	if current.ObservedGeneration != o.Generation || !apimeta.IsStatusConditionTrue(current.Conditions, meta.ReadyCondition) {
		return "is not ready"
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

// leadsTo reports whether a Kustomization is another, or depends on it through any others.
func (k *Kustomizations) leadsTo(from, to object.ID, seen map[object.ID]bool) bool {
	o, exists := k.objects.Get(from)
	if from == to || !exists || seen[from] {
		return from == to
	}
	seen[from] = true
	return slices.ContainsFunc(o.Spec.DependsOn, func(d meta.DependencyReference) bool {
		return k.leadsTo(idOf(cmp.Or(d.Namespace, o.Namespace), d.Name), to, seen)
	})
}

// fieldsOf is a Kustomization as an expression sees it.
func fieldsOf(o *kustomization, current kustomizev1.KustomizationStatus) map[string]any {
	text, _ := json.Marshal(kustomizev1.Kustomization{ // It was JSON before.
		TypeMeta:   metav1.TypeMeta{APIVersion: o.Ref.APIVersion(o.Ref.Version), Kind: o.Ref.Kind},
		ObjectMeta: o.ObjectMeta, Spec: o.Spec, Status: current,
	})
	fields, _ := object.Decode(text)
	return fields
}

// judgeGate is for an app whose last pass held its changes back. It has the app go on if nothing is in the way now.
func (k *Kustomizations) judgeGate(ctx context.Context, m *member, r *run, v *verdict) {
	by := []object.ID{m.id}
	for _, d := range r.dependencies {
		by = append(by, d.id)
	}
	k.setGated(m, by) // First, so that no news falls between.

	if o := k.obstacle(ctx, r, v.label.Revision); o.why != "" {
		v.failure = toolkit.Fail(meta.DependencyNotReadyReason, fmt.Errorf("dependency '%s' %s", nameOf(o.id), o.why))
		v.obstacle = o.id
		return
	}
	k.setGated(m, nil)
	v.progress, v.starting = "Reconciliation in progress", true
	if r.built.Load().Rendering == v.of.Rendering {
		r.app.Load().RequestFetch()
	}
}
