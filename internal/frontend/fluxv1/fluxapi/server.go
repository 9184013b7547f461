// Package fluxapi serves Flux v1's HTTP API, as the stock fluxctl needs it, and keeps its git notes.
package fluxapi

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/deploykey"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/signals"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/status"
)

// Prefix is where the API is served.
const Prefix = "/api/flux"

// Server answers for one daemon.
type Server struct {
	Daemon *controller.App
	Source *app.Spec
	// Committer signs the notes.
	Committer git.Person
	Log       *slog.Logger
	Flags     *fluxv1.Flags
	Repo      fluxv1.Repo
	Key       *deploykey.Ring
	Signals   *signals.Signals
	Gate      *access.Gate

	jobs jobs
	// noting is held while a note is written or read, since those calls must not overlap.
	noting sync.Mutex

	mu sync.Mutex
	// settled is the last commit that was applied whole, and fetchErr why the last fetch failed.
	settled  string
	fetchErr error
	fetched  bool
	// releases has the newest reports of weir's own commits.
	releases []status.ImageUpdate
}

// Observe records the daemon's fetches, passes and commits. It adds a note to each commit that did not come through
// this API.
func (s *Server) Observe(news controller.News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case news.Fetch != nil:
		s.fetchErr, s.fetched = news.Fetch.Err, true
	case news.Pass != nil && news.Pass.Result != nil && news.Pass.Settled:
		s.settled = news.Pass.Revision.Commit
	case news.Release != nil:
		s.releases = append([]status.ImageUpdate{*news.Release}, s.releases[:min(len(s.releases), keptJobs)]...)
		if len(news.Release.Stages) == 1 && news.Release.Job == "" {
			go s.writeNote(newJobID(), specOf(*news.Release), *news.Release)
		}
	}
}

// Handler serves all under Prefix.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	route := func(serve handler, routes ...string) {
		for _, route := range routes {
			method, path, _ := strings.Cut(route, " ")
			mux.Handle(method+" "+Prefix+path, serve)
		}
	}
	route(s.identity, "GET /v6/identity.pub") // the pod's probes ask for it
	route(s.needs(access.Read, s.services), "GET /v6/services", "GET /v11/services")
	route(s.needs(access.Read, s.images), "GET /v6/images", "GET /v10/images")
	route(s.needs(access.Read, s.job), "GET /v6/jobs")
	route(s.needs(access.Read, s.syncStatus), "GET /v6/sync")
	route(s.needs(access.Read, s.export), "GET /v6/export")
	route(s.needs(access.Read, s.version), "GET /v11/version")
	route(s.needs(access.Read, s.ping), "GET /v11/ping")
	route(s.needs(access.Read, s.gitConfig), "POST /v9/git-repo-config") // it asks for more if it is to replace the key
	route(s.needs(access.Write, s.newIdentity), "POST /v6/identity.pub")
	route(s.needs(access.Write, s.updateManifests), "POST /v9/update-manifests")
	route(s.needs(access.Write, s.updateImages), "POST /v6/update-images")
	route(s.needs(access.Write, s.updatePolicies), "PATCH /v6/policies")
	if s.Flags.Mode {
		route(s.notify, "POST /v11/notify")
	} else {
		route(s.needs(access.Write, s.notify), "POST /v11/notify")
	}
	mux.Handle("/", handler(unknown))
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *Server) needs(verb access.Verb, serve handler) handler {
	return func(r *http.Request) (reply, error) {
		admitted, err := s.Gate.Admit(r, verb)
		if err != nil {
			return reply{}, err
		}
		return serve(admitted)
	}
}

var retired = regexp.MustCompile(`^` + Prefix + `/v[1-5]/`)

func unknown(r *http.Request) (reply, error) {
	if retired.MatchString(r.URL.Path) {
		return reply{}, failure{http.StatusGone, "missing", errors.New("this version of the API is gone; use fluxctl 1.25")}
	}
	return reply{}, missing(fmt.Errorf("the API has no route %s %s", r.Method, r.URL.Path))
}

func (s *Server) version(*http.Request) (reply, error) { return jsonReply(s.Daemon.Version()), nil }

func (s *Server) ping(r *http.Request) (reply, error) {
	if _, err := s.Source.Client.Version(r.Context()); err != nil {
		return reply{}, serverError(err)
	}
	return reply{code: http.StatusNoContent}, nil
}

func (s *Server) notify(r *http.Request) (reply, error) {
	change, err := decode[struct {
		Kind   string
		Source struct {
			URL, Branch string
			Name        struct{ Domain, Image string }
		}
	}](r)
	if err != nil {
		return reply{}, err
	}
	switch from := change.Source; change.Kind {
	case "image":
		s.Daemon.Rescan(image.Ref{Name: strings.TrimPrefix(from.Name.Domain+"/"+from.Name.Image, "/")}.Repository())
	case "git":
		// Another repo may be one that a generator or a remote base reads.
		remote, err := git.ParseRemote(from.URL)
		branch := s.Source.Repo().Ref.Branch
		if err != nil || remote.Identity() != s.Source.Repo().Remote.Identity() || branch == "" ||
			cmp.Or(from.Branch, branch) == branch {
			s.Daemon.RequestFetch()
		}
	default:
		return reply{}, malformed(errors.New(`its Kind must be "git" or "image"`))
	}
	return reply{code: http.StatusAccepted}, nil
}
