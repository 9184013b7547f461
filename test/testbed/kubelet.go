package testbed

import (
	"context"
	"strings"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
)

// The kubelet's stand-in pulls and runs nothing. A pod becomes ready, or if it
// is a Job's, succeeds, unless its first image has one of these tags, or a tag that ends in a hyphen and one.
const (
	MissingImage  = "missing"
	CrashingImage = "crashes"
	FailingImage  = "fails"
	// SlowImage stays pending until the pod has the label Released.
	SlowImage = "slow"
	Released  = "released"
)

func (c *Cluster) startKubelet(ctx context.Context) error {
	pods := cache.NewSharedInformer(cache.NewListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", "", fields.Everything()), &core.Pod{}, 0)
	run := func(object any) {
		if pod := object.(*core.Pod).DeepCopy(); len(pod.Status.ContainerStatuses) == 0 && report(pod) {
			// A conflict brings another event.
			_, _ = c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	}
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: run, UpdateFunc: func(_, object any) { run(object) }})
	go pods.RunWithContext(ctx)
	return err
}

// report fills in a pod's status, unless there is nothing to tell yet.
func report(pod *core.Pod) bool {
	container := core.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image}
	ready := core.ConditionFalse
	switch tag := container.Image[strings.LastIndexAny(container.Image, ":-")+1:]; {
	case tag == SlowImage && pod.Labels[Released] == "":
		return false
	case tag == MissingImage:
		container.State.Waiting = &core.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image " + container.Image}
	case tag == CrashingImage:
		pod.Status.Phase = core.PodRunning
		container.State.Waiting = &core.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container"}
		container.LastTerminationState.Terminated = &core.ContainerStateTerminated{Reason: "Error", ExitCode: 1}
	case tag == FailingImage:
		pod.Status.Phase, container.State.Terminated = core.PodFailed, &core.ContainerStateTerminated{Reason: "Error", ExitCode: 1, FinishedAt: metav1.Now()}
	case pod.Spec.RestartPolicy != core.RestartPolicyAlways:
		pod.Status.Phase, container.State.Terminated = core.PodSucceeded, &core.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}
	default:
		pod.Status.Phase, ready = core.PodRunning, core.ConditionTrue
		container.Ready, container.State.Running = true, &core.ContainerStateRunning{StartedAt: metav1.Now()}
	}
	pod.Status.ContainerStatuses = []core.ContainerStatus{container}
	pod.Status.Conditions = []core.PodCondition{{Type: core.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
	return true
}
