package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

func TestAReleaseIsInstalledUpgradedAndUninstalled(t *testing.T) {
	w := newWorld(t)
	w.byHand(configMap("looked-up", "found"), "create")
	lookup := files{
		"templates/lookup.yaml": manifest("v1", "ConfigMap", "copy",
			`data: {key: {{ (lookup "v1" "ConfigMap" .Release.Namespace "looked-up").data.key }} }`),
	}
	hooks := files{"templates/hooks.yaml": hook("before", "1", "pre-install") + hook("parting", "1", "pre-delete")}
	first := w.commit(with(chartIn("charts/app", "1.0.0", with(webTemplate, lookup, hooks)), files{
		"keep.yaml": configMap("keep", "1"),
		"app.yaml": manifest("helm.fluxcd.io/v1", "HelmRelease", "app",
			"spec: {chart: {"+w.ownChart("charts/app")+"}, values: {text: one}}"),
	}))
	d, name := w.withHelm(), w.ns+"-app"
	d.weir("sync", "--wait").exits(0)

	equal(t, "releases", w.releases(), name)
	equal(t, "value", w.value(name), "one")
	equal(t, "lookup", w.value("copy"), "found")
	w.exist("job/before")
	equal(t, "antecedent", w.get("deployment/web").Text("metadata", "annotations", "helm.fluxcd.io/antecedent"),
		w.ns+":helmrelease/app")
	lacks(t, w.helm("get", "manifest", name).stdout, "antecedent", "weir.dev")
	release := w.get("helmrelease/app")
	equal(t, "conditions", conditions(release), "ChartFetched=True Deployed=True Released=True")
	equal(t, "revision", release.Text("status", "revision"), first)
	contains(t, w.kubectl("get", "hrs"), name, "Succeeded", "deployed",
		fmt.Sprintf("Release was successful for Helm release '%s' in '%s'.", name, w.ns))
	d.weir("status").exits(0).says("Helm      1 healthy")
	contains(t, d.metrics(), `weir_helm_releases{condition="healthy"} 1`, "flux_helm_operator_release_count 1",
		fmt.Sprintf(`flux_helm_operator_release_condition_info{condition="Released",release_name=%q,target_namespace=%q} 1`,
			name, w.ns))

	d.released(files{"keep.yaml": configMap("keep", "2")})
	equal(t, "after an unrelated commit", w.history(name), "deployed")
	d.released(files{"charts/app/templates/more.yaml": configMap("more", "1")})
	equal(t, "after a change with no new version", w.history(name), "superseded deployed")
	w.exist("configmap/more")
	d.released(with(files{"charts/app/templates/more.yaml": deleted}, w.app("releaseName: "+name+", values: {text: two}")))
	equal(t, "after a change to both chart and values", w.history(name), "superseded superseded deployed")
	equal(t, "value", w.value(name), "two")
	w.absent("configmap/more")

	w.wroteNothing(func() { d.weir("sync", "--wait").exits(0) })
	d.Stop(syscall.SIGTERM)
	w.wroteNothing(func() {
		d = w.launch(d.Address, d.args...).awaitPass()
		d.weir("sync", "--wait").exits(0)
	})

	d.push(files{"app.yaml": deleted})
	w.awaitGone("helmrelease/app")
	w.absent("deployment/web", "configmap/"+name)
	w.exist("job/parting")
	equal(t, "releases", w.releases(), "")
}

func TestAFailedUpgradeIsRolledBackAndRetriedOnlyAsAsked(t *testing.T) {
	w := newWorld(t)
	const spec = "timeout: 3, rollback: {enable: true, recreate: true, retry: true, maxRetries: 1}, "
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), w.app("values: {text: good}")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	pod := w.kubectl("get", "pods", "-o", "name")

	d.refused(w.app(spec+"values: {text: bad, tag: missing}")).says("app.yaml:1", "deployment/web is not ready after 3s")
	eventually(t, "it has been rolled back twice", func() bool {
		return w.get("helmrelease/app").Get("status", "rollbackCount") == int64(2)
	})
	d.awaitProblem("was rolled back")
	d = d.restart(syscall.SIGKILL).awaitPass()
	d.weir("sync", "--wait").exits(1).says("is not ready after 3s")
	equal(t, "history", w.history("app"), "superseded failed superseded failed deployed")
	equal(t, "value", w.value("app"), "good")
	equal(t, "conditions", conditions(w.awaitPhase("app", "RolledBack")),
		"ChartFetched=True Deployed=False Released=False RolledBack=True")
	lacks(t, w.kubectl("get", "pods", "-o", "name"), pod)

	d.released(w.app(spec + "values: {text: good}"))
	equal(t, "history after a revert", w.history("app"), "superseded failed superseded failed deployed")
	release := w.get("helmrelease/app")
	equal(t, "conditions", conditions(release), "ChartFetched=True Deployed=True Released=True")
	equal(t, "rollbacks", release.Get("status", "rollbackCount"), any(int64(0)))
}

func TestAFailedTestUndoesTheReleaseUnlessItIsIgnored(t *testing.T) {
	w := newWorld(t)
	test := manifest("v1", "Pod", "check",
		"spec: {restartPolicy: Never, containers: [{name: main, image: 'app:{{ .Values.tag }}'}]}", "helm.sh/hook: test")
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/test.yaml": test}),
		w.app("test: {enable: true}, values: {tag: fails}")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1).says("pod/check has failed", "exit code 1")
	eventually(t, "the failed install is gone", func() bool { return w.releases() == "" })

	d.released(w.app("test: {enable: true}, values: {text: good}"))
	contains(t, conditions(w.get("helmrelease/app")), "Tested=True")
	d.refused(w.app("test: {enable: true}, rollback: {enable: true}, values: {tag: fails}"))
	equal(t, "value after the rollback", w.value("app"), "good")
	d.released(w.app("test: {enable: true, ignoreFailures: true}, values: {tag: fails, text: anyway}"))
	equal(t, "value", w.value("app"), "anyway")
	contains(t, conditions(w.get("helmrelease/app")), "Released=True Tested=False")
}

func TestAReleaseThatWasKilledInMidUpgradeRecovers(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", with(webTemplate, files{
		"templates/hook.yaml": hook("migrate", "slow", "pre-upgrade"),
	})), w.app("values: {text: one}")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	uid := w.uid("deployment/web")
	d.push(w.app("values: {text: two}"))
	w.awaitExists("job/migrate")
	d.Stop(syscall.SIGKILL)
	equal(t, "history", w.history("app"), "deployed pending-upgrade")

	d = w.launch(d.Address, d.args...).awaitPass()
	eventually(t, "the upgrade is made again", func() bool {
		w.tryReleasePods()
		return w.value("app") == "two"
	})
	d.weir("sync", "--wait").exits(0)
	equal(t, "history", w.history("app"), "superseded failed deployed")
	equal(t, "the Deployment", w.uid("deployment/web"), uid)
}

func TestAFailureStaysVisibleUntilItsCauseIsFixed(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("maxHistory: 3")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	d.refused(files{"charts/app/templates/bad.yaml": "a: 1\n{{ .Values.no.such }}"}).
		says("app/templates/bad.yaml:2", "nil pointer")
	d.refused(files{"charts/app/templates/bad.yaml": configMap("stray", "1") + deployment("web", "1", "replicaz: 1")}).
		says("spec.replicaz: unknown field")
	w.exist("configmap/stray")
	d.released(files{"charts/app/templates/bad.yaml": deleted})
	w.absent("configmap/stray")

	writesConfigMap := func(r testbed.Request) bool { return r.Writes() && strings.HasSuffix(r.URL.Path, "/configmaps/app") }
	w.proxy.Set(testbed.Only(writesConfigMap, testbed.Answer(http.StatusForbidden)))
	d.refused(w.app("maxHistory: 3, values: {text: new}"))
	eventually(t, "it has been tried again", func() bool { return strings.HasSuffix(w.history("app"), "failed failed") })
	d.weir("status").exits(0).says("helmrelease/app", "is not released", "/app")
	contains(t, w.kubectl("get", "events", "--field-selector", "reason=FailedReleaseSync"), "helmrelease/app")
	w.proxy.Set(nil)
	w.awaitValue("app", "new")
	d.awaitHealth(object.Healthy, "")
	equal(t, "revisions kept", len(strings.Fields(w.history("app"))), 3)
}

func TestAFixOvertakesAWaitAndASlowHookDelaysNothingElse(t *testing.T) {
	w := newWorld(t)
	slow := chartIn("charts/slow", "1.0.0", files{"templates/hook.yaml": hook("'{{ .Release.Name }}'", "slow", "pre-install")})
	w.commit(with(slow, chartIn("charts/app", "1.0.0", webTemplate), w.app("wait: true, values: {tag: missing}"), files{
		"slow.yaml": helmRelease("slow1", w.ownChart("charts/slow"), "") + helmRelease("slow2", w.ownChart("charts/slow"), ""),
	}))
	d := w.withHelm("--helm-workers", "1")
	eventually(t, "all three wait", func() bool {
		return w.find("job/slow1") != nil && w.find("job/slow2") != nil && w.find("deployment/web") != nil
	})

	d.push(with(w.app("wait: true, values: {tag: '2'}"), files{"plain.yaml": configMap("plain", "1")}))
	w.exist("configmap/plain")
	w.awaitPhase("app", "Succeeded")
	equal(t, "the slow one", w.history("slow1"), "pending-install")
}

func TestAReleaseIsAsHealthyAsItsObjects(t *testing.T) {
	w := newWorld(t)
	w.useRegistry("web:1.0", "web:1.1")
	image := files{
		"templates/web.yaml": strings.Replace(deployment("web", "TAG", ""), "app:TAG",
			"{{ .Values.image.repository }}:{{ .Values.image.tag }}", 1),
	}
	values := func(tag string) string { return "values: {image: {repository: '$REG/web', tag: " + tag + "}}" }
	w.commit(with(chartIn("charts/app", "1.0.0", image), w.app(values("crashes"), dependsOn("batch", "Job", "first")), files{
		"first.yaml": job("first", "slow", ""),
		"last.yaml":  configMap("last", "1", dependsOn("helm.fluxcd.io", "HelmRelease", "app")),
	}))
	d := w.withHelm()
	w.absent("helmrelease/app")
	eventually(t, "the Job has let the release go", func() bool {
		w.tryReleasePods()
		return w.find("helmrelease/app") != nil
	})
	d.awaitHealth(object.Progressing, "CrashLoopBackOff")
	contains(t, conditions(w.get("helmrelease/app")), "Released=True")
	w.absent("configmap/last")

	d.weir("release", "-w", "helmrelease/app", "-i", "$REG/web:1.0", "--wait").exits(0).says("healthy")
	equal(t, "image", w.image("web"), "web:1.0")
	w.awaitValue("last", "1")
	d.weir("policy", "-w", "helmrelease/app", "--automate", "--tag", "chart-image=semver:1.x").exits(0)
	w.awaitImage("web", "web:1.1")
	d.awaitAllStages()
}

func TestACustomResourceConvergesOnceAChartBringsItsCRD(t *testing.T) {
	w := newWorld(t)
	chart := func(properties string) files {
		return chartIn("charts/app", "1.0.0", files{
			"crds/widgets.yaml": widgets(properties), "templates/own.yaml": widget("own", "size: 1"),
		})
	}
	w.commit(with(chart(sized), w.app("skipCRDs: true")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1).says("templates/own.yaml", "the server has no kind Widget")

	d.released(with(w.app(""), files{"widget.yaml": widget("mine", "size: 2")}))
	w.exist("widget/mine", "widget/own")
	d.released(chart(sized + ", colour: {type: string}"))
	lacks(t, fmt.Sprint(w.get(widgetCRD)), "colour")
	d.released(w.app("", `weir.dev/upgrade-crds: "true"`))
	contains(t, fmt.Sprint(w.get(widgetCRD)["spec"]), "colour")
}

func TestDriftInAReleaseIsRepaired(t *testing.T) {
	w := newWorld(t)
	normalised := files{
		"templates/web.yaml": manifest("apps/v1", "Deployment", "web",
			workload("web", "1", "replicas: 1", "resources: {requests: {cpu: 0.5}}")),
		"templates/secret.yaml": secret("login", "x"),
	}
	w.commit(with(chartIn("charts/app", "1.0.0", normalised), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	w.edit("app", "by hand")
	w.awaitValue("app", "default")
	w.kubectl("delete", "configmap", "app")
	w.awaitValue("app", "default")
	w.kubectl("scale", "deployment/web", "--replicas", "3")
	w.awaitReplicas("web", 1)
	d.awaitLog("restored data.key, changed by kubectl-patch")
	equal(t, "history", w.history("app"), "deployed")

	w.kubectl("patch", "deployment/web", "--subresource", "scale", "--field-manager", "an-autoscaler",
		"--type", "merge", "-p", `{"spec":{"replicas":2}}`)
	w.kubectl("annotate", "configmap/app", "weir.dev/ignore=true")
	w.edit("app", "paused")
	d.weir("sync", "--wait").exits(0)
	equal(t, "autoscaled replicas", w.replicas("web"), 2)
	equal(t, "ignored value", w.value("app"), "paused")
	w.kubectl("annotate", "configmap/app", "weir.dev/ignore-")
	w.awaitValue("app", "default")

	d.weir("suspend", "-m", "an incident", "-n", w.ns).exits(0)
	w.helm("upgrade", "app", "charts/app", "--set", "text=in an incident", "--force-conflicts")
	d.await("the release waits", func(s status.Source) bool {
		return len(s.Waiting) == 1 && strings.Contains(s.Waiting[0].Detail, "is not acted on")
	})
	equal(t, "value while suspended", w.value("app"), "in an incident")
	d.weir("resume", "-n", w.ns).exits(0)
	w.awaitValue("app", "default")

	d.weir("sync", "--wait").exits(0)
	d.args = append(d.args, "--drift", "report")
	d = d.restart(syscall.SIGTERM).awaitPass()
	w.edit("app", "reported")
	d.await("the drift is reported", func(s status.Source) bool {
		return strings.Contains(fmt.Sprint(s.Drift), "data.key changed by kubectl-patch")
	})
	equal(t, "value", w.value("app"), "reported")
}

func TestAChartThatServerSideApplyRefusesCanBeAppliedAsHelm3Did(t *testing.T) {
	w := newWorld(t)
	loose := manifest("apps/v1", "Deployment", "web", workload("web", "{{ .Values.tag }}", "replicas: 1", "stray: 1"))
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/web.yaml": loose}), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(1).says("stray: unknown field", "disableOpenAPIValidation")

	d.released(w.app("disableOpenAPIValidation: true"))
	w.kubectl("scale", "deployment/web", "--replicas", "3")
	w.awaitReplicas("web", 1)
	w.kubectl("patch", "configmap", "app", "-p", `{"data":{"added":"1"}}`)
	d.released(w.app("disableOpenAPIValidation: true, forceUpgrade: true, values: {tag: '2'}"))
	equal(t, "what a replacement keeps", w.get("configmap/app").Text("data", "added"), "")
}

func TestADiffShowsWhatAChartWouldRender(t *testing.T) {
	w := newWorld(t)
	templates := files{
		"templates/old.yaml": configMap("old", "1"), "templates/login.yaml": configMap("login", "user:{{ .Values.password }}"),
	}
	values := func(password string) files {
		return files{"values.yaml": manifest("v1", "Secret", "values", "stringData: {values.yaml: 'password: "+password+"'}")}
	}
	const from = "valuesFrom: [{secretKeyRef: {name: values}}], "
	w.commit(with(chartIn("charts/app", "1.0.0", templates), values("first-secret"), w.app(from+"values: {text: one}")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	w.weir("diff", "--name", "default", "--git-url", w.url).exits(0)

	check(t, with(files{"charts/app/templates/old.yaml": deleted, "charts/app/templates/new.yaml": configMap("new", "1")},
		values("second-secret"), w.app(from+"values: {text: two}")).Write(w.repo.Work))
	diff := w.weir("diff", "--name", "default").exits(1).says("-  key: one", "+  key: two",
		"+++ chart/"+w.ns+":configmap/new", "--- release/"+w.ns+":configmap/old", "*** (after)")
	lacks(t, diff.text(), "first-secret", "second-secret")
	lacks(t, w.weir("diff", "--name", "default", "--helm=false").exits(1).text(), "configmap/new")
	equal(t, "history", w.history("app"), "deployed")

	check(t, files{"charts/app/templates/new.yaml": "{{ fail .Values.password }}"}.Write(w.repo.Work))
	lacks(t, w.weir("diff", "--name", "default").exits(2).says("app.yaml:1", "templates/new.yaml:1").text(), "second-secret")
	check(t, files{"app.yaml": deleted}.Write(w.repo.Work))
	lacks(t, w.weir("diff", "--name", "default").exits(1).says("--- release/"+w.ns+":configmap/login").text(), "first-secret")
}
