package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Host is a kind of git server that shows a status beside a commit.
type Host string

// The hosts.
const (
	GitHub Host = "github"
	GitLab Host = "gitlab"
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
	switch {
	case c.API != "":
		return strings.TrimSuffix(c.API, "/")
	case c.Host == GitLab && c.Server == "altssh.gitlab.com":
		return "https://gitlab.com/api/v4"
	case c.Host == GitLab:
		return "https://" + c.Server + "/api/v4"
	case c.Server == "github.com" || c.Server == "ssh.github.com":
		return "https://api.github.com"
	case strings.HasSuffix(c.Server, ".ghe.com"): // GitHub Enterprise Cloud with data residency
		return "https://api." + c.Server
	}
	return "https://" + c.Server + "/api/v3"
}

type state int

const (
	pending state = iota + 1
	succeeded
	failed
	overtaken
)

type verdict struct {
	commit string
	// ref is the branch or tag that is followed, or HEAD for the default branch. It is empty for --git-commit.
	ref   string
	state state
	// words are only counts: a status may be seen by more people than the cluster.
	words string
}

type commits struct {
	sender *sender
	CommitConfig
	context string

	mu    sync.Mutex
	last  verdict
	queue []verdict
}

func commitContext(cluster string, source object.Owner) string {
	return path.Join("weir", cluster, source.Namespace, source.Name)
}

// judge leaves out what is no fault of the commit, such as a registry that is down.
func judge(s status.Source) verdict {
	// A pinned commit has no ref of its own.
	v := verdict{commit: s.Synced.Commit, ref: cmp.Or(s.Synced.Ref, s.Fetched.Ref), state: pending}
	broken := s.Applied.Commit != v.commit &&
		slices.ContainsFunc(s.Problems, func(p object.Problem) bool {
			return p.Severity == object.Error && p.Where() != ""
		})
	switch {
	case s.Objects.Failed > 0 || broken:
		v.state = failed
		v.words = fmt.Sprintf("Not all applied: %d of %d objects failed. See weir status.", s.Objects.Failed,
			s.Objects.Total)
		if s.Objects.Failed == 0 {
			v.words = "Not all applied: some files do not render. See weir status."
		}
	case s.Health.Failed > 0:
		v.state = failed
		v.words = fmt.Sprintf("Applied, and %d of %d objects have failed. See weir status.", s.Health.Failed,
			s.Objects.Total)
	case s.Applied.Commit != v.commit:
		v.words = "Not all applied yet"
	case s.Health.Progressing > 0:
		v.words = "Applied, and not healthy yet"
	case s.Health.Unknown > 0: // that may never change, so it cannot stay pending
		v.state = succeeded
		v.words = fmt.Sprintf("Applied, and none has failed; the health of %d objects is unknown", s.Health.Unknown)
	default:
		v.state, v.words = succeeded, "Applied and healthy"
	}
	return v
}

func (c *commits) see(s status.Source) {
	const most = 50
	if s.Synced.At.After(s.Now) {
		return // a pass ended while the status was read, so its counts may be of the commit before
	}
	next := judge(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	// A commit that has had a verdict is not pending again each time that a pod restarts.
	if next.commit == "" || next.commit == c.last.commit && (next.state == c.last.state || next.state == pending) {
		return
	}
	if next.commit != c.last.commit && c.last.state == pending {
		c.put(verdict{c.last.commit, c.last.ref, overtaken, "Overtaken by " + s.Synced.Short() + " before it was healthy"})
	}
	c.put(next)
	c.last, c.queue = next, c.queue[max(len(c.queue)-most, 0):]
	c.sender.news.Fire()
}

func (c *commits) put(v verdict) {
	c.queue = append(slices.DeleteFunc(c.queue, func(old verdict) bool { return old.commit == v.commit }), v)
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
	header, fields := http.Header{"Authorization": {"Bearer " + token}}, map[string]string{"description": v.words}
	address := c.api()
	if c.Host == GitLab {
		fields["name"] = c.context
		fields["state"] = map[state]string{
			pending: "running", succeeded: "success", failed: "failed", overtaken: "canceled",
		}[v.state]
		address += "/projects/" + url.PathEscape(c.Project)
		ref, err := c.gitLabRef(ctx, address, header, v.ref)
		if err != nil {
			return err
		}
		if ref != "" {
			fields["ref"] = ref
		}
	} else {
		header.Set("Accept", "application/vnd.github+json")
		fields["context"] = c.context
		fields["state"] = map[state]string{
			pending: "pending", succeeded: "success", failed: "failure", overtaken: "error",
		}[v.state]
		address += (&url.URL{Path: "/repos/" + c.Project}).EscapedPath()
	}
	body, _ := json.Marshal(fields) // it always encodes
	err = c.sender.post(ctx, address+"/statuses/"+v.commit, header, body)
	if answer, ok := errors.AsType[*answerError](err); ok && strings.Contains(answer.body, "Cannot transition status") {
		return nil // GitLab has that state already, as after a restart
	}
	return err
}

// gitLabRef names the branch or tag whose pipeline a status joins. With none, GitLab would take any branch that has
// the commit, and refuse a commit that only a tag has.
func (c *commits) gitLabRef(ctx context.Context, projectURL string, header http.Header, followed string) (string, error) {
	if followed != "HEAD" {
		return followed, nil
	}
	answer, err := c.sender.request(ctx, http.MethodGet, projectURL, header, nil)
	if err != nil {
		return "", err
	}
	var project struct {
		DefaultBranch string `json:"default_branch"`
	}
	if json.Unmarshal(answer, &project) != nil {
		return "", errors.New("its answer is not a project, so it may not be GitLab's API")
	}
	return project.DefaultBranch, nil
}
