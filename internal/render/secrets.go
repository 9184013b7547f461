package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// noteSecrets gathers what may be a Secret's value in a manifest, a patch or a kustomization.
func (in *inputs) noteSecrets(node *yaml.Node) {
	add := func(value string) {
		plain, _ := base64.StdEncoding.DecodeString(value) // if it is not base64, the value itself is enough
		in.secrets = append(in.secrets, value, string(plain))
	}
	for _, generator := range document.Items(node, "secretGenerator") {
		for _, literal := range document.Items(generator, "literals") {
			_, value, _ := strings.Cut(document.Scalar(literal), "=")
			in.secrets = append(in.secrets, document.Scalar(literal), value, strings.Trim(value, `"'`))
		}
	}
	if path := document.Scalar(node, "path"); document.Scalar(node, "op") != "" && (strings.HasPrefix(path, "/data") || strings.HasPrefix(path, "/stringData")) {
		eachValue(document.Lookup(node, "value"), add)
	}
	eachValue(document.Lookup(node, "stringData"), add)
	if kind := document.Scalar(node, "kind"); kind == "" || kind == object.Secret.Kind {
		eachValue(document.Lookup(node, "data"), add)
	}
	nested := slices.Concat(document.Items(node), document.Items(node, "items"), document.Items(node, "patches"), document.Items(node, "patchesJson6902"), document.Items(node, "patchesStrategicMerge"))
	if patch := document.Lookup(node, "patch"); patch != nil {
		nested = append(nested, patch)
	}
	for _, inner := range nested {
		if !strings.Contains(document.Scalar(inner), ":") {
			in.noteSecrets(inner)
			continue
		}
		in.secrets = append(in.secrets, SecretsIn([]byte(inner.Value))...)
	}
}

// SecretsIn gives what may be the values of Secrets in a manifest, a patch or a kustomization.
func SecretsIn(data []byte) redact.Secrets {
	in := newInputs()
	for doc, bad := range document.All(data) {
		if bad != nil || doc.CheckLimits() != nil {
			return redact.Secrets{string(data)} // any of it may be one
		}
		in.noteSecrets(doc.Root)
	}
	return in.secrets
}

// eachValue visits the scalars under a node, less the keys.
func eachValue(node *yaml.Node, visit func(string)) {
	if node = document.Follow(node); node == nil {
		return
	}
	if node.Kind == yaml.ScalarNode {
		visit(node.Value)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			eachValue(child, visit)
		}
	}
}

// copying matches the fields of a kustomization that can take a value from one object to another.
var copying = regexp.MustCompile(`\b(replacements|vars|transformers)["']?\s*:`)

func (f *buildFS) reveal(name string, data []byte) ([]byte, error) {
	plain, secrets, err := f.decrypt(name, data)
	f.inputs.secrets = append(f.inputs.secrets, secrets...)
	switch f.inputs.roles[name] {
	case "resources", "bases", "secretGenerator":
		f.decrypted[f.label(name)] = secrets
	default:
		if len(secrets) > 0 { // the whole file may become one value
			f.decrypted[""] = append(append(f.decrypted[""], secrets...), string(plain))
		}
	}
	return plain, err
}

// secretsIn gives the decrypted values that an object from a file may hold. If no such file was read, that is all of them.
func (f *buildFS) secretsIn(file string) redact.Secrets {
	own, read := f.decrypted[file]
	if !f.copies && (read || slices.Contains(kustomizationFiles, path.Base(file))) {
		return slices.Concat(f.decrypted[""], own)
	}
	return slices.Concat(slices.Collect(maps.Values(f.decrypted))...)
}

// decryptedPaths finds the fields that hold what was encrypted. It goes by value, since Kustomize moves values about.
func decryptedPaths(fields object.Fields, secrets redact.Secrets) (paths []object.Path) {
	// A shorter one is found only as a whole value, or "1" would hide every field.
	const distinctive = 8
	if len(secrets) == 0 {
		return nil
	}
	fields.EditLeaves(func(path object.Path, value any) any {
		text := fmt.Sprint(value)
		if !isIdentity(path) && slices.ContainsFunc(secrets, func(secret string) bool {
			return text == secret || len(secret) >= distinctive && strings.Contains(text, secret)
		}) || path[0] == "binaryData" {
			paths = append(paths, slices.Clone(path))
		}
		return value
	})
	return paths
}
