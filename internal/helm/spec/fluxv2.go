package spec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// The labels that name an object's HelmRelease of Flux v2.
const (
	NameLabel      = "helm.toolkit.fluxcd.io/name"
	NamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)

// FluxV2 is a HelmRelease of helm.toolkit.fluxcd.io, with the feature gates of helm-controller that bear on its actions.
type FluxV2 struct {
	*helmv2.HelmRelease
	Helm3Defaults, AllowDNS bool
}

// Release returns the release's name, shortened as Flux shortens one that is too long for Helm.
func (f FluxV2) Release() sdk.Name {
	const longest, kept = 53, 40
	name := f.GetReleaseName()
	if len(name) > longest {
		name = fmt.Sprintf("%s-%.6x", name[:kept], sha256.Sum256([]byte(name)))
	}
	return sdk.Name{Namespace: f.GetReleaseNamespace(), Name: name}
}

// OriginLabels are on each object of the release, and on its CRDs.
func (f FluxV2) OriginLabels() map[string]string {
	return map[string]string{NameLabel: f.Name, NamespaceLabel: f.Namespace}
}

// ValuesFrom are merged in their order, with the spec's own values.
func (f FluxV2) ValuesFrom() []ValuesSource {
	sources := make([]ValuesSource, len(f.Spec.ValuesFrom))
	for i, from := range f.Spec.ValuesFrom {
		sources[i] = ValuesSource{
			Reference: Reference{Field: fmt.Sprintf("spec.valuesFrom[%d]", i), Name: from.Name, Key: from.GetValuesKey()},
			Optional:  from.Optional, TargetPath: from.TargetPath, Literal: from.Literal,
		}
		switch from.Kind {
		case object.ConfigMap.Kind:
			sources[i].Kind = FromConfigMap
		case object.Secret.Kind:
			sources[i].Kind = FromSecret
		default:
			sources[i].Invalid = fmt.Errorf("its kind must be ConfigMap or Secret, not %q", from.Kind)
		}
	}
	return sources
}

// Install is how the release is installed.
func (f FluxV2) Install() sdk.Options {
	given := f.GetInstall()
	o := f.options(given.Timeout, given.DisableWait, given.DisableWaitForJobs, given.DisableHooks)
	o.Lenient, o.OnlyOwn = given.DisableOpenAPIValidation, given.DisableTakeOwnership
	o.Rendering = f.rendering(given.DisableSchemaValidation)
	if !or(given.ServerSideApply, !f.Helm3Defaults) {
		o.Method = sdk.ByClient
	}
	return o
}

// Upgrade is how it is upgraded.
func (f FluxV2) Upgrade() sdk.Options {
	given := f.GetUpgrade()
	o := f.options(given.Timeout, given.DisableWait, given.DisableWaitForJobs, given.DisableHooks)
	o.Lenient, o.OnlyOwn = given.DisableOpenAPIValidation, given.DisableTakeOwnership
	o.Rendering = f.rendering(given.DisableSchemaValidation)
	o.Method, o.Force, o.CleanupOnFail = methods[given.ServerSideApply], given.Force, given.CleanupOnFail
	o.ReuseValues = given.PreserveValues
	return o
}

// Rollback is how a failed upgrade is undone.
func (f FluxV2) Rollback() sdk.Options {
	given := f.GetRollback()
	o := f.options(given.Timeout, given.DisableWait, given.DisableWaitForJobs, given.DisableHooks)
	o.Method, o.Force, o.CleanupOnFail = methods[given.ServerSideApply], given.Force, given.CleanupOnFail
	o.Lenient = f.GetUpgrade().DisableOpenAPIValidation
	return o
}

// Uninstall is how the release is removed.
func (f FluxV2) Uninstall() sdk.Options {
	given := f.GetUninstall()
	o := f.options(given.Timeout, given.DisableWait, true, given.DisableHooks)
	o.KeepHistory, o.Propagation = given.KeepHistory, given.GetDeletionPropagation()
	return o
}

// Tests are those that run if they are enabled.
func (f FluxV2) Tests() sdk.Tests {
	tests := sdk.Tests{Timeout: f.timeout(f.GetTest().Timeout)}
	for _, filter := range f.GetTest().GetFilters() {
		if filter.Exclude {
			tests.Except = append(tests.Except, filter.Name)
		} else {
			tests.Only = append(tests.Only, filter.Name)
		}
	}
	return tests
}

// WaitsAsHelm3 reports whether only the kinds that Helm 3 knows are waited for.
func (f FluxV2) WaitsAsHelm3() bool {
	return f.GetWaitStrategy() == helmv2.WaitStrategyLegacy || f.GetWaitStrategy() == "" && f.Helm3Defaults
}

// CRDs is the policy for the chart's crds directories.
func (f FluxV2) CRDs(action helmv2.ReleaseAction) helmv2.CRDsPolicy {
	if action != helmv2.ReleaseActionInstall {
		return cmp.Or(f.GetUpgrade().CRDs, helmv2.Create)
	}
	if install := f.GetInstall(); install.CRDs == "" && install.SkipCRDs {
		return helmv2.Skip
	}
	return cmp.Or(f.GetInstall().CRDs, helmv2.Create)
}

var methods = map[helmv2.ServerSideApplyMode]sdk.Method{
	helmv2.ServerSideApplyEnabled: sdk.ByServer, helmv2.ServerSideApplyDisabled: sdk.ByClient,
}

func (f FluxV2) options(timeout *metav1.Duration, noWait, noJobs, noHooks bool) sdk.Options {
	return sdk.Options{
		Timeout: f.timeout(timeout), Wait: !noWait, WaitForJobs: !noJobs, DisableHooks: noHooks, MaxHistory: f.GetMaxHistory(),
	}
}

func (f FluxV2) timeout(own *metav1.Duration) time.Duration {
	timeout := or(own, f.GetTimeout()).Duration
	if timeout <= 0 {
		return defaultTimeout
	}
	return timeout
}

func (f FluxV2) rendering(skipSchema bool) sdk.Rendering {
	after := &sdk.PostRender{Labels: map[string]string{}}
	for _, renderer := range f.Spec.PostRenderers {
		if k := renderer.Kustomize; k != nil {
			step := sdk.Kustomize{Patches: render.PatchesOf(k.Patches), Images: render.ImagesOf(k.Images)}
			after.Steps = append(after.Steps, step)
		}
	}
	if common := f.Spec.CommonMetadata; common != nil {
		maps.Copy(after.Labels, common.Labels)
		after.Annotations = common.Annotations
	}
	maps.Copy(after.Labels, f.OriginLabels())

	switch strategy := f.Spec.PostRenderStrategy; {
	case strategy == helmv2.PostRenderStrategySeparate:
		after.Hooks = sdk.HooksSeparate
	case strategy == helmv2.PostRenderStrategyNoHooks, strategy == "" && f.Helm3Defaults:
		after.Hooks = sdk.HooksUntouched
	}
	return sdk.Rendering{SkipSchema: skipSchema, AllowDNS: f.AllowDNS, After: after}
}

// TrackedVersion is the version that Flux gives a chart whose revision has a digest, as "1.2.3@sha256:…" does, so that a
// tag which is pushed again makes an upgrade. It also gives what Flux records as that digest.
func TrackedVersion(chartVersion, revision string) (version, digest string, err error) {
	const shown = 12
	parsed, err := semver.NewVersion(chartVersion)
	if err != nil {
		return "", "", fmt.Errorf("invalid chart version %s", chartVersion)
	}
	digest = revision
	tag, rest, _ := strings.Cut(revision, "@")
	if tagged, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
		if !tagged.Equal(parsed) {
			return "", "", fmt.Errorf("artifact revision %s does not match chart version %s", tag, chartVersion)
		}
		digest = rest
	}
	_, sum, _ := strings.Cut(digest, ":")
	tracked, err := parsed.SetMetadata(sum[:min(len(sum), shown)])
	if err != nil || len(sum) < shown {
		return "", "", fmt.Errorf("invalid artifact revision %s", revision)
	}
	return tracked.String(), digest, nil
}
