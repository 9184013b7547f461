package rewrite

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/object"
)

// patch is one document of a patch.
type patch struct {
	place
	root, target *yaml.Node
}

// patches lists those that a kustomization has inline, or in files of its own, in the order in which they are applied.
func (w *workspace) patches(l layer) (patches []patch) {
	kustomization, _ := w.open(l.File) // the layer was read from it
	root := kustomization.Docs[l.place.doc].Root()
	for _, field := range []string{"patchesStrategicMerge", "patches", "patchesJson6902"} {
		for i, item := range document.Items(root, field) {
			inline, target := at(nil, field, i), document.Lookup(item, "target")
			if document.Lookup(item, "patch") != nil {
				inline = append(inline, "patch")
			}
			text := document.Scalar(root, inline...)
			// The text of an inline patch resolves to no file.
			file, _, _ := git.Resolve(w.base, path.Join(l.Dir, cmp.Or(document.Scalar(item, "path"), text)))
			if slices.Contains(l.Own, file) {
				opened, err := w.open(file)
				if err != nil {
					continue // an encrypted patch, for one, cannot be edited
				}
				for n, doc := range opened.Docs {
					patches = append(patches, patch{place{file: file, doc: n}, doc.Root(), target})
				}
			} else if opened, err := edit.Open([]byte(text)); err == nil {
				for n, doc := range opened.Docs {
					patches = append(patches, patch{place{l.File, l.place.doc, inline, n}, doc.Root(), target})
				}
			}
		}
	}
	return patches
}

func (s *search) inPatches(l layer) {
	for _, p := range slices.Backward(s.files.patches(l)) {
		kind, name := document.Scalar(p.target, "kind"), document.Scalar(p.target, "name")
		aimed := p.target != nil && (kind == "" || kind == s.object.ID.Kind) &&
			(strings.Contains(s.object.ID.Name, name) || strings.ContainsAny(name, `.*|([\`))
		if !s.Add && (aimed || p.target == nil && s.mayBe(p.root, true)) {
			s.inTree(p.place, nil, p.root)
		}
	}
}

// addPatch sets the field in the layer's patch of the object, which it adds if there is none.
func (s *search) addPatch(l layer, namespace string) {
	if l.isComponent() {
		return
	}
	id := s.object.ID
	name := strings.TrimSuffix(strings.TrimPrefix(id.Name, document.Scalar(l.root, "namePrefix")),
		document.Scalar(l.root, "nameSuffix"))
	isIt := func(p patch) bool {
		if p.target != nil {
			return document.Scalar(p.root, "kind") == id.Kind && document.Scalar(p.target, "name") == name &&
				document.Scalar(p.target, "namespace") == namespace
		}
		return document.Scalar(p.root, "kind") == id.Kind && document.Scalar(p.root, "metadata", "name") == name &&
			namespace == ""
	}
	find := func(w *workspace) (place, bool) {
		patches := w.patches(l)
		for _, p := range slices.Backward(patches) {
			if isIt(p) {
				return p.place, true
			}
		}
		return l.place, false
	}
	where, _ := find(s.files)
	s.candidates = append(s.candidates, candidate{file: where.file, edit: func(w *workspace) error {
		if _, found := find(w); !found {
			entry := emptyPatch(s.object, name, namespace)
			err := w.change(l.place, func(d *edit.Doc) error { return d.Append(object.Path{"patches"}, entry) })
			if err != nil {
				return err
			}
		}
		p, _ := find(w)
		return w.change(p, s.setInPatch)
	}})
}

// emptyPatch is an entry of a kustomization's patches that only names its object.
func emptyPatch(o *object.Object, name, namespace string) *yaml.Node {
	typeMeta := edit.Map("apiVersion", o.ID.APIVersion(o.Version), "kind", o.ID.Kind)
	metadata := edit.Nest(object.Path{"metadata"}, edit.Map("name", name))
	target := edit.Nest(object.Path{"target"}, edit.Map("kind", o.ID.Kind, "name", name, "namespace", namespace))
	return edit.Join(target, edit.Map("patch", edit.Block(edit.Join(typeMeta, metadata))))
}

func (s *search) setInPatch(d *edit.Doc) error {
	if s.Container == "" {
		// A policy is removed by making it empty: Kustomize turns a null annotation into "null" if the patch has a target.
		return d.Set(s.Path, edit.Text(s.To))
	}
	// Kustomize moves the containers that a patch names to the front, so it must name those before this one too.
	list := s.Path[:len(s.Path)-2]
	named := func(name string) int {
		return slices.IndexFunc(document.Items(d.Root(), list...), func(container *yaml.Node) bool {
			return document.Scalar(container, "name") == name
		})
	}
	for _, container := range s.object.Fields("").Maps(list...) {
		name := container.Text("name")
		if named(name) < 0 {
			if err := d.Append(list, edit.Map("name", name)); err != nil {
				return err
			}
		}
		if name == s.Container {
			return d.Set(slices.Concat(list, object.Path{strconv.Itoa(named(name)), "image"}), edit.Text(s.To))
		}
	}
	return errNoEffect
}
