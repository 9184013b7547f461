package object

import (
	"slices"
	"strings"
)

// GroupKind names a kind of object, whatever its version.
type GroupKind struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
}

// Kinds that weir treats in a way of their own.
var (
	Namespace          = GroupKind{"", "Namespace"}
	Secret             = GroupKind{"", "Secret"}
	ConfigMap          = GroupKind{"", "ConfigMap"}
	ServiceAccount     = GroupKind{"", "ServiceAccount"}
	Service            = GroupKind{"", "Service"}
	Pod                = GroupKind{"", "Pod"}
	Volume             = GroupKind{"", "PersistentVolume"}
	Claim              = GroupKind{"", "PersistentVolumeClaim"}
	CRD                = GroupKind{"apiextensions.k8s.io", "CustomResourceDefinition"}
	Job                = GroupKind{"batch", "Job"}
	Deployment         = GroupKind{"apps", "Deployment"}
	StatefulSet        = GroupKind{"apps", "StatefulSet"}
	Role               = GroupKind{rbacGroup, "Role"}
	ClusterRole        = GroupKind{rbacGroup, "ClusterRole"}
	RoleBinding        = GroupKind{rbacGroup, "RoleBinding"}
	ClusterRoleBinding = GroupKind{rbacGroup, "ClusterRoleBinding"}
	Autoscaler         = GroupKind{"autoscaling", "HorizontalPodAutoscaler"}
	HelmRelease        = GroupKind{"helm.fluxcd.io", "HelmRelease"}
	HelmReleaseV2      = GroupKind{"helm.toolkit.fluxcd.io", "HelmRelease"}
	Kustomization      = GroupKind{"kustomize.toolkit.fluxcd.io", "Kustomization"}
)

const rbacGroup = "rbac.authorization.k8s.io"

// String gives the kind as kubectl takes it: "deployment.apps".
func (gk GroupKind) String() string {
	if gk.Group == "" {
		return strings.ToLower(gk.Kind)
	}
	return strings.ToLower(gk.Kind) + "." + gk.Group
}

// APIVersion joins the group to a version.
func (gk GroupKind) APIVersion(version string) string {
	if gk.Group == "" {
		return version
	}
	return gk.Group + "/" + version
}

// builtInGroups are Kubernetes' own groups that end in ".k8s.io". Add-ons use that suffix too.
var builtInGroups = strings.Fields(`admissionregistration apiextensions apiregistration authentication authorization
	certificates coordination discovery events flowcontrol.apiserver internal.apiserver networking node
	rbac.authorization resource scheduling storage storagemigration`)

// BuiltIn reports whether Kubernetes itself defines the kind.
func (gk GroupKind) BuiltIn() bool {
	name, suffixed := strings.CutSuffix(gk.Group, ".k8s.io")
	return !strings.Contains(gk.Group, ".") || suffixed && slices.Contains(builtInGroups, name)
}

// IsRelease reports whether the kind is the HelmRelease of helm-operator or of Flux v2.
func (gk GroupKind) IsRelease() bool { return gk == HelmRelease || gk == HelmReleaseV2 }

// SplitAPIVersion splits "apps/v1" into its group and version.
func SplitAPIVersion(apiVersion string) (group, version string) {
	if group, version, ok := strings.Cut(apiVersion, "/"); ok {
		return group, version
	}
	return "", apiVersion
}
