package worker

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// programName is a worker's first argument, as ps shows it. The second is the job's name.
const programName = "weir-worker"

// child is the parent's end of a worker.
type child struct {
	cmd *exec.Cmd
	// stdin closes when this process ends, which ends the worker.
	stdin   io.Closer
	encoder *gob.Encoder
	decoder *gob.Decoder
	// exited is closed when the process has been waited for. Only then may crash be read.
	exited chan struct{}
	// crash is the line with which the Go runtime ended the worker.
	crash string
}

func startChild(job string) (*child, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: program, Args: []string{programName, job}}
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	err = errors.Join(errIn, errOut, errErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	c.encoder, c.decoder = gob.NewEncoder(stdin), gob.NewDecoder(stdout)
	go func() {
		defer close(c.exited)
		c.crash = relay(stderr)
		_ = cmd.Wait() // ProcessState has the outcome.
	}()
	return c, nil
}

// ownProgram is the running program, on Linux even after an upgrade has replaced its file.
func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// relay passes on the warnings that a library prints. Of a crash it keeps the cause, and drops the stacks.
func relay(stderr io.Reader) (crash string) {
	lines := bufio.NewReader(stderr)
	for {
		line, err := lines.ReadString('\n')
		switch {
		case err != nil:
			return crash
		case crash != "", strings.HasPrefix(line, "runtime: "):
		case strings.HasPrefix(line, "fatal error: "), strings.HasPrefix(line, "panic: "):
			crash = strings.TrimSpace(line)
		default:
			fmt.Fprint(os.Stderr, line)
		}
	}
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // It may have ended already.
}

// stop ends the worker, and waits until it has gone.
func (c *child) stop() {
	c.kill()
	<-c.exited
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// causeOfDeath explains why a worker that has been stopped broke off a job with an error.
func (c *child) causeOfDeath(l limits, err error) error {
	switch {
	case c.cmd.ProcessState.ExitCode() == exitOutOfMemory:
		return LimitError(fmt.Sprintf("it needs more memory than the limit of %d MiB", l.Large>>20))
	case strings.Contains(c.crash, "stack overflow"):
		return LimitError("it recurses without end, as when something includes itself")
	case c.crash != "":
		return JobError("it crashed on this input: " + c.crash)
	}
	return fmt.Errorf("its worker process ended (%s): %w", c.cmd.ProcessState, err)
}
