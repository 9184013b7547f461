package render

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// copyingFields matches the fields of a kustomization that can take a value from one object to another.
var copyingFields = regexp.MustCompile(`\b(replacements|vars|transformers)["']?\s*:`)

// reveal decrypts a file if need be, and notes its secrets.
func (f *buildFS) reveal(name string, data []byte, wasHidden bool) (plain []byte, err error) {
	var secrets redact.Secrets
	plain = data
	if f.decrypt != nil {
		plain, secrets, err = f.decrypt(name, data)
	}
	if wasHidden {
		secrets = append(secrets, revealedValues(plain)...)
	}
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
		inText := func(secret string) bool {
			return text == secret || len(secret) >= distinctive && strings.Contains(text, secret)
		}
		if path[0] == "binaryData" || !isIdentity(path) && slices.ContainsFunc(secrets, inText) {
			paths = append(paths, slices.Clone(path))
		}
		return value
	})
	return paths
}
