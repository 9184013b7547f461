package rewrite

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// layer is a kustomization that may be edited.
type layer struct {
	render.Layer
	place place
	root  *yaml.Node
}

// inOverlay looks first where the value may be now, in the order in which Kustomize lets
// them overrule each other. Then it looks for where to overrule it, as near to the manifest as it may.
func (s *search) inOverlay(u *unit) {
	if users := u.rewriter.includes.Users(u.name); len(users) > 0 {
		s.obstacle = sharedBase(u.name, users)
		return
	}
	manifest, _, _ := git.Resolve(u.rewriter.draft, s.object.Origin.File) // one in a remote base has no path
	layers := s.layers(u, manifest)
	for _, l := range layers {
		s.inImages(l, true)
		s.inPatches(l)
	}
	if slices.ContainsFunc(u.layers, func(l render.Layer) bool { return slices.Contains(l.Own, manifest) }) {
		s.inManifests(manifest, true)
	}
	for _, l := range slices.Backward(layers) {
		if s.Container != "" && !s.diverges && !s.inImages(l, false) {
			s.addImage(l)
		}
	}
	for _, l := range slices.Backward(layers) {
		s.addPatch(l, "")
		if s.object.ID.Namespace != "" {
			s.addPatch(l, s.object.ID.Namespace)
		}
	}
}

func sharedBase(name string, users []string) error {
	return &object.HintedError{
		Err:  fmt.Errorf("%s is a base of %s, which an edit would change too", name, strings.Join(users, " and ")),
		Hint: "Deploy it through an overlay of its own.",
	}
}

// layers leaves out those that cannot touch the manifest. A component touches what its user has.
func (s *search) layers(u *unit, manifest string) (layers []layer) {
	for _, own := range u.layers {
		docs := s.docs(own.File)
		i := slices.IndexFunc(docs, func(d *edit.Doc) bool { return d.Root() != nil })
		if i < 0 {
			continue
		}
		l := layer{own, place{file: own.File, doc: i}, docs[i].Root()}
		if own.Dir == u.name || manifest == "" || l.isComponent() ||
			slices.Contains(u.rewriter.includes.Reach(own.Dir), manifest) {
			layers = append(layers, l)
		}
	}
	return layers
}

func (l layer) isComponent() bool { return document.Scalar(l.root, "kind") == "Component" }

// inImages adds the entries for the image that set a version, or else those that do not.
// It reports whether there is any entry.
func (s *search) inImages(l layer, versioned bool) (found bool) {
	from, to := image.Split(s.From), image.Split(s.To)
	for i, entry := range slices.Backward(document.Items(l.root, "images")) {
		field := func(key string) string { return document.Scalar(entry, key) }
		if s.Add || s.Remove || cmp.Or(field("newName"), field("name")) != from.Name {
			continue
		}
		found = true
		if versioned != (field("newTag")+field("digest") != "") {
			continue
		}
		values := [][2]string{{"newTag", to.Tag}, {"digest", to.Digest}}
		if strings.Contains(field("newTag"), "@") && to.Tag != "" {
			values = [][2]string{{"newTag", to.Version()}}
		}
		if to.Name != from.Name {
			values = append(values, [2]string{"newName", to.Name})
		}
		s.add(l.place, func(d *edit.Doc) error { return setAll(d, at(nil, "images", i), values) })
		if versioned {
			s.ways[len(s.ways)-1].entry = field("name")
		}
	}
	return found
}

// setAll removes the keys whose values are empty.
func setAll(d *edit.Doc, mapping object.Path, values [][2]string) (err error) {
	for _, pair := range values {
		if key := slices.Concat(mapping, object.Path{pair[0]}); pair[1] == "" {
			err = cmp.Or(err, d.Remove(key))
		} else {
			err = cmp.Or(err, d.Set(key, edit.Text(pair[1])))
		}
	}
	return err
}

func (s *search) addImage(l layer) {
	from, to := image.Split(s.From), image.Split(s.To)
	if to.Name == from.Name {
		to.Name = ""
	}
	if l.isComponent() {
		return
	}
	s.add(l.place, func(d *edit.Doc) error {
		if slices.ContainsFunc(document.Items(d.Root(), "images"), func(entry *yaml.Node) bool {
			return document.Scalar(entry, "name") == from.Name
		}) {
			return nil // another step has added it
		}
		return d.Append(object.Path{"images"},
			edit.Map("name", from.Name, "newName", to.Name, "newTag", to.Tag, "digest", to.Digest))
	})
}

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
			// An inline one is no path.
			file, _, _ := git.Resolve(w.base, path.Join(l.Dir, cmp.Or(document.Scalar(item, "path"), text)))
			if slices.Contains(l.Own, file) {
				opened, err := w.open(file)
				for n := 0; err == nil && n < len(opened.Docs); n++ {
					patches = append(patches, patch{place{file: file, doc: n}, opened.Docs[n].Root(), target})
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
	s.ways = append(s.ways, way{file: where.file, edit: func(w *workspace) error {
		if _, found := find(w); !found {
			header := edit.Join(edit.Map("apiVersion", id.APIVersion(s.object.Version), "kind", id.Kind),
				edit.Nest(object.Path{"metadata"}, edit.Map("name", name)))
			entry := edit.Join(edit.Nest(object.Path{"target"},
				edit.Map("kind", id.Kind, "name", name, "namespace", namespace)), edit.Map("patch", edit.Block(header)))
			err := w.change(l.place, func(d *edit.Doc) error { return d.Append(object.Path{"patches"}, entry) })
			if err != nil {
				return err
			}
		}
		p, _ := find(w)
		return w.change(p, s.setInPatch)
	}})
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
