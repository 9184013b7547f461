// Package object is weir's vocabulary: what an object is called, what it holds,
// where it came from, and what can be wrong with it.
package object

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ClusterScope stands where a cluster-scoped object has no namespace.
const ClusterScope = "<cluster>"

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

// SplitAPIVersion parts "apps/v1" into its group and version.
func SplitAPIVersion(apiVersion string) (group, version string) {
	if group, version, ok := strings.Cut(apiVersion, "/"); ok {
		return group, version
	}
	return "", apiVersion
}

// ID is an object's identity. It has no version, so that a manifest can move
// to a newer apiVersion and stay the same object.
type ID struct {
	GroupKind
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String gives "namespace:kind/name". Use Names where two groups may share a kind.
func (id ID) String() string { return id.spell(strings.ToLower(id.Kind)) }

// Qualified gives "namespace:kind.group/name", which no other object shares.
func (id ID) Qualified() string {
	if id.Group == "" {
		return id.spell(id.GroupKind.String() + "." + coreGroup)
	}
	return id.spell(id.GroupKind.String())
}

func (id ID) spell(kind string) string {
	return cmp.Or(id.Namespace, ClusterScope) + ":" + kind + "/" + id.Name
}

// Compare orders IDs by namespace, kind and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(
		strings.Compare(id.Namespace, other.Namespace),
		strings.Compare(id.Kind, other.Kind),
		strings.Compare(id.Name, other.Name),
		strings.Compare(id.Group, other.Group),
	)
}

// Names spells IDs for people, adding the group only where two groups share a kind.
// The zero value is ready to use.
type Names struct {
	groups map[string]string
	shared map[string]bool
}

// Add makes a kind known.
func (n *Names) Add(gk GroupKind) {
	if n.groups == nil {
		n.groups, n.shared = map[string]string{}, map[string]bool{}
	}
	if group, seen := n.groups[gk.Kind]; !seen {
		n.groups[gk.Kind] = gk.Group
	} else if group != gk.Group {
		n.shared[gk.Kind] = true
	}
}

// Of spells one ID.
func (n *Names) Of(id ID) string {
	if n.shared[id.Kind] {
		return id.Qualified()
	}
	return id.String()
}

// coreGroup spells the group that has no name. Custom groups must hold a dot,
// so none can be called this.
const coreGroup = "core"

// Pattern is an ID as a person typed it: the namespace and the group may be missing.
type Pattern struct {
	text                         string
	namespace, kind, group, name string
}

// ParsePattern reads "[namespace:]kind[.group]/name".
func ParsePattern(text string) (Pattern, error) {
	p := Pattern{text: text}
	head, name, _ := strings.Cut(text, "/")
	namespace, kind, scoped := strings.Cut(head, ":")
	if !scoped {
		namespace, kind = "", head
	}
	kind, group, grouped := strings.Cut(kind, ".")
	if name == "" || kind == "" || scoped && namespace == "" || grouped && group == "" ||
		strings.Contains(name, "/") || strings.Contains(kind+group, ":") || strings.ContainsFunc(head, unicode.IsSpace) {
		return p, fmt.Errorf("%q is not an object ID: write namespace:kind/name, such as shop:deployment/web", text)
	}
	p.namespace, p.kind, p.group, p.name = namespace, kind, group, name
	return p, nil
}

// ParsePatterns reads each of some patterns.
func ParsePatterns(texts []string) (patterns []Pattern, err error) {
	patterns = make([]Pattern, len(texts))
	for i, text := range texts {
		patterns[i], err = ParsePattern(text)
		if err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func (p Pattern) String() string { return p.text }

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePattern(string(text))
	return err
}

// shortKinds are kubectl's, for the kinds that people name most.
var shortKinds = map[string]string{
	"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet", "cj": "CronJob", "hr": "HelmRelease",
	"cm": "ConfigMap", "svc": "Service", "ns": "Namespace", "sa": "ServiceAccount", "pvc": "PersistentVolumeClaim",
	"crd": "CustomResourceDefinition", "po": "Pod", "rs": "ReplicaSet", "ing": "Ingress", "pv": "PersistentVolume",
	"hpa": "HorizontalPodAutoscaler", "pdb": "PodDisruptionBudget", "netpol": "NetworkPolicy", "ks": "Kustomization",
}

// NamesKind reports whether a word is a kind as kubectl takes it: in any case, singular, plural or short.
func NamesKind(word, kind string) bool {
	if strings.EqualFold(word, kind) || strings.EqualFold(shortKinds[strings.ToLower(word)], kind) {
		return true
	}
	// The last two make "policies" of Policy, and "ingresses" of Ingress.
	word, kind = strings.ToLower(word), strings.ToLower(kind)
	return word == kind+"s" || word == strings.TrimSuffix(kind, "y")+"ies" || word == kind+"es"
}

// Matches reports whether id fits all that the pattern gives.
func (p Pattern) Matches(id ID) bool {
	return p.name == id.Name && p.IsOf(id.GroupKind) && p.InNamespace(id.Namespace)
}

// IsNamed reports whether a word that a person has typed is a pattern for the ID, or its kind.
func (id ID) IsNamed(word string) bool {
	if !strings.Contains(word, "/") {
		word += "/" + id.Name
	}
	pattern, err := ParsePattern(word)
	return err == nil && pattern.Matches(id)
}

// IsOf reports whether a kind fits the pattern.
func (p Pattern) IsOf(gk GroupKind) bool {
	return NamesKind(p.kind, gk.Kind) && (p.group == "" || strings.EqualFold(p.group, cmp.Or(gk.Group, coreGroup)))
}

// InNamespace reports whether a namespace, or the lack of one, fits the pattern.
func (p Pattern) InNamespace(namespace string) bool {
	return p.namespace == "" || p.namespace == cmp.Or(namespace, ClusterScope)
}

// InAnyNamespace reports whether the pattern gives none.
func (p Pattern) InAnyNamespace() bool { return p.namespace == "" }

// Within gives the pattern with a namespace, as -n does. No namespace leaves it as it is.
func (p Pattern) Within(namespace string) (Pattern, error) {
	switch {
	case namespace == "" || namespace == p.namespace:
		return p, nil
	case p.namespace != "":
		return p, fmt.Errorf("%s is not in namespace %s: give the namespace only once", p, namespace)
	}
	return ParsePattern(namespace + ":" + p.text)
}

// ErrNoMatch is in the error of a pattern that fits no ID. Its text is a part of that sentence.
var ErrNoMatch = errors.New("is not among")

// Pick returns the one ID that matches. What describes the candidates, for the error.
func (p Pattern) Pick(ids []ID, what string) (ID, error) {
	var found []string
	var last ID
	for _, id := range ids {
		if p.Matches(id) {
			found, last = append(found, id.Qualified()), id
		}
	}
	switch len(found) {
	case 0:
		return ID{}, fmt.Errorf("%s %w %s", p, ErrNoMatch, what)
	case 1:
		return last, nil
	}
	return ID{}, fmt.Errorf("%s could mean %s: give one of those", p, strings.Join(found, " or "))
}

// IsRelease reports whether it is the HelmRelease of either Flux.
func (gk GroupKind) IsRelease() bool { return gk == HelmRelease || gk == HelmReleaseV2 }
