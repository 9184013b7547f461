package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

type files = testbed.Files

const deleted = testbed.Deleted

// world is one test's namespace, repo, and way to the API server.
// In manifests and arguments, $NS stands for the namespace, and so makes any name unique.
type world struct {
	t          *testing.T
	ns, dir    string
	repo       *testbed.Repo
	url        string
	proxy      *testbed.Proxy
	kubeconfig string
	// env is added to that of each weir.
	env []string
	// registry is nil until the test asks for one. Builds counts the images pushed to it.
	registry *testbed.Registry
	builds   int
}

var worlds atomic.Int32

// newNamespace creates one that no other test has.
func newNamespace(ctx context.Context) (string, error) {
	created := &core.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("t%03d", worlds.Add(1))}}
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, created, metav1.CreateOptions{})
	return created.Name, err
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld is for a test that disturbs the whole cluster.
func newSerialWorld(t *testing.T) *world {
	ns, err := newNamespace(t.Context())
	check(t, err)
	w := &world{t: t, ns: ns, dir: t.TempDir()}
	w.repo, err = testbed.NewRepo(w.dir)
	check(t, err)
	w.proxy, err = cluster.StartProxy()
	check(t, err)
	t.Cleanup(w.proxy.Close)
	w.url, w.kubeconfig = w.repo.Bare, filepath.Join(w.dir, "kubeconfig")
	w.useToken(cluster.Weir.Token)
	return w
}

func (w *world) useToken(token string) {
	access := w.proxy.Access
	access.Namespace, access.Token = w.ns, token
	check(w.t, access.WriteKubeconfig(w.kubeconfig))
}

func (w *world) expand(text string) string {
	if w.registry != nil {
		text = strings.ReplaceAll(text, "$REG", w.registry.Host)
	}
	return strings.ReplaceAll(text, "$NS", w.ns)
}

func (w *world) expandAll(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = w.expand(text)
	}
	return expanded
}

func (w *world) commit(changes files) string {
	w.t.Helper()
	expanded := files{}
	for name, content := range changes {
		expanded[name] = w.expand(content)
	}
	id, err := w.repo.Commit("A change", expanded)
	check(w.t, err)
	return id
}

func (w *world) git(args ...string) string {
	w.t.Helper()
	out, err := w.repo.Git(args...)
	check(w.t, err)
	return out
}

// file writes one in the world's directory, outside the repo, and gives its path.
func (w *world) file(name, content string) string {
	check(w.t, files{name: content}.Write(w.dir))
	return filepath.Join(w.dir, name)
}

// isolated is the environment of a weir that sees nothing of the machine's own set-up.
func isolated(dir string) []string {
	return append([]string{
		"TMPDIR=" + dir, "WEIR_URL=http://127.0.0.1:1", "TUF_MIRROR=http://127.0.0.1:1",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
		"SSH_AUTH_SOCK=", "GIT_SSH_COMMAND=ssh -F /dev/null",
	}, testbed.GitEnv...)
}

func (w *world) environment() []string {
	return slices.Concat(isolated(w.dir), []string{"KUBECONFIG=" + w.kubeconfig}, w.env)
}

// useTools puts kubectl on the daemon's path.
func (w *world) useTools() {
	w.env = append(w.env, "PATH="+cluster.Tools+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// ran is a command that has ended.
type ran struct {
	t              *testing.T
	stdout, stderr string
	code           int
	// ns takes the place of $NS in what it must say.
	ns string
}

func (r ran) text() string { return r.stdout + r.stderr }

func (r ran) exits(code int) ran {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit status %d, want %d:\n%s", r.code, code, r.text())
	}
	return r
}

func (r ran) says(parts ...string) ran {
	r.t.Helper()
	for _, part := range parts {
		contains(r.t, r.text(), strings.ReplaceAll(part, "$NS", r.ns))
	}
	return r
}

func decode[T any](r ran) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		r.t.Fatalf("%v:\n%s", err, r.text())
	}
	return value
}

func (w *world) run(command *exec.Cmd) ran {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr, command.Dir = &stdout, &stderr, w.repo.Work
	err := command.Run()
	if command.ProcessState == nil {
		w.t.Errorf("cannot run %s: %v", command.Path, err)
	}
	return ran{w.t, stdout.String(), stderr.String(), command.ProcessState.ExitCode(), w.ns}
}

// background runs a command while the test goes on.
func background(run func() ran) func() ran {
	done := make(chan ran, 1)
	go func() { done <- run() }()
	return func() ran { return <-done }
}

// weir runs the program in the clone.
func (w *world) weir(args ...string) ran {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, "weir", w.expandAll(args)...)
	command.Env = append(os.Environ(), w.environment()...)
	return w.run(command)
}

// command prepares a program with the environment that the world gives to weir.
func (w *world) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, w.expandAll(args)...)
	command.Env = append(os.Environ(), w.environment()...)
	return command
}

// fluxctl runs the program under that name, in the clone.
func (w *world) fluxctl(args ...string) ran {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return w.run(w.command(ctx, "fluxctl", args...))
}

// startWeir runs a command while the test goes on, and returns once that has printed a text.
func (w *world) startWeir(text string, args ...string) *testbed.Process {
	w.t.Helper()
	p, err := testbed.Start(w.command(w.t.Context(), "weir", args...), filepath.Join(w.t.TempDir(), "log"))
	check(w.t, err)
	w.t.Cleanup(func() { p.Stop(syscall.SIGKILL) })
	check(w.t, p.Await(w.t.Context(), func() bool { return strings.Contains(p.Log(), text) }))
	return p
}

func (w *world) applyArgs(args []string) []string {
	return append([]string{"apply", "--git-url", w.url, "--name", "default", "--prune"}, args...)
}

// try is one sync with pruning, as text.
func (w *world) try(args ...string) ran {
	w.t.Helper()
	return w.weir(w.applyArgs(args)...)
}

// apply is one sync with pruning, which must succeed.
func (w *world) apply(args ...string) status.Sync {
	w.t.Helper()
	return decode[status.Sync](w.try(append(args, "-o", "json")...).exits(0))
}

// push commits and applies.
func (w *world) push(changes files, args ...string) status.Sync {
	w.t.Helper()
	w.commit(changes)
	return w.apply(args...)
}

func (w *world) kubectlWith(stdin string, args ...string) ran {
	w.t.Helper()
	flags := []string{"--kubeconfig", cluster.Kubeconfig(), "--cache-dir", filepath.Join(cluster.Dir, "kubectl"), "-n", w.ns}
	ctx, cancel := context.WithTimeout(context.Background(), patience) // A cleanup may call it too.
	defer cancel()
	command := exec.CommandContext(ctx, filepath.Join(cluster.Tools, "kubectl"), append(flags, w.expandAll(args)...)...)
	command.Stdin = strings.NewReader(w.expand(stdin))
	return w.run(command)
}

// kubectl is a person at work in the world's namespace.
func (w *world) kubectl(args ...string) string {
	w.t.Helper()
	return w.kubectlWith("", args...).exits(0).stdout
}

// awaitKubectl repeats a command until it prints a text.
func (w *world) awaitKubectl(text string, args ...string) {
	w.t.Helper()
	eventuallyHas(w.t, "kubectl "+strings.Join(args, " "), text, func() string { return w.kubectl(args...) })
}

// byHand gives a manifest to kubectl.
func (w *world) byHand(manifest string, args ...string) {
	w.t.Helper()
	w.kubectlWith(manifest, append(args, "-f", "-")...).exits(0)
}

// edit changes the value of a ConfigMap by hand.
func (w *world) edit(name, value string) {
	w.t.Helper()
	w.kubectl("patch", "configmap", name, "-p", fmt.Sprintf(`{"data":{"key":%q}}`, value))
}

// writes are weir's since the proxy's requests were last taken, dry runs included.
func (w *world) writes() []testbed.Request {
	return slices.DeleteFunc(w.proxy.Take(), func(r testbed.Request) bool { return !r.Writes() })
}

// wroteNothing runs a sync, and fails if it sends any write.
func (w *world) wroteNothing(sync func()) {
	w.t.Helper()
	w.proxy.Take()
	sync()
	writes := slices.DeleteFunc(w.writes(), func(r testbed.Request) bool { return strings.HasSuffix(r.URL.Path, "/events") })
	if len(writes) > 0 {
		w.t.Fatalf("it wrote: %v", writes)
	}
}

// settled fails if one more sync sends any write.
func (w *world) settled(args ...string) {
	w.t.Helper()
	w.wroteNothing(func() { w.apply(args...) })
}

// holds gives each held deletion as "kind/name reason".
func holds(o status.Outstanding) string {
	var parts []string
	for _, hold := range o.Held {
		_, id, _ := strings.Cut(hold.ID, ":")
		parts = append(parts, id+" "+hold.Reason)
	}
	return strings.Join(parts, ", ")
}
