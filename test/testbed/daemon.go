package testbed

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"time"
)

// Daemon is a running weir run.
type Daemon struct {
	*Process
	// Address is where it listens, and URL is its API.
	Address, URL string
}

// StartDaemon runs the program as a daemon, at a free address if given none, and waits until it listens.
func StartDaemon(ctx context.Context, program, address, log string, env []string, args ...string) (d *Daemon, err error) {
	if address == "" {
		address, err = FreeAddress()
		if err != nil {
			return nil, err
		}
	}
	command := exec.Command(program, append([]string{"run", "--listen", address}, args...)...)
	// The tests may run in a pod, which is not one of this cluster.
	command.Env = append(os.Environ(), "KUBERNETES_SERVICE_HOST=")
	command.Env = append(command.Env, env...)
	return startDaemon(ctx, command, address, log)
}

func startDaemon(ctx context.Context, command *exec.Cmd, address, log string) (d *Daemon, err error) {
	d = &Daemon{Address: address, URL: "http://" + address}
	d.Process, err = Start(command, log)
	if err != nil {
		return nil, err
	}
	return d, d.Await(ctx, func() bool { return d.Probe("/healthz") == http.StatusOK })
}

// probeTimeout ends the probe of a daemon that takes the connection and never answers. It is long, for a loaded machine.
const probeTimeout = time.Minute

// Probe gives the status code of a path, or 0 if there is no answer.
func (d *Daemon) Probe(path string) int {
	client := &http.Client{Timeout: probeTimeout}
	response, err := client.Get(d.URL + path)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}
