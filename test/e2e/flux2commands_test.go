package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

func TestWeirsCommandsWorkForOneAppOrForAll(t *testing.T) {
	w := newFluxWorld(t)
	first := w.startWith(files{"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1") + deployment("web", "1", "")},
		kustomization("a")+kustomization("b"))
	d, both := w.d, func(value string) files {
		return files{"a/x.yaml": configMap("a", value), "b/x.yaml": configMap("b", value) + deployment("web", "1", "")}
	}
	d.weir("sync", "--wait").exits(0)
	d.weir("status").exits(0).says("2 ready", "3 applied", w.ns+"/a", "GitRepository", "main@sha1:"+first[:8])
	lacks(t, d.weir("status", "-o", "json").exits(0).text(), "null")
	d.weir("status", "--app", "b").exits(0).says(w.ns+"/b", "2 applied", "path b")
	d.weir("status", "--app", "c").exits(1).says("there is no app c")
	d.weir("explain", w.ns+":deployment/web").exits(0).says(w.ns+"/b", "b/x.yaml:7")
	d.weir("doctor").exits(0).says("all 2 are ready")
	d.weir("doctor", "--app", "a").exits(0).says("1 objects")
	d.weir("workloads").exits(0).says("deployment/web", w.ns+"/b")
	contains(t, d.metrics(), `weir_app_ready{app="`+w.ns+`/a"} 1`, `weir_source_ready{kind="GitRepository"`)

	d.weir("suspend", "--app", "a", "-m", "an incident").exits(0)
	d.weir("history", "--since", "1h").exits(0).says(w.ns+"/a  control", "an incident")
	unseen := status.Resume{Seen: &status.Controls{}, SeenApps: []status.EndedControls{}}
	_, err := d.client.Control(t.Context(), status.ControlChange{Resume: &unseen})
	contains(t, fmt.Sprint(err), "nothing was resumed", "an incident")
	d.weir("resume", "--dry-run").exits(0).says("Would end", "an incident (in "+w.ns+"/a)")
	w.commit(both("2"))
	d.weir("sync").exits(1).says("an incident")
	equal(t, "the values with one suspended", w.value("a")+w.value("b"), "12")
	w.fails("a", "Suspended", "an incident")
	contains(t, d.metrics(), "weir_suspensions 1", "weir_pinned 0")
	d.weir("resume").exits(0)
	w.awaitValue("a", "2")

	d.weir("pin", first, "--app", w.ns+"/b").exits(0)
	w.ready("b", first)
	equal(t, "the values with one pinned", w.value("a")+w.value("b"), "21")
	contains(t, d.metrics(), "weir_suspensions 0", "weir_pinned 1")
	d.weir("pin", first).exits(0).says("2 of 2 apps")
	w.awaitValue("a", "1")
	d.weir("resume").exits(0)
	w.awaitValue("a", "2")
	w.awaitValue("b", "2")
	d.weir("history").exits(0).says(w.ns+"/a  sync", w.ns+"/b  sync")
	lacks(t, d.weir("history", "--app", "a").exits(0).text(), "configmap/b")
	ofB := d.weir("history", "cm/b", "--diff", "--limit", "1").exits(0).says(w.ns+"/b  sync", "testbed: A change", `+  key: "2"`)
	lacks(t, ofB.text(), "configmap/a")

	// A resume reaches an app that does not run.
	d.weir("pin", first, "--app", "a").exits(0)
	w.awaitValue("a", "1")
	w.stop("a")
	d.weir("resume").exits(0)
	w.flux("resume", "kustomization", "a").exits(0)
	w.awaitValue("a", "2")

	// A suspension of all is set with no daemon, and holds for an app that comes later.
	d.Stop(syscall.SIGTERM)
	w.weir("suspend", "-m", "a freeze", "--state-namespace", "$NS").exits(0)
	w.weir("history", "--state-namespace", "$NS", "--app", "$NS/a").exits(0).says("configmap/a")
	w.weir("prune", "--state-namespace", "$NS").exits(1).says("only the daemon")
	w.commit(files{"c/x.yaml": configMap("c", "1")})
	w.declare(kustomization("c"))
	w.launchFlux()
	w.fails("c", "Suspended", "a freeze")
	w.absent("configmap/c")
	w.d.weir("resume").exits(0)
	w.awaitValue("c", "1")
}

// stop sets a Kustomization's spec.suspend, and waits until its app has stopped.
func (w *fluxWorld) stop(name string) {
	w.t.Helper()
	w.flux("suspend", "kustomization", name).exits(0)
	eventually(w.t, "it has stopped", func() bool {
		return strings.Contains(w.d.weir("status", "--app", name).text(), "not running")
	})
}

func TestAnAppThatDoesNotRunCanBeReadAndPinned(t *testing.T) {
	w := newFluxWorld(t)
	good := w.startWith(
		files{"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1"), "new/x.yaml": configMap("new", "1")},
		kustomization("a")+kustomization("b")+kustomization("new", "suspend: true")+
			kustomization("lost", "sourceRef: {kind: GitRepository, name: typo}"))
	d := w.d
	w.ready("a", good)
	w.stop("a")

	d.weir("status", "--app", "a").exits(0).says("spec.suspend is set", good[:7], "path a")
	d.weir("status", "--app", "lost").exits(0).says("typo not found")
	d.weir("doctor", "--app", "lost").exits(1).says("typo not found")
	d.weir("history").exits(0).says(w.ns + "/a  sync")
	d.weir("history", "--app", "a").exits(0).says("configmap/a")
	d.weir("explain", w.ns+":configmap/a").exits(0).says(w.ns+"/a", good[:7], "not running")
	d.weir("sync", "--app", "a").exits(1).says("spec.suspend is set")
	d.weir("sync", "--app", "lost").exits(1).says("typo not found")

	w.ready("b", w.publish(files{"a/x.yaml": configMap("a", "bad"), "new/x.yaml": configMap("new", "bad")}))
	d.weir("pin", good).exits(0).says("3 of 4 apps", "not for "+w.ns+"/lost")
	for _, name := range []string{"a", "new"} {
		w.flux("resume", "kustomization", name).exits(0)
		w.ready(name, good)
		equal(t, "the value of "+name, w.value(name), "1")
	}

	d.Stop(syscall.SIGTERM)
	w.weir("history", "--state-namespace", "$NS").exits(0).says(w.ns+"/a  sync", w.ns+"/b  sync")
}

func TestTheControlsOfOneAppAreToldFromThoseOfAll(t *testing.T) {
	w := newFluxWorld(t)
	first := w.startWith(files{"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1")},
		kustomization("a")+kustomization("b"))
	d := w.d
	w.allReady(2)

	d.weir("suspend", "--app", "", "-m", "x").exits(1).says("it is empty")
	d.weir("suspend", "--app", "a", "-m", "only a").exits(0).says(w.ns + "/a")
	d.weir("pin", first, "--app", "b").exits(0)
	d.weir("status").exits(0).says("1 ready, 1 suspended; 1 pinned", "pinned, ", "weir resume --app "+w.ns+"/a --only ",
		"weir resume --app "+w.ns+"/b --pin-only")
	lacks(t, d.weir("resume", "-n", "other").exits(0).says("of their own: 2").text(), "only a")

	d.weir("suspend", "-m", "a freeze").exits(0)
	d.weir("resume", "--app", "a").exits(0).says("a freeze", "all apps")
	d.weir("export").exits(1).says("runs with --flux-v2")
	d.Stop(syscall.SIGTERM)
	w.weir("resume", "--state-namespace", "$NS", "--app", "$NS/b").exits(0).says("a freeze", "all apps")
	w.weir("resume", "--state-namespace", "$NS").exits(0).says("it has resumed")
}

func TestASyncReportsOnTheAppsAsItsCommitLeavesThem(t *testing.T) {
	for _, flags := range [][]string{{"sync"}, {"sync", "--wait"}} {
		t.Run(strings.Join(flags, " "), func(t *testing.T) {
			w := newFluxWorld(t)
			w.startWith(files{
				"root/keep.yaml": configMap("keep", "1"), "app/x.yaml": configMap("x", "1"), "broken/x.yaml": "kind: [\n",
			}, kustomization("root"))
			after := func(changes files) ran {
				w.commit(changes)
				return w.d.weir(flags...)
			}

			after(files{"root/app.yaml": kustomization("app")}).exits(0).says("configmap/x created")
			after(files{"root/keep.yaml": configMap("keep", "2"), "app/x.yaml": configMap("x", "2")}).exits(0).
				says("2 configured, 1 unchanged")
			after(files{"root/app.yaml": kustomization("app", "path: typo")}).exits(1).says("typo")
			after(files{"root/app.yaml": kustomization("app")}).exits(0)

			after(files{"root/broken.yaml": kustomization("broken")}).exits(1).says("broken/x.yaml:1")
			after(files{"root/broken.yaml": deleted}).exits(0)

			// The app's first build of this commit lacks the variable that its parent is about to apply.
			after(files{
				"root/vars.yaml": manifest("v1", "ConfigMap", "vars", "data: {OLD: x}"),
				"root/app.yaml":  kustomization("app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
			}).exits(0)
			after(files{
				"root/vars.yaml": manifest("v1", "ConfigMap", "vars", "data: {NEW: z}"),
				"app/x.yaml":     configMap("x", "${NEW}"),
			}).exits(0)
			equal(t, "the value", w.value("x"), "z")

			w.commit(files{
				"root/app.yaml": kustomization("app", "path: moved"), "app/x.yaml": deleted,
				"moved/x.yaml": configMap("x", "3"),
			})
			w.d.weir(append(flags, "--app", "app")...).exits(0)
			equal(t, "the value after the move", w.value("x"), "3")
		})
	}
}

func TestASyncDoesNotWaitForWhatOnlyAPersonCanEnd(t *testing.T) {
	w := newFluxWorld(t)
	w.startWith(files{
		"root/keep.yaml": configMap("keep", "1"), "root/data.yaml": kustomization("data"), "data/x.yaml": claim("disk", ""),
		"a/x.yaml": configMap("a", "1"), "b/x.yaml": configMap("b", "1"),
	}, kustomization("root"))
	w.allReady(2)

	w.commit(files{"root/data.yaml": deleted})
	w.d.weir("sync", "--wait").exits(0).says("persistentvolumeclaim/disk", "Confirm with")
	w.declare(kustomization("root", "wait: true"))

	dependent := func(name, on string) string { return kustomization(name, "dependsOn: [{name: "+on+"}]") }
	w.commit(files{"root/apps.yaml": dependent("a", "typo")})
	w.d.weir("sync", "--wait").exits(1).says("/typo, which is not found")
	w.commit(files{"root/apps.yaml": dependent("a", "b") + dependent("b", "a")})
	w.d.weir("sync", "--wait").exits(1).says("depends on this one in turn")
	w.commit(files{"root/apps.yaml": dependent("a", "b") + kustomization("b")})
	w.d.weir("sync", "--wait").exits(0)
	w.exist("configmap/a", "configmap/b")

	w.commit(files{"root/data.yaml": kustomization("data")})
	w.d.weir("sync", "--wait").exits(1).says("deletionPolicy to Orphan")
}

func TestASyncOfOneAppTellsOfItsSources(t *testing.T) {
	w := newFluxWorld(t)
	generator := fluxObject("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
		"sources: [{alias: repo, kind: GitRepository, name: repo}]",
		`artifacts: [{name: part, copy: [{from: "@repo/b/x.yaml", to: "@artifact/b/x.yaml"}]}]`)
	w.startWith(files{"a/x.yaml": configMap("a", "1")},
		generator+kustomization("a")+kustomization("b", "sourceRef: {kind: ExternalArtifact, name: part}"))
	d := w.d
	w.fails("b", "ArtifactFailed")

	w.commit(files{"b/x.yaml": configMap("b", "1")})
	d.weir("sync", "--app", "b", "--wait").exits(0)
	w.commit(files{"b/x.yaml": deleted})
	d.weir("sync", "--app", "b").exits(1).says("ArtifactGenerator", "b/x.yaml")
	d.weir("sync", "--app", "a").exits(0)

	w.declare(w.gitRepository("repo", "ref: {branch: gone}"))
	w.awaitCondition("gitrepository/repo", "Ready", "False")
	for _, command := range []string{"sync", "doctor"} {
		d.weir(command, "--app", "a").exits(1).says("GitRepository", "gone")
	}
	d.weir("status", "--app", "a").exits(0).says("GitRepository", "gone")

	w.declare(w.gitRepository("repo", "suspend: true"))
	eventually(t, "a sync says that the source is suspended", func() bool {
		return strings.Contains(d.weir("sync", "--app", "a").text(), "is not fetched, since its spec.suspend is set")
	})
}

func TestAWaitTakesInAFixThatComesMeanwhile(t *testing.T) {
	w := newFluxWorld(t)
	w.startWith(files{"a/x.yaml": "kind: [\n", "slow/x.yaml": configMap("slow", "1")},
		kustomization("a")+kustomization("slow", "healthChecks: [{apiVersion: v1, kind: ConfigMap, name: late, namespace: $NS}]"))
	w.fails("a", "BuildFailed")
	w.commit(files{"slow/x.yaml": configMap("slow", "2")})
	synced := background(func() ran { return w.d.weir("sync", "--wait") })
	w.awaitValue("slow", "2")
	w.awaitCondition("kustomization/slow", "Ready", "Running health checks")

	w.ready("a", w.publish(files{"a/x.yaml": configMap("a", "1")}))
	w.byHand(configMap("late", "1"), "apply")
	synced().exits(0).says("configmap/a created")
}

func TestTheDurationOfAKustomizationIncludesItsHealthChecks(t *testing.T) {
	w := newFluxWorld(t)
	commit := w.startWith(files{"app/x.yaml": configMap("x", "1")},
		kustomization("app", "healthChecks: [{apiVersion: v1, kind: ConfigMap, name: late, namespace: $NS}]"))
	w.awaitValue("x", "1")
	applied := time.Now()
	w.awaitCondition("kustomization/app", "Ready", "Running health checks")
	checked := time.Since(applied)
	w.byHand(configMap("late", "1"), "apply")
	w.ready("app", commit)

	sum := regexp.MustCompile(`gotk_reconcile_duration_seconds_sum\{kind="Kustomization".*\} (\S+)`)
	eventually(t, "the duration is at least that of the checks", func() bool {
		match := sum.FindStringSubmatch(w.d.metrics())
		if match == nil {
			return false
		}
		seconds, err := strconv.ParseFloat(match[1], 64)
		check(t, err)
		return seconds >= checked.Seconds()
	})
}
