package health

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/object"
)

func parse(t *testing.T, text string) object.Fields {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	fields, err := object.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return fields
}

// listOf writes conditions, each given as "Type=Status", "Type=Status/Reason" or either with "@generation".
func listOf(all ...string) string {
	var items []string
	for _, c := range all {
		c, generation, dated := strings.Cut(c, "@")
		name, rest, _ := strings.Cut(c, "=")
		status, reason, _ := strings.Cut(rest, "/")
		item := fmt.Sprintf("type: %q, status: %q, reason: %q", name, status, reason)
		if dated {
			item += ", observedGeneration: " + generation
		}
		items = append(items, "{"+item+"}")
	}
	return "conditions: [" + strings.Join(items, ", ") + "]"
}

// summary is a health as text, in which a failure that is retried has a word of its own.
func summary(h object.Health) string {
	if h.Retrying {
		return strings.Replace(h.String(), string(h.Condition), string(h.Condition)+", retrying", 1)
	}
	return h.String()
}

// example is an object at generation 2, and how the summary of its health begins.
type example struct{ spec, status, want string }

func check(t *testing.T, kind string, examples []example) {
	t.Helper()
	group, name, _ := strings.Cut(kind, "/")
	for _, e := range examples {
		text := fmt.Sprintf("metadata: {name: x, generation: 2}, spec: {%s}, status: {%s}", e.spec, e.status)
		fields := parse(t, text)
		got := summary(Of(object.GroupKind{Group: group, Kind: name}, fields))
		if !strings.HasPrefix(got, e.want) {
			t.Errorf("%s with %s\n got: %s\nwant: %s", kind, text, got, e.want)
		}
		if !reflect.DeepEqual(fields, parse(t, text)) {
			t.Errorf("%s with %s was changed", kind, text)
		}
	}
}

const custom = "example.com/Database"

func TestBrokenCustomResourceHasFailedWithItsOwnMessage(t *testing.T) {
	check(t, custom, []example{
		{"", `conditions: [{type: Degraded, status: "True", message: disk full}]`, "failed, retrying: Degraded=True: disk full"},
		{"", `conditions: [{type: Synced, status: "False", message: no quota}]`, "failed, retrying: Synced=False: no quota"},
		{"", `conditions: [{type: NotReady, status: "True", reason: Exception, message: no broker}]`, "failed, retrying: NotReady=True: Exception: no broker"},
		{"", `conditions: [{type: Degraded, status: true}]`, "failed, retrying: Degraded=true"},
		{"", "phase: Failed, message: no backup", "failed: phase is Failed: no backup"},
		{"", "phase: Failed, " + listOf("Ready=False/NoLeader"), "failed: phase is Failed: Ready=False: NoLeader"},
		{"", "health: red, phase: Ready", "failed, retrying: health is red"},
		{"", "health: {status: Degraded, message: no shard}", "failed, retrying: health.status is Degraded: no shard"},
		{"", "state: CREATE_FAILED", "failed"},
		{"", "updateStatus: failed", "failed: updateStatus is failed"},
		{"", "applicationState: {state: FAILED, errorMessage: no driver}", "failed: applicationState.state is FAILED: no driver"},
		{"", listOf("Ready=True", "Synced=False/ReconcileError"), "failed, retrying: Synced=False"},
		{"", listOf("Ready=True", "Degraded=True"), "failed, retrying: Degraded=True"},
		{"", listOf("Reconciling=True", "Stalled=True/Progressing"), "failed: Stalled=True"},
		{"", listOf("Available=True", "Progressing=False/ProgressDeadlineExceeded"), "failed: Progressing=False"},
		{"", listOf("Complete=True/JobFailed"), "failed"},
		{"", listOf("vendor.example.com.Terminal=True"), "failed"},
		{"", "parents: [{parentRef: {name: edge}, " + listOf("Accepted=False/NotAllowed") + "}]", "failed, retrying: parents edge: Accepted=False"},
		{"", listOf("Ready=False/TLSError"), "failed, retrying: Ready=False: TLSError"},
		{"", listOf("Ready=False/SecretNotFound"), "failed, retrying"},
		{"", `conditions: [{type: Ready, status: "False", severity: Error}]`, "failed, retrying"},
		{"", "readyToUse: false, error: {message: no driver}", "failed, retrying: no driver"},
		{"", "phase: Running, members: [{name: b, state: Crashed}]", "failed, retrying: members b: state is Crashed"},
	})
}

func TestPassingStateIsProgressing(t *testing.T) {
	check(t, custom, []example{
		{"", listOf("Ready=False"), "progressing: Ready=False"},
		{"", listOf("Ready=False/DoesNotExist"), "progressing"},
		{"", listOf("Ready=Unknown/Pending"), "progressing"},
		{"", listOf("NotReady=True/Creating"), "progressing"},
		{"", listOf("Synced=False/SyncInProgress"), "progressing"},
		{"", listOf("Ready=True", "Reconciling=True"), "progressing"},
		{"", `conditions: [{type: Ready, status: "False", reason: CloneFailed, severity: Warning}]`, "progressing"},
		{"", "phase: Provisioning, " + listOf("Ready=True"), "progressing: phase is Provisioning"},
		{"", "phase: Running, " + listOf("PodsHealthy=False/NoPods"), "progressing: PodsHealthy=False"},
		{"", "phase: NotReady", "progressing"},
		{"", "phase: WaitingForReady", "progressing"},
		{"", "health: yellow", "progressing"},
		{"", "state: Created, storage: {health: HEALTH_WARN}", "progressing: storage: health is HEALTH_WARN"},
		{"", "ready: false", "progressing"},
		{"replicas: 3", "phase: Running, readyReplicas: 1", "progressing: Ready: 1/3"},
	})
}

func TestSoundCustomResourceIsHealthy(t *testing.T) {
	check(t, custom, []example{
		{"", listOf("Ready=True", "Degraded=False/NoErrors", "Active=False", "Paused=Unknown"), "healthy"},
		{"", listOf("Ready=True", "Warning=True/DeprecatedField", "LastBackupSucceeded=False/BackupFailed"), "healthy"},
		{"", listOf("Ready=True", "FailureDomainsReady=True", "NoConflicts=True", "ScalingActive=True"), "healthy"},
		{"", listOf("Available=True", "Progressing=True/NewReplicaSetAvailable"), "healthy"},
		{"", listOf("Configured=True", "Deployed=True"), "healthy"},
		{"", listOf("NotReady=False"), "healthy"},
		{"", "phase: Humming along, " + listOf("Ready=True"), "healthy"},
		{"", "phase: Running, lastBackup: {phase: Failed}, history: [{state: Failed}]", "healthy"},
		{"", "phase: ProvisioningSucceeded", "healthy"},
		{"", "health: green", "healthy"},
		{"", "status: UpToDate", "healthy"},
		{"", "ready: true", "healthy"},
		{"replicas: 3", "readyReplicas: 3", "healthy"},
	})
}

func TestStatusThatIsNotUnderstoodIsUnknown(t *testing.T) {
	check(t, custom, []example{
		{"", "", "unknown: no controller has reported"},
		{"", "observedGeneration: 2, url: example.com", "unknown: its status has no"},
		{"", "phase: Wobbly", `unknown: weir does not know what phase "Wobbly" means`},
		{"", "phase: Wobbly, " + listOf("Deployed=True"), "unknown"},
		{"", "phase: ReadyForReview", "unknown"},
		{"", "phase: Suspended", "unknown: phase is Suspended"},
		{"", listOf("Orphan=True", "Initialized=True", "JobCreated=True"), "unknown"},
		{"", listOf("Degraded=False"), "unknown"},
		{"", listOf("Synced=False/ReconcilePaused"), "unknown"},
		{"", listOf("Ready=True") + ", checks: [{phase: failure}]", "unknown: its conditions are in order, but checks"},
		{"", "conditions: 7, phase: [1], health: {status: {}}, state: null, ready: [], observedGeneration: {}", "unknown"},
		{"", "conditions: [7, {}, {type: 1, status: []}, {type: /, status: 'True'}]", "unknown"},
	})
	// Add-ons use the suffix of Kubernetes' own groups.
	check(t, "sparkoperator.k8s.io/SparkApplication", []example{{"", "attempts: 1", "unknown"}})
}

func TestOnlyAResourceThatSaysNothingOfItsHealthNeverReports(t *testing.T) {
	for _, c := range []struct {
		status            string
		subresource, want bool
	}{
		{"", false, true},
		{"", true, false},
		{"observedGeneration: 2, url: example.com", true, true},
		{"observedGeneration: 1, url: example.com", true, false},
		{"phase: Wobbly", false, false},
		{"currentState: Wobbly", true, false},
		{"result: {status: Wobbly}", true, false},
		{listOf("Orphan=True"), true, false},
		{"parents: [{" + listOf("Orphan=True") + "}]", true, false},
	} {
		fields := parse(t, "metadata: {generation: 2}, status: {"+c.status+"}")
		health := Of(object.GroupKind{Group: "example.com", Kind: "Pool"}, fields)
		if got := NeverReports(health, c.subresource); got != c.want {
			t.Errorf("status {%s}, subresource %v: got %v, want %v", c.status, c.subresource, got, c.want)
		}
	}
}

func TestStatusOfAnEarlierSpecIsNotBelieved(t *testing.T) {
	stale := summary(unobserved)
	check(t, custom, []example{
		{"", "observedGeneration: 1, " + listOf("Ready=True"), stale},
		{"", `observedGeneration: "1", phase: Failed`, stale},
		{"", "observedGeneration: 7bcd9f, " + listOf("Ready=True"), "healthy"},
		{"", listOf("Ready=True@1"), stale},
		{"", listOf("Ready=True@1", "Synced=True@2"), stale},
		{"", listOf("Degraded=True@1"), stale},
		{"", listOf("Ready=True@2", "Degraded=True@1"), "healthy"},
		{"", "observedGeneration: 1, " + listOf("Ready=False/BuildFailed@2"), "failed"},
		{"", "parents: [{" + listOf("Accepted=True@1") + "}]", "progressing"},
		{"", "parents: [{" + listOf("Accepted=False@1") + "}, {" + listOf("Accepted=True@2") + "}]", "healthy"},
	})
}

func TestKindsThatBreakTheConventions(t *testing.T) {
	const accepted = "Accepted=True@2"
	for kind, examples := range map[string][]example{
		"argoproj.io/Rollout": {
			{"", `observedGeneration: "2", phase: Healthy, ` + listOf("Paused=False"), "healthy"},
			{"", `observedGeneration: "1", phase: Healthy`, "progressing"},
			{"", `observedGeneration: "2", phase: Degraded, message: aborted`, "failed, retrying: phase is Degraded: aborted"},
			{"", `observedGeneration: "2", phase: Paused, message: CanaryPauseStep`, "progressing: the rollout is paused: CanaryPauseStep"},
			{"workloadRef: {name: a}", `observedGeneration: "2", workloadObservedGeneration: "1", phase: Healthy`, "progressing"},
			{"replicas: 2", "observedGeneration: c4555, replicas: 3, updatedReplicas: 2, " + listOf("Available=True"), "progressing: Updated: 2/3"},
		},
		"example.com/DatabaseBackup": {{"", "state: running", "progressing"}, {"", "state: succeeded", "healthy"}},
		"example.com/Server": {
			{"replicas: 3", "phase: Running, availableReplicas: 0", "progressing: Ready: 0/3"},
			{"", "unavailableReplicas: 3", "progressing"},
			{"", "errors: [{message: no licence}]", "failed, retrying: no licence"},
		},
		"pxc.percona.com/PerconaXtraDBCluster": {{"", "state: ready, " + listOf("initializing=True", "Error=True", "ready=True"), "healthy"}},
		"argoproj.io/Workflow":                 {{"", "phase: Running", "progressing"}, {"", "phase: Succeeded", "healthy"}},
		"cert-manager.io/Certificate": {
			{"", listOf("Ready=False/InvalidKeyPair@2", "Issuing=True/InvalidKeyPair@2"), "progressing: Issuing=True"},
			{"", listOf("Ready=True@2", "Issuing=True/Renewing@2"), "healthy"},
			{"", listOf("Ready=False/DoesNotExist@2", "Issuing=False/Failed@2"), "failed: Issuing=False"},
			{"", listOf("Ready=False/DoesNotExist@1", "Issuing=False/Failed@1"), "progressing"},
		},
		"flagger.app/Canary": {{"", "phase: Initialized", "healthy"}, {"", "phase: Finalising", "progressing"}},
		"gateway.networking.k8s.io/Gateway": {
			{"", listOf(accepted, "Programmed=True@2"), "healthy"},
			{"", listOf(accepted), "progressing: it is not Programmed yet"},
			{"", listOf("Accepted=Unknown/Pending", "Programmed=Unknown/Pending"), "progressing"},
			{"", listOf(accepted, "Programmed=False/AddressNotAssigned@2"), "progressing: Programmed=False: AddressNotAssigned"},
			{"", listOf(accepted, "Programmed=False/Invalid@2"), "failed"},
			{"", listOf(accepted, "Programmed=True@2") + ", listeners: [{name: tls, " + listOf("Conflicted=True@2") + "}]", "failed, retrying: listeners tls"},
		},
		"gateway.networking.k8s.io/HTTPRoute": {
			{"", "parents: [{" + listOf(accepted, "ResolvedRefs=True@2") + "}]", "healthy"},
			{"", "parents: [{" + listOf(accepted, "ResolvedRefs=False/BackendNotFound@2") + "}]", "failed"},
		},
		"gloo.solo.io/Upstream": {
			{"", "statuses: {a: {state: Accepted}}", "healthy"},
			{"", "statuses: {a: {state: Accepted}, b: {state: Warning, reason: no route}}", "failed, retrying: state is Warning: no route"},
			{"", "state: 2, reason: no host", "failed: state is Rejected: no host"},
		},
		"kustomize.toolkit.fluxcd.io/Kustomization": {
			{"", "observedGeneration: -1", "progressing"},
			{"", "observedGeneration: 2, " + listOf("Ready=True@2", "Healthy=True@2"), "healthy"},
			{"", "observedGeneration: -1, " + listOf("Ready=False/DependencyNotReady@2"), "progressing"},
			{"", "observedGeneration: 1, " + listOf("Reconciling=True/ProgressingWithRetry@2", "Ready=False/BuildFailed@2"), "failed, retrying"},
			{"", "observedGeneration: 2, " + listOf("Stalled=True@2", "Ready=False/InvalidPath@2"), "failed: Stalled=True"},
			{"suspend: true", "observedGeneration: 1, " + listOf("Ready=True@1"), "unknown: it is suspended"},
		},
		"source.toolkit.fluxcd.io/HelmRepository": {{"type: oci", "", "healthy"}, {"", "", "unknown"}},
		"keda.sh/ScaledObject":                    {{"", listOf("Ready=True", "Fallback=True"), "failed"}},
		"metallb.io/L2Advertisement":              {{"", "", "healthy"}},
		"monitoring.coreos.com/Prometheus": {
			{"", listOf("Available=True@2", "Reconciled=True@2"), "healthy"},
			{"", listOf("Available=Degraded/SomePodsNotReady@2", "Reconciled=True@2"), "progressing"},
			{"", listOf("Available=True@2", "Reconciled=False/ReconciliationFailed@2"), "failed"},
		},
		"monitoring.coreos.com/ServiceMonitor": {
			{"", "", "healthy"},
			{"", "bindings: [{name: main, " + listOf("Accepted=False/InvalidConfiguration@2") + "}]", "failed"},
		},
		"opentelemetry.io/OpenTelemetryCollector": {
			{"", "scale: {statusReplicas: 1/2}", "progressing: Ready: 1/2"},
			{"", "scale: {statusReplicas: 2/2}", "healthy"},
			{"mode: sidecar", "version: '1'", "healthy"},
		},
		"operators.coreos.com/Subscription": {
			{"", "state: AtLatestKnown", "healthy"},
			{"", "state: UpgradeAvailable", "progressing"},
			{"", "state: AtLatestKnown, " + listOf("ResolutionFailed=True"), "failed"},
		},
		"pkg.crossplane.io/Provider": {
			{"", listOf("Installed=True", "Healthy=True"), "healthy"},
			{"", listOf("Installed=True"), "progressing"},
			{"", listOf("Installed=False/UnpackingPackage", "Healthy=True"), "progressing"},
		},
		"aws.upbound.io/ProviderConfig": {{"", "users: 3", "healthy"}},
		"serving.kserve.io/InferenceService": {
			{"", listOf("Ready=True") + ", modelStatus: {transitionStatus: UpToDate}", "healthy"},
			{"", listOf("Ready=True") + ", modelStatus: {transitionStatus: BlockedByFailedLoad}", "failed"},
		},
	} {
		check(t, kind, examples)
	}
}

func TestUpdateThatWaitsForAPersonIsNotWaitedFor(t *testing.T) {
	const onDelete, nodes = "updateStrategy: {type: OnDelete}", "desiredNumberScheduled: 2, currentNumberScheduled: 2, "
	check(t, "apps/DaemonSet", []example{
		{onDelete, nodes + "observedGeneration: 2, numberReady: 2, numberAvailable: 2", "healthy"},
		{onDelete, nodes + "observedGeneration: 2, numberReady: 1, numberAvailable: 1", "progressing: Ready: 1/2"},
		{onDelete, nodes + "observedGeneration: 1, numberReady: 2, numberAvailable: 2", "progressing"},
		{"", nodes + "observedGeneration: 2, numberReady: 2, numberAvailable: 2", "progressing: Updated: 0/2"},
	})
	const partition = "replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}"
	const pods = "observedGeneration: 2, replicas: 3, currentRevision: a, updateRevision: b, "
	check(t, "apps/StatefulSet", []example{
		{"replicas: 3, " + onDelete, pods + "readyReplicas: 3", "healthy"},
		{"replicas: 3, " + onDelete, pods + "readyReplicas: 0", "progressing: Ready: 0/3"},
		{partition, pods + "readyReplicas: 3, updatedReplicas: 1", "healthy"},
		{partition, pods + "readyReplicas: 3", "progressing"},
	})
}

func TestOtherBuiltInKinds(t *testing.T) {
	check(t, "/PersistentVolumeClaim", []example{{"", "phase: Bound", "healthy"}, {"", "phase: Lost", "failed"}})
	check(t, "/PersistentVolume", []example{{"", "phase: Available", "healthy"}, {"", "phase: Failed", "failed"}})
	check(t, "/Service", []example{{"", "", "healthy"}, {"type: LoadBalancer, clusterIP: 10.0.0.1", "", "progressing"}})
	check(t, "networking.k8s.io/Ingress", []example{{"", "loadBalancer: {}", "healthy"}})
	check(t, "apiregistration.k8s.io/APIService", []example{{"", listOf("Available=False/MissingEndpoints"), "progressing"}})
	check(t, "batch/Job", []example{
		{"", "active: 1", "progressing"}, {"", listOf("Complete=True"), "healthy"},
		{"", listOf("Failed=True/DeadlineExceeded"), "failed: DeadlineExceeded"}, {"suspend: true", "", "unknown"},
	})
	check(t, "/Pod", []example{
		{"", "phase: Running, " + listOf("Ready=True"), "healthy"},
		{"", "phase: Failed, reason: Evicted, message: low on memory", "failed: Evicted: low on memory"},
	})
}

func TestReleaseStatusCarriesTheHealthOfItsObjects(t *testing.T) {
	for _, want := range []object.Health{healthy, progressing("a: b"), unknown("a: b"), failed("a: b"), retrying("a: b")} {
		reason, cause := DeployedReason(want)
		release := parse(t, fmt.Sprintf(
			`status: {conditions: [{type: Released, status: "True"}, {type: Deployed, reason: %q, message: %q}]}`,
			reason, "Deployed release 'a' in 'b'. "+cause))
		if got := Of(object.HelmRelease, release); got != want {
			t.Errorf("got %s, want %s", summary(got), summary(want))
		}
	}
}

func TestReasonIsShortAndHasNoCredentials(t *testing.T) {
	message := "cannot get https://user:hunter2@example.com/ " + strings.Repeat("again ", 1000)
	got := Of(object.GroupKind{Group: "example.com", Kind: "Repo"}, parse(t, "status: {phase: Failed, message: '"+message+"'}"))
	if strings.Contains(got.Reason, "hunter2") || !strings.HasSuffix(got.Reason, " again …") || len(got.Reason) > 2*maxReason {
		t.Errorf("got %s", got)
	}
}

func TestDeadlineOfAnEarlierSpecEndsNoWait(t *testing.T) {
	const deployment = `metadata: {generation: 2, managedFields: [{time: "2026-01-01T00:00:%sZ"}]}, spec: {replicas: 1},
		status: {observedGeneration: 2, conditions: [
			{type: Progressing, status: "False", reason: ProgressDeadlineExceeded, lastUpdateTime: "2026-01-01T00:00:30Z"}]}`
	for written, retrying := range map[string]bool{"00": false, "30": true, "40": true} {
		got := Of(object.Deployment, parse(t, strings.ReplaceAll(fmt.Sprintf(deployment, written), "\t", " ")))
		if got.Condition != object.Failing || got.Retrying != retrying {
			t.Errorf("written at second %s: got %s", written, summary(got))
		}
	}
}
