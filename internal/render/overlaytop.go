package render

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// toolFiles are the settings of CI systems, SOPS and the like. Flux leaves them out of an artifact unless the user has
// any pattern of their own, and then fails to build them.
var toolFiles = sourceignore.NewMatcher(sourceignore.DefaultPatterns(nil))

// scanManifests lists what a generated kustomization names: the YAML files under a directory, and each directory that
// has a kustomization, as a whole. It gives none if the directory has a kustomization itself.
func scanManifests(snap git.Snapshot, dir string) (resources []string, generated bool, err error) {
	var scan func(relative string, entries []git.Entry) error
	scan = func(relative string, entries []git.Entry) error {
		for _, entry := range entries {
			name := path.Join(relative, entry.Name)
			isYAML := path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
			if entry.Type != git.Dir && !isYAML || toolFiles.Match(strings.Split(name, "/"), entry.Type == git.Dir) {
				continue
			}
			if entry.Type != git.Dir {
				resources = append(resources, "./"+name)
				continue
			}
			inner, err := snap.List(path.Join(dir, name))
			if _, whole := kustomizationIn(inner); whole {
				resources = append(resources, "./"+name)
				continue
			}
			if err == nil {
				err = scan(name, inner)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	entries, err := snap.List(dir)
	if _, found := kustomizationIn(entries); found || err != nil {
		return nil, false, err
	}
	err = scan(".", entries)
	return resources, true, err
}

// scanStamp is equal for as long as scanManifests gives the same.
func scanStamp(snap git.Snapshot, dir string) string {
	resources, generated, err := scanManifests(snap, dir)
	return object.Digest(fmt.Append(nil, resources, generated, err))
}

// generateTop gives the top directory a kustomization if it has none.
func (f *buildFS) generateTop(dir string) error {
	f.reads.scanned, f.reads.scan = dir, scanStamp(f.repo.snap, dir)
	if _, entry, err := git.Resolve(f.repo.snap, dir); err == nil && entry.Type != git.Dir {
		return rewordedError{"is a file, and the path must be a directory", errPermanent}
	}
	resources, generated, err := scanManifests(f.repo.snap, dir)
	if generated && err == nil {
		f.generated, err = kyaml.Marshal(types.Kustomization{Resources: resources})
	}
	return err
}

// overlayTop gives the top kustomization with the overlay's fields. What it names in the repo has been followed.
func (f *buildFS) overlayTop(doc *document.Document, label string) ([]byte, error) {
	o := f.overlay
	var k types.Kustomization
	text, err := yaml.Marshal(doc.Root)
	if err == nil {
		err = kyaml.Unmarshal(text, &k)
	}
	if err != nil {
		return nil, f.inputs.refuse(label, &document.Fault{Message: f.inputs.secrets.Redact(err.Error())})
	}
	// Flux turns these on to keep Kustomize from refusing an empty file, and so they are on the objects that it applied.
	if len(k.Resources) == 0 && f.generated == nil {
		k.BuildMetadata = []string{types.OriginAnnotations}
	}
	if len(o.BuildMetadata) > 0 {
		k.BuildMetadata = slices.Clone(o.BuildMetadata)
	}
	f.inputs.keepOrigins = slices.Contains(k.BuildMetadata, types.OriginAnnotations)
	if !f.inputs.keepOrigins {
		k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
	}
	k.Namespace = cmp.Or(o.Namespace, k.Namespace)
	k.NamePrefix, k.NameSuffix = cmp.Or(o.NamePrefix, k.NamePrefix), cmp.Or(o.NameSuffix, k.NameSuffix)
	k.Patches = append(k.Patches, o.Patches...)
	k.Images = mergeImages(k.Images, o.Images)
	components, err := f.overlayComponents()
	if err == nil {
		err = f.checkPatches()
	}
	if err != nil {
		return nil, err
	}
	k.Components = append(k.Components, components...)
	return kyaml.Marshal(k)
}

func mergeImages(own, more []types.Image) []types.Image {
	for _, image := range more {
		i := slices.IndexFunc(own, func(other types.Image) bool { return other.Name == image.Name })
		if i < 0 {
			own = append(own, image)
			continue
		}
		own[i].NewName = cmp.Or(image.NewName, own[i].NewName)
		if image.NewTag != "" || image.Digest != "" {
			own[i].NewTag, own[i].Digest = image.NewTag, image.Digest
		}
	}
	return own
}

func (f *buildFS) overlayComponents() (found []string, err error) {
	for i, component := range f.overlay.Components {
		if isRemote(component) || path.IsAbs(component) {
			err = rewordedError{"must be a relative path in the source", errPermanent}
		} else {
			_, _, _, err = f.resolve(path.Join(f.top, component))
		}
		if errors.Is(err, fs.ErrNotExist) && f.overlay.IgnoreMissingComponents {
			continue
		}
		if err != nil {
			problem := readProblem("", err)
			problem.Message = fmt.Sprintf("spec.components[%d]: %s: %s", i, showURL(component), problem.Message)
			f.inputs.problems = append(f.inputs.problems, problem)
			return nil, err
		}
		found = append(found, component)
	}
	return found, nil
}

// checkPatches applies the limits to the overlay's patches, and notes the secrets that they may hold.
func (f *buildFS) checkPatches() error {
	var meter document.Budget
	for i, patch := range f.overlay.Patches {
		if bad := meter.Check([]byte(patch.Patch)); bad != nil {
			return f.inputs.refuse("", &document.Fault{Message: fmt.Sprintf("spec.patches[%d]: %s", i, bad.Message)})
		}
		f.inputs.secrets = append(f.inputs.secrets, secretsOf([]byte(patch.Patch))...)
	}
	return nil
}

// dropUnknownFields warns of those in the top kustomization, and takes them out. Flux passes over them.
func (f *buildFS) dropUnknownFields(doc *document.Document, label string) {
	var kept []*yaml.Node
	for pair := range slices.Chunk(doc.Root.Content, 2) {
		key := pair[0]
		if key.Tag == "!!merge" || isKustomizationField(key.Value) {
			kept = append(kept, pair...)
			continue
		}
		f.inputs.warnings = append(f.inputs.warnings, object.Problem{
			Severity: object.Warning, Origin: object.Origin{File: label, Line: doc.Line(key)},
			Message: fmt.Sprintf("a kustomization has no field %q, so it has no effect", key.Value),
		})
	}
	doc.Root.Content = kept
}
