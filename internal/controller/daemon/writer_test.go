package daemon

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func idleWriter() *writer {
	return newWriter(&session{daemon: &Daemon{Config: Config{SyncInterval: time.Hour}}, over: make(chan struct{})})
}

// A Helm worker waits for jobs, and the session is not over until that worker has returned.
func TestJobIsNotWaitedForOnceTheWriterHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := idleWriter()
		ctx, stop := context.WithCancel(t.Context())
		stop()
		w.run(ctx)
		err := w.runBetweenPasses(t.Context(), func(context.Context) { t.Error("the job ran") })
		if !errors.Is(err, errStopped) {
			t.Errorf("got %v", err)
		}
	})
}

func TestJobThatHasBegunIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := idleWriter()
		ctx, stop := context.WithCancel(t.Context())
		go w.run(ctx)
		finished := false
		_ = w.runBetweenPasses(ctx, func(context.Context) {
			stop()
			time.Sleep(time.Minute)
			finished = true
		})
		if !finished {
			t.Error("the caller went on while its job was still writing its results")
		}
	})
}
