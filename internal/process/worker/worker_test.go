package worker

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

// outcome says which process did a job, and what the parent answered.
type outcome struct {
	PID    int
	Answer string
}

var testJob, yieldingJob = NewJob("test", doTestJob), NewJob("yielding", doTestJob)

func doTestJob(what string, ask func(string) string) (outcome, error) {
	switch what {
	case "fail":
		return outcome{}, errors.New("as asked")
	case "panic":
		panic("as asked")
	case "exit":
		os.Exit(7)
	case "recurse":
		return outcome{PID: recurse(0)}, nil
	case "loop":
		ask("looping")
		for {
			runtime.Gosched()
		}
	case "hoard":
		var hoard [][]byte
		for {
			if len(hoard) < 128 {
				hoard = append(hoard, make([]byte, 1<<20))
			}
			runtime.Gosched()
		}
	case "large":
		hoard := make([]byte, 40<<20)
		defer runtime.KeepAlive(hoard)
		for ask("is it known that I am large?") != "yes" {
			runtime.Gosched()
		}
	}
	return outcome{PID: os.Getpid(), Answer: ask(what)}, nil
}

func init() {
	yieldingJob.Preemptible = true
	testJob.ServeIfChosen()
	yieldingJob.ServeIfChosen()
}

func recurse(depth int) int {
	if depth < 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

// limitMemory makes the cap 64 MiB, and a job large from 32.
func limitMemory(t *testing.T) {
	before := debug.SetMemoryLimit(96 << 20)
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
}

func TestAWorkerAsksTheParentAndIsUsedAgain(t *testing.T) {
	first, err := testJob.Run(t.Context(), time.Minute, "one", strings.ToUpper)
	if err != nil || first.Answer != "ONE" || first.PID == os.Getpid() {
		t.Fatalf("got %+v, %v", first, err)
	}
	_, _ = testJob.Run(t.Context(), time.Minute, "fail", strings.ToUpper)
	second, err := testJob.Run(t.Context(), time.Minute, "", strings.ToUpper)
	if err != nil || second != (outcome{PID: first.PID}) {
		t.Fatalf("got %+v, %v after %+v", second, err, first)
	}
}

func TestAJobThatGoesWrongFailsAlone(t *testing.T) {
	for _, c := range []struct {
		job     string
		timeout time.Duration
		want    error
	}{
		{"fail", time.Minute, JobError("as asked")},
		{"panic", time.Minute, JobError("it crashed on this input: as asked")},
		{"recurse", time.Minute, LimitError("it recurses without end, as when something includes itself")},
		{"hoard", time.Minute, LimitError("it needs more memory than the limit of 64 MiB")},
		{"loop", 50 * time.Millisecond, LimitError("it did not finish in 50ms")},
	} {
		t.Run(c.job, func(t *testing.T) {
			if c.job == "hoard" {
				limitMemory(t)
			}
			_, err := testJob.Run(t.Context(), c.timeout, c.job, strings.ToUpper)
			if !errors.Is(err, c.want) {
				t.Errorf("got %#v, want %#v", err, c.want)
			}
			next, err := testJob.Run(t.Context(), time.Minute, "next", strings.ToUpper)
			if err != nil || next.Answer != "NEXT" {
				t.Errorf("the next job gave %+v, %v", next, err)
			}
		})
	}
}

func TestADeathFromOutsideIsNotBlamedOnTheInput(t *testing.T) {
	_, err := testJob.Run(t.Context(), time.Minute, "exit", strings.ToUpper)
	_, overLimit := errors.AsType[LimitError](err)
	_, ownError := errors.AsType[JobError](err)
	if overLimit || ownError || !strings.Contains(err.Error(), "exit status 7") {
		t.Errorf("got %#v", err)
	}
}

func TestCancellingEndsALoop(t *testing.T) {
	cause := errors.New("a newer commit")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	_, err := testJob.Run(ctx, time.Hour, "loop", func(string) string {
		cancel(cause)
		return ""
	})
	if !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestAWorkerThatLoopsEndsWithItsParent(t *testing.T) {
	c, err := startChild(testJob.name)
	if err != nil {
		t.Fatal(err)
	}
	defer c.stop()
	err = errors.Join(
		c.encoder.Encode(request[string]{In: "loop", Limits: currentLimits()}),
		c.decoder.Decode(new(message[outcome, string])),
		c.encoder.Encode("go on"),
		c.stdin.Close(),
	)
	if err != nil {
		t.Fatal(err)
	}
	<-c.exited
	if !c.cmd.ProcessState.Success() {
		t.Errorf("it ended with %s", c.cmd.ProcessState)
	}
}

func TestLargeJobsRunOneAtATime(t *testing.T) {
	limitMemory(t)
	var other largeSlot
	other.tryAcquire()

	// The job goes on only once it has the slot, so its first worker can end only by being told to wait.
	r := run[string, outcome, string, string]{job: testJob, limits: currentLimits(), timeout: time.Minute}
	r.answer = func(string) string {
		if r.large.held {
			return "yes"
		}
		return "no"
	}
	_, err := r.attempt(t.Context(), "large")
	if !errors.Is(err, errMustWait) {
		t.Errorf("beside another large job: %v", err)
	}
	other.release()

	out, err := testJob.Run(t.Context(), time.Minute, "large", func(string) string {
		if len(largeJobs) == 1 {
			return "yes"
		}
		return "no"
	})
	if err != nil || len(largeJobs) != 0 {
		t.Fatalf("alone: %v, with %d slots left taken", err, len(largeJobs))
	}
	next, _ := testJob.Run(t.Context(), time.Minute, "next", strings.ToUpper)
	if next.PID == out.PID {
		t.Error("a worker that has grown was kept")
	}
}

func TestALargeJobThatYieldsMakesWayAndStartsAgain(t *testing.T) {
	limitMemory(t)
	otherDone := make(chan struct{})
	yielded := make(chan error)
	go func() {
		_, err := yieldingJob.Run(t.Context(), time.Minute, "large", func(string) string {
			select {
			case <-otherDone:
				return "yes"
			default:
				return "no"
			}
		})
		yielded <- err
	}()
	for evictLarge.Load() == nil {
		runtime.Gosched()
	}

	// This job goes on only once the slot is held by a job that does not yield, which is itself.
	_, err := testJob.Run(t.Context(), time.Minute, "large", func(string) string {
		if len(largeJobs) == 1 && evictLarge.Load() == nil {
			return "yes"
		}
		return "no"
	})
	close(otherDone)
	if errYielding := <-yielded; err != nil || errYielding != nil {
		t.Errorf("the job gave %v, and the one that yields %v", err, errYielding)
	}
}

func TestOnlyOneIdleWorkerIsKeptAndNotForEver(t *testing.T) {
	var p pool
	spare, errSpare := p.take(testJob.name)
	warm, errWarm := p.take(testJob.name)
	if errSpare != nil || errWarm != nil {
		t.Fatal(errSpare, errWarm)
	}
	p.put(spare)
	p.put(warm)
	p.trim()
	<-spare.exited
	if warm.hasExited() {
		t.Fatal("no worker was kept")
	}
	p.mu.Lock()
	p.idle[0].since = time.Now().Add(-keepWarm)
	p.mu.Unlock()
	p.trim()
	<-warm.exited
}
