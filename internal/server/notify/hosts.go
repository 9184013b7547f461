package notify

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

// Host is a kind of git server that shows a status beside a commit.
type Host string

// The hosts.
const (
	GitHub Host = "github"
	GitLab Host = "gitlab"
	Gitea  Host = "gitea"
)

// API is where a server of this kind has its API.
func (h Host) API(scheme, server string) string {
	site := scheme + "://" + server
	switch {
	case h == Gitea:
		return site + "/api/v1"
	case h == GitLab && server == "altssh.gitlab.com":
		return "https://gitlab.com/api/v4"
	case h == GitLab:
		return site + "/api/v4"
	case server == "github.com" || server == "ssh.github.com":
		return "https://api.github.com"
	case strings.HasPrefix(server, "api.") && strings.HasSuffix(server, ".ghe.com"):
		return site
	case strings.HasSuffix(server, ".ghe.com"): // GitHub Enterprise Cloud with data residency
		return "https://api." + server
	}
	return site + "/api/v3"
}

// Project is a repo on such a server, with a token that may set its statuses.
type Project struct {
	Host             Host
	API, Path, Token string
}

// State is how a commit has fared.
type State int

// The states.
const (
	Pending State = iota + 1
	Success
	Failure
	Overtaken
)

var (
	gitHubStates = map[State]string{Pending: "pending", Success: "success", Failure: "failure", Overtaken: "error"}
	gitLabStates = map[State]string{Pending: "running", Success: "success", Failure: "failed", Overtaken: "canceled"}
)

// CommitStatus is what a host shows beside a commit. It replaces an earlier one of the same name.
type CommitStatus struct {
	Commit string
	// Ref is the branch or tag whose pipeline it joins on GitLab: HEAD for the default branch, or empty for any.
	Ref               string
	Name, Description string
	State             State
}

// SetStatus shows a status beside a commit of a project.
func (c Client) SetStatus(ctx context.Context, project Project, status CommitStatus) error {
	header := http.Header{"Authorization": {"Bearer " + project.Token}}
	switch project.Host {
	case GitLab:
		return c.setGitLabStatus(ctx, project.API+"/projects/"+url.PathEscape(project.Path), header, status)
	case GitHub:
		header.Set("Accept", "application/vnd.github+json")
	case Gitea:
		header.Set("Authorization", "token "+project.Token)
	}
	repoURL := project.API + (&url.URL{Path: "/repos/" + project.Path}).EscapedPath()
	fields := map[string]string{"context": status.Name, "state": gitHubStates[status.State]}
	return c.postStatus(ctx, repoURL, header, status, fields)
}

func (c Client) postStatus(
	ctx context.Context, repoURL string, header http.Header, status CommitStatus, fields map[string]string,
) error {
	fields["description"] = status.Description
	body, _ := json.Marshal(fields) // it always encodes
	_, err := c.Post(ctx, repoURL+"/statuses/"+status.Commit, header, body)
	return err
}

func (c Client) setGitLabStatus(ctx context.Context, projectURL string, header http.Header, status CommitStatus) error {
	ref, err := c.gitLabRef(ctx, projectURL, header, status.Ref)
	if err != nil {
		return err
	}
	fields := map[string]string{"name": status.Name, "state": gitLabStates[status.State]}
	if ref != "" {
		fields["ref"] = ref
	}
	err = c.postStatus(ctx, projectURL, header, status, fields)
	if answer, ok := errors.AsType[*answerError](err); ok && strings.Contains(answer.body, "Cannot transition status") {
		return nil // GitLab has that state already, as after a restart
	}
	return err
}

// gitLabRef names the branch or tag whose pipeline a status joins. With none, GitLab would take any branch that has
// the commit, and refuse a commit that only a tag has.
func (c Client) gitLabRef(ctx context.Context, projectURL string, header http.Header, followed string) (string, error) {
	if followed != "HEAD" {
		return followed, nil
	}
	answer, err := c.request(ctx, http.MethodGet, projectURL, header, nil)
	if err != nil {
		return "", err
	}
	var project struct {
		DefaultBranch string `json:"default_branch"`
	}
	if err := json.Unmarshal(answer, &project); err != nil {
		return "", errors.New("its answer is not a project, so it may not be GitLab's API")
	}
	return project.DefaultBranch, nil
}
