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

type withoutLease struct{}

// WithoutLease marks requests that any replica may make, such as a change to the controls.
func WithoutLease(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutLease{}, true)
}

// fence is the transport that stops writes once the Lease may have passed on. The API server does
// not do that: it accepts the writes of a process that was paused and still believes that it leads.
type fence struct {
	lease atomic.Pointer[Lease]
	next  http.RoundTripper
}

func (f *fence) RoundTrip(request *http.Request) (*http.Response, error) {
	lease := f.lease.Load()
	if lease == nil || !needsLease(request) {
		return f.next.RoundTrip(request)
	}
	if err := lease.Check(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a transport must close it, and it is only in memory
		}
		return nil, err
	}
	return f.next.RoundTrip(withFencedBody(request, lease))
}

func needsLease(request *http.Request) bool {
	exempt := request.Context().Value(withoutLease{}) != nil
	dryRun := request.URL.Query().Get("dryRun") == metav1.DryRunAll
	return request.Method != http.MethodGet && !dryRun && !exempt
}

// withFencedBody checks the Lease again as the body is sent. A request may first wait long for its
// credentials or its connection, and the server does nothing until it has the body.
func withFencedBody(request *http.Request, lease *Lease) *http.Request {
	if request.Body == nil || request.Body == http.NoBody {
		return request
	}
	fenced := *request
	fenced.Body = fencedBody{request.Body, lease}
	if request.GetBody != nil {
		fenced.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()
			return fencedBody{body, lease}, err
		}
	}
	return &fenced
}

type fencedBody struct {
	io.ReadCloser
	lease *Lease
}

func (b fencedBody) Read(p []byte) (int, error) {
	if err := b.lease.Check(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}
