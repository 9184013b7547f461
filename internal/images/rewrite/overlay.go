package rewrite

import (
	"cmp"
	"fmt"
	"slices"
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
		if s.Container == "" || s.diverges {
			break
		}
		hasEntry := s.inImages(l, false)
		if !hasEntry {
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

// inImages adds a candidate for each images entry of the image: for those that set a version if versioned is set, and
// for the others if not. It reports whether the image has any entry at all.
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
			s.candidates[len(s.candidates)-1].entry = field("name")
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

// addImage adds the candidate of a new images entry.
func (s *search) addImage(l layer) {
	if l.isComponent() {
		return
	}
	from, to := image.Split(s.From), image.Split(s.To)
	if to.Name == from.Name {
		to.Name = ""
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
