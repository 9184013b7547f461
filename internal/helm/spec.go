package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// What weir writes on a HelmRelease, on its objects and on Helm's records. docs/state.md has their formats.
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
	// manager is not a source's, or the source would remove these marks as fields that git lacks.
	manager = "weir-helm"
)

// helmRelease is the custom resource, as it is in git or in the cluster.
type helmRelease struct {
	id          object.ID
	annotations map[string]string
	Spec        spec          `json:"spec"`
	Status      releaseStatus `json:"status"`
}

type spec struct {
	Chart            chartSpec      `json:"chart"`
	HelmVersion      string         `json:"helmVersion"`
	ReleaseName      string         `json:"releaseName"`
	TargetNamespace  string         `json:"targetNamespace"`
	Values           sdk.Values     `json:"values"`
	ValuesFrom       []valuesSource `json:"valuesFrom"`
	ValueFileSecrets []reference    `json:"valueFileSecrets"`
	Timeout          *seconds       `json:"timeout"`
	Wait             *bool          `json:"wait"`
	ForceUpgrade     bool           `json:"forceUpgrade"`
	ResetValues      *bool          `json:"resetValues"`
	MaxHistory       *int           `json:"maxHistory"`
	SkipCRDs         bool           `json:"skipCRDs"`
	SkipValidation   bool           `json:"disableOpenAPIValidation"`
	Rollback         struct {
		Enable       bool     `json:"enable"`
		Retry        bool     `json:"retry"`
		MaxRetries   *int64   `json:"maxRetries"`
		Timeout      *seconds `json:"timeout"`
		Wait         bool     `json:"wait"`
		DisableHooks bool     `json:"disableHooks"`
		Recreate     bool     `json:"recreate"`
	} `json:"rollback"`
	Test struct {
		Enable         bool     `json:"enable"`
		IgnoreFailures bool     `json:"ignoreFailures"`
		Timeout        *seconds `json:"timeout"`
	} `json:"test"`
}

type chartSpec struct {
	Git           string     `json:"git"`
	Ref           string     `json:"ref"`
	Path          string     `json:"path"`
	SecretRef     *reference `json:"secretRef"`
	SkipDepUpdate bool       `json:"skipDepUpdate"`
	Repository    string     `json:"repository"`
	Name          string     `json:"name"`
	Version       string     `json:"version"`
	PullSecret    *reference `json:"chartPullSecret"`
}

func (c chartSpec) inGit() bool { return c.Git != "" && c.Path != "" }

// reference is a Secret or a ConfigMap, or one key of it.
type reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
	Optional  bool   `json:"optional"`
}

type valuesSource struct {
	ConfigMap *reference `json:"configMapKeyRef"`
	Secret    *reference `json:"secretKeyRef"`
	External  *struct {
		URL      string `json:"url"`
		Optional bool   `json:"optional"`
	} `json:"externalSourceRef"`
	ChartFile *struct {
		Path     string `json:"path"`
		Optional bool   `json:"optional"`
	} `json:"chartFileRef"`
}

type seconds int64

// duration has a default for 0 too, since no wait is without a deadline.
func (s *seconds) duration() time.Duration {
	const standard, most = 300, 7 * 24 * 3600
	if s == nil || *s <= 0 {
		return standard * time.Second
	}
	return time.Duration(min(*s, most)) * time.Second
}

func or[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

func parse(id object.ID, data []byte) (*helmRelease, error) {
	hr := &helmRelease{id: id}
	var head struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	err := cmp.Or(json.Unmarshal(data, hr), json.Unmarshal(data, &head))
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has the wrong type", mismatch.Field)
	}
	hr.annotations = head.Metadata.Annotations
	return hr, err
}

func parseLive(live *kube.Live) (*helmRelease, error) {
	return parse(kube.HelmReleases.At(live.Namespace, live.Name).ID(), live.JSON)
}

// release is the one that the spec names.
func (hr *helmRelease) release() sdk.Name {
	name := sdk.Name{Namespace: cmp.Or(hr.Spec.TargetNamespace, hr.id.Namespace), Name: hr.Spec.ReleaseName}
	if name.Name == "" && name.Namespace == hr.id.Namespace {
		name.Name = hr.id.Namespace + "-" + hr.id.Name
	} else if name.Name == "" {
		name.Name = hr.id.Namespace + "-" + name.Namespace + "-" + hr.id.Name
	}
	return name
}

// recorded is the release that it last stood for, which differs while a new name has not been acted on.
func (hr *helmRelease) recorded() sdk.Name {
	namespace, name, _ := strings.Cut(hr.annotations[releaseAnnotation], "/")
	if recorded := (sdk.Name{Namespace: namespace, Name: name}); checkName(recorded) == nil {
		return recorded
	}
	return hr.release()
}

func checkName(name sdk.Name) error {
	if err := object.CheckName(name.Namespace); err != nil {
		return fmt.Errorf("targetNamespace %w", err)
	}
	if chartutil.ValidateReleaseName(name.Name) != nil {
		return &object.HintedError{
			Err: fmt.Errorf("%q cannot name a release, which takes at most 53 lower-case letters, digits, hyphens and dots", name.Name), Hint: "Set spec.releaseName.",
		}
	}
	return nil
}

// markOf stands for a HelmRelease in a label.
func markOf(id object.ID) string { return object.Owner{Namespace: id.Namespace, Name: id.Name}.Label() }

const convertHint = "Convert the release first, with helm-operator's helm.fluxcd.io/migrate annotation or with: helm 2to3 convert. Then set helmVersion: v3."

func (hr *helmRelease) check() error {
	if hr.Spec.HelmVersion != "" && hr.Spec.HelmVersion != "v3" {
		return &object.HintedError{
			Err:  fmt.Errorf("helmVersion is %s, and weir does not run Helm 2", hr.Spec.HelmVersion),
			Hint: convertHint,
		}
	}
	if value, set := hr.annotations[object.UpgradeCRDsAnnotation]; set && value != "true" && value != "false" {
		return fmt.Errorf(`%s must be "true" or "false", not %q`, object.UpgradeCRDsAnnotation, value)
	}
	_, err := hr.answer()
	return cmp.Or(err, checkName(hr.release()))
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

// answer is what a person has said of the uninstall.
type answer string

const (
	unasked      answer = ""
	confirmed    answer = "true"
	declined     answer = "false"
	withoutHooks answer = "without-hooks"
)

// answer fails on an invalid value, which was surely not meant to allow an uninstall.
func (hr *helmRelease) answer() (answer, error) {
	given := answer(hr.annotations[object.UninstallAnnotation])
	if !slices.Contains([]answer{unasked, confirmed, declined, withoutHooks}, given) {
		return unasked, fmt.Errorf(`%s must be "true", "false" or "without-hooks", not %q`, object.UninstallAnnotation,
			given)
	}
	return given, nil
}

func (s spec) options() sdk.Options {
	const history = 10
	return sdk.Options{
		Timeout: s.Timeout.duration(), Wait: or(s.Wait, s.Rollback.Enable || s.Test.Enable), Force: s.ForceUpgrade,
		ReuseValues: !or(s.ResetValues, true), Lenient: s.SkipValidation, MaxHistory: or(s.MaxHistory, history),
	}
}

func (s spec) rollbackOptions() sdk.Options {
	o := s.options()
	o.Timeout, o.Wait, o.DisableHooks = s.Rollback.Timeout.duration(), s.Rollback.Wait, s.Rollback.DisableHooks
	if o.MaxHistory > 0 {
		o.MaxHistory = max(o.MaxHistory, 3) // the failed revision must stay, to show that it is not to be tried again
	}
	return o
}

// retries reports whether an upgrade is tried again after so many rollbacks.
func (s spec) retries(rollbacks int64) bool {
	const standard = 5
	most := or(s.Rollback.MaxRetries, standard)
	return s.Rollback.Retry && (most == 0 || rollbacks <= most)
}
