package sdk

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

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

// withoutUnsafe takes out of the originals each that is not among the targets and is not surely safe to delete yet, and
// lists those in Release.Kept. If any has a finalizer, all are kept, to be deleted later in stages.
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
