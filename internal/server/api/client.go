package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// quick bounds what the daemon answers from memory or with a read or two, and slow what may wait for a pass or for git.
	quick, slow = 20 * time.Second, 10 * time.Minute
	// silence is how long a stream may bring nothing, heartbeats included.
	silence = 60 * heartbeat
)

// Client talks to a daemon.
type Client struct {
	base *url.URL
	http *http.Client
	// transport is that of http, less the API key.
	transport http.RoundTripper
	// leader is nil if the client stays at one address.
	leader Leader
	// Token is a Kubernetes token, or "". Without one, the history names User.
	Token, User string
	// App is the one that requests are for, or "" for all.
	App string
}

// NewClient returns a client for the daemon at an address, whose scheme defaults to http.
func NewClient(address string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--url must be like http://127.0.0.1:3030")
	}
	return &Client{base: base, http: &http.Client{Transport: http.DefaultTransport}, transport: http.DefaultTransport}, nil
}

// Trust has the client take only certificates that the authorities in a file have signed. It must come before UseKeys.
func (c *Client) Trust(caFile string) error {
	roots, err := cert.NewPool(caFile)
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	c.http, c.transport = &http.Client{Transport: transport}, transport
	return nil
}

// Page is the address of the web page, less any password.
func (c *Client) Page() string {
	page := *c.base
	page.User = nil
	return strings.TrimSuffix(page.String(), "/") + "/"
}

// UnreachableError means that no daemon has got the request.
type UnreachableError struct {
	URL string
	Err error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("no daemon answers at %s: %v", e.URL, e.Err)
}

// open makes one request, and gives the body of a successful answer. A route that begins with a slash is outside
// weir's own API.
func (c *Client) open(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	if c.leader != nil {
		c = c.at(c.leader.Address())
	}
	request, err := c.newRequest(ctx, method, route, body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.transportError(ctx, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, c.responseError(response)
	}
	return response.Body, nil
}

func (c *Client) newRequest(ctx context.Context, method, route string, body []byte) (*http.Request, error) {
	if !strings.HasPrefix(route, "/") {
		route = prefix + route
	}
	address := strings.TrimSuffix(c.base.String(), "/") + route
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.App != "" {
		query := request.URL.Query()
		query.Set("app", c.App)
		request.URL.RawQuery = query.Encode()
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	request.Header.Set(access.UserHeader, url.QueryEscape(c.User))
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request, nil
}

// transportError explains a request that has had no answer.
func (c *Client) transportError(ctx context.Context, err error) error {
	if noKey, ok := errors.AsType[keyError](err); ok {
		return noKey
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &object.HintedError{
			Err: fmt.Errorf("cannot trust the daemon at %s: %w", c.base.Redacted(), untrusted.Err),
			Hint: "Give a file with the authority that has signed its certificate in $WEIR_CA_FILE, " +
				"and use a name that the certificate has.",
		}
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return &object.HintedError{
			Err:  &UnreachableError{c.base.Redacted(), dial.Err},
			Hint: "Start one with weir run, or give its address with --url.",
		}
	}
	return fmt.Errorf("no answer from the daemon at %s: %w", c.base.Redacted(), cause(ctx, errors.Unwrap(err)))
}

// responseError explains an answer that is not a success.
func (c *Client) responseError(response *http.Response) error {
	// This is how Go's TLS servers answer plain HTTP.
	if response.StatusCode == http.StatusBadRequest && response.ProtoMinor == 0 && c.base.Scheme == "http" {
		return &object.HintedError{
			Err:  errors.New(c.base.Redacted() + " takes only TLS"),
			Hint: "Begin its address with https://.",
		}
	}
	var failure Failure
	if err := json.NewDecoder(response.Body).Decode(&failure); err != nil || failure.Message == "" {
		return &object.HintedError{
			Err:  fmt.Errorf("%s answered %s", c.base.Redacted(), response.Status),
			Hint: "Check that --url is the address of a weir daemon, as new as this command.",
		}
	}
	return &object.HintedError{Err: errors.New(failure.Message), Hint: failure.Hint}
}

// cause prefers the reason that ctx has ended, if it has.
func cause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func call[T any](
	ctx context.Context, c *Client, timeout time.Duration, method, route string, body []byte,
) (value T, err error) {
	err = c.send(ctx, method, func(c *Client) error {
		value, err = callOnce[T](ctx, c, timeout, method, route, body)
		return err
	})
	return value, err
}

func callOnce[T any](
	ctx context.Context, c *Client, timeout time.Duration, method, route string, body []byte,
) (value T, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("waited %s", timeout))
	defer cancel()
	answer, err := c.open(ctx, method, route, body)
	if err != nil {
		return value, err
	}
	defer answer.Close()
	if err := json.NewDecoder(answer).Decode(&value); err != nil {
		return value, fmt.Errorf("cannot read the answer from %s: %w", c.base.Redacted(), cause(ctx, err))
	}
	return value, nil
}

// Call makes a request that may be slow. A route that begins with a slash is outside weir's own API.
func Call[T, B any](ctx context.Context, c *Client, method, route string, request B) (value T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return value, err
	}
	return call[T](ctx, c, slow, method, route, body)
}

// Status gets the daemon's status.
func (c *Client) Status(ctx context.Context) (status.Source, error) {
	return call[status.Source](ctx, c, quick, http.MethodGet, "status", nil)
}

// Explain gets all that is known of one object.
func (c *Client) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	return call[status.Explanation](ctx, c, quick, http.MethodGet, "explain?id="+url.QueryEscape(pattern.String()), nil)
}

// Doctor has the daemon check what it depends on.
func (c *Client) Doctor(ctx context.Context) ([]status.Check, error) {
	answer, err := call[Checks](ctx, c, slow, http.MethodGet, "doctor", nil)
	return answer.Checks, err
}

// Holds gets the held deletions.
func (c *Client) Holds(ctx context.Context, only []object.Pattern) ([]status.Hold, error) {
	answer, err := call[Holds](ctx, c, slow, http.MethodGet, "holds?"+ids(only).Encode(), nil)
	return answer.Held, err
}

func ids(patterns []object.Pattern) url.Values {
	query := url.Values{}
	for _, pattern := range patterns {
		query.Add("id", pattern.String())
	}
	return query
}

// Workloads lists the workloads, with their tags if the listing asks for a scan.
func (c *Client) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	route, query := "workloads?", ids(listing.Only)
	query.Set("namespace", listing.Namespace)
	if listing.Scan {
		route = "images?"
		query.Set("limit", fmt.Sprint(listing.Limit))
	}
	answer, err := call[Workloads](ctx, c, slow, http.MethodGet, route+query.Encode(), nil)
	return answer.Workloads, err
}

// Prune confirms held deletions.
func (c *Client) Prune(ctx context.Context, confirmed []status.Confirmation) (status.Sync, error) {
	return Call[status.Sync](ctx, c, http.MethodPost, "prune", Confirmations{confirmed})
}

// Control changes the controls.
func (c *Client) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	return Call[status.ControlResult](ctx, c, http.MethodPost, "controls", change)
}

// Sync has the daemon fetch and sync, and passes its events on.
func (c *Client) Sync(ctx context.Context, request controller.SyncRequest, observer status.Observer) (status.Sync, error) {
	return c.followSync(ctx, request.TimeoutSeconds, func(c *Client, timeout float64) (status.Event, error) {
		sent := request
		sent.TimeoutSeconds = timeout
		// The next leader must neither run a hook once more, nor let through a commit that has been pushed since.
		request.RetryHooks, request.Override = false, ""
		return follow(ctx, c, "sync", sent, observer, "The sync may have gone on. See: weir status")
	})
}

// Preview gets the dry run of each app.
func (c *Client) Preview(ctx context.Context, request controller.PreviewRequest) ([]status.Preview, error) {
	query := url.Values{"for": {string(request.For)}, "revision": {request.Revision}}
	answer, err := call[Previews](ctx, c, slow, http.MethodGet, "preview?"+query.Encode(), nil)
	return answer.Previews, err
}

// Approve has the daemon apply a commit that needs approval, and passes its events on.
func (c *Client) Approve(
	ctx context.Context, request controller.ApprovalRequest, observer status.Observer,
) (status.Sync, error) {
	return c.followSync(ctx, request.TimeoutSeconds, func(c *Client, timeout float64) (status.Event, error) {
		request.TimeoutSeconds = timeout
		return follow(ctx, c, "approve", request, observer, "It may have been approved, and gone on. See: weir status")
	})
}

// Release has the daemon commit a change, and passes its events on.
func (c *Client) Release(
	ctx context.Context, request update.Request, observer status.Observer,
) (status.ImageUpdate, error) {
	r := &continuedRelease{request: request, observer: observer, began: time.Now()}
	err := c.repeat(ctx, func(c *Client) error { return r.ask(ctx, c) })
	if errors.Is(err, errFailed) {
		err = nil
	}
	return r.report, err
}

// follow reads a stream of events, and returns its last.
func follow[B any](
	ctx context.Context, c *Client, route string, request B, observer status.Observer, hint string,
) (status.Event, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return status.Event{}, err
	}
	events, err := c.openStream(ctx, http.MethodPost, route, body)
	if err != nil {
		return status.Event{}, err
	}
	defer events.close()
	last := status.Step{Name: "starting", Since: time.Now()}
	for {
		var event status.Event
		err := events.next(&event)
		switch {
		case err != nil:
			return status.Event{}, &object.HintedError{
				Err:  fmt.Errorf("lost touch with the daemon while it was %s: %w", last, err),
				Hint: hint,
			}
		case event.Report != nil, event.Release != nil && event.Release.Done:
			return event, nil
		case event.Step != nil:
			last = *event.Step
		}
		observer(event)
	}
}
