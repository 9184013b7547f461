package fluxyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// key names an object as a patch does: as it is generated, with no default namespace.
type key struct{ kind, namespace, name string }

func keyOf(fields object.Fields) key {
	return key{strings.ToLower(fields.Text("kind")), fields.Text("metadata", "namespace"), fields.Text("metadata", "name")}
}

func (k key) String() string { return strings.TrimPrefix(k.namespace+":"+k.kind+"/"+k.name, ":") }

// patchFile is the changes that weir, or Flux before it, has made to what is generated.
type patchFile struct {
	// name is its real path. It has no data if it does not exist yet.
	name    string
	data    []byte
	patches []*patch
}

type patch struct {
	object.Origin
	key key
	printed
}

func readPatches(snap git.Snapshot, dir string, c *config) (*patchFile, []object.Problem) {
	name := path.Join(dir, c.patchFile)
	f, bad := openPatchFile(snap, name, path.IsAbs(c.patchFile))
	if bad == nil {
		bad = f.parse(snap.Label(name))
	}
	if bad != nil {
		return nil, []object.Problem{bad.Problem(snap.Label(name))}
	}
	return f, nil
}

func openPatchFile(snap git.Snapshot, name string, absolute bool) (*patchFile, *document.Fault) {
	parent, _, err := git.Resolve(snap, path.Dir(name))
	if err != nil || git.Escapes(name) || absolute {
		return nil, &document.Fault{Message: "the directory of this patch file is not in the repo"}
	}
	actual, _, err := git.Resolve(snap, name)
	if errors.Is(err, fs.ErrNotExist) {
		return &patchFile{name: path.Join(parent, path.Base(name))}, nil
	}
	f := &patchFile{name: actual}
	if err == nil {
		f.data, err = snap.Read(actual)
	}
	if git.IsLFSPointer(f.data) {
		return nil, &document.Fault{Message: git.ErrLFSPointer.Error(), Hint: git.LFSHint}
	}
	if err != nil {
		return nil, &document.Fault{Message: err.Error()}
	}
	return f, nil
}

func (f *patchFile) parse(label string) *document.Fault {
	for doc, bad := range document.All(f.data) {
		if bad != nil {
			return bad
		}
		if doc.Root == nil {
			continue
		}
		fields, bad := valuesOf(doc)
		if bad != nil {
			return bad
		}
		p := &patch{
			Origin:  object.Origin{File: label, Line: doc.Line(doc.Root)},
			key:     keyOf(fields),
			printed: printed{fields, unquotedVariables(fields, doc.Root)},
		}
		if p.key.kind == "" || p.key.name == "" {
			return &document.Fault{Line: p.Line, Message: "a patch needs a kind and a metadata.name"}
		}
		if first := f.find(p.key); first != nil {
			return &document.Fault{
				Line:    p.Line,
				Message: fmt.Sprintf("%s is patched twice, first on line %d", p.key, first.Line),
				Hint:    "Join the two.",
			}
		}
		f.patches = append(f.patches, p)
	}
	return nil
}

func valuesOf(doc *document.Document) (object.Fields, *document.Fault) {
	if bad := doc.CheckLimits(); bad != nil {
		return nil, bad
	}
	return doc.Values()
}

func (f *patchFile) find(k key) *patch {
	for _, p := range f.patches {
		if p.key == k {
			return p
		}
	}
	return nil
}

func (f *patchFile) applyTo(outputs []render.Output) (patched []render.Output, problems []object.Problem) {
	if len(f.patches) == 0 {
		return outputs, nil
	}
	used := map[*patch]bool{}
	for _, output := range outputs {
		documents, bad := readStream(output.Data)
		if bad != nil {
			return nil, unreadable(output, bad)
		}
		touched := false
		for _, manifest := range documents.manifests() {
			p := f.find(keyOf(manifest.fields))
			if p == nil {
				continue
			}
			used[p] = true
			touched = true
			maps.Copy(manifest.unquoted, p.unquoted)
			if err := apply(manifest.fields, p.fields); err != nil { // it is not shown, since it quotes values
				problems = append(problems, object.Problem{
					Severity: object.Error,
					Origin:   p.Origin,
					Message:  "this patch does not fit " + p.key.String() + " as it is generated",
				})
			}
		}
		if touched {
			output.Data = documents.bytes()
		}
		patched = append(patched, output)
	}
	for _, p := range f.patches {
		if !used[p] {
			problems = append(problems, object.Problem{
				Severity: object.Warning,
				Origin:   p.Origin,
				Message:  "this patch is for " + p.key.String() + ", which is not generated",
				Hint:     "Remove it.",
			})
		}
	}
	return patched, problems
}

func unreadable(output render.Output, bad *document.Fault) []object.Problem {
	return []object.Problem{{
		Severity: object.Error,
		Origin:   output.Origin,
		Message:  fmt.Sprintf("line %d of its output: %s", bad.Line, bad.Message),
		Hint:     bad.Hint,
	}}
}

// typeOf gives nil for a kind that takes a JSON merge patch.
func typeOf(fields object.Fields) runtime.Object {
	// Only built-in kinds have one.
	typed, _ := scheme.Scheme.New(schema.FromAPIVersionAndKind(fields.Text("apiVersion"), fields.Text("kind")))
	return typed
}

// apply changes fields in place. The generator has the last word on the apiVersion, which a patch written long ago may
// not know.
func apply(fields, patch object.Fields) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the patch is malformed")
		}
	}()
	original, _ := json.Marshal(fields) // both came from JSON
	changes, _ := json.Marshal(patch)
	var result []byte
	if typed := typeOf(fields); typed != nil {
		result, err = strategicpatch.StrategicMergePatch(original, changes, typed)
	} else {
		result, err = jsonpatch.MergePatch(original, changes)
	}
	if err != nil {
		return err
	}
	next, err := object.Decode(result)
	if err != nil || keyOf(next) != keyOf(fields) {
		return errors.New("the patch takes the object's name away")
	}
	next["apiVersion"], next["kind"] = fields["apiVersion"], fields["kind"]
	clear(fields)
	maps.Copy(fields, next)
	return nil
}

// difference is the patch that makes one object into another. It is nil if they are equal.
func difference(generated, wanted object.Fields) (patch object.Fields, err error) {
	from, _ := json.Marshal(generated) // both came from JSON
	to, _ := json.Marshal(wanted)
	var data []byte
	if typed := typeOf(generated); typed != nil {
		data, err = strategicpatch.CreateTwoWayMergePatch(from, to, typed)
	} else {
		data, err = jsonpatch.CreateMergePatch(from, to)
	}
	if err != nil {
		return nil, errors.New("the change cannot be written as a patch")
	}
	patch, err = object.Decode(data)
	if len(patch) == 0 {
		return nil, err
	}
	patch["apiVersion"], patch["kind"] = generated["apiVersion"], generated["kind"]
	for _, field := range []string{"name", "namespace"} {
		if value := generated.Text("metadata", field); value != "" {
			patch.Set(value, "metadata", field)
		}
	}
	return patch, nil
}
