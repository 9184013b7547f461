package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/weir-gitops/weir/internal/object"
)

var healthy = object.Health{Condition: object.Healthy}

func progressing(reason string) object.Health {
	return object.Health{Condition: object.Progressing, Reason: reason}
}

func failing(reason string) object.Health {
	return object.Health{Condition: object.Failing, Reason: reason}
}

// builtIn reports whether Kubernetes itself defines the kind. Some add-ons use its suffix.
func (r Resource) builtIn() bool {
	name, official := strings.CutSuffix(r.Group, ".k8s.io")
	return !strings.Contains(r.Group, ".") ||
		official && (!strings.Contains(name, ".") && name != "autoscaling" || name == "rbac.authorization" || name == "flowcontrol.apiserver")
}

// reports says whether the object's body can tell anything of its health.
func (r Resource) reports() bool { return r.HasStatus || !r.builtIn() }

// healthOf is kstatus, less the cases in which it calls healthy what is merely not known to be broken.
func healthOf(resource Resource, fields object.Fields) object.Health {
	switch resource.GroupKind {
	case object.Job:
		return jobHealth(fields)
	case object.HelmRelease:
		if len(fields.Map("status")) > 0 {
			return ReleaseHealth(fields)
		}
	case object.Pod:
		if health, decided := podHealth(fields); decided {
			return health
		}
	case object.Service:
		if fields.Text("spec", "type") == "LoadBalancer" && len(fields.Maps("status", "loadBalancer", "ingress")) == 0 {
			return progressing("the load balancer has no address yet")
		}
	case object.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}:
		if available := condition(fields, "Available"); available.Text("status") != "True" {
			return progressing(cmp.Or(words(available), "not available yet"))
		}
	}
	if !resource.builtIn() && len(fields.Map("status")) == 0 {
		return object.Health{Condition: object.Unknown, Reason: "no controller has reported on it"}
	}
	// The items of a list do not say what they are.
	fields["apiVersion"], fields["kind"] = resource.APIVersion(resource.Version), resource.Kind
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: fields})
	switch {
	case err != nil:
		return object.Health{Condition: object.Unknown, Reason: "its status cannot be read"}
	case result.Status == kstatus.CurrentStatus:
		return healthy
	case result.Status == kstatus.FailedStatus:
		return failing(result.Message)
	}
	if resource.GroupKind == object.Deployment && fields.Get("spec", "paused") == true {
		return progressing("the rollout is paused; " + result.Message)
	}
	if blocked := condition(fields, "ReplicaFailure"); blocked.Text("status") == "True" {
		return progressing(words(blocked))
	}
	return progressing(result.Message)
}

func jobHealth(job object.Fields) object.Health {
	switch {
	case condition(job, "Complete").Text("status") == "True":
		return healthy
	case condition(job, "Failed").Text("status") == "True":
		return failing(words(condition(job, "Failed")))
	case job.Get("spec", "suspend") == true:
		return object.Health{Condition: object.Unknown, Reason: "the Job is suspended"}
	}
	return progressing("the Job has not finished")
}

func podHealth(pod object.Fields) (object.Health, bool) {
	trouble := podTrouble(pod)
	if pod.Text("status", "phase") == "Failed" {
		return failing(cmp.Or(trouble, words(pod.Map("status")), "the pod failed")), true
	}
	return progressing(trouble), trouble != ""
}

// podTrouble says what keeps a pod from running, if anything more than time.
func podTrouble(pod object.Fields) string {
	for _, container := range append(pod.Maps("status", "initContainerStatuses"), pod.Maps("status", "containerStatuses")...) {
		name, waiting := container.Text("name"), container.Map("state", "waiting")
		if reason := waiting.Text("reason"); reason != "" && reason != "ContainerCreating" && reason != "PodInitializing" {
			text := fmt.Sprintf("container %s: %s", name, words(waiting))
			if last := container.Map("lastState", "terminated"); last != nil {
				text += fmt.Sprintf(" (last exit: %s, code %v)", last.Text("reason"), last["exitCode"])
			}
			return text
		}
		if ended := container.Map("state", "terminated"); ended != nil && ended["exitCode"] != int64(0) {
			return fmt.Sprintf("container %s: %s, exit code %v", name, cmp.Or(ended.Text("reason"), "ended"), ended["exitCode"])
		}
	}
	if scheduled := condition(pod, "PodScheduled"); scheduled.Text("status") == "False" {
		return words(scheduled)
	}
	return ""
}

func condition(fields object.Fields, name string) object.Fields {
	for _, c := range fields.Maps("status", "conditions") {
		if c.Text("type") == name {
			return c
		}
	}
	return nil
}

// words joins a reason to its message.
func words(status object.Fields) string {
	return strings.Trim(status.Text("reason")+": "+status.Text("message"), ": ")
}

// HealthOf is that of an object that has just been read.
func (c *Client) HealthOf(ctx context.Context, resource Resource, live *Live) object.Health {
	return c.Health(ctx, (&Store{selection: AppliedBy(object.Owner{})}).Reduce(resource, live))
}
