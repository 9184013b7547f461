package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// webWith is a Deployment with more fields of its pod and of its container.
func webWith(tag, pod, container string) string {
	spec := strings.Replace(workload("web", tag, "replicas: 0", container), "spec: {containers", "spec: {"+pod+" containers", 1)
	return manifest("apps/v1", "Deployment", "web", spec)
}

func (w *world) podOfWeb() object.Fields { return object.PodSpec(w.get("deployment/web")) }

// containerField prints a field of the first container of the Deployment web.
func (w *world) containerField(name string) string {
	return fmt.Sprint(w.podOfWeb().Maps("containers")[0][name])
}

// refuse answers as the API server does.
func refuse(code int, message string) testbed.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"kind": "Status", "status": "Failure", "message": %q}`, message)
	}
}

const modeFromSecret = "env: [{name: MODE, valueFrom: {secretKeyRef: {name: s, key: key}}}]"

func TestEditByHandNeverBlocksGit(t *testing.T) {
	w := newWorld(t)
	w.push(files{"web.yaml": webWith("1", "", modeFromSecret)})
	w.kubectl("set", "env", "deployment/web", "MODE=debug", "EXTRA=1")
	w.weir("diff", "--name", "default").exits(1).says("-          value: debug", "+          valueFrom:")
	equal(t, "drift that is only reported", len(w.apply("--drift", "report").Drift) > 0, true)
	contains(t, w.containerField("env"), "debug")

	generation := w.get("deployment/web").Get("metadata", "generation").(int64)
	w.try().exits(0).says("removed", `env[name="MODE"].value`, "kubectl-set")
	equal(t, "env", w.containerField("env"),
		"[map[name:MODE valueFrom:map[secretKeyRef:map[key:key name:s]]] map[name:EXTRA value:1]]")
	lacks(t, fmt.Sprint(w.get("deployment/web").Get("metadata", "managedFields")),
		"manager:weir."+w.ns+".default operation:Update")
	if now := w.get("deployment/web").Get("metadata", "generation").(int64); now > generation+2 { // one is the controller's
		t.Errorf("the repair took the Deployment from generation %d to %d", generation, now)
	}
	w.settled()

	w.kubectl("set", "resources", "deployment/web", "--limits=cpu=1,memory=1Gi")
	w.push(files{"web.yaml": webWith("2", "", modeFromSecret+", resources: {requests: {cpu: '2'}}")})
	equal(t, "resources", w.containerField("resources"), "map[limits:map[memory:1Gi] requests:map[cpu:2]]")
}

func TestRolloutUndoIsUndone(t *testing.T) {
	w := newWorld(t)
	w.push(files{
		"web.yaml": webWith("1", "", "env: [{name: MODE, value: a}], ports: [{name: http, containerPort: 80}]"),
	}, "--wait")
	w.push(files{"web.yaml": webWith("2", "", modeFromSecret+", ports: [{name: http, containerPort: 8080}]")}, "--wait")
	template := fmt.Sprint(w.podOfWeb())
	w.kubectl("rollout", "undo", "deployment/web")
	w.apply()
	equal(t, "the pod", fmt.Sprint(w.podOfWeb()), template)
}

func TestBadManifestCostsNoEditByHand(t *testing.T) {
	w := newWorld(t)
	w.push(files{"web.yaml": webWith("1", "", "")})
	w.kubectl("set", "env", "deployment/web", "EXTRA=1")
	w.commit(files{"web.yaml": webWith("2", "", "env: [{name: ''}]")})
	w.try().exits(1).says("name: Required value")
	w.push(files{"web.yaml": webWith("2", "", "")})
	contains(t, w.containerField("env"), "EXTRA")
}

func TestFieldThatWasAddedByHandAndThenCommittedLeavesWithGit(t *testing.T) {
	w := newWorld(t)
	w.push(files{"web.yaml": webWith("1", "", "")})
	w.kubectl("set", "env", "deployment/web", "DEBUG=on")
	w.push(files{"web.yaml": webWith("1", "", "env: [{name: DEBUG, value: 'on'}]")})
	w.push(files{"web.yaml": webWith("1", "", "")})
	equal(t, "env", w.containerField("env"), "<nil>")
}

func TestTakeoverAcceptsWhatKubectlApplyWould(t *testing.T) {
	dryRun := func(r testbed.Request) bool { return r.URL.Query().Has("dryRun") }
	for name, fault := range map[string]testbed.Fault{
		"with no webhook": nil,
		"where a webhook denies dry runs": testbed.Only(dryRun,
			refuse(http.StatusBadRequest, `admission webhook "x.example.com" does not support dry run`)),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.byHand(twoKeys("a")+webWith("1", "", "ports: [{name: http, containerPort: 80}], env: [{name: OLD}]"), "apply")
			w.commit(files{"a.yaml": configMap("a", "2") + webWith("2", "", "ports: [{name: http, containerPort: 8080}]")})
			w.weir("diff", "--name", "default").exits(1).says("containerPort: 8080", "- name: OLD")
			w.proxy.Set(fault)
			equal(t, "counts", w.apply().Counts, status.Counts{Configured: 2})
			equal(t, "ports", w.containerField("ports"), "[map[containerPort:8080 name:http protocol:TCP]]")
			equal(t, "env", w.containerField("env"), "<nil>")
			equal(t, "data", fmt.Sprint(w.get("configmap/a").Map("data")), "map[key:2]")
			w.settled()
		})
	}
}

func TestAccountLeavesThePodWithGit(t *testing.T) {
	for _, field := range []string{"serviceAccountName", "serviceAccount"} {
		t.Run(field, func(t *testing.T) {
			w := newWorld(t)
			w.push(files{"a.yaml": webWith("1", field+": web,", "") + manifest("v1", "ServiceAccount", "web", "")})
			w.push(files{"a.yaml": webWith("1", "", "")})
			lacks(t, fmt.Sprint(w.podOfWeb()), "serviceAccount")
		})
	}
}

func TestHeadlessServiceGetsAnAddressOnlyByRecreation(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": service("web", "clusterIP: None")})
	w.commit(files{"a.yaml": service("web", "")})
	w.try().exits(1).says("spec.clusterIP cannot change", recreate)
	w.try().exits(1)
	w.push(files{"a.yaml": withMetadata(service("web", ""), "annotations: {"+recreate+"}")})
	contains(t, w.get("service/web").Text("spec", "clusterIP"), "127.")
	w.settled()
}

const bounded = "limits: {type: object, properties: {min: {type: integer}}}, " +
	"free: {type: object, x-kubernetes-preserve-unknown-fields: true}, " +
	"steps: {type: array, items: {type: object, properties: {size: {type: integer}, " +
	"patch: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}, " +
	"values: {type: object, x-kubernetes-preserve-unknown-fields: true}"

func TestNullMeansAbsentExceptWhereItIsAValue(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": webWith("1", "nodeSelector: {pool: null},", "resources: {limits: {cpu: null, memory: 1Gi}}") +
		widgets(bounded) +
		widget("w", "limits: {min: null}, values: {probe: null}, steps: [{size: null, patch: {gone: null}}]")})
	equal(t, "resources", w.containerField("resources"), "map[limits:map[memory:1Gi]]")
	equal(t, "node selector", len(w.podOfWeb().Map("nodeSelector")), 0)
	equal(t, "spec", fmt.Sprint(w.get("widget/w").Map("spec")),
		"map[limits:map[] steps:[map[patch:map[gone:<nil>]]] values:map[probe:<nil>]]")
	w.settled()
}

func TestMappingCanBecomeEmpty(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": widgets(bounded) + widget("typed", "limits: {min: 1}") + widget("free", "free: {a: {b: 1}}")})
	w.push(files{"a.yaml": widgets(bounded) + widget("typed", "limits: {}") + widget("free", "free: {a: {}}")})
	equal(t, "the typed mapping", fmt.Sprint(w.get("widget/typed").Map("spec")), "map[limits:map[]]")
	equal(t, "the free mapping", fmt.Sprint(w.get("widget/free").Map("spec")), "map[free:map[a:map[]]]")
	w.settled()
}

func TestRepeatedEnvNameMeansItsLastValue(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": webWith("1", "", "env: [{name: A, value: '1'}, {name: B, value: b}, {name: A, value: '2'}]")})
	equal(t, "env", w.containerField("env"), "[map[name:B value:b] map[name:A value:2]]")
}

func TestControlCharactersAreApplied(t *testing.T) {
	w := newWorld(t)
	w.push(files{"a.yaml": manifest("v1", "ConfigMap", "a", `data: {key: "a\x7fb\x85c\x9bd\uFEFFe\uFFFE"}`)})
	equal(t, "value", w.value("a"), "a\x7fb\u0085c\u009bd\ufeffe\ufffe")
}

func TestDependencyInTheObjectsOwnNamespace(t *testing.T) {
	w := newWorld(t)
	stage := func(name, tag string) string {
		return namespace(name) + job(name+":migrate", tag, "") +
			configMap(name+":after", "1", "config.kubernetes.io/depends-on: batch/Job/migrate, /Namespace/"+name)
	}
	w.commit(files{"a.yaml": stage("$NS-staging", "1") + stage("$NS-prod", testbed.FailingImage)})
	w.try("--wait").exits(1).says("depends on " + w.ns + "-prod:job/migrate")
	w.exist("$NS-staging:configmap/after")
	w.absent("$NS-prod:configmap/after")
}

// editBody changes the manifest in each request, as a mutating webhook would.
func editBody(change func(object.Fields)) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		fields, _ := object.Decode(body)
		change(fields)
		body, _ = json.Marshal(fields)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(w, r)
	}
}

func patchesConfigMap(r testbed.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/configmaps/")
}

func TestLabelThatAWebhookDropsDrawsAWarning(t *testing.T) {
	w := newWorld(t)
	w.proxy.Set(testbed.Only(patchesConfigMap, editBody(func(fields object.Fields) { delete(fields.Map("metadata"), "labels") })))
	w.commit(files{"a.yaml": configMap("a", "1")})
	d := w.start()
	d.weir("status").says("configmap/a", "lost the label weir.dev/owner", "mutating")
	d.weir("sync").exits(0).says("lost the label weir.dev/owner")
}

// Calico's aggregated API is such a server.
func TestObjectIsCreatedWhereACreateMayHaveNoVersion(t *testing.T) {
	w := newWorld(t)
	w.proxy.Set(testbed.Only(patchesConfigMap, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		read := r.Clone(r.Context())
		read.Method, read.Body, read.ContentLength, read.URL.RawQuery = http.MethodGet, http.NoBody, 0, ""
		found := httptest.NewRecorder()
		next.ServeHTTP(found, read)
		if found.Code == http.StatusNotFound && bytes.Contains(body, []byte("resourceVersion")) {
			refuse(http.StatusBadRequest,
				"error with field Metadata.ResourceVersion = '1' (field must not be set for a Create request)")(rw, r, next)
			return
		}
		next.ServeHTTP(rw, r)
	}))
	equal(t, "counts", w.push(files{"a.yaml": configMap("a", "1")}).Counts, status.Counts{Created: 1})
	w.settled()
}

func TestKindThatChangesItsScopeOutsideGitIsFollowed(t *testing.T) {
	w := newWorld(t)
	define := func(scope string) {
		w.byHand(strings.Replace(widgets(sized), "Namespaced", scope, 1), "create")
		w.kubectl("wait", "--for=condition=Established", widgetCRD)
	}
	exists := func(path string) func() bool {
		return func() bool {
			return cluster.Client.RESTClient().Get().AbsPath(w.expand(path)).Do(t.Context()).Error() == nil
		}
	}
	define("Namespaced")
	w.commit(files{"a.yaml": widget("w", "size: 1")})
	d := w.start()
	w.kubectl("delete", widgetCRD)
	define("Cluster")
	eventually(t, "the cluster-wide widget exists", exists("/apis/$NS.example.com/v1/widgets/w"))
	w.kubectl("delete", widgetCRD)
	define("Namespaced")
	eventually(t, "the namespaced widget exists", exists(w.path("widget/w")))
	d.await("nothing is left over", func(s status.Source) bool { return len(s.Problems) == 0 && len(s.Held) == 0 })
}

func TestChartsObjectsTakeTheSameChanges(t *testing.T) {
	w := newWorld(t)
	chart := func(version, strategy, pod, container string) files {
		web := strings.Replace(webWith("1", pod, container), "replicas: 0", "replicas: 0\n  "+strategy, 1)
		return chartIn("charts/app", version, files{"templates/web.yaml": web})
	}
	w.commit(with(w.app(""), chart("1.0.0", "", "serviceAccountName: web,", modeFromSecret)))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	env := w.containerField("env")
	w.kubectl("set", "env", "deployment/web", "MODE=debug")
	eventually(t, "the edit is undone", func() bool { return w.containerField("env") == env })

	d.released(chart("2.0.0", "strategy: {type: Recreate}", "nodeSelector: {pool: null},", modeFromSecret))
	equal(t, "strategy", fmt.Sprint(w.get("deployment/web").Map("spec", "strategy")), "map[type:Recreate]")
	lacks(t, fmt.Sprint(w.podOfWeb()), "serviceAccount", "pool")
	equal(t, "revisions", w.history("app"), "superseded deployed")
}

func TestAccountLeavesAPodThatWasAppliedWithOneField(t *testing.T) {
	named, without := webWith("1", "serviceAccountName: web,", ""), webWith("1", "", "")
	t.Run("by an older weir", func(t *testing.T) {
		w := newWorld(t)
		w.push(files{"web.yaml": named})
		live := w.get("deployment/web")
		labelled := withMetadata(named, "labels: {weir.dev/owner: "+live.Text("metadata", "labels", "weir.dev/owner")+"}")
		manager := live.Maps("metadata", "managedFields")[0].Text("manager")
		w.byHand(labelled, "apply", "--server-side", "--field-manager", manager)
		w.push(files{"web.yaml": without})
		lacks(t, fmt.Sprint(w.podOfWeb()), "serviceAccount")
	})
	for _, way := range []string{"--server-side=true", "--server-side=false"} {
		t.Run("by helm "+way, func(t *testing.T) {
			w := newWorld(t)
			w.commit(w.charted("app", named, ""))
			w.helm("install", "app", filepath.Join(w.repo.Work, "charts/app"), way)
			d := w.withHelm()
			d.weir("sync", "--wait").exits(0)
			d.released(files{templateOf("app"): without})
			lacks(t, fmt.Sprint(w.podOfWeb()), "serviceAccount")
		})
	}
}

func TestFieldLeavesWithGitAfterAPersonHasAppliedTheSameFile(t *testing.T) {
	w := newWorld(t)
	first := webWith("1", "", "env: [{name: OLD, value: a}]")
	w.push(files{"web.yaml": first})
	w.byHand(first, "apply", "--server-side")
	w.push(files{"web.yaml": webWith("2", "", "")})
	equal(t, "env", w.containerField("env"), "<nil>")
	w.settled()
}

func TestChartsHeadlessServiceCannotLoseThatInSilence(t *testing.T) {
	w := newWorld(t)
	w.commit(w.charted("app", service("web", "clusterIP: None"), ""))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	d.refused(files{templateOf("app"): service("web", "")}).says("the Service is headless", "delete the Service")
	w.kubectl("delete", "service/web")
	w.awaitPhase("app", "Succeeded")
}
