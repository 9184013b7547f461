package health

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/object"
)

// Trouble is what keeps a workload's pods from being ready. The zero value is nothing.
type Trouble struct {
	Reason string
	// EventsOf is the UID of an object whose Events may tell more. See WithEvents.
	EventsOf string

	kind troubleKind
	// pod is the name of the pod that has the trouble, unless the reason needs none.
	pod string
	// probe is "readiness" or "startup" if the trouble is a probe that has not passed.
	probe string
	// since is when it began. It is zero for a trouble that may rightly last, such as a slow start.
	since time.Time
}

// troubleKind orders troubles by how much they tell.
type troubleKind int

const (
	noTrouble troubleKind = iota
	// podsMissing, podPending and notReady are passing states, unless an Event says otherwise or they last.
	podsMissing
	podPending
	notReady
	// blocked is a pod that has no node, or cannot be created or set up.
	blocked
	// containerFails is a container that cannot be started, or has just exited.
	containerFails
	crashLoop
)

// Pod is the little that a diagnosis needs of a pod.
type Pod struct {
	trouble Trouble
	// owner is the pod's controller, and revision the hash of the template that it was made from.
	owner    object.Fields
	revision string
	created  time.Time
	// ended is set for a pod that will not run again, and deleted for one that is terminating.
	ended, deleted bool
}

// PodOf keeps what a diagnosis needs of a pod.
func PodOf(fields object.Fields) Pod {
	phase := fields.Text("status", "phase")
	labels := fields.Map("metadata", "labels")
	pod := Pod{
		revision: labels.Text("pod-template-hash") + labels.Text("controller-revision-hash"),
		created:  timeOf(fields, "metadata", "creationTimestamp"),
		ended:    phase == "Failed" || phase == "Succeeded",
		deleted:  fields.Get("metadata", "deletionTimestamp") != nil,
	}
	for _, owner := range fields.Maps("metadata", "ownerReferences") {
		if owner["controller"] == true {
			pod.owner = owner
		}
	}
	if phase == "Succeeded" || phase != "Failed" && isTrue(conditionOf(fields, "Ready")) {
		return pod
	}
	pod.trouble = troubleOf(fields)
	pod.trouble.pod = fields.Text("metadata", "name")
	return pod
}

func troubleOf(pod object.Fields) Trouble {
	since := timeOf(conditionOf(pod, "Ready"), "lastTransitionTime")
	since = cmp.Or(since, timeOf(pod, "metadata", "creationTimestamp"))
	var worst Trouble
	containers := slices.Concat(pod.Maps("status", "initContainerStatuses"), pod.Maps("status", "containerStatuses"))
	for _, container := range containers {
		if trouble := containerTrouble(pod, container, since); trouble.kind > worst.kind {
			worst = trouble
		}
	}
	scheduled := conditionOf(pod, "PodScheduled")
	switch phase := pod.Text("status", "phase"); {
	case phase == "Failed":
		// An eviction's message says more than the exit code that it caused.
		reason := cmp.Or(explanation(pod.Map("status")), worst.Reason, "the pod failed")
		return Trouble{kind: containerFails, Reason: reason}
	case worst.kind != noTrouble:
		return worst
	case isFalse(scheduled):
		return Trouble{kind: blocked, Reason: explanation(scheduled), since: since}
	case phase == "Pending":
		return Trouble{kind: podPending, EventsOf: pod.Text("metadata", "uid"), since: since}
	}
	// What is left is a readiness gate, or a node that has stopped reporting.
	return Trouble{kind: notReady, Reason: explanation(conditionOf(pod, "Ready")), since: lastsIfServing(pod, since)}
}

// containerTrouble is the trouble of one container, in a pod that has not been ready since a time.
func containerTrouble(pod, container object.Fields, since time.Time) Trouble {
	name := container.Text("name")
	waiting, ended := container.Map("state", "waiting"), container.Map("state", "terminated")
	trouble := Trouble{kind: containerFails, since: since}
	if restartsInALoop(container, since) {
		trouble.kind = crashLoop
	}
	switch reason := waiting.Text("reason"); {
	case container["ready"] == true:
		return Trouble{}
	case reason == "CrashLoopBackOff":
		trouble.kind, trouble.Reason = crashLoop, explanation(waiting)+lastExit(container)
	case reason != "" && reason != "ContainerCreating" && reason != "PodInitializing":
		trouble.Reason = explanation(waiting) + lastExit(container)
	case number(ended, "exitCode") != 0:
		trouble.Reason = fmt.Sprintf("%s, exit code %d", cmp.Or(ended.Text("reason"), "ended"), number(ended, "exitCode"))
	case trouble.kind == crashLoop:
		trouble.Reason = fmt.Sprintf("restarted %d times%s", number(container, "restartCount"), lastExit(container))
	case container.Map("state", "running") != nil:
		return probeTrouble(pod, container, since)
	default:
		return Trouble{}
	}
	trouble.Reason = "container " + name + ": " + trouble.Reason
	return trouble
}

var failingContainer = regexp.MustCompile(`\bcontainer \S+: `)

// namesFailingContainer reports whether a reason has the words with which a Trouble tells of a failing container.
// It is for a Helm release, whose status can carry only text.
func namesFailingContainer(reason string) bool { return failingContainer.MatchString(reason) }

// WithFailingContainer finds Retrying in the words of a Helm release that is still under way.
func WithFailingContainer(release object.Health) object.Health {
	if release.Condition == object.Progressing {
		release.Retrying = release.Retrying || namesFailingContainer(release.Reason)
	}
	return release
}

// restartsInALoop recognises a crash loop between two back-offs, when the container runs or has only just exited:
// it has been restarted more than once, and its pod has not been ready since it last exited.
func restartsInALoop(container object.Fields, unreadySince time.Time) bool {
	// The kubelet marks the pod a moment after the exit.
	const lag = time.Minute
	exited := timeOf(container, "lastState", "terminated", "finishedAt")
	return number(container, "restartCount") > 1 && exited.Add(lag).After(unreadySince)
}

func lastExit(container object.Fields) string {
	last := container.Map("lastState", "terminated")
	if last == nil {
		return ""
	}
	return fmt.Sprintf(" (last exit: %s, code %d)", last.Text("reason"), number(last, "exitCode"))
}

// probeTrouble is that of a container that runs, and is not ready.
func probeTrouble(pod, container object.Fields, since time.Time) Trouble {
	name := container.Text("name")
	specs := pod.Maps("spec", "containers")
	i := slices.IndexFunc(specs, func(spec object.Fields) bool { return spec.Text("name") == name })
	if i < 0 {
		return Trouble{kind: notReady, Reason: "init container " + name + " is still running"}
	}
	probe, since := "readiness", lastsIfServing(pod, since)
	if container["started"] == false {
		// A startup probe has a deadline of its own, at which the container is restarted.
		probe, since = "startup", time.Time{}
	}
	trouble := Trouble{
		kind:   notReady,
		Reason: "container " + name + " has not passed its " + probe + " probe",
		probe:  probe,
		since:  since,
	}
	// The Event of an exec probe quotes whatever the command printed, which may be a secret.
	runsCommand := func(spec object.Fields) bool { return spec.Map(probe+"Probe", "exec") != nil }
	if !slices.ContainsFunc(specs, runsCommand) {
		trouble.EventsOf = pod.Text("metadata", "uid")
	}
	return trouble
}

// lastsIfServing drops the time for a pod that runs to completion, which need never be ready.
func lastsIfServing(pod object.Fields, since time.Time) time.Time {
	if policy := pod.Text("spec", "restartPolicy"); policy == "Never" || policy == "OnFailure" {
		return time.Time{}
	}
	return since
}

func timeOf(fields object.Fields, keys ...string) time.Time {
	at, _ := time.Parse(time.RFC3339, fields.Text(keys...)) // what is absent is the zero time
	return at
}
