package kustomization

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Describe sums up each Kustomization of this replica from its verdict, which may be ahead of its status. The leader
// adds those of the other replicas, from their status.
func (k *Kustomizations) Describe() []status.Resource {
	resources := []status.Resource{}
	for _, m := range k.all() {
		o, exists := k.objects.Get(m.id)
		if !exists || !k.env.Selects(&o.Head) || k.env.Follows() && !k.env.Holds(k.placeOf(o)) {
			continue
		}
		current := m.statusOf(o)
		described := toolkit.Describe(&o.Head, current.Conditions, current.LastAppliedRevision, o.Spec.Suspend)
		if parent := parentOf(o.Labels); parent.Name != "" {
			described.Parent = nameOf(parent)
		}
		k.describeSpec(&described, m, o)
		described.Awaits = k.awaited(m, o, described.Replica)
		if described.Awaits == status.AwaitsStart && !o.Spec.Suspend || m.hasUnjudgedPass() {
			described.Waiting = true
		}
		resources = append(resources, described)
	}
	toolkit.SortResources(resources)
	return resources
}

func (k *Kustomizations) describeSpec(described *status.Resource, m *member, o *kustomization) {
	place := k.placeOf(o)
	server := place.Cluster
	if r := m.run.Load(); r != nil && !r.cluster.isHome {
		server = r.cluster.client.Server()
	}
	described.Cluster = toolkit.DescribeCluster(&o.Head, o.Spec.KubeConfig, server)
	described.Replica = k.env.FollowerAt(place)
	ref := o.Spec.SourceRef
	described.Source = ref.Kind + "/" + cmp.Or(ref.Namespace, o.Namespace) + "/" + ref.Name
	described.Path = pathOf(o)
	described.DependsOn = dependency.Names(m.id, k.dependsOn(m.id))
}

func (k *Kustomizations) named(app string) (*kustomization, bool) {
	namespace, name, _ := strings.Cut(app, "/")
	return k.objects.Get(idOf(namespace, name))
}

// DescribeSources sums up the sources that an app is made from.
func (k *Kustomizations) DescribeSources(name string) []status.Resource {
	if o, exists := k.named(name); exists && !o.Deleted() {
		if own := k.findSource(o); own != nil {
			return k.sources.DescribeInputs(own)
		}
	}
	return []status.Resource{}
}

// Stopped returns enough of an app's spec to answer requests while the app does not run. It returns nil if no
// Kustomization has the name.
func (k *Kustomizations) Stopped(name string) *app.Spec {
	o, exists := k.named(name)
	if !exists {
		return nil
	}
	spec := &app.Spec{Paths: []string{pathOf(o)}, State: k.env.Client}
	spec.Owner = OwnerOf(k.env.Namespace, o.ID())
	if own := k.findSource(o); own != nil {
		spec.Source = own
	}
	return spec
}

// Connect gives the client that a Kustomization would have. Its rights are not checked, so it is only for reading the
// objects that its ledger has.
func (k *Kustomizations) Connect(ctx context.Context, name string) (client *kube.Client, err error) {
	o, exists := k.named(name)
	if !exists {
		return nil, errors.New(name + " has just been deleted")
	}
	p := &plan{kustomization: o, account: k.accountOf(o)}
	p.cluster, err = k.clusters.of(ctx, o)
	if err != nil {
		return nil, err
	}
	return p.client(), nil
}

// isApp reports whether an object is a Kustomization that is this process's to act on.
func (k *Kustomizations) isApp(id object.ID) bool {
	o, exists := k.objects.Get(id)
	return exists && k.env.Selects(&o.Head)
}

func (k *Kustomizations) awaited(m *member, o *kustomization, follower string) status.Awaited {
	switch v := m.verdict.Load(); {
	case follower != "":
		// The follower reports all else that the app waits for.
		if own := k.findSource(o); m.isPruned(o) || own != nil && own.IsUnsettled() && !o.Spec.Suspend {
			return status.AwaitsStart
		}
	case m.isBehind(o), k.hasUnseenChild(m):
		return status.AwaitsStart
	case v == nil, m.hasUnjudgedPass():
	case v.blocker.Name != "":
		// Another process may be at work on a dependency that is not this one's.
		if _, exists := k.objects.Get(v.blocker); !exists || k.isApp(v.blocker) {
			return status.AwaitsApp
		}
	case v.progress != "" && k.waitsForChildren(v):
		return status.AwaitsApp
	case o.Deleted() && v.failure == nil && v.held != "", v.waiting != nil && v.of.Rendering.StandsIn:
		return status.AwaitsPerson
	}
	return status.AwaitsNothing
}

// waitsForChildren reports whether a verdict waits only for other apps, at least one of which is not ready. If all are
// ready, it is only waiting for their status to be written.
func (k *Kustomizations) waitsForChildren(v *verdict) bool {
	if slices.ContainsFunc(v.pending, func(id object.ID) bool { return !k.isApp(id) }) {
		return false
	}
	return slices.ContainsFunc(v.pending, func(id object.ID) bool {
		child := k.member(id)
		if child == nil {
			return false
		}
		theirs := child.verdict.Load()
		return theirs == nil || !theirs.isReady()
	})
}

// isBehind reports whether a Kustomization has yet to be built, stopped or deleted as it now should be.
func (m *member) isBehind(o *kustomization) bool {
	seen := m.seen.Load()
	return m.isPruned(o) || seen == nil || seen.Generation != o.Generation || m.isBuilding(o) || m.outdated.Load() > 0
}

// isPruned reports whether a parent has deleted it, which the watch has yet to show.
func (m *member) isPruned(o *kustomization) bool {
	pruned := m.pruned.Load()
	return pruned != nil && *pruned == o.UID && !o.Deleted()
}

// hasUnseenChild reports whether an app is applying a change to a Kustomization or a source that this process has yet to see.
func (k *Kustomizations) hasUnseenChild(m *member) bool {
	r := m.run.Load()
	if r == nil {
		return false
	}
	if passed := r.passed.Load(); passed == nil || passed.Result == nil {
		return false
	}
	child, stuck := k.pendingChild(r)
	return child.Name != "" && !stuck
}

// hasUnjudgedPass reports whether there is a newer build or pass than the verdict is about, so that it is about to
// change.
func (m *member) hasUnjudgedPass() bool {
	r, v := m.run.Load(), m.verdict.Load()
	if r == nil || v == nil {
		return false
	}
	built, passed := r.built.Load(), r.passed.Load()
	if built == nil || built.Rendering == nil {
		return false
	}
	return passed == nil || !sameContent(passed.Rendering, built.Rendering) || !endsAlike(v.of, passed)
}

// endsAlike reports whether a pass, such as a repair or a retry, is unlikely to change the verdict on an earlier one.
func endsAlike(earlier, later *controller.PassNews) bool {
	if earlier == nil || earlier.Result == nil || later.Result == nil {
		return earlier == later
	}
	return sameContent(earlier.Rendering, later.Rendering) &&
		earlier.Failed() == later.Failed() && earlier.Settled == later.Settled
}
