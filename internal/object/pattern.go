package object

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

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

// ParsePatterns reads a list of patterns, and fails at the first that is invalid.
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

// shortKinds are the short names that kubectl takes, for the kinds that people name most.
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

// InAnyNamespace reports whether the pattern gives no namespace.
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

// ErrNoMatch is wrapped by the error of a pattern that fits no ID. Its text is the middle of that error's sentence.
var ErrNoMatch = errors.New("is not among")

// Pick returns the one ID that matches. The error calls the candidates what, such as "the workloads".
func (p Pattern) Pick(ids []ID, what string) (ID, error) {
	var found []string
	var last ID
	for _, id := range ids {
		if p.Matches(id) {
			found = append(found, id.Qualified())
			last = id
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

// MatchesName is like Matches, for an ID as Names spells it, which is all that reports and the history keep.
// A name that has no group matches any group.
func (p Pattern) MatchesName(name string) bool {
	spelt, err := ParsePattern(name)
	if err != nil {
		return false
	}
	kind := GroupKind{Group: cmp.Or(spelt.group, p.group), Kind: spelt.kind}
	return p.Matches(ID{GroupKind: kind, Namespace: spelt.namespace, Name: spelt.name})
}
