package render

import (
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/weir-gitops/weir/internal/object"
)

// A Kustomization and a HelmRelease of Flux v2 have these fields in common.

// PatchesOf gives Flux's patches as Kustomize has them.
func PatchesOf(given []kustomize.Patch) (patches []types.Patch) {
	for _, patch := range given {
		patches = append(patches, types.Patch{Patch: patch.Patch, Target: SelectorOf(patch.Target)})
	}
	return patches
}

// ImagesOf gives Flux's changes to images as Kustomize has them.
func ImagesOf(given []kustomize.Image) (images []types.Image) {
	for _, image := range given {
		images = append(images, types.Image{
			Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest,
		})
	}
	return images
}

// SelectorOf gives Flux's selector as Kustomize has it, or nil for nil.
func SelectorOf(s *kustomize.Selector) *types.Selector {
	if s == nil {
		return nil
	}
	kind := resid.Gvk{Group: s.Group, Version: s.Version, Kind: s.Kind}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: kind, Name: s.Name, Namespace: s.Namespace},
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}

// IgnoreRuleOf reads a rule. Its error begins with the rule's field that is at fault.
func IgnoreRuleOf(target *kustomize.Selector, pointers []string) (IgnoreRule, error) {
	rule := IgnoreRule{Target: SelectorOf(target)}
	if err := rule.Check(); err != nil {
		return rule, fmt.Errorf("target: %w", err)
	}
	for _, pointer := range pointers {
		path, err := object.ParseIgnoredField(pointer)
		if err != nil {
			return rule, fmt.Errorf("paths: %w", err)
		}
		rule.Paths = append(rule.Paths, path)
	}
	return rule, nil
}
