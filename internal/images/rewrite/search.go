package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

// search finds the candidates for one edit.
type search struct {
	workload.Edit
	files  *workspace
	object *object.Object
	// diverges is set if another step gives the same image another version, so that no new images entry can serve.
	diverges   bool
	candidates []candidate
	// obstacle is why a place that may hold the value cannot be edited.
	obstacle error
}

// candidates returns the candidates for an edit, the likeliest first, and the reason to give if none works.
func (u *unit) candidates(s *search) ([]candidate, error) {
	switch part := u.partWith(s.object); {
	case part.kustomize:
		s.inOverlay(part)
	case !u.rewriter.NoKustomize && len(u.rewriter.includes.Deployers(part.name)) > 0:
		s.obstacle = sharedBase(part.name, u.rewriter.includes.Deployers(part.name))
	default:
		s.inManifests(part.name, u.kustomize)
	}
	if len(s.candidates) == 0 && s.obstacle == nil {
		s.obstacle = fmt.Errorf("cannot find where %s is written", s.Path)
	}
	return s.candidates, s.obstacle
}

// partWith is the unit itself, unless that is a directory with no kustomization. Then it is the file or the
// kustomization in it that an object comes from.
func (u *unit) partWith(o *object.Object) *unit {
	if !u.kustomize {
		return u
	}
	name := u.rewriter.includes.EnclosingKustomization(u.name, o.Origin.File)
	if name == "" {
		return u
	}
	layers := u.rewriter.includes.Layers(name)
	return &unit{rewriter: u.rewriter, name: name, kustomize: name != o.Origin.File, layers: layers}
}

func (s *search) add(p place, work func(*edit.Doc) error) {
	s.candidates = append(s.candidates, candidate{file: p.file, edit: func(w *workspace) error {
		if s.Remove && p.inline != nil {
			w.emptied = append(w.emptied, p)
		}
		return w.change(p, work)
	}})
}

func (s *search) docs(file string) []*edit.Doc {
	opened, err := s.files.open(file)
	if err != nil {
		s.obstacle = cmp.Or(s.obstacle, fmt.Errorf("%s %w", file, err))
		return nil
	}
	return opened.Docs
}

func at(path object.Path, key string, index int) object.Path {
	return slices.Concat(path, object.Path{key, strconv.Itoa(index)})
}

// inManifests looks at each manifest of a file that the object may have begun as, the one with the longest name first.
func (s *search) inManifests(file string, kustomized bool) {
	type manifest struct {
		place
		path object.Path
		node *yaml.Node
	}
	var found []manifest
	var visit func(m manifest)
	visit = func(m manifest) {
		if s.mayBe(m.node, kustomized) {
			found = append(found, m)
		}
		for i, item := range document.Items(m.node, "items") {
			visit(manifest{m.place, at(m.path, "items", i), item})
		}
	}
	for i, doc := range s.docs(file) {
		visit(manifest{place: place{file: file, doc: i}, node: doc.Root()})
	}
	slices.SortStableFunc(found, func(a, b manifest) int {
		return len(document.Scalar(b.node, "metadata", "name")) - len(document.Scalar(a.node, "metadata", "name"))
	})
	for _, m := range found {
		switch {
		case s.Add:
			s.add(m.place, func(d *edit.Doc) error { return d.Set(slices.Concat(m.path, s.Path), edit.Text(s.To)) })
		case kustomized && s.Container != "": // a patch may have moved it in the list
			s.inTree(m.place, m.path, m.node)
		default:
			s.inField(m.place, slices.Concat(m.path, s.Path), document.Lookup(m.node, s.Path...))
		}
	}
}

// mayBe reports whether a manifest or a patch may be about the object. Kustomize adds to names, and sets namespaces.
func (s *search) mayBe(node *yaml.Node, kustomized bool) bool {
	kind := document.Scalar(node, "kind")
	name := document.Scalar(node, "metadata", "name")
	namespace := document.Scalar(node, "metadata", "namespace")
	id := s.object.ID
	if hook := s.object.Hook; name == "" && hook != nil && hook.Generated {
		name = strings.TrimRight(document.Scalar(node, "metadata", "generateName"), "-.")
		kustomized = true // The ID of such a hook adds to its name, as Kustomize would.
	}
	return name != "" && (kind == "" || kind == id.Kind) &&
		(name == id.Name || strings.Contains(name, "${") || kustomized && strings.Contains(id.Name, name)) &&
		(namespace == id.Namespace || strings.Contains(namespace, "${") || kustomized)
}

// inField adds a candidate if a scalar holds the present value.
func (s *search) inField(p place, path object.Path, node *yaml.Node) {
	if node == nil || node.Kind != yaml.ScalarNode {
		return
	}
	switch value, holds := s.replacement(node); {
	case s.Remove:
		s.add(p, func(d *edit.Doc) error { return d.Remove(path) })
	case holds:
		s.add(p, func(d *edit.Doc) error { return d.Set(path, edit.Text(value)) })
	case strings.Contains(node.Value, "${"):
		s.obstacle = &object.HintedError{
			Err:  errors.New(p.file + ": " + s.Path.String() + " comes from a variable"),
			Hint: "Change the variable, or write the tag in the file.",
		}
	}
}

// replacement is what to write in place of a scalar. An image keeps its name as it is
// spelt there, which a variable or an images entry may turn into another.
func (s *search) replacement(node *yaml.Node) (value string, holds bool) {
	written, from, to := image.Split(node.Value), image.Split(s.From), image.Split(s.To)
	switch {
	case node.Value == s.From, node.Tag == "!!null" && s.From == "", node.Tag == "!!float", node.Tag == "!!int":
		return s.To, true
	case from.Name == to.Name && written.Suffix() == from.Suffix():
		return written.Name + to.Suffix(), true
	}
	return "", false
}

// inTree finds the field at any depth of a manifest or a patch, by its key.
func (s *search) inTree(p place, path object.Path, node *yaml.Node) {
	key := s.Path[len(s.Path)-1]
	name := document.Scalar(node, "name")
	if s.Container == "" || name == "" || name == s.Container ||
		!strings.Contains(name, ".") && strings.HasPrefix(s.Container, name+".") {
		if value := document.Lookup(node, key); value != nil && (value.Tag != "!!null" || s.From == "") {
			s.inField(p, slices.Concat(path, object.Path{key}), value)
		}
	}
	pointer, err := object.ParsePointer(document.Scalar(node, "path"))
	if err == nil && pointer[len(pointer)-1] == key && !s.Remove {
		s.inField(p, slices.Concat(path, object.Path{"value"}), document.Lookup(node, "value"))
	}
	node = document.Follow(node)
	if node == nil {
		return
	}
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			s.inTree(p, slices.Concat(path, object.Path{strconv.Itoa(i)}), child)
		} else if i%2 == 1 && node.Content[i-1].Tag != "!!merge" {
			s.inTree(p, slices.Concat(path, object.Path{node.Content[i-1].Value}), child)
		}
	}
}
