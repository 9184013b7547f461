package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// CommitConfig says where the status of each commit goes. With no Host, it goes nowhere.
type CommitConfig struct {
	Host      Host
	TokenFile string
	// API is by default where such a host serves it, on Server.
	API, Server string
	// Project is the repo's path there.
	Project string
}

func (c CommitConfig) api() string {
	return cmp.Or(strings.TrimSuffix(c.API, "/"), c.Host.API("https", c.Server))
}

// verdict is the status to show beside one commit.
type verdict struct {
	commit string
	// ref is the branch or tag that is followed, or HEAD for the default branch. It is empty for --git-commit.
	ref   string
	state State
	// words are only counts: a status may be seen by more people than the cluster.
	words string
}

// commits turns a daemon's status into commit statuses, and queues them for the git host.
type commits struct {
	sender *sender
	CommitConfig
	context string

	mu   sync.Mutex
	last verdict
	// held is that of the commit which waits for approval or a window, if one does.
	held  verdict
	queue []verdict
}

func commitContext(cluster string, source object.Owner) string {
	return path.Join("weir", cluster, source.Namespace, source.Name)
}

// judge gives the verdict on the synced commit.
// It leaves out what is no fault of the commit, such as a registry that is down.
func judge(s status.Source) verdict {
	// A pinned commit has no ref of its own.
	v := verdict{commit: s.Synced.Commit, ref: cmp.Or(s.Synced.Ref, s.Fetched.Ref), state: Pending}
	broken := s.Applied.Commit != v.commit &&
		slices.ContainsFunc(s.Problems, func(p object.Problem) bool {
			return p.Severity == object.Error && p.Where() != ""
		})
	switch {
	case s.Objects.Failed > 0 || broken:
		v.state = Failure
		v.words = fmt.Sprintf("Not all applied: %d of %d objects failed. See weir status.", s.Objects.Failed,
			s.Objects.Total)
		if s.Objects.Failed == 0 {
			v.words = "Not all applied: some files do not render. See weir status."
		}
	case s.Health.Failed > 0:
		v.state = Failure
		v.words = fmt.Sprintf("Applied, and %d of %d objects have failed. See weir status.", s.Health.Failed,
			s.Objects.Total)
	case s.Applied.Commit != v.commit:
		v.words = "Not all applied yet"
	case s.Health.Progressing > 0:
		v.words = "Applied, and not healthy yet"
	case s.Health.Unknown > 0: // that may never change, so it cannot stay pending
		v.state = Success
		v.words = fmt.Sprintf("Applied, and none has failed; the health of %d objects is unknown", s.Health.Unknown)
	default:
		v.state, v.words = Success, "Applied and healthy"
	}
	return v
}

func (c *commits) see(s status.Source) {
	if s.Synced.At.After(s.Now) {
		return // a pass ended while the status was read, so its counts may be of the commit before
	}
	next := judge(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seeHeld(s)
	// A commit that has had a verdict is not pending again each time that a pod restarts.
	noNews := next.commit == c.last.commit && (next.state == c.last.state || next.state == Pending)
	if next.commit == "" || next.commit == c.held.commit || noNews {
		return
	}
	if next.commit != c.last.commit && c.last.state == Pending {
		c.put(verdict{c.last.commit, c.last.ref, Overtaken, "Overtaken by " + s.Synced.Short() + " before it was healthy"})
	}
	c.put(next)
	c.last = next
}

var waitWords = map[status.Wait]string{
	status.ApprovalWait: "Waiting for approval",
	status.WindowWait:   "Waiting for a window",
	status.FreezeWait:   "Waiting for the end of a freeze",
}

// seeHeld shows a commit that is held back as pending. One that is let through gets its next verdict from its sync.
func (c *commits) seeHeld(s status.Source) {
	var next verdict
	for _, pending := range s.Pending {
		next = verdict{pending.Commit, cmp.Or(pending.Ref, s.Fetched.Ref), Pending, waitWords[pending.Awaits]}
	}
	if next == c.held {
		return
	}
	current := []string{next.commit, s.Synced.Commit, s.Fetched.Commit}
	if old := c.held; old.commit != "" && !slices.Contains(current, old.commit) {
		c.put(verdict{old.commit, old.ref, Overtaken, "Overtaken by " + s.Fetched.Short() + " while it waited"})
	}
	if next.commit != "" {
		c.put(next)
	}
	c.held = next
}

// put queues a verdict in place of any other on its commit. The caller holds mu.
func (c *commits) put(v verdict) {
	const most = 50
	c.queue = append(slices.DeleteFunc(c.queue, func(old verdict) bool { return old.commit == v.commit }), v)
	c.queue = c.queue[max(len(c.queue)-most, 0):]
	c.sender.news.Fire()
}

func (c *commits) send(ctx context.Context) (bool, error) {
	c.mu.Lock()
	queue := slices.Clone(c.queue)
	c.mu.Unlock()
	if len(queue) == 0 {
		return false, nil
	}
	err := c.publish(ctx, queue[0])
	// GitLab does not find a commit that a forced push has removed, and that one must not hold up the rest.
	answer, answered := errors.AsType[*answerError](err)
	if err == nil || isPermanent(err) || answered && answer.code == http.StatusNotFound && len(queue) > 1 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.queue = slices.DeleteFunc(c.queue, func(v verdict) bool { return v == queue[0] })
	}
	return true, err
}

func (c *commits) publish(ctx context.Context, v verdict) error {
	token, err := document.ReadLine(c.TokenFile)
	if err != nil {
		return err
	}
	project := Project{Host: c.Host, API: c.api(), Path: c.Project, Token: token}
	return c.sender.client.SetStatus(ctx, project, CommitStatus{
		Commit: v.commit, Ref: v.ref, Name: c.context, State: v.state, Description: v.words,
	})
}
