package process

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"time"
)

// Session is a running child that answers one request after another.
// The command's Timeout bounds each exchange. It is not safe for concurrent use.
type Session struct {
	timeout time.Duration
	cmd     *exec.Cmd
	stdin   io.Writer
	stdout  *bufio.Reader
	cancel  context.CancelCauseFunc
	explain func(error) error
}

// Start starts a session, which the caller must close.
func (c Command) Start() (*Session, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	cmd, stderr := c.prepare(ctx)
	s := &Session{timeout: c.Timeout, cmd: cmd, cancel: cancel}
	s.explain = func(err error) error { return c.explain(ctx, cmd, err, stderr) }
	if err := s.start(); err != nil {
		defer cancel(nil)
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Session) start() error {
	stdin, err := s.cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	s.stdin, s.stdout = stdin, bufio.NewReader(stdout)
	return s.cmd.Start()
}

// Exchange sends a request, and calls read for the answer. The read function must fail only if reading does.
// The session is then over, and the error says how the child ended.
func (s *Session) Exchange(request string, read func(*bufio.Reader) error) error {
	deadline := time.AfterFunc(s.timeout, func() { s.cancel(errDeadline) })
	defer deadline.Stop()
	_, err := io.WriteString(s.stdin, request)
	if err == nil {
		err = read(s.stdout)
	}
	if err != nil {
		defer s.cancel(nil)
		return s.explain(s.cmd.Wait())
	}
	return nil
}

// Close ends the child.
func (s *Session) Close() {
	s.cancel(nil)
	_ = s.cmd.Wait() // it was killed, or has been waited for
}
