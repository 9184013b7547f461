package update

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

// change is a commit that changed the spec of a workload.
type change struct {
	git.Step
	// before is nil if the commit added the workload.
	before, after *workload.Workload
	// messages are those of the commit and of what it merges, by commit.
	messages map[string]string
}

// lastChange finds the newest change up to a commit. One to its annotations alone, such as a lock, does not count.
func (p *imageHistory) lastChange(ctx context.Context, commit string) (change, error) {
	steps, err := p.mirror.Steps(ctx, commit, p.inputs, historyDepth)
	if err != nil {
		return change{}, err
	}
	after, err := p.manifest(ctx, commit)
	if err != nil {
		return change{}, err
	}
	if after == nil {
		return change{}, fmt.Errorf("it cannot be rendered from git at commit %.7s", commit)
	}
	for _, step := range steps {
		before, err := p.manifest(ctx, step.Parent)
		if err != nil {
			return change{}, err
		}
		if before == nil || !reflect.DeepEqual(before.Fields("").Map("spec"), after.Fields("").Map("spec")) {
			messages, err := p.mirror.Messages(ctx, step, p.inputs)
			return change{Step: step, before: p.workloadOf(before), after: p.workloadOf(after), messages: messages}, err
		}
		after = before
	}
	return change{}, ineligibleError("no commit of weir's has set its images")
}

// ownImages names the containers that the change gave new images, if it is a release of weir's own.
func (c change) ownImages(records []status.Record) (containers []string, err error) {
	foreign := ineligibleError(fmt.Sprintf("its last change, commit %.7s, is not a release of weir's", c.Commit))
	if c.before == nil || c.after == nil {
		return nil, foreign
	}
	for _, now := range c.after.Containers {
		was := c.before.Container(now.Name)
		switch {
		case was == nil:
			return nil, foreign
		case was.Image == now.Image:
			continue
		case slices.Contains(now.Rule.RolledBack, was.Ref) && !slices.Contains(was.Rule.RolledBack, was.Ref):
			return nil, ineligibleError(fmt.Sprintf("its last change, commit %.7s, is a rollback itself", c.Commit))
		case !c.isInMessage(now) && !c.isInHistory(records, now):
			return nil, foreign
		}
		containers = append(containers, now.Name)
	}
	if len(containers) == 0 {
		return nil, foreign
	}
	return containers, nil
}

// isInMessage reports whether a commit message has the line that weir writes for the container's new image. Only the
// version is compared, since the daemon that promoted it may not have known the registry.
func (c change) isInMessage(container workload.Container) bool {
	for _, message := range c.messages {
		for line := range strings.Lines(message) {
			update, found := status.ParseUpdate(line)
			if found && update.Container == container.Name && image.Split(update.To).Suffix() == container.Ref.Suffix() {
				return true
			}
		}
	}
	return false
}

// isInHistory finds a container's new image in this daemon's history, for a commit in Flux v1's words.
func (c change) isInHistory(records []status.Record, container workload.Container) bool {
	sets := func(w status.Updated) bool {
		return slices.ContainsFunc(w.Updates, func(u status.Update) bool {
			return u.Container == container.Name && u.To == container.Image
		})
	}
	return slices.ContainsFunc(records, func(r status.Record) bool {
		_, brought := c.messages[r.Revision.Commit]
		return brought && r.Release != nil && slices.ContainsFunc(r.Release.Workloads, sets)
	})
}
