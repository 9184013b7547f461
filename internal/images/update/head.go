package update

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// head is a commit that a change is made on.
type head struct {
	rendering *app.Rendering
	desired   *engine.Desired
	render    rewrite.Render
	// path is set if a path that the app does not deploy was rendered, in place of the app.
	path string
}

func (r *Runner) open(ctx context.Context, commit string) (*head, error) {
	rendering, err := r.spec.RenderAside(ctx, status.Revision{Commit: commit}, r.session.Engine.Ledger().Head().Bases)
	if err != nil {
		return nil, err
	}
	resolver := engine.Resolver{
		DefaultNamespace: r.spec.DefaultNamespace,
		Client:           r.spec.Client,
		Ledger:           r.session.Engine.Ledger(),
		Definitions:      rendering.Objects,
	}
	desired := resolver.Resolve(ctx, workloadObjects(rendering))
	return &head{rendering: rendering, desired: desired, render: r.spec.UnitRenderer(rendering)}, context.Cause(ctx)
}

func workloadObjects(rendering *app.Rendering) []*object.Object {
	return slices.DeleteFunc(slices.Clone(rendering.Objects), func(o *object.Object) bool { return !o.Runs })
}

// explain adds the first render errors to the error that a workload was not found, since it may be in one of those
// files.
func (h *head) explain(err error) error {
	var faults []string
	for _, p := range h.rendering.Problems {
		if p.Severity == object.Error && len(faults) < object.Few {
			faults = append(faults, p.String())
		}
	}
	if len(faults) == 0 {
		return err
	}
	return errors.Join(err, fmt.Errorf("it may be in a file that does not render:\n%s", strings.Join(faults, "\n")))
}
