package sdk

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

// PostRender changes what a chart's templates have given, as Flux's post-renderers do. It runs in the same worker, since
// Kustomize has no limits either.
type PostRender struct {
	// Steps come first, in their order. Then each object gets the labels and the annotations.
	Steps               []Kustomize
	Labels, Annotations map[string]string
	Hooks               HookRendering
}

// Kustomize is one build.
type Kustomize struct {
	Patches []types.Patch
	Images  []types.Image
}

// HookRendering says whether hooks are post-rendered too.
type HookRendering int

// The ways.
const (
	HooksCombined HookRendering = iota
	// HooksSeparate are built apart from the other objects, whose names they may share.
	HooksSeparate
	HooksUntouched
)

// templateAnnotation follows an object through a build. It has Helm's name, by which a patch may select.
const templateAnnotation = "postrenderer.helm.sh/postrender-filename"

// run takes and gives the output of each template. An object that has lost its annotation goes to the fallback.
func (p *PostRender) run(rendered map[string]string, fallback string) (map[string]string, error) {
	log.SetOutput(io.Discard) // Kustomize may quote a manifest.
	objects, out, err := p.parse(rendered)
	if err != nil {
		return nil, err
	}
	var hooks []*resource.Resource
	if p.Hooks == HooksSeparate {
		isHook := func(o *resource.Resource) bool { return o.GetAnnotations(hookAnnotation)[hookAnnotation] != "" }
		hooks = slices.DeleteFunc(slices.Clone(objects), func(o *resource.Resource) bool { return !isHook(o) })
		objects = slices.DeleteFunc(objects, isHook)
	}

	objects, err = p.transform(objects)
	if err == nil && p.Hooks == HooksSeparate {
		hooks, err = p.transform(hooks)
	}
	if err != nil {
		return nil, err
	}

	for _, o := range slices.Concat(objects, hooks) {
		template := o.GetAnnotations(templateAnnotation)[templateAnnotation]
		if _, known := rendered[template]; !known {
			template = fallback
		}
		text, err := withoutTemplate(o)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", template, err)
		}
		out[template] += "---\n" + string(text)
	}
	return out, nil
}

// parse gives the objects, each with the name of its template, and the text that is to stay as it is.
func (p *PostRender) parse(rendered map[string]string) (objects []*resource.Resource, untouched map[string]string, err error) {
	factory := provider.NewDefaultDepProvider().GetResourceFactory()
	factory.IncludeLocalConfigs = true
	untouched = map[string]string{}
	for _, template := range slices.Sorted(maps.Keys(rendered)) {
		if strings.HasSuffix(template, "NOTES.txt") || strings.HasPrefix(path.Base(template), "_") {
			untouched[template] = rendered[template]
			continue
		}
		// Helm finds documents where a YAML parser would not.
		documents := releaseutil.SplitManifests(rendered[template])
		keys := releaseutil.BySplitManifestsOrder(slices.Collect(maps.Keys(documents)))
		sort.Sort(keys)
		for _, key := range keys {
			if p.Hooks == HooksUntouched && declaresHook(documents[key]) {
				untouched[template] += "---\n" + documents[key] + "\n"
				continue
			}
			found, err := factory.SliceFromBytes([]byte(documents[key] + "\n"))
			for _, o := range found {
				err = cmp.Or(err, o.PipeE(kyaml.SetAnnotation(templateAnnotation, template)))
			}
			if err != nil {
				return nil, nil, fmt.Errorf("YAML parse error on %s: %w", template, err)
			}
			objects = append(objects, found...)
		}
	}
	return objects, untouched, nil
}

func declaresHook(document string) bool {
	var head releaseutil.SimpleHead
	err := yaml.Unmarshal([]byte(document), &head)
	return err == nil && head.Metadata != nil && head.Metadata.Annotations[hookAnnotation] != ""
}

func (p *PostRender) transform(objects []*resource.Resource) (_ []*resource.Resource, err error) {
	for i, step := range p.Steps {
		if len(objects) == 0 {
			break
		}
		objects, err = step.build(objects)
		if err != nil {
			return nil, fmt.Errorf("spec.postRenderers[%d]: %w", i, err)
		}
	}
	for _, o := range objects {
		for key, value := range p.Labels {
			err = cmp.Or(err, setMetadata(o, kyaml.LabelsField, key, value))
		}
		for key, value := range p.Annotations {
			err = cmp.Or(err, setMetadata(o, kyaml.AnnotationsField, key, value))
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return objects, nil
}

// setMetadata allows for a template that leaves the field with no value.
func setMetadata(o *resource.Resource, field, key, value string) error {
	metadata := o.Field(kyaml.MetadataField).Value
	if err := metadata.PipeE(kyaml.FieldClearer{Name: field, IfEmpty: true}); err != nil {
		return err
	}
	return metadata.PipeE(kyaml.LookupCreate(kyaml.MappingNode, field), kyaml.SetField(key, kyaml.NewStringRNode(value)))
}

func (k Kustomize) build(objects []*resource.Resource) ([]*resource.Resource, error) {
	const input = "rendered.yaml"
	var manifests []byte
	for _, o := range objects {
		text, err := o.RNode.String()
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, "---\n"+text...)
	}
	kustomization, err := json.Marshal(types.Kustomization{Resources: []string{input}, Patches: k.Patches, Images: k.Images})
	files := filesys.MakeFsInMemory()
	if err := cmp.Or(err, files.WriteFile(input, manifests), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return built.Resources(), nil
}

// withoutTemplate writes an object through JSON, as Flux does, so that a bare yes or no stays text.
func withoutTemplate(o *resource.Resource) ([]byte, error) {
	if err := cmp.Or(o.PipeE(kyaml.ClearAnnotation(templateAnnotation)), kyaml.ClearEmptyAnnotations(&o.RNode)); err != nil {
		return nil, err
	}
	return o.AsYAML()
}
