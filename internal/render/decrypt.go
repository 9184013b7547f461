package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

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
