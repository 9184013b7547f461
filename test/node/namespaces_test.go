//go:build node

package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// onNode runs a test on a node of its own.
func onNode(t *testing.T, test func(*node)) {
	if host == nil {
		test(awaitNode(t))
		return
	}
	ctx := host.interrupted
	if deadline, ok := t.Deadline(); ok {
		// At its own deadline the test binary panics, and would leave the cgroups behind.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Minute))
		defer cancel()
	}
	check(t, ctx.Err())
	state := filepath.Join(host.run, t.Name())
	check(t, os.Mkdir(state, 0o755))
	t.Cleanup(func() { check(t, os.RemoveAll(state)) })
	cgroups := makeCgroups(t)

	command := host.inNamespaces(ctx, state, "-test.v", "-test.run=^"+t.Name()+"$")
	command.Stdout = t.Output()
	command.Stderr = command.Stdout
	moved, err := command.StdinPipe()
	check(t, err)
	check(t, command.Start())
	for _, cgroup := range cgroups {
		err = errors.Join(err, os.WriteFile(cgroup+"/cgroup.procs", []byte(strconv.Itoa(command.Process.Pid)), 0))
	}
	if err == nil {
		_, err = fmt.Fprintln(moved)
	}
	check(t, errors.Join(err, moved.Close(), command.Wait()))
}

// inNamespaces gives a command that runs the tests in new namespaces. It first waits for a line, which says that it
// has been moved to its cgroups, since those become the root of its cgroup namespace.
func (m *machine) inNamespaces(ctx context.Context, state string, args ...string) *exec.Cmd {
	testdata, programs := filepath.Join(m.checkout, "test/node/testdata"), filepath.Join(m.run, "bin")
	command := exec.CommandContext(ctx, "sh", "-c", `read -r _ && exec unshare --cgroup "$@"`, "-",
		testdata+"/node.sh", state, os.Args[0])
	command.Args = append(command.Args, args...)
	command.Env = append([]string{
		runVariable + "=" + m.run, cacheVariable + "=" + m.cache,
		"PATH=" + testdata + "/bin:" + programs + ":" + m.path,
		"HOME=" + stateDir + "/home", "KUBECONFIG=" + stateDir + "/kubeconfig", "NO_COLOR=1",
		"SSL_CERT_FILE=" + stateDir + "/certificate", "TMPDIR=" + stateDir + "/tmp",
		// With the settings of the image's build, go install finds the same packages in the build cache.
		"GOBIN=" + programs, "GOPROXY=off", "CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false",
	}, m.goEnv...)

	// The users keep their numbers. The kubelet needs a user namespace all the same, to do without the kernel's settings.
	same := []syscall.SysProcIDMap{{Size: 65536}}
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: same, GidMappings: same, GidMappingsEnableSetgroups: true,
		Setsid: true, Pdeathsig: syscall.SIGKILL,
	}
	return command
}

// ownCgroups gives this process's directory in each hierarchy of cgroup v1, by its controllers.
func ownCgroups() (map[string]string, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	own := map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if controllers := strings.TrimPrefix(fields[1], "name="); controllers != "" {
			own[controllers] = filepath.Join("/sys/fs/cgroup", controllers, fields[2])
		}
	}
	if own["memory"] == "" {
		return nil, errors.New("these tests need cgroup v1; boot with systemd.unified_cgroup_hierarchy=0")
	}
	return own, nil
}

// makeCgroups makes one below the test's own in each hierarchy, so the machine's limits hold for the node too.
func makeCgroups(t *testing.T) (made []string) {
	own, err := ownCgroups()
	check(t, err)
	for controllers, parent := range own {
		cgroup := filepath.Join(parent, filepath.Base(host.run))
		if err := os.Mkdir(cgroup, 0o755); err != nil {
			t.Fatalf("these tests need cgroups that root may write to: %v", err)
		}
		t.Cleanup(func() {
			eventually(t, "the cgroups are removed", func() error { return removeCgroup(cgroup) })
		})
		made = append(made, cgroup)

		switch names := strings.Split(controllers, ","); {
		case slices.Contains(names, "cpuset"):
			// A new cpuset is empty, and takes no process.
			for _, file := range []string{"/cpuset.cpus", "/cpuset.mems"} {
				check(t, os.WriteFile(cgroup+file, []byte(readFile(t, parent+file)), 0))
			}
		case slices.Contains(names, "cpu"):
			// This is the weight of four processes. By default, the whole cluster would weigh as much as one.
			check(t, os.WriteFile(cgroup+"/cpu.shares", []byte("4096"), 0))
		}
	}
	return made
}

func removeCgroup(cgroup string) error {
	var dirs []string
	err := filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}
