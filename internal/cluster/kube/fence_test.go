package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// slowServer takes a while to start reading a request, and counts those that arrive whole.
type slowServer struct {
	delay    time.Duration
	status   int
	received int
}

func (s *slowServer) RoundTrip(request *http.Request) (*http.Response, error) {
	time.Sleep(s.delay)
	if _, err := io.ReadAll(request.Body); err != nil {
		return nil, err
	}
	s.received++
	return &http.Response{StatusCode: s.status, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

// leadingClient has just renewed a Lease that is valid for ten seconds. The context is that of its work.
func leadingClient(t *testing.T, server *slowServer) (*Client, *Lease, context.Context) {
	client := &Client{connection: &connection{server: &url.URL{}, fence: &fence{next: server}}}
	client.http = &http.Client{Transport: client.connection.fence}
	work, stop := context.WithCancelCause(t.Context())
	lease := &Lease{lock: &observedLock{validFor: 10 * time.Second, renewed: thisInstant(), stopWork: stop}}
	client.Fence(lease)
	return client, lease, work
}

func TestFenceStopsOnlyWritesThatNeedTheLease(t *testing.T) {
	deletion := request{method: http.MethodDelete, body: []byte("{}")}
	bodiless := request{method: http.MethodDelete}
	dryRun := request{method: http.MethodPatch, body: []byte("{}"), query: url.Values{"dryRun": {"All"}}}
	for name, c := range map[string]struct {
		request      request
		pause, delay time.Duration
		exempt       bool
		want         error
	}{
		"a write in time":                       {request: deletion, pause: 9 * time.Second},
		"a write after a pause":                 {request: deletion, pause: 10 * time.Second, want: ErrLeaseLost},
		"a write with no body":                  {request: bodiless, pause: time.Minute, want: ErrLeaseLost},
		"a write that waits for its connection": {request: deletion, delay: 20 * time.Second, want: ErrLeaseLost},
		"a read":                                {pause: time.Minute},
		"a dry run":                             {request: dryRun, pause: time.Minute},
		"a write that any replica may make":     {request: deletion, pause: time.Minute, exempt: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &slowServer{delay: c.delay, status: http.StatusOK}
				client, _, _ := leadingClient(t, server)
				ctx := t.Context()
				if c.exempt {
					ctx = WithoutLease(ctx)
				}
				time.Sleep(c.pause)
				_, err := client.do(ctx, c.request)
				if !errors.Is(err, c.want) || Unreachable(err) || (server.received == 1) != (c.want == nil) {
					t.Errorf("got %v, and the server received %d", err, server.received)
				}
			})
		})
	}
}

func TestRetryStopsAtTheFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowServer{delay: 6 * time.Second, status: http.StatusTooManyRequests}
		client, _, _ := leadingClient(t, server)
		_, err := client.do(t.Context(), request{method: http.MethodDelete, body: []byte("{}")})
		if !errors.Is(err, ErrLeaseLost) || server.received != 1 {
			t.Errorf("got %v, and the server received %d", err, server.received)
		}
	})
}

func TestLeaseLapsesByEitherClockAndForGood(t *testing.T) {
	for name, lapse := range map[string]func(*instant){
		"the machine was suspended":   func(i *instant) { i.wall = i.wall.Add(-time.Hour) },
		"the wall clock was set back": func(i *instant) { i.monotonic = i.monotonic.Add(-time.Hour) },
	} {
		_, lease, work := leadingClient(t, &slowServer{})
		lapse(&lease.lock.renewed)
		renew := func(context.Context, resourcelock.LeaderElectionRecord) error { return nil }
		if err := lease.lock.write(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}, renew); err != nil {
			t.Fatal(err)
		}
		if lease.Held() || !errors.Is(context.Cause(work), ErrLeaseLost) {
			t.Errorf("%s: the work goes on after a renewal", name)
		}
	}
}

func TestWorkThatIsHandedOverNeedsOnlyTheSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, own, _ := leadingClient(t, &slowServer{})
		time.Sleep(9 * time.Second)
		_, successor, _ := leadingClient(t, &slowServer{})
		if !own.HandOver(successor) {
			t.Fatal("the work was not handed over, though both Leases are held")
		}
		time.Sleep(9 * time.Second)
		if err := client.CheckFence(); err != nil {
			t.Errorf("while the successor is held: %v", err)
		}
		time.Sleep(time.Second)
		if client.CheckFence() == nil {
			t.Error("a write is allowed after the successor has lapsed")
		}
	})
}

func TestWorkIsNotHandedOverAfterALapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, own, _ := leadingClient(t, &slowServer{})
		time.Sleep(10 * time.Second)
		_, successor, _ := leadingClient(t, &slowServer{})
		if own.HandOver(successor) || client.CheckFence() == nil {
			t.Error("work goes on, though another replica may have had its clusters meanwhile")
		}
	})
}
