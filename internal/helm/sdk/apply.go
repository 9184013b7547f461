package sdk

import (
	"context"

	helmkube "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/ssa"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// Apply writes a member over its live object, which is nil if there is none. It removes the fields that others have
// added and that conflict with the chart's.
func (r *Release) Apply(ctx context.Context, m Member, live *kube.Live, dryRun bool) (kube.Written, error) {
	writer := r.writer()
	writer.DryRun = dryRun
	if live == nil {
		return ssa.Apply(ctx, writer, m.Ref, m.Fields, kube.CreateOnly)
	}
	written, err := ssa.Apply(ctx, writer, m.Ref, m.Fields, live.ResourceVersion)
	if !kube.Refused(err) {
		return written, err
	}
	patched, err := ssa.Patch{
		Writer: writer, Ref: m.Ref, Live: live, Manifest: m.Fields,
		ManualManagers: r.cluster.ManualManagers, Ignored: object.DirectivesOf(m.Fields).IgnoreFields,
	}.Run(ctx)
	return patched.Written, err
}

// Paused reports whether a live object has a mark that forbids any write.
func Paused(live *kube.Live) bool { return object.Aliases{}.Pauses(live.Labels, live.Annotations) }

// beforeUpdate prepares an object for Helm's update, or reports that an annotation protects it from updates.
// Original is from the last revision, and is nil if that lacked the object.
func (c *client) beforeUpdate(original, target *resource.Info) (protected bool, err error) {
	ref, err := c.refOf(target)
	if err != nil {
		return false, err
	}
	manifest := fieldsOf(target)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.release.Find(c.ctx, ref)
		if live == nil {
			return err
		}
		// A pause that the chart itself has set stops only repairs, or no upgrade could end it.
		pausedByHand := Paused(live) && original != nil && !object.DirectivesOf(fieldsOf(original)).Ignore
		protected = pausedByHand || object.DirectivesOf(manifest).CreateOnly
		if protected {
			return nil
		}
		if err := ssa.StaysHeadless(ref, live, manifest, engine.Deployed); err != nil {
			return &object.HintedError{Err: err, Hint: "Undo the change, or delete the Service."}
		}
		if !c.clientSide {
			_, err = ssa.ClaimAccount(c.ctx, c.release.writer(), ref, live, manifest)
		}
		return err
	})
	return protected, err
}

// Create implements helmkube.Interface.
func (c *client) Create(list helmkube.ResourceList, options ...helmkube.ClientCreateOption) (*helmkube.Result, error) {
	result, err := c.Interface.Create(list, options...)
	patched := c.patchRefused(err, list)
	if patched {
		return &helmkube.Result{Created: list}, nil
	}
	return result, err
}

func (c *client) update(
	originals, targets helmkube.ResourceList, options []helmkube.ClientUpdateOption,
) (*helmkube.Result, error) {
	result, err := c.Interface.Update(originals, targets, options...)
	patched := c.patchRefused(err, targets)
	if !patched {
		return result, err
	}
	// Helm has stopped short of its deletions.
	rest, err := c.Interface.Update(originals.Difference(targets), nil, options...)
	result.Deleted = rest.Deleted
	return result, err
}

// patchRefused writes what Helm has left unwritten after the server refused an apply, and reports whether all of it
// went in.
func (c *client) patchRefused(refusal error, list helmkube.ResourceList) bool {
	if c.clientSide || !kube.Refused(refusal) {
		return false
	}
	for _, info := range list {
		if info.ResourceVersion != "" {
			continue // Helm has written it.
		}
		if err := c.apply(info); err != nil {
			return false
		}
	}
	return true
}

func (c *client) apply(info *resource.Info) error {
	ref, err := c.refOf(info)
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.release.Find(c.ctx, ref)
		if err != nil {
			return err
		}
		written, err := c.release.Apply(c.ctx, Member{Ref: ref, Fields: fieldsOf(info)}, live, false)
		if err != nil {
			return err
		}
		return info.Refresh(&unstructured.Unstructured{Object: written.Fields()}, true)
	})
}
