package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/pace"
)

// sender sends to one server, one request at a time.
type sender struct {
	name    string
	client  Client
	log     *slog.Logger
	news    pace.Trigger
	failure atomic.Pointer[string]
	// failing, if it is set, is told of each failure that differs from the last.
	failing func(text string)
}

// isPermanent reports whether it is the message that is at fault, so that sending it again would only hold up the next.
func isPermanent(err error) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && slices.Contains([]int{
		http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
	}, answer.code)
}

// run calls send whenever there is news, and again with backoff while it fails. Send reports false if it had nothing.
func (s *sender) run(ctx context.Context, send func(context.Context) (bool, error)) {
	failures := 0
	for ctx.Err() == nil {
		sent, err := send(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			failures++
			pace.Sleep(ctx, s.failed(err, failures))
		case sent:
			failures = 0
			s.failure.Store(nil)
		default:
			select {
			case <-s.news:
			case <-ctx.Done():
			}
		}
	}
}

// failed records a failure, and gives the time to wait before the next try.
func (s *sender) failed(err error, failures int) (wait time.Duration) {
	text := fmt.Sprintf("cannot tell %s: %v", s.name, err)
	if old := s.failure.Swap(&text); old == nil || *old != text {
		s.log.Warn(text)
		if s.failing != nil {
			s.failing(text)
		}
	}
	if answer, ok := errors.AsType[*answerError](err); ok {
		wait = min(answer.retryAfter, time.Hour)
	}
	return max(wait, pace.Backoff(failures))
}

// IsURL reports whether a text is an http:// or https:// URL, and nothing else.
func IsURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && address.Host != "" && !strings.Contains(text, " ") &&
		(address.Scheme == "http" || address.Scheme == "https")
}

func readURL(file string) (string, error) {
	text, err := document.ReadLine(file)
	if err == nil && !IsURL(text) {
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
