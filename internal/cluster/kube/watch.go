package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// A proxy can silence a stream and keep its connection alive, and an idle
	// watch may get no bookmark. The only proof of life is a watch that ends
	// when it was asked to, so watches are short, and overdue soon after.
	watchSeconds, watchJitter = 15, 6
	watchGrace                = 3 * time.Second

	minWatchRetry, maxWatchRetry = 100 * time.Millisecond, 5 * time.Second
)

// Sink takes what a watch finds. Its methods are called one at a time.
type Sink interface {
	// BeginList and EndList enclose all the objects there are, unless the list fails and is not whole.
	BeginList()
	Listed(*Live)
	EndList(whole bool)
	Event(live *Live, deleted bool)
}

// Watch keeps a sink current with the objects that a query selects.
type Watch struct {
	client *Client
	query  Query
	sink   Sink

	mu     sync.Mutex
	status WatchStatus
	// active is when the watch was made, or a list last brought an object.
	active time.Time
	// tried is closed when the first list has ended, in whatever way.
	tried     chan struct{}
	triedOnce sync.Once
	relist    bool
	interrupt context.CancelFunc
	// newest is that of the last change which the sink has been given, and reached how far it is known to be current.
	newest, reached Version
}

// WatchStatus says how far a watch can be trusted.
type WatchStatus struct {
	Query Query
	// Heard is when the server last showed that the picture is current.
	Heard time.Time
	// Stalls counts the watches that went silent.
	Stalls int
	// Err is why the last list or watch failed, until one succeeds.
	Err error
}

// Watch returns a watch that feeds a sink once it is run.
func (c *Client) Watch(query Query, sink Sink) *Watch {
	return &Watch{
		client: c, query: query, sink: sink, status: WatchStatus{Query: query},
		active: time.Now(), tried: make(chan struct{}), interrupt: func() {},
	}
}

// Status is the watch's status now.
func (w *Watch) Status() WatchStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status
}

func (w *Watch) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *Watch) noteContact(version string) {
	w.update(func() {
		w.status.Heard, w.status.Err = time.Now(), nil
		w.reached = ParseVersion(version)
	})
}

// Relist has a running watch check its picture against a fresh list.
func (w *Watch) Relist() {
	w.update(func() {
		w.relist = true
		w.interrupt()
	})
}

// Run lists and watches until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	version, failures := "", 0
	for ctx.Err() == nil {
		began := time.Now()
		round, interrupt := context.WithCancel(ctx)
		w.update(func() {
			if w.relist {
				version = ""
			}
			w.relist, w.interrupt = false, interrupt
		})
		var err error
		if version == "" {
			version, err = w.list(ctx)
		}
		if err == nil {
			version, err = w.follow(round, version)
		}
		interrupted := round.Err() != nil
		interrupt()

		lasted := time.Since(began)
		if interrupted || lasted > maxWatchRetry {
			failures = 0
		}
		if interrupted || err == nil && failures == 0 && lasted > time.Second {
			continue
		}
		failures++
		missedEvents := w.failed(err)
		if missedEvents || failures > 1 {
			version = "" // where watches do not work, lists still do
		}
		pace.Sleep(ctx, pace.Exponential(minWatchRetry, maxWatchRetry, failures))
	}
}

// failed records an error, and reports whether events may have been missed for good.
func (w *Watch) failed(err error) bool {
	_, stalled := errors.AsType[deadlineError](err)
	expired := statusOf(err).Code == http.StatusGone
	w.update(func() {
		if stalled {
			w.status.Stalls++
		} else if !expired && err != nil {
			w.status.Err = err
		}
	})
	return stalled || expired
}

func (w *Watch) list(ctx context.Context) (string, error) {
	defer w.triedOnce.Do(func() { close(w.tried) })
	w.sink.BeginList()
	version, err := w.client.List(ctx, w.query, func(live *Live) bool {
		w.update(func() { w.active = time.Now() })
		w.sink.Listed(live)
		w.noteChange(live)
		return true
	})
	w.sink.EndList(err == nil)
	if err != nil {
		w.update(func() { w.status.Err = err })
		return "", err
	}
	w.noteContact(version)
	return version, nil
}

// follow watches from a version for a short while, and returns the version that it reached.
func (w *Watch) follow(ctx context.Context, version string) (string, error) {
	seconds := watchSeconds + rand.IntN(watchJitter)
	r := w.query.request(metadataOnly)
	r.timeout = time.Duration(seconds)*time.Second + watchGrace
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	r.query.Set("timeoutSeconds", strconv.Itoa(seconds))
	r.query.Set("resourceVersion", version)
	err := w.client.stream(ctx, r, func(reply *http.Response) error {
		w.update(func() { w.status.Err = nil })
		decoder := json.NewDecoder(reply.Body)
		for {
			live, err := w.next(decoder)
			if errors.Is(err, io.EOF) {
				w.noteContact(version)
				return nil
			} else if err != nil {
				return err
			}
			version = live.ResourceVersion
			w.noteContact(version)
		}
	})
	return version, err
}

func (w *Watch) next(decoder *json.Decoder) (*Live, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := decoder.Decode(&event); err != nil {
		return nil, err
	}
	if event.Type == watch.Error {
		failure := &apierrors.StatusError{}
		if err := json.Unmarshal(event.Object, &failure.ErrStatus); err != nil {
			return nil, err
		}
		return nil, failure
	}
	live, err := parseLive(event.Object)
	if err == nil && event.Type != watch.Bookmark {
		w.sink.Event(live, event.Type == watch.Deleted)
		w.noteChange(live)
	}
	return live, err
}

// awaitList waits for the first list to end, unless it stops making progress.
func (w *Watch) awaitList(ctx context.Context) {
	const patience = 3 * time.Second
	for {
		var left time.Duration
		w.update(func() { left = patience - time.Since(w.active) })
		if left <= 0 {
			return
		}
		select {
		case <-w.tried:
			return
		case <-ctx.Done():
			return
		case <-time.After(left):
		}
	}
}
