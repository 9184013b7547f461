// Package signals produces what other tools read from Flux v1, in its format: the sync tag, metrics, log lines and
// commit messages.
package signals

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// Signals are Flux v1's metrics and log lines. Outside v1 mode the metrics are not served, and the lines are discarded.
type Signals struct {
	log      *slog.Logger
	repo     fluxv1.Repo
	registry *prometheus.Registry

	syncs, jobs, queue, fetches, releases *prometheus.HistogramVec
	manifests                             *prometheus.GaugeVec
	gitReady                              prometheus.Gauge

	mu           sync.Mutex
	head, synced string
	fetchFailed  bool
}

// New registers Flux v1's metrics in a registry of their own.
func New(log *slog.Logger, repo fluxv1.Repo) *Signals {
	s := &Signals{log: log, repo: repo, registry: prometheus.NewRegistry()}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		h := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "flux_" + name + "_duration_seconds", Help: help, Buckets: buckets,
		}, labels)
		s.registry.MustRegister(h)
		return h
	}
	jobBuckets := []float64{.1, .5, 1, 2, 5, 10, 15, 20, 30, 45, 60, 120}
	s.syncs = histogram("daemon_sync", "Time of each sync.", []float64{.5, 5, 10, 20, 30, 40, 50, 60, 75, 90, 120, 240},
		"success")
	s.jobs = histogram("daemon_job", "Time of each job of the API.", jobBuckets, "success")
	s.queue = histogram("daemon_queue", "Time that each job waited, which is none.", jobBuckets)
	s.fetches = histogram("client_fetch", "Time of each request to a registry.", nil, "kind", "success")
	s.releases = histogram("fluxsvc_release", "Time of each release, until it is committed.", nil, "release_type",
		"release_kind", "success")
	s.manifests = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "flux_daemon_sync_manifests", Help: "Objects applied, and errors, in the last sync.",
	}, []string{"success"})
	s.gitReady = prometheus.NewGauge(prometheus.GaugeOpts{Name: "flux_git_ready", Help: "1 if the last fetch worked."})
	s.registry.MustRegister(s.manifests, s.gitReady,
		prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "flux_daemon_queue_length_count", Help: "Jobs that wait, which none does.",
		}))
	for _, success := range []string{"true", "false"} { // an alert on a series that does not exist never fires
		s.syncs.WithLabelValues(success)
	}
	return s
}

// Metrics are those under Flux v1's names.
func (s *Signals) Metrics() prometheus.Gatherer { return s.registry }

// Observe counts and logs a fetch, a pass or a stage of a commit.
func (s *Signals) Observe(news controller.News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case news.Fetch != nil:
		s.fetched(*news.Fetch)
	case news.Pass != nil:
		s.passed(*news.Pass)
	case news.Release != nil:
		s.released(*news.Release)
	}
}

func (s *Signals) fetched(fetch controller.FetchNews) {
	_, unreachable := errors.AsType[*git.FetchError](fetch.Err)
	s.fetchFailed = fetch.Err != nil
	if unreachable {
		s.gitReady.Set(0)
		s.log.Error("git repo not ready: " + fetch.Err.Error())
	} else {
		s.gitReady.Set(1)
	}
	if unverified, ok := errors.AsType[*git.UnverifiedError](fetch.Err); ok {
		s.log.Error("found invalid GPG signature for commit", "revision", unverified.Commit, "key", unverified.Key)
	}
	if fetch.Err != nil && s.synced == "" { // no pass follows
		s.syncs.WithLabelValues("false").Observe(0)
	}
	if fetch.Head.Commit != s.head {
		s.head = fetch.Head.Commit
		s.log.Info("refreshed", "event", "refreshed", "url", redact.URLs(s.repo.SafeURL()), "branch", s.repo.Branch,
			"HEAD", s.head)
	}
}

// passed counts a sync with any error as failed, which Flux v1 did not.
func (s *Signals) passed(pass controller.PassNews) {
	if pass.Result == nil {
		s.syncs.WithLabelValues("false").Observe(pass.Took.Seconds())
		return
	}
	s.manifests.WithLabelValues("true").Set(float64(pass.Objects.Applied + pass.Objects.Skipped))
	s.manifests.WithLabelValues("false").Set(float64(object.Errors(pass.Problems)))
	if !pass.OnlyRepairs() {
		s.syncs.WithLabelValues(strconv.FormatBool(!pass.Failed() && !s.fetchFailed)).Observe(pass.Took.Seconds())
	}
	var ids []string
	for _, change := range pass.Changes {
		ids = append(ids, change.ID)
		if change.Action == status.Deleted {
			s.log.Info("deleted", "info", "cluster resource not in resources to be synced; deleting", "dry-run", false,
				"resource", change.ID)
		}
	}
	if pass.Revision.Commit != s.synced {
		s.synced = pass.Revision.Commit
		s.event("Sync: " + pass.Revision.Short() + ", " + joinNames(ids, "no workloads changed"))
	}
}

func joinNames(names []string, none string) string {
	const most = 100
	if len(names) == 0 {
		return none
	}
	if len(names) > most {
		names = append(names[:most:most], "…")
	}
	return strings.Join(names, ", ")
}

func (s *Signals) event(text string) {
	s.log.Info("event", "component", "daemon", "event", text, "logupstream", false)
}

func (s *Signals) released(report status.ImageUpdate) {
	ids, refs := namesOf(report.Workloads)
	switch stage := report.Stages[len(report.Stages)-1]; {
	case stage.Name == status.Committed:
		s.event("Commit: " + report.Revision.Short() + ", " + joinNames(ids, ""))
		if report.Kind == status.AutomaticUpdate {
			s.releases.WithLabelValues("automated", "execute", "true").Observe(stage.At.Sub(report.Started).Seconds())
		}
	case stage.Name != status.Applied || stage.Verdict != status.Pass || len(refs) == 0:
		// An image counts as released only once it is applied.
	case report.Kind == status.AutomaticUpdate:
		s.event("Automated release of " + joinNames(refs, ""))
	default:
		s.event("Released: " + joinNames(refs, "") + " to " + joinNames(ids, ""))
	}
}

func namesOf(workloads []status.Updated) (ids, refs []string) {
	for _, w := range workloads {
		for _, u := range w.Updates {
			ids = append(ids, w.ID)
			if u.Container != "" {
				refs = append(refs, u.To)
			}
		}
	}
	slices.Sort(refs)
	return slices.Compact(ids), slices.Compact(refs)
}

// JobBegan logs the start of a job of the API.
func (s *Signals) JobBegan(id string) {
	s.queue.WithLabelValues().Observe(0)
	s.log.Info("job", "jobID", id, "state", "in-progress")
}

// JobEnded counts and logs the end of a job. The failure is empty if it succeeded.
func (s *Signals) JobEnded(id, failure string, took time.Duration) {
	s.jobs.WithLabelValues(strconv.FormatBool(failure == "")).Observe(took.Seconds())
	if failure == "" {
		s.log.Info("job", "jobID", id, "state", "done", "success", true)
	} else {
		s.log.Info("job", "jobID", id, "state", "done", "success", false, "error", failure)
	}
}

// ReleaseEnded counts a job that released images. A change of policy is not counted.
func (s *Signals) ReleaseEnded(request update.Request, success bool, took time.Duration) {
	kind, what := "execute", "containers"
	if request.DryRun {
		kind = "plan"
	}
	if request.Newest {
		what = "latest_images"
	} else if request.Image != "" {
		what = "specific_image"
	}
	if request.Kind() != status.PolicyChange {
		s.releases.WithLabelValues(what, kind, strconv.FormatBool(success)).Observe(took.Seconds())
	}
}

// ObserveRegistryRequest counts a request to a registry for tags or a manifest.
func (s *Signals) ObserveRegistryRequest(path string, took time.Duration, success bool) {
	if strings.HasSuffix(path, "/tags/list") {
		s.fetches.WithLabelValues("tags", strconv.FormatBool(success)).Observe(took.Seconds())
	} else if strings.Contains(path, "/manifests/") {
		s.fetches.WithLabelValues("metadata", strconv.FormatBool(success)).Observe(took.Seconds())
	}
}
