package kube

import (
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// Resource is a kind as the server serves it in one version.
type Resource struct {
	object.GroupKind
	Version    string
	Plural     string
	Namespaced bool
	// HasStatus is true if a controller is expected to report on each object.
	HasStatus bool
}

// Resources that every cluster serves, and that weir uses for its own ends.
var (
	Secrets         = Resource{GroupKind: object.Secret, Version: "v1", Plural: "secrets", Namespaced: true}
	ServiceAccounts = Resource{GroupKind: object.ServiceAccount, Version: "v1", Plural: "serviceaccounts", Namespaced: true}
	ConfigMaps      = Resource{GroupKind: object.ConfigMap, Version: "v1", Plural: "configmaps", Namespaced: true}
	Pods            = Resource{GroupKind: object.Pod, Version: "v1", Plural: "pods", Namespaced: true, HasStatus: true}
	Namespaces      = Resource{GroupKind: object.Namespace, Version: "v1", Plural: "namespaces", HasStatus: true}
	Definitions     = Resource{GroupKind: object.CRD, Version: "v1", Plural: "customresourcedefinitions", HasStatus: true}
	Claims          = Resource{GroupKind: object.Claim, Version: "v1", Plural: "persistentvolumeclaims", Namespaced: true}
	Events          = Resource{GroupKind: object.GroupKind{Kind: "Event"}, Version: "v1", Plural: "events", Namespaced: true}
	Leases          = Resource{
		GroupKind: object.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"},
		Version:   "v1", Plural: "leases", Namespaced: true,
	}
)

// The built-in kinds that make pods.
var (
	Deployments  = Workload("apps", "Deployment")
	StatefulSets = Workload("apps", "StatefulSet")
	DaemonSets   = Workload("apps", "DaemonSet")
	ReplicaSets  = Workload("apps", "ReplicaSet")
	Jobs         = Workload("batch", "Job")
	CronJobs     = Workload("batch", "CronJob")
)

// Workload gives the resource of a kind in the group apps or batch, with no discovery.
func Workload(group, kind string) Resource {
	return Resource{
		GroupKind: object.GroupKind{Group: group, Kind: kind}, Version: "v1", Plural: strings.ToLower(kind) + "s",
		Namespaced: true, HasStatus: true,
	}
}

// Autoscalers are in the version that has been served the longest.
var Autoscalers = Resource{
	GroupKind: object.Autoscaler, Version: "v1", Plural: "horizontalpodautoscalers", Namespaced: true,
}

// HelmReleases are helm-operator's, which have had only one version.
var HelmReleases = Resource{
	GroupKind: object.HelmRelease, Version: "v1", Plural: "helmreleases", Namespaced: true, HasStatus: true,
}

func groupPath(group, version string) string {
	if group == "" {
		return "/api/" + version
	}
	return "/apis/" + group + "/" + version
}

func (r Resource) path(namespace, name string) string {
	path := groupPath(r.Group, r.Version)
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + namespace
	}
	return strings.TrimSuffix(path+"/"+r.Plural+"/"+name, "/")
}
