package testbed

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Proxy stands where a load balancer would, before the API server. It speaks
// HTTP/2, records every request, and goes wrong as it is told to.
type Proxy struct {
	Gate
	// Access is weir's, through the proxy.
	Access Access
	server *httptest.Server
	// silent has watches pass nothing on, and never end.
	silent atomic.Bool

	mu       sync.Mutex
	requests []Request
	watches  map[*http.Request]context.CancelFunc
}

// Request is one that the proxy has seen.
type Request struct {
	Method string
	URL    url.URL
}

func (r Request) String() string { return r.Method + " " + r.URL.RequestURI() }

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool { return r.URL.Query().Get("watch") == "true" }

// IsLease reports whether the request is for a Lease.
func (r Request) IsLease() bool { return strings.Contains(r.URL.Path, "/leases") }

// Writes reports whether the request writes anything, or dry-runs a write, other than a Lease.
func (r Request) Writes() bool {
	return r.Method != http.MethodGet && !r.IsLease() && !strings.HasSuffix(r.URL.Path, "reviews")
}

// Describe gives the request as the proxy records it.
func Describe(r *http.Request) Request { return Request{r.Method, *r.URL} }

// StartProxy starts a proxy. The client's own token is passed on.
func (c *Cluster) StartProxy() (*Proxy, error) {
	target, err := url.Parse(c.Weir.Server)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(Access{CA: c.Weir.CA}.Config())
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	upstream := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet,
	}
	p := &Proxy{Access: c.Weir, watches: map[*http.Request]context.CancelFunc{}}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.relay(w, r, upstream)
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	p.Access.Server = p.server.URL
	p.Access.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return p, nil
}

func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	request := Describe(r)
	p.mu.Lock()
	p.requests = append(p.requests, request)
	p.mu.Unlock()
	next := upstream
	if request.IsWatch() {
		next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.watch(w, r, upstream) })
	}
	p.Serve(w, r, next)
}

func (p *Proxy) watch(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	p.mu.Lock()
	p.watches[r] = cancel
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, r)
	}()
	muted := false
	upstream.ServeHTTP(filter{w, func(data []byte) []byte {
		muted = muted || p.silent.Load()
		if muted {
			return nil
		}
		return data
	}}, r.WithContext(ctx))
	if muted || p.silent.Load() {
		<-ctx.Done()
	}
}

// filter changes what is written to a client.
type filter struct {
	http.ResponseWriter
	change func([]byte) []byte
}

func (f filter) Write(data []byte) (int, error) {
	_, err := f.ResponseWriter.Write(f.change(data))
	return len(data), err
}

func (f filter) Unwrap() http.ResponseWriter { return f.ResponseWriter }

// SilenceWatches has watches, open or new, go quiet for good while their connection lives.
func (p *Proxy) SilenceWatches(silent bool) { p.silent.Store(silent) }

// ResetWatches cuts every open watch.
func (p *Proxy) ResetWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cancel := range p.watches {
		cancel()
	}
}

// Watching counts the open watches whose path ends so.
func (p *Proxy) Watching(suffix string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.watches {
		if strings.HasSuffix(r.URL.Path, suffix) {
			n++
		}
	}
	return n
}

// Take returns the requests since the last call, less those for Leases and watches.
func (p *Proxy) Take() []Request {
	return slices.DeleteFunc(p.TakeAll(), func(r Request) bool { return r.IsLease() || r.IsWatch() })
}

// TakeAll returns every request since the last call.
func (p *Proxy) TakeAll() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
}
