package sdk

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// Find gives nil for an object that does not exist.
func (r *Release) Find(ctx context.Context, ref kube.Ref) (*kube.Live, error) {
	live, err := r.cluster.Client.Get(ctx, ref)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Owns reports whether a live object is the release's: no other release and no weir source has taken it.
func (r *Release) Owns(live *kube.Live) bool {
	return r.claims(live) && live.Labels[object.OwnerLabel] == ""
}

// Predates reports whether any of a revision's objects was there before some time.
func (r *Release) Predates(ctx context.Context, record Record, began time.Time) (bool, error) {
	members, err := r.MembersOf(ctx, record)
	for _, m := range members {
		if live, err := r.Find(ctx, m.Ref); err != nil ||
			live != nil && live.CreationTimestamp.Time.Before(began) {
			return true, err
		}
	}
	return false, err
}

// Marks reports whether a live object has Helm's marks of this release. One that it owns may have lost them.
func (r *Release) Marks(live *kube.Live) bool {
	return live.Annotations[nameAnnotation] == r.Name.Name && live.Annotations[namespaceAnnotation] == r.Namespace
}

// Checker judges the deletion of some of the release's objects.
func (r *Release) Checker(leaving []object.ID) *safety.Checker {
	return &safety.Checker{
		Cluster: r.cluster.Client, Leaving: leaving,
		Peers: func() []object.ID { return leaving }, PeerLabels: "app.kubernetes.io/managed-by=Helm",
	}
}

// UninstallRisk gives the highest risk in the uninstall of a revision. Its reason begins with the object's name.
func (r *Release) UninstallRisk(ctx context.Context, record Record) (safety.Risk, error) {
	members, err := r.MembersOf(ctx, record)
	if err != nil {
		return safety.Risk{}, err
	}
	var leaving, staying []object.ID
	for _, m := range members {
		if m.Stays() || r.Wanted(m.ID()) {
			staying = append(staying, m.ID())
		} else {
			leaving = append(leaving, m.ID())
		}
	}
	members = slices.DeleteFunc(members, func(m Member) bool { return slices.Contains(staying, m.ID()) })
	checker := r.Checker(leaving)
	checker.Gone = func(id object.ID, live *kube.Live) bool {
		// The workloads of a failed revision go too, and a hook's pod has nothing left to do.
		_, hook := live.Annotations[hookAnnotation]
		ours := slices.Contains(leaving, id) || id.Group == "apps" && r.Marks(live) && len(live.OwnerReferences) == 0
		if r.Marks(live) && !hook {
			return ours && r.Owns(live) && !slices.Contains(staying, id)
		}
		return hook || ours && r.Owns(live) || r.Going(live) && len(live.OwnerReferences) == 0
	}
	var highest safety.Risk
	for _, m := range members {
		risk, err := r.riskOf(ctx, checker, m.Ref)
		if err != nil {
			return safety.Risk{}, fmt.Errorf("%s: %w", m.ID(), err)
		}
		if risk.Verdict > highest.Verdict {
			highest = risk
			highest.Why = m.ID().String() + ", which " + risk.Why
		}
		if highest.Verdict == safety.Data {
			break
		}
	}
	return highest, nil
}

// riskOf finds no risk in an object that is gone, or is now another's.
func (r *Release) riskOf(ctx context.Context, checker *safety.Checker, ref kube.Ref) (safety.Risk, error) {
	live, err := r.Find(ctx, ref)
	if live == nil || !r.Owns(live) {
		return safety.Risk{}, err
	}
	return checker.Check(ctx, ref.ID(), live)
}

// withoutUnsafe takes out of the originals each that is not among the targets, and may not be deleted yet.
// It lists those in Release.Kept, and a doubt is enough. If one has a finalizer, all are left to be deleted in stages.
func (c *client) withoutUnsafe(originals, targets helmkube.ResourceList) (helmkube.ResourceList, error) {
	dropped := originals.Difference(targets)
	finalizing, err := c.finalizing(dropped)
	if err != nil {
		return nil, err
	}
	var leaving []object.ID
	for _, info := range dropped {
		leaving = append(leaving, idOf(info))
	}
	checker := c.release.Checker(leaving)
	kept := helmkube.ResourceList{}
	for _, info := range dropped {
		if len(finalizing) > 0 || !c.mayDelete(checker, info) {
			kept.Append(info)
			c.release.Kept = append(c.release.Kept, idOf(info))
		}
	}
	return originals.Difference(kept), nil
}

func (c *client) mayDelete(checker *safety.Checker, info *resource.Info) bool {
	live, err := c.find(info)
	if live == nil {
		return err == nil
	}
	risk, err := checker.Check(c.ctx, idOf(info), live)
	return err == nil && risk.Verdict == safety.Safe && !c.release.Awaited(idOf(info), live)
}

// finalizing finds the objects of a list that have a controller's finalizer.
func (c *client) finalizing(list helmkube.ResourceList) ([]kube.Ref, error) {
	var refs []kube.Ref
	for _, info := range list {
		ref, err := c.refOf(info)
		if err != nil {
			return nil, err
		}
		live, err := c.release.Find(c.ctx, ref)
		if err != nil {
			return nil, err
		}
		if safety.Finalizer(live) != "" {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

// finalizerTimeout is how long one try of an uninstall waits for the finalizers of a stage. It is Helm's usual timeout.
const finalizerTimeout = 5 * time.Minute

// deleteInStages deletes in the order of a prune, so that a controller outlives the objects that it must finalize.
func (c *client) deleteInStages(list helmkube.ResourceList, policy metav1.DeletionPropagation) (*helmkube.Result, []error) {
	stages := engine.InStages(list, func(info *resource.Info) object.GroupKind { return idOf(info).GroupKind })
	stages = slices.DeleteFunc(stages, func(stage []*resource.Info) bool { return len(stage) == 0 })
	for _, stage := range stages {
		_, errs := c.Interface.Delete(stage, policy)
		if len(errs) > 0 {
			return nil, errs
		}
		if err := c.awaitFinalizers(stage); err != nil {
			return nil, []error{err}
		}
	}
	return &helmkube.Result{Deleted: list}, nil
}

func (c *client) awaitFinalizers(deleted helmkube.ResourceList) error {
	refs, err := c.finalizing(deleted)
	if err != nil {
		return err
	}
	var all []awaited
	for _, ref := range refs {
		all = append(all, c.release.polled(c.ctx, ref, func(live *kube.Live) object.Health {
			if safety.Finalizer(live) == "" || live.DeletionTimestamp == nil {
				return done
			}
			return object.Health{Condition: object.Progressing, Reason: "it is " + kube.Terminating(live)}
		}))
	}
	return c.release.await(c.ctx, all, finalizerTimeout, false)
}
