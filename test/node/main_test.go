//go:build node

// Package node tests weir's image under a real kubelet. Each test runs itself again inside namespaces of its own,
// which have a whole cluster, a registry and a git host, and no route out.
package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	// The two variables give the directories of a machine to the tests and scripts inside the namespaces.
	runVariable, cacheVariable = "WEIR_NODE_RUN", "WEIR_NODE_CACHE"
	// earlierCommit is the oldest version from which an upgrade must work.
	earlierCommit = "7f99c7e"
)

// machine is what the tests share, outside their namespaces.
type machine struct {
	// interrupted ends at Ctrl-C.
	interrupted context.Context
	checkout    string
	// run lasts for one run of the tests, and cache from one run to the next.
	run, cache string
	// goEnv has the Go toolchain's directories, as NAME=VALUE.
	goEnv []string
	path  string
}

// host is nil inside the namespaces.
var host *machine

func TestMain(m *testing.M) {
	if os.Getenv(runVariable) != "" {
		m.Run()
		return
	}
	if err := runOutside(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runOutside(m *testing.M) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Ctrl-C may end whatever reads the output, and that must not end the tests before they have cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	host = &machine{interrupted: ctx}
	if err := host.check(); err != nil {
		return err
	}
	lock, err := host.lockCache()
	if err != nil {
		return err
	}
	defer lock.Close()
	host.run, err = os.MkdirTemp("", "weir-node-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(host.run)) }()
	if err := host.prepare(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// check names all that the machine lacks.
func (m *machine) check() (err error) {
	m.checkout, err = filepath.Abs("../..")
	if err != nil {
		return err
	}
	var lacking []error
	if os.Geteuid() != 0 {
		lacking = append(lacking, errors.New("these tests need root, since they run a kubelet"))
	}
	if _, err := ownCgroups(); err != nil {
		lacking = append(lacking, err)
	}
	m.path = filepath.Join(m.checkout, ".tools/bin") + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin"
	if err := os.Setenv("PATH", m.path); err != nil {
		return err
	}
	const programs = `apt-ftparchive buildah containerd dnsmasq docker-registry etcd flux git ip iptables kube-apiserver
		kube-controller-manager kube-proxy kube-scheduler kubectl kubelet mmdebstrap openssl runc script sshd unshare
		/usr/lib/cni/bridge`
	for program := range strings.FieldsSeq(programs) {
		if _, err := exec.LookPath(program); err != nil {
			lacking = append(lacking, fmt.Errorf("%s is missing; make test-node installs it", program))
		}
	}
	return errors.Join(lacking...)
}

// lockCache keeps a second run away from the store of images, which one set of namespaces mounts at a time.
func (m *machine) lockCache() (*os.File, error) {
	parent, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	m.cache = filepath.Join(parent, "weir-node")
	if err := os.MkdirAll(m.cache, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(m.cache)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another run of these tests is using %s: %w", m.cache, err), lock.Close())
	}
	return lock, nil
}
