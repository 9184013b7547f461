package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

const (
	preSync           = "argocd.argoproj.io/hook: PreSync"
	syncHook          = "argocd.argoproj.io/hook: Sync"
	postSync          = "argocd.argoproj.io/hook: PostSync"
	deleteIfSucceeded = "argocd.argoproj.io/hook-delete-policy: HookSucceeded"
)

func inWave(n int) string { return fmt.Sprintf("argocd.argoproj.io/sync-wave: '%d'", n) }

func generated(manifest string) string {
	return strings.Replace(manifest, "  name: ", "  generateName: ", 1)
}

// applies names what has been applied since the proxy's requests were last taken, in order.
// A generated name loses its random end.
func (w *world) applies() string {
	var names []string
	for _, request := range w.writes() {
		if request.Method == http.MethodPatch && request.URL.Query().Get("force") == "true" &&
			!strings.HasSuffix(request.URL.Path, "/status") {
			name := path.Base(request.URL.Path)
			if before, _, isGenerated := strings.Cut(name, "sync-"); isGenerated {
				name = before + "sync"
			}
			names = append(names, name)
		}
	}
	return strings.Join(slices.Compact(names), " ")
}

func (d *running) awaitWaiting(text string) {
	d.w.t.Helper()
	d.await("something waits, saying "+text, func(s status.Source) bool {
		return slices.ContainsFunc(s.Waiting, func(c status.Change) bool { return strings.Contains(c.Detail, d.w.expand(text)) })
	})
}

func TestPhasesAndWavesRunInOrderAndOnlyForAChange(t *testing.T) {
	w := newWorld(t)
	app := func(tag string) string {
		return job("smoke", "1", "ttlSecondsAfterFinished: 0", postSync) + deployment("front", tag, "", inWave(2)) +
			job("down", "1", "", syncHook, inWave(3), deleteIfSucceeded) + job("up", "1", "", syncHook, inWave(1)) +
			deployment("back", tag, "") + configMap("first", "1", inWave(-1)) + generated(job("migrate-", "1", "", preSync))
	}
	w.commit(files{"app.yaml": app(testbed.SlowImage)})
	d := w.start()
	d.awaitWaiting("waits for $NS:deployment/back, which is not healthy yet")
	equal(t, "applied before the backend is ready", w.applies(), "migrate-presync first back")
	w.releasePods("app=back")
	d.awaitWaiting("waits for $NS:deployment/front")
	equal(t, "applied before the frontend is ready", w.applies(), "up front")

	// Drift is repaired in the middle of it, and a newer commit overtakes the wave that is stuck.
	w.edit("first", "by hand")
	w.awaitValue("first", "1")
	equal(t, "applied for a repair", w.applies(), "first")
	w.commit(files{"app.yaml": app("2")})
	d.weir("sync", "--wait").exits(0).says("started as a PostSync hook")
	equal(t, "applied for the fix", w.applies(), "migrate-presync back up front down smoke")
	w.awaitGone("job/down")
	w.awaitGone("job/smoke")
	w.exist("job/up")
	equal(t, "runs of the generated hook", strings.Count(w.kubectl("get", "jobs", "-o", "name"), "migrate-presync-"), 2)

	// Neither a commit that changes nothing, a deleted hook, a restart nor --reapply runs one.
	w.kubectl("delete", "job/up")
	d.push(files{"README.md": "hello"})
	d = d.restart(syscall.SIGKILL).awaitPass()
	d.weir("sync", "--wait").exits(0)
	equal(t, "applied since", w.applies(), "")
	d.weir("sync", "--reapply").exits(0)
	equal(t, "applied again", len(strings.Fields(w.applies())), 3)

	// The later wave goes first, and the runs of a hook go with it.
	d.push(files{"app.yaml": configMap("first", "1", inWave(-1))})
	var deletions []string
	for _, request := range w.writes() {
		if request.Method == http.MethodDelete && strings.Contains(request.URL.Path, "/deployments/") {
			deletions = append(deletions, path.Base(request.URL.Path))
		}
	}
	equal(t, "deletions", strings.Join(deletions, " "), "front back")
	equal(t, "Jobs that are left", w.kubectl("get", "jobs", "-o", "name"), "")
}

func TestFailedPreSyncHookHoldsBackTheWholeChange(t *testing.T) {
	w := newWorld(t)
	w.startNode()
	const password = "hunter2-of-the-database"
	w.kubectl("create", "secret", "generic", "db", "--from-literal", "password="+password)
	migrate := func(tag string) string {
		return manifest("batch/v1", "Job", "migrate", `spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {`+testbed.LogAnnotation+`: "too old to show`+strings.Repeat(`\n`, 12)+`login with `+password+`\ncolumn total is missing\n"}}
    spec: {nodeName: $NS, restartPolicy: Never, containers: [{name: main, image: 'app:`+tag+`', envFrom: [{secretRef: {name: db}}]}]}`, preSync)
	}
	alarm := job("alarm", "1", "", "argocd.argoproj.io/hook: SyncFail")
	first := w.commit(files{
		"hooks.yaml": migrate("1") + alarm,
		"app.yaml":   configMap("a", "1") + configMap("old", "1") + deployment("web", "1", ""),
	})
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	w.absent("job/alarm")
	w.proxy.Take()

	w.commit(files{
		"hooks.yaml": migrate(testbed.FailingImage) + alarm, "app.yaml": configMap("a", "2") + deployment("web", "2", ""),
	})
	failed := d.weir("sync", "--wait").exits(1).
		says("hooks.yaml:1", "has failed as a PreSync hook", "exit code 1", "column total is missing", "--retry-hooks")
	lacks(t, failed.text()+d.Log()+d.weir("history").text(), password, "too old to show")
	equal(t, "applied", w.applies(), "migrate alarm")
	w.exist("configmap/old")
	w.kubectl("delete", "configmap/old")
	w.awaitKubectl("old", "get", "configmaps")
	w.edit("a", "by hand")
	w.awaitValue("a", "1")

	// It is not run again unasked, and a broken file lets nothing past it.
	d = d.restart(syscall.SIGKILL).awaitPass()
	d.weir("sync").exits(1).says("column total is missing")
	equal(t, "applied after a restart", w.applies(), "old a")
	d.weir("sync", "--retry-hooks", "--wait").exits(1).says("has failed as a PreSync hook")
	equal(t, "applied for a retry", w.applies(), "migrate")
	w.commit(files{"hooks.yaml": "kind: [oops"})
	d.weir("sync", "--wait").exits(1).says("may have a hook or an earlier wave")
	equal(t, "applied with a broken file", w.applies(), "")

	w.commit(files{"hooks.yaml": migrate("2") + alarm})
	d.weir("sync", "--wait").exits(0)
	equal(t, "applied for the fix", w.applies(), "migrate a web")
	w.absent("configmap/old")

	// Going back runs them only if that is asked for.
	d.weir("pin", first, "--dry-run").exits(0).says("runs as a PreSync hook", "-  key: \"2\"", "configmap/old")
	d.weir("pin", first).exits(0).says("hooks are not run", "job/migrate")
	d.awaitApplied(first)
	lacks(t, w.applies(), "migrate")
	d.weir("resume").exits(0)
	d.weir("sync", "--wait").exits(0)
	w.proxy.Take()
	d.weir("pin", first, "--hooks").exits(0)
	d.awaitApplied(first)
	contains(t, w.applies(), "migrate ")
}

func TestHookIsNotRunTwiceAfterACrash(t *testing.T) {
	for name, fault := range map[string]testbed.Fault{
		"before it is created": testbed.Hang, "after it is created": createAndHang,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			migrate := generated(job("migrate-", "1", "ttlSecondsAfterFinished: 0", preSync))
			w.commit(files{"app.yaml": migrate + configMap("a", "1")})
			var reached atomic.Bool
			creates := func(r testbed.Request) bool { return r.Writes() && strings.Contains(r.URL.Path, "/jobs/") }
			w.proxy.Set(testbed.Only(creates, func(out http.ResponseWriter, r *http.Request, next http.Handler) {
				reached.Store(true)
				fault(out, r, next)
			}))
			d := w.launch("")
			eventually(t, "it creates the Job", reached.Load)
			if name == "after it is created" {
				w.awaitKubectl("Complete", "get", "jobs")
			}
			d.Stop(syscall.SIGKILL)
			w.proxy.Set(nil)
			w.absent("configmap/a")

			d.restart(syscall.SIGKILL).awaitPass().weir("sync", "--wait").exits(0)
			w.exist("configmap/a")
			eventually(t, "its TTL has removed the Job", func() bool { return w.kubectl("get", "jobs", "-o", "name") == "" })
			eventually(t, "one pod has been made", func() bool {
				events := w.kubectl("get", "events", "--field-selector", "reason=SuccessfulCreate", "-o", "name")
				return strings.Count(events, "\n") == 1
			})
		})
	}
}

// createAndHang passes a request on, and keeps its answer back.
func createAndHang(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	<-r.Context().Done()
}

func TestNewerCommitLetsARunningMigrationFinishAndReplacesAStuckOne(t *testing.T) {
	w := newWorld(t)
	app := func(tag, value string) files {
		return files{"app.yaml": job("migrate", tag, "", preSync) + configMap("a", value)}
	}
	w.commit(app(testbed.MissingImage, "1"))
	d := w.start()
	d.awaitWaiting("ImagePullBackOff")

	d.push(app(testbed.UnreadyImage, "2"))
	w.awaitKubectl("Running", "get", "pods")
	running := w.uid("job/migrate")
	d.push(app("3", "3"))
	d.awaitWaiting("is a hook of an earlier commit, and still at work")
	equal(t, "the Job", w.uid("job/migrate"), running)
	w.absent("configmap/a")

	w.kubectl("delete", "job/migrate")
	w.awaitValue("a", "3")
}

func TestWaveMayBringTheKindOfALaterOne(t *testing.T) {
	w := newWorld(t)
	later := withMetadata(widget("w", ""), "annotations: {"+inWave(1)+"}")
	w.commit(files{
		"app.yaml": namespace("$NS-new") + job("$NS-new:prepare", "1", "", preSync) +
			deployment("operator", testbed.SlowImage, "") + later,
	})
	d := w.start("--preflight")
	d.awaitWaiting("waits for $NS:deployment/operator")
	w.byHand(widgets(""), "apply")
	w.kubectl("wait", "--for", "condition=Established", "crd/widgets.$NS.example.com")
	w.releasePods("app=operator")
	d.weir("sync", "--wait").exits(0)
	w.exist("widget/w", "$NS-new:job/prepare")
}

func TestKustomizationRunsHooksOnlyIfItAsks(t *testing.T) {
	w := newFluxWorld(t)
	const onDelete = "argocd.argoproj.io/hook: "
	hooks := generated(job("migrate-", "1", "", preSync)) + configMap("a", "1") +
		job("drain", testbed.SlowImage, "", onDelete+"PreDelete") + job("report", testbed.SlowImage, "", onDelete+"PostDelete")
	head := w.startWith(files{"with/app.yaml": hooks, "without/app.yaml": job("plain", "1", "", onDelete+"PostDelete")},
		withMetadata(kustomization("with"), "annotations: {weir.dev/hooks: 'true'}")+kustomization("without"))
	w.ready("with", head)
	w.ready("without", head)
	w.exist("job/plain", "configmap/a")
	w.absent("job/drain", "job/report")
	contains(t, w.kubectl("get", "jobs"), "migrate-presync-")

	w.kubectl("delete", "gitrepository/repo", "kustomization/with", "--wait=false")
	w.d.awaitWaiting("is running as a PreDelete hook")
	w.exist("configmap/a")
	w.releasePods("job-name=drain")
	w.d.awaitWaiting("is running as a PostDelete hook")
	w.absent("configmap/a")
	w.releasePods("job-name=report")
	w.awaitGone("kustomization/with")
	equal(t, "Jobs that are left", w.kubectl("get", "jobs", "-o", "name"), "job.batch/plain\n")
}

func TestMigrationGetsTheImageThatItsWorkloadIsReleased(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1", "api:1.0", "api:1.1")
	hook := func(name, image string) string {
		return strings.Replace(job(name, "TAG", "", preSync), "app:TAG", "$REG/"+image, 1)
	}
	w.commit(files{
		"plain/web.yaml":             app("web", "web:1.0"),
		"plain/hooks.yaml":           generated(hook("migrate-", "web:1.0")) + hook("other", "web:0.9"),
		"overlay/kustomization.yaml": "resources: [api.yaml]\nimages:\n- {name: $REG/api, newTag: '1.0'}\n",
		"overlay/api.yaml":           app("api", "api:0") + generated(hook("schema-", "api:0")),
	})
	d := w.start()
	d.weir("release", "-w", "deployment/web", "-i", "$REG/web:1.1", "--wait").exits(0).says("plain/hooks.yaml")
	equal(t, "hooks", w.pulled("plain/hooks.yaml"), w.expand(generated(hook("migrate-", "web:1.1"))+hook("other", "web:0.9")))
	d.weir("release", "-w", "deployment/api", "-i", "$REG/api:1.1", "--wait").exits(0)
	contains(t, w.kubectl("get", "jobs", "-o", "wide"), "/web:1.1", "/api:1.1")
}

func TestHookWithSeveralPhasesRunsOnceInEach(t *testing.T) {
	w := newWorld(t)
	check(t, files{
		"once/app.yaml": w.expand(job("both", "1", "", "argocd.argoproj.io/hook: 'PreSync, PostSync'") + configMap("b", "1")),
	}.Write(w.dir))
	w.weir("apply", filepath.Join(w.dir, "once"), "--wait").exits(0)
	equal(t, "applied with no daemon", w.applies(), "both b both")

	w.commit(files{"app.yaml": job("notify", "1", "", "argocd.argoproj.io/hook: PreSync,SyncFail") +
		job("migrate", testbed.FailingImage, "", preSync) + configMap("a", "1")})
	d := w.start()
	d.weir("sync", "--wait").exits(1).says("job/migrate", "has failed as a PreSync hook")
	w.awaitKubectl("/notify-", "get", "jobs", "-o", "name")
	d.weir("sync").exits(1)
	w.proxy.Take()
	d.weir("sync").exits(1)
	equal(t, "applied after the failure", w.applies(), "")
}

func TestSyncFailHookThatCouldNotBeCreatedIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	var refused atomic.Bool
	w.proxy.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && path.Base(r.URL.Path) == "alarm" && !refused.Swap(true) {
			http.Error(rw, "a webhook has timed out", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.commit(files{
		"app.yaml": job("alarm", "1", "", "argocd.argoproj.io/hook: SyncFail") +
			job("migrate", testbed.FailingImage, "", preSync),
	})
	w.start()
	w.awaitKubectl("/alarm", "get", "jobs", "-o", "name")
	equal(t, "the first try was refused", refused.Load(), true)
}

func TestCommitThatRemovesTheLastHookWaitsForItsRun(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"app.yaml": configMap("a", "1")})
	d := w.start()
	d.push(files{"app.yaml": job("migrate", testbed.UnreadyImage, "", preSync) + configMap("a", "2")})
	w.awaitKubectl("Running", "get", "pods")
	d.push(files{"app.yaml": configMap("a", "3")})
	d.awaitWaiting("is a hook of an earlier commit, and still at work")
	equal(t, "the value meanwhile", w.value("a"), "1")
	w.kubectl("delete", "job/migrate")
	w.awaitValue("a", "3")
	d.weir("sync", "--wait").exits(0)
}

func TestMigrationIsNotSkippedUnasked(t *testing.T) {
	w := newWorld(t)
	app := func(tag, value string) files {
		return files{"app.yaml": job("migrate", tag, "", preSync) + configMap("a", value)}
	}
	first := w.commit(app("1", "1"))
	d := w.start()
	d.weir("sync", "--wait").exits(0)
	broken := w.commit(app(testbed.FailingImage, "2"))
	diff := d.weir("sync", "--dry-run").says("runs as a PreSync hook", ":"+testbed.FailingImage).text()
	lacks(t, diff, "completionMode", "controller-uid", "dnsPolicy")
	d.weir("sync", "--wait").exits(1)

	d.weir("pin", first).exits(0)
	d.awaitApplied(first)
	d.weir("pin", broken).exits(1).says("The last sync of "+broken[:7]+" failed", "is ahead of the app", "--hooks=false")
	w.commit(app("1", "3"))
	w.kubectl("annotate", "job/migrate", "weir.dev/ignore=true")
	d.weir("resume").exits(0)
	d.weir("sync", "--wait").exits(1).says("is a hook that cannot run")
	equal(t, "the value", w.value("a"), "1")
	w.kubectl("annotate", "job/migrate", "weir.dev/ignore-")
	w.awaitValue("a", "3")
}
