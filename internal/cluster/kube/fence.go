package kube

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Fence makes the client refuse every later write, with ErrLeaseLost, unless the Lease is held.
// That covers retries, and the libraries that use RESTConfig.
func (c *Client) Fence(lease *Lease) { c.connection.fence.lease.Store(lease) }

// Restrict gives the fence one more check, whose error refuses a write. It must come before any request.
func (c *Client) Restrict(check func() error) { c.connection.fence.restriction = check }

// CheckFence returns an error if the client would refuse a write. It is for writes that go elsewhere, such as a push.
func (c *Client) CheckFence() error { return c.connection.fence.check() }

type withoutLease struct{}

// WithoutLease marks requests that any replica may make, such as a change to the controls.
func WithoutLease(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutLease{}, true)
}

// fence is the transport that stops writes once the Lease may have passed on. The API server does
// not do that: it accepts the writes of a process that was paused and still believes that it leads.
type fence struct {
	lease       atomic.Pointer[Lease]
	restriction func() error
	next        http.RoundTripper
}

func (f *fence) check() error {
	if lease := f.lease.Load(); lease != nil && !lease.Held() {
		return ErrLeaseLost
	}
	if f.restriction != nil {
		return f.restriction()
	}
	return nil
}

func (f *fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if !needsLease(request) {
		return f.next.RoundTrip(request)
	}
	if err := f.check(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a transport must close it, and it is only in memory
		}
		return nil, err
	}
	return f.next.RoundTrip(withFencedBody(request, f))
}

func needsLease(request *http.Request) bool {
	exempt := request.Context().Value(withoutLease{}) != nil
	dryRun := request.URL.Query().Get("dryRun") == metav1.DryRunAll
	return request.Method != http.MethodGet && !dryRun && !exempt
}

// withFencedBody checks the Lease again as the body is sent. A request may first wait long for its
// credentials or its connection, and the server does nothing until it has the body.
func withFencedBody(request *http.Request, f *fence) *http.Request {
	if request.Body == nil || request.Body == http.NoBody {
		return request
	}
	fenced := *request
	fenced.Body = fencedBody{request.Body, f}
	if request.GetBody != nil {
		fenced.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()
			return fencedBody{body, f}, err
		}
	}
	return &fenced
}

type fencedBody struct {
	io.ReadCloser
	fence *fence
}

func (b fencedBody) Read(p []byte) (int, error) {
	if err := b.fence.check(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
