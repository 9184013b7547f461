package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// containerName is that of the daemon's container in the manifests.
const containerName = "weir"

// Pod is what a command needs to know of a pod that runs the daemon.
type Pod struct {
	Ref         kube.Ref
	UID         types.UID
	Terminating bool
	// Down says why its daemon is not running. It is empty if that runs, or is being started.
	Down string
	// LastExit says how its daemon last ended, and OutOfMemory whether that was for want of memory.
	LastExit    string
	OutOfMemory bool
	// exits counts the times that its daemon has ended.
	exits int32
}

// CrashedSince reports whether its daemon has ended since an earlier look at the pod, other than by a deletion.
func (p Pod) CrashedSince(earlier Pod) bool {
	return p.UID == earlier.UID && p.exits > earlier.exits && (!p.Terminating || p.OutOfMemory)
}

// GetPod reads a daemon's pod by its name.
func GetPod(ctx context.Context, client *kube.Client, namespace, name string) (Pod, error) {
	live, err := client.Get(ctx, kube.Pods.At(namespace, name))
	if err != nil {
		return Pod{}, err
	}
	return podOf(live), nil
}

// Pods lists the pods of a source's install.
func Pods(ctx context.Context, client *kube.Client, owner object.Owner) (pods []Pod, err error) {
	labels := "app.kubernetes.io/name=weir,app.kubernetes.io/instance=" + owner.Name
	query := kube.Query{Resource: kube.Pods, Namespace: owner.Namespace, Labels: labels}
	_, err = client.List(ctx, query, func(live *kube.Live) bool {
		pods = append(pods, podOf(live))
		return true
	})
	return pods, err
}

func podOf(live *kube.Live) Pod {
	var full core.Pod
	_ = json.Unmarshal(live.JSON, &full) // The server has validated it.
	pod := Pod{Ref: kube.Pods.At(live.Namespace, live.Name), UID: live.UID, Terminating: live.DeletionTimestamp != nil}
	if len(full.Status.ContainerStatuses) > 0 {
		pod.readContainer(&full)
	}
	for _, condition := range full.Status.Conditions {
		if condition.Type == core.PodScheduled && condition.Reason == core.PodReasonUnschedulable {
			pod.Down = "it cannot be scheduled: " + condition.Message
		}
	}
	if full.Status.Phase == core.PodFailed {
		// An eviction's message says more than the exit that it caused.
		pod.Down = cmp.Or(full.Status.Message, pod.Down, "it has failed")
	}
	return pod
}

// readContainer reads the status of the daemon's container, and not a sidecar's. In a Deployment of Flux v1, that
// container has another name, but comes first.
func (p *Pod) readContainer(full *core.Pod) {
	named := slices.IndexFunc(full.Spec.Containers, func(c core.Container) bool { return c.Name == containerName })
	container := full.Spec.Containers[max(named, 0)]
	statuses := full.Status.ContainerStatuses
	i := slices.IndexFunc(statuses, func(s core.ContainerStatus) bool { return s.Name == container.Name })
	if i < 0 {
		return
	}
	status := statuses[i]

	p.LastExit = "its container has ended"
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if exit != nil {
		p.OutOfMemory = exit.Reason == "OOMKilled"
		p.LastExit = describeExit(exit, container)
	}
	p.exits = status.RestartCount
	if exit != nil && status.State.Running == nil {
		p.exits++
	}

	switch waiting := status.State.Waiting; {
	case status.State.Terminated != nil:
		p.Down = p.LastExit
	case waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing":
	case exit != nil:
		p.Down = fmt.Sprintf("%s, and is in %s", p.LastExit, waiting.Reason)
	default:
		p.Down = "its container is in " + waiting.Reason
	}
}

func describeExit(exit *core.ContainerStateTerminated, container core.Container) string {
	if exit.Reason != "OOMKilled" {
		return fmt.Sprintf("its container ended with exit code %d", exit.ExitCode)
	}
	if limit := container.Resources.Limits.Memory(); !limit.IsZero() {
		return fmt.Sprintf("its container was killed for memory (OOMKilled) at its limit of %s", limit)
	}
	return "its container was killed for memory (OOMKilled)"
}
