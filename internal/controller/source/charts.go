package source

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// ChartTree gives the commit that is being synced, if a chart names the repo and the ref that are followed.
// Such a chart then obeys a pin, and is verified with the rest.
func (r *Repo) ChartTree(ctx context.Context, remote git.Remote, ref, commit string) (*chart.Tree, error) {
	if remote.Identity() != r.Remote.Identity() {
		return nil, nil
	}
	followed := cmp.Or(r.Ref.Branch, r.Ref.Tag)
	if r.Ref == (git.Ref{}) && ref != "HEAD" {
		var err error
		followed, err = r.headBranch(ctx)
		if err != nil {
			return nil, err
		}
	} else if r.Ref == (git.Ref{}) {
		followed = ref
	}
	if ref != followed {
		return nil, nil
	}
	return r.treeAt(commit)
}

func (r *Repo) treeAt(commit string) (*chart.Tree, error) {
	if commit == "" {
		return nil, helm.ErrNoCommit
	}
	mirror, err := r.cache.Home()
	return chart.TreeOf(mirror, commit), err
}

func (r *Repo) headBranch(ctx context.Context) (string, error) {
	if known := r.defaultBranch.Load(); known != nil {
		return *known, nil
	}
	mirror, err := r.cache.Home()
	if err != nil {
		return "", err
	}
	branch, err := mirror.DefaultBranch(ctx)
	if err == nil {
		r.defaultBranch.Store(&branch)
	}
	return branch, err
}

// previewTree lets what is diffed stand for the default branch too, since a change is mostly diffed before it is merged
// there.
func (r *Repo) previewTree(ctx context.Context, remote git.Remote, ref, commit string) (*chart.Tree, error) {
	if r.Remote != nil {
		if tree, err := r.ChartTree(ctx, remote, ref, commit); tree != nil || err != nil ||
			remote.Identity() != r.Remote.Identity() {
			return tree, err
		} else if branch, err := r.headBranch(ctx); branch != ref {
			return nil, err
		}
		return r.treeAt(commit)
	}
	dir, err := git.OpenWorkdir(r.Paths)
	if err == nil {
		err = dir.CheckOwner(ctx)
	}
	if err != nil || dir.Identity(ctx) != remote.Identity() || !slices.Contains(dir.Branches(ctx), ref) {
		return nil, err
	}
	return &chart.Tree{Open: func(context.Context) (git.Snapshot, func()) { return dir, func() {} }}, nil
}

// withReleases adds to a dry run the changes to what the charts of its HelmReleases render.
func (t *Session) withReleases(
	ctx context.Context, result *engine.Result, rendering *Rendering, observer status.Observer,
) status.Sync {
	s, report := t.source, result.Sync
	if s.Helm == nil {
		return report
	}
	preview := helm.Preview{
		Config: *s.Helm, Client: s.Client, Source: s.Config,
		Result: result, Secrets: rendering.Secrets, SecretPaths: t.SecretPaths,
	}
	preview.Charts.Home = func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error) {
		return s.Repo.previewTree(ctx, remote, ref, rendering.Revision.Commit)
	}
	observer.Begin("rendering charts")
	changes, problems := preview.Diff(ctx)
	for _, change := range changes {
		*report.Counts.Of(change.Action)++
	}
	report.Changes = append(report.Changes, changes...)
	return Conclude(withoutMoves(report), problems)
}

// withoutMoves takes back the deletion of each object that a chart brings, since that is taken over as it is.
func withoutMoves(report status.Sync) status.Sync {
	brought := map[string]bool{}
	for _, change := range report.Changes {
		brought[change.ID] = brought[change.ID] || change.Action == status.Created
	}
	before := len(report.Changes)
	report.Changes = slices.DeleteFunc(slices.Clone(report.Changes), func(change status.Change) bool {
		return change.Action == status.Deleted && brought[change.ID]
	})
	report.Counts.Deleted -= before - len(report.Changes)
	return report
}

// releaseHealth asks the controller, which knows of work that a HelmRelease's status does not show yet.
func (t *Session) releaseHealth(id object.ID, state kube.State) (object.Health, bool) {
	if t.Releases == nil || id.GroupKind != object.HelmRelease || state.Gone || state.Terminating {
		return object.Health{}, false
	}
	return t.Releases.Health(id, state.Generation)
}
