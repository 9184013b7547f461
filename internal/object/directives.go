package object

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// The label that weir sets, and the annotations that it obeys.
const (
	OwnerLabel = "weir.dev/owner"

	AdoptAnnotation        = "weir.dev/adopt"
	IgnoreAnnotation       = "weir.dev/ignore"
	IgnoreFieldsAnnotation = "weir.dev/ignore-fields"
	PruneAnnotation        = "weir.dev/prune"
	RecreateAnnotation     = "weir.dev/recreate"
	SubstituteAnnotation   = "weir.dev/substitute"
	// ClusterAnnotation is for a Kustomization whose kubeconfig has been pointed at another server.
	ClusterAnnotation = "weir.dev/cluster"
	// These are for a Kustomization too, and say how its commits are delivered.
	HooksAnnotation           = "weir.dev/hooks"
	ApprovalAnnotation        = "weir.dev/approval"
	AllowWindowAnnotation     = "weir.dev/allow-window"
	DenyWindowAnnotation      = "weir.dev/deny-window"
	PromoteTagAnnotation      = "weir.dev/promote-tag"
	PromoteTagAfterAnnotation = "weir.dev/promote-tag-after"
	// These two are for a HelmRelease.
	UninstallAnnotation   = "weir.dev/uninstall"
	UpgradeCRDsAnnotation = "weir.dev/upgrade-crds"

	DependsOnAnnotation = "config.kubernetes.io/depends-on"
)

// Directives are what a manifest's annotations ask of weir.
type Directives struct {
	Adopt, Ignore, Recreate, NoPrune bool
	// CreateOnly leaves an object that exists as it is.
	CreateOnly bool
	// Merge keeps the fields that kubectl has set.
	Merge bool
	// Hook is nil for an ordinary object. Phase is set for an ordinary object that a hook annotation moves to a phase.
	Hook  *Hook
	Phase Phase
	Wave  int32

	IgnoreFields []Path
	// DependsOn has the IDs as they are written. One with no namespace may mean the object's own.
	DependsOn []ID
}

// DirectivesOf reads the directives of a manifest that is not from a file, and ignores any that is malformed.
func DirectivesOf(fields Fields) Directives {
	group, _ := SplitAPIVersion(fields.Text("apiVersion"))
	o := Object{ID: ID{GroupKind: GroupKind{group, fields.Text("kind")}}}
	o.readDirectives(fields, Own)
	return o.Directives
}

// Dialect says which other tools' labels and annotations are obeyed in a manifest, besides weir's own.
type Dialect int

const (
	// Own obeys the marks of all the tools that weir knows.
	Own Dialect = iota
	// FluxV2 obeys Flux's marks. Of other tools' marks it obeys only those against pruning, since Flux applies the
	// objects that the rest would skip or delay.
	FluxV2
	// FluxV2WithHooks obeys hooks and waves too.
	FluxV2WithHooks
)

func (o *Object) readDirectives(fields Fields, dialect Dialect) {
	labels, annotations := stringMap(fields.Map("metadata", "labels")), stringMap(fields.Map("metadata", "annotations"))
	// A prune annotation that is an unquoted false is malformed, but was surely not meant to allow pruning.
	o.NoPrune = forbidsPruning(labels, annotations) || fields.Get("metadata", "annotations", PruneAnnotation) == false
	if dialect != Own {
		others := func(key, _ string) bool {
			orders := dialect == FluxV2WithHooks && slices.Contains(orderAnnotations, key)
			return !strings.HasPrefix(key, fluxPrefix) && !strings.HasPrefix(key, "weir.dev/") && !orders
		}
		maps.DeleteFunc(labels, others)
		maps.DeleteFunc(annotations, others)
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		o.readAnnotation(key, annotations[key])
	}
	o.Adopt = annotations[AdoptAnnotation] == "true"
	o.Ignore = annotations[IgnoreAnnotation] == "true" || marked(labels, annotations, untouched)
	o.CreateOnly = marked(labels, annotations, neverUpdated)
	o.Merge = marked(labels, annotations, othersFieldsKept)
	forced := lists(labels[fluxPrefix+"force"], "enabled") || lists(annotations[fluxPrefix+"force"], "enabled")
	o.Recreate = annotations[RecreateAnnotation] == "true" || dialect != Own && forced
	o.readOrder(annotations, fields.Text("metadata", "generateName") == GeneratedMark)
	restarts := cmp.Or(fields.Text("spec", "restartPolicy"), "Always") == "Always"
	if o.Hook != nil && len(o.Hook.Phases) > 0 && o.ID.GroupKind == Pod && restarts {
		o.note(Error, "is a hook that can never end, since its containers are always restarted", "Set restartPolicy: Never.")
	}
	o.ignoreEmptyCABundles(fields)
}

// ignoreEmptyCABundles ignores each caBundle that holds only a placeholder, since a CA injector will fill it.
func (o *Object) ignoreEmptyCABundles(fields Fields) {
	if !slices.Contains([]string{CRD.Group, "admissionregistration.k8s.io", "apiregistration.k8s.io"}, o.ID.Group) {
		return
	}
	const newline = "Cg==" // This is "\n" in base64, a common placeholder.
	fields.EditLeaves(func(path Path, value any) any {
		if path[len(path)-1] == "caBundle" && (value == nil || value == "" || value == newline) &&
			!slices.Contains(path, "schema") {
			o.IgnoreFields = append(o.IgnoreFields, slices.Clone(path))
		}
		return value
	})
}

func stringMap(fields Fields) map[string]string {
	m := make(map[string]string, len(fields))
	for key, value := range fields {
		if text, ok := value.(string); ok {
			m[key] = text
		}
	}
	return m
}

func (o *Object) readAnnotation(key, value string) {
	switch key {
	case AdoptAnnotation, IgnoreAnnotation, PruneAnnotation, RecreateAnnotation, SubstituteAnnotation, UpgradeCRDsAnnotation:
		if value != "true" && value != "false" {
			o.note(Error, fmt.Sprintf(`%s must be "true" or "false", not %q`, key, value), "")
		}
	case IgnoreFieldsAnnotation:
		o.IgnoreFields = parseList(o, key, value, ParseIgnoredField)
	case DependsOnAnnotation:
		o.DependsOn = parseList(o, key, value, parseDependency)
	default:
		if Misspelt(key) {
			o.note(Warning, key+" is not an annotation that weir knows", "Check its spelling.")
		}
	}
}

// Misspelt reports whether an annotation's key has weir's prefix, but is not one that weir knows.
func Misspelt(key string) bool {
	switch key {
	case AdoptAnnotation, IgnoreAnnotation, IgnoreFieldsAnnotation, PruneAnnotation, RecreateAnnotation, SubstituteAnnotation,
		UpgradeCRDsAnnotation, UninstallAnnotation, ClusterAnnotation, HooksAnnotation, ApprovalAnnotation,
		AllowWindowAnnotation, DenyWindowAnnotation, PromoteTagAnnotation, PromoteTagAfterAnnotation:
		return false
	}
	return strings.HasPrefix(key, "weir.dev/") && !imagePolicy.MatchString(key)
}

// parseList reads the items of an annotation, separated by commas or white space.
func parseList[T any](o *Object, key, value string, parse func(string) (T, error)) []T {
	var items []T
	for _, text := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if item, err := parse(text); err != nil {
			o.note(Error, key+": "+err.Error(), "")
		} else {
			items = append(items, item)
		}
	}
	return items
}

// ParseIgnoredField reads the JSON pointer of a field that is to be left to others.
func ParseIgnoredField(pointer string) (Path, error) {
	switch pointer {
	case "/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace":
		return nil, fmt.Errorf("%s is part of the object's identity, and cannot be left to others", pointer)
	}
	return ParsePointer(pointer)
}

// parseDependency reads "group/namespaces/namespace/Kind/name" or "group/Kind/name",
// the format that kpt and cli-utils gave the depends-on annotation.
func parseDependency(text string) (ID, error) {
	var id ID
	switch parts := strings.Split(text, "/"); {
	case len(parts) == 3:
		id = ID{GroupKind{parts[0], parts[1]}, "", parts[2]}
	case len(parts) == 5 && parts[1] == "namespaces" && parts[2] != "":
		id = ID{GroupKind{parts[0], parts[3]}, parts[2], parts[4]}
	}
	if id.Name == "" || id.Kind == "" || !unicode.IsUpper(rune(id.Kind[0])) {
		const forms = "group/Kind/NAME or group/namespaces/NAMESPACE/Kind/NAME"
		return ID{}, fmt.Errorf("%q is not %s, such as apps/Deployment/db or apps/namespaces/shop/Deployment/db", text, forms)
	}
	return id, nil
}
