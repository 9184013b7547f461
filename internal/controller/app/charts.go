package app

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact"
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
func (s *Spec) ChartTree(ctx context.Context, remote git.Remote, ref, commit string) (*chart.Tree, error) {
	repo := s.Repo()
	if repo == nil || remote.Identity() != repo.Remote.Identity() {
		return nil, nil
	}
	followed := cmp.Or(repo.Ref.Branch, repo.Ref.Tag)
	if repo.Ref == (git.Ref{}) {
		if ref == "HEAD" {
			return chartTreeAt(repo, commit)
		}
		var err error
		followed, err = repo.DefaultBranch(ctx)
		if err != nil {
			return nil, err
		}
	}
	if ref != followed {
		return nil, nil
	}
	return chartTreeAt(repo, commit)
}

func chartTreeAt(repo *artifact.Repo, commit string) (*chart.Tree, error) {
	if commit == "" {
		return nil, helm.ErrNoCommit
	}
	mirror, err := repo.Mirror()
	return chart.TreeOf(mirror, commit), err
}

// Previews reports whether what is diffed stands for a ref of a repo. It does for the default branch too, since a change
// is mostly diffed before it is merged there.
func (s *Spec) Previews(ctx context.Context, remote git.Remote, ref string) (bool, error) {
	identity, err := s.Source.Identity(ctx)
	if err != nil || identity != remote.Identity() {
		return false, err
	}
	if dir, onDisk := s.Source.(*artifact.Dir); onDisk {
		return slices.Contains(dir.Workdir.Branches(ctx), ref), nil
	}
	repo := s.Repo()
	if repo == nil {
		return false, nil
	}
	if ref == cmp.Or(repo.Ref.Branch, repo.Ref.Tag) || repo.Ref == (git.Ref{}) && ref == "HEAD" {
		return true, nil
	}
	branch, err := repo.DefaultBranch(ctx)
	return branch == ref, err
}

// previewTree gives nil unless what is diffed stands for the ref.
func (s *Spec) previewTree(ctx context.Context, remote git.Remote, ref, commit string) (*chart.Tree, error) {
	if previews, err := s.Previews(ctx, remote, ref); !previews || err != nil {
		return nil, err
	}
	if dir, onDisk := s.Source.(*artifact.Dir); onDisk {
		return &chart.Tree{Open: func(context.Context) (git.Snapshot, func()) { return dir.Workdir, func() {} }}, nil
	}
	return chartTreeAt(s.Repo(), commit)
}

// withReleases adds to a dry run the changes to what the charts of its HelmReleases render.
func (s *Session) withReleases(
	ctx context.Context, result *engine.Result, rendering *Rendering, observer status.Observer,
) status.Sync {
	spec, report := s.spec, result.Sync
	if spec.Helm == nil {
		return report
	}
	preview := helm.Preview{
		Config: *spec.Helm, Client: spec.Client, Source: spec.Config,
		Result: result, Secrets: rendering.Secrets, SecretPaths: s.SecretPaths,
	}
	preview.Charts.Home = func(ctx context.Context, remote git.Remote, ref string) (*chart.Tree, error) {
		return spec.previewTree(ctx, remote, ref, rendering.Revision.Commit)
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
func (s *Session) releaseHealth(id object.ID, state kube.State) (object.Health, bool) {
	if s.Releases == nil || id.GroupKind != object.HelmRelease || state.Gone || state.Terminating {
		return object.Health{}, false
	}
	return s.Releases.Health(id, state.Generation)
}
