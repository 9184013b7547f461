package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func (d *running) awaitDrift(want string) {
	d.w.t.Helper()
	d.await("the drift is "+want, func(s status.Source) bool {
		var parts []string
		for _, drift := range s.Drift {
			parts = append(parts, strings.TrimPrefix(drift.ID, d.w.ns+":")+": "+drift.String())
		}
		return strings.Join(parts, "; ") == want
	})
}

func TestDriftIsRepairedFromWatches(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1") + deployment("web", "1", "replicas: 2")})
	d := w.start()
	for _, edit := range [][]string{
		{"patch", "configmap/a", "-p", `{"data":{"key":"2"}}`},
		{"patch", "configmap/a", "-p", `{"data":{"key":null}}`},
		{"patch", "configmap/a", "--type=merge", "-p", `{"metadata":{"managedFields":[{}]},"data":{"key":"3"}}`},
		{"patch", "configmap/a", "-p", `{"metadata":{"labels":null},"data":{"key":"4"}}`},
		{"delete", "configmap/a", "--wait=false"},
	} {
		w.kubectl(edit...)
		w.awaitValue("a", "1")
	}
	w.kubectl("scale", "deployment/web", "--replicas=5")
	w.awaitReplicas("web", 2)
	w.kubectl("set", "image", "deployment/web", "main=app:2")
	d.awaitHistory(`restored spec.template.spec.containers[name="main"].image, changed by kubectl-set`)
	d.weir("history").says("repair", "restored data.key, changed by kubectl-patch", "it had been deleted",
		"restored spec.replicas")
	contains(t, d.metrics(), "weir_drift_repairs_total 7")
	w.awaitKubectl("DriftRepaired", "events", "--for", "deployment/web")
}

func TestFieldsAddedByHandAreReported(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	w.kubectl("annotate", "configmap/a", "by=controller", "--field-manager=some-controller")
	w.kubectl("patch", "configmap/a", "-p", `{"data":{"key":"2","extra":"x"}}`)
	d.awaitDrift("configmap/a: data.extra added by kubectl-patch")
	equal(t, "data", fmt.Sprint(w.get("configmap/a").Map("data")), "map[extra:x key:1]")
	d.weir("status").says("data.extra added by kubectl-patch")
	contains(t, d.metrics(), "weir_drifted_objects 1")

	w.wroteNothing(func() {
		d = d.restart(syscall.SIGTERM)
		d.awaitDrift("configmap/a: data.extra added by kubectl-patch")
	})
	added := slices.DeleteFunc(d.records("cm/a"), func(r status.Record) bool { return r.Kind != status.DriftRecord })
	equal(t, "records of the edit", len(added), 1)
	equal(t, "the edit", added[0].Changes[0].Detail, "data.extra added by kubectl-patch")
	w.kubectl("patch", "configmap/a", "-p", `{"data":{"extra":null}}`)
	d.awaitDrift("")
}

func TestStrictRemovesFieldsAddedByHand(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": deployment("web", "1", "", "weir.dev/ignore-fields: /spec/minReadySeconds")})
	w.kubectl("annotate", "deployment/web", "by=controller", "--field-manager=some-controller")
	w.kubectl("set", "env", "deployment/web", "DEBUG=on")
	w.weir("diff", "--name", "default", "--drift", "strict").exits(1).says("- name: DEBUG")
	w.weir("diff", "--name", "default").exits(0).says("added by kubectl-set")

	d := w.start("--drift", "strict", "--drift-manager", "my-*")
	w.kubectl("label", "deployment/web", "by=hand", "--field-manager=my-tool")
	d.awaitLog("added by my-tool")
	w.kubectl("patch", "deployment/web",
		"-p", `{"spec":{"minReadySeconds":3,"template":{"spec":{"containers":[{"name":"debug","image":"shell:1"}]}}}}`)
	eventually(t, "the additions are gone", func() bool {
		web := w.get("deployment/web")
		delete(web.Map("metadata"), "managedFields")
		text := fmt.Sprint(web)
		return !strings.Contains(text, "DEBUG") && !strings.Contains(text, "shell:1") && !strings.Contains(text, "by:hand")
	})
	web := w.get("deployment/web")
	equal(t, "a controller's annotation", web.Text("metadata", "annotations", "by"), "controller")
	equal(t, "an ignored field", fmt.Sprint(web.Get("spec", "minReadySeconds")), "3")
	d.sync()
	d.awaitDrift("")
	d.weir("history").says(`removed spec.template.spec.containers[name="debug"], added by kubectl-patch`)
	w.wroteNothing(func() { d.sync() })
}

func TestReportModeOnlyReports(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1"), "b.yaml": configMap("b", "1")})
	d := w.start("--drift", "report")
	w.edit("a", "by hand")
	w.kubectl("delete", "configmap/b")
	d.awaitDrift("configmap/a: data.key changed by kubectl-patch; configmap/b: deleted")
	d.sync()
	equal(t, "values", w.value("a")+w.value("b"), "by hand")

	d.push(files{"a.yaml": configMap("a", "2")})
	d.awaitDrift("configmap/b: deleted")
	d.weir("sync", "--reapply").exits(0)
	equal(t, "values", w.value("a")+w.value("b"), "21")
}

func TestReportModeFollowsAFieldThatWeirNoLongerOwns(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": deployment("web", "1", "replicas: 1")})
	d := w.start("--drift", "report")
	const changed = "deployment/web: spec.replicas changed"
	for _, step := range []struct {
		replicas int
		drift    string
	}{{5, changed + " by kube-controller-manager"}, {1, ""}, {0, changed}, {1, ""}} {
		w.scale("web", step.replicas)
		d.awaitDrift(step.drift)
	}
}

func TestObjectOfABrokenFileIsRestoredWhenItGoes(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	w.commit(files{"a.yaml": "kind: [broken"})
	d.trySync()
	w.kubectl("delete", "configmap/a")
	w.awaitValue("a", "1")
	d.weir("explain", "configmap/a").exits(0).says("failed to render")
}

func TestIgnoredFieldsAreLeftToOthers(t *testing.T) {
	w := newWorld(t)
	web := func(tag, extra string) files {
		return files{
			"a.yaml": deployment("web", tag, extra,
				"weir.dev/ignore-fields: /spec/replicas, /spec/template/spec/containers/0/image"),
		}
	}
	w.commit(web("1", "replicas: 2"))
	d := w.start()
	equal(t, "replicas at creation", w.replicas("web"), 2)
	d.push(web("1", "replicas: 3\n  minReadySeconds: 1"))
	equal(t, "replicas that only weir has set", w.replicas("web"), 2)

	w.kubectl("scale", "deployment/web", "--replicas=5")
	w.kubectl("patch", "deployment/web", "--type=json", "--field-manager=injector", "-p",
		`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"app:9"},`+
			`{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"sidecar","image":"proxy:1"}}]`)
	d.push(web("2", "minReadySeconds: 2"))
	equal(t, "replicas", w.replicas("web"), 5)
	contains(t, w.kubectl("get", "deployment/web", "-o", "jsonpath={.spec.minReadySeconds} {..image}"), "2 proxy:1 app:9")
	w.wroteNothing(func() { equal(t, "drift", len(d.sync().Drift), 0) })
}

func TestIgnoreAnnotationPausesOneObject(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("live", "1") + configMap("git", "1") + stay})
	d := w.start()
	w.kubectl("annotate", "configmap/live", "weir.dev/ignore=true")
	w.edit("live", "by hand")
	d.push(files{"a.yaml": configMap("live", "2") + configMap("git", "2", `weir.dev/ignore: "true"`) + stay})
	w.edit("git", "by hand")
	equal(t, "skipped", d.sync().Counts.Skipped, 2)
	equal(t, "values", w.value("live")+w.value("git"), "by handby hand")
	d.weir("explain", "configmap/live").exits(0).says("paused by an ignore annotation on the live object")

	equal(t, "holds", holds(d.push(files{"a.yaml": stay}).Outstanding), "configmap/live ignored")
	d.push(files{"a.yaml": configMap("live", "2") + stay})
	w.kubectl("annotate", "configmap/live", "weir.dev/ignore-")
	w.awaitValue("live", "2")
	w.exist("configmap/git")
}

func TestFightBacksOffAndNamesTheManager(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "git") + configMap("b", "1")})
	d := w.start()
	events, err := cluster.Client.CoreV1().ConfigMaps(w.ns).Watch(t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name=a"})
	check(t, err)
	var rival sync.WaitGroup
	rival.Go(func() {
		for range events.ResultChan() {
			_, _ = cluster.Client.CoreV1().ConfigMaps(w.ns).Patch(t.Context(), "a", types.MergePatchType,
				[]byte(`{"data":{"key":"rival"}}`), metav1.PatchOptions{FieldManager: "rival-operator"})
		}
	})
	d.awaitProblem("rival-operator keeps rewriting data.key")
	w.edit("b", "by hand")
	w.awaitValue("b", "1")
	events.Stop()
	rival.Wait()
	w.awaitValue("a", "git")
	repairs := 0
	for _, r := range w.writes() {
		if strings.HasSuffix(r.URL.Path, "/configmaps/a") {
			repairs++
		}
	}
	if repairs > 12 {
		t.Errorf("weir wrote the object %d times", repairs)
	}
}

func TestDeletedNamespaceIsReportedThenRecreated(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": namespace("$NS-a") + configMap("$NS-a:a", "1") + configMap("$NS-a:slow", "1")})
	d := w.start()
	uid := w.uid("namespace/$NS-a")
	w.kubectl("patch", "configmap/slow", "-n", "$NS-a", "--field-manager=controller",
		"-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	w.kubectl("delete", "namespace/$NS-a", "--wait=false")
	d.await("all three wait", func(s status.Source) bool { return len(s.Waiting) == 3 })
	d.weir("status").says("namespace/"+w.ns+"-a is waiting: it is terminating", "which is terminating", "example.com/hold")

	w.finalize("-n", "$NS-a", "configmap/slow")
	d.await("all three are back", func(s status.Source) bool {
		return s.Objects.Applied == 3 && w.find("$NS-a:configmap/slow") != nil
	})
	w.exist("namespace/$NS-a", "$NS-a:configmap/a")
	if w.uid("namespace/$NS-a") == uid {
		t.Error("the namespace was never deleted")
	}
}

func TestCostFollowsTheChange(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"many.yaml": configMaps("c", 100, "1"), "a.yaml": configMap("a", "0")})
	d := w.start()
	for i := range 3 {
		w.proxy.Take()
		equal(t, "configured", d.push(files{"a.yaml": configMap("a", fmt.Sprint(i+1))}).Counts.Configured, 1)
		if requests := w.proxy.Take(); len(requests) > 5 {
			t.Errorf("a one-line commit took %v", requests)
		}
	}
	d.sync()
	equal(t, "requests of a sync with no change", fmt.Sprint(w.proxy.Take()), "[]")
	w.wroteNothing(func() { d.restart(syscall.SIGKILL).awaitPass() })
}

func TestRelistFindsWhatAWatchNeverTold(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	w.proxy.Set(testbed.Only(testbed.Request.IsWatch, testbed.Hang))
	d := w.start("--sync-interval", "1s")
	w.edit("a", "by hand")
	w.awaitValue("a", "1")
	equal(t, "stalls, which would also have found it", d.status().Watches[0].Stalls, 0)
}
