//go:build !unix

package process

import (
	"os"
	"os/exec"
)

// Without process groups and signals, a deadline ends the child alone.

func isolate(*exec.Cmd) {}

func killGroup(*exec.Cmd) {}

func signalOf(*os.ProcessState) string { return "" }
