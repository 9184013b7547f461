package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
)

// Chart returns the chart that a HelmRelease's spec.chartRef names. The settings are helm-controller's.
func (c *Catalog) Chart(ctx context.Context, settings toolkit.Settings, id object.ID) (chart.Chart, error) {
	manifest := c.Find(id)
	switch {
	case id.GroupKind == toolkit.ExternalArtifact:
		found, err := c.externalChart(ctx, id)
		return tracked(settings, found, err)
	case manifest.Object == nil:
		return chart.Chart{}, onlyInCluster(id)
	case id.GroupKind == toolkit.OCIRepository:
		found, err := c.ociChart(ctx, manifest)
		return tracked(settings, found, withName(id, err))
	}
	given := toolkit.DecodeManifest[sourcev1.HelmChartSpec, sourcev1.HelmChartStatus](manifest).Spec
	return c.HelmChart(ctx, id.Namespace, given)
}

// tracked adds the digest of a chart's artifact to its version, as helm-controller does.
func tracked(settings toolkit.Settings, found chart.Chart, err error) (chart.Chart, error) {
	if err != nil || !strings.Contains(found.Revision, ":") {
		return found, err
	}
	version, _, err := spec.TrackedVersion(found.Version, found.Revision)
	if !settings.Gate("DisableChartDigestTracking", false) {
		found.Version = version
	}
	return found, err
}

// ociChart pulls the chart of an OCIRepository. A digest or an exact version is assumed never to change, and stays
// cached.
func (c *Catalog) ociChart(ctx context.Context, manifest toolkit.Manifest) (chart.Chart, error) {
	f, err := c.ociFetcher(manifest)
	if err != nil {
		return chart.Chart{}, err
	}
	ref := cmp.Or(f.Spec.Reference, &sourcev1.OCIRepositoryRef{})
	key, _ := json.Marshal(sourcev1.OCIRepositorySpec{ // It was read from JSON.
		URL: f.Spec.URL, Reference: ref, LayerSelector: f.Spec.LayerSelector, Ignore: f.Spec.Ignore, Insecure: f.Spec.Insecure,
	})
	fixed := ref.Digest != "" || chart.IsExact(cmp.Or(ref.SemVer, ref.Tag))
	return c.Charts.GetOrFetch(ctx, string(key), fixed, func() (chart.Chart, error) {
		a, err := c.pull(ctx, f)
		if err != nil {
			return chart.Chart{}, err
		}
		return c.chartOf(a)
	})
}

func (c *Catalog) externalChart(ctx context.Context, id object.ID) (chart.Chart, error) {
	files, err := c.Files(ctx, id)
	if err != nil {
		return chart.Chart{}, err
	}
	return once(c.Offline, fmt.Sprintf("chart %p", files), func() (chart.Chart, error) { return c.chartOf(files.artifact) })
}

func (c *Catalog) chartOf(a *Artifact) (chart.Chart, error) {
	if _, err := a.Chart(); err != nil { // It holds the archive to the daemon's limits.
		return chart.Chart{}, err
	}
	archive, _ := a.archive() // That has made it.
	data, err := archive.Bytes()
	if err != nil {
		return chart.Chart{}, err
	}
	found, err := c.Charts.Unpack(data)
	found.Revision = a.Revision
	return found, err
}

// HelmChart returns the chart that a HelmChart with some spec would have in a namespace.
func (c *Catalog) HelmChart(ctx context.Context, namespace string, given sourcev1.HelmChartSpec) (chart.Chart, error) {
	kind := object.GroupKind{Group: toolkit.SourceGroup, Kind: given.SourceRef.Kind}
	from := object.ID{GroupKind: kind, Namespace: namespace, Name: given.SourceRef.Name}
	if object.HasPlaceholder(given.Chart + given.Version) {
		return chart.Chart{}, object.MarkNotShown(errors.New("its chart's name or version is not known"))
	}
	failure := checkVerification(chartVerification(given.Verify))
	if failure != nil && failure.Reason != toolkit.UnsupportedReason {
		return chart.Chart{}, failure
	}
	// The version would have the HelmChart's generation and the commit, which only the cluster and the merge decide.
	edits := ChartEdits(given, 1, "")
	if from.GroupKind != toolkit.HelmRepository {
		files, err := c.Files(ctx, from)
		if err != nil {
			return chart.Chart{}, err
		}
		found, err := c.Charts.BuildEdited(ctx, files.Tree, given.Chart, edits)
		return found, helm.OutOfReach(err, false)
	}
	manifest := c.Find(from)
	if manifest.Object == nil {
		return chart.Chart{}, onlyInCluster(from)
	} else if err := unknownIn(manifest); err != nil {
		return chart.Chart{}, withName(from, err)
	}
	repo := toolkit.DecodeManifest[sourcev1.HelmRepositorySpec, sourcev1.HelmRepositoryStatus](manifest).Spec
	found, err := c.Charts.Pull(ctx, chart.Ref{Repository: repo.URL, Name: given.Chart, Version: cmp.Or(given.Version, "*")})
	if err != nil {
		hasLogin := repo.SecretRef != nil || repo.CertSecretRef != nil || Access{Provider: repo.Provider}.usesCloud()
		return found, helm.OutOfReach(err, hasLogin)
	}
	return c.Charts.Edit(ctx, found, edits)
}
