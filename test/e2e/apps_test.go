package e2e

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	appspec "github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// fleet is a controller in the test's own process, whose apps are the directories of a world's repo.
type fleet struct {
	*controller.Controller
	w      *world
	client *kube.Client
	repos  artifact.Repos
	// Each app's spec starts from these.
	policy  engine.Config
	source  *artifact.Repo
	renders *render.Cache
	live    *kube.LiveCache
}

func (w *world) startFleet() *fleet {
	f := &fleet{w: w, client: connect(w.t, w.kubeconfig)}
	f.policy = engine.Config{
		DefaultNamespace: w.ns, Prune: true, PruneLimit: 30, Drift: engine.Repair, ManualManagers: kube.DefaultManualManagers,
	}
	f.source = f.openRepo(w.url)
	f.renders = render.NewCache(f.source.Mirrors, render.Options{})
	f.live = kube.NewLiveCache(f.client, f.policy.Selection())
	var err error
	f.Controller, err = controller.New(controller.Config{
		Client: f.client, Name: object.Owner{Namespace: w.ns, Name: "fleet"}, Identity: "test",
		LeaseDuration: time.Minute, PollInterval: time.Hour, SyncInterval: time.Hour,
		Log: slog.New(slog.NewTextHandler(w.t.Output(), nil)),
	})
	check(w.t, err)
	ended := make(chan error)
	go func() { ended <- f.Run(w.t.Context()) }()
	w.t.Cleanup(func() { check(w.t, <-ended) })
	return f
}

func (f *fleet) openRepo(url string) *artifact.Repo {
	remote, err := git.ParseRemote(url)
	check(f.w.t, err)
	return f.repos.Open(artifact.Location{Remote: &remote, Timeout: time.Hour, CacheDir: f.w.dir})
}

// add makes an app of the directory that has its name.
func (f *fleet) add(name string, changes ...func(*appspec.Spec)) *controller.App {
	spec := &appspec.Spec{
		Config: f.policy, Source: f.source, Paths: []string{name}, Renders: f.renders, Client: f.client, Live: f.live,
	}
	spec.Owner = object.Owner{Namespace: f.w.ns, Name: name}
	for _, change := range changes {
		change(spec)
	}
	a, err := f.Add(spec, controller.Options{})
	check(f.w.t, err)
	return a
}

func (f *fleet) await(a *controller.App, what string, holds func(status.Source) bool) {
	f.w.t.Helper()
	eventually(f.w.t, what, func() bool { return holds(a.Known(f.w.t.Context())) })
}

func (f *fleet) awaitApplied(commit string, apps ...*controller.App) {
	f.w.t.Helper()
	for _, a := range apps {
		f.await(a, commit+" is applied", func(s status.Source) bool {
			return s.Synced.Commit == commit && s.Applied.Commit == commit && len(s.Running) == 0
		})
	}
}

func (f *fleet) awaitProblem(a *controller.App, text string) {
	f.w.t.Helper()
	f.await(a, "a problem says "+text, func(s status.Source) bool { return strings.Contains(fmt.Sprint(s.Problems), text) })
}

// push commits, and tells the controller as a webhook would.
func (f *fleet) push(changes files) string {
	commit := f.w.commit(changes)
	check(f.w.t, f.Pushed(f.w.t.Context()))
	return commit
}

func TestAppsShareWatchesAndACommitTouchesOnlyItsOwn(t *testing.T) {
	w := newWorld(t)
	all := files{}
	for i := range 20 {
		all[fmt.Sprintf("app%d/a.yaml", i)] = configMap(fmt.Sprint("app", i), "1")
	}
	head, f := w.commit(all), w.startFleet()
	for i := range 20 {
		f.add(fmt.Sprint("app", i))
	}
	f.awaitApplied(head, f.Apps()...)
	eventually(t, "one watch serves all apps, and one their state", func() bool {
		return w.proxy.Watching("/configmaps") == 1 && w.proxy.Watching("") == 2
	})
	equal(t, "Leases", w.kubectl("get", "leases", "-o", "name"), "lease.coordination.k8s.io/weir.fleet.lease\n")

	w.proxy.Take()
	f.awaitApplied(f.push(files{"app7/a.yaml": configMap("app7", "2")}), f.Apps()...)
	equal(t, "value", w.value("app7"), "2")
	for _, request := range w.proxy.Take() {
		contains(t, request.URL.Path, "app7")
	}
	w.edit("app3", "by hand")
	w.awaitValue("app3", "1")
}

func TestAppsAreSuspendedAndPinnedEachOnItsOwn(t *testing.T) {
	w := newWorld(t)
	values := func(value string) files {
		return files{"a/a.yaml": configMap("a", value), "b/b.yaml": configMap("b", value), "c/c.yaml": configMap("c", value)}
	}
	first, f := w.commit(values("1")), w.startFleet()
	a, b, c := f.add("a"), f.add("b"), f.add("c")
	f.awaitApplied(first, a, b, c)
	w.weir("suspend", "--name", "a", "--state-namespace", "$NS", "-m", "a test").exits(0)
	f.await(a, "it has heard of the suspension", func(s status.Source) bool { return len(s.Suspensions) == 1 })
	f.awaitApplied(f.push(values("2")), b, c)
	_, err := b.Control(t.Context(), status.ControlChange{Pin: &status.Pin{Commit: first}})
	check(t, err)
	w.awaitValue("b", "1")
	equal(t, "values", w.value("a")+w.value("c"), "12")
}

func TestObjectMovesBetweenAppsOfOneController(t *testing.T) {
	w := newWorld(t)
	head := w.commit(files{"a/a.yaml": configMap("a", "1"), "a/x.yaml": configMap("x", "1"), "b/b.yaml": configMap("b", "1")})
	f := w.startFleet()
	a, b := f.add("a"), f.add("b")
	f.awaitApplied(head, a, b)
	uid := w.kubectl("get", "configmap", "x", "-o", "jsonpath={.metadata.uid}")

	f.awaitApplied(f.push(files{"a/x.yaml": deleted, "b/x.yaml": configMap("x", "2")}), b)
	f.await(a, "it has let go", func(s status.Source) bool { return s.Objects.Total == 1 && len(s.Held) == 0 })
	equal(t, "UID", w.kubectl("get", "configmap", "x", "-o", "jsonpath={.metadata.uid}"), uid)
	w.edit("x", "by hand")
	w.awaitValue("x", "2")
}

func TestAppThatIsRemovedIsLeftAloneAndResumesWithNoWrite(t *testing.T) {
	w := newWorld(t)
	head := w.commit(files{"a/a.yaml": configMap("a", "1") + secret("a", "1"), "b/b.yaml": configMap("b", "1")})
	f := w.startFleet()
	a, b := f.add("a"), f.add("b")
	f.awaitApplied(head, a, b)
	w.wroteNothing(func() {
		f.Remove(a)
		eventually(t, "only the watch that it alone needed has ended", func() bool { return w.proxy.Watching("") == 2 })
		a = f.add("a")
		f.awaitApplied(head, a)
	})
	f.Remove(a)
	w.edit("a", "by hand")
	w.edit("b", "by hand")
	w.awaitValue("b", "1")
	equal(t, "the removed app's value", w.value("a"), "by hand")
	_, err := a.Sync(t.Context(), controller.SyncRequest{}, func(status.Event) {})
	contains(t, fmt.Sprint(err), "has been removed")
}

func TestAppWritesAsItsOwnIdentity(t *testing.T) {
	w := newWorld(t)
	w.kubectl("create", "serviceaccount", "tenant")
	w.kubectl("create", "role", "tenant", "--verb=get,create,patch,delete", "--resource=configmaps")
	w.kubectl("create", "rolebinding", "tenant", "--role=tenant", "--serviceaccount=$NS:tenant")
	head, f := w.commit(files{"a/a.yaml": configMap("a", "1")}), w.startFleet()
	a := f.add("a", func(s *appspec.Spec) {
		s.Client = f.client.As(object.ID{GroupKind: object.ServiceAccount, Namespace: w.ns, Name: "tenant"})
	})
	f.awaitApplied(head, a) // The tenant may neither watch, nor write a ledger.
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	f.push(files{"a/secret.yaml": secret("s", "1")})
	f.awaitProblem(a, `"system:serviceaccount:`+w.ns+`:tenant" cannot`)
	equal(t, "the Secret", w.kubectl("get", "secret", "s", "--ignore-not-found"), "")
}

func TestAppsOfOnePathDeployToTwoClustersAndKeepTheirStateAtHome(t *testing.T) {
	w := newWorld(t)
	remote := startCluster(t)
	target := connect(t, remote.Kubeconfig())
	elsewhere := func(s *appspec.Spec) {
		s.Client, s.Live, s.Paths, s.DefaultNamespace = target, nil, []string{"app"}, "default"
	}
	unplaced := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {key: %q}\n"
	head := w.commit(files{"app/a.yaml": fmt.Sprintf(unplaced, "a", "1"), "app/b.yaml": fmt.Sprintf(unplaced, "b", "1")})
	f := w.startFleet()
	home, away := f.add("app"), f.add("away", elsewhere)
	f.awaitApplied(head, home, away)
	_, err := remote.Client.CoreV1().ConfigMaps("default").Get(t.Context(), "a", metav1.GetOptions{})
	check(t, err)
	secrets, err := remote.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	equal(t, "Secrets in the target", len(secrets.Items), 0)

	remote.KillAPIServer()
	f.awaitApplied(f.push(files{"app/a.yaml": fmt.Sprintf(unplaced, "a", "2")}), home)
	f.awaitProblem(away, "no answer from the API server")

	// Its kubeconfig now leads to another cluster.
	f.Remove(away)
	w.wroteNothing(func() {
		away = f.add("away", func(s *appspec.Spec) { s.Paths = []string{"app"} })
		f.awaitProblem(away, "the ledger was written for another cluster, "+remote.Admin.Server)
	})
}

func TestRepoThatHangsStopsOnlyItsOwnApps(t *testing.T) {
	w := newWorld(t)
	head := w.commit(files{"a/a.yaml": configMap("a", "1"), "b/b.yaml": configMap("b", "1")})
	server := w.hungServer()
	f := w.startFleet()
	hung := f.add("b", func(s *appspec.Spec) { s.Source = f.openRepo(server.URL) })
	f.await(hung, "it is fetching", func(s status.Source) bool { return strings.Contains(fmt.Sprint(s.Running), "fetching") })
	f.awaitApplied(head, f.add("a"))
}
