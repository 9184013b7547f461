package controller

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
)

// A Helm worker waits for jobs, and the session is not over until that worker has returned.
func TestJobIsNotWaitedForOnceTheWriterHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.addApp(&fakeSource{}).writer
		r.stop()
		close(w.stopped)
		err := w.runBetweenPasses(t.Context(), func(context.Context) { t.Error("the job ran") })
		if !errors.Is(err, errStopped) {
			t.Errorf("got %v", err)
		}
	})
}

func TestJobThatHasBegunIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		finished := false
		_ = r.addApp(&fakeSource{}).writer.runBetweenPasses(r.ctx, func(context.Context) {
			r.stop()
			time.Sleep(time.Minute)
			finished = true
		})
		if !finished {
			t.Error("the caller went on while its job was still writing its results")
		}
	})
}

func TestWhatTheNextPassIsFor(t *testing.T) {
	const now, later = 0, time.Hour
	for name, c := range map[string]struct {
		woken, checkDue bool
		// due and rested are from now. Nil is never.
		due     *time.Duration
		rested  time.Duration
		runs    bool
		retry   engine.Retry
		cancels bool
	}{
		"nothing":                        {},
		"a timer that is out of date":    {due: new(later)},
		"a repair":                       {woken: true, runs: true},
		"a retry":                        {due: new(time.Duration(now)), runs: true, retry: engine.RetryDue, cancels: true},
		"a retry just after a pass":      {due: new(time.Duration(now)), rested: minPause},
		"the periodic check":             {checkDue: true, runs: true, retry: engine.RetryAll, cancels: true},
		"a repair goes before the check": {woken: true, checkDue: true, runs: true},
		"a repair goes before a retry":   {woken: true, due: new(time.Duration(now)), runs: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &writer{next: pendingWork{wanted: c.woken}, checkDue: c.checkDue, rested: time.Now().Add(c.rested)}
			if c.due != nil {
				w.dueAt = time.Now().Add(*c.due)
			}
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			work, _ := w.take(cancel)
			w.overtake()
			time.Sleep(time.Second)
			expect(t, name+": a pass is made", work.wanted, c.runs)
			expect(t, name+": what it retries", work.retry, c.retry)
			expect(t, name+": newer work cancels it", ctx.Err() != nil, c.cancels)
			expect(t, name+": the check still waits", w.checkDue, c.checkDue && c.woken)
		})
	}
}

func TestRepairsDoNotPutARetryOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &writer{}
		w.schedule(true, true)
		first := w.retryAt
		for range 10 {
			w.schedule(true, false)
		}
		expect(t, "after repairs", w.retryAt, first)
		w.schedule(true, true)
		expect(t, "after a second try", time.Until(w.retryAt), 2*time.Second)
		w.schedule(false, true)
		expect(t, "after a try that worked", w.retryAt.IsZero(), true)
	})
}
