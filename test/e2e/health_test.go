package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestHealthIsKeptApartFromApplied(t *testing.T) {
	w := newWorld(t)
	pod := manifest("v1", "Pod", "p",
		"spec: {restartPolicy: Never, containers: [{name: main, image: 'app:"+testbed.FailingImage+"'}]}")
	w.awaitExists("serviceaccount/default")
	commit := w.commit(files{
		"a.yaml": job("j", testbed.SlowImage, "") + pod + service("lb", "type: LoadBalancer") + widgets(sized) + widget("w", ""),
	})
	d := w.start()
	s := d.await("the pod has failed", func(s status.Source) bool {
		return s.Health == status.HealthCounts{Healthy: 1, Progressing: 2, Failed: 1, Unknown: 1}
	})
	equal(t, "applied", s.Applied.Commit, commit)
	for id, want := range map[string]object.Condition{
		"job/j": object.Progressing, "pod/p": object.Failing, "service/lb": object.Progressing, "widget/w": object.Unknown,
	} {
		equal(t, id, decode[status.Explanation](d.weir("explain", id, "-o", "json")).Health.Condition, want)
	}
	d.weir("sync").exits(0)
	contains(t, d.metrics(), `weir_object_health{condition="failed"} 1`, `weir_objects{state="applied"} 5`)
}

func TestWaitGivesThePodsReason(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": deployment("pull", testbed.MissingImage, "") + deployment("crash", testbed.CrashingImage, "") +
			job("j", testbed.FailingImage, "") + deployment("good", "1", ""),
	})
	d := w.start()
	eventually(t, "the pods are in trouble", func() bool {
		return strings.Count(w.kubectl("get", "pods"), "BackOff") == 2 &&
			d.status().Health == status.HealthCounts{Healthy: 1, Progressing: 2, Failed: 1}
	})
	reasons := []string{
		"container main: ImagePullBackOff", "container main: CrashLoopBackOff",
		"job/j\n    is applied, and has failed: BackoffLimitExceeded", "exit code 1", "3 errors",
	}
	d.weir("sync", "--wait", "--timeout", "3s").exits(1).says(reasons...)
	d.weir("explain", "deployment/pull").exits(0).says("a.yaml:1", "ImagePullBackOff")
	w.weir("apply", "--name", "other", "--adopt", "--wait", "--timeout", "3s").exits(1).says(reasons...)
}

func TestWaitWithNoNameAndNoTimeoutGivesUpOnAFailingContainer(t *testing.T) {
	w := newWorld(t)
	failing := deployment("pull", testbed.MissingImage, "") + deployment("loop", testbed.RestartingImage, "")
	w.commit(files{"a.yaml": failing + deployment("good", "1", "")})
	w.weir("apply", "--wait").exits(1).says("ImagePullBackOff", "(last exit: Error, code 1)", "2 errors")
}

func TestFixOvertakesAStuckRollout(t *testing.T) {
	w := newWorld(t)
	dependent := configMap("next", "1", dependsOn("apps", "Deployment", "web"))
	w.commit(files{"a.yaml": deployment("web", testbed.MissingImage, "") + dependent})
	d := w.start()
	waited := background(func() ran { return d.weir("sync", "--wait", "--timeout", "50s") })
	eventually(t, "the wait has begun", func() bool { return strings.Count(d.Log(), "msg=synced") >= 2 })
	w.commit(files{"a.yaml": deployment("web", "2", "") + dependent})
	waited().exits(0).says("deployment/web healthy")
	w.exist("configmap/next")
}

func TestDependsOnWaitsForHealthAndBlocksNothingElse(t *testing.T) {
	w := newWorld(t)
	first := w.commit(files{"a.yaml": job("migrate", testbed.SlowImage, "") +
		configMap("settings", "1", dependsOn("batch", "Job", "migrate")) +
		consumer("web", "settings") + configMap("outside", "1", dependsOn("", "Secret", "made-by-hand")),
		"b.yaml": configMap("free", "1")})
	d := w.start()
	d.weir("sync").exits(0).says("3 waiting")
	d.weir("explain", "configmap/settings").exits(0).
		says("depends on " + w.ns + ":job/migrate, which is not healthy yet: the Job has not finished")
	equal(t, "applied", d.status().Applied.Commit == first, false)

	second := w.commit(files{"b.yaml": configMap("free", "2")})
	d.sync()
	equal(t, "value", w.value("free"), "2")
	w.absent("configmap/settings", "deployment/web", "configmap/outside")

	w.releaseAllPods()
	w.awaitExists("deployment/web")
	w.byHand(secret("made-by-hand", "1"), "create")
	d.awaitApplied(second)
}

func TestApplyWaitsForDependenciesAndFailsWithThem(t *testing.T) {
	w := newWorld(t)
	after := configMap("after", "1", dependsOn("batch", "Job", "j"))
	w.commit(files{"a.yaml": job("j", testbed.SlowImage, "") + after})
	w.try("--timeout", "1s").exits(1).says("is not applied after", "the Job has not finished")
	applied := background(func() ran { return w.try() })
	w.releaseAllPods()
	applied().exits(0).says("configmap/after created")

	w.commit(files{
		"b.yaml": job("bad", testbed.FailingImage, "") + configMap("never", "1", dependsOn("batch", "Job", "bad")) +
			consumer("nor", "never"),
	})
	w.try().exits(1).says("job/bad, which has failed")
	w.absent("configmap/never", "deployment/nor")
}

func TestJobThatItsTTLRemovedKeepsItsVerdict(t *testing.T) {
	w := newWorld(t)
	const ttl = "ttlSecondsAfterFinished: 0"
	after := func(name, value string) string {
		return configMap("after-"+name, value, dependsOn("batch", "Job", name))
	}
	w.commit(files{
		"jobs.yaml":  job("bad", testbed.SlowImage, ttl) + job("good", testbed.SlowImage, ttl),
		"after.yaml": after("bad", "1") + after("good", "1"),
	})
	d := w.start()
	uid := w.uid("job/good")
	w.kubectl("delete", "job/good", "--wait=false")
	eventually(t, "the Job that was deleted unfinished is back", func() bool {
		again := w.find("job/good").Text("metadata", "uid")
		return again != "" && again != uid
	})
	w.kubectl("patch", "job/bad", "--field-manager=test", "-p", `{"spec":{"activeDeadlineSeconds":1}}`)
	w.awaitGone("job/bad")
	eventually(t, "the good Job has finished", func() bool {
		w.tryReleasePods()
		return w.value("after-good") == "1"
	})
	w.awaitGone("job/good")
	d.sync()

	d = d.restart(syscall.SIGKILL).awaitPass()
	d.push(files{"after.yaml": after("bad", "2") + after("good", "2")})
	equal(t, "values", w.value("after-bad")+w.value("after-good"), "2")
	d.weir("sync", "--wait").exits(1).says("job/bad, which has failed")
	w.absent("job/bad", "job/good")
}

func TestDependentWaitsForAChangeThatIsSkipped(t *testing.T) {
	w := newWorld(t)
	all := func(value string) files {
		return files{"a.yaml": configMap("db", value) + configMap("web", value, dependsOn("", "ConfigMap", "db"))}
	}
	first := w.commit(all("1"))
	d := w.start()
	w.kubectl("annotate", "configmap/db", "weir.dev/ignore=True")
	w.commit(all("2"))
	d.weir("sync").exits(0).says("behind git", "which has a change that is skipped")
	equal(t, "value", w.value("web"), "1")
	equal(t, "applied", d.status().Applied.Commit, first)

	w.kubectl("delete", "configmap/web")
	w.awaitValue("web", "1")
	w.kubectl("annotate", "configmap/db", "weir.dev/ignore-")
	w.awaitValue("web", "2")
}

func TestClaimThatBindsOnFirstUseKeepsNothingWaiting(t *testing.T) {
	w := newWorld(t)
	class := manifest("storage.k8s.io/v1", "StorageClass", "$NS",
		"provisioner: example.com/none\nvolumeBindingMode: WaitForFirstConsumer")
	report := w.push(files{
		"a.yaml": class + claim("data", "storageClassName: $NS") +
			deployment("db", "1", "", dependsOn("", "PersistentVolumeClaim", "data")),
	}, "--wait")
	equal(t, "counts", report.Counts, status.Counts{Created: 3})
}

func TestCycleNamesItsMembers(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		"a.yaml": configMap("a", "1", dependsOn("", "ConfigMap", "b")) +
			configMap("b", "1", dependsOn("apps", "Deployment", "web")) + consumer("web", "a") + stay,
	})
	w.try().exits(1).says(fmt.Sprintf("dependency cycle: %s:configmap/a, %[1]s:configmap/b and %[1]s:deployment/web", w.ns),
		"1 created, 3 failed")
}
