// Package worker runs jobs in child processes of this program, with a deadline and a cap on memory.
//
// It is for libraries that run users' input and have no limits of their own. Go can neither stop a goroutine
// nor recover from a stack overflow, but it can end a process.
package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// Job is one kind of work. While it runs, it may put queries to the parent, which has the files and the credentials.
// All four types cross a pipe in encoding/gob.
type Job[In, Out, Query, Answer any] struct {
	// Preemptible has a large job of this kind make way for one of another kind, and start again afterwards.
	// It is for work that nothing else waits for.
	Preemptible bool

	name string
	work func(In, func(Query) Answer) (Out, error)
	idle pool
}

// NewJob defines a job. Its package must call ServeIfChosen from an init function.
func NewJob[In, Out, Query, Answer any](
	name string, work func(in In, ask func(Query) Answer) (Out, error),
) *Job[In, Out, Query, Answer] {
	return &Job[In, Out, Query, Answer]{name: name, work: work}
}

// LimitError says that a job ran out of time, memory or stack. The same input would do so again.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// OutOfTime is the error of a job that has reached its timeout.
func OutOfTime(timeout time.Duration) LimitError {
	return LimitError(fmt.Sprintf("it did not finish in %s", timeout))
}

// JobError is the text of an error that the work itself returned.
type JobError string

func (e JobError) Error() string { return string(e) }

// request starts a job.
type request[In any] struct {
	In     In
	Limits limits
}

// message is what a worker sends.
type message[Out, Query any] struct {
	Kind  messageKind
	Query Query
	Out   Out
	Error string
}

type messageKind int

const (
	asking messageKind = iota
	// grown says that the job has passed the memory of a small one.
	grown
	succeeded
	failed
)

// errMustWait ends an attempt that has grown large while another job holds the large slot, or wants it.
var errMustWait = errors.New("another large job is running")

// Run does the job in a worker, and calls answer on the caller's goroutine. Time spent in answer does not count towards
// the timeout. A job may be started more than once, so answer may get the same query again.
func (j *Job[In, Out, Query, Answer]) Run(
	ctx context.Context, timeout time.Duration, in In, answer func(Query) Answer,
) (Out, error) {
	r := run[In, Out, Query, Answer]{job: j, limits: currentLimits(), timeout: timeout, answer: answer}
	defer r.large.release()
	for {
		out, err := r.attempt(ctx, in)
		if !errors.Is(err, errMustWait) {
			return out, err
		}
		r.large.release()
		err = r.large.acquire(ctx, !j.Preemptible)
		if err != nil {
			return out, err
		}
	}
}

// run is one call of Run.
type run[In, Out, Query, Answer any] struct {
	job     *Job[In, Out, Query, Answer]
	limits  limits
	timeout time.Duration
	answer  func(Query) Answer
	large   largeSlot
}

// attempt gives the job to one worker.
func (r *run[In, Out, Query, Answer]) attempt(ctx context.Context, in In) (Out, error) {
	var none Out
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	c, err := r.job.idle.take(r.job.name)
	if err != nil {
		return none, fmt.Errorf("cannot start a worker process: %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	disarm := context.AfterFunc(ctx, c.kill)
	last, err := r.converse(c, in, cancel)
	alive := disarm()

	// A worker that has grown would keep its memory while idle.
	if err == nil && alive && !r.large.held {
		r.job.idle.put(c)
	} else {
		c.stop()
	}
	switch {
	case err == nil && last.Kind == failed:
		return none, JobError(last.Error)
	case err == nil:
		return last.Out, nil
	case !alive:
		return none, context.Cause(ctx)
	case errors.Is(err, errMustWait):
		return none, err
	}
	return none, c.causeOfDeath(r.limits, err)
}

// converse sends the job, answers its queries, and returns its last message. It calls expire when the time is up.
func (r *run[In, Out, Query, Answer]) converse(c *child, in In, expire func(error)) (message[Out, Query], error) {
	left := r.timeout
	deadline := time.AfterFunc(left, func() {
		expire(OutOfTime(r.timeout))
	})
	defer deadline.Stop()
	resumed := time.Now()

	if r.large.held {
		r.allowEviction(expire)
	}
	err := c.encoder.Encode(request[In]{In: in, Limits: r.limits})
	for err == nil {
		var m message[Out, Query]
		err = c.decoder.Decode(&m)
		if err != nil {
			break
		}
		switch m.Kind {
		case succeeded, failed:
			return m, nil
		case grown:
			if !r.large.tryAcquire() {
				return m, errMustWait
			}
			r.allowEviction(expire)
		case asking:
			deadline.Stop()
			left -= time.Since(resumed)
			answer := r.answer(m.Query)
			resumed = time.Now()
			deadline.Reset(left)
			err = c.encoder.Encode(answer)
		}
	}
	return message[Out, Query]{}, err
}

func (r *run[In, Out, Query, Answer]) allowEviction(end func(error)) {
	if r.job.Preemptible {
		evict := func() { end(errMustWait) }
		evictLarge.Store(&evict)
	}
}

// ServeIfChosen never returns in a process that was started as this job's worker, and does nothing in any other.
// It belongs in an init function, so that every program that has the job, a test too, can be its worker.
func (j *Job[In, Out, Query, Answer]) ServeIfChosen() {
	if len(os.Args) == 2 && os.Args[0] == programName && os.Args[1] == j.name {
		newServer(j.work).serve()
	}
}
