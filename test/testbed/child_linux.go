package testbed

import "syscall"

// A group of its own keeps Ctrl-C from a child, so that its parent can stop it in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
