package helmrelease

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// inputs are all that a release is made from.
type inputs struct {
	chart  chart.Chart
	values sdk.Values
	// artifact has the chart, and ociDigest is that of its revision, if it has one.
	artifact                *source.Artifact
	ociDigest, valuesDigest string
	// unapplied says why the cluster may have only part of a commit, or is nil.
	unapplied error
}

// referencesOf lists the ConfigMaps and Secrets that a HelmRelease names.
func referencesOf(o *helmRelease) (ids []object.ID) {
	for _, from := range o.Spec.ValuesFrom {
		ids = append(ids, object.ID{GroupKind: object.GroupKind{Kind: from.Kind}, Namespace: o.Namespace, Name: from.Name})
	}
	if o.Spec.KubeConfig != nil && o.Spec.KubeConfig.SecretRef != nil {
		ids = append(ids, object.ID{GroupKind: object.Secret, Namespace: o.Namespace, Name: o.Spec.KubeConfig.SecretRef.Name})
	}
	return ids
}

// gather gets the chart and the values. What is missing is no failure while the parent may be about to apply it.
func (r *reconciliation) gather(ctx context.Context) error {
	// This comes first, so that whatever the parent has applied by now is read afterwards.
	r.inputs.unapplied = r.checkParent()
	if r.inputs.unapplied == nil && !r.m.pendingSince.IsZero() {
		r.rs.env.References.Forget(referencesOf(r.o)...)
	}
	err := r.getChart(ctx)
	if err == nil {
		err = r.getValues(ctx)
	}
	if err != nil && isPending(r.inputs.unapplied) {
		return r.inputs.unapplied
	}
	return err
}

// checkParent holds Helm back while only part of a commit is applied, so that the commit makes one upgrade.
func (r *reconciliation) checkParent() error {
	ids := append(referencesOf(r.o), r.m.id)
	for _, d := range r.checks.dependencies {
		ids = append(ids, d.ID)
	}
	named, _ := NamedSource(r.rs.settings, &r.o.Head, r.o.Spec)
	r.rs.setWaiting(r.m, r.parent.ID) // Before the check, so that no change is missed.
	if r.parent.Building() {
		return pending{fmt.Errorf("%s has yet to build its newest revision", toolkit.Name(r.parent.ID))}
	}

	id, stuck := r.parent.Unapplied(append(ids, named))
	why := fmt.Errorf("%s has not applied its change to %s", toolkit.Name(r.parent.ID), toolkit.Name(id))
	switch {
	case id.Name != "" && !stuck:
		return pending{why}
	// The same commit may have changed the chart, which must not meet the old values.
	case id.Name != "" && named.GroupKind == toolkit.GitRepository:
		return toolkit.Fail(meta.DependencyNotReadyReason, why)
	case r.parent.FailsToBuild(named):
		return toolkit.Fail(meta.DependencyNotReadyReason,
			fmt.Errorf("%s fails to build, and may have other values for it", toolkit.Name(r.parent.ID)))
	}
	r.rs.setWaiting(r.m)
	return nil
}

// NamedSource is that of spec.chartRef, or the one that spec.chart is in.
func NamedSource(settings toolkit.Settings, h *toolkit.Head, s helmv2.HelmReleaseSpec) (object.ID, *toolkit.Failure) {
	switch {
	case s.ChartRef != nil && s.Chart == nil:
		return settings.SourceOf(h, s.ChartRef.Kind, s.ChartRef.Namespace, s.ChartRef.Name)
	case s.Chart != nil && s.ChartRef == nil:
		ref := s.Chart.Spec.SourceRef
		return settings.SourceOf(h, ref.Kind, ref.Namespace, ref.Name)
	}
	return object.ID{}, toolkit.Stall(invalidSpecReason, errors.New("it needs one of spec.chart and spec.chartRef"))
}

// chartSource is the source whose artifact is the chart.
func (rs *Releases) chartSource(o *helmRelease) (object.ID, *toolkit.Failure) {
	id, failure := NamedSource(rs.settings, &o.Head, o.Spec)
	if failure == nil && o.Spec.Chart != nil {
		id = helmChartOf(rs.typed(o))
	}
	return id, failure
}

func (r *reconciliation) getChart(ctx context.Context) (err error) {
	id, failure := r.rs.chartSource(r.o)
	if failure != nil {
		return failure
	}
	own := r.m.source.Load()
	if own == nil || own.ID != id {
		own = r.rs.sources.Open(id)
		r.m.useSource(own)
	}
	if err := r.keepHelmChart(ctx, own); err != nil {
		return err
	}

	if own.Settling() || r.parent.Expects(id) {
		return pending{fmt.Errorf("%s is being fetched", toolkit.Name(id))}
	}
	r.inputs.artifact, err = own.Artifact()
	if errors.Is(err, source.ErrSettling) {
		return pending{err}
	}
	if err := cmp.Or(err, own.Outdated()); err != nil {
		return toolkit.Fail("SourceNotReady", r.withCause(own, err))
	}
	if warning := r.inputs.artifact.Warning(); warning != "" {
		r.view.warnings = append(r.view.warnings, warning)
	}
	return r.loadChart(id)
}

// withCause replaces an error with the source's own failure. A tenant's release is not shown that of a source in
// another namespace.
func (r *reconciliation) withCause(own *source.Source, err error) error {
	if cause := own.Failure(); cause != nil && (own.ID.Namespace == r.o.Namespace || r.view.Lent) {
		return fmt.Errorf("%s is not ready: %s", toolkit.Name(own.ID), cause.Error())
	}
	return err
}

func (r *reconciliation) loadChart(from object.ID) (err error) {
	in := &r.inputs
	in.chart, err = in.artifact.Chart()
	if err != nil {
		return toolkit.Fail(meta.ArtifactFailedReason, fmt.Errorf("cannot load the chart of %s: %w", toolkit.Name(from), err))
	}
	if from.GroupKind == toolkit.HelmChart || !strings.Contains(in.artifact.Revision, ":") {
		return nil
	}
	version, digest, err := spec.TrackedVersion(in.chart.Version, in.artifact.Revision)
	if err != nil {
		return toolkit.Fail("ChartMutateError", err)
	}
	in.ociDigest = digest
	if !r.rs.settings.Gate("DisableChartDigestTracking", false) {
		in.chart.Version = version
	}
	return nil
}

func (r *reconciliation) getValues(ctx context.Context) error {
	values, secrets, err := helm.FluxValues(r.hr, func(id object.ID) (*helm.ValuesObject, error) { return r.findValues(ctx, id) })
	r.secrets = append(r.secrets, secrets...)
	if err != nil {
		return toolkit.Fail("ValuesError", err)
	}
	r.inputs.values, r.inputs.valuesDigest = values, helm.FluxDigest(values)
	return nil
}

// findValues returns nil for an object that does not exist. It fails if the parent has the object in git, since Helm
// would otherwise go ahead with the chart's defaults.
func (r *reconciliation) findValues(ctx context.Context, id object.ID) (*helm.ValuesObject, error) {
	found, err := r.readValues(ctx, id)
	switch {
	case !apierrors.IsNotFound(err):
		return found, err
	case r.parent.Manifest(id) != nil:
		r.rs.setWaiting(r.m, r.parent.ID)
		return nil, fmt.Errorf("%s does not exist, although %s has it", id, toolkit.Name(r.parent.ID))
	}
	return nil, nil
}

func (r *reconciliation) readValues(ctx context.Context, id object.ID) (*helm.ValuesObject, error) {
	references := r.rs.env.References
	if id.GroupKind == object.Secret {
		data, err := references.Secret(ctx, &r.o.Head, id.Name)
		return &helm.ValuesObject{Data: data}, err
	}
	configMap, err := toolkit.Read[core.ConfigMap](ctx, references, &r.o.Head, kube.ConfigMaps, id.Name)
	found := &helm.ValuesObject{Data: map[string][]byte{}}
	for key, value := range configMap.Data {
		found.Data[key] = []byte(value)
	}
	maker, errAsk := r.rs.apps.Ask(ctx, configMap.Labels, kustomization.Question{Objects: []object.ID{id}})
	found.Hidden = errAsk != nil || mayHaveDecrypted(maker, id)
	return found, err
}

// secretsIn gives the secret values that an app has put in an object. They are not known if it may have put any there,
// and has no build that could tell.
func secretsIn(app kustomization.Facts, id object.ID) (secrets redact.Secrets, known bool) {
	manifest := app.Manifest(id)
	return helm.SecretsOf(manifest), manifest != nil || !app.UsesSecrets()
}

// mayHaveDecrypted reports whether an app has put a secret value in an object, or may have.
func mayHaveDecrypted(app kustomization.Facts, id object.ID) bool {
	secrets, known := secretsIn(app, id)
	return !known || len(secrets) > 0
}

// inlineSecrets are the secret values that an app has put in a HelmRelease. If those are not known, they are all of the
// release's values but the shortest, whose masks would make every message unreadable.
func inlineSecrets(app kustomization.Facts, o *helmRelease) redact.Secrets {
	const shortest = 6
	secrets, known := secretsIn(app, o.ID())
	if known {
		return secrets
	}
	object.Fields(helmv2.HelmRelease{Spec: o.Spec}.GetValues()).EditLeaves(func(_ object.Path, value any) any {
		if text := fmt.Sprint(value); len(text) >= shortest {
			secrets = append(secrets, text)
		}
		return value
	})
	return secrets
}

// renderingDigests returns the digests that Flux keeps of the post-renderers and the common metadata.
func (r *reconciliation) renderingDigests() (postRenderers, commonMetadata string) {
	if given := r.o.Spec.PostRenderers; given != nil {
		postRenderers = jsonDigest(given)
	}
	if given := r.o.Spec.CommonMetadata; given != nil {
		commonMetadata = jsonDigest(given)
	}
	return postRenderers, commonMetadata
}

func jsonDigest[T any](value T) string {
	text, _ := json.Marshal(value) // It was JSON before.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(append(text, '\n')))
}

// inputsDigest covers the inputs that Flux compares to decide on an upgrade.
func (r *reconciliation) inputsDigest() string {
	postRenderers, commonMetadata := r.renderingDigests()
	all := fmt.Appendln(nil, r.inputs.chart.Name, r.inputs.chart.Version, r.inputs.valuesDigest, postRenderers, commonMetadata)
	return fmt.Sprintf("%.12x", sha256.Sum256(all))
}
