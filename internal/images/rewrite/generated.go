package rewrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// Updater changes a repo so that the generators of a directory print other manifests.
type Updater interface {
	Update(ctx context.Context, draft *git.Draft, dir string, changes []*Change) (*git.Draft, error)
}

// update tries the changes of one generated unit together, and if that fails, in halves. It returns the unit as it
// renders afterwards.
func (r *rewriter) update(ctx context.Context, before render.Result, changes []*Change) render.Result {
	of := changes[0].Object
	draft, err := r.Updater.Update(ctx, r.draft, of.Unit, changes)
	var after render.Result
	if err == nil {
		after = r.Render(ctx, draft, of)
		err = r.checkWorkloads(before, after, changes)
	}
	switch {
	case err == nil:
		for _, c := range changes {
			c.Files = draft.ChangedSince(r.draft)
		}
		r.draft = draft
		return after
	case len(changes) == 1 || ctx.Err() != nil:
		changes[0].Err = err
		return before
	}
	parts := halves(changes)
	between := r.update(ctx, before, parts[0])
	return r.update(ctx, between, parts[1])
}

// checkWorkloads looks only at images and policies.
// An updater may well change more, such as a version label or a generated name.
func (r *rewriter) checkWorkloads(before, after render.Result, changes []*Change) error {
	if err := whyNotRendered(after); err != nil {
		return err
	}
	if len(before.Objects) != len(after.Objects) {
		return errAddsOrRemoves
	}
	now := map[object.ID]*object.Object{}
	for _, o := range after.Objects {
		now[o.ID] = o
	}
	for _, old := range before.Objects {
		if was := workload.Read(old, r.Spelling); was != nil {
			if err := r.checkWorkload(old.ID, was, now[old.ID], changes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rewriter) checkWorkload(id object.ID, was *workload.Workload, now *object.Object, changes []*Change) error {
	var is *workload.Workload
	if now != nil {
		is = workload.Read(now, r.Spelling)
	}
	if is == nil {
		return fmt.Errorf("the update would remove %s", name(id))
	}
	want := was.Images()
	for _, c := range changes {
		if c.Object.ID != id {
			continue
		}
		for _, u := range c.Updates {
			if u.Container != "" {
				want[u.Container] = u.To
			} else if is.Value(u.Policy) != u.To {
				return fmt.Errorf("after the update, its policy %s is %q, and not %q", u.Policy, is.Value(u.Policy), u.To)
			}
		}
	}
	got := is.Images()
	for _, container := range slices.Sorted(maps.Keys(want)) {
		if got[container] != want[container] {
			return fmt.Errorf("after the update, container %s of %s has %s, and not %s", container, name(id),
				got[container], want[container])
		}
	}
	if !maps.Equal(want, got) {
		return errors.New("the update would add a container to " + name(id))
	}
	return nil
}
