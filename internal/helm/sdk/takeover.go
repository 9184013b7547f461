package sdk

import (
	"context"
	"fmt"
	"slices"

	helmkube "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// Admit is shown the objects of a new manifest before anything is written. It gives those that the release is to
// take over, or an error if one is another's. It stands in for Helm's own check, which knows only Helm's marks.
type Admit func(context.Context, []Member) (taken []object.ID, err error)

// ReleaseOn gives the release that Helm's marks on an object name, or the zero Name.
func ReleaseOn(live *kube.Live) Name {
	return Name{Namespace: live.Annotations[namespaceAnnotation], Name: live.Annotations[nameAnnotation]}
}

// Claim is the release's name as an owner, as engine.Claimant gives it.
func (n Name) Claim() string { return engine.ReleaseClaim(n.Namespace, n.Name) }

func (r *Release) writer() kube.Writer {
	return kube.Writer{Client: r.cluster.Client, Manager: Manager}
}

// review has the first new manifest of an action admitted. That is the release's own; those of its hooks come later.
func (c *client) review(members []Member) error {
	if c.reviewed {
		return nil
	}
	c.reviewed = true
	if c.dry {
		c.release.Previewed = members
	}
	if c.admit == nil {
		return nil
	}
	c.release.Taken, c.notAdmitted = c.admit(c.ctx, members)
	for _, m := range members {
		if slices.Contains(c.release.Taken, m.ID()) {
			m.Fields = Clone(m.Fields) // Helm changes its own.
			c.taken = append(c.taken, m)
		}
	}
	return c.notAdmitted
}

// takeFields gives Helm the fields of the tools that deployed an object before, so that its next apply removes
// their marks, and all else that the chart lacks.
func (r *Release) takeFields(ctx context.Context, ref kube.Ref, deployed func(kube.Entry) bool) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.Find(ctx, ref)
		if live == nil {
			return err
		}
		_, err = r.writer().TakeFields(ctx, ref, live, func(entry kube.Entry) *fieldpath.Set {
			own := entry.Manager == Manager && entry.Operation == metav1.ManagedFieldsOperationApply
			if own || !deployed(entry) {
				return nil
			}
			return kube.FieldsOf(entry)
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot take over %s: %w", ref.ID(), err)
	}
	return nil
}

// finishTakeOver is for a release that patches on the client's side, which removes nothing of the old owner's.
// If the server will not apply the manifest, only the marks change.
func (r *Release) finishTakeOver(ctx context.Context, m Member) error {
	r.Mark(m.Fields)
	_, err := r.writer().Apply(ctx, m.Ref, m.Fields, "")
	if kube.Invalid(err) {
		marks := object.Fields{}
		r.Mark(marks)
		err = r.disown(ctx, m.Ref, marks)
	}
	if err != nil {
		return fmt.Errorf("cannot take over %s: %w", m.ID(), err)
	}
	return nil
}

// disown sends a patch that also takes a source's label off an object, so that the source will not prune it.
func (r *Release) disown(ctx context.Context, ref kube.Ref, patch object.Fields) error {
	patch.Set(nil, "metadata", "labels", object.OwnerLabel)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.Find(ctx, ref)
		if live != nil {
			_, err = r.writer().Merge(ctx, ref, patch, live.ResourceVersion)
		}
		return err
	})
}

// withoutTaken leaves out the objects that another has taken from the release. Hooks have no owner.
func (c *client) withoutTaken(list helmkube.ResourceList) (helmkube.ResourceList, error) {
	taken := helmkube.ResourceList{}
	for _, info := range list {
		if (Member{Fields: fieldsOf(info)}).isHook() || info.Name == "" {
			continue
		}
		live, err := c.find(info)
		if err != nil {
			return nil, err
		}
		if live != nil && !c.release.Owns(live) {
			taken.Append(info)
		}
	}
	return list.Difference(taken), nil
}

// rollbackTargets leaves out the objects that another has taken since the failed upgrade dropped them.
func (c *client) rollbackTargets(originals, targets helmkube.ResourceList) (helmkube.ResourceList, error) {
	restored, err := c.withoutTaken(targets.Difference(originals))
	return targets.Filter(func(info *resource.Info) bool {
		return originals.Contains(info) || restored.Contains(info)
	}), err
}

// tookOver reports whether the upgrade that is being rolled back found an object there, and did not create it.
func (c *client) tookOver(id object.ID, live *kube.Live) bool {
	if c.undoing.Revision == 0 {
		return false
	}
	return slices.Contains(c.release.Taken, id) || live.CreationTimestamp.Time.Before(c.undoing.Created)
}

// CanTake reports whether the release, as its last dry run had it, can take an object over. It cannot if that would
// change an immutable field, such as a selector that has the release's name.
func (r *Release) CanTake(ctx context.Context, id object.ID) bool {
	at := slices.IndexFunc(r.Previewed, func(m Member) bool { return m.ID() == id })
	if at < 0 {
		return false
	}
	return len(kube.ImmutableFields(r.try(ctx, r.Previewed[at]))) == 0
}

// DryRunAll sends the server each object of the last dry run, which Helm does not, and gives the first refusal. It passes
// over what an uninstall or the install itself would put right.
func (r *Release) DryRunAll(ctx context.Context, makesNamespace bool) error {
	for _, m := range r.Previewed {
		isNamespace := func(other Member) bool { return other.ID() == kube.Namespaces.At("", m.Namespace).ID() }
		comes := makesNamespace && m.Namespace == r.Namespace || slices.ContainsFunc(r.Previewed, isNamespace)
		err := r.try(ctx, m)
		if apierrors.IsNotFound(err) && (comes || !kube.MissingNamespace(err)) || len(kube.ImmutableFields(err)) > 0 {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", m.ID(), err)
		}
	}
	return nil
}

func (r *Release) try(ctx context.Context, m Member) error {
	trial := r.writer()
	trial.DryRun = true
	_, err := trial.Apply(ctx, m.Ref, m.Fields, "")
	return err
}
