package install

import (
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

// manager is the field manager of an install. It is not a source's, so
// a source that has the install in git takes it over like any object.
const manager = "weir"

// Apply sends the manifests, and then deletes what an earlier install had besides, such as wider rights.
func Apply(ctx context.Context, client *kube.Client, o Options, earlier Earlier, report func(status.Change)) error {
	objects, err := o.objects()
	if err != nil {
		return err
	}
	if o.Namespaced && o.Helm { // Such a daemon may not create the CRD itself.
		crd, err := helm.EnsureDefinition(ctx, client, "")
		if err != nil {
			return &object.HintedError{Err: fmt.Errorf("cannot create the CRD of HelmRelease: %w", err), Hint: helmNeedsAdmin}
		}
		if crd != nil {
			report(status.Change{ID: crd.String(), Action: status.Created})
		}
	}
	wanted := map[object.ID]bool{}
	for _, fields := range objects {
		detail := ""
		if fields.Text("kind") == object.Deployment.Kind {
			if kept := earlier.keepResources(fields); kept != "" {
				detail = "keeps " + kept
			}
		}
		id, action, err := apply(ctx, client, o, fields)
		if err != nil {
			reason := kube.Explain(err, object.SecretValues(fields), id.GroupKind == object.Secret)
			return &object.HintedError{Err: fmt.Errorf("%s: %s", id, reason), Hint: o.hint(err)}
		}
		wanted[id] = true
		if action.Changes() {
			report(status.Change{ID: id.String(), Action: action, Detail: detail})
		}
	}
	parts, err := find(ctx, client, o.Owner, earlier.namespaces)
	if err != nil {
		return err
	}
	return remove(ctx, client, slices.DeleteFunc(parts, func(p part) bool { return wanted[p.ID()] }), report)
}

// objects parses the manifests.
func (o Options) objects() ([]object.Fields, error) {
	text, err := o.Manifests()
	if err != nil {
		return nil, err
	}
	var objects []object.Fields
	for doc, bad := range document.All(text) {
		if bad != nil {
			return nil, bad
		}
		fields, bad := doc.Values()
		if bad != nil {
			return nil, bad
		}
		objects = append(objects, fields)
	}
	return objects, nil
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

// apply writes one object, unless it exists and belongs to someone else.
func apply(ctx context.Context, client *kube.Client, o Options, fields object.Fields) (object.ID, status.Action, error) {
	group, version := object.SplitAPIVersion(fields.Text("apiVersion"))
	id := object.ID{
		GroupKind: object.GroupKind{Group: group, Kind: fields.Text("kind")},
		Namespace: fields.Text("metadata", "namespace"),
		Name:      fields.Text("metadata", "name"),
	}
	resource, err := client.Resource(ctx, id.GroupKind, version)
	if err != nil {
		return id, status.Failed, err
	}
	ref := resource.At(id.Namespace, id.Name)
	before, err := client.Get(ctx, ref)
	if err != nil && !apierrors.IsNotFound(err) {
		return id, status.Failed, err
	}
	if err == nil {
		inGit, isNamespace := before.Labels[object.OwnerLabel] != "", id.GroupKind == object.Namespace
		switch {
		case isNamespace && (inGit || o.FluxV2):
			return id, status.Skipped, nil
		case inGit:
			return id, status.Failed, errors.New("a weir source applies it from git, so change it there")
		case !isNamespace && !(part{ref, before}).belongsTo(o.Owner):
			return id, status.Failed, errors.New("it exists, and is not part of this install; choose another --name")
		}
	}
	written, err := kube.Writer{Client: client, Manager: manager}.Apply(ctx, ref, fields, "")
	switch {
	case err != nil:
		return id, status.Failed, err
	case written.Created:
		return id, status.Created, nil
	case before != nil && !engine.SameContent(before, written.Live):
		return id, status.Configured, nil
	}
	return id, status.Unchanged, nil
}
