package object

import "slices"

var (
	priorityClass         = GroupKind{"scheduling.k8s.io", "PriorityClass"}
	runtimeClass          = GroupKind{"node.k8s.io", "RuntimeClass"}
	resourceClaim         = GroupKind{"resource.k8s.io", "ResourceClaim"}
	resourceClaimTemplate = GroupKind{"resource.k8s.io", "ResourceClaimTemplate"}
)

// UsedByPods are the kinds that PodUses finds.
var UsedByPods = []GroupKind{
	ConfigMap, Secret, ServiceAccount, priorityClass, runtimeClass, resourceClaim, resourceClaimTemplate,
}

// Use is a pod's reference to another object.
type Use struct {
	Ref
	// Optional is set if the pod starts without it.
	Optional bool
}

// secretRefVolumes are the types of volume that name their credentials in a secretRef.
var secretRefVolumes = []string{"cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"}

// PodUses lists the objects that a pod's spec refers to, less its volume claims.
func PodUses(pod Fields) []Use {
	var uses []Use
	add := func(kind GroupKind, from Fields, key string) {
		use := Use{Ref{kind, from.Text(key)}, from["optional"] == true}
		if use.Name != "" && !slices.Contains(uses, use) {
			uses = append(uses, use)
		}
	}
	add(ServiceAccount, pod, "serviceAccountName")
	add(ServiceAccount, pod, "serviceAccount")
	add(priorityClass, pod, "priorityClassName")
	add(runtimeClass, pod, "runtimeClassName")
	for _, secret := range pod.Maps("imagePullSecrets") {
		add(Secret, secret, "name")
	}
	for _, claim := range pod.Maps("resourceClaims") {
		add(resourceClaim, claim, "resourceClaimName")
		add(resourceClaimTemplate, claim, "resourceClaimTemplateName")
	}
	for _, volume := range pod.Maps("volumes") {
		add(ConfigMap, volume.Map("configMap"), "name")
		add(Secret, volume.Map("secret"), "secretName")
		add(Secret, volume.Map("azureFile"), "secretName")
		add(Secret, volume.Map("csi", "nodePublishSecretRef"), "name")
		for _, kind := range secretRefVolumes {
			add(Secret, volume.Map(kind, "secretRef"), "name")
		}
		for _, source := range volume.Maps("projected", "sources") {
			add(ConfigMap, source.Map("configMap"), "name")
			add(Secret, source.Map("secret"), "name")
		}
	}
	for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers"),
		pod.Maps("ephemeralContainers")) {
		for _, source := range container.Maps("envFrom") {
			add(ConfigMap, source.Map("configMapRef"), "name")
			add(Secret, source.Map("secretRef"), "name")
		}
		for _, env := range container.Maps("env") {
			add(ConfigMap, env.Map("valueFrom", "configMapKeyRef"), "name")
			add(Secret, env.Map("valueFrom", "secretKeyRef"), "name")
		}
	}
	return uses
}
