package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// What weir writes on a HelmRelease, on its objects and on Helm's records. docs/reference/state.md has their formats.
const (
	// finalizer keeps a HelmRelease until its release has been uninstalled.
	finalizer = "weir.dev/uninstall"
	// releaseAnnotation names the release that a HelmRelease last stood for.
	releaseAnnotation = "weir.dev/helm-release"
	sourceMark        = engine.HelmSourceMark

	ownerLabel    = "weir.dev/helmrelease"
	inputsLabel   = "weir.dev/helm-inputs"
	revisionLabel = "weir.dev/helm-revision"

	antecedentAnnotation = "helm.fluxcd.io/antecedent"
	// manager differs from the source's field manager, or the source would remove these marks as fields that git lacks.
	manager = "weir-helm"
)

// helmRelease is the custom resource, as it is in git or in the cluster.
type helmRelease struct {
	id          object.ID
	annotations map[string]string
	Spec        spec.Release
	Status      releaseStatus
}

// parse gives all that could be read, even with an error.
func parse(id object.ID, data []byte) (*helmRelease, error) {
	var rest struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Status releaseStatus `json:"status"`
	}
	release, errSpec := spec.FromFluxV1(id, data)
	err := cmp.Or(errSpec, json.Unmarshal(data, &rest))
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has the wrong type", mismatch.Field)
	}
	return &helmRelease{id: id, annotations: rest.Metadata.Annotations, Spec: release, Status: rest.Status}, err
}

func parseLive(live *kube.Live) (*helmRelease, error) {
	return parse(kube.HelmReleases.At(live.Namespace, live.Name).ID(), live.JSON)
}

// recorded returns the release that the HelmRelease last stood for. That differs from the spec's until a rename is
// done.
func (hr *helmRelease) recorded() sdk.Name {
	namespace, name, _ := strings.Cut(hr.annotations[releaseAnnotation], "/")
	if recorded := (sdk.Name{Namespace: namespace, Name: name}); CheckName(recorded) == nil {
		return recorded
	}
	return hr.Spec.Name
}

// CheckName refuses what cannot name a release.
func CheckName(name sdk.Name) error {
	if err := object.CheckName(name.Namespace); err != nil {
		return fmt.Errorf("targetNamespace %w", err)
	}
	if chartutil.ValidateReleaseName(name.Name) != nil {
		return &object.HintedError{
			Err: fmt.Errorf("%q cannot name a release, which takes at most 53 lower-case letters, digits, hyphens and dots",
				name.Name),
			Hint: "Set spec.releaseName.",
		}
	}
	return nil
}

// markOf returns the label value that stands for a HelmRelease.
func markOf(id object.ID) string { return object.Owner{Namespace: id.Namespace, Name: id.Name}.Label() }

func (hr *helmRelease) check() error {
	if hr.Spec.Unsupported != nil {
		return hr.Spec.Unsupported
	}
	if value, set := hr.annotations[object.UpgradeCRDsAnnotation]; set && value != "true" && value != "false" {
		return fmt.Errorf(`%s must be "true" or "false", not %q`, object.UpgradeCRDsAnnotation, value)
	}
	_, err := hr.answer()
	return cmp.Or(err, CheckName(hr.Spec.Name))
}

func (hr *helmRelease) upgradesCRDs() bool {
	return hr.annotations[object.UpgradeCRDsAnnotation] == "true"
}

func (hr *helmRelease) adopts() bool { return hr.annotations[object.AdoptAnnotation] == "true" }

// takeAnnotations makes some annotations what they are in another copy of the HelmRelease.
func (hr *helmRelease) takeAnnotations(from *helmRelease, keys ...string) {
	annotations := map[string]string{}
	maps.Copy(annotations, hr.annotations)
	for _, key := range keys {
		delete(annotations, key)
		if value, set := from.annotations[key]; set {
			annotations[key] = value
		}
	}
	hr.annotations = annotations
}

func (hr *helmRelease) answer() (Answer, error) { return AnswerIn(hr.annotations) }
