package e2e

import (
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// reportingKind is a CRD whose objects have a status subresource, with any fields.
func reportingKind(group, kind string) string {
	plural := strings.ToLower(kind) + "s"
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, `spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: `+kind+`, plural: `+plural+`}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`,
		"api-approved.kubernetes.io: unapproved")
}

const widgetResource = "widgets.$NS.example.com/"

// reportStatus stands in for the operator of a custom resource.
func (w *world) reportStatus(resource, status string) {
	w.t.Helper()
	w.kubectl("patch", resource, "--subresource=status", "--type=json",
		"-p", `[{"op": "add", "path": "/status", "value": `+status+`}]`)
}

// awaitUnhealthy waits until the status lists an object with a condition, and a reason that has these words.
func (d *running) awaitUnhealthy(id string, condition object.Condition, reason string) {
	d.w.t.Helper()
	d.await(id+" is "+string(condition)+" with "+reason, func(s status.Source) bool {
		for _, r := range s.Unhealthy {
			if strings.HasSuffix(r.ID, ":"+id) && r.Condition == condition && strings.Contains(r.Reason, reason) {
				return true
			}
		}
		return false
	})
}

// awaitWaitingFor waits until some object waits, for a reason that has these words.
func (d *running) awaitWaitingFor(reason string) {
	d.w.t.Helper()
	d.await("an object waits for "+reason, func(s status.Source) bool {
		return len(s.Waiting) > 0 && strings.Contains(s.Waiting[0].Detail, reason)
	})
}

func TestCustomResourcesAreAsHealthyAsTheirStatusSays(t *testing.T) {
	w := newWorld(t)
	cases := []struct {
		group, kind, name, status string
		want                      object.Condition
		reason                    string
	}{
		{"$NS.example.com", "Widget", "a", `{"conditions": [{"type": "Synced", "status": "False", "message": "no quota"}]}`,
			object.Failing, "no quota"},
		{"$NS.example.com", "Widget", "b", `{"conditions": [{"type": "NotReady", "status": "True", "message": "no broker"}]}`,
			object.Failing, "no broker"},
		{"$NS.example.com", "Widget", "c", `{"phase": "Failed", "message": "no backup"}`, object.Failing, "no backup"},
		{"$NS.example.com", "Widget", "d", `{"health": "red"}`, object.Failing, "health is red"},
		{"argoproj.io", "Rollout", "e", `{"observedGeneration": "1", "phase": "Degraded", "message": "aborted"}`,
			object.Failing, "aborted"},
		{"gateway.networking.k8s.io", "Gateway", "f", `{"conditions": [{"type": "Programmed", "status": "False"}]}`,
			object.Progressing, "Programmed=False"},
	}
	all := files{}
	for _, c := range cases {
		all[c.kind+".yaml"] = reportingKind(c.group, c.kind)
		all[c.name+".yaml"] = manifest(c.group+"/v1", c.kind, c.name, "spec: {}")
	}
	w.commit(all)
	d := w.start()
	for _, c := range cases {
		w.reportStatus(strings.ToLower(c.kind)+"s."+c.group+"/"+c.name, c.status)
	}
	for _, c := range cases {
		d.awaitUnhealthy(strings.ToLower(c.kind)+"/"+c.name, c.want, c.reason)
	}
}

func TestDependsOnOpensOnlyOnACustomResourceThatIsKnownToBeHealthy(t *testing.T) {
	w := newWorld(t)
	after := configMap("after", "1", dependsOn("$NS.example.com", "Widget", "db"))
	w.commit(files{"a.yaml": reportingKind("$NS.example.com", "Widget") + widget("db", "size: 1") + after})
	d := w.start()
	d.awaitWaitingFor("no controller has reported on it")

	w.reportStatus(widgetResource+"db", `{"conditions": [{"type": "Degraded", "status": "True", "message": "the disk is full"}]}`)
	d.awaitUnhealthy("widget/db", object.Failing, "the disk is full")
	d.weir("sync", "--wait", "--timeout", "2s").exits(1).says("is applied, and has failed: Degraded=True: the disk is full")

	w.reportStatus(widgetResource+"db", `{"conditions": [{"type": "Stalled", "status": "True", "message": "it is too big"}]}`)
	d.awaitWaitingFor("it is too big")
	d.weir("sync", "--wait").exits(1).says("is applied, and has failed: Stalled=True: it is too big",
		"widget/db, which has failed")

	w.reportStatus(widgetResource+"db", `{"phase": "Wobbly"}`)
	d.awaitWaitingFor(`phase "Wobbly"`)
	d.weir("sync", "--wait", "--timeout", "4s").exits(1).says("is applied, and its health is unknown", "is not applied after")
	w.absent("configmap/after")

	w.reportStatus(widgetResource+"db", `{"phase": "Ready"}`)
	w.awaitValue("after", "1")
}

func TestStatusThatSaysNothingOfHealthKeepsNothingWaiting(t *testing.T) {
	w := newWorld(t)
	after := configMap("after", "1", dependsOn("$NS.example.com", "Widget", "pool"))
	w.commit(files{"a.yaml": reportingKind("$NS.example.com", "Widget") + widget("pool", "size: 1") + after})
	d := w.start()
	w.reportStatus(widgetResource+"pool", `{"addresses": 16}`)
	w.awaitValue("after", "1")
	d.weir("sync", "--wait").exits(0)
	d.await("the widget is not called healthy", func(s status.Source) bool {
		return s.Health == status.HealthCounts{Healthy: 2, Unknown: 1}
	})
}

func TestReleaseIsAsHealthyAsItsCustomResources(t *testing.T) {
	w := newWorld(t)
	chart := chartIn("charts/app", "1.0.0", files{
		"crds/widgets.yaml":  reportingKind("$NS.example.com", "Widget"),
		"templates/all.yaml": widget("db", "size: 1") + widget("never-reported", "size: 1"),
	})
	w.commit(with(chart, w.app("")))
	d := w.withHelm()
	w.awaitExists("widget/db")

	w.reportStatus(widgetResource+"db", `{"phase": "Failed", "message": "the disk is full"}`)
	d.awaitUnhealthy("helmrelease/app", object.Failing, "widget/db: phase is Failed: the disk is full")
	d.push(files{"after.yaml": configMap("after", "1", dependsOn("helm.fluxcd.io", "HelmRelease", "app"))})
	w.reportStatus(widgetResource+"db", `{"phase": "Wobbly"}`)
	d.awaitHealth(object.Unknown, `widget/db: weir does not know what phase "Wobbly" means`)
	d.awaitWaitingFor("is not known to be healthy")
	w.absent("configmap/after")

	w.reportStatus(widgetResource+"db", `{"phase": "Ready"}`)
	w.awaitValue("after", "1")
}

func TestChangeToADaemonSetThatUpdatesOnDeleteIsNotWaitedFor(t *testing.T) {
	w := newWorld(t)
	// The taint keeps other tests' pods off the node.
	node := withMetadata(manifest("v1", "Node", "$NS", "spec: {taints: [{key: $NS, effect: NoSchedule}]}"), "labels: {of: $NS}")
	w.byHand(node, "create")
	t.Cleanup(func() { w.kubectl("delete", "node/$NS") })
	daemonSet := func(name, tag string) string {
		const onNode = "spec: {nodeSelector: {of: $NS}, tolerations: [{operator: Exists}], containers"
		spec := strings.Replace(workload(name, tag, "updateStrategy: {type: OnDelete}", ""), "spec: {containers", onNode, 1)
		return manifest("apps/v1", "DaemonSet", name, spec)
	}
	all := func(tag string) files {
		chart := chartIn("charts/app", "1.0.0", files{"templates/agent.yaml": daemonSet("charted", tag)})
		return with(chart, w.app("wait: true"), files{"plain.yaml": daemonSet("plain", tag)})
	}
	images := func() string { return w.kubectl("get", "pods", "-o", "jsonpath={..spec.containers[0].image}") }
	w.commit(all("1"))
	d := w.withHelm()
	d.weir("sync", "--wait").exits(0)
	eventually(t, "both have a pod", func() bool { return images() == "app:1 app:1" })

	d.released(all("2"))
	contains(t, w.kubectl("get", "daemonsets", "-o", "jsonpath={..containers[0].image}"), "app:2 app:2")
	equal(t, "the pods' images", images(), "app:1 app:1")
}

func TestWorkloadThatCrashesAfterItsRolloutHasFailedAndIsTold(t *testing.T) {
	w := newWorld(t)
	in := newInbox(t)
	plain := deployment("api", "1", "") +
		manifest("apps/v1", "StatefulSet", "db", workload("db", "1", "updateStrategy: {type: OnDelete}", ""))
	w.commit(with(chartIn("charts/app", "1.0.0", webTemplate), w.app("values: {tag: '1'}"), files{"plain.yaml": plain}))
	d := w.withHelm("--notify-after", "100ms", "--notify-json-file", w.file("json-url", in.URL+"/json\n"))
	d.weir("sync", "--wait").exits(0)

	w.kubectl("label", "pods", "--all", testbed.Crashing+"=yes")
	ids := []string{"deployment/api", "statefulset/db", "helmrelease/app"}
	for _, id := range ids {
		in.await("failed", id, "CrashLoopBackOff")
		d.awaitUnhealthy(id, object.Failing, "CrashLoopBackOff")
	}
	contains(t, d.metrics(), `weir_object_health{condition="failed"} 3`, `weir_helm_releases{condition="failed"} 1`)

	w.kubectl("label", "pods", "--all", testbed.Crashing+"-")
	for _, id := range ids {
		in.await("recovered", id)
	}
}

func TestPodsReasonIsShownWhereverItsWorkloadIs(t *testing.T) {
	w := newWorld(t)
	unmounted := func(name string) string {
		volume := "spec: {volumes: [{name: keys, secret: {secretName: absent}}], containers"
		return strings.Replace(deployment(name, testbed.UnmountedImage, ""), "spec: {containers", volume, 1)
	}
	// The first of the chart's workloads has nothing to tell, and must not hide the one that has.
	chart := chartIn("charts/app", "1.0.0", files{"templates/all.yaml": deployment("a", testbed.SlowImage, "") + unmounted("b")})
	refused := strings.Replace(workload("refused", "1", "", ""), "spec: {containers",
		"spec: {serviceAccountName: nobody, containers", 1)
	plain := unmounted("mount") + deployment("probe", testbed.UnreadyImage, "") +
		manifest("apps/v1", "StatefulSet", "refused", refused)
	w.commit(with(chart, w.app(""), files{"plain.yaml": plain}))
	d := w.withHelm()

	const mount, probe, account = `secret "absent" not found`, "statuscode: 503", `serviceaccount "nobody" not found`
	reasons := map[string]string{
		"deployment/mount": mount, "deployment/probe": probe, "statefulset/refused": account, "helmrelease/app": mount,
	}
	for id, reason := range reasons {
		d.awaitUnhealthy(id, object.Progressing, reason)
		d.weir("explain", id).exits(0).says(reason)
	}
	contains(t, conditions(w.get("helmrelease/app")), "Released=True")
	d.weir("status").exits(0).says(mount, probe, account)
	d.weir("workloads").exits(0).says(mount, probe, account)
	d.weir("sync", "--wait", "--timeout", "3s").exits(1).says(mount, probe, account)

	b := d.browse()
	for _, view := range []string{"objects", "workloads"} {
		b.click(`nav a[href="#` + view + `"]`)
		b.shows("#view", mount, probe, account)
	}
}

func TestStatusThatQuotesASecretFromGitIsMasked(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": reportingKind("$NS.example.com", "Widget") + widget("db", "") + secret("login", "correct-horse")})
	d := w.start()
	w.reportStatus(widgetResource+"db", `{"phase": "Failed", "message": "cannot log in with correct-horse"}`)
	eventually(t, "the failure shows", func() bool { return strings.Contains(d.weir("status").text(), "cannot log in with ***") })
	lacks(t, d.weir("sync", "--wait").exits(1).text(), "correct-horse")
}
