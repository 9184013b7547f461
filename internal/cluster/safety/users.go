package safety

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// templates are the kinds that make pods. One that has none now may need an object for its next.
var templates = []kube.Resource{
	kube.Deployments, kube.StatefulSets, kube.ReplicaSets, kube.DaemonSets, kube.CronJobs, kube.Jobs,
}

// usage is what the pods, or the workloads, of a namespace refer to.
type usage struct {
	required, optional map[object.ID][]*node
	// forbidden is set if a kind could not be listed for want of the right.
	forbidden bool
	// rolling are the workloads that may still have pods of an older template.
	rolling []*node
}

// inUse finds a pod that uses an object, or a workload whose next pod will.
func (c *Checker) inUse(ctx context.Context, id object.ID) (Risk, error) {
	const stillUsed = "is still used by %s"
	if id.Group == object.Role.Group {
		rights, err := c.rights.get(struct{}{}, func() (map[object.ID]Risk, error) { return c.rightsInUse(ctx) })
		return rights[id], err
	}
	if !slices.Contains(object.UsedByPods, id.GroupKind) {
		return Risk{}, nil
	}
	pods, err := c.pods.get(id.Namespace, func() (usage, error) { return c.usageIn(ctx, id.Namespace, kube.Pods) })
	if err != nil {
		return Risk{}, err
	}
	risk, err := c.usedBy(ctx, pods.required[id], stillUsed)
	if risk.Verdict != Safe || err != nil {
		return risk, err
	}
	workloads, err := c.workloads.get(id.Namespace, func() (usage, error) {
		return c.usageIn(ctx, id.Namespace, templates...)
	})
	if err != nil {
		return Risk{}, err
	}
	users := workloads.required[id]
	// A workload that still names the object as optional is meant to run without it. One that has moved on is not.
	if len(workloads.optional[id]) == 0 {
		users = slices.Concat(users, pods.optional[id])
	}
	risk, err = c.usedBy(ctx, users, stillUsed)
	if risk.Verdict != Safe || err != nil || !pods.forbidden {
		return risk, err
	}
	return c.usedBy(ctx, workloads.rolling, "may still be used by old pods of %s, which weir may not list")
}

// usedBy gives the highest risk among some users. A pod is shown as its workload, whose name lasts.
func (c *Checker) usedBy(ctx context.Context, users []*node, format string) (Risk, error) {
	var risk Risk
	for _, user := range users {
		f, top, err := c.fateOf(ctx, user, 0)
		if err != nil {
			return Risk{}, err
		}
		name := c.name(top)
		if user.id.GroupKind == object.Pod && top != user.id {
			name = "a pod of " + name
		}
		switch f {
		case staying:
			return Risk{Verdict: InUse, Why: fmt.Sprintf(format, name), User: top}, nil
		case terminating:
			risk = Risk{Verdict: Draining, Why: "is still used by pods that are shutting down", User: top}
		case gone:
		}
	}
	return risk, nil
}

func (c *Checker) usageIn(ctx context.Context, namespace string, resources ...kube.Resource) (usage, error) {
	u := usage{required: map[object.ID][]*node{}, optional: map[object.ID][]*node{}}
	for _, resource := range resources {
		for _, query := range c.queries(resource, namespace, false) {
			_, err := c.Cluster.List(ctx, query, func(live *kube.Live) bool {
				u.add(resource, live)
				return true
			})
			if apierrors.IsForbidden(err) {
				u.forbidden = true
			} else if err != nil {
				return usage{}, fmt.Errorf("%s: %w", resource.GroupKind, err)
			}
		}
	}
	return u, nil
}

func (u *usage) add(resource kube.Resource, live *kube.Live) {
	fields := live.Fields()
	if finished(resource.GroupKind, live, fields) {
		return
	}
	user := nodeOf(resource, live)
	if resource.Group == "apps" && resource != kube.ReplicaSets && rolling(live, fields) {
		u.rolling = append(u.rolling, user)
	}
	for _, use := range object.PodUses(object.PodSpec(fields)) {
		id := use.In(live.Namespace)
		switch {
		case !use.Optional:
			u.required[id] = append(u.required[id], user)
		case resource != kube.ReplicaSets: // it may be that of an older template
			u.optional[id] = append(u.optional[id], user)
		}
	}
}

// finished reports whether a pod will run no more, or a workload will make no more pods.
func finished(kind object.GroupKind, live *kube.Live, fields object.Fields) bool {
	switch kind {
	case object.Pod:
		// The deletion timestamp of a pod is the end of its grace period, when it is killed.
		killed := live.DeletionTimestamp != nil && !live.DeletionTimestamp.After(time.Now())
		phase := fields.Text("status", "phase")
		return killed || phase == "Succeeded" || phase == "Failed"
	case kube.ReplicaSets.GroupKind:
		return fields.Get("spec", "replicas") == int64(0)
	case object.Job:
		return slices.ContainsFunc(fields.Maps("status", "conditions"), func(condition object.Fields) bool {
			ended := condition.Text("type") == "Complete" || condition.Text("type") == "Failed"
			return ended && condition.Text("status") == "True"
		})
	}
	return false
}

// rolling reports whether a Deployment, StatefulSet or DaemonSet has pods that are not yet of its template.
func rolling(live *kube.Live, fields object.Fields) bool {
	count := func(key string) int64 {
		n, _ := fields.Get("status", key).(int64)
		return n
	}
	return count("observedGeneration") < live.Generation ||
		count("updatedReplicas") < count("replicas") ||
		count("updatedNumberScheduled") < count("currentNumberScheduled")
}
