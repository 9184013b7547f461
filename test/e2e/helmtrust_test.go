package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// awaitNotFromGit waits until a HelmRelease's status says that it is refused for not being in git.
func (w *world) awaitNotFromGit(name string) {
	w.t.Helper()
	eventually(w.t, "helmrelease/"+name+" has a verdict", func() bool {
		return strings.Contains(conditions(w.get("helmrelease/"+name)), "Released=")
	})
	contains(w.t, fmt.Sprint(w.get("helmrelease/" + name)["status"]), "phase:Failed", "is not from git",
		"--helm-allow-outside-git")
}

func TestOnlyAHelmReleaseFromGitIsReleased(t *testing.T) {
	w := newWorld(t)
	role := files{"templates/role.yaml": manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS-{{ .Release.Name }}", "")}
	w.commit(with(chartIn("charts/app", "1.0.0", role), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	chart := w.ownChart("charts/app")
	w.byHand(helmRelease("plain", chart, ""), "create")
	w.byHand(withMetadata(helmRelease("labelled", chart, ""), "labels: {weir.dev/owner: $NS.default}"),
		"apply", "--server-side", "--field-manager", "weir:$NS.default")
	w.byHand(helmRelease("nested", chart, "", "helm.fluxcd.io/antecedent: $NS:helmrelease/app"), "create")
	w.byHand(helmRelease("circular", chart, "", "helm.fluxcd.io/antecedent: $NS:helmrelease/circular"), "create")
	for _, name := range []string{"plain", "labelled", "nested", "circular"} {
		w.awaitNotFromGit(name)
		w.absent("clusterrole/$NS-" + name)
	}
	equal(t, "releases", w.releases(), "app")

	d.released(files{"plain.yaml": helmRelease("plain", chart, "")})
	w.exist("clusterrole/$NS-plain")
}

func TestAHandEditOfAHelmReleaseIsNotReleased(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)

	w.kubectl("patch", "hrs", "app", "--type", "merge", "-p", `{"spec":{"values":{"text":"added"}}}`)
	w.awaitPhase("app", "Succeeded")
	equal(t, "value", w.value("app"), "default")
	contains(t, w.kubectl("get", "hrs", "app"), "edit that is not from git")

	d.released(files{"charts/app/values.yaml": "text: from git"})
	equal(t, "value after a commit", w.value("app"), "from git")

	w.kubectl("patch", "hrs", "app", "--type", "merge", "-p", `{"spec":{"targetNamespace":"$NS-other"}}`)
	d.awaitProblem("names another release than git does")
	equal(t, "history", w.history("app"), "superseded deployed")
}

func TestARefusedHelmReleaseNeverUninstalls(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm("--helm-allow-outside-git")
	w.byHand(helmRelease("manual", w.ownChart("charts/app"), ""), "create")
	w.awaitPhase("manual", "Succeeded")

	d.Stop(syscall.SIGTERM)
	d = w.withHelm()
	d.awaitProblem("is not from git")
	w.kubectl("delete", "hrs", "manual")
	equal(t, "releases", w.releases(), "manual")
}

func TestAForgedMarkUninstallsNoRelease(t *testing.T) {
	w := newWorld(t)
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("", `weir.dev/uninstall: "false"`),
		files{"keep.yaml": configMap("keep", "1")}))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.push(files{"app.yaml": deleted})
	w.awaitGone("helmrelease/app")

	forged := helmRelease("app", "name: none", "", "weir.dev/helm-release: $NS/app", "weir.dev/helm-source: $NS.default")
	w.byHand(withMetadata(forged, "finalizers: [weir.dev/uninstall]"), "create")
	w.kubectl("delete", "hrs", "app")
	equal(t, "releases", w.releases(), "app")
}

func TestAHelmReleaseThatAChartBringsIsFromGitToo(t *testing.T) {
	w := newWorld(t)
	child := files{"templates/child.yaml": helmRelease("child", w.ownChart("charts/child"), "")}
	w.commit(with(chartIn("charts/app", "1.0.0", child), chartIn("charts/child", "1.0.0", nil), w.app("")))
	d := w.withHelm()
	w.awaitValue("child", "default")
	w.awaitPhase("child", "Succeeded")

	w.kubectl("patch", "hrs", "child", "--type", "merge", "-p", `{"spec":{"values":{"text":"added"}}}`)
	w.awaitPhase("child", "Succeeded")
	equal(t, "value", w.value("child"), "default")

	d.push(files{"charts/app/templates/child.yaml": deleted})
	w.awaitGone("helmrelease/child")
	equal(t, "releases", w.releases(), "app")
}

func TestValuesThatGitHasAreNeverTakenFromAHandEdit(t *testing.T) {
	for name, edit := range map[string][]string{
		"deleted":     {"delete", "configmap", "values"},
		"key removed": {"patch", "configmap", "values", "-p", `{"data":{"values.yaml":null}}`},
		"edited":      {"patch", "configmap", "values", "-p", `{"data":{"values.yaml":"web: false"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			web := files{"templates/web.yaml": "{{ if .Values.web }}\n" + deployment("web", "1", "") + "{{ end }}"}
			w.commit(with(chartIn("charts/app", "1.0.0", web), files{"values.yaml": valuesIn("ConfigMap", "values", "web: true")},
				w.app("valuesFrom: [{configMapKeyRef: {name: values, optional: true}}]")))
			d := w.withHelm()
			d.weir("sync", "--wait").exits(0)
			uid := w.uid("deployment/web")

			// The repair hangs, so that the release is sure to see the edit first.
			repair := make(chan struct{})
			repairs := func(r testbed.Request) bool { return r.Writes() && strings.HasSuffix(r.URL.Path, "/configmaps/values") }
			w.proxy.Set(testbed.Only(repairs, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				select {
				case <-repair:
					next.ServeHTTP(rw, r)
				case <-r.Context().Done():
				}
			}))
			w.kubectl(edit...)
			d.await("the release has seen the edit", func(s status.Source) bool {
				return s.HelmReleases[0].Waiting != "" || w.find("deployment/web") == nil
			})
			close(repair)
			d.weir("sync", "--wait").exits(0)
			equal(t, "history", w.history("app"), "deployed")
			equal(t, "the Deployment", w.uid("deployment/web"), uid)
		})
	}
}
