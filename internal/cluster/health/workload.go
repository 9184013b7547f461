package health

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// stuckAfter is how long a pod may be in trouble before its workload has failed. It is the default progress deadline
// of a Deployment, which Kubernetes applies to no other kind, and not once a rollout has finished.
const stuckAfter = 10 * time.Minute

// Workload is an object that is not healthy, and whose pods may tell why.
type Workload struct {
	// Own is its health by its own status.
	Own object.Health
	// RolledOut is set if the pods of its present spec have all been ready. Only a Deployment's status shows that,
	// so whoever has seen another kind healthy at this generation sets it.
	RolledOut bool

	kind      object.GroupKind
	name, uid string
	// changed is when its spec was last written.
	changed time.Time
	// hasDeadline is set while Kubernetes would itself declare a stuck rollout failed.
	hasDeadline bool
	// keepsOldPods is set if pods of earlier revisions are meant to stay.
	keepsOldPods bool
	// missing is the trouble of having fewer pods than it should.
	missing Trouble
}

// WorkloadOf reports false for an object of which pods can tell nothing: it has none, it is healthy, or its
// controller has yet to act on it.
func WorkloadOf(kind object.GroupKind, fields object.Fields, own object.Health) (Workload, bool) {
	if own.Condition != object.Progressing && own.Condition != object.Failing || len(fields.Map("status")) == 0 {
		return Workload{}, false
	}
	w := Workload{
		Own: own, kind: kind, changed: lastWrite(fields),
		name: fields.Text("metadata", "name"), uid: fields.Text("metadata", "uid"),
		keepsOldPods: updatesOnDelete(fields) || number(fields, "spec", "updateStrategy", "rollingUpdate", "partition") > 0,
	}
	status, lacksPods := fields.Map("status"), false
	switch kind {
	case object.Pod:
		return w, true
	case object.Job:
		if own.Condition == object.Progressing && number(status, "active") == 0 {
			w.missing = Trouble{kind: podsMissing, EventsOf: w.uid}
		}
		return w, true
	case object.Deployment:
		w.readRollout(fields)
	case object.StatefulSet, replicaSet:
		lacksPods = number(status, "replicas") < wantedReplicas(fields)
	case daemonSet:
		lacksPods = number(status, "currentNumberScheduled") < number(status, "desiredNumberScheduled")
	default:
		return Workload{}, false
	}
	if lacksPods {
		w.missing = Trouble{kind: podsMissing, EventsOf: w.uid}
	}
	return w, observed(fields)
}

// readRollout reads how far a Deployment has come.
func (w *Workload) readRollout(deployment object.Fields) {
	status := deployment.Map("status")
	finished := conditionOf(deployment, "Progressing").Text("reason") == "NewReplicaSetAvailable"
	w.RolledOut = finished && number(status, "updatedReplicas") == number(status, "replicas")
	w.hasDeadline = !w.RolledOut && deployment.Get("spec", "paused") != true &&
		number(deployment, "spec", "progressDeadlineSeconds") != math.MaxInt32
	if refusal := conditionOf(deployment, "ReplicaFailure"); isTrue(refusal) {
		w.missing = Trouble{kind: blocked, Reason: explanation(refusal), since: timeOf(refusal, "lastTransitionTime")}
	}
}

// lastWrite is when anyone last changed an object, other than its status or its scale.
func lastWrite(fields object.Fields) time.Time {
	var last time.Time
	for _, entry := range fields.Maps("metadata", "managedFields") {
		if at := timeOf(entry, "time"); entry.Text("subresource") == "" && at.After(last) {
			last = at
		}
	}
	return last
}

// Diagnose gives the most telling trouble among the pods that the workload's selector finds.
func (w Workload) Diagnose(pods []Pod) Trouble {
	worst := w.missing
	for _, pod := range w.relevant(pods) {
		if pod.trouble.kind > worst.kind {
			worst = pod.trouble
		}
	}
	if w.kind == object.Pod {
		worst.pod = ""
	}
	return worst
}

// relevant leaves out the pods that are another's, and those that are being replaced. The oldest come first.
func (w Workload) relevant(pods []Pod) []Pod {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return pod.deleted || !w.owns(pod) })
	slices.SortStableFunc(pods, func(a, b Pod) int { return a.created.Compare(b.created) })
	live := slices.DeleteFunc(slices.Clone(pods), func(pod Pod) bool { return pod.ended })
	switch {
	case w.kind == object.Pod, w.kind == object.Job && len(live) == 0:
		// The last attempt is the one that tells.
		slices.Reverse(pods)
		return pods
	case len(live) == 0, w.RolledOut, w.keepsOldPods:
		return live
	}
	newest := live[len(live)-1].revision
	return slices.DeleteFunc(live, func(pod Pod) bool { return pod.revision != newest })
}

func (w Workload) owns(pod Pod) bool {
	switch w.kind {
	case object.Pod:
		return true
	case object.Deployment:
		return pod.owner.Text("name") == w.name+"-"+pod.revision
	}
	return pod.owner.Text("uid") == w.uid
}

// Cause words a trouble for a place that already has the workload's own reason. It is empty if it adds nothing.
func (w Workload) Cause(t Trouble) string {
	cause := presentable(t.Reason)
	if cause == "" || cause == w.Own.Reason {
		return ""
	}
	if t.pod != "" {
		return "pod " + t.pod + ": " + cause
	}
	return cause
}

// Health is the workload's own, with the trouble of its pods. It has failed if a container crashes after its rollout
// has finished, or if a pod has been in trouble for long and no deadline of Kubernetes' will say so.
func (w Workload) Health(t Trouble, now time.Time) object.Health {
	health := w.Own
	cause := w.Cause(t)
	if w.kind == object.Pod {
		health.Reason = cmp.Or(cause, health.Reason)
	} else {
		health.Reason = joined("; ", strings.TrimSuffix(health.Reason, "."), cause)
	}
	if health.Condition == object.Failing {
		return health
	}
	// A change to the workload may be the fix, so it starts the time afresh.
	stuck := t.Reason != "" && !t.since.IsZero() && min(now.Sub(t.since), now.Sub(w.changed)) > stuckAfter
	if stuck && !w.hasDeadline {
		return failed(health.Reason)
	}
	health.Retrying = t.kind >= containerFails
	if w.RolledOut && t.kind == crashLoop {
		health.Condition = object.Failing
	}
	return health
}
