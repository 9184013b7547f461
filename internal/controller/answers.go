package controller

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// The questions for the methods of Target.
var (
	askSelect    = question[struct{}, struct{}]{"select", startPatience + statusTimeout}
	askStatus    = question[struct{}, status.Source]{"status", 3 * statusTimeout}
	askHistory   = question[status.HistoryQuery, status.History]{name: "history"}
	askChanges   = question[status.ChangesQuery, status.Changes]{name: "changes"}
	askDoctor    = question[struct{}, []status.Check]{name: "doctor"}
	askExplain   = question[object.Pattern, status.Explanation]{name: "explain"}
	askObjects   = question[objectRequest, status.ObjectPage]{name: "objects"}
	askTree      = question[*object.Pattern, status.Tree]{name: "tree"}
	askHolds     = question[[]object.Pattern, []status.Hold]{name: "holds"}
	askPrune     = question[[]status.Confirmation, status.Sync]{name: "prune"}
	askControl   = question[status.ControlChange, status.ControlResult]{name: "control"}
	askSync      = question[approvedSync, status.Sync]{name: "sync"}
	askPreview   = question[PreviewRequest, []status.Preview]{name: "preview"}
	askApprove   = question[ApprovalRequest, approvedSync]{name: "approve"}
	askWorkloads = question[update.Listing, []status.Workload]{name: "workloads"}
	askRelease   = question[update.Request, status.ImageUpdate]{name: "release"}
)

// The questions about all apps that match no method of Target.
var (
	askNamespaces    = question[struct{}, []string]{"namespaces", startPatience + statusTimeout}
	askShare         = question[struct{}, share]{name: "share"}
	askReleases      = question[string, ReleaseReport]{name: "releases"}
	askOwners        = question[object.Pattern, []owner]{name: "owners"}
	askSyncers       = question[status.ChangesQuery, []string]{name: "syncers"}
	askTrees         = question[object.Pattern, foundTrees]{name: "trees"}
	askWorkloadShare = question[update.Listing, workloadShare]{name: "workload-share"}
	askPruneShare    = question[[]status.Confirmation, pruneShare]{name: "prune-share"}
)

// serveReplicas registers the answer to each question that another replica may ask.
func (f *Fleet) serveReplicas() {
	askSelect.serveTarget(f, func(Target, context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	askStatus.serveTarget(f, func(t Target, ctx context.Context, _ struct{}) (status.Source, error) {
		return t.Status(ctx), nil
	})
	askDoctor.serveTarget(f, func(t Target, ctx context.Context, _ struct{}) ([]status.Check, error) {
		return t.Doctor(ctx), nil
	})
	askHistory.serveTarget(f, Target.History)
	askChanges.serveTarget(f, Target.Changes)
	askExplain.serveTarget(f, Target.Explain)
	askObjects.serveTarget(f, func(t Target, ctx context.Context, r objectRequest) (status.ObjectPage, error) {
		return t.Objects(ctx, r.query())
	})
	askTree.serveTarget(f, Target.Tree)
	askHolds.serveTarget(f, Target.Holds)
	askPrune.serveTarget(f, Target.Prune)
	askControl.serveTarget(f, Target.Control)
	askSync.serveStream(f, func(t Target, ctx context.Context, s approvedSync, observer status.Observer) (status.Sync, error) {
		return t.Sync(ctx, s.request(), observer)
	})
	askPreview.serveTarget(f, Target.Preview)
	askApprove.serveTarget(f, func(t Target, ctx context.Context, request ApprovalRequest) (approvedSync, error) {
		sync, err := t.Approve(ctx, request)
		return newApprovedSync(sync), err
	})
	askWorkloads.serveTarget(f, Target.Workloads)
	askRelease.serveStream(f, Target.Release)
	f.serveShares()
	f.serveSyncs()
}

func (f *Fleet) serveShares() {
	askNamespaces.serveFleet(f, func(f *Fleet, _ context.Context, _ struct{}) ([]string, error) { return f.Namespaces() })
	askShare.serveFleet(f, func(f *Fleet, ctx context.Context, _ struct{}) (share, error) {
		own, _ := f.share(ctx)
		return own, nil
	})
	askReleases.serveFleet(f, func(f *Fleet, _ context.Context, app string) (ReleaseReport, error) {
		return f.frontend.Releases(releasesOf(app)), nil
	})
	askOwners.serveApps(f, func(f *Fleet, ctx context.Context, pattern object.Pattern) ([]owner, error) {
		return f.owners(ctx, pattern), nil
	})
	askSyncers.serveApps(f, func(f *Fleet, _ context.Context, q status.ChangesQuery) ([]string, error) {
		return f.syncers(q), nil
	})
	askTrees.serveApps(f, func(f *Fleet, ctx context.Context, of object.Pattern) (foundTrees, error) {
		return f.findTrees(ctx, of), nil
	})
	askWorkloadShare.serveApps(f, (*Fleet).ownWorkloads)
	askPruneShare.serveApps(f, func(f *Fleet, ctx context.Context, confirmed []status.Confirmation) (pruneShare, error) {
		return f.pruneOwn(ctx, confirmed), nil
	})
}

// objectRequest is an ObjectQuery as it travels.
type objectRequest struct {
	Query    ObjectQuery
	Selector string
}

func newObjectRequest(q ObjectQuery) objectRequest {
	return objectRequest{q, cmp.Or(q.Selector, labels.Everything()).String()}
}

func (r objectRequest) query() ObjectQuery {
	r.Query.Selector, _ = labels.Parse(r.Selector) // It was printed from a valid one.
	return r.Query
}

// approvedSync is a SyncRequest as it travels, with the approval that no caller of the API can set.
type approvedSync struct {
	Request  SyncRequest
	Approval status.Permit
}

func newApprovedSync(request SyncRequest) approvedSync {
	return approvedSync{request, request.approval}
}

func (s approvedSync) request() SyncRequest {
	s.Request.approval = s.Approval
	return s.Request
}
