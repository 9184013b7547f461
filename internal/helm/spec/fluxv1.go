package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// ConvertHint says what to do about a release of Helm 2.
const ConvertHint = "Convert the release first, with helm-operator's helm.fluxcd.io/migrate annotation " +
	"or with: helm 2to3 convert. Then set helmVersion: v3."

// FromFluxV1 reads a HelmRelease of helm.fluxcd.io/v1, with helm-operator's defaults.
// If a field has the wrong type, it gives the error and all that could be read.
func FromFluxV1(id object.ID, manifest []byte) (Release, error) {
	var resource struct {
		Spec v1Spec `json:"spec"`
	}
	err := json.Unmarshal(manifest, &resource)
	s := resource.Spec
	release := Release{
		Name:       s.name(id),
		Chart:      s.Chart.chart(),
		ValuesFrom: s.valuesFrom(),
		Values:     s.Values,
		Deploy:     s.options(),
		SkipCRDs:   s.SkipCRDs,
		Rollback:   s.rollback(),
		Test:       Test{Enable: s.Test.Enable, IgnoreFailures: s.Test.IgnoreFailures},
	}
	release.Test.Timeout = s.Test.Timeout.duration()
	if s.HelmVersion != "" && s.HelmVersion != "v3" {
		release.Unsupported = &object.HintedError{
			Err: fmt.Errorf("helmVersion is %s, and weir does not run Helm 2", s.HelmVersion), Hint: ConvertHint,
		}
	}
	return release, err
}

type v1Spec struct {
	Chart            v1Chart       `json:"chart"`
	HelmVersion      string        `json:"helmVersion"`
	ReleaseName      string        `json:"releaseName"`
	TargetNamespace  string        `json:"targetNamespace"`
	Values           sdk.Values    `json:"values"`
	ValuesFrom       []v1Values    `json:"valuesFrom"`
	ValueFileSecrets []v1Reference `json:"valueFileSecrets"`
	Timeout          seconds       `json:"timeout"`
	Wait             *bool         `json:"wait"`
	ForceUpgrade     bool          `json:"forceUpgrade"`
	ResetValues      *bool         `json:"resetValues"`
	MaxHistory       *int          `json:"maxHistory"`
	SkipCRDs         bool          `json:"skipCRDs"`
	SkipValidation   bool          `json:"disableOpenAPIValidation"`
	Rollback         struct {
		Enable       bool    `json:"enable"`
		Retry        bool    `json:"retry"`
		MaxRetries   *int64  `json:"maxRetries"`
		Timeout      seconds `json:"timeout"`
		Wait         bool    `json:"wait"`
		DisableHooks bool    `json:"disableHooks"`
		Recreate     bool    `json:"recreate"`
	} `json:"rollback"`
	Test struct {
		Enable         bool    `json:"enable"`
		IgnoreFailures bool    `json:"ignoreFailures"`
		Timeout        seconds `json:"timeout"`
	} `json:"test"`
}

func (s v1Spec) name(id object.ID) sdk.Name {
	name := sdk.Name{Namespace: cmp.Or(s.TargetNamespace, id.Namespace), Name: s.ReleaseName}
	switch {
	case name.Name != "":
	case name.Namespace == id.Namespace:
		name.Name = id.Namespace + "-" + id.Name
	default:
		name.Name = id.Namespace + "-" + name.Namespace + "-" + id.Name
	}
	return name
}

func (s v1Spec) options() sdk.Options {
	const history = 10
	o := sdk.Options{
		Timeout:     s.Timeout.duration(),
		Wait:        or(s.Wait, s.Rollback.Enable || s.Test.Enable),
		Force:       s.ForceUpgrade,
		ReuseValues: !or(s.ResetValues, true),
		Lenient:     s.SkipValidation,
		MaxHistory:  or(s.MaxHistory, history),
	}
	if o.Force || o.Lenient {
		o.Method = sdk.ByClient
	}
	return o
}

func (s v1Spec) rollback() Rollback {
	const retries = 5
	r := Rollback{Enable: s.Rollback.Enable, Options: s.options(), RecreatePods: s.Rollback.Recreate}
	r.Options.Timeout, r.Options.Method, r.Options.Force = s.Rollback.Timeout.duration(), sdk.AsBefore, false
	r.Options.Wait, r.Options.DisableHooks = s.Rollback.Wait, s.Rollback.DisableHooks
	if r.Options.MaxHistory > 0 {
		// The failed revision must stay, to show that it is not to be tried again.
		r.Options.MaxHistory = max(r.Options.MaxHistory, 3)
	}
	if s.Rollback.Retry {
		r.Retries = cmp.Or(or(s.Rollback.MaxRetries, retries), math.MaxInt64) // Zero stands for no limit.
	}
	return r
}

func (s v1Spec) valuesFrom() []ValuesSource {
	var sources []ValuesSource
	for i, secret := range s.ValueFileSecrets {
		source := v1Values{Secret: &v1Reference{Name: secret.Name}}.source()
		source.Field = fmt.Sprintf("valueFileSecrets[%d]", i)
		sources = append(sources, source)
	}
	for i, values := range s.ValuesFrom {
		source := values.source()
		source.Field = fmt.Sprintf("valuesFrom[%d]", i)
		sources = append(sources, source)
	}
	return sources
}

type v1Chart struct {
	Git           string       `json:"git"`
	Ref           string       `json:"ref"`
	Path          string       `json:"path"`
	SecretRef     *v1Reference `json:"secretRef"`
	SkipDepUpdate bool         `json:"skipDepUpdate"`
	Repository    string       `json:"repository"`
	Name          string       `json:"name"`
	Version       string       `json:"version"`
	PullSecret    *v1Reference `json:"chartPullSecret"`
}

func (c v1Chart) chart() Chart {
	switch {
	case c.Git != "" && c.Path != "":
		login := c.SecretRef.login("chart.secretRef")
		return Chart{Git: c.Git, GitRef: c.Ref, Path: c.Path, SkipDependencies: c.SkipDepUpdate, Login: login}
	case c.Repository != "" && c.Name != "" && c.Version != "":
		login := c.PullSecret.login("chart.chartPullSecret")
		return Chart{Repository: c.Repository, Name: c.Name, Version: c.Version, Login: login}
	}
	return Chart{Invalid: errors.New("spec.chart needs git and path, or else repository, name and version")}
}

type v1Reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Key       string `json:"key"`
	Optional  bool   `json:"optional"`
}

func (r *v1Reference) login(field string) *Reference {
	if r == nil {
		return nil
	}
	return &Reference{Field: field, Namespace: r.Namespace, Name: r.Name}
}

func (r *v1Reference) source(kind ValuesKind) ValuesSource {
	key := Reference{Namespace: r.Namespace, Name: r.Name, Key: cmp.Or(r.Key, "values.yaml")}
	return ValuesSource{Kind: kind, Reference: key, Optional: r.Optional}
}

type v1Values struct {
	ConfigMap *v1Reference `json:"configMapKeyRef"`
	Secret    *v1Reference `json:"secretKeyRef"`
	External  *struct {
		URL      string `json:"url"`
		Optional bool   `json:"optional"`
	} `json:"externalSourceRef"`
	ChartFile *struct {
		Path     string `json:"path"`
		Optional bool   `json:"optional"`
	} `json:"chartFileRef"`
}

func (v v1Values) source() ValuesSource {
	switch {
	case v.ConfigMap != nil:
		return v.ConfigMap.source(FromConfigMap)
	case v.Secret != nil:
		return v.Secret.source(FromSecret)
	case v.External != nil:
		return ValuesSource{Kind: FromURL, Reference: Reference{Name: v.External.URL}, Optional: v.External.Optional}
	case v.ChartFile != nil:
		return ValuesSource{Kind: FromChartFile, Reference: Reference{Name: v.ChartFile.Path}, Optional: v.ChartFile.Optional}
	}
	return ValuesSource{
		Invalid: errors.New("it has none of configMapKeyRef, secretKeyRef, externalSourceRef and chartFileRef"),
	}
}

type seconds int64

// defaultTimeout stands in for a timeout of 0 too, since every wait must have a deadline.
const defaultTimeout = 5 * time.Minute

func (s seconds) duration() time.Duration {
	const most = 7 * 24 * 3600
	if s <= 0 {
		return defaultTimeout
	}
	return time.Duration(min(s, most)) * time.Second
}

func or[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}
