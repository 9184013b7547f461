//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// isolate gives the child a session of its own. It then leads a process group
// that can be ended as one, and has no terminal on which to prompt.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error {
		killGroup(cmd)
		return nil
	}
}

func killGroup(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be gone
}

// signalOf names the signal that ended a process, and its likely cause.
func signalOf(state *os.ProcessState) string {
	status, ok := state.Sys().(syscall.WaitStatus)
	if !ok || !status.Signaled() {
		return ""
	}
	name := unix.SignalName(status.Signal())
	switch status.Signal() {
	case syscall.SIGKILL:
		return name + " (most likely the kernel ran out of memory: check the memory limit)"
	case syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGABRT, syscall.SIGILL:
		return name + " (it crashed)"
	}
	return name + " (sent by another process)"
}
