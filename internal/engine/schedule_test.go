package engine

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCancelledTiersWaitForTheirWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		things := make([]time.Duration, 2*inFlight)
		for i := range things {
			things[i] = time.Duration(i+1) * time.Second
		}
		var began, ended atomic.Int32
		inTiers(ctx, things, func(time.Duration) tier { return workloads }, func(takes time.Duration) {
			began.Add(1)
			time.Sleep(takes)
			ended.Add(1)
		})
		if began.Load() != inFlight || ended.Load() != inFlight {
			t.Errorf("%d began and %d had ended, want %d of each", began.Load(), ended.Load(), inFlight)
		}
		time.Sleep(time.Hour) // so that a failure is reported as such, and not as a deadlock
	})
}
