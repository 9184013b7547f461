// Package api is the daemon's HTTP interface, and the client that the commands use.
package api

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/server/web"
)

const (
	prefix = "/api/v1/"
	// maxBody holds a confirmation for each of 100,000 objects.
	maxBody = 32 << 20
)

// Routes says what is served besides weir's own API, and to whom.
type Routes struct {
	Gate    *access.Gate
	Metrics prometheus.Gatherer
	// MetricsApart leaves them to MetricsHandler.
	MetricsApart bool
	// More are handlers by their patterns. Each checks its callers itself.
	More map[string]http.Handler
}

// MetricsHandler serves /metrics to all.
func (routes Routes) MetricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(routes.Metrics, promhttp.HandlerOpts{}))
	return mux
}

// Handler serves the API to those whom the gate admits, and the page, the probes and the metrics to all.
func (routes Routes) Handler(d controller.Daemon) http.Handler {
	api := http.NewServeMux()
	for route, handler := range map[string]func(controller.Target) http.HandlerFunc{
		"GET status":    showStatus,
		"GET history":   showHistory,
		"GET changes":   showChanges,
		"GET doctor":    runDoctor,
		"GET explain":   explain,
		"GET holds":     listHolds,
		"POST prune":    prune,
		"POST controls": control,
		"POST sync":     syncStream,
		"GET preview":   preview,
		"POST approve":  approveStream,
		"GET objects":   listObjects,
		"GET workloads": func(d controller.Target) http.HandlerFunc { return listWorkloads(d, false) },
		"GET images":    func(d controller.Target) http.HandlerFunc { return listWorkloads(d, true) },
		"POST release":  releaseStream,
	} {
		api.Handle(strings.Replace(route, " ", " "+prefix, 1), forApp(d, handler))
	}

	mux := http.NewServeMux()
	mux.Handle(prefix, http.NewCrossOriginProtection().Handler(routes.Gate.Challenge(routes.guard(api))))
	mux.Handle("/{file}", web.Handler())
	mux.Handle("/{$}", web.Handler())
	mux.Handle("GET /healthz", routes.probe(d.Healthy))
	mux.Handle("GET /readyz", routes.probe(d.Ready))
	if !routes.MetricsApart {
		mux.Handle("/metrics", routes.MetricsHandler())
	}
	for pattern, handler := range routes.More {
		mux.Handle(pattern, routes.Gate.Challenge(handler))
	}
	return mux
}

// Refuse answers that there is no such route, and why.
func Refuse(why *object.HintedError) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusNotFound, Failure{why.Error(), why.Hint})
	})
}

// forApp serves a request for the app that its query names, or with none, for all.
func forApp(d controller.Daemon, handler func(controller.Target) http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Has("app") && query.Get("app") == "" {
			writeError(w, badRequest{errors.New("app is empty; for all apps, leave it out")})
			return
		}
		target, err := d.Select(query.Get("app"))
		if err != nil {
			writeError(w, err)
			return
		}
		handler(target)(w, r)
	}
}

func (routes Routes) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verb := access.Write
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			verb = access.Read
		} else if r.URL.Path == prefix+"approve" {
			verb = access.Approve
		}
		if admitted, err := routes.Gate.Admit(r, verb); err != nil {
			writeError(w, err)
		} else {
			next.ServeHTTP(w, admitted)
		}
	})
}

// probe gives its reason only to callers whom the gate trusts, since anyone may ask.
func (routes Routes) probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := check(); {
		case err == nil:
			_, _ = fmt.Fprintln(w, "ok")
		case routes.Gate.Trusts(r):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			http.Error(w, "not ok: see weir status", http.StatusServiceUnavailable)
		}
	}
}
