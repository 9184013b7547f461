// Package e2e runs the weir program, as its users do, against a real control plane and real git servers.
package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir-gitops/weir/internal/cli"
	"github.com/weir-gitops/weir/test/testbed"
)

// cluster is shared. A test keeps to a namespace of its own, or else does not run in parallel.
var cluster *testbed.Cluster

func TestMain(m *testing.M) {
	// The test binary is also the program, so that the race detector covers it.
	program := func() { os.Exit(cli.Main()) }
	testscript.Main(suite{m}, map[string]func(){"weir": program, "fluxd": program, "fluxctl": program})
}

type suite struct{ *testing.M }

func (s suite) Run() int {
	dir, err := os.MkdirTemp("", "weir-e2e-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		cluster, err = testbed.StartCluster(context.Background(), dir)
	}
	if err == nil {
		defer cluster.Stop()
		ctx, stopKubelet := context.WithCancel(context.Background())
		defer stopKubelet() // first, or it logs that its server has gone
		err = cluster.StartControllers(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot start the testbed:", err)
		return 1
	}
	return s.M.Run()
}

// patience only ends a test that would otherwise hang. It measures nothing.
const patience = 60 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// eventuallyHas reads a text until it has a part. If it never does, the last reading is logged.
func eventuallyHas(t *testing.T, what, part string, read func() string) {
	t.Helper()
	var text string
	defer func() {
		if !strings.Contains(text, part) {
			t.Logf("%s had:\n%s", what, text)
		}
	}()
	eventually(t, fmt.Sprintf("%s has %q", what, part), func() bool {
		text = read()
		return strings.Contains(text, part)
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q must not be in:\n%s", part, text)
		}
	}
}

func hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// awaitEnd waits for the process whose ID is in a file. Where nothing reaps orphans, it stays as a zombie.
func awaitEnd(t *testing.T, pidFile string) {
	t.Helper()
	awaitExit(t, strings.TrimSpace(contentOf(t, pidFile)))
}

func awaitExit(t *testing.T, pid string) {
	t.Helper()
	eventually(t, "process "+pid+" has ended", func() bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}
