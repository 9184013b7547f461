package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/status"
)

// forApp serves a request for the app that its query names, or with none, for all that the caller has a right to.
func (routes Routes) forApp(d controller.Daemon, handler func(controller.Target) http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		admitted, allowed, err := routes.admit(d, r, verbOf(r))
		if err != nil {
			writeError(w, err)
			return
		}
		target, err := selectApp(allowed, r)
		if err != nil {
			writeError(w, err)
			return
		}
		handler(target)(w, admitted)
	}
}

func verbOf(r *http.Request) access.Verb {
	switch {
	case r.Method == http.MethodGet, r.Method == http.MethodHead:
		return access.Read
	case r.URL.Path == prefix+"approve":
		return access.Approve
	}
	return access.Write
}

func selectApp(d controller.Daemon, r *http.Request) (controller.Target, error) {
	query := r.URL.Query()
	if query.Has("app") && query.Get("app") == "" {
		return nil, badRequest{errors.New("app is empty; for all apps, leave it out")}
	}
	return d.Select(query.Get("app"))
}

// admit gives the request with its caller, and the part of the daemon to which that caller has a right.
func (routes Routes) admit(
	d controller.Daemon, r *http.Request, verb access.Verb,
) (*http.Request, controller.Daemon, error) {
	admitted, err := routes.Gate.Admit(r, verb)
	team := teamOf(err)
	fleet, hasApps := d.(*controller.Fleet)
	if team == nil || !hasApps {
		return admitted, d, err
	}
	scope, err := scopeOf(r, fleet, team, verb)
	if err != nil {
		return nil, nil, err
	}
	return r.WithContext(status.WithCaller(r.Context(), team.Caller())), fleet.Within(scope), nil
}

func teamOf(err error) *access.Team {
	if refusal, refused := errors.AsType[*access.Refusal](err); refused {
		return refusal.Team
	}
	return nil
}

// scopeOf goes by RBAC as kubectl does: a right to one name is enough for an app that is named in full, and all else
// takes the right to a whole namespace.
func scopeOf(r *http.Request, fleet *controller.Fleet, team *access.Team, verb access.Verb) (controller.Scope, error) {
	app := r.URL.Query().Get("app")
	if namespace, name, qualified := strings.Cut(app, "/"); qualified {
		return controller.Scope{App: app}, team.Check(r.Context(), verb, namespace, name)
	}
	candidates, err := fleet.Namespaces()
	if err != nil {
		return controller.Scope{}, err
	}
	namespaces, err := team.Namespaces(r.Context(), verb, candidates)
	return controller.Scope{Namespaces: namespaces}, err
}

// whoami says what the caller may do with the app that the query names, or with none, with the whole daemon.
func (routes Routes) whoami(d controller.Daemon) http.HandlerFunc {
	return answer(func(r *http.Request) (identity status.Identity, err error) {
		identity.May.Read, err = routes.may(d, r, access.Read, &identity)
		if err != nil {
			return identity, err
		}
		// For a caller who has been let in, an error means only that they lack the right.
		identity.May.Operate, _ = routes.may(d, r, access.Write, &identity)
		identity.May.Approve, _ = routes.may(d, r, access.Approve, &identity)
		return identity, nil
	})
}

// may reports whether the caller has a right, and notes their name in identity. It gives an error for one who is not known.
func (routes Routes) may(d controller.Daemon, r *http.Request, verb access.Verb, identity *status.Identity) (bool, error) {
	admitted, err := routes.Gate.Admit(r, verb)
	team := teamOf(err)
	if team == nil && err != nil {
		return false, err
	}
	if team == nil {
		if caller := status.CallerOf(admitted.Context()); !identity.Verified {
			identity.Name, identity.Verified = caller.Name, caller.Verified
		}
		return true, nil
	}
	identity.Name, identity.Verified = team.Caller().Name, true
	if !r.URL.Query().Has("app") {
		return false, nil
	}
	_, allowed, err := routes.admit(d, r, verb)
	if err == nil {
		_, err = selectApp(allowed, r)
	}
	return err == nil, nil
}
