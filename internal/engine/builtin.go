package engine

import (
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

const (
	admissionGroup = "admissionregistration.k8s.io"
	rbacGroup      = "rbac.authorization.k8s.io"
)

// clusterWideKinds stand in for discovery where there is no server to ask.
var clusterWideKinds = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	admissionGroup: {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	rbacGroup:                      {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

func builtInClusterWide(kind object.GroupKind) bool {
	return slices.Contains(clusterWideKinds[kind.Group], kind.Kind)
}

// tier is a place in the order of applying. Pruning goes the other way.
type tier int

const (
	definitions tier = iota
	foundations
	// attachments refer to foundations: a binding to a role, a token to an account, a claim to a class.
	attachments
	workloads
	// webhooks come last, since each can stop requests until its backend runs.
	webhooks
	tiers
)

var foundationKinds = map[string][]string{
	"":                  {"ConfigMap", "LimitRange", "PersistentVolume", "ResourceQuota", "Service", "ServiceAccount"},
	"networking.k8s.io": {"IngressClass", "NetworkPolicy"},
	"node.k8s.io":       {"RuntimeClass"},
	rbacGroup:           {"ClusterRole", "Role"},
	"scheduling.k8s.io": {"PriorityClass"},
	"storage.k8s.io":    {"CSIDriver", "StorageClass"},
}

func tierOf(kind object.GroupKind) tier {
	switch {
	case kind == object.Namespace, kind == object.CRD:
		return definitions
	case slices.Contains(foundationKinds[kind.Group], kind.Kind):
		return foundations
	case kind == object.Secret, kind == object.Claim, kind.Group == rbacGroup:
		return attachments
	case kind.Group == admissionGroup, kind.Group == "apiregistration.k8s.io":
		return webhooks
	}
	return workloads
}
