package fluxapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/deploykey"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/server/access"
)

func (s *Server) identity(*http.Request) (reply, error) { return jsonReply(s.Key.Public()), nil }

func (s *Server) newIdentity(r *http.Request) (reply, error) {
	return reply{code: http.StatusNoContent}, s.regenerate(r.Context())
}

func (s *Server) regenerate(ctx context.Context) error {
	defer s.Daemon.RequestFetch()
	return s.Key.Regenerate(ctx)
}

// GitConfig is the repo, and the key that it is reached with.
type GitConfig struct {
	Remote struct {
		URL    string `json:"url"`
		Branch string `json:"branch"`
		Path   string `json:"path"`
	} `json:"remote"`
	PublicSSHKey deploykey.Public `json:"publicSSHKey"`
	Status       string           `json:"status"`
	Errors       string           `json:"errors"`
}

func (s *Server) gitConfig(r *http.Request) (reply, error) {
	regenerate, err := decode[bool](r)
	if err == nil && regenerate {
		_, err = s.Gate.Admit(r, access.Write)
		if err == nil {
			err = s.regenerate(r.Context())
		}
	}
	if err != nil {
		return reply{}, err
	}
	config := GitConfig{Status: "ready"}
	if err := s.reachGit(r.Context()); err != nil {
		config.Status, config.Errors = "unreachable", causes([]object.Problem{app.Problem(err)})
	}
	// A user's name over HTTP is often a token.
	config.Remote.URL = redact.URLs(s.Repo.SafeURL())
	config.Remote.Branch = cmp.Or(s.Repo.Branch, s.Source.Repo().Ref.String())
	config.Remote.Path = strings.Join(s.Repo.Paths, ",")
	config.PublicSSHKey = s.Key.Public()
	return jsonReply(config), nil
}

// reachGit tries again if the last fetch failed, since its cause may just have been put right.
// It does not wait for a slow server: a sync job will, and then gives the cause.
func (s *Server) reachGit(ctx context.Context) error {
	s.mu.Lock()
	_, failed := errors.AsType[*git.FetchError](s.fetchErr)
	fine := s.fetched && !failed
	s.mu.Unlock()
	if fine {
		return nil
	}
	verdict := make(chan error, 1)
	go func() {
		_, err := s.Source.Repo().Fetch(context.WithoutCancel(ctx))
		verdict <- err
	}()
	select {
	case err := <-verdict:
		return err
	case <-time.After(time.Second):
		return nil
	}
}
