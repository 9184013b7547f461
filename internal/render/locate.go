package render

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// Locate finds the line of a field of one of the render's objects: in its manifest, or else in a patch of its kind.
// If no file has the field, it gives the nearest line of the manifest.
func (res *Result) Locate(snap git.Snapshot, o *object.Object, field object.Path) object.Origin {
	names := []string{o.Unit}
	if u := res.units[o.Unit]; u != nil && u.reads != nil {
		names = slices.AppendSeq(names, maps.Keys(u.reads.paths))
	}
	slices.Sort(names)
	nearest, patched, inManifest := o.Origin, object.Origin{}, false
	for _, name := range names {
		data, _, _ := git.ReadResolved(snap, name) // What is not a file has no lines.
		if !bytes.Contains(data, []byte(o.ID.Kind)) {
			continue
		}
		for doc, bad := range document.All(data) {
			if bad != nil || document.Scalar(doc.Root, "kind") != o.ID.Kind {
				continue
			}
			node, whole := deepest(doc.Root, field)
			found := object.Origin{File: snap.Label(name), Line: doc.Line(node)}
			isManifest := found.File == o.Origin.File && doc.Line(doc.Root) == o.Origin.Line
			target := document.Scalar(doc.Root, "metadata", "name")
			switch {
			case isManifest:
				nearest, inManifest = found, whole
			case whole && found.File != o.Origin.File && strings.Contains(o.ID.Name, target):
				patched = found
			}
		}
	}
	if patched.File != "" && !inManifest {
		return patched
	}
	return nearest
}

// deepest follows a path as far as it leads, and gives the last key or item on the way.
func deepest(root *yaml.Node, field object.Path) (last *yaml.Node, whole bool) {
	last = root
	for parent, i := root, 0; i < len(field); i++ {
		child := document.Lookup(parent, field[i])
		if child == nil {
			return last, false
		}
		last = child
		if at := slices.Index(parent.Content, child); at > 0 && parent.Kind == yaml.MappingNode {
			last = parent.Content[at-1]
		}
		parent = child
	}
	return last, true
}
