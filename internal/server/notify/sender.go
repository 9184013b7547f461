package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/pace"
)

// sender sends to one server, one request at a time.
type sender struct {
	name      string
	userAgent string
	log       *slog.Logger
	news      pace.Trigger
	failure   atomic.Pointer[string]
}

// answerError is a server's refusal. Its body is never shown, since it may quote the URL.
type answerError struct {
	code       int
	body       string
	retryAfter time.Duration
}

func (e *answerError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
}

// isPermanent reports whether it is the message that is at fault, so that sending it again would only hold up the next.
func isPermanent(err error) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && slices.Contains([]int{
		http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
	}, answer.code)
}

// run calls send whenever there is news, and again with backoff while it fails. Send reports false if it had nothing.
func (o *sender) run(ctx context.Context, send func(context.Context) (bool, error)) {
	for failures := 0; ctx.Err() == nil; {
		switch sent, err := send(ctx); {
		case err != nil && ctx.Err() == nil:
			failures++
			pace.Sleep(ctx, o.failed(err, failures))
		case sent:
			failures = 0
			o.failure.Store(nil)
		default:
			select {
			case <-o.news:
			case <-ctx.Done():
			}
		}
	}
}

func (o *sender) failed(err error, failures int) (wait time.Duration) {
	text := fmt.Sprintf("cannot tell %s: %v", o.name, err)
	if old := o.failure.Swap(&text); old == nil || *old != text {
		o.log.Warn(text)
	}
	if answer, ok := errors.AsType[*answerError](err); ok {
		wait = min(answer.retryAfter, time.Hour)
	}
	return max(wait, pace.Backoff(failures))
}

// A redirect would turn the POST into a GET, or take a token elsewhere.
var client = &http.Client{
	Timeout:       15 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (o *sender) post(ctx context.Context, address string, header http.Header, body []byte) error {
	header.Set("Content-Type", "application/json")
	_, err := o.request(ctx, http.MethodPost, address, header, body)
	return err
}

// maxAnswer is far more than GitLab's description of a project, which is the only answer that is used.
const maxAnswer = 1 << 20

// request returns the body of a successful answer.
func (o *sender) request(ctx context.Context, method, address string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is malformed")
	}
	request.Header = header.Clone()
	request.Header.Set("User-Agent", o.userAgent)
	response, err := client.Do(request)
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

// withoutURL also leaves out the local port, so that a lasting failure keeps its words and is logged once.
func withoutURL(err error, address *url.URL) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("cannot look up its host: " + lookup.Err)
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	} else if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	text := err.Error() // which may quote a malformed answer, and that the request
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
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil &&
		header.Get("X-Ratelimit-Remaining") == "0" {
		return time.Until(time.Unix(reset, 0))
	}
	return 0
}

func readURL(file string) (string, error) {
	text, err := document.ReadLine(file)
	address, malformed := url.Parse(text)
	if err == nil &&
		(malformed != nil || address.Host == "" || strings.Contains(text, " ") ||
			address.Scheme != "http" && address.Scheme != "https") {
		err = fmt.Errorf("%s must hold an https:// or http:// URL, and nothing else", file)
	}
	return text, err
}

// Check reports a file that cannot be used.
func (c Config) Check() error {
	for _, file := range slices.Concat(c.SlackFiles, c.JSONFiles) {
		if _, err := readURL(file); err != nil {
			return fmt.Errorf("cannot read a URL to notify: %w", err)
		}
	}
	if c.Commits.Host == "" {
		return nil
	}
	if _, err := document.ReadLine(c.Commits.TokenFile); err != nil {
		return fmt.Errorf("cannot read --commit-status-token-file: %w", err)
	}
	return nil
}
