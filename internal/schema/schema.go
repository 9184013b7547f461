// Package schema validates objects with no cluster: built-in kinds against the types of Kubernetes, and custom kinds
// against their CRDs. What it reports names fields, and never quotes a value, which may be secret.
package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// Finding is a fault of an object.
type Finding struct {
	Severity      object.Severity
	Field         object.Path
	Message, Hint string
	// Unknown is set if the schema has no such field, and Missing if the object has no value for it.
	Unknown, Missing bool
}

// Set has the schemas of one cluster. It is not safe for concurrent use.
type Set struct {
	version Version
	builtIn converter
	defined map[object.GroupKind]*definition
}

// NewSet returns a set that has the built-in kinds of a version of Kubernetes.
func NewSet(version Version) *Set {
	return &Set{version: version, builtIn: converter{}, defined: map[object.GroupKind]*definition{}}
}

// definition is a CRD, which is parsed when it is first needed.
type definition struct {
	crd *object.Object
	// assumed is set if the cluster may have another version of the CRD.
	assumed bool
	spec    *definitionSpec
}

type definitionSpec struct {
	Versions []definedVersion `json:"versions"`
}

type definedVersion struct {
	Name       string `json:"name"`
	Served     bool   `json:"served"`
	Deprecated bool   `json:"deprecated"`
	Schema     struct {
		Root *node `json:"openAPIV3Schema"`
	} `json:"schema"`
}

// Define adds a CRD, in the place of an earlier one of its kind. An assumed one is only likely to be in the cluster.
func (s *Set) Define(crd *object.Object, assumed bool) {
	if crd.Defines != nil && crd.Version == "v1" {
		s.defined[crd.Defines.GroupKind] = &definition{crd: crd, assumed: assumed}
	}
}

// Validate checks an object as it would be sent. It reports whether it had a schema for it.
func (s *Set) Validate(o *object.Object) (findings []Finding, hadSchema bool) {
	var root *node
	if d := s.defined[o.ID.GroupKind]; d != nil {
		root, findings = s.customSchema(d, o.Version)
	} else if meant := s.meantKind(o.ID.GroupKind); meant != "" {
		findings = []Finding{{
			Severity: object.Error, Field: object.Path{"kind"}, Message: o.ID.Group + " has no kind " + o.ID.Kind,
			Hint: "Did you mean " + meant + "?",
		}}
	} else {
		root, findings = s.builtInSchema(o.ID.GroupKind, o.Version)
	}
	if root == nil {
		return findings, slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == object.Error })
	}
	fields := o.Fields("")
	object.Prepare(fields)
	v := validation{findings: findings, metadata: s.builtIn.metadata()}
	v.check(root, map[string]any(fields), nil)
	return v.findings, true
}

// meantKind finds a defined kind that differs only in case, or gives "".
func (s *Set) meantKind(given object.GroupKind) string {
	for kind := range s.defined {
		if kind.Group == given.Group && strings.EqualFold(kind.Kind, given.Kind) {
			return kind.Kind
		}
	}
	return ""
}

func versionFinding(severity object.Severity, message, hint string) []Finding {
	return []Finding{{Severity: severity, Field: object.Path{"apiVersion"}, Message: message, Hint: hint}}
}

func (s *Set) customSchema(d *definition, version string) (*node, []Finding) {
	if d.spec == nil {
		var crd struct {
			Spec definitionSpec `json:"spec"`
		}
		if json.Unmarshal(d.crd.JSON, &crd) != nil {
			return nil, nil // The CRD has findings of its own.
		}
		d.spec = &crd.Spec
	}
	var served []string
	for _, v := range d.spec.Versions {
		if v.Served && v.Name != version {
			served = append(served, v.Name)
		}
	}
	name := d.crd.Defines.APIVersion(version) + " " + d.crd.Defines.Kind
	hint := ""
	if len(served) > 0 {
		hint = "Use " + strings.Join(served, " or ") + "."
	}

	if successor := d.crd.Defines.Successor(version, d.crd.Defines.Served); successor != "" {
		root, _ := s.customSchema(d, successor)
		return root, versionFinding(object.Warning, name+" is no longer served, so it is applied as "+successor, hint)
	}

	i := slices.IndexFunc(d.spec.Versions, func(v definedVersion) bool { return v.Served && v.Name == version })
	switch {
	case i < 0 && d.assumed:
		return nil, versionFinding(object.Warning, name+" is not served by the current CRD of its kind", hint)
	case i < 0:
		return nil, versionFinding(object.Error, fmt.Sprintf("%s is not served by its CRD, at %s", name, d.crd.Origin), hint)
	case d.spec.Versions[i].Deprecated:
		return d.spec.Versions[i].Schema.Root, versionFinding(object.Warning, name+" is deprecated", hint)
	}
	return d.spec.Versions[i].Schema.Root, nil
}
