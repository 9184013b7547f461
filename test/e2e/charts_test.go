package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/test/testbed"
)

func login(name, password string) string {
	return manifest("v1", "Secret", name, fmt.Sprintf("stringData: {username: %s, password: %s}", testbed.RegistryUser, password))
}

func TestChartsComeFromAHelmRepository(t *testing.T) {
	w := newWorld(t)
	const password = "open-sesame"
	charts := w.serveCharts()
	for _, version := range []string{"1.9.0", "1.10.0", "1.11.0-rc.1", "2.0.0"} {
		charts.publish("app", version, nil)
	}
	charts.Set(testbed.RequirePassword(password))
	known := w.file("repositories.yaml", "apiVersion: ''\nrepositories: []\n")
	w.commit(files{"app.yaml": helmRelease("app", charts.chart("app", "1.x"), "")})
	d := w.withHelm("--helm-repositories", known)
	d.weir("sync", "--wait").exits(1).says("index.yaml: it answered 401", "--helm-repositories")
	equal(t, "conditions", conditions(w.awaitPhase("app", "ChartFetchFailed")), "ChartFetched=False Released=False")

	w.file("repositories.yaml", fmt.Sprintf(
		"repositories:\n- {name: ours, url: %s/, username: u, password: %s, caFile: ''}\n", charts.url, password))
	d.weir("sync", "--wait").exits(0)
	equal(t, "highest in the range", w.value("app"), "1.10.0")
	charts.publish("app", "1.12.0", nil)
	d.weir("sync", "--wait").exits(0)
	equal(t, "revision", w.get("helmrelease/app").Text("status", "revision"), "1.12.0")

	d.refused(files{"app.yaml": helmRelease("app", charts.chart("app", "3.0.0"), "")}).
		says("no such version; its highest is 2.0.0")
	w.edit("app", "by hand")
	w.awaitValue("app", "1.12.0") // repairs go on without the chart
	d.released(files{"app.yaml": helmRelease("app", charts.chart("app", "2.0.0"), "")})
	before := charts.requests.Load()
	d.weir("sync", "--wait").exits(0)
	equal(t, "requests for an exact version", charts.requests.Load(), before)
	lacks(t, d.Log(), password)
}

func TestChartsComeFromAnOCIRegistry(t *testing.T) {
	w := newWorld(t)
	const password = "open-sesame"
	w.useDistribution(password)
	charts := w.serveCharts()
	for _, version := range []string{"1.0.0", "1.1.0+build.7"} {
		w.helm("push", charts.publish("app", version, nil), "oci://$REG/charts", "--plain-http",
			"--username", testbed.RegistryUser, "--password", password)
	}
	const chart = "repository: 'oci://$REG/charts', name: app, "
	w.commit(files{"app.yaml": helmRelease("app", chart+"version: 1.0.0", "")})
	d := w.withHelm("--registry-disable-scanning")
	d.weir("sync", "--wait").exits(1).says("401", "chartPullSecret")

	d.released(files{
		"app.yaml": login("pull", password) + helmRelease("app", chart+"version: 1.x, chartPullSecret: {name: pull}", ""),
	})
	equal(t, "version", w.value("app"), "1.1.0+build.7")
	d.refused(files{"other.yaml": helmRelease("other", chart+"version: 1.1.0+build.7", "")}).says("helmrelease/other", "401")
}

func TestChartsComeFromOtherGitReposWithTheirDependencies(t *testing.T) {
	w := newWorld(t)
	const password = "open-sesame"
	charts := w.serveCharts()
	sub := files{
		"templates/config.yaml": manifest("v1", "ConfigMap", "'{{ .Chart.Name }}'", "data: {key: {{ .Values.text | quote }} }"),
	}
	outdated := contentOf(t, charts.publish("db", "0.9.0", with(sub, files{"templates/old.yaml": configMap("outdated", "1")})))
	charts.publish("db", "1.0.0", sub)
	charts.publish("db", "1.1.0", sub)
	other := newRepo(t)
	commitTo(t, other, with(chartIn("common", "1.0.0", sub), chartIn("app", "1.0.0", files{
		"Chart.yaml": fmt.Sprintf(
			"apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n- {name: db, version: 1.x, repository: %q}\n"+
				"- {name: common, version: 1.x, repository: 'file://../common'}\n", charts.url),
		"Chart.lock": "dependencies: [{name: db, version: 1.0.0}]", "charts/db-0.9.0.tgz": outdated,
		".helmignore": "draft.yaml", "templates/draft.yaml": "{{ broken",
	})))
	overHTTP := serveOverHTTP(t, other)
	overHTTP.Set(testbed.RequirePassword(password))
	overSSH := serveOverSSH(t, other)

	w.commit(files{
		"app.yaml": login("git", password) +
			helmRelease("app", fmt.Sprintf("git: %q, path: app, secretRef: {name: git}", overHTTP.URL), ""),
	})
	d := w.withHelm("--helm-git-key-file", overSSH.KeyFile, "--git-known-hosts", overSSH.KnownHosts)
	d.weir("sync", "--wait").exits(1).says("cannot fetch master", "chart.ref")
	chart := fmt.Sprintf("git: %q, ref: main, path: app", overHTTP.URL)
	d.released(files{"app.yaml": login("git", password) + helmRelease("app", chart+", secretRef: {name: git}", "")})
	equal(t, "the locked version", w.value("db"), "1.0.0")
	w.absent("configmap/outdated")

	commitTo(t, other, files{"app/Chart.lock": deleted, "common/values.yaml": "text: changed"})
	exchange(t, newRequest(t, http.MethodPost, d.URL+"/api/v1/sync-git", ""))
	w.awaitValue("common", "changed")
	w.awaitValue("db", "1.1.0")

	chart = fmt.Sprintf("git: %q, ref: main, path: app", overSSH.URL)
	d.released(files{"app.yaml": helmRelease("app", chart, "")})
	equal(t, "history", w.history("app"), "superseded deployed")
	d.refused(files{"app.yaml": helmRelease("app", chart+", skipDepUpdate: true", "")}).
		says("depends on common, which is not in its charts directory")
	lacks(t, d.Log(), password)
}

func TestAChartInTheSourcesRepoObeysAPin(t *testing.T) {
	w := newWorld(t)
	first := w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	d := w.withHelm()
	d.released(files{"charts/app/values.yaml": "text: newer"})
	d.weir("pin", first).exits(0)
	w.awaitValue("app", "default")
}

func valuesIn(kind, name, text string) string {
	field := map[string]string{"ConfigMap": "data", "Secret": "stringData"}[kind]
	return manifest("v1", kind, name, fmt.Sprintf("%s: {values.yaml: %q}", field, text))
}

func TestValuesAreMergedInTheirOrderAndFollowed(t *testing.T) {
	w := newWorld(t)
	server := serve(t, func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/values" {
			http.NotFound(out, r)
			return
		}
		_, _ = fmt.Fprint(out, "m: {d: url, e: url}")
	})
	chart := chartIn("charts/app", "1.0.0", files{
		"values.yaml": "m: {a: chart, gone: chart}", "prod.yaml": "m: {e: file, f: file}",
		"templates/config.yaml": configMap("app", "{{ range $k, $v := .Values.m }}{{ $k }}={{ $v }} {{ end }}"),
	})
	w.byHand(valuesIn("Secret", "old", "m: {a: old, b: old}")+valuesIn("ConfigMap", "map", "m: {b: map, c: map}")+
		valuesIn("Secret", "secret", "m: {c: secret, d: secret}"), "create")
	const from = "valueFileSecrets: [{name: old}], " +
		"valuesFrom: [{configMapKeyRef: {name: map}}, {secretKeyRef: {name: secret}}, " +
		"{externalSourceRef: {url: '%s/values'}}, {externalSourceRef: {url: '%[1]s/none', optional: true}}, " +
		"{chartFileRef: {path: prod.yaml}}, {chartFileRef: {path: ../shared.values}}, " +
		"{configMapKeyRef: {name: later, optional: true}}], "
	w.commit(with(chart, files{"charts/shared.values": "m: {f: outside, g: outside}"},
		w.app(fmt.Sprintf(from, server.URL)+"values: {m: {g: inline, gone: null}}")))
	d := w.withHelm("--helm-allow-values-url", "--helm-allow-outside-chart")
	d.weir("sync", "--wait").exits(0)
	const merged = "a=old b=map c=secret d=url e=file f=outside g=inline "
	equal(t, "values", w.value("app"), merged)

	w.byHand(valuesIn("Secret", "secret", "m: {c: rotated}"), "replace")
	w.awaitValue("app", strings.Replace(merged, "secret", "rotated", 1))
	w.byHand(valuesIn("ConfigMap", "later", "m: {c: secret, h: later}"), "create")
	w.awaitValue("app", merged+"h=later ")
	w.byHand(valuesIn("ConfigMap", "later", "m:\n  h: [\n"), "replace")
	d.awaitProblem("valuesFrom[6]: " + w.ns + ":configmap/later, key values.yaml, line 2")
	equal(t, "values after a typo", w.value("app"), merged+"h=later ")

	d.released(w.app("resetValues: false, values: {m: {a: reused}}"))
	contains(t, w.value("app"), strings.Replace(merged, "old", "reused", 1))
}

func TestWhatAHelmReleaseMayNotReadIsRefused(t *testing.T) {
	w := newWorld(t)
	release := func(name, spec string) string { return helmRelease(name, w.ownChart("charts/app"), spec) }
	w.commit(with(chartIn("charts/app", "1.0.0", nil),
		chartIn("charts/far", "1.0.0", files{"templates/far.yaml": configMap("kube-system:far", "1")}), files{
			"all.yaml": release("a", "valuesFrom: [{secretKeyRef: {name: x, namespace: kube-system, optional: true}}]") +
				release("b", "valuesFrom: [{externalSourceRef: {url: 'http://127.0.0.1:1/'}}]") +
				release("c", "valuesFrom: [{chartFileRef: {path: templates/../../../all.yaml}}]") +
				release("d", "helmVersion: v2") + release("e", "targetNamespace: kube-system") +
				release("f", "releaseName: Not_A_Name") +
				helmRelease("g", w.ownChart("charts/far"), "") + helmRelease("h", w.ownChart("../.."), "") +
				helmRelease("i", "name: app", "") + release("good", ""),
		}))
	w.withHelm().weir("sync", "--wait").exits(1).says("--helm-allow-cross-namespace", "--helm-allow-values-url",
		"--helm-allow-outside-chart", "helm 2to3 convert", "targetNamespace kube-system is outside",
		"Set spec.releaseName", "kube-system:configmap/far is outside", "is outside the repo", "needs git and path")
	equal(t, "releases", w.releases(), "good")
}

func TestNoValueOfASecretIsShown(t *testing.T) {
	w := newWorld(t)
	const password = "s3cr3t-Value_"
	chart := func(name, template string) files {
		return chartIn("charts/"+name, "1.0.0", files{"templates/x.yaml": template})
	}
	release := func(name, secret string) string {
		return helmRelease(name, w.ownChart("charts/"+name), "valuesFrom: [{secretKeyRef: {name: "+secret+"}}]")
	}
	w.byHand(valuesIn("Secret", "values", "password: "+password+"\ntable: "+password)+
		valuesIn("Secret", "broken", "a: 1\nb: *"+password), "create")
	w.commit(with(
		chart("a", `{{ fail (printf "no %s" .Values.password) }}`),
		chart("b", service("b", "type: '{{ .Values.password }}'")), chart("c", ""),
		chart("d", deployment("d", "{{ .Values.password }}-missing", "")), files{"charts/d/values.yaml": "table: {a: 1}"},
		files{"all.yaml": release("a", "values") + release("b", "values") + release("c", "broken") + release("d", "values")},
	))
	d := w.withHelm("--log-level", "debug")
	d.awaitProblem("no ***")
	d.awaitProblem(`Unsupported value: "***"`)
	d.awaitProblem("secret/broken, key values.yaml")
	w.awaitKubectl("ImagePullBackOff", "get", "hrs", "d", "-o", "yaml")
	d.awaitHistory("no ***")
	events := w.kubectl("get", "events", "--field-selector", "involvedObject.kind="+object.HelmRelease.Kind, "-o", "yaml")
	lacks(t, d.Log()+d.weir("status", "-o", "json").text()+w.kubectl("get", "hrs", "-o", "yaml")+events+d.metrics()+
		d.weir("history", "--limit", "0").text(), password)
}
