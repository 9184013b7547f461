package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// Flux's reasons for a HelmChart that fails.
const (
	chartReferenceReason = "InvalidChartReference"
	chartPullReason      = "ChartPullError"
	chartPackageReason   = "ChartPackageError"
	valuesFilesReason    = "ValuesFilesError"
	noSourceReason       = "NoSourceArtifact"
)

// builtChart is what is known of the artifact of a HelmChart.
type builtChart struct {
	name string
	// from is the revision of its source, and content is equal for equal files of a chart in git.
	from, content string
	packaged      bool
	valuesFiles   []string
	// edited is set if git has other files by now, under the same version.
	edited bool
}

func (b *builtChart) summary(version string) string {
	action := "pulled"
	if b.packaged {
		action = "packaged"
	}
	text := fmt.Sprintf("%s '%s' chart with version '%s'", action, b.name, version)
	if len(b.valuesFiles) > 0 {
		text += fmt.Sprint(" and merged values files ", b.valuesFiles)
	}
	if b.edited {
		text += "; " + editedChart
	}
	return text
}

const editedChart = "its files have changed since, which is not released until its version does, or with reconcileStrategy: Revision"

// Warning says that a chart in git has changes that its artifact lacks, or is "".
func (a *Artifact) Warning() string {
	if a.built == nil || !a.built.edited {
		return ""
	}
	return fmt.Sprintf("chart %s is as it was when it got version %s: %s", a.built.name, a.Revision, editedChart)
}

// ChartEdits returns the changes to a chart that a HelmChart asks for. The commit is its source's, or "" for a
// HelmRepository.
func ChartEdits(spec sourcev1.HelmChartSpec, generation int64, commit string) chart.Edits {
	const shown = 12
	var metadata []string
	if spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision && commit != "" {
		metadata = append(metadata, commit[:min(len(commit), shown)])
	}
	if len(spec.ValuesFiles) > 0 {
		metadata = append(metadata, strconv.FormatInt(generation, 10))
	}
	return chart.Edits{
		ValuesFiles: spec.ValuesFiles, IgnoreMissing: spec.IgnoreMissingValuesFiles, Metadata: strings.Join(metadata, "."),
	}
}

// chartFetcher is the fetcher of a HelmChart.
type chartFetcher struct {
	*helmChart
	sources *Sources
	source  *Source
}

func (f *chartFetcher) check() *toolkit.Failure {
	return checkVerification(chartVerification(f.Spec.Verify))
}

func (f *chartFetcher) fetch(ctx context.Context, previous *Artifact) (*Artifact, error) {
	switch {
	case !f.isFrozen():
		return f.makeVersion(ctx, cmp.Or(f.Spec.Version, "*"), previous)
	case previous != nil:
		return previous, nil
	}
	return f.restore(ctx, f.Status.Artifact.Revision)
}

// isFrozen reports whether the chart's version was chosen from a HelmRepository that is now suspended. That version
// must stay: a restart cannot get the same index again, and the one that it gets may have newer versions.
func (f *chartFetcher) isFrozen() bool {
	from, ready := f.sources.objects.get(f.sourceID()), apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition)
	chosen := f.Status.Artifact != nil && f.Status.ObservedGeneration == f.Generation &&
		ready != nil && ready.Reason != chartReferenceReason
	return chosen && from != nil && from.index != nil && from.suspended && !from.isOCIHelmRepository
}

func (f *chartFetcher) sourceID() object.ID {
	kind := object.GroupKind{Group: toolkit.SourceGroup, Kind: f.Spec.SourceRef.Kind}
	return object.ID{GroupKind: kind, Namespace: f.Namespace, Name: f.Spec.SourceRef.Name}
}

// restore asks a repository for the version that the status names. A chart in git must still have it.
func (f *chartFetcher) restore(ctx context.Context, revision string) (*Artifact, error) {
	wanted := revision
	version, _, _ := strings.Cut(revision, "+")
	if len(f.Spec.ValuesFiles) > 0 {
		// The generation has replaced the chart's own build metadata, so ask with a range, which ignores that.
		wanted = "=" + version
	}
	a, err := f.makeVersion(ctx, wanted, nil)
	if err != nil {
		return nil, err
	}
	// Suspending a HelmChart gives it a new generation, which may be in its version.
	if a.Revision != revision && (len(f.Spec.ValuesFiles) == 0 || !strings.HasPrefix(a.Revision, version+"+")) {
		return nil, fmt.Errorf("its source no longer has version %s: resume it, or suspend the HelmRelease instead", revision)
	}
	loaded, err := a.Chart()
	if a.Revision != revision {
		a.Revision, loaded.Version = revision, revision
	}
	a.loaded.Store(&loaded)
	return a, err
}

func (f *chartFetcher) makeVersion(ctx context.Context, version string, previous *Artifact) (*Artifact, error) {
	id := f.sourceID()
	inputs, err := f.sources.setInputs(f.source, []object.ID{id})
	if err != nil {
		return nil, err
	}
	from := f.sources.objects.get(id)
	if f.Spec.Verify != nil && from != nil && !from.isOCIHelmRepository {
		return nil, toolkit.Stall(sourcev1.VerificationError,
			errors.New("spec.verify needs a HelmRepository of type oci, so nothing is fetched"))
	}
	var input *Artifact
	if from == nil || !from.isOCIHelmRepository {
		input, err = inputs[0].ArtifactToStartFrom()
	}
	switch {
	case err != nil:
		return nil, toolkit.Fail(noSourceReason, err)
	case from != nil && from.index != nil:
		return f.pull(ctx, &indexFetcher{from.index, f.sources}, input, version, previous)
	}
	return f.build(ctx, input, previous)
}

// pull downloads a chart from a repository, unless the previous artifact has the chosen version. The index is nil for a
// registry.
func (f *chartFetcher) pull(
	ctx context.Context, repo *indexFetcher, index *Artifact, version string, previous *Artifact,
) (*Artifact, error) {
	signers, err := f.sources.verifierOf(ctx, &f.Head, chartVerification(f.Spec.Verify))
	if err != nil {
		return nil, err
	}
	chosen, err := repo.choose(ctx, index, f.Spec.Chart, version, signers)
	if err != nil {
		return nil, fmt.Errorf("chart %s %s: %w", f.Spec.Chart, version, err)
	}
	stamp := fmt.Sprintln(f.UID, f.Generation, repo.Spec.URL, chosen.version, chosen.identity)
	if previous != nil && previous.stamp == stamp {
		return previous, nil
	}

	archive, err := chosen.download(ctx)
	var draft *chart.Draft
	if err == nil {
		draft, err = chart.Unpack(archive)
	}
	if err != nil {
		return nil, fmt.Errorf("chart %s %s: %w", f.Spec.Chart, chosen.version, err)
	}
	a := &Artifact{Revision: chosen.version, stamp: stamp, verified: chosen.verified, built: &builtChart{name: draft.Name}}
	if index != nil {
		a.built.from = index.Revision
	}
	if len(f.Spec.ValuesFiles) > 0 {
		return f.pack(a, draft, "")
	}
	blob, err := f.sources.blobs.Copy(bytes.NewReader(archive))
	return f.finish(a, blob), err
}

// build packages a chart of a GitRepository or a Bucket. As in Flux, one that keeps its version keeps its artifact.
func (f *chartFetcher) build(ctx context.Context, input, previous *Artifact) (*Artifact, error) {
	files, err := input.files()
	if err != nil {
		return nil, err
	}
	a := &Artifact{stamp: fmt.Sprintln(f.UID, f.Generation)}
	a.built = &builtChart{from: input.Revision, content: f.contentOf(files)}
	continues := previous != nil && previous.stamp == a.stamp
	byRevision := f.Spec.ReconcileStrategy == sourcev1.ReconcileStrategyRevision
	if continues && (previous.built.from == input.Revision || !byRevision && previous.built.content == a.built.content) {
		return previous.withEdits(false), nil
	}

	draft, err := chart.Build(ctx, files, f.Spec.Chart, f.dependency)
	if err != nil {
		return nil, toolkit.Fail(chartPackageReason, fmt.Errorf("chart %s: %w", f.Spec.Chart, err))
	}
	a.built.name = draft.Name
	a, err = f.pack(a, draft, input.Head.Commit)
	if err == nil && continues && a.Revision == previous.Revision && draft.Name == previous.built.name {
		return previous.withEdits(true), nil
	}
	return a, err
}

// contentOf returns a digest of the chart and its values files. It leaves out dependencies outside the chart's
// directory.
func (f *chartFetcher) contentOf(files *artifact.Files) string {
	own := files.Under(chart.Within(f.Spec.Chart))
	for _, name := range append([]string{f.Spec.Chart}, f.Spec.ValuesFiles...) {
		own["../"+name] = files.Set()[chart.Within(name)]
	}
	return own.Digest()
}

// withEdits gives an artifact that says whether git has other files by now.
func (a *Artifact) withEdits(edited bool) *Artifact {
	if a.built.edited == edited {
		return a
	}
	built := *a.built
	built.edited = edited
	return &Artifact{
		Revision: a.Revision, Head: a.Head, identity: a.identity, stamp: a.stamp,
		files: a.files, archive: a.archive, built: &built,
	}
}

func (f *chartFetcher) pack(a *Artifact, draft *chart.Draft, commit string) (_ *Artifact, err error) {
	a.built.valuesFiles, err = draft.Adapt(ChartEdits(f.Spec, f.Generation, commit))
	if err != nil {
		return nil, toolkit.Fail(valuesFilesReason, err)
	}
	a.Revision, a.built.packaged = draft.Version, true
	blob, err := f.sources.blobs.Write(draft.Package)
	if err != nil {
		return nil, err
	}
	return f.finish(a, blob), nil
}

func (f *chartFetcher) finish(a *Artifact, archive *artifact.Blob) *Artifact {
	a.Head.Ref, a.identity = a.Revision, toolkit.Name(f.ID())
	a.setArchive(f.sources.blobs, archive)
	return a
}

// dependency downloads a chart's dependency. It logs in as the HelmRepository of the same namespace and URL does, if
// there is one.
func (f *chartFetcher) dependency(ctx context.Context, ref chart.Ref) ([]byte, error) {
	repo := &helmRepository{
		Head: toolkit.Head{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace}},
		Spec: sourcev1.HelmRepositorySpec{URL: ref.Repository},
	}
	if strings.HasPrefix(ref.Repository, sourcev1.OCIRepositoryPrefix) {
		repo.Spec.Type = sourcev1.HelmRepositoryTypeOCI
	}
	for id, other := range f.sources.objects.indexes.All() {
		same := id.Namespace == f.Namespace && strings.TrimRight(other.Spec.URL, "/") == strings.TrimRight(ref.Repository, "/")
		if same && (repo.Name == "" || other.Name < repo.Name) {
			repo = other
		}
	}
	chosen, err := (&indexFetcher{repo, f.sources}).choose(ctx, nil, ref.Name, ref.Version, nil)
	if err != nil {
		// Drop the error's type, so that the chart does not stall: no new index would have it tried again.
		return nil, errors.New(err.Error())
	}
	return chosen.download(ctx)
}
