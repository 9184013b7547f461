package update

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// hookChange moves a hook's images with those of some workloads, since a migration must be of the version that it
// prepares for.
type hookChange struct {
	rewrite.Change
	// workloads are those whose images it shares.
	workloads []*intent
}

// hookChanges finds the hooks that have an image which is being replaced in a workload of their namespace.
func (r *Runner) hookChanges(h *head, intents []*intent) (changes []*hookChange) {
	for _, o := range h.rendering.Objects {
		hook := workload.ReadHook(o, r.Spelling)
		if hook == nil || hook.Locked || hook.Ignored {
			continue
		}
		change := &hookChange{Change: rewrite.Change{Object: o, ID: o.ID}}
		for _, c := range hook.Containers {
			if in, to := replacementOf(c, o, intents); in != nil {
				change.Edits = append(change.Edits, c.Edits(to)...)
				change.workloads = append(change.workloads, in)
				change.Updates = append(change.Updates, status.Update{Container: c.Name, From: c.Image, To: to.String()})
			}
		}
		if len(change.workloads) > 0 {
			changes = append(changes, change)
		}
	}
	return changes
}

func replacementOf(c workload.Container, hook *object.Object, intents []*intent) (*intent, image.Ref) {
	for _, in := range intents {
		i := slices.IndexFunc(in.Updates, func(u status.Update) bool { return u.Container != "" && u.From == c.Image })
		if i >= 0 && in.Err == nil && c.Unreadable == "" && in.Object.ID.Namespace == hook.ID.Namespace {
			return in, image.Split(in.Updates[i].To)
		}
	}
	return nil, image.Ref{}
}

// editWithHooks edits a workload and its hooks together, or neither. If either fails, it starts again without that
// workload.
func (r *Runner) editWithHooks(
	ctx context.Context, config rewrite.Config, h *head, draft *git.Draft, intents []*intent,
) (*git.Draft, error) {
	for {
		changes, hooks := changesOf(intents), r.hookChanges(h, intents)
		for _, hook := range hooks {
			changes = append(changes, &hook.Change)
		}
		edited, err := rewrite.Apply(ctx, config, draft, changes)
		if err != nil || !slices.ContainsFunc(hooks, (*hookChange).failed) {
			for _, hook := range hooks {
				hook.workloads[0].addFiles(hook.Files)
			}
			return edited, err
		}
		for _, hook := range hooks {
			hook.refuseWorkloads()
		}
		for _, in := range intents {
			in.Files = nil
		}
	}
}

func (c *hookChange) failed() bool {
	return c.Err != nil || slices.ContainsFunc(c.workloads, func(in *intent) bool { return in.Err != nil })
}

func (c *hookChange) refuseWorkloads() {
	for _, in := range c.workloads {
		if c.Err != nil && in.Err == nil {
			in.Err = fmt.Errorf("its hook %s/%s has the same image, and cannot be moved with it: %w",
				strings.ToLower(c.ID.Kind), c.ID.Name, c.Err)
		}
	}
}
