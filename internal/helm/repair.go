package helm

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// guard lets a repair be made while the app may write the object.
type guard struct{ worker *worker }

func (guard) Refresh(context.Context) error { return nil }
func (guard) Leads() bool                   { return true }

// Forbids has a refused repair tried again after the app's next pass. The end of a suspension brings one.
func (g guard) Forbids(id object.ID) string {
	why := g.worker.controller.host.Guard.Forbids(id)
	if why != "" {
		g.worker.locked(func() { g.worker.awaitsPass = true })
	}
	return why
}

// deployer lets the engine write as Helm would. Its methods are called from many goroutines, and change nothing here.
type deployer struct{ r *reconciliation }

func (d deployer) Mark(manifest object.Fields) { d.r.release.Mark(manifest) }
func (d deployer) Owns(live *kube.Live) bool   { return d.r.release.Owns(live) }
func (d deployer) ClientSide() bool            { return d.r.memory.deployed.clientSide }

// Adopt gives weir's marks to an object that Helm wrote without it, and ends the offer of one that is back in the chart.
func (d deployer) Adopt(ctx context.Context, ref kube.Ref, live *kube.Live) (*kube.Live, error) {
	marks := object.Fields{}
	d.Mark(marks)
	offered := !d.r.memory.noSpec && engine.WithdrawOffer(live, marks)
	if !offered && engine.Covers(live.Fields(), marks) {
		return live, nil
	}
	written, err := d.r.controller.writer().Merge(ctx, ref, marks, live.ResourceVersion)
	return written.Live, err
}

func (d deployer) Apply(
	ctx context.Context, ref kube.Ref, manifest object.Fields, live *kube.Live, dryRun bool,
) (kube.Written, error) {
	return d.r.release.Apply(ctx, sdk.Member{Ref: ref, Fields: manifest}, live, dryRun)
}

// Patch opens the release anew, since an sdk.Release is for one goroutine.
func (d deployer) Patch(ctx context.Context, ref kube.Ref, manifest object.Fields) (err error) {
	defer RecoverLibrary(&err)
	return d.r.open(ctx, d.r.release.Name).Patch(ctx, sdk.Member{Ref: ref, Fields: manifest})
}
