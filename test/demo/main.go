// Command demo runs weir against a throwaway cluster and repo: that of examples/, or one that is laid out for Flux v2.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

func main() {
	once := flag.Bool("once", false, "exit when all has been shown")
	fleet := flag.Bool("flux-v2", false, "run several apps and two tenants, from Flux v2's resources")
	push := flag.String("push", "", "push an empty `image` to the registry of a running demo, and exit")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	d := &demo{}
	var err error
	switch {
	case *push != "":
		host, image, _ := strings.Cut(*push, "/")
		_, err = (&testbed.Registry{Host: host}).Push(ctx, image, time.Now())
	case *fleet:
		err = d.run(ctx, d.fleetMode(), *once)
	default:
		err = d.run(ctx, d.singleMode(), *once)
	}
	d.close()
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	root, dir string
	cluster   *testbed.Cluster
	repo      *testbed.Repo
	server    *testbed.GitServer
	registry  *testbed.Registry
	daemon    *testbed.Daemon
	closers   []func()
}

func (d *demo) close() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
}

type step func(context.Context) error

// mode is what the demo does once it has a cluster, and the commands that it then suggests.
type mode struct {
	steps       []step
	suggestions string
}

func (d *demo) run(ctx context.Context, m mode, once bool) error {
	for _, step := range append([]step{d.prepare, d.startCluster}, m.steps...) {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if once {
		return nil
	}
	if err := d.instruct(m.suggestions); err != nil {
		return err
	}
	d.followLog(ctx)
	fmt.Println("\nStopping.")
	return nil
}

func (d *demo) prepare(context.Context) (err error) {
	d.root, err = testbed.Root()
	if err != nil {
		return err
	}
	d.dir, err = os.MkdirTemp("", "weir-demo-")
	if err == nil {
		d.closers = append(d.closers, func() { _ = os.RemoveAll(d.dir) })
	}
	return err
}

func (d *demo) startCluster(ctx context.Context) (err error) {
	fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager. There is no node: pods only pretend to run.")
	d.cluster, err = testbed.StartCluster(ctx, filepath.Join(d.dir, "cluster"))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	d.closers = append(d.closers, d.cluster.Stop, stop)
	return d.cluster.StartControllers(ctx)
}

// serveRepo commits a directory of the project, and some more files.
func (d *demo) serveRepo(dir string, more testbed.Files) (err error) {
	d.repo, err = testbed.NewRepo(d.dir)
	if err != nil {
		return err
	}
	if err := os.CopyFS(d.repo.Work, os.DirFS(filepath.Join(d.root, dir))); err != nil {
		return err
	}
	if err := more.Write(d.repo.Work); err != nil {
		return err
	}
	for _, setting := range [][2]string{
		{"user.name", "demo"}, {"user.email", "demo@localhost"}, {"commit.gpgSign", "false"},
	} {
		if _, err := d.repo.Git("config", setting[0], setting[1]); err != nil {
			return err
		}
	}
	if _, err := d.repo.Commit("Add the examples", nil); err != nil {
		return err
	}
	d.server, err = d.repo.ServeOverHTTP()
	if err == nil {
		d.closers = append(d.closers, d.server.Close)
	}
	return err
}

func (d *demo) weir() string { return filepath.Join(d.root, "bin", "weir") }

func (d *demo) startDaemon(ctx context.Context, args ...string) (err error) {
	kubeconfig := filepath.Join(d.dir, "weir.kubeconfig")
	if err := d.cluster.Weir.WriteKubeconfig(kubeconfig); err != nil {
		return err
	}
	fmt.Println("\n$ weir run", strings.Join(args, " "))
	env := []string{"KUBECONFIG=" + kubeconfig, "TMPDIR=" + d.dir}
	d.daemon, err = testbed.StartDaemon(ctx, d.weir(), "", filepath.Join(d.dir, "weir.log"), env, args...)
	if d.daemon != nil {
		d.closers = append(d.closers, func() { d.daemon.Stop(syscall.SIGTERM) })
	}
	return err
}

func (d *demo) awaitLog(ctx context.Context, text string) error {
	return d.daemon.Await(ctx, func() bool { return strings.Contains(d.daemon.Log(), text) })
}

// show runs commands as if they were typed.
func (d *demo) show(ctx context.Context, commands ...string) error {
	for _, typed := range commands {
		fmt.Println("\n$ weir", typed)
		args := strings.Fields(typed)
		command := exec.CommandContext(ctx, d.weir(), append(args, "--url", d.daemon.URL)...)
		command.Stdout, command.Stderr = os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("weir %s: %w", args[0], err)
		}
	}
	return nil
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (d *demo) instruct(suggestions string) error {
	env := fmt.Sprintf("export KUBECONFIG=%s WEIR_URL=%s PATH=%s:\"$PATH\"\ncd %s\n",
		quote(d.cluster.Kubeconfig()), d.daemon.URL, quote(filepath.Dir(d.weir())+":"+d.cluster.Tools), quote(d.repo.Work))
	if d.registry != nil {
		env += fmt.Sprintf("push() { demo -push %s/\"$1\"; }\n", d.registry.Host)
	}
	fmt.Printf(`
The web page is at %s/

Now try it, in another terminal:

  . %s
%s

The daemon's log follows. Ctrl-C stops everything, and removes it.

`, d.daemon.URL, quote(filepath.Join(d.dir, "env")), suggestions)
	return testbed.Files{"env": env}.Write(d.dir)
}

func (d *demo) followLog(ctx context.Context) {
	for shown := len(d.daemon.Log()); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
			log := d.daemon.Log()
			fmt.Print(log[shown:])
			shown = len(log)
		}
	}
}
