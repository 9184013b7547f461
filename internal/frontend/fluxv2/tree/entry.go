package tree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/review"
)

// entryPoint is the directory that a cluster begins with.
type entryPoint struct {
	path string
	// root is the Kustomization that builds it: the bootstrap's, until the files turn out to have one.
	root    toolkit.Manifest
	adopted bool
	// source is the one that the root builds from. It is the checkout, whatever it says.
	source object.ID
}

func newEntryPoint(namespace, dir string) entryPoint {
	source := object.ID{GroupKind: toolkit.GitRepository, Namespace: namespace, Name: namespace}
	return entryPoint{path: dir, source: source, root: manifestOf(syncKustomization(source, dir), object.Origin{})}
}

// syncKustomization is what a bootstrap, or the Flux Operator, makes for a path. It may have encrypted files.
func syncKustomization(source object.ID, dir string) object.Fields {
	return object.Fields{
		"apiVersion": toolkit.Kustomization.APIVersion("v1"), "kind": toolkit.Kustomization.Kind,
		"metadata": map[string]any{"name": source.Name, "namespace": source.Namespace},
		"spec": map[string]any{
			"interval": "10m", "prune": true, "path": dir,
			"sourceRef":  map[string]any{"kind": source.Kind, "name": source.Name},
			"decryption": map[string]any{"provider": "sops"},
		},
	}
}

func manifestOf(fields object.Fields, origin object.Origin) toolkit.Manifest {
	o, _ := object.FluxV2.New(fields, origin) // It has only what JSON has.
	return toolkit.Manifest{Object: o, ID: o.ID}
}

// adoptRoot reports whether a Kustomization is the one that builds the entry point. The first such takes the root's
// place for good, since it may be what makes the build that has it fail.
func (w *walk) adoptRoot(ctx context.Context, f found) bool {
	if w.entry.adopted {
		return f.ID == w.entry.root.ID
	}
	spec := f.Fields("").Map("spec")
	source := object.ID{
		GroupKind: object.GroupKind{Group: toolkit.SourceGroup, Kind: spec.Text("sourceRef", "kind")},
		Namespace: cmp.Or(spec.Text("sourceRef", "namespace"), f.ID.Namespace), Name: spec.Text("sourceRef", "name"),
	}
	if path.Clean("/"+spec.Text("path")) != path.Clean("/"+w.entry.path) {
		if f.ID == w.entry.root.ID { // The bootstrap's name is for another directory.
			root := w.entry.root.Fields(f.ID.Namespace)
			root.Set("entry-point", "metadata", "name")
			w.entry.root = manifestOf(root, object.Origin{})
		}
		return false
	}
	// Another repo may have a directory of the same name. What a FluxInstance makes is in no unit.
	if f.Unit != "" && f.ID != w.entry.root.ID && !w.namesCheckout(ctx, f.app, source) {
		return false
	}
	w.entry.root, w.entry.source, w.entry.adopted = f.Manifest, source, true
	return true
}

// namesCheckout is isCheckout for a source that an app may have, and that the survey may not have come to.
func (w *walk) namesCheckout(ctx context.Context, a *review.App, id object.ID) bool {
	var spec object.Fields
	if i := slices.IndexFunc(a.Result.Objects, func(o *object.Object) bool { return a.IDOf(o) == id }); i >= 0 {
		spec = a.Result.Objects[i].Fields("").Map("spec")
	}
	is, _ := w.isCheckout(ctx, id, spec.Text("url"), refOf(spec)) // Its build reports the error.
	return is
}

func refOf(spec object.Fields) git.Ref {
	return git.Ref{Branch: spec.Text("ref", "branch"), Name: spec.Text("ref", "name")}
}

// isCheckout reports whether a source is the entry point's, or names the branch that the checkout stands for.
func (w *walk) isCheckout(ctx context.Context, id object.ID, url string, ref git.Ref) (bool, error) {
	bootstrap := id.Namespace == w.reader.settings.Namespace && id.Name == id.Namespace &&
		id.GroupKind != toolkit.ExternalArtifact
	if id == w.entry.source || bootstrap {
		return true, nil
	}
	remote, err := git.ParseRemote(url)
	branch := branchOf(ref)
	if err != nil || branch == "" {
		return false, nil //nolint:nilerr // The fetch says what is wrong with the URL.
	}
	// The checkout may be of a fork, or have no origin.
	if root := w.find(w.entry.source); root != nil {
		spec := root.Fields("").Map("spec")
		own, err := git.ParseRemote(spec.Text("url"))
		if err == nil && own.Identity() == remote.Identity() && branchOf(refOf(spec)) == branch {
			return true, nil
		}
	}
	return w.reader.session.Follows(ctx, remote, branch)
}

func branchOf(ref git.Ref) string {
	if branch, is := strings.CutPrefix(ref.Name, "refs/heads/"); is {
		return branch
	}
	return ref.Branch
}

// instanceSpec is what matters here of a FluxInstance.
type instanceSpec struct {
	Sync *struct {
		Name, Kind, URL, Ref, Path, PullSecret string
	}
	Kustomize struct{ Patches []kustomize.Patch }
}

// addInstance adds the source and the Kustomization that the Flux Operator makes of a FluxInstance's sync.
func (w *walk) addInstance(ctx context.Context, f found) {
	var instance struct{ Spec instanceSpec }
	if json.Unmarshal(f.JSON, &instance) != nil || instance.Spec.Sync == nil {
		return // The check against its CRD reports a malformed one.
	}
	sync := instance.Spec.Sync
	id := object.ID{
		GroupKind: object.GroupKind{Group: toolkit.SourceGroup, Kind: sync.Kind},
		Namespace: f.ID.Namespace, Name: cmp.Or(sync.Name, f.ID.Namespace),
	}
	spec := map[string]any{"interval": "1m", "url": sync.URL, "ref": map[string]any{"name": sync.Ref}}
	if id.GroupKind == toolkit.OCIRepository {
		spec["ref"] = map[string]any{"tag": sync.Ref}
	}
	if sync.PullSecret != "" {
		spec["secretRef"] = map[string]any{"name": sync.PullSecret}
	}
	source := object.Fields{
		"apiVersion": id.APIVersion("v1"), "kind": id.Kind, "spec": spec,
		"metadata": map[string]any{"name": id.Name, "namespace": id.Namespace},
	}

	made, err := w.patch(ctx, instance.Spec.Kustomize.Patches, source, syncKustomization(id, sync.Path))
	if err != nil {
		w.fail(f, fmt.Errorf("spec.kustomize.patches: %w", err))
	}
	for _, fields := range made {
		w.add(ctx, found{manifestOf(fields, f.Origin), f.app})
	}
}

// patch applies those of the patches that are for the kinds of some objects. The others are for Flux's controllers.
func (w *walk) patch(ctx context.Context, patches []kustomize.Patch, objects ...object.Fields) ([]object.Fields, error) {
	patches = slices.DeleteFunc(patches, func(p kustomize.Patch) bool {
		isTarget := func(o object.Fields) bool { return p.Target != nil && o.Text("kind") == p.Target.Kind }
		return !slices.ContainsFunc(objects, isTarget)
	})
	if len(patches) == 0 {
		return objects, nil
	}
	list, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects}) // It has only text.
	result := w.reader.session.NewRenderer().Render(ctx, render.Input{
		Snapshot: oneFile(list), Paths: []string{"."}, Overlay: &render.Overlay{Patches: render.PatchesOf(patches)},
	})
	if len(result.Failed) > 0 {
		return objects, errors.New(result.Problems[0].Message)
	}
	patched := make([]object.Fields, len(result.Objects))
	for i, o := range result.Objects {
		patched[i] = o.Fields(o.ID.Namespace)
	}
	return patched, nil
}

// oneFile is a git.Snapshot of one manifest.
type oneFile []byte

func (oneFile) List(string) ([]git.Entry, error) { return []git.Entry{{Name: "sync.yaml"}}, nil }

func (f oneFile) Read(string) ([]byte, error) { return f, nil }

func (oneFile) Label(name string) string { return name }
