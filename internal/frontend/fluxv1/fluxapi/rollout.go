package fluxapi

import "github.com/weir-gitops/weir/internal/object"

type rollout struct {
	Desired, Updated, Ready, Available, Outdated int64
	// Messages must be null when there are none: fluxctl takes an empty list for a failure.
	Messages []string
}

const ready = "ready"

func rolloutOf(id object.ID, fields object.Fields) (state string, r rollout) {
	number := func(keys ...string) int64 {
		n, _ := fields.Get(keys...).(int64)
		return n
	}
	count := func(key string) int64 { return number("status", key) }
	switch id.Kind {
	case object.HelmRelease.Kind:
		return fields.Text("status", "releaseStatus"), r
	case "DaemonSet":
		r = rollout{
			Desired:   count("desiredNumberScheduled"),
			Updated:   count("updatedNumberScheduled"),
			Ready:     count("numberReady"),
			Available: count("numberAvailable"),
		}
		r.Outdated = count("currentNumberScheduled") - r.Updated
	case object.StatefulSet.Kind:
		partition := number("spec", "updateStrategy", "rollingUpdate", "partition")
		r = rollout{
			Desired:   max(number("spec", "replicas")-partition, 0),
			Updated:   count("updatedReplicas"),
			Ready:     count("readyReplicas"),
			Available: count("readyReplicas"),
		}
		r.Outdated = max(count("replicas")-r.Updated-partition, 0)
	case object.Deployment.Kind:
		r = rollout{
			Desired:   number("spec", "replicas"),
			Updated:   count("updatedReplicas"),
			Ready:     count("readyReplicas"),
			Available: count("availableReplicas"),
		}
		r.Outdated, r.Messages = count("replicas")-r.Updated, failureMessages(fields)
	default:
		return ready, r
	}
	switch {
	case count("observedGeneration") < number("metadata", "generation"):
		r.Messages = nil // they are those of the last rollout
		return "started", r
	case r.Messages != nil:
		return "error", r
	case r.Updated >= r.Desired && r.Available >= r.Desired && r.Outdated == 0:
		return ready, r
	}
	return "updating", r
}

func failureMessages(deployment object.Fields) (messages []string) {
	for _, c := range deployment.Maps("status", "conditions") {
		switch c.Text("type") + "=" + c.Text("status") {
		case "Progressing=False", "ReplicaFailure=True":
			messages = append(messages, c.Text("message"))
		}
	}
	return messages
}
