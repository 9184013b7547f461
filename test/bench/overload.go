package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

// overload starts a daemon whose own API server answers only 200 requests a second, in the order of their arrival.
func overload(ctx context.Context, _ options) {
	for _, c := range []struct{ apps, filler, spokes int }{{40, 95, 0}, {300, 25, 0}, {1000, 0, 5}} {
		withRig(ctx, fleet{apps: c.apps, apart: true, filler: c.filler}, func(r *rig) {
			r.createNamespaces()
			f := r.declareApps(r.startSpokes(c.spokes))
			name := fmt.Sprintf("%d apps of %d objects, %d other clusters", c.apps, len(appKinds)+c.filler, c.spokes)
			r.measureSlowStart(name, func(access testbed.Access) *weir {
				f.start(access)
				return f.weir
			})
		})
	}
	withChart(ctx, func(r *rig) {
		r.declareReleases()
		r.measureSlowStart(fmt.Sprint(fluxReleases, " releases"), r.runReleases)
	})
}

func (r *rig) measureSlowStart(name string, start func(testbed.Access) *weir) {
	const interval = time.Second / 200
	proxy, slow := r.proxy(), &slowServer{throttle: testbed.Throttle(interval)}
	proxy.Set(slow.serve)
	var w *weir
	took := timed(func() { w = start(proxy.Access) })

	needed := time.Duration(len(proxy.TakeAll())) * interval
	report(name, "all are Ready in %.1f s, and the server needs %.1f s; the slowest Lease request takes %.2f s; lost %d times",
		took.Seconds(), needed.Seconds(), slow.slowestLease().Seconds(), strings.Count(w.Log(), "lost the Lease"))
}

// slowServer times the requests for Leases that go through a throttle.
type slowServer struct {
	throttle testbed.Fault
	mu       sync.Mutex
	slowest  time.Duration
}

func (s *slowServer) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	took := timed(func() { s.throttle(w, r, next) })
	if request := testbed.Describe(r); request.IsLease() && !request.IsWatch() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.slowest = max(s.slowest, took)
	}
}

func (s *slowServer) slowestLease() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.slowest
}
