package helm

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
)

// ValuesObject is a ConfigMap or a Secret.
type ValuesObject struct {
	Data map[string][]byte
	// Hidden is set for a ConfigMap that was encrypted in git, or filled from secret variables.
	Hidden bool
}

// FluxValues composes the values of a Flux v2 HelmRelease. Find returns nil for an object that surely does not exist.
// The secrets are the values that came from Secrets, and are returned even with an error.
func FluxValues(hr spec.FluxV2, find func(object.ID) (*ValuesObject, error)) (sdk.Values, redact.Secrets, error) {
	var c composition
	err := c.mergeAll(hr.ValuesFrom(), hr.GetValues(), func(source spec.ValuesSource) (valuesFile, error) {
		if source.Invalid != nil {
			return valuesFile{}, source.Invalid
		}
		id := object.ID{GroupKind: object.ConfigMap, Namespace: hr.Namespace, Name: source.Name}
		if source.Kind == spec.FromSecret {
			id.GroupKind = object.Secret
		}
		found, err := find(id)
		if err != nil {
			return valuesFile{}, err
		}
		if found == nil {
			return valuesFile{}, missingError{secretFreeError{fmt.Errorf("%s does not exist", id)}}
		}
		file, err := fileAt(id, found.Data, source.Key)
		file.secret = file.secret || found.Hidden
		file.firstOnly = true
		return file, err
	})
	return c.values, c.secrets, err
}

// FluxDigest returns the digest that Flux v2 records for some values.
func FluxDigest(values sdk.Values) string {
	var text []byte
	if len(values) > 0 {
		ordered := yaml.JSONObjectToYAMLObject(values)
		sortKeys(ordered)
		text, _ = goyaml.Marshal(ordered) // They were read from YAML.
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// sortKeys puts the keys of all mappings in byte order, which is not the encoder's own.
func sortKeys(value any) {
	switch value := value.(type) {
	case goyaml.MapSlice:
		slices.SortFunc(value, func(a, b goyaml.MapItem) int {
			return strings.Compare(fmt.Sprint(a.Key), fmt.Sprint(b.Key))
		})
		for _, item := range value {
			sortKeys(item.Value)
		}
	case []any:
		for _, item := range value {
			sortKeys(item)
		}
	}
}

// SecretsOf returns the values of a manifest that were encrypted in git, or filled from secret variables. The manifest
// may be nil.
func SecretsOf(manifest *object.Object) redact.Secrets {
	if manifest == nil || len(manifest.SecretPaths) == 0 {
		return nil
	}
	fields, _ := object.Decode(manifest.JSON) // It has been encoded by weir.
	return show.ValuesAt(fields, manifest.SecretPaths)
}
