package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// chartIn has a ConfigMap named after the release, whose value is that of "text". More are its other files.
func chartIn(dir, version string, more files) files {
	all := files{
		dir + "/Chart.yaml":  fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", filepath.Base(dir), version),
		dir + "/values.yaml": "text: default\ntag: '1'\n",
		dir + "/templates/config.yaml": manifest("v1", "ConfigMap", "'{{ .Release.Name }}'",
			"data: {key: {{ .Values.text | quote }} }"),
	}
	for name, content := range more {
		all[dir+"/"+name] = content
	}
	return all
}

// webTemplate is a Deployment whose image has the value of "tag".
var webTemplate = files{"templates/web.yaml": deployment("web", "{{ .Values.tag }}", "replicas: 1")}

func hook(name, tag, events string) string { return job(name, tag, "", "helm.sh/hook: "+events) }

func with(all ...files) files {
	joined := files{}
	for _, some := range all {
		maps.Copy(joined, some)
	}
	return joined
}

// helmRelease names its release after itself.
// Give kubectl its kind as "hrs", since "helmrelease" and "hr" may also mean Flux v2's.
func helmRelease(name, chart, spec string, annotations ...string) string {
	release := name[strings.Index(name, ":")+1:]
	if strings.Contains(spec, "releaseName") {
		return manifest("helm.fluxcd.io/v1", "HelmRelease", name,
			fmt.Sprintf("spec: {chart: {%s}, %s}", chart, spec), annotations...)
	}
	return helmRelease(name, chart, "releaseName: "+release+", "+spec, annotations...)
}

// ownChart is one in the world's repo.
func (w *world) ownChart(dir string) string {
	return fmt.Sprintf("git: %q, ref: main, path: %s", w.url, dir)
}

// app is a HelmRelease of the chart in charts/app.
func (w *world) app(spec string, annotations ...string) files {
	return files{"app.yaml": helmRelease("app", w.ownChart("charts/app"), spec, annotations...)}
}

// withHelm keeps to the world's namespace, or the daemon would take on other tests' HelmReleases.
func (w *world) withHelm(args ...string) *running {
	w.t.Helper()
	return w.start(append([]string{"--helm", "--k8s-allow-namespace", w.ns}, args...)...)
}

// released syncs, and waits until all is healthy.
func (d *running) released(changes files) {
	d.w.t.Helper()
	d.w.commit(changes)
	d.weir("sync", "--wait").exits(0)
}

// refused syncs, and must fail.
func (d *running) refused(changes files) ran {
	d.w.t.Helper()
	d.w.commit(changes)
	return d.weir("sync", "--wait").exits(1)
}

func (w *world) tryHelm(args ...string) ran {
	w.t.Helper()
	return w.run(cluster.Helm(w.t.Context(), w.dir, append(w.expandAll(args), "--namespace", w.ns)...))
}

func (w *world) helm(args ...string) ran {
	w.t.Helper()
	return w.tryHelm(args...).exits(0)
}

// history is what the helm program says of each revision.
func (w *world) history(release string) string {
	w.t.Helper()
	var states []string
	for _, revision := range decode[[]struct{ Status string }](w.helm("history", release, "-o", "json")) {
		states = append(states, revision.Status)
	}
	return strings.Join(states, " ")
}

func (w *world) releases() string {
	w.t.Helper()
	return strings.Join(strings.Fields(w.helm("list", "--short").stdout), " ")
}

// conditions gives each of a HelmRelease's as "Type=Status".
func conditions(release object.Fields) string {
	var all []string
	for _, c := range release.Maps("status", "conditions") {
		all = append(all, c.Text("type")+"="+c.Text("status"))
	}
	return strings.Join(all, " ")
}

func (w *world) awaitPhase(name, phase string) (release object.Fields) {
	w.t.Helper()
	eventually(w.t, "helmrelease/"+name+" is "+phase, func() bool {
		release = w.find("helmrelease/" + name)
		return release.Text("status", "phase") == phase &&
			release.Get("status", "observedGeneration") == release.Get("metadata", "generation")
	})
	return release
}

func (d *running) awaitHealth(condition object.Condition, reason string) {
	d.w.t.Helper()
	d.await("the first release is "+string(condition), func(s status.Source) bool {
		return len(s.HelmReleases) > 0 && s.HelmReleases[0].Health.Condition == condition &&
			strings.Contains(s.HelmReleases[0].Health.Reason, reason)
	})
}

// chartRepo is a Helm repository that the helm program has made.
type chartRepo struct {
	testbed.Gate
	w        *world
	dir, url string
	requests atomic.Int32
}

func (w *world) serveCharts() *chartRepo {
	r := &chartRepo{w: w, dir: w.t.TempDir()}
	server := serve(w.t, func(out http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		r.Serve(out, request, http.FileServer(http.Dir(r.dir)))
	})
	r.url = server.URL
	return r
}

// publish returns the archive of a chart whose default text is its version.
func (r *chartRepo) publish(name, version string, more files) string {
	r.w.t.Helper()
	source := r.w.t.TempDir()
	check(r.w.t, chartIn(name, version, with(files{"values.yaml": "text: '" + version + "'"}, more)).Write(source))
	r.w.helm("package", filepath.Join(source, name), "--destination", r.dir)
	r.w.helm("repo", "index", r.dir)
	return filepath.Join(r.dir, name+"-"+version+".tgz")
}

func (r *chartRepo) chart(name, version string) string {
	return fmt.Sprintf("repository: %q, name: %s, version: %q", r.url, name, version)
}
