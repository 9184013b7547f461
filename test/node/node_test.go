//go:build node

package node

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	// stateDir is where node.sh keeps the node's files.
	stateDir = "/run/node"
	// repoDir is the user's checkout of the repo that weir follows.
	repoDir = stateDir + "/home/fleet"
	// checkoutDir is that of weir.
	checkoutDir = "../.."
	// patience is generous, since the machine may be loaded, and a wait ends as soon as its condition holds.
	patience = 3 * time.Minute
)

// node is a test's view from inside the namespaces, as the cluster's admin.
type node struct {
	t *testing.T
}

// awaitNode waits for the servers that node.sh has started, and gives the user a repo made from examples/.
func awaitNode(t *testing.T) *node {
	n := &node{t}
	t.Cleanup(n.explainFailure)
	n.await("kubectl wait --for=condition=Ready node/node1 && kubectl get serviceaccount default")
	n.pushStandIn("pause:1", "library/nginx:1.27", "library/redis:7.4")

	n.in(stateDir, `git config --global user.name Tester && git config --global user.email tester@example.com &&
		git config --global core.sshCommand "ssh -F /dev/null -i $PWD/user-key -o UserKnownHostsFile=$PWD/known_hosts" &&
		git clone --quiet git@git.example.com:ops/fleet.git `+repoDir)
	check(t, os.CopyFS(repoDir+"/clusters/prod", os.DirFS(checkoutDir+"/examples")))
	n.run("git checkout --quiet -B main")
	n.push()
	return n
}

// step runs a part of a test, and ends the test if that fails, since the later parts build on it.
func (n *node) step(name string, part func(*node)) {
	if !n.t.Run(name, func(t *testing.T) { part(&node{t}) }) {
		n.t.FailNow()
	}
}

func (n *node) explainFailure() {
	if !n.t.Failed() {
		return
	}
	out, _ := exec.Command("sh", "-c", `tail -n 4 `+stateDir+`/log/* | cut -c 1-300
		kubectl get pods,leases -A
		kubectl get events -A --field-selector type=Warning
		for namespace in weir flux-system; do
			kubectl logs -n $namespace -l app.kubernetes.io/name=weir --prefix --tail 30
		done`).CombinedOutput() // Whatever can be had is of use.
	n.t.Logf("the node:\n%s", out)
}

// process is a command line that has been started.
type process struct {
	t       *testing.T
	line    string
	command *exec.Cmd
	log     string
}

// start runs a command line in a directory, as a user would type it.
func (n *node) start(dir, line string) *process {
	n.t.Helper()
	log, err := os.CreateTemp(stateDir, "output-")
	check(n.t, err)
	defer log.Close()
	command := exec.CommandContext(n.t.Context(), "bash", "-o", "pipefail", "-c", line)
	command.Dir, command.Stdout, command.Stderr = dir, log, log
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	check(n.t, command.Start())
	return &process{n.t, line, command, log.Name()}
}

func (p *process) output() string { return strings.TrimSpace(readFile(p.t, p.log)) }

// exits waits for the end, and gives all that was printed.
func (p *process) exits(code int) string {
	p.t.Helper()
	err := p.command.Wait()
	if p.command.ProcessState.ExitCode() != code {
		p.t.Fatalf("%s\nwas to exit %d, and gave: %v\n%s", p.line, code, err, p.output())
	}
	return p.output()
}

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	eventually(p.t, p.line+" prints "+text, func() error {
		if out := p.output(); !strings.Contains(out, text) {
			return fmt.Errorf("it has printed:\n%s", out)
		}
		return nil
	})
}

// interrupt is Ctrl-C.
func (p *process) interrupt() *process {
	check(p.t, syscall.Kill(-p.command.Process.Pid, syscall.SIGINT))
	return p
}

// in runs a command line that must succeed.
func (n *node) in(dir, line string) string {
	n.t.Helper()
	return n.start(dir, line).exits(0)
}

// run does so in the user's repo.
func (n *node) run(line string) string {
	n.t.Helper()
	return n.in(repoDir, line)
}

// confirm runs a command line on a terminal, and answers its question with yes.
func (n *node) confirm(line string) string {
	n.t.Helper()
	out := n.run("echo y | script --quiet --return --command '" + strings.ReplaceAll(line, "'", `'\''`) + "' /dev/null")
	contains(n.t, out, "[y/N]")
	return out
}

// await repeats a command line until it succeeds.
func (n *node) await(line string) {
	n.t.Helper()
	eventually(n.t, line, func() error {
		ctx, cancel := context.WithTimeout(n.t.Context(), patience)
		defer cancel()
		if out, err := exec.CommandContext(ctx, "bash", "-c", line).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	})
}

// awaitPrinted repeats a command line until it prints exactly that.
func (n *node) awaitPrinted(line, want string) {
	n.t.Helper()
	n.await(fmt.Sprintf(`got=$(%s); echo "$got"; [ "$got" = '%s' ]`, line, want))
}

// push commits all that has changed in the user's repo, and gives the commit.
func (n *node) push() string {
	n.t.Helper()
	n.run("git add --all && git commit --quiet --message Change && git push --quiet origin main")
	return n.run("git rev-parse HEAD")
}

// pushGreeting commits a ConfigMap, whose value the command line greeting reads from the cluster.
func (n *node) pushGreeting(text string) string {
	n.t.Helper()
	n.run("kubectl create configmap greeting -n hello --from-literal text=" + text +
		" --dry-run=client -o yaml >clusters/prod/greeting.yaml")
	return n.push()
}

const (
	greeting = "kubectl get configmap greeting -n hello -o jsonpath={.data.text}"
	// workloads prints what would change if the examples' workloads were recreated, changed or restarted.
	workloads = `for namespace in hello shop; do kubectl get deployments,pods -n $namespace -o jsonpath=` +
		`'{range .items[*]}{.metadata.name} {.metadata.uid} {.metadata.generation}{"\n"}{end}'; done`
)

// pushStandIn puts the program of standin/ in the registry, as an image of each name.
func (n *node) pushStandIn(names ...string) {
	n.t.Helper()
	program := readFile(n.t, filepath.Join(os.Getenv(runVariable), "standin"))
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	check(n.t, files.WriteHeader(&tar.Header{Name: "standin", Mode: 0o755, Size: int64(len(program))}))
	_, err := io.WriteString(files, program)
	check(n.t, err)
	check(n.t, files.Close())

	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	check(n.t, err)
	image, err := mutate.AppendLayers(empty.Image, layer)
	check(n.t, err)
	image, err = mutate.Config(image, v1.Config{Entrypoint: []string{"/standin"}, User: "65534"})
	check(n.t, err)
	for _, one := range names {
		tag, err := name.NewTag("registry.example.com/" + one)
		check(n.t, err)
		eventually(n.t, "the registry takes "+one, func() error { return remote.Write(tag, image) })
	}
}

// makeBaseImages makes stand-ins for those that the Dockerfile of a checkout names, unless an earlier run has.
func (n *node) makeBaseImages(checkout string) {
	n.t.Helper()
	needs, err := readDockerfile(checkout)
	check(n.t, err)
	n.run("buildah rm --all") // A build that was interrupted leaves its containers in the cache.
	n.makeImage(needs.debianImage, "scratch", `buildah add --quiet $container "$`+cacheVariable+`/debian.tar" /`)
	// The checksum database is out of reach, and the machine has checked each module as it fetched it.
	n.makeImage(needs.goImage, needs.debianImage, `buildah config --env PATH=/mnt/go/bin:/usr/bin \
		--env GOTOOLCHAIN=local --env GOCACHE=/mnt/go-build --env GOMODCACHE=/mnt/modules \
		--env GOPROXY=file:///mnt/modules/cache/download --env GOSUMDB=off $container`)
}

func (n *node) makeImage(image, from, change string) {
	n.t.Helper()
	n.run(fmt.Sprintf(`buildah inspect --type image docker.io/library/%[1]s || {
		container=$(buildah from --pull-never %[2]s) && %[3]s && buildah commit --rm $container docker.io/library/%[1]s
	}`, image, from, change))
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s until: %s\n%v", patience, what, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, want)
	}
}
