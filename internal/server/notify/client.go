package notify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// answerError is a server's refusal. Its body is never shown, since it may quote the URL.
type answerError struct {
	code       int
	body       string
	retryAfter time.Duration
}

func (e *answerError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
}

// client follows no redirect, which would turn the POST into a GET, or take a token elsewhere.
var client = &http.Client{
	Timeout:       15 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Client makes requests whose errors show neither the URL nor the answer.
type Client struct {
	UserAgent string
	// Transport and Timeout may be left out.
	Transport http.RoundTripper
	Timeout   time.Duration
}

// Post sends JSON, unless the header names another type, and returns the body of a successful answer.
func (c Client) Post(ctx context.Context, address string, header http.Header, body []byte) ([]byte, error) {
	header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/json"))
	return c.request(ctx, http.MethodPost, address, header, body)
}

// maxAnswer is far more than GitLab's description of a project, which is the largest answer that is used.
const maxAnswer = 1 << 20

// request returns the body of a successful answer.
func (c Client) request(ctx context.Context, method, address string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is malformed")
	}
	request.Header = header.Clone()
	request.Header.Set("User-Agent", cmp.Or(header.Get("User-Agent"), c.UserAgent))
	via := *client
	via.Transport, via.Timeout = cmp.Or(c.Transport, via.Transport), cmp.Or(c.Timeout, via.Timeout)
	response, err := via.Do(request)
	if err != nil {
		return nil, withoutURL(err, request.URL)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // a message has arrived, however its answer ends
	if response.StatusCode < http.StatusMultipleChoices {
		return text, nil
	}
	return nil, &answerError{response.StatusCode, string(text), retryAfter(response.Header)}
}

// withoutURL gives an error that does not show the URL, which may be a secret. It also leaves out the local port, so
// that a lasting failure keeps its words and is logged once.
func withoutURL(err error, address *url.URL) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("cannot look up its host: " + lookup.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	text := err.Error() // It may quote a malformed answer, which in turn may quote the URL.
	for _, part := range []string{address.EscapedPath(), address.RawQuery} {
		if len(part) > 1 {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	return errors.New(text)
}

// retryAfter is not positive if an answer does not say. GitHub gives the end of its hourly limit in a header of its own.
func retryAfter(header http.Header) time.Duration {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	if err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return time.Until(time.Unix(reset, 0))
	}
	return 0
}
