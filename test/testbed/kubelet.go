package testbed

import (
	"context"
	"fmt"
	"strings"
	"time"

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
	// RestartingImage crashes too, but runs for a moment after each back-off, as under a real kubelet.
	RestartingImage = "restarts"
	// SlowImage stays pending until the pod has the label Released.
	SlowImage = "slow"
	Released  = "released"
	// UnreadyImage runs and fails its readiness probe, and UnmountedImage lacks the Secret of its first volume.
	// As with a real kubelet, only an Event tells why.
	UnreadyImage   = "unready"
	UnmountedImage = "unmounted"
)

// Crashing is a label that makes a ready pod crash for as long as it has it.
const Crashing = "crashing"

func (c *Cluster) startKubelet(ctx context.Context) error {
	pods := cache.NewSharedInformer(cache.NewListWatchFromClient(c.Client.CoreV1().RESTClient(), "pods", "",
		fields.Everything()), &core.Pod{}, 0)
	run := func(object any) {
		pod := object.(*core.Pod).DeepCopy()
		if tagOf(pod) == RestartingImage && len(pod.Status.ContainerStatuses) > 0 {
			time.AfterFunc(3*time.Second, func() { c.restartOrCrash(ctx, pod) })
			return
		}
		if !needsStatus(pod) {
			return
		}
		fillStatus(pod)
		// A conflict brings another event, and a namespace that is being deleted takes no Event.
		if warning := warningOf(pod); warning != nil {
			_, _ = c.Client.CoreV1().Events(pod.Namespace).Create(ctx, warning, metav1.CreateOptions{})
		}
		_, _ = c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: run, UpdateFunc: func(_, object any) { run(object) },
	})
	go pods.RunWithContext(ctx)
	return err
}

// restartOrCrash takes a container one step further in its crash loop.
func (c *Cluster) restartOrCrash(ctx context.Context, pod *core.Pod) {
	container := &pod.Status.ContainerStatuses[0]
	if container.State.Running == nil {
		container.State = core.ContainerState{Running: &core.ContainerStateRunning{StartedAt: metav1.Now()}}
		container.RestartCount++
	} else {
		crash(container)
	}
	// A conflict brings another event, and the loop ends with the pod.
	_, _ = c.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}

func crash(container *core.ContainerStatus) {
	backOff := &core.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container"}
	container.State = core.ContainerState{Waiting: backOff}
	container.LastTerminationState.Terminated = &core.ContainerStateTerminated{
		Reason: "Error", ExitCode: 1, FinishedAt: metav1.Now(),
	}
}

// needsStatus reports whether a pod's status is missing, or is behind its labels.
func needsStatus(pod *core.Pod) bool {
	if tagOf(pod) == SlowImage && pod.Labels[Released] == "" {
		return false
	}
	if len(pod.Status.ContainerStatuses) == 0 {
		return true
	}
	container := pod.Status.ContainerStatuses[0]
	if pod.Labels[Crashing] != "" {
		return container.Ready
	}
	return container.LastTerminationState.Terminated != nil && tagOf(pod) != CrashingImage
}

func tagOf(pod *core.Pod) string {
	image := pod.Spec.Containers[0].Image
	return image[strings.LastIndexAny(image, ":-")+1:]
}

// warningOf gives the Event that a kubelet would record of a pod, or nil.
func warningOf(pod *core.Pod) *core.Event {
	event := &core.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + "."},
		InvolvedObject: core.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           core.EventTypeWarning, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}
	switch tagOf(pod) {
	case UnreadyImage:
		event.Reason, event.Message = "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"
	case UnmountedImage:
		volume := pod.Spec.Volumes[0]
		event.Reason = "FailedMount"
		event.Message = fmt.Sprintf("MountVolume.SetUp failed for volume %q : secret %q not found", volume.Name,
			volume.Secret.SecretName)
	default:
		return nil
	}
	return event
}

// fillStatus gives a pod the status that its image's tag and its labels ask for.
func fillStatus(pod *core.Pod) {
	container := core.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image}
	ready := core.ConditionFalse
	switch tag := tagOf(pod); {
	case tag == MissingImage:
		container.State.Waiting = &core.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: "Back-off pulling image " + container.Image,
		}
	case tag == UnmountedImage:
		container.State.Waiting = &core.ContainerStateWaiting{Reason: "ContainerCreating"}
	case tag == UnreadyImage:
		pod.Status.Phase, container.State.Running = core.PodRunning, &core.ContainerStateRunning{StartedAt: metav1.Now()}
	case tag == CrashingImage, tag == RestartingImage, pod.Labels[Crashing] != "":
		pod.Status.Phase = core.PodRunning
		crash(&container)
	case tag == FailingImage:
		pod.Status.Phase = core.PodFailed
		container.State.Terminated = &core.ContainerStateTerminated{Reason: "Error", ExitCode: 1, FinishedAt: metav1.Now()}
	case pod.Spec.RestartPolicy != core.RestartPolicyAlways:
		pod.Status.Phase = core.PodSucceeded
		container.State.Terminated = &core.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}
	default:
		pod.Status.Phase, ready = core.PodRunning, core.ConditionTrue
		container.Ready, container.State.Running = true, &core.ContainerStateRunning{StartedAt: metav1.Now()}
	}
	pod.Status.ContainerStatuses = []core.ContainerStatus{container}
	pod.Status.Conditions = []core.PodCondition{{Type: core.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
}
