package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// fluxWorld is a world whose daemon runs with --flux-v2. It acts on the objects that have the world's label, in any
// namespace, and its repo is served over HTTP, since no source may be on weir's disk.
type fluxWorld struct {
	*world
	server *testbed.GitServer
	d      *running
}

var fluxDefinitions = sync.OnceValue(func() error {
	client, err := kube.Connect(kube.Config{Kubeconfig: cluster.Kubeconfig()})
	if err == nil {
		_, err = toolkit.EnsureDefinitions(context.Background(), client)
	}
	if err == nil {
		err = (&toolkit.Env{Client: client}).FindResources(context.Background())
	}
	return err
})

func newFluxWorld(t *testing.T) *fluxWorld { return inFluxWorld(newWorld(t)) }

func inFluxWorld(w *world) *fluxWorld {
	check(w.t, fluxDefinitions())
	return &fluxWorld{world: w, server: w.overHTTP()}
}

// launchFlux starts the daemon, and does not wait for it.
func (w *fluxWorld) launchFlux(args ...string) *running {
	w.t.Helper()
	log := filepath.Join(w.dir, fmt.Sprint("daemon-", daemons.Add(1), ".log"))
	all := []string{
		"--flux-v2", "--state-namespace", "$NS", "--watch-label-selector", "world=$NS", "--storage-addr", "127.0.0.1:0",
	}
	var address string
	if w.d != nil {
		address = w.d.Address
	}
	d, err := testbed.StartDaemon(w.t.Context(), "weir", address, log, w.environment(), w.expandAll(append(all, args...))...)
	check(w.t, err)
	w.d = w.watch(d, args)
	return w.d
}

// startWith commits some files, makes the GitRepository "repo" and some more objects, and starts the daemon.
func (w *fluxWorld) startWith(content files, objects string, args ...string) (commit string) {
	w.t.Helper()
	commit = w.commit(content)
	w.declare(w.gitRepository("repo", "") + objects)
	w.launchFlux(args...)
	return commit
}

// declare applies Flux's objects by hand.
func (w *fluxWorld) declare(manifests string) {
	w.t.Helper()
	w.byHand(manifests, "apply", "--server-side", "--force-conflicts", "--field-manager=flux", "--namespace=")
}

// fluxObject has the world's label. Its name may be "namespace:name", and each line of its spec is a field.
func fluxObject(apiVersion, kind, name string, spec ...string) string {
	if !strings.Contains(name, ":") {
		name = "$NS:" + name
	}
	return manifest(apiVersion, kind, name, "  labels: {world: $NS}\nspec:\n  "+strings.Join(spec, "\n  "))
}

func (w *fluxWorld) gitRepository(name string, spec ...string) string {
	return sourceAt("GitRepository", name, w.url, withDefaults(spec, "ref: {branch: main}")...)
}

func sourceAt(kind, name, url string, spec ...string) string {
	return fluxObject("source.toolkit.fluxcd.io/v1", kind, name, withDefaults(spec, "url: "+url, "interval: 1h")...)
}

// kustomization builds the directory of its own name, from the GitRepository "repo", and prunes.
func kustomization(name string, spec ...string) string {
	dir := name[strings.Index(name, ":")+1:]
	defaults := []string{
		"path: " + dir, "interval: 1h", "prune: true", "sourceRef: {kind: GitRepository, name: repo, namespace: $NS}",
	}
	if !strings.Contains(name, ":") {
		defaults = append(defaults, "targetNamespace: $NS")
	}
	return fluxObject("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, withDefaults(spec, defaults...)...)
}

// withDefaults adds the fields that a spec lacks. One that it gives with no value is left out.
func withDefaults(spec []string, defaults ...string) []string {
	for _, line := range defaults {
		field, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(spec, func(given string) bool { return strings.HasPrefix(given, field) }) {
			spec = append(spec, line)
		}
	}
	return slices.DeleteFunc(spec, func(line string) bool { return strings.HasSuffix(line, ":") })
}

// conditionOf is "Status Reason: message", or "" unless the object has that condition for its generation.
func conditionOf(o object.Fields, kind string) string {
	for _, c := range o.Maps("status", "conditions") {
		if c.Text("type") == kind && c.Get("observedGeneration") == o.Get("metadata", "generation") {
			return c.Text("status") + " " + c.Text("reason") + ": " + c.Text("message")
		}
	}
	return ""
}

// awaitCondition waits until a condition in an object's status has each of some texts, and gives the object.
func (w *fluxWorld) awaitCondition(id, kind string, parts ...string) (o object.Fields) {
	w.t.Helper()
	defer func() {
		if w.t.Failed() {
			w.t.Logf("%s of %s was: %s", kind, id, conditionOf(o, kind))
		}
	}()
	eventually(w.t, fmt.Sprintf("%s of %s says %q", kind, id, parts), func() bool {
		o = w.find(id)
		return !slices.ContainsFunc(w.expandAll(parts), func(part string) bool {
			return !strings.Contains(conditionOf(o, kind), part)
		})
	})
	return o
}

// ready waits until a Kustomization is, at a revision that ends so.
func (w *fluxWorld) ready(name, revision string) object.Fields {
	w.t.Helper()
	return w.awaitCondition(kustomizationID(name), "Ready", "True ReconciliationSucceeded: Applied revision: ", revision)
}

// fails waits until a Kustomization is not ready for a reason, with a message that has some texts.
func (w *fluxWorld) fails(name, reason string, parts ...string) string {
	w.t.Helper()
	return conditionOf(w.awaitCondition(kustomizationID(name), "Ready", append(parts, "False "+reason+":")...), "Ready")
}

func kustomizationID(name string) string {
	at := strings.Index(name, ":") + 1
	return name[:at] + "kustomization/" + name[at:]
}

// publish commits, and has the sources of the world's own namespace fetched. It does not wait for the apps.
func (w *fluxWorld) publish(changes files) (commit string) {
	w.t.Helper()
	commit = w.commit(changes)
	w.kubectl("annotate", "--overwrite", "gitrepositories", "--all", "reconcile.fluxcd.io/requestedAt="+commit)
	return commit
}

// inventory is that of a Kustomization's status, with no namespace.
func (w *fluxWorld) inventory(name string) string {
	w.t.Helper()
	var ids []string
	for _, entry := range w.get(kustomizationID(name)).Maps("status", "inventory", "entries") {
		ids = append(ids, strings.TrimPrefix(entry.Text("id"), w.ns+"_"))
	}
	return strings.Join(ids, " ")
}

// allReady waits until so many apps are.
func (w *fluxWorld) allReady(apps int) {
	w.t.Helper()
	w.d.await("all apps are ready", func(s status.Source) bool {
		unready := func(r status.Resource) bool { return !r.IsReady() || r.Waiting }
		return len(s.Apps) == apps && !slices.ContainsFunc(s.Apps, unready)
	})
}

func (w *fluxWorld) awaitHolds(want string) {
	w.t.Helper()
	w.d.await("the holds are "+want, func(s status.Source) bool { return holds(s.Outstanding) == want })
}

// tool runs a program of the testbed in the clone.
func (w *fluxWorld) tool(program string, args ...string) ran {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, filepath.Join(cluster.Tools, program), w.expandAll(args)...)
	command.Env = append(os.Environ(), "HOME="+w.dir, "KUBECONFIG="+cluster.Kubeconfig(), "COSIGN_PASSWORD=",
		"FLUX_SYSTEM_NAMESPACE="+w.ns)
	return w.run(command)
}

func (w *fluxWorld) flux(args ...string) ran {
	w.t.Helper()
	return w.tool("flux", args...)
}

// addTenant makes the namespace $NS-name, with the account "deployer", which is an admin there.
func (w *fluxWorld) addTenant(name string) {
	w.t.Helper()
	w.byHand(namespace("$NS-"+name)+manifest("v1", "ServiceAccount", "$NS-"+name+":deployer", "")+
		manifest("rbac.authorization.k8s.io/v1", "RoleBinding", "$NS-"+name+":deployer",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}\n"+
				"subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS-"+name+"}]"), "apply", "--namespace=")
}

// newSecret makes one with some data in a namespace.
func (w *fluxWorld) newSecret(name string, data map[string]string) {
	w.t.Helper()
	text := "stringData:\n"
	for key, value := range data {
		text += fmt.Sprintf("  %s: %q\n", key, value)
	}
	w.byHand(manifest("v1", "Secret", name, text), "apply", "--server-side")
}
