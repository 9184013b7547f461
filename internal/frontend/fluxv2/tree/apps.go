package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/helmrelease"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/render/sops"
	"github.com/weir-gitops/weir/internal/review"
)

// kustomization is the builder of a Kustomization.
func (w *walk) kustomization(ctx context.Context, f found) (string, func(*review.App)) {
	draft, err := kustomization.DraftOf(w.catalog.Settings.For(toolkit.KustomizeController), f.Manifest, w.find)
	var files *source.Files
	if err == nil {
		files, err = w.catalog.Files(ctx, draft.Source)
	}
	if draft.Spec.Decryption != nil {
		session := w.reader.session
		draft.Overlay.Decrypt = sops.Preview{Keys: session.Keys, Offline: session.Offline, SkipMAC: true}.Decrypt
		draft.Overlay.Keys = "preview"
	}
	in := render.Input{Snapshot: files, Paths: []string{draft.Path}, Vars: draft.Vars, Overlay: &draft.Overlay}

	return fmt.Sprintf("%p %s %v", files, in.Digest(), err), func(a *review.App) {
		a.Labels, a.Waits, a.Secrets = draft.Labels, draft.Spec.Wait, draft.Vars.Secrets()
		a.Cluster = clusterOf(f.ID.Namespace, draft.Spec.KubeConfig)
		a.Inherit()
		a.NoPrune = !draft.Spec.Prune
		a.Needs = append([]object.ID{draft.Source}, draft.DependsOn...)
		for _, from := range cmp.Or(draft.Spec.PostBuild, &kustomizev1.PostBuild{}).SubstituteFrom {
			if !from.Optional {
				a.Needs = append(a.Needs, f.sibling(from.Kind, from.Name))
			}
		}
		for _, id := range draft.DependsOn {
			a.DependsOn = append(a.DependsOn, toolkit.Name(id))
		}
		if err != nil {
			a.Fail(err)
			return
		}
		if _, _, err := git.Resolve(files, draft.Path); errors.Is(err, fs.ErrNotExist) {
			if a.Definition != nil || !w.isBase { // A cluster may be new.
				a.Fail(fmt.Errorf("%s has no directory %s", toolkit.Name(draft.Source), draft.Path))
			}
			return
		}
		w.reader.builds <- struct{}{}
		defer func() { <-w.reader.builds }()
		a.Files, a.Result = files, w.reader.renderers[f.ID].Render(ctx, in)
	}
}

// clusterOf names the cluster of a kubeconfig, which may be nil.
func clusterOf(namespace string, ref *meta.KubeConfigReference) string {
	switch {
	case ref != nil && ref.SecretRef != nil:
		return "Secret/" + namespace + "/" + ref.SecretRef.Name + "/" + ref.SecretRef.Key
	case ref != nil && ref.ConfigMapRef != nil:
		return "ConfigMap/" + namespace + "/" + ref.ConfigMapRef.Name
	}
	return ""
}

// release is the builder of a HelmRelease. It gets the chart and the values. The templates are rendered later, and only
// if they are needed.
func (w *walk) release(ctx context.Context, f found) (string, func(*review.App)) {
	settings := w.catalog.Settings.For(toolkit.HelmController)
	o := toolkit.DecodeManifest[helmv2.HelmReleaseSpec, helmv2.HelmReleaseStatus](f.Manifest)
	hr := spec.FluxV2{
		HelmRelease:   &helmv2.HelmRelease{ObjectMeta: o.ObjectMeta, Spec: o.Spec},
		Helm3Defaults: settings.Gate("UseHelm3Defaults", false),
	}
	draft, err := helm.DraftV2(hr, w.find)
	dependencies, failure := dependency.Read(settings, &o.Head, o.Spec.DependsOn)
	if refusal := cmp.Or(o.Refusal(), failure); refusal != nil {
		err = refusal
	}
	if err == nil {
		draft.Chart, err = w.chart(ctx, settings, &o.Head, hr)
	}

	return fmt.Sprint(draft.Digest(), draft.Unknown, err), func(a *review.App) {
		a.Cluster = clusterOf(f.ID.Namespace, o.Spec.KubeConfig)
		for _, on := range dependencies {
			a.DependsOn = append(a.DependsOn, toolkit.Name(on.ID))
			a.Needs = append(a.Needs, on.ID)
		}
		if id, failure := helmrelease.NamedSource(settings, &o.Head, o.Spec); failure == nil {
			a.Needs = append(a.Needs, id)
		}
		for _, from := range o.Spec.ValuesFrom {
			if !from.Optional {
				a.Needs = append(a.Needs, f.sibling(from.Kind, from.Name))
			}
		}
		w.reader.session.SetDraft(ctx, a, draft, err)
	}
}

func (w *walk) chart(
	ctx context.Context, settings toolkit.Settings, head *toolkit.Head, hr spec.FluxV2,
) (chart.Chart, error) {
	id, failure := helmrelease.NamedSource(settings, head, hr.Spec)
	if failure != nil {
		return chart.Chart{}, failure
	}
	if hr.Spec.ChartRef != nil {
		return w.catalog.Chart(ctx, settings, id)
	}
	made := helmrelease.HelmChartFor(hr)
	return w.catalog.HelmChart(ctx, made.Namespace, made.Spec)
}

// sibling is a ConfigMap or a Secret in the object's namespace.
func (f found) sibling(kind, name string) object.ID {
	return object.ID{GroupKind: object.GroupKind{Kind: kind}, Namespace: f.ID.Namespace, Name: name}
}
