package helmrelease

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// helmChartOf is the HelmChart that is made from spec.chart.
func helmChartOf(hr spec.FluxV2) object.ID {
	return object.ID{
		GroupKind: toolkit.HelmChart, Namespace: hr.Spec.Chart.GetNamespace(hr.Namespace), Name: hr.GetHelmChartName(),
	}
}

// HelmChartFor gives the HelmChart of a HelmRelease that has spec.chart, as helm-controller applies it.
func HelmChartFor(hr spec.FluxV2) *sourcev1.HelmChart {
	id, template := helmChartOf(hr), hr.Spec.Chart
	made := &sourcev1.HelmChart{
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name, Labels: map[string]string{}},
		Spec: sourcev1.HelmChartSpec{
			Chart: template.Spec.Chart, Version: template.Spec.Version, Interval: template.GetInterval(hr.Spec.Interval),
			SourceRef: sourcev1.LocalHelmChartSourceReference{
				Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name,
			},
			ReconcileStrategy: template.Spec.ReconcileStrategy,
			ValuesFiles:       template.Spec.ValuesFiles, IgnoreMissingValuesFiles: template.Spec.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Spec.Verify; verify != nil {
		made.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	if template.ObjectMeta != nil {
		maps.Copy(made.Labels, template.ObjectMeta.Labels)
		made.Annotations = template.ObjectMeta.Annotations
	}
	maps.Copy(made.Labels, hr.OriginLabels())
	return made
}

// isAsWanted compares two HelmCharts. It ignores what others may add: spec.suspend, and more labels and annotations.
func isAsWanted(live, wanted *sourcev1.HelmChart) bool {
	includes := func(all, some map[string]string) bool {
		return labels.SelectorFromValidatedSet(some).Matches(labels.Set(all))
	}
	given := live.Spec
	given.Suspend = false
	return equality.Semantic.DeepEqual(given, wanted.Spec) &&
		includes(live.Labels, wanted.Labels) && includes(live.Annotations, wanted.Annotations)
}

// keepHelmChart applies the HelmChart of spec.chart, and deletes one that the spec no longer asks for. It never recreates
// one, since its generation may be in the chart's version.
func (r *reconciliation) keepHelmChart(ctx context.Context, own *source.Source) error {
	if r.o.Spec.Chart == nil {
		return r.deleteHelmChart(ctx)
	}
	if r.hr.Status.HelmChart != nameOf(own.ID) {
		if err := r.deleteHelmChart(ctx); err != nil {
			return err
		}
	}
	wanted, live := HelmChartFor(r.hr), own.HelmChart()
	if live != nil && r.belongsToAnother(live) {
		r.rs.setWaiting(r.m, releaseIn(live.Labels))
		return toolkit.Fail("HelmChartSyncErr", &object.HintedError{
			Err:  fmt.Errorf("%s belongs to %s", toolkit.Name(own.ID), toolkit.Name(releaseIn(live.Labels))),
			Hint: "Rename one of them, so that their namespaces and names do not join to the same text.",
		})
	}
	r.hr.Status.HelmChart = nameOf(own.ID)
	if live != nil && isAsWanted(live, wanted) {
		return nil
	} else if r.rs.env.Preview {
		return pending{fmt.Errorf("%s is not as its spec.chart says", toolkit.Name(own.ID))}
	}

	if why := r.parent.Forbids(own.ID); why != "" {
		return r.suspended(why)
	}
	text, _ := json.Marshal(wanted) // It has only text.
	fields, _ := object.Decode(text)
	resource := r.rs.env.Resources[toolkit.HelmChart]
	fields["apiVersion"], fields["kind"] = resource.APIVersion(resource.Version), resource.Kind
	delete(fields, "status")
	if _, err := r.writer().Apply(ctx, resource.At(own.ID.Namespace, own.ID.Name), fields, ""); err != nil {
		return toolkit.Fail("HelmChartSyncErr", fmt.Errorf("cannot apply %s: %w", toolkit.Name(own.ID), err))
	}
	if live != nil && time.Since(cmp.Or(r.m.pendingSince, time.Now())) > time.Minute {
		return toolkit.Fail("HelmChartSyncErr",
			fmt.Errorf("%s has fields from another writer that spec.chart lacks", toolkit.Name(own.ID)))
	}
	return pending{fmt.Errorf("%s has just been applied", toolkit.Name(own.ID))}
}

// belongsToAnother reports whether a HelmChart is made for another HelmRelease that still asks for it.
func (r *reconciliation) belongsToAnother(live *sourcev1.HelmChart) bool {
	other, exists := r.rs.objects.Get(releaseIn(live.Labels))
	return exists && other.UID != r.o.UID && other.Spec.Chart != nil &&
		nameOf(helmChartOf(r.rs.typed(other))) == live.Namespace+"/"+live.Name
}

// deleteHelmChart deletes the HelmChart that the status names. Whoever may write the status could name any, so it is
// deleted only if it has the release's labels.
func (r *reconciliation) deleteHelmChart(ctx context.Context) error {
	namespace, name := r.hr.Status.GetHelmChart()
	ref := r.rs.env.Resources[toolkit.HelmChart].At(namespace, name)
	if name != "" && kube.IsSegment(namespace) && kube.IsSegment(name) && !r.rs.env.Preview {
		live, err := r.rs.env.Client.Get(ctx, ref)
		if err == nil && releaseIn(live.Labels) == r.m.id {
			live.ResourceVersion = "" // Its status may move on.
			err = r.writer().Delete(ctx, ref, live)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete %s: %w", toolkit.Name(ref.ID()), err)
		}
	}
	r.hr.Status.HelmChart = ""
	return nil
}
