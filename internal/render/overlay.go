package render

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Overlay has one directory built as a Kustomization of Flux v2 builds it. The steps are, in order: the directory's
// kustomization, or a generated one, with the first fields below; then for each object, decryption, substitution, and
// the rest.
type Overlay struct {
	// Namespace, the prefix, the suffix and BuildMetadata take the place of the kustomization's own.
	Namespace, NamePrefix, NameSuffix string
	BuildMetadata                     []string
	// Patches and Components come after its own, and Images are merged with its own by name.
	Patches                 []types.Patch
	Components              []string
	IgnoreMissingComponents bool
	Images                  []types.Image
	NoRemoteBases           bool

	// Decrypt is nil if nothing is decrypted. Keys changes whenever its answers may.
	Decrypt func(ctx context.Context, name string, data []byte) ([]byte, redact.Secrets, error) `json:"-"`
	Keys    string

	// Substitute has the input's variables put into each object. Unless BlankIfUnset, one that is unset is an error.
	Substitute, BlankIfUnset bool

	Labels, Annotations map[string]string
	// Recreate is as if each object had the annotation.
	Recreate bool
	// Hooks has hooks and waves obeyed, which Flux applies like any other object.
	Hooks  bool
	Ignore []IgnoreRule
	// Stopped are the Deployments that get no replicas.
	Stopped []object.ID
}

// IgnoreRule leaves fields of the objects that it selects to others. With no target, it selects all.
type IgnoreRule struct {
	Paths  []object.Path
	Target *types.Selector
}

// digest is empty for nil.
func (o *Overlay) digest() string {
	if o == nil {
		return ""
	}
	data, _ := json.Marshal(o) // It has only text, and lists and maps of text.
	return object.Digest(data)
}

// finish does to a built object all that comes after substitution.
func (o *Overlay) finish(fields object.Fields, origin object.Origin) (*object.Object, error) {
	for key, value := range o.Labels {
		fields.Set(value, "metadata", "labels", key)
	}
	for key, value := range o.Annotations {
		fields.Set(value, "metadata", "annotations", key)
	}
	group, _ := object.SplitAPIVersion(fields.Text("apiVersion"))
	id := object.ID{
		GroupKind: object.GroupKind{Group: group, Kind: fields.Text("kind")},
		Namespace: fields.Text("metadata", "namespace"), Name: fields.Text("metadata", "name"),
	}
	if slices.Contains(o.Stopped, id) {
		fields.Set(int64(0), "spec", "replicas")
	}
	var ignored []object.Path
	for _, rule := range o.Ignore {
		if rule.Selects(id, fields) {
			ignored = append(ignored, rule.Paths...)
		}
	}
	dialect := object.FluxV2
	if o.Hooks {
		dialect = object.FluxV2WithHooks
	}
	built, err := dialect.New(fields, origin)
	if err != nil {
		return nil, err
	}
	built.Recreate = built.Recreate || o.Recreate
	built.IgnoreFields = append(built.IgnoreFields, ignored...)
	return built, nil
}

// Check reports a target that cannot be read.
func (r IgnoreRule) Check() error {
	if r.Target == nil {
		return nil
	}
	if _, err := types.NewSelectorRegex(r.Target); err != nil {
		return err
	}
	if _, err := labels.Parse(r.Target.LabelSelector); err != nil {
		return err
	}
	_, err := labels.Parse(r.Target.AnnotationSelector)
	return err
}

// Selects reports whether a rule that has been checked is for an object.
func (r IgnoreRule) Selects(id object.ID, fields object.Fields) bool {
	if r.Target == nil {
		return true
	}
	_, version := object.SplitAPIVersion(fields.Text("apiVersion"))
	for _, part := range []struct{ pattern, value string }{
		{r.Target.Kind, id.Kind}, {r.Target.Group, id.Group}, {r.Target.Version, version},
		{r.Target.Namespace, id.Namespace}, {r.Target.Name, id.Name},
	} {
		if !matchesWhole(part.pattern, part.value) {
			return false
		}
	}
	return matchesMap(r.Target.LabelSelector, fields.Map("metadata", "labels")) &&
		matchesMap(r.Target.AnnotationSelector, fields.Map("metadata", "annotations"))
}

// matchesWhole is true with no pattern.
func matchesWhole(pattern, value string) bool {
	if regexp.QuoteMeta(pattern) == pattern {
		return pattern == "" || pattern == value
	}
	matches, _ := regexp.MatchString("^(?:"+pattern+")$", value)
	return matches
}

func matchesMap(selector string, values object.Fields) bool {
	set := labels.Set{}
	for key := range values {
		set[key] = values.Text(key)
	}
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(set)
}
