// Package api is the daemon's HTTP interface, and the client that the commands use.
package api

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-gitops/weir/internal/cluster/kube"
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
	Gate *access.Gate
	// Cluster is weir's own, in which Events and logs are read with a caller's token.
	Cluster *kube.Client
	Metrics prometheus.Gatherer
	// MetricsApart leaves them to MetricsHandler.
	MetricsApart bool
	// More are handlers by their patterns. Each checks its callers itself.
	More map[string]http.Handler

	logSlots chan struct{}
}

// MetricsHandler serves /metrics to all.
func (routes Routes) MetricsHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(routes.Metrics, promhttp.HandlerOpts{}))
	return mux
}

// Handler serves the API to those whom the gate admits, and the page, the probes and the metrics to all.
func (routes Routes) Handler(d controller.Daemon) http.Handler {
	routes.logSlots = make(chan struct{}, mostLogRequests)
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
		"GET tree":      showTree,
		"GET events":    routes.listEvents,
		"GET logs":      routes.logStream,
		"GET workloads": func(d controller.Target) http.HandlerFunc { return listWorkloads(d, false) },
		"GET images":    func(d controller.Target) http.HandlerFunc { return listWorkloads(d, true) },
		"POST release":  releaseStream,
	} {
		api.Handle(strings.Replace(route, " ", " "+prefix, 1), routes.forApp(d, handler))
	}
	api.Handle("GET "+prefix+"whoami", routes.whoami(d))
	// A command asks for the prefix alone to find out whether it needs the API key.
	api.Handle(prefix+"{$}", routes.forApp(d, func(controller.Target) http.HandlerFunc { return http.NotFound }))

	mux := http.NewServeMux()
	mux.Handle(prefix, http.NewCrossOriginProtection().Handler(routes.Gate.Challenge(api)))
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
