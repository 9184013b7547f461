package kube

import (
	"context"
	"encoding/json"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
)

// unready is what a State keeps of a workload that is not healthy. It does not change once the State is stored.
type unready struct {
	workload health.Workload
	pods     Query
	// trouble is what the last look at the pods found.
	trouble health.Trouble
}

// unreadyOf gives nil unless the object is a workload whose pods may tell why it is not healthy.
func unreadyOf(resource Resource, live *Live, fields object.Fields, own object.Health) *unready {
	workload, isOne := health.WorkloadOf(resource.GroupKind, fields, own)
	if !isOne {
		return nil
	}
	if resource.GroupKind == object.Pod {
		return &unready{workload: workload, pods: Query{Resource: Pods, Namespace: live.Namespace, Name: live.Name}}
	}
	pods, selects := PodsOf(live)
	if !selects {
		return nil
	}
	return &unready{workload: workload, pods: pods}
}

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
	return Query{
		Resource:  Pods,
		Namespace: workload.Namespace,
		Labels:    metav1.FormatLabelSelector(parsed.Spec.Selector),
	}, true
}

// Trouble is what the last look at a workload's pods found, if there has been one.
func (s State) Trouble() health.Trouble {
	if s.unready == nil {
		return health.Trouble{}
	}
	return s.unready.trouble
}

// WithTrouble gives the state with a health that takes the trouble of its pods into account.
func (s State) WithTrouble(trouble health.Trouble) State {
	if s.unready != nil {
		s.unready = &unready{workload: s.unready.workload, pods: s.unready.pods, trouble: trouble}
		s.Health = s.unready.workload.Health(trouble, time.Now())
	}
	return s
}

// Diagnose looks at the pods of a workload that is not healthy, and at Events where only they have the cause.
// For any other object it makes no request. If the pods cannot be read, the state stays as it is.
func (c *Client) Diagnose(ctx context.Context, state State) State {
	if state.unready == nil {
		return state
	}
	var pods []health.Pod
	_, err := c.List(ctx, state.unready.pods, func(pod *Live) bool {
		pods = append(pods, health.PodOf(pod.Fields()))
		return true
	})
	if err != nil {
		return state
	}
	trouble := state.unready.workload.Diagnose(pods)
	if trouble.EventsOf != "" {
		trouble = trouble.WithEvents(c.eventsOf(ctx, state.unready.pods.Namespace, trouble.EventsOf))
	}
	return state.WithTrouble(trouble)
}

// eventsOf gives nothing if weir may not list Events.
func (c *Client) eventsOf(ctx context.Context, namespace, uid string) []object.Fields {
	reply, err := c.do(ctx, request{
		path: Events.path(namespace, ""), query: url.Values{"fieldSelector": {"involvedObject.uid=" + uid}},
	})
	if err != nil {
		return nil
	}
	list, _ := object.Decode(reply.body) // what cannot be decoded has no items
	return list.Maps("items")
}

// PodTrouble says what is wrong with the pods of a workload that no store follows, if anything is and weir may read them.
func (c *Client) PodTrouble(ctx context.Context, ref Ref) string {
	if ref.Group != "apps" && ref.GroupKind != object.Job && ref.GroupKind != object.Pod {
		return ""
	}
	live, err := c.Get(ctx, ref)
	if err != nil {
		return ""
	}
	state := c.Diagnose(ctx, StateOf(ref.Resource, live))
	if state.unready == nil {
		return ""
	}
	return state.unready.workload.Cause(state.unready.trouble)
}

// HealthOf is that of an object that has just been read, by its own status.
func (c *Client) HealthOf(ctx context.Context, resource Resource, live *Live) object.Health {
	return c.Health(ctx, StateOf(resource, live))
}

// StateOf is that of an object that has just been read, and that no store follows.
func StateOf(resource Resource, live *Live) State {
	return Applied().stateOf(resource, live, object.Owner{}.Manager())
}
