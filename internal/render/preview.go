package render

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// Preview is a render with no cluster, of files that may be anyone's. What it cannot know is a problem, or a note of an
// object, with the severity object.NotShown.
type Preview struct {
	Reach *git.Reach
	// NoKeys is set if Options.Decrypt only puts in placeholders.
	NoKeys bool
}

// keepsCiphertext reports whether a file that a kustomization names stays as it is. With no keys, a ConfigMap may hold
// an encrypted file for its application.
func (p *Preview) keepsCiphertext(role string) bool {
	return p != nil && p.NoKeys && role == "configMapGenerator"
}

func (p *Preview) keyHint() string {
	if p.NoKeys {
		return "To see it, give a key of the file, and --sops."
	}
	return "--sops found no key that opens the file. To see which keys it takes, run: sops decrypt FILE"
}

// hasUnknownKind reports, with a problem, a manifest that is encrypted whole.
func (b *builder) hasUnknownKind(fields object.Fields, origin object.Origin) bool {
	if b.options.Preview == nil || !object.HasPlaceholder(fields.Text("apiVersion")+fields.Text("kind")) {
		return false
	}
	b.unseen += object.Digest(fmt.Append(nil, fields))
	b.problems = append(b.problems, object.Problem{
		Severity: object.NotShown, Origin: origin, Message: "an object whose very kind is encrypted, or is a variable",
		Hint: b.options.Preview.keyHint(),
	})
	return true
}

// noteUnknown marks an object that has placeholders, or values that the cluster may overrule.
func (b *builder) noteUnknown(o *object.Object, fields object.Fields, variables []string) {
	if b.options.Preview == nil {
		return
	}
	note := object.Problem{Severity: object.NotShown, Origin: o.Origin}
	switch {
	case len(variables) > 0:
		slices.Sort(variables)
		b.unknownVars = append(b.unknownVars, variables...)
		note.Message = "the value of ${" + strings.Join(slices.Compact(variables), "}, ${") + "}"
		if b.vars.Unread != "" {
			note.Message += ": only the cluster has " + b.vars.Unread
		}
	case object.HasPlaceholder(string(o.JSON)),
		o.ID.GroupKind == object.Secret && slices.ContainsFunc(object.SecretValues(fields), object.HasPlaceholder):
		note.Message, note.Hint = "the values that SOPS has encrypted", b.options.Preview.keyHint()
		if b.overlay != nil && b.overlay.Decrypt == nil {
			note.Message, note.Hint = "values that its Kustomization takes from the cluster, or from an encrypted file", ""
		}
	default:
		return
	}
	o.Notes = append(o.Notes, note)
}

// standIn is the value of a variable that the cluster may have. It is empty if each use in a text has a default.
func standIn(name string, text []byte) Var {
	withoutDefault := regexp.MustCompile(`\$\{#?` + regexp.QuoteMeta(name) + `(?:[^\w:=]|:[^-=])`)
	if withoutDefault.Match(text) {
		return Var{Value: object.Placeholder(name), Unknown: true}
	}
	return Var{Unknown: true}
}

// Digest is equal for equal variables and overlays. The overlay may be nil.
func (in Input) Digest() string { return in.Vars.digest() + in.Overlay.digest() }

// noteDormant names the directories whose generators have not been run.
func (res *Result) noteDormant(snap git.Snapshot) {
	for _, dir := range res.dormant {
		res.Unseen += rand.Text()
		res.Problems = append(res.Problems, object.Problem{
			Severity: object.NotShown, Origin: object.Origin{File: snap.Label(dir)},
			Message: "what the commands of its .flux.yaml would generate",
			Hint:    "If you trust whoever wrote them, run them with --manifest-generation.",
		})
	}
}

// Locate finds the line of a field of one of the render's objects: in its manifest, or else in a patch of its kind.
// If no file has the field, it gives the nearest line of the manifest.
func (res *Result) Locate(snap git.Snapshot, o *object.Object, field object.Path) object.Origin {
	names := []string{o.Unit}
	if u := res.units[o.Unit]; u != nil && u.reads != nil {
		for name := range u.reads.paths {
			names = append(names, name)
		}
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
			switch {
			case isManifest:
				nearest, inManifest = found, whole
			case whole && found.File != o.Origin.File && strings.Contains(o.ID.Name, document.Scalar(doc.Root, "metadata", "name")):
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
