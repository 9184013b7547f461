package controller

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// remote is the Target that another replica has for an app, or with no name, for all.
type remote struct {
	fleet      *Fleet
	peer       *replica.Peer
	app        string
	isFollower bool
}

// leader reports false unless this replica is to pass requests to one.
func (f *Fleet) leader(app string) (remote, bool) {
	group := f.controller.replicas
	if group == nil || f.ownShare || group.Leader() == nil {
		return remote{}, false
	}
	return remote{fleet: f, peer: group.Leader(), app: app}, true
}

// followers are those that have a cluster, if this replica is to answer for them.
func (f *Fleet) followers() (followers []remote) {
	if f.controller.replicas == nil || f.ownShare {
		return nil
	}
	for _, follower := range f.controller.replicas.Followers() {
		if len(follower.Clusters) > 0 {
			followers = append(followers, remote{fleet: f, peer: follower.Peer, isFollower: true})
		}
	}
	return followers
}

func isOnFollower(r status.Resource) bool { return r.Replica != "" }

// replaceResources puts a follower's own account of its resources in the place of what their status says.
func replaceResources(all []status.Resource, follower string, theirs []status.Resource) {
	byName := map[string]status.Resource{}
	for _, r := range theirs {
		r.Replica = follower
		byName[r.Name] = r
	}
	for i, r := range all {
		if own, found := byName[r.Name]; found {
			all[i] = own
		}
	}
}

// followersApp is an app that a follower runs.
type followersApp struct {
	remote
	stopped member
}

// onFollower reports false unless a follower that answers has the app. The leader then has its stored state to go by.
func (f *Fleet) onFollower(r status.Resource) (Target, bool) {
	followers := f.followers()
	i := slices.IndexFunc(followers, func(follower remote) bool { return follower.peer.Name == r.Replica })
	if i < 0 {
		return nil, false
	}
	follower, stopped := followers[i], f.members([]status.Resource{r})
	follower.app = r.Name
	_, err := askSelect.ask(context.Background(), follower, struct{}{})
	if err != nil || len(stopped) == 0 {
		return nil, false
	}
	return followersApp{follower, stopped[0]}, true
}

// Status falls back on the stored state.
func (a followersApp) Status(ctx context.Context) status.Source {
	report, err := askStatus.ask(ctx, a.remote, struct{}{})
	if err != nil || len(report.Apps) == 0 {
		return a.stopped.Status(ctx)
	}
	report.Apps[0].Replica = a.peer.Name
	return report
}

// Sync is led from here, since it begins with the source, and waits for the apps above.
func (a followersApp) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	return a.stopped.Sync(ctx, request, observer)
}

func (r remote) Status(ctx context.Context) status.Source {
	report, err := askStatus.ask(ctx, r, struct{}{})
	if err != nil {
		c := r.fleet.controller
		report = c.emptyStatus(c.config.Name, status.Controls{})
		report.Apps, report.Sources = []status.Resource{}, []status.Resource{}
		report.Problems = []object.Problem{app.Problem(err)}
	}
	return report
}

func (r remote) Doctor(ctx context.Context) []status.Check {
	checks, err := askDoctor.ask(ctx, r, struct{}{})
	if err != nil {
		return []status.Check{{Name: "replicas", Verdict: status.Fail, Message: err.Error()}}
	}
	return checks
}

func (r remote) History(ctx context.Context, q status.HistoryQuery) (status.History, error) {
	return askHistory.ask(ctx, r, q)
}

func (r remote) Changes(ctx context.Context, q status.ChangesQuery) (status.Changes, error) {
	return askChanges.ask(ctx, r, q)
}

func (r remote) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	return askExplain.ask(ctx, r, pattern)
}

func (r remote) Objects(ctx context.Context, q ObjectQuery) (status.ObjectPage, error) {
	return askObjects.ask(ctx, r, newObjectRequest(q))
}

func (r remote) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	return askTree.ask(ctx, r, of)
}

func (r remote) Holds(ctx context.Context, only []object.Pattern) ([]status.Hold, error) {
	return askHolds.ask(ctx, r, only)
}

func (r remote) Prune(ctx context.Context, confirmed []status.Confirmation) (status.Sync, error) {
	return askPrune.ask(ctx, r, confirmed)
}

func (r remote) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	return askControl.ask(ctx, r, change)
}

// Sync tells in its report of a leader that is lost on the way, since an error may come only before any event.
func (r remote) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	begun := false
	report, err := askSync.stream(ctx, r, newApprovedSync(request), func(event status.Event) {
		begun = true
		observer(event)
	})
	if err != nil && begun {
		return status.Failure(object.Problem{
			Severity: object.Error, Message: err.Error(), Hint: "The next leader goes on from there. See: weir status",
		}), nil
	}
	return report, err
}

func (r remote) Preview(ctx context.Context, request PreviewRequest) ([]status.Preview, error) {
	return askPreview.ask(ctx, r, request)
}

func (r remote) Approve(ctx context.Context, request ApprovalRequest) (SyncRequest, error) {
	approved, err := askApprove.ask(ctx, r, request)
	return approved.request(), err
}

func (r remote) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	return askWorkloads.ask(ctx, r, listing)
}

func (r remote) Release(ctx context.Context, request update.Request, observer status.Observer) (status.ImageUpdate, error) {
	return askRelease.stream(ctx, r, request, observer)
}
