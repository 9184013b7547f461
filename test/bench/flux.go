package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

const fluxNamespace = "flux-system"

// hooked is a daemon that is told of a push by a webhook.
type hooked struct {
	*weir
	hook string
}

func (r *rig) launchHooked(access testbed.Access, args ...string) *hooked {
	secret, address := filepath.Join(r.dir, "webhook-secret"), must(testbed.FreeAddress())
	check(os.WriteFile(secret, []byte(webhookSecret), 0o600))
	args = append(args, "--webhook-secret-file", secret, "--webhook-listen", address)
	return &hooked{weir: r.launchWith(access, args...), hook: "http://" + address}
}

const webhookSecret = "the benchmark's own secret"

func (h *hooked) push() {
	request := must(http.NewRequestWithContext(h.ctx, http.MethodPost, h.hook, strings.NewReader("{}")))
	request.Header.Set("X-Gitlab-Token", webhookSecret)
	request.Header.Set("X-Gitlab-Event", "Push Hook")
	response, err := http.DefaultClient.Do(request)
	check(err)
	check(response.Body.Close())
	if response.StatusCode >= http.StatusMultipleChoices {
		check(fmt.Errorf("the webhook was answered with %s", response.Status))
	}
}

// timePush commits a new image for an app, and counts from the webhook until that is live.
func (h *hooked) timePush(app int) (commit string, took time.Duration) {
	return h.timePushTo(h.rig, app)
}

func (h *hooked) timePushTo(target *rig, app int) (commit string, took time.Duration) {
	h.version++
	commit = must(h.repo.Commit("A new image", h.fleet.ownFiles(app, h.version)))
	live := target.imageBecomes(app, func(image string) bool { return strings.HasSuffix(image, fmt.Sprint(":v", h.version)) })
	return commit, timed(func() {
		h.push()
		live()
	})
}

// fluxDaemon is weir run --flux-v2, with a watch of the benchmark's own on each Kustomization's status.
type fluxDaemon struct {
	*hooked
	mu      sync.Mutex
	applied map[string]string
}

func (r *rig) createNamespaces() {
	for i := range namespaces {
		r.createNamespace(namespaceOf(i))
	}
}

func (r *rig) createNamespace(name string) {
	namespace := &core.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	must(r.Client.CoreV1().Namespaces().Create(r.ctx, namespace, metav1.CreateOptions{}))
}

// declarer creates objects in Flux's namespace.
type declarer struct {
	*rig
	env *toolkit.Env
}

// declareRepo makes Flux's CRDs, its namespace, and the GitRepository "repo".
func (r *rig) declareRepo() declarer {
	d := declarer{r, &toolkit.Env{Client: must(kube.Connect(kube.Config{Kubeconfig: r.Kubeconfig()}))}}
	must(toolkit.EnsureDefinitions(r.ctx, d.env.Client))
	check(d.env.FindResources(r.ctx))
	r.createNamespace(fluxNamespace)
	check(d.declare(toolkit.GitRepository, "repo", object.Fields{
		"url": r.url, "interval": "1m", "ref": object.Fields{"branch": "main"},
	}))
	return d
}

func (d declarer) declare(kind object.GroupKind, name string, spec object.Fields) error {
	return d.create(d.env.Resources[kind], name, "spec", spec)
}

func (d declarer) create(resource kube.Resource, name, field string, content object.Fields) error {
	_, err := kube.Writer{Client: d.env.Client, Manager: "bench"}.Create(d.ctx, resource.At(fluxNamespace, name), object.Fields{
		"apiVersion": resource.APIVersion(resource.Version), "kind": resource.Kind,
		"metadata": object.Fields{"name": name}, field: content,
	})
	return err
}

func appSpec(path string) object.Fields {
	return object.Fields{
		"path": path, "interval": "10m", "prune": true, "sourceRef": object.Fields{"kind": "GitRepository", "name": "repo"},
	}
}

// declareApps makes a Kustomization for each app, for this cluster or in turns for some others. It starts no daemon.
func (r *rig) declareApps(remotes []*rig) *fluxDaemon {
	d := r.declareRepo()
	for i, remote := range remotes {
		file := filepath.Join(r.dir, "spoke")
		check(remote.Weir.WriteKubeconfig(file))
		check(d.create(kube.Secrets, fmt.Sprint("spoke-", i), "data", object.Fields{"value": must(os.ReadFile(file))}))
	}

	var creations errgroup.Group
	creations.SetLimit(16)
	for app := range r.fleet.apps {
		spec := appSpec(nameOf(app))
		if len(remotes) > 0 {
			spec["kubeConfig"] = object.Fields{"secretRef": object.Fields{"name": fmt.Sprint("spoke-", app%len(remotes))}}
		}
		creations.Go(func() error { return d.declare(toolkit.Kustomization, nameOf(app), spec) })
	}
	check(creations.Wait())

	f := &fluxDaemon{hooked: &hooked{weir: &weir{rig: r}}, applied: map[string]string{}}
	watch := kube.NewCache(d.env.Client, kube.Query{Resource: d.env.Resources[toolkit.Kustomization]},
		func(live *kube.Live) bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.applied[live.Name] = live.Fields().Text("status", "lastAppliedRevision")
			return true
		}, func(object.ID) {})
	go watch.Run(r.ctx)
	watch.Await(r.ctx)
	return f
}

// start waits until every status has the head, and the daemon has applied it.
func (f *fluxDaemon) start(access testbed.Access) {
	f.hooked = f.launchFlux(access)
	f.awaitApplied()
}

func (r *rig) launchFlux(access testbed.Access) *hooked {
	return r.launchHooked(access, "--flux-v2", "--storage-addr", must(testbed.FreeAddress()))
}

func (f *fluxDaemon) awaitApplied() {
	f.awaitReady(strings.TrimSpace(must(f.repo.Git("rev-parse", "HEAD"))))
	f.until(time.Second/2, f.hasAppliedAll)
}

func (f *fluxDaemon) hasAppliedAll() bool {
	return f.status().Objects.Applied == (len(appKinds)+f.fleet.filler)*f.fleet.apps
}

func (f *fluxDaemon) awaitReady(commit string) {
	f.until(20*time.Millisecond, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, revision := range f.applied {
			if !strings.HasSuffix(revision, commit) {
				return false
			}
		}
		return true
	})
}
