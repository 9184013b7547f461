package notify

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// maxWaiting has room for a status from each app of a large cluster. Past it, the oldest is dropped.
	maxWaiting = 2000
	// maxAge is how long a message is tried. After that it is no news.
	maxAge = time.Hour
)

// Outbox sends messages to one server, in order, and tries again while that is down.
type Outbox struct {
	sender *sender

	mu      sync.Mutex
	waiting []*outgoing
}

// Send sends one message. It reports false if it has found that there is nothing to send.
type Send func(context.Context) (bool, error)

type outgoing struct {
	send  Send
	added time.Time
}

// UndeliverableError is a fault of one message, which is not tried again.
type UndeliverableError struct{ Err error }

func (e UndeliverableError) Error() string { return e.Err.Error() }

// NewOutbox returns an empty Outbox, which must be run. Failing is called with each failure that differs from the last.
func NewOutbox(name string, log *slog.Logger, failing func(text string)) *Outbox {
	return &Outbox{sender: &sender{name: name, log: log, news: pace.NewTrigger(), failing: failing}}
}

// Add queues a message. It does not block.
func (o *Outbox) Add(send Send) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == maxWaiting {
		o.dropFirst()
	}
	o.waiting = append(o.waiting, &outgoing{send, time.Now()})
	o.sender.news.Fire()
}

// Failure is the last error, or "" if a message has got through since.
func (o *Outbox) Failure() string {
	if failure := o.sender.failure.Load(); failure != nil {
		return *failure
	}
	return ""
}

// Run sends until ctx ends.
func (o *Outbox) Run(ctx context.Context) { o.sender.run(ctx, o.sendNext) }

func (o *Outbox) sendNext(ctx context.Context) (bool, error) {
	for ctx.Err() == nil {
		next := o.first()
		if next == nil {
			break
		}
		sent, err := next.send(ctx)
		if err != nil && isRetryable(err) {
			return true, err
		}
		o.done(next)
		if err != nil {
			// The next message may be fine, so it does not wait.
			o.sender.failed(err, 1)
		} else if sent {
			return true, nil
		}
	}
	return false, nil
}

// isRetryable reports whether the same message may get through later.
func isRetryable(err error) bool {
	if _, undeliverable := errors.AsType[UndeliverableError](err); undeliverable {
		return false
	}
	answer, answered := errors.AsType[*answerError](err)
	return !answered || answer.retryAfter > 0 || answer.code >= http.StatusInternalServerError ||
		answer.code == http.StatusTooManyRequests || answer.code == http.StatusRequestTimeout
}

// first gives nil if none waits.
func (o *Outbox) first() *outgoing {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.waiting) > 0 {
		if time.Since(o.waiting[0].added) < maxAge {
			return o.waiting[0]
		}
		o.dropFirst()
	}
	return nil
}

func (o *Outbox) done(message *outgoing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	// It may have been dropped to make room while it was being sent.
	if len(o.waiting) > 0 && o.waiting[0] == message {
		o.dropFirst()
	}
}

func (o *Outbox) dropFirst() {
	o.waiting[0] = nil
	o.waiting = o.waiting[1:]
}
