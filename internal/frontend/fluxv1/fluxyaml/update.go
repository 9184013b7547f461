package fluxyaml

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/images/edit"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Update implements rewrite.Updater.
func (g Generator) Update(
	ctx context.Context, draft *git.Draft, dir string, changes []*rewrite.Change,
) (*git.Draft, error) {
	c := find(draft, dir)
	if c == nil || c.patchFile == "" && len(c.updaters) == 0 {
		return nil, &object.HintedError{
			Err:  errors.New("is generated, and its " + fileName + " has no updaters"),
			Hint: "Add some, or use patchUpdated.",
		}
	}
	checkout, err := draft.Checkout(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot check the repo out: %w", err)
	}
	defer checkout.Close()
	if c.patchFile != "" {
		return g.updatePatches(ctx, c, draft, checkout, dir, changes)
	}
	for _, change := range changes {
		for _, update := range change.Updates {
			if err := g.runUpdaters(ctx, c, checkout, dir, change.ID, update); err != nil {
				return nil, err
			}
		}
	}
	return checkout.Changes(ctx)
}

// runUpdaters hands every value over in the environment, so that none is ever read by the shell as code.
func (g Generator) runUpdaters(
	ctx context.Context, c *config, checkout *git.Checkout, dir string, id object.ID, update status.Update,
) error {
	namespace, _, _ := strings.Cut(id.String(), ":")
	env := []string{
		"PATH=" + os.Getenv("PATH"), "FLUX_WORKLOAD=" + id.String(), "FLUX_WL_NS=" + namespace,
		"FLUX_WL_KIND=" + strings.ToLower(id.Kind), "FLUX_WL_NAME=" + id.Name,
	}
	switch to := image.Split(update.To); {
	case update.Container != "":
		env = append(env, "FLUX_CONTAINER="+update.Container, "FLUX_IMG="+to.Name, "FLUX_TAG="+to.Version())
	case update.To != "":
		env = append(env, "FLUX_POLICY="+update.Policy, "FLUX_POLICY_VALUE="+update.To)
	default:
		env = append(env, "FLUX_POLICY="+update.Policy)
	}
	for _, u := range c.updaters {
		command := u.policy
		if update.Container != "" {
			command = u.image
		}
		if command.text == "" {
			continue
		}
		shell := g.shell("the updater at "+command.Origin.String(), command, checkout, dir, env)
		_, err := withScript(shell, command.text).Output(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (g Generator) updatePatches(
	ctx context.Context, c *config, draft *git.Draft, checkout *git.Checkout, dir string, changes []*rewrite.Change,
) (*git.Draft, error) {
	outputs, problems := g.generate(ctx, c, checkout, dir)
	if len(problems) > 0 {
		return nil, asError(problems)
	}
	f, problems := readPatches(draft, dir, c)
	if len(problems) > 0 {
		return nil, asError(problems)
	}
	if err := draft.Writable(f.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w", f.name, err)
	}
	generated := map[key]object.Fields{}
	for _, output := range outputs {
		documents, bad := readStream(output.Data)
		if bad != nil {
			return nil, asError(unreadable(output, bad))
		}
		for _, manifest := range documents.manifests() {
			generated[keyOf(manifest.fields)] = manifest.fields
		}
	}
	data := f.data
	for _, change := range changes {
		id := change.Object.ID
		original := generated[key{strings.ToLower(id.Kind), id.Namespace, id.Name}]
		if original == nil {
			return nil, errors.New("its name or namespace comes from a variable, so no patch can name it")
		}
		var err error
		data, err = repatch(data, original, change.Edits)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return draft.With(map[string][]byte{f.name: data}), nil
}

// patched is what a document of the patch file makes of an object. It is nil if the two do not fit.
func patched(generated object.Fields, raw []byte) object.Fields {
	fields := object.Fields(runtime.DeepCopyJSON(generated))
	doc, bad := document.First(raw)
	if bad != nil || doc.Root == nil {
		return fields
	}
	if changes, bad := valuesOf(doc); bad != nil || apply(fields, changes) != nil {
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
		i, file.Parts = len(file.Parts), append(file.Parts, nil)
	}
	wanted := patched(generated, file.Parts[i])
	for _, e := range edits {
		if wanted == nil || !assign(wanted, e) {
			return nil, fmt.Errorf("cannot find %s in what is generated", e.Path)
		}
	}
	patch, err := difference(generated, wanted)
	switch {
	case err != nil:
		return nil, err
	case patch == nil:
		file.Parts[i] = nil
	case i < len(file.Docs) && editInPlace(file.Docs[i], edits) &&
		reflect.DeepEqual(patched(generated, file.Parts[i]), wanted):
	default:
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

func editInPlace(doc *edit.Doc, edits []workload.Edit) bool {
	for _, e := range edits {
		path := slices.Clone(e.Path)
		if last := len(path) - 1; e.Container != "" { // a patch lists only some containers
			path[last-1] = strconv.Itoa(slices.IndexFunc(document.Items(doc.Root(), path[:last-1]...), func(container *yaml.Node) bool {
				return document.Scalar(container, "name") == e.Container
			}))
			if path[last-1] == "-1" {
				return false
			}
		}
		if e.Remove && doc.Remove(path) != nil || !e.Remove && doc.Set(path, edit.Text(e.To)) != nil {
			return false
		}
	}
	return true
}
