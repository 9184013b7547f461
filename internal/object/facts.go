package object

import (
	"cmp"
	"strings"
)

// Facts are what planning needs from a manifest, read once so that it need not be decoded again.
type Facts struct {
	// Needs are the accounts, roles, ConfigMaps, Secrets and classes that the object refers to.
	Needs []Ref
	// Defines is set on a CRD.
	Defines *Definition
	// Scales is set on an autoscaler.
	Scales *Ref
	// Expires is true of a Job that its TTL removes once it has finished.
	Expires bool
	// Runs is true of an object that may run images, and can be given new ones.
	Runs bool
	// MayAutomate is true of an object that Runs, and has an annotation "automated" under any prefix.
	MayAutomate bool
	// MayDeliver is true of an object that Runs, and has an annotation for promotion or rollback.
	MayDeliver bool
}

// Ref names an object in the namespace of the one that refers to it.
type Ref struct {
	GroupKind
	Name string
}

// In places the reference in a namespace.
func (r Ref) In(namespace string) ID {
	if r.GroupKind == ClusterRole || r.GroupKind == priorityClass || r.GroupKind == runtimeClass {
		namespace = ""
	}
	return ID{r.GroupKind, namespace, r.Name}
}

// Definition is the kind that a CRD adds.
type Definition struct {
	GroupKind
	Namespaced bool
	// Served are the versions that it serves.
	Served []string
}

func (o *Object) readFacts(fields Fields) {
	o.Needs = References(fields)
	o.Runs = o.runs(fields)
	for key := range fields.Map("metadata", "annotations") {
		o.MayAutomate = o.MayAutomate || o.Runs && strings.HasSuffix(key, "/automated")
		o.MayDeliver = o.MayDeliver || o.Runs && IsDeliveryAnnotation(key)
	}
	switch o.ID.GroupKind {
	case CRD:
		o.Defines = DefinitionOf(fields)
	case Autoscaler, GroupKind{"keda.sh", "ScaledObject"}:
		o.Scales = ScaleTarget(fields)
	case Job:
		o.Expires = fields.Get("spec", "ttlSecondsAfterFinished") != nil
	}
}

// runs reports whether a new image in the manifest would be rolled out. That may be so of any custom resource with a
// spec, and is so of a Job only if it is recreated.
func (o *Object) runs(fields Fields) bool {
	switch o.ID.Kind {
	case Deployment.Kind, StatefulSet.Kind, "DaemonSet", "CronJob", HelmRelease.Kind:
		return true
	}
	return o.ID.GroupKind == Job && o.Recreate ||
		strings.Contains(o.ID.Group, ".") && o.ID.GroupKind != CRD && fields.Map("spec") != nil
}

// DefinitionOf reads a CRD.
func DefinitionOf(crd Fields) *Definition {
	d := &Definition{
		GroupKind:  GroupKind{crd.Text("spec", "group"), crd.Text("spec", "names", "kind")},
		Namespaced: crd.Text("spec", "scope") != "Cluster",
	}
	for _, version := range crd.Maps("spec", "versions") {
		if version["served"] == true {
			d.Served = append(d.Served, version.Text("name"))
		}
	}
	return d
}

// ScaleTarget reads what an autoscaler scales.
func ScaleTarget(autoscaler Fields) *Ref {
	target := autoscaler.Map("spec", "scaleTargetRef")
	group, _ := SplitAPIVersion(cmp.Or(target.Text("apiVersion"), "apps/v1"))
	return &Ref{GroupKind{group, cmp.Or(target.Text("kind"), Deployment.Kind)}, target.Text("name")}
}

// DeletesClaims reports whether a StatefulSet's volume claims go when it does.
func DeletesClaims(statefulSet Fields) bool {
	spec := statefulSet.Map("spec")
	return len(spec.Maps("volumeClaimTemplates")) > 0 &&
		spec.Text("persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
}

// PodSpec finds the pod of a Pod, a CronJob, or any kind with a pod template.
func PodSpec(fields Fields) Fields {
	for _, keys := range [][]string{
		{"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}, {"spec"},
	} {
		if spec := fields.Map(keys...); spec["containers"] != nil {
			return spec
		}
	}
	return nil
}

// References lists what a binding or a pod cannot do without.
func References(fields Fields) []Ref {
	var refs []Ref
	if name := fields.Text("roleRef", "name"); name != "" {
		refs = append(refs, Ref{GroupKind{rbacGroup, fields.Text("roleRef", "kind")}, name})
	}
	for _, use := range PodUses(PodSpec(fields)) {
		if !use.Optional {
			refs = append(refs, use.Ref)
		}
	}
	return refs
}
