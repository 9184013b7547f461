package helm

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Draft is all that a release is made from, as far as files tell it with no cluster.
type Draft struct {
	Name    sdk.Name
	Chart   chart.Chart
	Values  sdk.Values
	Options sdk.Options
	// CRDLabels go on what is in the chart's crds directories, unless SkipCRDs leaves that out.
	SkipCRDs  bool
	CRDLabels map[string]string
	// Tests is nil if none runs.
	Tests *sdk.Tests
	// ByVersion is set if a change to the chart's files is released only with a new version.
	ByVersion bool

	Secrets redact.Secrets
	// Unknown says which of its values are left out, or have placeholders.
	Unknown []string
}

// Manifests finds an object among those that the files give. It gives nil for any other, which the cluster may still have.
type Manifests func(object.ID) *object.Object

// Digest is equal for drafts that render the same.
func (d *Draft) Digest() string {
	data, err := json.Marshal([]any{
		d.Name, d.Chart.Digest, d.Chart.Version, d.Values, d.Options.Rendering, d.Options.DisableHooks,
		d.SkipCRDs, d.CRDLabels, d.Tests,
	})
	if err != nil {
		return rand.Text() // What cannot be compared is never the same.
	}
	return object.Digest(data)
}

// DraftV2 reads a HelmRelease of Flux v2, less its chart.
func DraftV2(hr spec.FluxV2, manifests Manifests) (*Draft, error) {
	d := &Draft{Name: hr.Release(), Options: hr.Install(), CRDLabels: hr.OriginLabels()}
	d.SkipCRDs = hr.CRDs(helmv2.ReleaseActionInstall) == helmv2.Skip
	d.Options.Rendering.AllowDNS = false // A DNS query could leak a value.
	if template := hr.Spec.Chart; template != nil {
		d.ByVersion = template.Spec.SourceRef.Kind != "HelmRepository" && template.Spec.ReconcileStrategy != "Revision"
	}
	if hr.GetTest().Enable {
		d.Tests = new(hr.Tests())
	}
	var err error
	d.Values, d.Secrets, err = FluxValues(hr, func(id object.ID) (*ValuesObject, error) {
		return d.valuesObject(id, manifests(id), hr.ValuesFrom()), nil
	})
	return d, err
}

// valuesObject stands in for what cannot be known: with a placeholder for one value, and with nothing for a file of them.
func (d *Draft) valuesObject(id object.ID, manifest *object.Object, sources []spec.ValuesSource) *ValuesObject {
	found := &ValuesObject{Data: map[string][]byte{}}
	why := "only the cluster has it"
	if manifest != nil {
		found.Data, found.Hidden = manifest.Data(), len(manifest.SecretPaths) > 0
		why = "they are encrypted, or come from the cluster"
	}
	for _, source := range sources {
		if source.Name != id.Name || (source.Kind == spec.FromSecret) != (id.GroupKind == object.Secret) {
			continue
		}
		text := string(found.Data[source.Key])
		switch {
		case manifest != nil && !object.HasPlaceholder(text):
			continue
		case source.TargetPath == "" && (manifest == nil || object.IsPlaceholder(text)):
			found.Data[source.Key] = nil
		case manifest == nil && !source.Optional:
			found.Data[source.Key] = []byte(object.Placeholder(id.String() + source.Key))
		}
		d.noteUnknown(fmt.Sprintf("the values of %s: %s", id, why))
	}
	return found
}

func (d *Draft) noteUnknown(what string) {
	if !slices.Contains(d.Unknown, what) {
		d.Unknown = append(d.Unknown, what)
	}
}

// Offline reads HelmReleases of Flux v1 with no cluster. It uses none of their logins: a Secret of the repo would go to
// whichever host the same files name.
type Offline struct {
	Policy
	Charts    *chart.Cache
	Fetcher   *git.GuardedFetcher
	Manifests Manifests
	// Tree gives the files of a git repo.
	Tree func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error)
}

// Draft reads a HelmRelease with its chart and values. Even with an error, the draft has the secrets that were read.
func (o Offline) Draft(ctx context.Context, id object.ID, manifest *object.Object) (*Draft, error) {
	hr, err := parse(id, manifest.JSON)
	if err == nil {
		err = hr.check()
	}
	d := &Draft{Name: hr.Spec.Name, Options: hr.Spec.Deploy, SkipCRDs: hr.Spec.SkipCRDs}
	if err != nil {
		return d, err
	}
	if hr.Spec.Test.Enable {
		d.Tests = &hr.Spec.Test.Tests
	}

	hasLogin := hr.Spec.Chart.Login != nil
	hr.Spec.Chart.Login = nil
	g := &gatherer{Policy: o.Policy, hr: hr, charts: o.Charts.Store(), allows: func(object.ID) bool { return true }}
	g.hidden = func(id object.ID) bool { return o.Manifests(id) != nil && len(o.Manifests(id).SecretPaths) > 0 }
	g.find = func(_ context.Context, ref kube.Ref, key string) (object.Fields, error) {
		source := spec.ValuesSource{Kind: spec.FromConfigMap, Reference: spec.Reference{Name: ref.Name, Key: key}}
		if ref.GroupKind == object.Secret {
			source.Kind = spec.FromSecret
		}
		return fieldsWith(ref, d.valuesObject(ref.ID(), o.Manifests(ref.ID()), []spec.ValuesSource{source}).Data), nil
	}
	g.ref, err = g.chartRef(ctx)
	if err != nil {
		return d, err
	}
	g.chart, err = o.chart(ctx, g.ref)
	if err != nil {
		return d, OutOfReach(err, hasLogin)
	}
	if o.Fetcher.Offline && o.URLs && hr.Spec.Reads(spec.FromURL) {
		atURL := func(s spec.ValuesSource) bool { return s.Kind == spec.FromURL }
		hr.Spec.ValuesFrom = slices.DeleteFunc(hr.Spec.ValuesFrom, atURL)
		d.noteUnknown("the values at a URL: " + git.ErrOffline.Error())
	}
	err = g.compose(ctx)
	d.Chart, d.Values, d.Secrets = g.chart, g.values, g.secrets
	return d, OutOfReach(err, false)
}

// fieldsWith gives a ConfigMap or a Secret that has some data.
func fieldsWith(ref kube.Ref, data map[string][]byte) object.Fields {
	section := "binaryData"
	if ref.GroupKind == object.Secret {
		section = "data"
	}
	fields := object.Fields{}
	for key, value := range data {
		fields.Set(base64.StdEncoding.EncodeToString(value), section, key)
	}
	return fields
}

func (o Offline) chart(ctx context.Context, ref chart.Ref) (chart.Chart, error) {
	if ref.Git == "" {
		return o.Charts.Pull(ctx, ref)
	}
	remote, err := git.ParseRemote(ref.Git)
	if err == nil {
		err = git.Named(ref.GitRef).Check()
	}
	if err != nil {
		return chart.Chart{}, err
	}
	tree, err := o.Tree(ctx, remote, ref.GitRef)
	if err != nil {
		return chart.Chart{}, err
	}
	return o.Charts.Build(ctx, tree, ref)
}
