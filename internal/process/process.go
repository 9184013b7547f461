// Package process runs child programs so that none can hang, flood or leak:
// each has a deadline, its own process group, bounded output, and an error
// that says how it ended.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/redact"
)

const (
	maxStdout = 64 << 20
	maxStderr = 16 << 10
	// pipeGrace is how long a finished child's own children may keep its output open.
	pipeGrace = time.Second
)

// Command is a program to run.
type Command struct {
	// Name is what errors call it, such as "git fetch".
	Name    string
	Args    []string
	Dir     string
	Env     []string
	Stdin   []byte
	Timeout time.Duration
	// Secrets are masked in errors.
	Secrets redact.Secrets
}

// Error says how a child ended, and what it said.
type Error struct {
	Name string
	// Outcome completes a sentence that begins with the name.
	Outcome string
	// Stderr is the child's standard error as one line, for a message. Lines has it line by line, for a caller that
	// must tell them apart. Secrets are masked in both.
	Stderr   string
	Lines    []string
	TimedOut bool
	// Code is the exit status, if it exited.
	Code int
}

func (e *Error) Error() string {
	if e.Stderr == "" {
		return e.Name + " " + e.Outcome
	}
	return e.Name + " " + e.Outcome + ": " + e.Stderr
}

var errDeadline = errors.New("deadline passed")

// Output runs the command to its end and returns what it printed.
func (c Command) Output(ctx context.Context) ([]byte, error) {
	stdout, _, err := c.Outputs(ctx)
	return stdout, err
}

// Outputs is like Output, but also gives the standard error of a command that succeeds, as an Error would have it.
func (c Command) Outputs(ctx context.Context) ([]byte, string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, errDeadline)
	defer cancel()
	stdout := &boundedBuffer{limit: maxStdout, overflow: cancel}
	cmd, stderr := c.prepare(ctx)
	cmd.Stdout = stdout
	if c.Stdin != nil {
		cmd.Stdin = bytes.NewReader(c.Stdin)
	}
	err := cmd.Run()
	if stdout.overflowed {
		return nil, "", &Error{Name: c.Name, Outcome: fmt.Sprintf("printed more than %d MiB", maxStdout>>20)}
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, "", c.explain(ctx, cmd, err, stderr)
	}
	return stdout.data.Bytes(), oneLine(stderr.lines(c.Secrets)), nil
}

func (c Command) prepare(ctx context.Context) (*exec.Cmd, *boundedBuffer) {
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	stderr := &boundedBuffer{limit: maxStderr, overflow: func() {}}
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = c.Dir, c.Env, stderr, pipeGrace
	isolate(cmd)
	return cmd, stderr
}

func (c Command) explain(ctx context.Context, cmd *exec.Cmd, err error, stderr *boundedBuffer) error {
	lines := stderr.lines(c.Secrets)
	e := &Error{Name: c.Name, Stderr: oneLine(lines), Lines: lines}
	switch {
	case errors.Is(context.Cause(ctx), errDeadline):
		e.TimedOut = true
		e.Outcome = fmt.Sprintf("did not finish in %s, so it and its children were ended with SIGKILL", c.Timeout)
	case ctx.Err() != nil:
		return fmt.Errorf("%s was interrupted: %w", c.Name, context.Cause(ctx))
	case cmd.ProcessState == nil:
		e.Outcome = "could not start: " + err.Error()
	case signalOf(cmd.ProcessState) != "":
		e.Outcome = "was killed by " + signalOf(cmd.ProcessState)
		killGroup(cmd)
	default:
		e.Code = cmd.ProcessState.ExitCode()
		e.Outcome = fmt.Sprint("exited with code ", e.Code)
	}
	return e
}

// boundedBuffer keeps the first bytes written to it, and drops the rest.
type boundedBuffer struct {
	data       bytes.Buffer
	limit      int
	overflow   func()
	overflowed bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	room := b.limit - b.data.Len()
	b.data.Write(p[:min(room, len(p))])
	if len(p) > room {
		b.overflowed = true
		b.overflow()
	}
	return len(p), nil
}

// lines returns the lines that were kept and are not empty, with secrets masked. A secret may span several lines.
func (b *boundedBuffer) lines(secrets redact.Secrets) []string {
	isBreak := func(r rune) bool { return r == '\n' || r == '\r' }
	lines := strings.FieldsFunc(b.data.String(), isBreak)
	if b.overflowed && len(lines) > 0 {
		lines[len(lines)-1] = "…" // A line that was cut could end in half a secret.
	}
	return strings.FieldsFunc(secrets.Redact(strings.Join(lines, "\n")), isBreak)
}

func oneLine(lines []string) string { return strings.Join(lines, "; ") }
