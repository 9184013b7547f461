package ssa

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// accountFields maps each of a pod's two fields for its account to the other.
var accountFields = map[string]string{"serviceAccountName": "serviceAccount", "serviceAccount": "serviceAccountName"}

// ClaimAccount comes before an apply whose manifest names no account for its pods. If the writer applied one of the two
// fields alone, it takes the server's copy too, which would otherwise bring the account back.
func ClaimAccount(
	ctx context.Context, w kube.Writer, ref kube.Ref, live *kube.Live, manifest object.Fields,
) (*kube.Live, error) {
	pod := object.PodSpec(manifest)
	if w.DryRun || !ref.BuiltIn() || pod == nil || pod["serviceAccountName"] != nil {
		return live, nil
	}
	owned := live.Owned(func(kube.Entry) bool { return true })
	return w.TakeFields(ctx, ref, live, func(entry kube.Entry) *fieldpath.Set {
		if entry.Manager != w.Manager {
			return nil
		}
		copies := fieldpath.NewSet()
		for path := range kube.FieldsOf(entry).All() {
			last := path[len(path)-1].FieldName
			if last == nil || accountFields[*last] == "" {
				continue
			}
			other := below(path[:len(path)-1], fieldpath.PathElement{FieldName: new(accountFields[*last])})
			if !owned.Has(other) {
				copies.Insert(other)
			}
		}
		return copies
	})
}

// StaysHeadless gives the error that the server leaves out when "clusterIP: None" leaves a manifest. It takes a Service
// with no clusterIP to mean the one that it has. Ours picks the managers whose fields the manifest replaces.
func StaysHeadless(ref kube.Ref, live *kube.Live, manifest object.Fields, ours func(kube.Entry) bool) error {
	if ref.GroupKind != object.Service {
		return nil
	}
	spec := manifest.Map("spec")
	wantsAddress := spec.Text("clusterIP") == "" && spec["clusterIPs"] == nil && spec.Text("type") != "ExternalName"
	others := live.Owned(func(entry kube.Entry) bool { return !ours(entry) })
	if live.Fields().Text("spec", "clusterIP") != "None" || !wantsAddress ||
		others.Has(fieldpath.MakePathOrDie("spec", "clusterIP")) {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Kind: ref.Kind}, ref.Name, field.ErrorList{
		field.Forbidden(field.NewPath("spec", "clusterIP"),
			"the Service is headless and git's is not, but the field is immutable"),
	})
}
