package workload

import (
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/object"
)

// layout is the fields that an image is written in. A pod has only the name, which holds all of it.
type layout struct {
	registry, name, tag, digest field
	inPod                       bool
}

// field is one part of an image in a manifest. Its path is nil if the layout lacks that part.
type field struct {
	path  object.Path
	value string
	// absent marks one that is to be added if it is needed, and number one that is not quoted.
	absent, number bool
}

func (l layout) image() string {
	ref := image.Split(l.name.value)
	if l.registry.value != "" {
		ref.Name = l.registry.value + "/" + ref.Name
	}
	if l.tag.value != "" {
		ref.Tag, ref.Digest, _ = strings.Cut(l.tag.value, "@")
	}
	if l.digest.value != "" {
		ref.Digest = l.digest.value
	}
	return ref.String()
}

// Edit is a new value for one field of a rendered object.
type Edit struct {
	Path     object.Path
	From, To string
	// Remove takes the field out, or where it cannot, makes it empty.
	// Add puts in one that is not there.
	Remove, Add bool
	// Container is set if the field is the image of a pod's container, which has this name in the manifest.
	Container string
}

// NeedsTag reports whether the layout has no place for a digest alone.
func (c *Container) NeedsTag() bool { return c.layout.tag.path != nil && c.layout.digest.value == "" }

// Edits give the container another image, in the layout that it has.
func (c *Container) Edits(to image.Ref) []Edit {
	var edits []Edit
	l := c.layout
	set := func(f field, value string) {
		if f.value != value {
			edits = append(edits, Edit{Path: f.path, From: f.value, To: value, Add: f.absent})
		}
	}
	if l.digest.value != "" {
		set(l.digest, to.Digest)
		to.Digest = ""
	}
	if l.tag.path != nil && (l.tag.value != "" || image.Split(l.name.value).Suffix() == "") {
		set(l.tag, to.Version())
		to.Tag, to.Digest = "", ""
	}
	if registry := l.registry.value; registry != "" {
		if !strings.HasPrefix(to.Name, registry+"/") {
			registry, to.Name = to.Host(), to.Repository()
		}
		set(l.registry, registry)
		to.Name = strings.TrimPrefix(to.Name, registry+"/")
	}
	set(l.name, to.String())
	if l.inPod && len(edits) > 0 {
		edits[0].Container = c.Name
	}
	return slices.Clip(edits)
}
