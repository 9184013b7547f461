package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestANewChartNeverMeetsOldValues(t *testing.T) {
	for name, args := range map[string][]string{"a refused HelmRelease": nil, "a failed preflight": {"--preflight"}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("values: {text: good}")))
			d := w.withHelm(args...)
			d.weir("sync", "--wait").exits(0)
			renamed := files{"charts/app/templates/config.yaml": configMap("app", "{{ .Values.word }}")}
			if args == nil {
				d.refused(with(renamed, w.app("timeout: 5m, values: {word: better}")))
			} else {
				d.refused(with(renamed, files{"bad.yaml": service("bad", "portz: 1")}))
			}
			eventually(t, "the release waits", func() bool { return d.status().HelmReleases[0].Waiting != "" })
			equal(t, "history", w.history("app"), "deployed")

			d.released(with(w.app("values: {word: better}"), files{"bad.yaml": deleted}))
			equal(t, "history", w.history("app"), "superseded deployed")
			equal(t, "value", w.value("app"), "better")
			d.weir("explain", "configmap/app").exits(0).says("comes from the chart of " + w.ns + ":helmrelease/app")
			d.weir("explain", "helmrelease/app").exits(0).says("app-1.0.0")
			d.awaitHistory("upgrade of release " + w.ns + "/app succeeded")
		})
	}
}

func TestAConfirmationCountsForOneUninstallAndAnInvalidOneForNone(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/data.yaml": claim("'{{ .Release.Name }}'", "")}),
		w.app(""), files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	w.awaitPhase("app", "Succeeded")
	d.push(w.app("releaseName: next"))
	d.awaitProblem("is not uninstalled")
	w.kubectl("annotate", "hrs", "app", "weir.dev/uninstall=true")
	w.awaitPhase("app", "Succeeded")
	equal(t, "holds", holds(d.push(files{"app.yaml": deleted}).Outstanding), "helmrelease/app data")

	w.kubectl("delete", "pvc", "next", "--wait=false") // If a repair is quick, kubectl waits for the new one to go.
	w.kubectl("annotate", "hrs", "app", "weir.dev/uninstall=False")
	w.kubectl("delete", "hrs", "app", "--wait=false")
	d.awaitProblem(`not "False"`)
	equal(t, "releases", w.releases(), "next")
}

func TestAFailedInstallLeavesWhatWasThereBefore(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", files{
		"templates/hook.yaml": hook("before", "{{ .Values.tag }}", "pre-install"),
	}), w.app("values: {tag: fails}")))
	w.helm("install", "app", "charts/app")
	w.kubectl("delete", "secret", "sh.helm.release.v1.app.v1")
	w.withHelm().awaitProblem("job/before has failed")
	w.exist("configmap/app")
}

func TestAHookThatCannotStartIsNamedAndOvertaken(t *testing.T) {
	w := newWorld(t)
	hooks := files{
		"templates/hooks.yaml": hook("before", "{{ .Values.tag }}", "pre-install,pre-upgrade") +
			hook("parting", "fails", "pre-delete"),
	}
	w.commit(with(chartIn("charts/app", "1.0.0", with(hooks, webTemplate)), w.app("values: {tag: missing}"),
		files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	d.awaitHealth(object.Progressing, "ImagePullBackOff")
	d.released(w.app(""))

	d.refused(with(files{"charts/app/templates/web.yaml": deleted}, w.app("values: {tag: fails}")))
	d.push(files{"app.yaml": deleted})
	d.awaitProblem("job/parting has failed")
	w.kubectl("annotate", "hrs", "app", "weir.dev/uninstall=without-hooks")
	w.awaitGone("helmrelease/app")
	w.absent("deployment/web") // which only the revision before the failed one had
}

func TestARollbackIsMadeOnceWhateverComesBetween(t *testing.T) {
	w := newWorld(t)
	test := manifest("v1", "Pod", "check",
		"spec: {restartPolicy: Never, containers: [{name: main, image: 'app:{{ .Values.test | default 1 }}'}]}",
		"helm.sh/hook: test")
	const spec = "maxHistory: 2, rollback: {enable: true}, test: {enable: true, timeout: 4}, "
	w.commit(with(chartIn("charts/app", "1.0.0", with(webTemplate, files{"templates/test.yaml": test})),
		w.app(spec+"values: {text: good}")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	d.push(w.app(spec + "values: {text: bad, tag: missing}"))
	w.awaitValue("app", "bad")
	d.push(files{"charts/app/templates/broken.yaml": templateTypo})
	w.awaitValue("app", "good")

	d.push(with(files{"charts/app/templates/broken.yaml": deleted},
		w.app(spec+"values: {text: untested, test: "+testbed.SlowImage+"}")))
	eventually(t, "the test runs", func() bool { return w.get("helmrelease/app").Text("status", "phase") == "Testing" })
	d = d.restart(syscall.SIGKILL).awaitPass()
	w.awaitPhase("app", "RolledBack")
	history := w.helm("history", "app").stdout
	d = d.restart(syscall.SIGTERM).awaitPass()
	d.weir("sync", "--wait").exits(1)
	equal(t, "history", w.helm("history", "app").stdout, history)
	equal(t, "value", w.value("app"), "good")
}

func TestAnIgnoredHelmReleaseIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	w.kubectl("annotate", "hrs", "app", "weir.dev/ignore=true")
	eventually(t, "it is paused", func() bool { return d.status().HelmReleases[0].Waiting != "" })
	w.helm("upgrade", "app", "charts/app", "--set", "text=by hand")
	d.weir("sync", "--wait").exits(0)
	equal(t, "value", w.value("app"), "by hand")
	w.kubectl("annotate", "hrs", "app", "weir.dev/ignore-")
	w.awaitValue("app", "default")
}

func TestAReleaseThatAnotherHelmLeftUninstallingIsShownAndMadeWhole(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	w.helm("install", "app", "charts/app")
	w.rewriteRecord("app", `"status":"deployed"`, `"status":"uninstalling"`)
	w.kubectl("label", "--overwrite", "secret", "sh.helm.release.v1.app.v1", "status=uninstalling")
	w.kubectl("delete", "configmap", "app")
	d := w.withHelm()
	eventually(t, "the status tells of it", func() bool {
		return strings.Contains(d.weir("status").text(), "revision 1 is uninstalling, by another helm")
	})
	w.absent("configmap/app")

	d.released(w.app("timeout: 1"))
	equal(t, "value", w.value("app"), "default")
	d.awaitHistory("revision 1 was left uninstalling")
}

func TestAFailedPostDeleteHookIsInTheHistoryAndLeavesNothingBehind(t *testing.T) {
	w := newWorld(t)
	hooks := files{"templates/hooks.yaml": hook("before", "fails", "pre-upgrade") + hook("after", "fails", "post-delete")}
	w.commit(with(chartIn("charts/app", "1.0.0", with(hooks, webTemplate)), w.app(""),
		files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.refused(files{"charts/app/templates/web.yaml": deleted})

	d.push(files{"app.yaml": deleted})
	w.awaitGone("helmrelease/app")
	w.absent("configmap/app", "deployment/web") // which only the revision before the failed one had
	d.awaitHistory("job/after has failed")
}

func TestAPruneKeepsTheUninstallAnnotationAndAFailingHookHasAWayOut(t *testing.T) {
	w := newWorld(t)
	templates := files{"templates/data.yaml": claim("data", ""), "templates/hook.yaml": hook("parting", "fails", "pre-delete")}
	w.commit(with(chartIn("charts/app", "1.0.0", templates), w.app(""), files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	w.awaitPhase("app", "Succeeded")
	equal(t, "holds", holds(d.push(files{"app.yaml": deleted}).Outstanding), "helmrelease/app data")
	w.kubectl("annotate", "hrs", "app", "weir.dev/uninstall=False")
	d.weir("prune", "--yes", "helmrelease/app").exits(0)
	d.awaitProblem(`not "False"`)
	w.absent("job/parting")

	w.kubectl("annotate", "--overwrite", "hrs", "app", "weir.dev/uninstall=true")
	d.awaitProblem("helm -n " + w.ns + " uninstall --no-hooks app")
	w.helm("uninstall", "--no-hooks", "app")
	w.awaitGone("helmrelease/app")
}

func TestAFailedReleaseAndItsRecoveryReachPeople(t *testing.T) {
	w := newWorld(t)
	in := newInbox(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	d := w.withHelm("--cluster-name", "prod", "--notify-after", "100ms", "--notify-json-file", w.file("json-url", in.URL+"/json"))
	id := w.ns + ":helmrelease/app"
	in.await("/json prod released", id, "Helm install", "app-1.0.0")

	d.refused(files{"charts/app/templates/bad.yaml": `{{ fail "no such luck" }}`})
	in.await("/json prod failed app.yaml "+id, "no such luck")

	d.released(files{"charts/app/templates/bad.yaml": deleted})
	in.await("/json prod recovered app.yaml "+id, "no such luck")
}

func TestAReleaseAndADeletionThatWaitForEachOtherComeToRest(t *testing.T) {
	w := newWorld(t)
	values := valuesIn("ConfigMap", "values", "text: one")
	app := w.app("valuesFrom: [{configMapKeyRef: {name: values}}]")
	w.commit(with(chartIn("charts/app", "1.0.0", nil), app, files{"old.yaml": configMap("old", "1"), "values.yaml": values}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	values = valuesIn("ConfigMap", "values", "text: two")
	w.commit(files{"old.yaml": deleted, "values.yaml": withMetadata(values, "labels: {'not a label': x}")})
	d.weir("sync").exits(1).says("has new values that are not released yet")
	lastRequest := time.Now()
	eventually(t, "a second goes by with no request", func() bool {
		if len(w.proxy.Take()) > 0 {
			lastRequest = time.Now()
		}
		return time.Since(lastRequest) > time.Second
	})

	d.released(files{"values.yaml": values})
	w.awaitGone("configmap/old")
}
