package worker

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/internal/memlimit"
)

// exitOutOfMemory is the exit code of a worker that has passed its cap.
const exitOutOfMemory = 3

// server is a worker's own end: it does one job after another, until the parent goes.
type server[In, Out, Query, Answer any] struct {
	work    func(In, func(Query) Answer) (Out, error)
	decoder *gob.Decoder

	// mu guards encoder, which the job and its watchdog share.
	mu      sync.Mutex
	encoder *gob.Encoder
}

func newServer[In, Out, Query, Answer any](work func(In, func(Query) Answer) (Out, error)) *server[In, Out, Query, Answer] {
	// Input is read all the time, so that a job that loops still ends when the parent is killed.
	reader, writer := io.Pipe()
	go func() {
		_, _ = io.Copy(writer, os.Stdin)
		os.Exit(0)
	}()
	s := &server[In, Out, Query, Answer]{work: work, decoder: gob.NewDecoder(reader), encoder: gob.NewEncoder(os.Stdout)}
	os.Stdout = os.Stderr // What a library prints must not reach the encoder's stream.
	return s
}

func (s *server[In, Out, Query, Answer]) serve() {
	// A signal to the process group is for the parent, which decides what becomes of the job.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	debug.SetMaxStack(maxStack)
	memlimit.ReleaseStartupPages()
	for {
		var r request[In]
		must(s.decoder.Decode(&r))
		stopWatching := s.watchMemory(r.Limits)
		out, err := s.do(r.In)
		stopWatching()
		if err != nil {
			s.send(message[Out, Query]{Kind: failed, Error: err.Error()})
		} else {
			s.send(message[Out, Query]{Kind: succeeded, Out: out})
		}
	}
}

func (s *server[In, Out, Query, Answer]) do(in In) (out Out, err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("it crashed on this input: %v", cause)
		}
	}()
	return s.work(in, s.ask)
}

func (s *server[In, Out, Query, Answer]) ask(query Query) Answer {
	s.send(message[Out, Query]{Kind: asking, Query: query})
	var answer Answer
	must(s.decoder.Decode(&answer))
	return answer
}

func (s *server[In, Out, Query, Answer]) send(m message[Out, Query]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	must(s.encoder.Encode(m))
}

// watchMemory tells the parent when the job is no longer small, and ends the process when it passes the cap.
// It polls, since a limit of the operating system would count the address space that Go only reserves.
func (s *server[In, Out, Query, Answer]) watchMemory(l limits) (stop func()) {
	collectBelow(l.Small)
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		small := true
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			used := memlimit.InUse()
			if used > l.Large {
				os.Exit(exitOutOfMemory)
			}
			if small && used > l.Small {
				small = false
				collectBelow(l.Large)
				s.send(message[Out, Query]{Kind: grown})
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// collectBelow sets the garbage collector's target a little below a limit. The heap passes that target only if the
// live data needs it to, so garbage alone never takes a job over the limit.
func collectBelow(limit uint64) { debug.SetMemoryLimit(int64(limit / 10 * 9)) }

// must ends a worker whose stream has broken.
func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "fatal error:", err)
		os.Exit(2)
	}
}
