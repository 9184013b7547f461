package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// manager is not a source's, so a source that has the install in git takes it over like any object.
const manager = "weir"

// Apply sends the manifests, and then deletes what an earlier install had besides, such as wider rights.
func Apply(ctx context.Context, client *kube.Client, o Options, earlier Earlier, tell func(status.Change)) error {
	text, err := o.Manifests()
	if err != nil {
		return err
	}
	if o.Namespaced && o.Helm { // such a daemon may not do this itself
		if crd, err := helm.EnsureDefinition(ctx, client, ""); err != nil {
			return &object.HintedError{
				Err: fmt.Errorf("cannot create the CRD of HelmRelease: %w", err), Hint: helmNeedsAdmin,
			}
		} else if crd != nil {
			tell(status.Change{ID: crd.String(), Action: status.Created})
		}
	}
	wanted := map[object.ID]bool{}
	for doc, bad := range document.All(text) {
		var fields object.Fields
		if bad == nil {
			fields, bad = doc.Values()
		}
		if bad != nil {
			return bad
		}
		kept := ""
		if fields.Text("kind") == object.Deployment.Kind {
			kept = earlier.keepResources(fields)
		}
		id, err := apply(ctx, client, o, fields, func(change status.Change) {
			if kept != "" {
				change.Detail = "keeps " + kept
			}
			tell(change)
		})
		wanted[id] = true
		if err != nil {
			return &object.HintedError{
				Err: fmt.Errorf("%s: %s", id,
					kube.Explain(err, object.SecretValues(fields), id.GroupKind == object.Secret)),
				Hint: o.hint(err),
			}
		}
	}
	parts, err := find(ctx, client, o.Owner, earlier.namespaces)
	return cmp.Or(err, remove(ctx, client, slices.DeleteFunc(parts, func(p part) bool { return wanted[p.ID()] }), tell))
}

const helmNeedsAdmin = "With --helm, a namespaced install takes a cluster admin."

func (o Options) hint(err error) string {
	const again = "What was applied before it stays. Run weir install again once that is put right."
	switch {
	case kube.MissingNamespace(err):
		return "A namespaced install does not make its namespaces: create them.\n" + again
	case apierrors.IsForbidden(err) && o.Namespaced && o.Helm:
		return helmNeedsAdmin + "\n" + again
	}
	return again
}

func apply(
	ctx context.Context, client *kube.Client, o Options, fields object.Fields, tell func(status.Change),
) (object.ID, error) {
	group, version := object.SplitAPIVersion(fields.Text("apiVersion"))
	id := object.ID{
		GroupKind: object.GroupKind{Group: group, Kind: fields.Text("kind")},
		Namespace: fields.Text("metadata", "namespace"),
		Name:      fields.Text("metadata", "name"),
	}
	resource, err := client.Resource(ctx, id.GroupKind, version)
	if err != nil {
		return id, err
	}
	ref := resource.At(id.Namespace, id.Name)
	before, err := client.Get(ctx, ref)
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return id, err
	case err == nil && (before.Labels[object.OwnerLabel] != "" || o.FluxV2) && id.GroupKind == object.Namespace:
		return id, nil
	case err == nil && before.Labels[object.OwnerLabel] != "":
		return id, errors.New("a weir source applies it from git, so change it there")
	case err == nil && !(part{ref, before}).belongsTo(o.Owner) && id.GroupKind != object.Namespace:
		return id, errors.New("it exists, and is not part of this install; choose another --name")
	}
	written, err := kube.Writer{Client: client, Manager: manager}.Apply(ctx, ref, fields, "")
	if err != nil {
		return id, err
	}
	if written.Created {
		tell(status.Change{ID: id.String(), Action: status.Created})
	} else if before != nil && !engine.SameContent(before, written.Live) {
		tell(status.Change{ID: id.String(), Action: status.Configured})
	}
	return id, nil
}
