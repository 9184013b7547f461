package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

// slowWrites keeps each write of an object whose name begins with "slow" waiting, as a webhook would, until it is released.
type slowWrites struct {
	// timedOut are those of the cancelled that had waited for most of the time that weir gives a request.
	waiting, cancelled, timedOut atomic.Int32
	release                      func()
}

func (w *world) holdSlowWrites() *slowWrites {
	released := make(chan struct{})
	s := &slowWrites{release: sync.OnceFunc(func() { close(released) })}
	w.t.Cleanup(s.release)
	w.proxy.Set(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/slow") {
			s.waiting.Add(1)
			began := time.Now()
			select {
			case <-released:
			case <-r.Context().Done():
				s.cancelled.Add(1)
				if time.Since(began) > 30*time.Second {
					s.timedOut.Add(1)
				}
				return
			}
		}
		next.ServeHTTP(rw, r)
	})
	return s
}

// startSync runs weir sync until the test waits for it.
func (d *running) startSync() func() ran {
	return background(func() ran { return d.weir("sync", "-o", "json") })
}

func TestOnlyTheObjectsThatWaitForAWebhookWait(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"slow.yaml": configMaps("slow", 200, "1"), "a.yaml": configMap("a", "1"), "web.yaml": deployment("web", "1", ""),
	})
	d := w.start()
	slow := w.holdSlowWrites()

	w.commit(files{"slow.yaml": configMaps("slow", 200, "2"), "web.yaml": deployment("web", "2", "")})
	first := d.startSync()
	eventually(t, "a later tier of the same commit is applied", func() bool {
		return w.get("deployment/web").Get("metadata", "generation") != int64(1)
	})

	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	w.kubectl("delete", "configmap/a")
	w.awaitValue("a", "1")
	last := w.commit(files{"a.yaml": configMap("a", "2")})
	second := d.startSync()
	w.awaitValue("a", "2")
	equal(t, "requests that wait", slow.waiting.Load(), 64)

	slow.release()
	equal(t, "the first sync's count", decode[status.Sync](first().exits(0)).Counts.Configured, 202)
	second().exits(0)
	equal(t, "requests that were cancelled", slow.cancelled.Load(), 0)
	equal(t, "requests in all", slow.waiting.Load(), 200)
	equal(t, "applied", d.status().Applied.Commit, last)
	w.wroteNothing(func() { d.sync() })
}

func TestARevertDuringSlowWritesLeavesNothingOfThem(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"slow.yaml": configMaps("slow", 100, "1"), "a.yaml": configMap("a", "1")})
	d := w.start()
	slow := w.holdSlowWrites()
	w.commit(files{"slow.yaml": configMap("slow-new", "2") + configMaps("slow", 100, "2"), "a.yaml": configMap("a", "2")})
	first := d.startSync()
	eventually(t, "the writes wait", func() bool { return slow.waiting.Load() == 64 })
	w.awaitValue("a", "2")

	w.commit(files{"slow.yaml": configMaps("slow", 100, "1"), "a.yaml": configMap("a", "1")})
	second := d.startSync()
	w.awaitValue("a", "1")
	slow.release()
	first().exits(0)
	second().exits(0)
	w.absent("configmap/slow-new")
	lacks(t, w.kubectl("get", "configmaps", "-o", "jsonpath={.items[*].data.key}"), "2")
}

func TestWhatBecomesDueDuringASlowWriteDoesNotWaitForIt(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"slow.yaml": configMap("slow", "1"), "broken.yaml": configMap("broken", "1")})
	d := w.start()
	slow := w.holdSlowWrites()
	w.commit(files{
		"slow.yaml": configMap("slow", "2"), "broken.yaml": "[",
		"web.yaml": deployment("web", "1", "") + configMap("after", "1", dependsOn("apps", "Deployment", "web")),
	})
	first := d.startSync()
	w.awaitValue("after", "1")
	w.kubectl("delete", "configmap/broken")
	w.awaitValue("broken", "1")

	// The slow write is made after its own file has broken, and is still the one to restore.
	w.commit(files{"slow.yaml": "[", "a.yaml": configMap("a", "1")})
	second := d.startSync()
	w.awaitValue("a", "1")
	equal(t, "requests that were cancelled", slow.cancelled.Load(), 0)
	slow.release()
	first().exits(1).says("this is the version that was last applied")
	second().exits(1)
	w.edit("slow", "by hand")
	w.awaitValue("slow", "2")
}

func TestASlowDeletionOrRestoreGivesWayToANewerCommit(t *testing.T) {
	for name, file := range map[string]string{"deletion": deleted, "restore": "["} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.commit(files{"slow.yaml": configMap("slow", "1"), "a.yaml": configMap("a", "1") + configMap("b", "1")})
			d := w.start()
			slow := w.holdSlowWrites()
			w.commit(files{"slow.yaml": file, "a.yaml": configMap("a", "1")})
			first := d.startSync()
			if name == "restore" {
				first()
				w.edit("slow", "by hand")
			}
			eventually(t, "the request waits", func() bool { return slow.waiting.Load() > 0 })

			w.commit(files{"a.yaml": configMap("a", "2")})
			second := d.startSync()
			eventually(t, "the newer commit is applied", func() bool { return w.value("a") == "2" })
			equal(t, "requests that ran out of time", slow.timedOut.Load(), 0)
			slow.release()
			report := decode[status.Sync](second())
			if name == "restore" {
				w.awaitValue("slow", "1")
				return
			}
			first().exits(0)
			equal(t, "deleted", report.Counts.Deleted, 2)
		})
	}
}

func TestASyncThatIsAskedForDuringASlowWriteRetriesWhatHasFailed(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("slow", "1")})
	w.byHand(manifest("v1", "Secret", "taken", "", "meta.helm.sh/release-name: other"), "create")
	d := w.start()
	slow := w.holdSlowWrites()
	w.commit(files{"a.yaml": configMap("slow", "2") + secret("taken", "1")})
	first := d.startSync()
	w.awaitKubectl("belongs to Helm release", "events")

	w.kubectl("delete", "secret/taken")
	second := d.startSync()
	w.awaitExists("secret/taken")
	slow.release()
	first()
	second().exits(0)
}

func TestTheDaemonStopsWhileSupersededWritesWait(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("slow", "1")})
	d := w.start()
	slow := w.holdSlowWrites()
	w.commit(files{"a.yaml": configMap("a", "1") + configMap("slow", "2")})
	sync := d.startSync()
	eventually(t, "the write waits", func() bool { return slow.waiting.Load() == 1 })
	w.edit("a", "by hand")
	w.awaitValue("a", "1")

	equal(t, "exit code", d.Stop(syscall.SIGTERM), 0)
	sync().says("the daemon stopped")
	slow.release()
	w.start()
	equal(t, "after a restart", w.value("slow"), "2")
}

func TestAnObjectWhoseNewestManifestIsStuckIsRestoredAsItWasApplied(t *testing.T) {
	for name, newest := range map[string]string{
		"broken file":    configMap("a", "2") + "\n---\n[",
		"invalid change": withMetadata(configMap("a", "2"), "labels: {not valid: x}"),
		"waiting change": configMap("a", "2", dependsOn("", "ConfigMap", "missing")),
		"defined twice":  configMap("a", "2") + configMap("a", "3"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			applied := w.commit(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1")})
			d := w.start()
			w.commit(files{"a.yaml": newest})
			d.trySync()

			w.edit("a", "by hand")
			w.awaitValue("a", "1")
			w.kubectl("delete", "configmap/a")
			w.awaitValue("a", "1")
			d.awaitDrift("")
			d.awaitHistory("this is the version that was last applied")
			s := d.status()
			equal(t, "applied", s.Applied.Commit, applied)
			equal(t, "the newest is still outstanding", len(s.Problems)+len(s.Waiting) > 0, true)

			d.push(files{"a.yaml": configMap("a", "4")})
			equal(t, "after the fix", w.value("a"), "4")
		})
	}
}

func TestAfterARestartADeletedObjectIsRestoredFromItsCommit(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"k/kustomization.yaml": "resources: [a.yaml]\nnamePrefix: k-", "k/a.yaml": configMap("a", "1"),
		"b.yaml": configMap("b", "1"),
	})
	w.commit(files{"c.yaml": configMap("c", "1")})
	before := w.start()
	before.push(files{"c.yaml": deleted, "moved.yaml": configMap("c", "1")})
	before.Stop(syscall.SIGTERM)
	w.commit(files{"k/a.yaml": "[", "b.yaml": "[", "moved.yaml": "["})
	w.kubectl("delete", "configmap/k-a", "configmap/c")
	w.edit("b", "by hand")

	d := w.start()
	w.awaitValue("k-a", "1")
	w.awaitValue("c", "1")
	d.awaitDrift("configmap/b: changed")
}

func TestNothingOldIsRestoredThatCouldDoHarm(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": job("migrate", "slow", "") + configMap("recreated", "1", recreate) + configMap("paused", "1") +
			configMap("marker", "1"),
		"gone.yaml": configMap("gone", "1"),
	})
	d := w.start()
	w.kubectl("annotate", "configmap/paused", "weir.dev/ignore=true")
	w.commit(files{"a.yaml": "[", "gone.yaml": deleted})
	d.trySync()

	w.edit("paused", "by hand")
	w.kubectl("delete", "job/migrate", "configmap/gone", "configmap/recreated", "configmap/marker")
	w.awaitValue("marker", "1")
	report := d.trySync()
	w.absent("job/migrate", "configmap/gone", "configmap/recreated")
	equal(t, "the paused one", w.value("paused"), "by hand")
	isJob := func(drift status.Drift) bool { return strings.HasSuffix(drift.ID, "job/migrate") }
	equal(t, fmt.Sprint("the Job is reported in ", report.Drift), slices.ContainsFunc(report.Drift, isJob), true)

	d.weir("suspend", "-m", "an incident").exits(0)
	w.kubectl("delete", "configmap/marker")
	d.trySync()
	w.absent("configmap/marker")
	d.weir("resume").exits(0)
	w.awaitValue("marker", "1")
}
