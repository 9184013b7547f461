package health

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// All trouble in these tests begins at noon.
const noon = "2026-01-01T12:00:00Z"

// Each of these is a container's status.
const (
	backingOff = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: Error, exitCode: 1}}"
	restarted  = "state: {running: {}}, restartCount: 2, lastState: {terminated: {reason: Error, exitCode: 1, finishedAt: " + noon + "}}"
	// restartedLongAgo has been ready since.
	restartedLongAgo = "state: {running: {}}, restartCount: 2, lastState: {terminated: {exitCode: 1, finishedAt: 2025-01-01T00:00:00Z}}"
	notPulled        = "state: {waiting: {reason: ImagePullBackOff}}"
	creating         = "state: {waiting: {reason: ContainerCreating}}"
	running          = "state: {running: {}}, started: true"
	startingUp       = "state: {running: {}}, started: false"
	exited           = "state: {terminated: {reason: Error, exitCode: 3}}"
)

// pod is one of the workload named web, whose UID is "web".
type pod struct{ name, revision, owner, phase, spec, container string }

func (p pod) reduce(t *testing.T, age int) Pod {
	revision := cmp.Or(p.revision, "new")
	return PodOf(parse(t, fmt.Sprintf(`
		metadata: {name: %s, uid: %[1]s, creationTimestamp: "2026-01-01T11:00:0%dZ", labels: {pod-template-hash: %s},
		  ownerReferences: [{controller: true, name: %[4]s-%[3]s, uid: %[4]s}]},
		spec: {containers: [{name: main, %s}]},
		status: {phase: %s, conditions: [{type: Ready, status: "False", lastTransitionTime: %q}], containerStatuses: [{name: main, %s}]}`,
		cmp.Or(p.name, "p"), age, revision, cmp.Or(p.owner, "web"), p.spec, cmp.Or(p.phase, "Running"), noon, p.container)))
}

type workload struct {
	kind   object.GroupKind
	status string
}

const oneUnready = "observedGeneration: 1, replicas: 1, updatedReplicas: 1, "

var (
	rolledOut  = workload{object.Deployment, oneUnready + listOf("Progressing=True/NewReplicaSetAvailable")}
	rollingOut = workload{object.Deployment, oneUnready + listOf("Progressing=True/ReplicaSetUpdated")}
	overdue    = workload{object.Deployment, oneUnready + listOf("Progressing=False/ProgressDeadlineExceeded")}
	stateful   = workload{object.StatefulSet, oneUnready}
	noPods     = workload{object.StatefulSet, "observedGeneration: 1, replicas: 0"}
	job        = workload{object.Job, "active: 1"}
)

func event(kind, reason, message string, second int) string {
	return fmt.Sprintf(`type: %s, reason: %s, message: %q, firstTimestamp: %q, lastTimestamp: "2026-01-01T12:00:0%dZ"`,
		kind, reason, message, noon, second)
}

func TestPodsTellHowTheirWorkloadIsDoing(t *testing.T) {
	const long = 11 * time.Minute
	const crashes = "pod p: container main: CrashLoopBackOff (last exit: Error, code 1)"
	const unready = "pod p: container main has not passed its readiness probe"
	noSecret := event("Warning", "FailedMount", "no secret", 1)
	answer := event("Warning", "Unhealthy", "Readiness probe failed: 503", 1)
	for _, c := range []struct {
		name     string
		workload workload
		pods     []pod
		events   []string
		// after is how long after noon it is, and changed when the workload's spec was written.
		after   time.Duration
		changed string
		want    string
	}{
		{name: "a crash after the rollout", workload: rolledOut, pods: []pod{{container: backingOff}},
			want: "failed, retrying: Available: 0/1; " + crashes},
		{name: "between two crashes", workload: rolledOut, pods: []pod{{container: restarted}},
			want: "failed, retrying: Available: 0/1; pod p: container main: restarted 2 times (last exit: Error, code 1)"},
		{name: "a single exit", workload: rolledOut, pods: []pod{{container: exited}},
			want: "progressing, retrying: Available: 0/1; pod p: container main: Error, exit code 3"},
		{name: "old restarts are no loop", workload: rolledOut, pods: []pod{{container: restartedLongAgo}},
			want: "progressing: Available: 0/1; " + unready},
		{name: "a rollout is left to its deadline", workload: rollingOut, pods: []pod{{container: backingOff}}, after: long,
			want: "progressing, retrying: Available: 0/1; " + crashes},
		{name: "a rollout past its deadline", workload: overdue, pods: []pod{{container: backingOff}},
			want: "failed: Progress deadline exceeded; " + crashes},
		{name: "a StatefulSet may crash at first", workload: stateful, pods: []pod{{container: backingOff}},
			want: "progressing, retrying: Ready: 0/1; " + crashes},
		{name: "a StatefulSet that stays stuck", workload: stateful, pods: []pod{{container: notPulled}}, after: long,
			want: "failed: Ready: 0/1; pod p: container main: ImagePullBackOff"},
		{name: "a change gets its own time", workload: stateful, pods: []pod{{container: notPulled}}, after: long, changed: "2026-01-01T12:10:00Z",
			want: "progressing, retrying: Ready: 0/1; pod p: container main: ImagePullBackOff"},
		{name: "a failing probe", workload: rolledOut, pods: []pod{{container: running}}, events: []string{answer, noSecret},
			want: "progressing: Available: 0/1; " + unready + " (Readiness probe failed: 503)"},
		{name: "a probe that keeps failing", workload: rolledOut, pods: []pod{{container: running}}, after: long,
			want: "failed: Available: 0/1; " + unready},
		{name: "a command's output is not shown", workload: rolledOut, events: []string{answer},
			pods: []pod{{container: running, spec: "readinessProbe: {exec: {command: [env]}}"}},
			want: "progressing: Available: 0/1; " + unready},
		{name: "a slow start", workload: stateful, pods: []pod{{container: startingUp}}, events: []string{answer}, after: long,
			want: "progressing: Ready: 0/1; pod p: container main has not passed its startup probe"},
		{name: "a missing volume", workload: rollingOut, pods: []pod{{phase: "Pending", container: creating}},
			events: []string{noSecret, event("Normal", "Scheduled", "assigned", 2)},
			want:   "progressing: Available: 0/1; pod p: FailedMount: no secret"},
		{name: "a volume that has come", workload: stateful, pods: []pod{{phase: "Pending", container: creating}}, after: long,
			events: []string{noSecret, event("Normal", "Pulling", "pulling", 2)},
			want:   "progressing: Ready: 0/1"},
		{name: "pods that cannot be created", workload: noPods, events: []string{event("Warning", "FailedCreate", "no quota", 1)}, after: long,
			want: "failed: Replicas: 0/1; FailedCreate: no quota"},
		{name: "the pods that a fix replaces", workload: rollingOut,
			pods: []pod{{name: "old", revision: "old", container: backingOff}, {phase: "Pending", container: creating}},
			want: "progressing: Available: 0/1"},
		{name: "another's pods, and evicted ones", workload: rolledOut,
			pods: []pod{{owner: "other", container: backingOff}, {phase: "Failed", container: exited}},
			want: "progressing: Available: 0/1"},
		{name: "the worst pod tells", workload: rolledOut, pods: []pod{{name: "q", container: running}, {container: backingOff}},
			want: "failed, retrying: Available: 0/1; " + crashes},
		{name: "a Job's earlier attempt", workload: job, pods: []pod{{phase: "Failed", container: exited}, {phase: "Pending", container: creating}},
			want: "progressing: the Job has not finished"},
		{name: "a Job between attempts", workload: job, pods: []pod{{phase: "Failed", container: exited}}, after: long,
			want: "progressing, retrying: the Job has not finished; pod p: container main: Error, exit code 3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			fields := parse(t, fmt.Sprintf(
				"metadata: {name: web, uid: web, generation: 1, managedFields: [{time: %q}]}, status: {%s}",
				c.changed, strings.TrimSuffix(c.workload.status, ", ")))
			w, isOne := WorkloadOf(c.workload.kind, fields, Of(c.workload.kind, fields))
			if !isOne {
				t.Fatal("its pods are not looked at")
			}
			var pods []Pod
			for i, p := range c.pods {
				pods = append(pods, p.reduce(t, i))
			}
			var events []object.Fields
			for _, text := range c.events {
				events = append(events, parse(t, text))
			}
			trouble := w.Diagnose(pods)
			if trouble.EventsOf != "" {
				trouble = trouble.WithEvents(events)
			}
			got := w.Health(trouble, time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(c.after))
			if summary(got) != c.want {
				t.Errorf("\n got: %s\nwant: %s", summary(got), c.want)
			}
			named := namesFailingContainer(got.Reason)
			if got.Retrying && !named || got == progressing(got.Reason) && named {
				t.Errorf("a release would read %q otherwise", got.Reason)
			}
		})
	}
}
