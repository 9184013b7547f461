package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/time/rate"

	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// maxAnswer is four times the largest manifest that registries take.
	maxAnswer = 16 << 20
	// A request waits out a pause up to shortPause, and fails at once during a longer one.
	shortPause = 3 * time.Second
	// maxBackoff is short, since a person may be waiting to try again. A server's own wish is obeyed up to maxRetryAfter.
	maxBackoff, maxRetryAfter = time.Minute, 6 * time.Hour
)

// host carries every request that is made for one registry, to its token server and its storage too.
type host struct {
	address   string
	transport *http.Transport
	limiter   *rate.Limiter
	timeout   timeoutError
	userAgent string
	observe   func(path string, took time.Duration, ok bool)
	// allowsHTTP is set for a host that is insecure or on loopback. usesHTTP is set once it has shown that it has no TLS.
	allowsHTTP bool
	usesHTTP   atomic.Bool
	requests   atomic.Uint64
	// lastFailed is the repository of the last request, if that request failed.
	lastFailed atomic.Pointer[string]
	// helper and cloud cache the credentials that are costly to get.
	helper, cloud loginCache

	mu       sync.Mutex
	failures int
	paused   *pauseError
}

func newHost(address string, insecure bool, transport *http.Transport, config Config) *host {
	hostname := (&url.URL{Host: address}).Hostname()
	ip, _ := netip.ParseAddr(hostname) // A host name gives the zero address, which is not loopback.
	return &host{
		address: address, transport: transport, userAgent: config.UserAgent,
		timeout:    timeoutError{config.Timeout, cmp.Or(config.TimeoutName, "--registry-timeout")},
		observe:    config.Observe,
		limiter:    rate.NewLimiter(rate.Limit(config.RPS), int(min(math.Ceil(config.RPS), 10))),
		allowsHTTP: insecure || config.AllowHTTP || hostname == "localhost" || ip.IsLoopback(),
	}
}

// pauseError is a failure of a whole host. The host gets no request until the pause ends.
type pauseError struct {
	cause error
	until time.Time
}

func (e *pauseError) Error() string { return e.cause.Error() }
func (e *pauseError) Unwrap() error { return e.cause }

// RoundTrip implements http.RoundTripper. It reads the whole answer, so that one deadline covers the body too.
func (h *host) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if err := h.await(ctx); err != nil {
		return nil, err
	}
	h.requests.Add(1)
	began := time.Now()
	response, err := h.exchange(request)
	if h.observe != nil {
		h.observe(request.URL.Path, time.Since(began), err == nil && response.StatusCode < http.StatusBadRequest)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, errTooLarge), errors.Is(err, errPlainHTTP):
		return nil, err
	case err != nil && h.recordFailure(request):
		return nil, h.pause(err, 0)
	case err != nil:
		return nil, err
	}
	code := response.StatusCode
	switch {
	case code != http.StatusTooManyRequests && code < http.StatusInternalServerError:
		h.lastFailed.Store(nil)
	case code == http.StatusTooManyRequests || retryAfter(response) > 0 || h.recordFailure(request):
		return nil, h.pause(transport.CheckError(response), retryAfter(response))
	}
	return response, nil
}

var repositoryPath = regexp.MustCompile(`^/v2/(.+)/(tags|manifests|blobs)/[^/]+$`)

// recordFailure notes a failed request, and reports whether the whole host is failing. That is so if the API's root
// fails, or if the last request failed too and was for another repository.
func (h *host) recordFailure(request *http.Request) bool {
	match := repositoryPath.FindStringSubmatch(request.URL.Path)
	if match == nil {
		return request.URL.Path == "/v2/"
	}
	last := h.lastFailed.Swap(&match[1])
	return last != nil && *last != match[1]
}

// await waits for a short pause and for the rate limit. It checks for a pause again afterwards, so that a request that
// was queued when a pause began still obeys it.
func (h *host) await(ctx context.Context) error {
	for {
		if paused := h.inPause(); paused != nil {
			if time.Until(paused.until) > shortPause {
				return paused
			}
			pace.Sleep(ctx, time.Until(paused.until))
		}
		if err := h.limiter.Wait(ctx); err != nil {
			return errors.New("the time ran out while it waited for its turn (see --registry-rps)")
		}
		if h.inPause() == nil {
			return nil
		}
	}
}

func (h *host) inPause() *pauseError {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paused == nil || time.Now().After(h.paused.until) {
		return nil
	}
	return h.paused
}

// pause starts or extends a pause, for at least as long as the server has asked. Requests that were in flight together
// count as one failure.
func (h *host) pause(cause error, asked time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, wait := time.Now(), min(asked, maxRetryAfter)
	// Only time resets the count. A success proves little, since a host that limits pulls goes on listing tags.
	if h.paused != nil && now.Sub(h.paused.until) > 2*maxBackoff {
		h.failures = 0
	}
	if h.paused == nil || now.After(h.paused.until) {
		h.failures++
		wait = max(wait, pace.Exponential(time.Second, maxBackoff, h.failures))
	} else {
		wait = max(wait, h.paused.until.Sub(now))
	}
	h.paused = &pauseError{cause, now.Add(wait)}
	return h.paused
}

func retryAfter(response *http.Response) time.Duration {
	text := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return time.Until(at)
	}
	return 0
}

var (
	errTooLarge  = fmt.Errorf("the answer is larger than %d MiB", maxAnswer>>20)
	errPlainHTTP = errors.New("it sends weir to a plain HTTP address")
)

// exchange chooses the scheme itself: the library would send credentials in the clear to any private address.
func (h *host) exchange(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeoutCause(request.Context(), h.timeout.after, h.timeout)
	defer cancel()
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", h.userAgent)
	own := request.URL.Host == h.address
	switch {
	case own && h.usesHTTP.Load():
		request.URL.Scheme = "http"
	case own:
		request.URL.Scheme = "https"
	case request.URL.Scheme != "https" && !h.allowsHTTP:
		return nil, errPlainHTTP
	}
	response, err := h.send(request)
	if own && h.allowsHTTP && request.URL.Scheme == "https" && lacksTLS(err) {
		request.URL.Scheme = "http"
		response, err = h.send(request)
	}
	if own {
		h.usesHTTP.Store(err == nil && request.URL.Scheme == "http")
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err == nil && own {
		h.fixLinkScheme(response)
	}
	return response, err
}

func lacksTLS(err error) bool {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return notTLS || errors.Is(err, syscall.ECONNREFUSED)
}

func (h *host) send(request *http.Request) (*http.Response, error) {
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	if len(body) > maxAnswer {
		return nil, errTooLarge
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, err
}

// fixLinkScheme gives the link to the next page the scheme that the library expects of this host.
// The library would refuse to follow a link with any other.
func (h *host) fixLinkScheme(response *http.Response) {
	target, rest, found := strings.Cut(strings.TrimPrefix(response.Header.Get("Link"), "<"), ">")
	next, err := response.Request.URL.Parse(target)
	registry, _ := name.NewRegistry(h.address) // it is part of a reference that has been parsed
	if found && target != "" && err == nil {
		next.Scheme = registry.Scheme()
		response.Header.Set("Link", "<"+next.String()+">"+rest)
	}
}

type timeoutError struct {
	after   time.Duration
	setting string
}

func (e timeoutError) Error() string {
	return fmt.Sprintf("no answer in %s (%s)", e.after, e.setting)
}
