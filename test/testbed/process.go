package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Root is the directory of the module.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "install.sh")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the testbed must be run from within weir's source tree")
}

// Tools is the directory of etcd, kubectl and the Kubernetes servers.
func Tools() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", "bin")
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		if _, err := os.Stat(filepath.Join(dir, program)); err != nil {
			return "", fmt.Errorf("%s is missing; get it with: make tools", program)
		}
	}
	return dir, nil
}

// Process is a child that does not outlive its parent.
type Process struct {
	command *exec.Cmd
	log     string
	done    chan struct{}
}

// Start runs a command in the background, with its output added to a log file.
func Start(command *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	command.Stdout, command.Stderr = file, file
	command.SysProcAttr = cmp.Or(command.SysProcAttr, childAttributes())
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{command: command, log: log, done: make(chan struct{})}
	go func() {
		_ = command.Wait() // Stop gives the exit status
		close(p.done)
	}()
	return p, nil
}

// PID is the process's ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Log is all that the process has written.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.log) // it was made before the process
	return string(data)
}

// Signal sends a signal, if the process still runs.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Stop sends a signal and waits for the exit status. A process that does not go is killed.
func (p *Process) Stop(signal syscall.Signal) int {
	p.Signal(signal)
	select {
	case <-p.done:
	case <-time.After(30 * time.Second):
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
	return p.command.ProcessState.ExitCode()
}

// Await polls until the process is ready, and gives the end of its log if it never is.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for !ready() {
		select {
		case <-p.done:
			return p.failure("has exited")
		case <-ctx.Done():
			return p.failure("is not ready")
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (p *Process) failure(what string) error {
	log := p.Log()
	return fmt.Errorf("%s %s; its log ends:\n%s", filepath.Base(p.command.Path), what, log[max(len(log)-2000, 0):])
}

// triedPorts are never tried again, since one that is handed out stays free until its server has started.
var triedPorts sync.Map

// FreeAddress finds a loopback address that nothing listens on. Its port is below the
// ephemeral range, or an outgoing connection could take it before the server does.
func FreeAddress() (string, error) {
	const first, ports = 10_000, 20_000
	err := errors.New("no port is left")
	for range 100 {
		port := first + rand.IntN(ports)
		_, tried := triedPorts.LoadOrStore(port, true)
		if tried {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", err
}

func listening(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	return err == nil && conn.Close() == nil
}
