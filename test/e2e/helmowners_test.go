package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// rewriteRecord changes the text that Helm has stored of a release's first revision.
func (w *world) rewriteRecord(release, old, replacement string) {
	name := "sh.helm.release.v1." + release + ".v1"
	encoded := base64.NewDecoder(base64.StdEncoding, strings.NewReader(w.get("secret/"+name).Text("data", "release")))
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, encoded))
	check(w.t, err)
	text, err := io.ReadAll(reader)
	check(w.t, err)
	contains(w.t, string(text), old)
	changed := base64.StdEncoding.EncodeToString(bytes.ReplaceAll(text, []byte(old), []byte(replacement)))
	w.kubectl("patch", "secret", name, "-p", fmt.Sprintf(`{"stringData":{"release":%q}}`, changed))
}

func TestAnExistingReleaseIsAdoptedOnceHelmOperatorHasStopped(t *testing.T) {
	w := newWorld(t)
	budget := manifest("policy/v1", "PodDisruptionBudget", "web", "spec: {maxUnavailable: 1}")
	chart := chartIn("charts/app", "1.0.0", with(webTemplate, files{
		"templates/more.yaml": budget + secret("made-up", "{{ randAlphaNum 16 }}"),
	}))
	w.commit(with(chart, w.app("values: {text: by hand}")))
	w.helm("install", "app", "charts/app", "--server-side=false", "--set", "text=by hand")
	w.rewriteRecord("app", "policy/v1\\n", "policy/v1beta1\\n") // as on a cluster that has since been upgraded
	uid, password := w.uid("deployment/web"), w.get("secret/made-up").Text("data", "key")
	w.byHand(manifest("v1", "Pod", "operator",
		"  labels: {name: helm-operator}\nspec: {containers: [{name: main, image: 'app:1', args: [--allow-namespace=$NS]}]}"),
		"create")

	d := w.withHelm()
	d.awaitProblem("left to helm-operator, which still runs as " + w.ns + ":pod/operator")
	equal(t, "what weir wrote",
		fmt.Sprint(w.get("helmrelease/app")["status"], w.get("helmrelease/app").Get("metadata", "finalizers")), "<nil> <nil>")

	w.kubectl("delete", "pod", "operator")
	w.awaitPhase("app", "Succeeded")
	d.weir("sync", "--wait").exits(0)
	equal(t, "history", w.history("app"), "deployed")
	equal(t, "the Deployment", w.uid("deployment/web"), uid)
	equal(t, "the password", w.get("secret/made-up").Text("data", "key"), password)
	w.edit("app", "edited")
	w.awaitValue("app", "by hand")

	d.released(w.app(""))
	equal(t, "a value that has left the spec", w.value("app"), "default")
	w.helm("rollback", "app", "2")
	d.weir("sync", "--wait").exits(0)
	equal(t, "history after a rollback to the same", w.history("app"), "superseded superseded deployed")
	w.helm("upgrade", "app", "charts/app", "--set", "text=by hand")
	w.awaitValue("app", "default")
}

func TestATillerReleaseIsNeverInstalledOver(t *testing.T) {
	w := newWorld(t)
	w.byHand(manifest("v1", "ConfigMap", "app.v3", "  labels: {OWNER: TILLER, NAME: app, STATUS: DEPLOYED}"), "create")
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	d := w.withHelm("--helm-tiller-namespace", w.ns)
	d.weir("sync", "--wait").exits(1).says("Helm 2 has a release of that name", "configmap/app.v3", "helm 2to3 convert")
	w.absent("configmap/app")
}

func TestOnlyItsOwnHelmReleaseUninstallsARelease(t *testing.T) {
	w := newWorld(t)
	named := func(name, text string) string {
		return helmRelease(name, w.ownChart("charts/app"), "releaseName: shared, values: {text: "+text+"}")
	}
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/data.yaml": claim("data", "")}),
		files{"first.yaml": named("first", "first")}))
	d := w.withHelm()
	w.awaitPhase("first", "Succeeded")
	uid := w.uid("configmap/shared")

	d.push(files{"second.yaml": named("second", "second")})
	d.awaitProblem("release " + w.ns + "/shared belongs to " + w.ns + ":helmrelease/first")
	d.push(files{"second.yaml": deleted})
	w.awaitGone("helmrelease/second")
	equal(t, "value", w.value("shared"), "first")

	equal(t, "holds on a rename", holds(d.push(files{"first.yaml": named("renamed", "first")}).Outstanding), "")
	w.awaitGone("helmrelease/first")
	w.awaitPhase("renamed", "Succeeded")
	equal(t, "history", w.history("shared"), "deployed")
	equal(t, "the ConfigMap", w.uid("configmap/shared"), uid)
	equal(t, "antecedent", w.get("configmap/shared").Text("metadata", "annotations", "helm.fluxcd.io/antecedent"),
		w.ns+":helmrelease/renamed")
}

func TestAReleaseWithDataIsUninstalledOnlyWhenConfirmed(t *testing.T) {
	w := newWorld(t)
	chart := chartIn("charts/app", "1.0.0", files{
		"templates/data.yaml": claim("'{{ .Release.Name }}'", ""),
		"templates/logs.yaml": claim("'{{ .Release.Name }}-logs'", ""),
	})
	w.commit(with(chart, w.app(""), files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm("--helm-allow-outside-git")
	w.byHand(helmRelease("manual", w.ownChart("charts/app"), ""), "create")
	w.awaitPhase("app", "Succeeded")
	w.awaitPhase("manual", "Succeeded")

	d.push(files{"charts/app/templates/logs.yaml": deleted})
	d.awaitLog("app-logs has left the chart")
	w.exist("pvc/app-logs")

	equal(t, "holds", holds(d.push(files{"app.yaml": deleted}).Outstanding), "helmrelease/app data")
	d.weir("status").exits(0).says("uninstalling it would delete " + w.ns + ":persistentvolumeclaim/app")
	d.weir("prune", "--yes", "helmrelease/app").exits(0)
	w.awaitGone("helmrelease/app")
	w.awaitGone("pvc/app")

	d.Stop(syscall.SIGTERM)
	w.kubectl("delete", "hrs", "manual", "--wait=false")
	d = w.launch(d.Address, d.args...).awaitPass()
	d.awaitProblem("is not uninstalled, since that would delete")
	w.exist("pvc/manual")
	w.kubectl("annotate", "hrs", "manual", "weir.dev/uninstall=false")
	w.awaitGone("helmrelease/manual")
	equal(t, "releases", w.releases(), "manual")
}

func TestANewReleaseNameReplacesTheOldRelease(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", with(webTemplate, files{
		"templates/x.yaml": `{{ if eq .Release.Name "bad" }}{{ fail "no" }}{{ end }}`,
	})), w.app("")))
	d := w.withHelm("--k8s-allow-namespace", "$NS-other")
	d.weir("sync", "--wait").exits(0)

	d.refused(w.app("releaseName: bad"))
	d.refused(w.app("targetNamespace: $NS-other")).says("does not exist")
	equal(t, "releases", w.releases(), "app")
	d.released(w.app("releaseName: better"))
	equal(t, "releases", w.releases(), "better")
	d.awaitHistory("uninstall of release " + w.ns + "/app succeeded")

	d.released(with(files{"other.yaml": namespace("$NS-other")}, w.app("releaseName: '', targetNamespace: $NS-other")))
	equal(t, "releases", w.releases(), "")
	w.exist("$NS-other:configmap/$NS-$NS-other-app")
}

// It is serial, and so runs before the parallel tests make their HelmReleases, all of which these daemons would see.
func TestSourcesShareTheHelmReleasesOfACluster(t *testing.T) {
	w := newSerialWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), files{
		"a/app.yaml": helmRelease("a", w.ownChart("charts/app"), ""),
		"b/app.yaml": helmRelease("b", w.ownChart("charts/app"), ""),
	}))
	start := func(name string) *running {
		return w.start("--helm", "--helm-allow-outside-git", "--name", name, "--git-path", name)
	}
	a, b := start("a"), start("b")
	w.byHand(helmRelease("manual", w.ownChart("charts/app"), ""), "create")
	for _, name := range []string{"a", "b", "manual"} {
		w.awaitPhase(name, "Succeeded")
		equal(t, "history of "+name, w.history(name), "deployed")
	}
	healthy := func(s status.Source) (names string) {
		for _, r := range s.HelmReleases {
			if r.Health.Condition == object.Healthy && r.Namespace == w.ns {
				names += r.Release + " "
			}
		}
		return names
	}
	eventually(t, "each has its own, and one has the third", func() bool {
		both := healthy(a.status()) + healthy(b.status())
		return both == "a manual b " || both == "a b manual "
	})
}
