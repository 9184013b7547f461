package fluxyaml

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
)

// patched is what a document of the patch file makes of an object. It is nil if the two do not fit.
func patched(generated object.Fields, raw []byte) object.Fields {
	fields := object.Fields(runtime.DeepCopyJSON(generated))
	doc, bad := document.First(raw)
	if bad != nil || doc.Root == nil {
		return fields
	}
	changes, bad := valuesOf(doc)
	if bad != nil {
		return nil
	}
	if err := apply(fields, changes); err != nil {
		return nil
	}
	return fields
}

// repatch changes only the document of one object.
// It edits that in place if it can, and else writes it anew as the difference.
func repatch(data []byte, generated object.Fields, edits []workload.Edit) ([]byte, error) {
	file, err := edit.Open(data)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(file.Docs, func(d *edit.Doc) bool {
		at := func(path ...string) string { return document.Scalar(d.Root(), path...) }
		return key{strings.ToLower(at("kind")), at("metadata", "namespace"), at("metadata", "name")} == keyOf(generated)
	})
	if i < 0 {
		i = len(file.Parts)
		file.Parts = append(file.Parts, nil)
	}
	wanted := patched(generated, file.Parts[i])
	for _, e := range edits {
		found := wanted != nil && assign(wanted, e)
		if !found {
			return nil, fmt.Errorf("cannot find %s in what is generated", e.Path)
		}
	}
	patch, err := difference(generated, wanted)
	if err != nil {
		return nil, err
	}
	if patch == nil {
		file.Parts[i] = nil
		return file.Bytes(), nil
	}
	edited := i < len(file.Docs) && editInPlace(file.Docs[i], edits)
	if !edited || !reflect.DeepEqual(patched(generated, file.Parts[i]), wanted) {
		file.Parts[i] = []byte("---\n" + show.YAML(patch))
		if i > 0 && len(file.Parts[i-1]) > 0 && !bytes.HasSuffix(file.Parts[i-1], []byte("\n")) {
			file.Parts[i] = append([]byte("\n"), file.Parts[i]...)
		}
	}
	return file.Bytes(), nil
}

// assign makes an edit in decoded fields, and reports whether its path leads anywhere.
func assign(fields object.Fields, e workload.Edit) bool {
	last := len(e.Path) - 1
	parent, owner := map[string]any(fields), map[string]any(nil)
	for i := 0; i < last; i++ {
		child := parent[e.Path[i]]
		if list, isList := child.([]any); isList {
			if n, err := strconv.Atoi(e.Path[i+1]); err == nil && n < len(list) {
				child, i = list[n], i+1
			}
		} else if child == nil {
			child = map[string]any{}
			parent[e.Path[i]] = child
		}
		next, isMap := child.(map[string]any)
		if !isMap {
			return false
		}
		parent, owner = next, parent
	}
	if !e.Remove {
		parent[e.Path[last]] = e.To
		return true
	}
	delete(parent, e.Path[last])
	if len(parent) == 0 {
		delete(owner, e.Path[last-1])
	}
	return true
}

// editInPlace makes the edits in the text of a patch, and reports whether it could make them all.
func editInPlace(doc *edit.Doc, edits []workload.Edit) bool {
	for _, e := range edits {
		path := slices.Clone(e.Path)
		if e.Container != "" { // a patch lists only some containers, so the index differs
			index := len(path) - 2
			i := slices.IndexFunc(document.Items(doc.Root(), path[:index]...), func(container *yaml.Node) bool {
				return document.Scalar(container, "name") == e.Container
			})
			if i < 0 {
				return false
			}
			path[index] = strconv.Itoa(i)
		}
		var err error
		if e.Remove {
			err = doc.Remove(path)
		} else {
			err = doc.Set(path, edit.Text(e.To))
		}
		if err != nil {
			return false
		}
	}
	return true
}
