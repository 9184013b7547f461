package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// requestTimeout is past the 30 s that a webhook may take, so that the server gets to name it.
	requestTimeout = 40 * time.Second
	// quickRetries hide a dropped connection or a passing 5xx. Longer outages are the caller's to retry.
	quickRetries    = 3
	quickRetryDelay = 50 * time.Millisecond

	jsonType = "application/json"
)

type request struct {
	method      string
	path        string
	query       url.Values
	contentType string
	accept      string
	body        []byte
	// timeout is requestTimeout if zero.
	timeout time.Duration
	// once turns quick retries off.
	once bool
}

type response struct {
	body     []byte
	created  bool
	warnings []string
}

// UnreachableError is a request that got no whole answer.
type UnreachableError struct {
	Server string
	Err    error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("no answer from the API server at %s: %v", e.Server, e.Err)
}

func (e *UnreachableError) Unwrap() error { return e.Err }

func (c *Client) do(ctx context.Context, r request) (result response, err error) {
	err = c.stream(ctx, r, func(reply *http.Response) (err error) {
		result = response{created: reply.StatusCode == http.StatusCreated}
		warnings, _ := utilnet.ParseWarningHeaders(reply.Header["Warning"]) // a malformed one is left out
		for _, warning := range warnings {
			result.warnings = append(result.warnings, warning.Text)
		}
		result.body, err = io.ReadAll(reply.Body)
		return err
	})
	return result, err
}

// stream sends a request until it is answered, and has read take the answer.
func (c *Client) stream(ctx context.Context, r request, read func(*http.Response) error) error {
	if err := c.connection.credentials.logIn(ctx); err != nil {
		return c.unreachable(ctx, err)
	}
	timeout := cmp.Or(r.timeout, requestTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, &UnreachableError{c.Server(), deadlineError(timeout)})
	defer cancel()
	retries := 0
	for delay := quickRetryDelay; ; delay = min(3*delay, 2*time.Second) {
		err := c.attempt(ctx, r, read)
		if err == nil {
			return nil
		}
		wait := delay
		if apierrors.IsTooManyRequests(err) { // The server's rate limit is waited out, up to the deadline.
			if seconds, told := apierrors.SuggestsClientDelay(err); told {
				wait = time.Duration(seconds) * time.Second
			}
		} else {
			retries++
			if r.once || retries > quickRetries || !transient(err) {
				return err
			}
		}
		if !pace.Sleep(ctx, wait) {
			return err
		}
	}
}

type deadlineError time.Duration

func (d deadlineError) Error() string { return "waited " + time.Duration(d).String() }

func (c *Client) attempt(ctx context.Context, r request, read func(*http.Response) error) error {
	target := *c.connection.server
	target.Path, target.RawPath = strings.TrimSuffix(target.Path, "/")+r.path, ""
	target.RawQuery = r.query.Encode()
	request, err := http.NewRequestWithContext(ctx, cmp.Or(r.method, http.MethodGet), target.String(),
		bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", cmp.Or(r.accept, jsonType))
	if r.body != nil {
		request.Header.Set("Content-Type", cmp.Or(r.contentType, jsonType))
	}
	reply, err := c.http.Do(request)
	if errors.Is(err, ErrLeaseLost) {
		return ErrLeaseLost
	}
	if err != nil {
		return c.unreachable(ctx, errors.Unwrap(err))
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		return statusError(reply)
	}
	if err := read(reply); err != nil {
		if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
			return err
		}
		return c.unreachable(ctx, err)
	}
	return nil
}

func (c *Client) unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return &UnreachableError{c.Server(), err}
}

func statusError(reply *http.Response) error {
	const maxBody, maxText = 4 << 20, 200
	body, _ := io.ReadAll(io.LimitReader(reply.Body, maxBody)) // the status code is enough to go on
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Kind != "Status" {
		// A proxy's page, or the server's for a path that it does not serve.
		text := strings.Join(strings.Fields(strings.ToValidUTF8(string(body[:min(len(body), maxText)]), "")), " ")
		status = metav1.Status{Message: strings.TrimSuffix("the server answered "+reply.Status+": "+text, ": ")}
	}
	status.Code = int32(reply.StatusCode)
	seconds, err := strconv.ParseInt(reply.Header.Get("Retry-After"), 10, 32)
	if err == nil && seconds > 0 && reply.StatusCode == http.StatusTooManyRequests {
		status.Details = &metav1.StatusDetails{RetryAfterSeconds: int32(seconds)}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// getJSON reads a path into a typed value.
func getJSON[T any](ctx context.Context, c *Client, r request) (value T, err error) {
	reply, err := c.do(ctx, r)
	if err == nil {
		err = json.Unmarshal(reply.body, &value)
	}
	return value, err
}
