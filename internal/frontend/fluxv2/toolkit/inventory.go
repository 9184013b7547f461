package toolkit

import (
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// InventoryID is <namespace>_<name>_<group>_<Kind>. A colon, which only some names have, is written as "__".
func InventoryID(id object.ID) string {
	return id.Namespace + "_" + strings.ReplaceAll(id.Name, ":", "__") + "_" + id.Group + "_" + id.Kind
}

// ParseInventoryID reports false for an entry that names no object.
func ParseInventoryID(text string) (object.ID, bool) {
	parts := strings.Split(text, "_")
	last := len(parts) - 1
	if last < 3 {
		return object.ID{}, false
	}
	name := strings.ReplaceAll(strings.Join(parts[1:last-1], "_"), "__", ":")
	id := object.ID{GroupKind: object.GroupKind{Group: parts[last-1], Kind: parts[last]}, Namespace: parts[0], Name: name}
	return id, id.Kind != "" && name != "" && !strings.ContainsAny(text, "/%") && name != "." && name != ".."
}
