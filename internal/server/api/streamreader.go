package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// streamReader decodes an answer that has one JSON value to a line. It gives up on a daemon that falls silent.
type streamReader struct {
	// ctx is that of the request, which the watchdog cancels.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	body     io.ReadCloser
	decoder  *json.Decoder
}

// openStream makes a request. The caller must close the reader.
func (c *Client) openStream(ctx context.Context, method, route string, body []byte) (*streamReader, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("it has said nothing for %s", silence)) })
	defer watchdog.Stop()
	answer, err := c.open(ctx, method, route, body)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return &streamReader{ctx: ctx, cancel: cancel, watchdog: watchdog, body: answer, decoder: json.NewDecoder(answer)}, nil
}

// next decodes one value. The time between two calls is not silence, since a pager may keep the caller waiting.
func (s *streamReader) next(value any) error {
	s.watchdog.Reset(silence)
	defer s.watchdog.Stop()
	if err := s.decoder.Decode(value); err != nil {
		return cause(s.ctx, err)
	}
	return nil
}

func (s *streamReader) close() {
	s.body.Close()
	s.cancel(nil)
}
