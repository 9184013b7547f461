package review

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
)

// Downloads is how many charts or sources are fetched at once.
const Downloads = 8

// ReadPaths is the Reader of a source that is one app, with its HelmReleases of Flux v1.
func (s *Session) ReadPaths(ctx context.Context, files artifact.Tree, isBase bool) (*Tree, error) {
	rendering, err := s.spec.RenderTree(ctx, files, isBase)
	if err != nil {
		return nil, err
	}
	root := &App{
		DefaultNamespace: s.spec.DefaultNamespace, Result: rendering.Result, Files: files.Files, Secrets: rendering.Secrets,
	}
	t := &Tree{Apps: []*App{root}, Assumed: func() []*object.Object { return nil }}
	t.Problems = root.Unfollowed(s.leftOut)
	if !s.Releases {
		return t, nil
	}

	manifests := map[object.ID]*object.Object{}
	for _, o := range root.Result.Objects {
		id := root.IDOf(o)
		if manifests[id] != nil {
			continue
		}
		manifests[id] = o
		if id.GroupKind == object.HelmRelease && object.Errors(o.Notes) == 0 {
			t.Apps = append(t.Apps, &App{Name: id.Kind + "/" + id.Namespace + "/" + id.Name, Definition: o, Parent: root})
		}
	}
	offline := helm.Offline{
		Policy: s.Helm.Policy, Charts: s.Charts, Fetcher: s.Fetcher, Tree: s.chartTrees(files.Files),
		Manifests: func(id object.ID) *object.Object { return manifests[id] },
	}
	var drafts errgroup.Group
	drafts.SetLimit(Downloads)
	for _, a := range t.Apps[1:] {
		drafts.Go(func() error {
			draft, err := offline.Draft(ctx, root.IDOf(a.Definition), a.Definition)
			s.SetDraft(ctx, a, draft, err)
			return nil
		})
	}
	return t, drafts.Wait()
}

// ChartLeftOut is what is not shown of a HelmRelease unless Config.Releases is set.
const ChartLeftOut = "the objects of its chart, since --helm is false"

// Unfollowed names the objects that lead to more than is rendered.
// LeftOut says what is left out for a kind, and gives no message if nothing is.
func (a *App) Unfollowed(leftOut func(object.GroupKind) (message, hint string)) (problems []object.Problem) {
	for _, o := range a.Result.Objects {
		if message, hint := leftOut(o.ID.GroupKind); message != "" {
			problems = append(problems, object.Problem{
				Severity: object.NotShown, App: a.Name, Origin: o.Origin, ID: a.IDOf(o).String(),
				Message: message, Hint: hint,
			})
		}
	}
	return problems
}

func (s *Session) leftOut(kind object.GroupKind) (message, hint string) {
	switch {
	case kind == object.HelmReleaseV2, kind == object.Kustomization:
		return "its objects, since it is of Flux v2", "Give --flux-v2, and the cluster's entry point."
	case kind == object.HelmRelease && !s.Releases:
		return ChartLeftOut, ""
	}
	return "", ""
}

// chartTrees finds the files of a chart in git, which may be the source's own.
func (s *Session) chartTrees(files git.Snapshot) func(context.Context, git.Remote, string) (*chart.Tree, error) {
	own := TreeOf(files)
	return func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error) {
		if follows, err := s.Follows(ctx, remote, ref); follows || err != nil {
			return own, err
		}
		mirror, commit, err := s.Fetcher.Fetch(ctx, remote, git.Named(ref))
		if err != nil {
			return nil, err
		}
		open := func(ctx context.Context) (git.Snapshot, func()) {
			snapshot := s.Fetcher.Snapshot(ctx, mirror, commit.ID)
			return snapshot, snapshot.Close
		}
		return s.trees.get(commit.ID, func() (*chart.Tree, error) { return &chart.Tree{Commit: commit.ID, Open: open}, nil })
	}
}

// TreeOf gives a chart's view of files that the caller keeps open.
func TreeOf(files git.Snapshot) *chart.Tree {
	return &chart.Tree{Open: func(context.Context) (git.Snapshot, func()) { return files, func() {} }}
}
