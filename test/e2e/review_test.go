package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/review"
)

// newReviewWorld has no cluster, and a cache of its own.
func newReviewWorld(t *testing.T) *fluxWorld {
	w := &fluxWorld{world: newWorld(t)}
	w.env = []string{"KUBECONFIG=" + filepath.Join(w.dir, "none"), "XDG_CACHE_HOME=" + filepath.Join(w.dir, "cache")}
	return w
}

// propose changes the working tree, as a pull request does.
func (w *fluxWorld) propose(changes files) {
	w.t.Helper()
	for name, content := range changes {
		check(w.t, files{name: w.expand(content)}.Write(w.repo.Work))
	}
}

// onTree runs a command on the entry point "cluster".
func (w *fluxWorld) onTree(args ...string) ran {
	w.t.Helper()
	return w.weir(append(args, "--flux-v2", "cluster")...)
}

// ownApp builds a directory of the checkout.
func ownApp(name string, spec ...string) string {
	return kustomization(name,
		withDefaults(spec, "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}")...)
}

func chartOfRepo(name, version string) string {
	return fmt.Sprintf("chart: {spec: {chart: %s, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}", name, version)
}

func chartOfCheckout(dir string) string {
	return "chart: {spec: {chart: " + dir + ", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}"
}

var privilegedWeb = files{
	"templates/web.yaml": manifest("apps/v1", "Deployment", "web",
		workload("web", "1", "", "securityContext: {privileged: true}")),
}

type renderedObjects struct {
	Objects []struct {
		ID, App, File string
		Object        object.Fields
	}
	NotShown []object.Problem
}

func (r renderedObjects) get(t *testing.T, id string) object.Fields {
	t.Helper()
	for _, o := range r.Objects {
		if strings.HasSuffix(o.ID, ":"+id) {
			return o.Object
		}
	}
	t.Fatalf("%s is not among %+v", id, r.Objects)
	return nil
}

func TestADiffWithNoClusterShowsWhatAChartOfFluxV1Gains(t *testing.T) {
	w := newReviewWorld(t)
	charts := w.serveCharts()
	charts.publish("lib", "1.0.0", files{})
	w.commit(with(chartIn("charts/app", "1.0.0", files{"templates/web.yaml": deployment("web", "1", "")}),
		w.app("valuesFrom: [{secretKeyRef: {name: s}}]"), files{
			"lib.yaml": helmRelease("lib", charts.chart("lib", "1.0.0"), ""),
			"s.yaml":   manifest("v1", "Secret", "s", "stringData: {values.yaml: 'text: hunter2'}"),
		}))
	rendered := w.weir("render").exits(0).says("from app/templates/web.yaml of HelmRelease/default/app", "key: 1.0.0")
	lacks(t, rendered.text(), "hunter2")
	lacks(t, w.weir("render", "--helm=false").exits(0).text(), "Deployment")
	w.weir("diff", "--base", "main").exits(0).says("2 releases with the same chart and values")

	w.propose(files{"charts/app/templates/web.yaml": privilegedWeb["templates/web.yaml"]})
	requests := charts.requests.Load()
	w.weir("diff", "--base", "main").exits(1).
		says("+          privileged: true", "1 to change", "1 release with the same chart and values")
	equal(t, "requests for a chart that is cached", charts.requests.Load(), requests)
}

func TestAReviewFollowsTheWholeTreeOfFluxV2(t *testing.T) {
	w := newReviewWorld(t)
	charts, registry := w.serveCharts(), startMemoryRegistry(t)
	charts.publish("web", "1.0.0", files{"templates/web.yaml": deployment("web", "1", "")})
	charts.publish("web", "1.1.0", privilegedWeb)
	w.helm("push", "--plain-http", charts.publish("db", "2.0.0", files{
		"templates/version.yaml": configMap("version", "{{ .Chart.Version }}"),
	}), "oci://"+registry.Host)
	web := func(version string) string {
		return release("web", chartOfRepo("web", version), "values: {text: '${REGION}'}",
			`postRenderers: [{kustomize: {images: [{name: app, newTag: '${TAG}'}]}}]`)
	}
	w.commit(files{
		"cluster/apps.yaml": ownApp("apps", "sourceRef: {kind: ExternalArtifact, name: apps}",
			"path: ./", "dependsOn: [{name: settings}]",
			"postBuild: {substitute: {TAG: v7}, substituteFrom: [{kind: ConfigMap, name: vars}]}",
			`patches: [{target: {name: db, kind: HelmRelease}, patch: '[{"op": "add", "path": "/spec/releaseName", "value": "patched"}]'}]`) +
			ownApp("settings") +
			fluxObject("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
				"sources: [{alias: repo, kind: GitRepository, name: flux-system, namespace: flux-system}]",
				`artifacts: [{name: apps, copy: [{from: "@repo/apps/**", to: "@artifact/"}]}]`),
		"settings/all.yaml": manifest("v1", "ConfigMap", "vars", "data: {REGION: eu}") + secret("password", "hunter2") +
			sourceAt("HelmRepository", "charts", charts.url) +
			sourceAt("OCIRepository", "db", "oci://"+registry.Host+"/db", "ref: {tag: 2.0.0}"),
		"apps/web.yaml": web("1.0.0"),
		"apps/db.yaml": release("db", "chart:", "chartRef: {kind: OCIRepository, name: db}",
			"valuesFrom: [{kind: Secret, name: password, valuesKey: key, targetPath: text}]"),
	})

	all := decode[renderedObjects](w.onTree("render", "-o", "json", "--show-secrets").exits(0))
	equal(t, "what is not shown", len(all.NotShown), 0)
	equal(t, "a variable of the tree", all.get(t, "configmap/web").Text("data", "key"), "eu")
	equal(t, "a value of a Secret", all.get(t, "configmap/patched").Text("data", "key"), "hunter2")
	equal(t, "the post-rendered image", object.PodSpec(all.get(t, "deployment/web")).Maps("containers")[0].Text("image"),
		"app:v7")
	equal(t, "the owner", all.get(t, "helmrelease/web").Text("metadata", "labels", "kustomize.toolkit.fluxcd.io/name"), "apps")
	contains(t, all.get(t, "configmap/version").Text("data", "key"), "2.0.0+")
	lacks(t, w.onTree("render").exits(0).says("# apps/web.yaml:1 in Kustomization/"+w.ns+"/apps").text(), "hunter2")
	w.onTree("check", "--strict").exits(0).says("0 with no schema")

	w.propose(files{"apps/web.yaml": web("1.1.0")})
	w.onTree("diff", "--base", "main").exits(1).
		says("+          privileged: true", "2 to change", "1 release with the same chart and values")

	// Offline, the cache serves what it has, and the rest is named.
	requests := charts.requests.Load()
	registry.Take()
	w.onTree("diff", "--base", "main", "--offline").exits(1).says("+          privileged: true")
	w.propose(files{"apps/web.yaml": web("1.2.0")})
	report := decode[review.Report](w.onTree("diff", "--base", "main", "--offline", "-o", "json").exits(1))
	equal(t, "changes", fmt.Sprint(report.Counts.Configured, report.Counts.Deleted), "1 0")
	contains(t, fmt.Sprint(report.NotShown), "apps/web.yaml:1", "--offline")
	equal(t, "requests", fmt.Sprint(charts.requests.Load()-requests, len(registry.Take())), "0 0")
	w.onTree("check", "--offline", "--strict").exits(1)
	w.onTree("check").exits(1).says("apps/web.yaml:1", "no such version")

	// A secret that changes shows as that, in the Secret and in what the chart makes of it.
	w.git("checkout", ".")
	settings := w.read(filepath.Join(w.repo.Work, "settings/all.yaml"))
	w.propose(files{"settings/all.yaml": strings.Replace(settings, "hunter2", "swordfish", 1)})
	lacks(t, w.onTree("check", "--base", "main", "-o", "markdown").exits(0).says("2 to change", "*** (after)").text(),
		"hunter2", "swordfish")
}

func TestARenderWithNoClusterHasWhatTheDaemonApplies(t *testing.T) {
	w := newFluxWorld(t)
	w.env = append(w.env, "XDG_CACHE_HOME="+filepath.Join(w.dir, "cache"))
	charts := w.serveCharts()
	charts.publish("web", "1.0.0", with(webTemplate, files{
		"more.yaml": "tag: '3'\ntext: more",
		"templates/facts.yaml": configMap("facts",
			"{{ .Chart.Version }} {{ .Release.Namespace }} {{ .Capabilities.APIVersions.Has `apps/v1/Deployment` }}"),
	}))
	w.startReleases(files{"root/all.yaml": sourceAt("HelmRepository", "charts", charts.url) +
		configMap("$NS:values", "of-a-configmap") +
		release("app",
			chartSpec("chart: web, valuesFiles: [more.yaml], sourceRef: {kind: HelmRepository, name: charts}"),
			"valuesFrom: [{kind: ConfigMap, name: values, valuesKey: key, targetPath: text}]",
			"commonMetadata: {labels: {team: a}}",
			"postRenderers: [{kustomize: {images: [{name: app, newName: mirror/app}]}}]")})
	w.isReleased("app")

	offline := decode[renderedObjects](w.weir("render", "--flux-v2", "root", "-o", "json").exits(0))
	for text := range strings.SplitSeq(strings.TrimPrefix(w.helm("get", "manifest", "app").stdout, "---\n"), "\n---\n") {
		var released object.Fields
		check(t, yaml.Unmarshal([]byte(text), &released))
		released.Set(w.ns, "metadata", "namespace")
		id := strings.ToLower(released.Text("kind")) + "/" + released.Text("metadata", "name")
		equal(t, id, fmt.Sprint(offline.get(t, id)), fmt.Sprint(released))
	}
	equal(t, "objects: three of the files, and three of the chart", len(offline.Objects), 6)
}

func TestWhatCannotBeKnownIsNamedAndNeverCalledUnchanged(t *testing.T) {
	w := newReviewWorld(t)
	identity, key := newAgeKey(t)
	encrypted := func(manifest, only string) string { return encrypt(t, "s.yaml", w.expand(manifest), only, key) }
	vars := func(domain string) string {
		return encrypted(manifest("v1", "Secret", "vars", "stringData: {DOMAIN: "+domain+"}"), "^stringData$")
	}
	w.commit(with(chartIn("charts/app", "1.0.0", files{}), files{
		"cluster/apps.yaml": ownApp("secrets", "decryption: {provider: sops}") +
			ownApp("apps", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}") +
			ownApp("live", "postBuild: {substituteFrom: [{kind: ConfigMap, name: only-there}]}") + kustomization("elsewhere"),
		"secrets/vars.yaml": vars("secret.example"),
		"apps/all.yaml": configMap("plain", "1") +
			release("app", chartOfCheckout("charts/app"), "values: {text: 'www.${DOMAIN}'}"),
		"live/web.yaml": deployment("web", "${TAG:=1}", "replicas: ${REPLICAS}"),
		"single/a.yaml": configMap("plain", "1"), "single/whole.yaml": encrypted(secret("whole", "x"), ""),
		"single/s.yaml": vars("x"),
	}))

	w.onTree("render").exits(0).says("replicas: ${REPLICAS}", "image: app:1",
		"not shown: the value of ${REPLICAS}, ${TAG}", "ConfigMap/"+w.ns+"/only-there",
		"the values that SOPS has encrypted", "the value of ${DOMAIN}", "GitRepository/"+w.ns+"/repo is not in the files")
	w.onTree("check").exits(0)
	report := decode[review.Report](w.onTree("diff", "--base", "main", "-o", "json").exits(0))
	equal(t, "unchanged: the four Kustomizations and the plain ConfigMap", report.Counts.Unchanged, 5)
	w.weir("render", "single").exits(0).says("name: plain", "2 objects, 2 not shown")
	w.weir("diff", "--base", "main", "single").exits(0).says("1 unchanged, 2 not shown")

	// An edit shows with no key too.
	w.propose(files{"secrets/vars.yaml": vars("other.example"), "single/whole.yaml": encrypted(secret("whole", "y"), "")})
	w.onTree("diff", "--base", "main").exits(1).says("secret/vars", "configmap/app")
	w.weir("diff", "--base", "main", "single").exits(1)
	w.env = append(w.env, "SOPS_AGE_KEY="+identity)
	lacks(t, w.onTree("diff", "--base", "main", "--sops").exits(1).says("configmap/app", "*** (after)").text(),
		"other.example", "secret.example", "${DOMAIN}")
	w.onTree("render", "--sops", "--show-secrets").exits(0).says("key: www.other.example")

	// The daemon would refuse this one, with any key.
	w.propose(files{"apps/s.yaml": encrypted(secret("s", "x"), "^stringData$")})
	w.onTree("check").exits(1).says("apps/s.yaml:1", "spec.decryption")
}

func TestACheckFindsEachFaultAtItsLine(t *testing.T) {
	w := newReviewWorld(t)
	crd := strings.ReplaceAll(widgets(sized), "$NS", w.ns)
	w.commit(with(chartIn("charts/operator", "1.0.0", files{"crds/widgets.yaml": crd}), chartIn("charts/app", "1.0.0", files{
		"templates/web.yaml": deployment("from-chart", "1", "replicas: {{ .Values.tag }}"),
		"templates/extra.yaml": `{{ if .Capabilities.APIVersions.Has "$NS.example.com/v1" }}` + "\n" +
			widget("of-chart", "size: 1") + "{{ end }}",
	}), files{
		"cluster/apps.yaml": ownApp("a") + ownApp("b"),
		"a/releases.yaml": release("operator", chartOfCheckout("charts/operator")) +
			release("app", chartOfCheckout("charts/app")),
		"b/widget.yaml": widget("w", "size: 1") + manifest("other.example.com/v1", "Gadget", "g", "spec: {any: thing}"),
	}))
	w.onTree("check").exits(0).says("no schema for other.example.com/v1 Gadget: 1 object", "1 with no schema")
	w.onTree("render").says("name: of-chart")

	w.propose(files{
		"cluster/apps.yaml": ownApp("a", "dependsOn: [{name: b}]") +
			ownApp("b", "dependsOn: [{name: a}]", "deletionPolicy: Never"),
		"a/releases.yaml": release("operator", chartOfCheckout("charts/operator")) +
			release("app", chartOfCheckout("charts/app"), "values: {tag: three}"),
		"a/twin.yaml":          configMap("twin", "1"),
		"b/kustomization.yaml": "resources: [widget.yaml, web.yaml, twin.yaml, old.yaml]\npatches: [{path: patch.yaml}]",
		"b/widget.yaml":        widget("w", "size: large"), "b/twin.yaml": configMap("twin", "2"),
		"b/web.yaml":   deployment("web", "1", "replicaz: three"),
		"b/patch.yaml": manifest("apps/v1", "Deployment", "web", "spec:\n  paused: 'no'"),
		"b/old.yaml":   manifest("policy/v1beta1", "PodDisruptionBudget", "old", "spec: {}"),
	})
	var found []string
	for _, p := range decode[review.Report](w.onTree("check", "--base", "main", "-o", "json").exits(1)).Problems {
		found = append(found, strings.ReplaceAll(p.Origin.String()+" "+p.Message, w.ns, "NS"))
	}
	slices.Sort(found)
	equal(t, "the problems", strings.Join(found, "\n"), `a/releases.yaml:11 app/templates/web.yaml: spec.replicas: expected a whole number, got a string
b/old.yaml:1 policy/v1beta1 PodDisruptionBudget was removed in Kubernetes 1.25
b/patch.yaml:6 spec.paused: expected a boolean, got a string
b/twin.yaml:1 is also defined at a/twin.yaml:1 in Kustomization/NS/a
b/web.yaml:6 spec.replicaz: unknown field
b/widget.yaml:5 spec.size: expected a whole number, got a string
cluster/apps.yaml:22 is in a dependency cycle: Kustomization/NS/b → Kustomization/NS/a → Kustomization/NS/b
cluster/apps.yaml:23 spec.deletionPolicy: must be one of "MirrorPrune", "Delete", "WaitForTermination", "Orphan"
cluster/apps.yaml:8 is in a dependency cycle: Kustomization/NS/a → Kustomization/NS/b → Kustomization/NS/a`)
	lacks(t, w.onTree("check", "--kube-version", "1.24").exits(1).
		says("is deprecated, and goes in Kubernetes 1.25").text(), "was removed")
	w.onTree("check", "--github-annotations").exits(1).
		says(",file=b/web.yaml,line=6::spec.replicaz: unknown field%0ADid you mean replicas?\n")

	w.git("checkout", ".")
	w.git("clean", "-fd")
	w.propose(files{"charts/app/values.yaml": "text: edited\ntag: 1"})
	w.onTree("check", "--base", "main").exits(0).says("chart app has changed and its version has not")
}

func TestTheEntryPointIsBuiltAsTheFilesSay(t *testing.T) {
	w := newReviewWorld(t)
	tenant := newRepo(t)
	commitTo(t, tenant, files{"cluster/a.yaml": configMap("of-tenant", "1")})
	server := serveOverHTTP(t, tenant)
	const private = "ssh://git@127.0.0.1:1/fleet"
	w.commit(files{
		".gitignore": "scratch.yaml",
		"cluster/sync.yaml": sourceAt("GitRepository", "flux-system:flux-system", private, "ref: {branch: main}",
			"ignore: '*.draft.yaml'") +
			ownApp("flux-system:flux-system", "path: ./cluster", "commonMetadata: {labels: {root: 'yes'}}") +
			sourceAt("GitRepository", "again", private, "ref: {branch: main}") +
			kustomization("apps", "sourceRef: {kind: GitRepository, name: again}") +
			sourceAt("GitRepository", "tenant", server.URL, "ref: {branch: main}") +
			kustomization("tenant", "sourceRef: {kind: GitRepository, name: tenant}", "path: cluster") + ownApp("other"),
		"apps/a.yaml": configMap("a", "1"), "other/b.yaml": configMap("b", "1"), "other/c.draft.yaml": "not: [a manifest",
		"operated/instance.yaml": fluxObject("fluxcd.controlplane.io/v1", "FluxInstance", "flux-system:flux",
			"sync: {kind: GitRepository, url: '"+private+"', ref: refs/heads/main, path: synced}",
			`kustomize: {patches: [{target: {kind: Kustomization}, patch: '[{"op": "add", "path": "/spec/targetNamespace", "value": "patched"}]'}]}`),
		"synced/d.yaml": configMap("d", "1"),
	})
	w.propose(files{"apps/a.yaml": configMap("a", "edited"), "apps/scratch.yaml": "not: [a manifest"})
	all := decode[renderedObjects](w.onTree("render", "-o", "json").exits(0))
	equal(t, "the working tree's value", all.get(t, "configmap/a").Text("data", "key"), "edited")
	equal(t, "the root's label", all.get(t, "kustomization/apps").Text("metadata", "labels", "root"), "yes")
	equal(t, "the tenant's value", all.get(t, "configmap/of-tenant").Text("data", "key"), "1")
	w.weir("render", "--flux-v2=operated").exits(0).says("name: d\n  namespace: patched")

	w.propose(files{"cluster/flux.yaml": manifest("apps/v1", "Deployment", "flux-system:kustomize-controller",
		workload("flux", "1", "", "args: [--no-cross-namespace-refs=true]"))})
	w.onTree("check").exits(1).says("Kustomization/"+w.ns+"/other", "cross-namespace references have been blocked")
	w.weir("check", "--flux-v2", "nosuch").exits(1).says("has no directory nosuch")
}

func TestAStrangersFilesGetNoCredentialAndRunNothing(t *testing.T) {
	w := newReviewWorld(t)
	var requests, logins atomic.Int32
	stranger := serve(t, func(out http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		if request.Header.Get("Authorization") != "" {
			logins.Add(1)
		}
		out.Header().Set("WWW-Authenticate", `Basic realm="any"`)
		out.WriteHeader(http.StatusUnauthorized)
	})
	host, home, ran := stranger.Listener.Addr().String(), t.TempDir(), filepath.Join(w.dir, "ran")
	login := `{"auths": {"` + host + `": {"username": "me", "password": "hunter2"}}}`
	check(t, files{
		".gitconfig":          "[credential]\nhelper = \"!f() { echo username=me; echo password=hunter2; }; f\"",
		".netrc":              "default login me password hunter2",
		".docker/config.json": login, ".config/helm/registry/config.json": login,
		"outside.yaml": configMap("outside", "1"), "schema.json": "false",
	}.Write(home))
	w.env = append(w.env, "HOME="+home, "GIT_CONFIG_GLOBAL="+filepath.Join(home, ".gitconfig"))
	base := stranger.URL + "/base.git//dir?ref=main"
	w.commit(with(chartIn("charts/app", "1.0.0", files{
		"values.schema.json": `{"$ref": "file://` + home + `/schema.json"}`,
	}), files{
		"cluster/apps.yaml": ownApp("base") + ownApp("releases") +
			manifest("v1", "Secret", "$NS:login", "stringData: {username: me, password: hunter2}") +
			sourceAt("GitRepository", "repo", stranger.URL+"/repo.git", "secretRef: {name: login}") + kustomization("git") +
			sourceAt("OCIRepository", "oci", "oci://"+host+"/app", "secretRef: {name: login}") +
			sourceAt("HelmRepository", "charts", stranger.URL, "secretRef: {name: login}"),
		"base/kustomization.yaml": "resources: ['" + base + "']",
		"releases/all.yaml": release("a", "chart:", "chartRef: {kind: OCIRepository, name: oci}") +
			release("b", chartOfRepo("b", "1.0.0")) +
			release("c", chartOfCheckout("charts/app")),
		"v1/release.yaml":          helmRelease("a", fmt.Sprintf("git: %s/chart.git, path: app", stranger.URL), ""),
		"generated/.flux.yaml":     "version: 1\ncommandUpdated: {generators: [{command: touch " + ran + "}]}",
		"spelt/kustomization.yaml": "Resources: ['" + base + "']",
		"download/kustomization.yaml": "transformers:\n- |\n  {apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: '" +
			stranger.URL + "/patch.yaml'}",
		"disk/kustomization.yaml":   "resources: ['file://" + w.repo.Bare + "//v1']",
		"plugin/kustomization.yaml": "generators: [plugin.yaml]", "plugin/run.sh": "#!/bin/sh\ntouch " + ran,
		"plugin/plugin.yaml": manifest("example.com/v1", "Plugin", "p", "",
			`config.kubernetes.io/function: "exec: {path: ./run.sh}"`),
	}))
	check(t, os.Chmod(filepath.Join(w.repo.Work, "plugin/run.sh"), 0o700))
	check(t, os.Symlink(filepath.Join(home, "outside.yaml"), filepath.Join(w.repo.Work, "releases/link.yaml")))

	w.onTree("render", "--offline").exits(0)
	w.weir("render", "--offline", "base", "v1", "download").exits(0).says("3 not shown")
	equal(t, "requests under --offline", requests.Load(), 0)

	lacks(t, w.onTree("render").exits(0).
		says("5 not shown", "--trust-host "+host, "refers to a file or URL outside the chart").text(), "name: outside")
	w.weir("render", "base", "v1", "generated").exits(0).says("3 not shown", "--manifest-generation")
	w.weir("diff", "--base", "main", "base").exits(1).says("no change in what is shown")
	for _, dir := range []string{"spelt", "download", "disk", "plugin", "releases"} {
		w.weir("render", dir).exits(1)
	}
	equal(t, "requests with a login", logins.Load(), 0)
	if _, err := os.Stat(ran); err == nil {
		t.Error("a command of the repo has run")
	}
	w.weir("render", "--cache-dir", "base/cache/..", "v1").exits(1).says("--cache-dir is among the repo's own files")

	w.weir("render", "base", "--trust-host", host).exits(1)
	equal(t, "a trusted host gets the login", logins.Load() > 0, true)
}

func TestHelmChartsOfAKustomizationAreRenderedInProcess(t *testing.T) {
	w := newWorld(t)
	w.env = []string{"XDG_CACHE_HOME=" + filepath.Join(w.dir, "cache")}
	charts := w.serveCharts()
	charts.publish("lib", "1.0.0", files{"templates/test.yaml": hook("test", "1", "test")})
	local := files{"templates/where.yaml": configMap("where", "{{ .Release.Namespace }}/{{ .Values.tag }}")}
	w.commit(with(chartIn("base/charts/app", "1.0.0", local), files{
		"kustomization.yaml": "namespace: $NS\nresources: [base]\n" +
			"patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: lib}, data: {more: x}}'}]",
		"base/kustomization.yaml": "helmCharts:\n- {name: app, releaseName: app, valuesFile: values.yaml, valuesInline: {text: inline}}\n" +
			"- {name: lib, repo: " + charts.url + ", version: 1.x, releaseName: lib, skipTests: true}",
		"base/values.yaml": "text: file\ntag: of-file",
	}))
	lacks(t, w.weir("render").exits(0).says("# base/kustomization.yaml:2", "more: x", "3 objects").text(), "helm-generated")

	d := w.start()
	equal(t, "the inline value", w.value("app"), "inline")
	equal(t, "the namespace, and the file's value", w.value("where"), w.ns+"/of-file")
	w.commit(files{"base/charts/app/templates/new.yaml": configMap("new", "1")})
	charts.publish("lib", "1.1.0", files{})
	d.weir("sync").exits(0)
	equal(t, "a new template's value", w.value("new"), "1")
	equal(t, "a new version's value", w.value("lib"), "1.1.0")

	w.commit(files{"base/charts/app/templates/new.yaml": "{{ fail `no` }}"})
	d.weir("sync").exits(1).says("base/kustomization.yaml:2", "helmCharts[0]", "new.yaml")
}

func TestAppsThatAChartMakesAreFollowedAndTheirCyclesFound(t *testing.T) {
	w := newReviewWorld(t)
	w.commit(with(chartIn("charts/sync", "1.0.0", files{"templates/app.yaml": ownApp("made")}),
		chartIn("charts/app", "1.0.0", files{}), files{
			"cluster/all.yaml": release("sync", chartOfCheckout("charts/sync")), "made/a.yaml": configMap("a", "1"),
		}))
	w.propose(files{"made/a.yaml": configMap("a", "2")})
	w.onTree("diff", "--base", "main").exits(1).says("configmap/a: in Kustomization/"+w.ns+"/made", "1 to change")

	w.propose(files{
		"cluster/more.yaml": ownApp("parent", "wait: true") +
			release("one", chartOfCheckout("charts/app"), "dependsOn: [{name: one}, {name: absent}]"),
		"parent/child.yaml": ownApp("child", "dependsOn: [{name: parent}]"), "child/README.md": "",
	})
	w.onTree("check").exits(1).
		says(w.expand("HelmRelease/$NS/one → HelmRelease/$NS/one"), "depends on HelmRelease/"+w.ns+"/absent",
			w.expand("Kustomization/$NS/child → Kustomization/$NS/parent → Kustomization/$NS/child"), "2 errors")

	// The objects of an app that cannot be built are unknown, and so are those of the apps that it made.
	w.propose(files{"charts/sync/templates/app.yaml": "{{ fail `no` }}"})
	report := decode[review.Report](w.onTree("diff", "--base", "main", "-o", "json").exits(2))
	equal(t, "deletions", report.Counts.Deleted, 0)
}
