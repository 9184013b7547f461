package health

import (
	"cmp"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/weir-gitops/weir/internal/object"
)

var (
	apiService = object.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	daemonSet  = object.GroupKind{Group: "apps", Kind: "DaemonSet"}
	replicaSet = object.GroupKind{Group: "apps", Kind: "ReplicaSet"}
)

// Current is the verdict of kstatus itself, which other tools wait for. It takes a custom resource that has no status, or
// none that it knows, for current.
func Current(kind object.GroupKind, fields object.Fields) bool {
	if kind == object.Job {
		return false // kstatus takes one that has begun for current, and those tools wait for its end.
	}
	result, err := computeKstatus(kind, fields)
	return err == nil && result.Status == kstatus.CurrentStatus
}

func computeKstatus(kind object.GroupKind, fields object.Fields) (*kstatus.Result, error) {
	// The items of a list do not say what they are, and kstatus does not look at the version.
	typed := maps.Clone(fields)
	typed["apiVersion"], typed["kind"] = kind.APIVersion("v1"), kind.Kind
	return kstatus.Compute(&unstructured.Unstructured{Object: typed})
}

// ofBuiltIn is kstatus, less the cases in which it calls healthy what is broken, or waits for what will not come.
func ofBuiltIn(kind object.GroupKind, fields object.Fields) object.Health {
	health := none
	switch kind {
	case object.Job:
		health = ofJob(fields)
	case object.Pod:
		health = ofPod(fields)
	case object.Service:
		health = ofService(fields)
	case object.Claim, object.Volume:
		health = ofStorage(fields)
	case object.StatefulSet, daemonSet:
		health = ofOnDelete(kind, fields)
	case apiService:
		if available := conditionOf(fields, "Available"); !isTrue(available) {
			health = progressing(cmp.Or(explanation(available), "not available yet"))
		}
	}
	if health != none {
		return health
	}
	return byKstatus(kind, fields)
}

func byKstatus(kind object.GroupKind, fields object.Fields) object.Health {
	result, err := computeKstatus(kind, fields)
	switch {
	case err != nil:
		return unknown("its status cannot be read")
	case result.Status == kstatus.CurrentStatus:
		return healthy
	case result.Status == kstatus.FailedStatus && kind == object.Deployment && changedSinceDeadline(fields):
		return retrying(result.Message)
	case result.Status == kstatus.FailedStatus:
		return failed(result.Message)
	case kind == object.Deployment && fields.Get("spec", "paused") == true:
		return progressing("the rollout is paused; " + result.Message)
	}
	if blocked := conditionOf(fields, "ReplicaFailure"); isTrue(blocked) {
		return progressing(explanation(blocked))
	}
	return progressing(result.Message)
}

// changedSinceDeadline reports whether a Deployment has been written since its rollout failed. After a revert, its
// controller reports on the new generation before it takes the old failure back.
func changedSinceDeadline(deployment object.Fields) bool {
	failedAt := timeOf(conditionOf(deployment, "Progressing"), "lastUpdateTime")
	return !failedAt.IsZero() && !lastWrite(deployment).Before(failedAt)
}

func ofJob(job object.Fields) object.Health {
	switch {
	case isTrue(conditionOf(job, "Complete")):
		return healthy
	case isTrue(conditionOf(job, "Failed")):
		return failed(explanation(conditionOf(job, "Failed")))
	case job.Get("spec", "suspend") == true:
		return unknown("the Job is suspended")
	}
	return progressing("the Job has not finished")
}

func ofPod(fields object.Fields) object.Health {
	trouble := PodOf(fields).trouble
	switch {
	case fields.Text("status", "phase") == "Failed":
		return failed(trouble.Reason)
	case trouble.Reason != "":
		return progressing(trouble.Reason)
	}
	return none
}

func ofService(service object.Fields) object.Health {
	if service.Text("spec", "type") == "LoadBalancer" && len(service.Maps("status", "loadBalancer", "ingress")) == 0 {
		return progressing("the load balancer has no address yet")
	}
	return none
}

func ofStorage(fields object.Fields) object.Health {
	switch fields.Text("status", "phase") {
	case "Lost":
		return failed("the claim has lost its volume")
	case "Failed":
		return failed(cmp.Or(explanation(fields.Map("status")), "the volume could not be reclaimed"))
	}
	return none
}

// ofOnDelete judges a workload whose pods are replaced only when someone deletes them. That is not waited for,
// but the pods that it has must still be ready.
func ofOnDelete(kind object.GroupKind, fields object.Fields) object.Health {
	if !updatesOnDelete(fields) {
		return none
	}
	wanted, ready := wantedReplicas(fields), number(fields, "status", "readyReplicas")
	if kind == daemonSet {
		wanted, ready = number(fields, "status", "desiredNumberScheduled"), number(fields, "status", "numberReady")
	}
	switch {
	case !observed(fields):
		return unobserved
	case ready < wanted:
		return progressing(fmt.Sprintf("Ready: %d/%d", ready, wanted))
	}
	return healthy
}

func updatesOnDelete(fields object.Fields) bool {
	return fields.Text("spec", "updateStrategy", "type") == "OnDelete"
}

// observed reports whether the controller of a built-in workload has seen its newest spec.
func observed(fields object.Fields) bool {
	return number(fields, "status", "observedGeneration") >= number(fields, "metadata", "generation")
}
