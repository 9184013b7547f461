package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/render/sops"
	"github.com/weir-gitops/weir/internal/status"
)

// openPath renders a path that the app does not deploy. Its keys and its variables are another cluster's, so
// placeholders stand in for their values, and this cluster is asked nothing.
func (r *Runner) openPath(ctx context.Context, commit, path string) (*head, error) {
	mirror, err := r.spec.Repo().Mirror()
	if err != nil {
		return nil, err
	}
	snapshot := mirror.Snapshot(ctx, commit)
	defer snapshot.Close()
	if _, _, err := git.Resolve(snapshot, path); err != nil {
		return nil, fmt.Errorf("cannot read %s at commit %.7s: %w", path, commit, err)
	}

	options := r.spec.Renders.Options()
	options.Preview, options.Decrypt = &render.Preview{NoKeys: true}, sops.Preview{}.Decrypt
	renderer := r.spec.Renders.With(options).NewSideRenderer(render.Capabilities{Generate: true, Decrypt: true})
	in := render.Input{Vars: render.Vars{Unread: "the variables of " + path}}
	if r.Upstream != nil {
		in.Overlay = &render.Overlay{
			NoRemoteBases: r.Upstream.NoRemoteBases, Hooks: r.Upstream.Hooks, Substitute: true, Decrypt: options.Decrypt,
		}
	}
	renderPath := func(ctx context.Context, snap git.Snapshot, path string) render.Result {
		in.Snapshot, in.Paths = snap, []string{path}
		return renderer.Render(ctx, in)
	}

	draft, _ := r.spec.Draft(ctx, snapshot) // A unit that needs what stays hidden fails.
	rendering := &app.Rendering{Result: renderPath(ctx, draft, path), Revision: status.Revision{Commit: commit}}
	return &head{
		path: path, rendering: rendering, desired: engine.Resolver{}.Resolve(ctx, workloadObjects(rendering)),
		render: func(ctx context.Context, snap git.Snapshot, of *object.Object) render.Result {
			return renderPath(ctx, snap, of.Unit)
		},
	}, context.Cause(ctx)
}

// counterpart finds the workload that a source is promoted to.
func (r *Runner) counterpart(h *head, source *subject, to workload.Target) (*subject, error) {
	if h.path == "" {
		pattern, _ := object.ParsePattern(to.ID) // the target has been checked
		found, err := r.subjects(h.desired, []object.Pattern{pattern})
		if err != nil {
			return nil, h.explain(err)
		}
		if found[0].item.ID == source.item.ID {
			return nil, errors.New("cannot be promoted to itself")
		}
		return found[0], nil
	}

	var ids []object.ID
	for _, item := range h.desired.Items {
		ids = append(ids, item.ID)
	}
	id, err := pickCounterpart(ids, source.item.ID, to)
	if err != nil {
		return nil, h.explain(err)
	}
	item := h.desired.Get(id)
	found := &subject{workload.Read(item.Object, r.Spelling), item, foreignName(h.desired.Names.Of(id), id, h.path)}
	inSameUnit := func(own *engine.Item) bool { return own.Unit == item.Unit }
	switch {
	case found.Workload == nil:
		return nil, fmt.Errorf("%s runs no image", found.name)
	case slices.ContainsFunc(r.session.Latest().Desired.Items, inSameUnit):
		return nil, &object.HintedError{
			Err:  fmt.Errorf("this app itself deploys %s", item.Unit),
			Hint: "To promote within the app, give the ID of the target, and no path.",
		}
	}
	return found, nil
}

// pickCounterpart takes the ID that is given, or else the source's. Stages often differ in their namespaces, so
// failing that, it takes the only workload of that kind and name. A namespace that is given counts wherever git has one.
func pickCounterpart(ids []object.ID, source object.ID, to workload.Target) (object.ID, error) {
	text := cmp.Or(to.ID, source.Qualified())
	what := "the workloads in " + to.Path
	exact, _ := object.ParsePattern(text) // the target has been checked
	if slices.ContainsFunc(ids, exact.Matches) {
		return exact.Pick(ids, what)
	}
	if to.ID != "" {
		ids = slices.DeleteFunc(slices.Clone(ids), hasNamespace)
	}
	loose, _ := object.ParsePattern(withoutNamespace(text))
	if !slices.ContainsFunc(ids, loose.Matches) {
		return exact.Pick(nil, what)
	}
	return loose.Pick(ids, what)
}

// hasNamespace is false where only the cluster that deploys an object knows its namespace.
func hasNamespace(id object.ID) bool {
	return id.Namespace != "" && !object.HasPlaceholder(id.Namespace)
}

func withoutNamespace(id string) string {
	kind, _, _ := strings.Cut(id, "/")
	return id[strings.IndexByte(kind, ':')+1:]
}

func foreignName(name string, id object.ID, path string) string {
	if !hasNamespace(id) {
		name = withoutNamespace(name)
	}
	return workload.Target{Path: path, ID: name}.String()
}
