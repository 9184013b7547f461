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
	const interval = time.Second / 200
	for _, c := range []struct{ apps, spokes int }{{500, 0}, {1000, 5}} {
		withRig(ctx, fleet{apps: c.apps, apart: true}, func(r *rig) {
			r.createNamespaces()
			f := r.declareApps(r.startSpokes(c.spokes))
			proxy, slow := r.proxy(), &slowServer{throttle: testbed.Throttle(interval)}
			proxy.Set(slow.serve)
			took := timed(func() { f.start(proxy.Access) })

			name := fmt.Sprintf("%d apps, %d other clusters: ", c.apps, c.spokes)
			needed := time.Duration(len(proxy.TakeAll())) * interval
			report(name+"all are Ready", "%.1f s; its requests take the server %.1f s", took.Seconds(), needed.Seconds())
			report(name+"the Lease", "%.2f s for the slowest request; lost %d times",
				slow.slowestLease().Seconds(), strings.Count(f.Log(), "lost the Lease"))
		})
	}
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
