package kustomization

import (
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/status"
)

// Describe sums up each Kustomization that is this process's to act on, with no regard to a status that trails.
func (k *Kustomizations) Describe() []status.Resource {
	resources := []status.Resource{}
	for _, m := range k.all() {
		o, exists := k.objects.Get(m.id)
		if !exists || !k.env.Selects(&o.Head) {
			continue
		}
		current := m.statusOf(o)
		described := toolkit.Describe(&o.Head, current.Conditions, current.LastAppliedRevision, o.Spec.Suspend)
		if k.isUnderWay(m, o) {
			described.Waiting = true
		}
		resources = append(resources, described)
	}
	toolkit.SortResources(resources)
	return resources
}

// isUnderWay reports whether a Kustomization's verdict is about to be replaced with no help.
func (k *Kustomizations) isUnderWay(m *member, o *kustomization) bool {
	r, v := m.run.Load(), m.verdict.Load()
	if m.isBuilding(o) || m.outdated.Load() > 0 {
		return !o.Spec.Suspend
	}
	if r == nil || v == nil {
		return false
	}
	built, passed := r.built.Load(), r.passed.Load()
	if built == nil || built.Rendering == nil {
		return false
	}
	child, _ := k.pendingChild(r)
	return passed == nil || !sameContent(passed.Rendering, built.Rendering) || !endsAlike(v.of, passed) || v.failure == nil && child.Name != ""
}

// endsAlike reports whether a pass, such as a repair or a retry, is unlikely to change the verdict on an earlier one.
func endsAlike(earlier, later *controller.PassNews) bool {
	if earlier == nil || earlier.Result == nil || later.Result == nil {
		return earlier == later
	}
	return sameContent(earlier.Rendering, later.Rendering) && earlier.Failed() == later.Failed() && earlier.Settled == later.Settled
}
