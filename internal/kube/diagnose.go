package kube

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/object"
)

// PodsOf selects the pods of a workload. It reports false for an object that has none.
func PodsOf(workload *Live) (Query, bool) {
	var parsed struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	if json.Unmarshal(workload.JSON, &parsed) != nil || parsed.Spec.Selector.Size() == 0 {
		return Query{}, false
	}
	return Query{Resource: Pods, Namespace: workload.Namespace, Labels: metav1.FormatLabelSelector(parsed.Spec.Selector)}, true
}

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
	pods, runs := PodsOf(live)
	if !runs {
		return ""
	}
	var newest *Live
	troubles := map[string]string{}
	_, _ = c.List(ctx, pods, func(pod *Live) bool {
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
