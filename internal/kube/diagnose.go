package kube

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	storage "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

var pods = Resource{GroupKind: object.Pod, Version: "v1", Plural: "pods", Namespaced: true, HasStatus: true}

// PodTrouble says what is wrong with the pods of a workload's newest revision,
// if anything is and weir may read them.
func (c *Client) PodTrouble(ctx context.Context, ref Ref) string {
	if ref.Group != "apps" && ref.GroupKind != object.Job {
		return ""
	}
	live, err := c.Get(ctx, ref)
	if err != nil {
		return ""
	}
	var workload struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	if json.Unmarshal(live.JSON, &workload) != nil || workload.Spec.Selector == nil {
		return ""
	}
	var newest *Live
	troubles := map[string]string{}
	_, _ = c.List(ctx, Query{Resource: pods, Namespace: ref.Namespace, Labels: metav1.FormatLabelSelector(workload.Spec.Selector)}, func(pod *Live) bool {
		if pod.DeletionTimestamp != nil {
			return true
		}
		if newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp) {
			newest = pod
		}
		if trouble := podTrouble(pod.Fields()); trouble != "" && troubles[revisionOf(pod)] == "" {
			troubles[revisionOf(pod)] = "pod " + pod.Name + ": " + trouble
		}
		return true
	}) // without pods there is still the workload's own reason
	if newest == nil {
		return ""
	}
	return troubles[revisionOf(newest)]
}

func revisionOf(pod *Live) string {
	return pod.Labels["pod-template-hash"] + pod.Labels["controller-revision-hash"]
}

// storageClasses remembers for a short while which classes bind on first use.
type storageClasses struct {
	mu    sync.Mutex
	lazy  map[string]bool
	since time.Time
}

// Health is a state's health, but counts a claim that binds on first use as
// healthy: it would otherwise wait for the workload that waits for it.
func (c *Client) Health(ctx context.Context, state State) object.Health {
	if state.pendingClass == "" {
		return state.Health
	}
	classes := &c.classes
	classes.mu.Lock()
	defer classes.mu.Unlock()
	if time.Since(classes.since) > 10*time.Second {
		classes.lazy, classes.since = map[string]bool{}, time.Now()
	}
	lazy, known := classes.lazy[state.pendingClass]
	if !known {
		class, err := getJSON[storage.StorageClass](ctx, c, request{path: "/apis/storage.k8s.io/v1/storageclasses/" + state.pendingClass, timeout: discoveryTimeout})
		lazy = err == nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storage.VolumeBindingWaitForFirstConsumer
		classes.lazy[state.pendingClass] = lazy
	}
	if lazy {
		return object.Health{Condition: object.Healthy, Reason: "binds on first use"}
	}
	return state.Health
}
