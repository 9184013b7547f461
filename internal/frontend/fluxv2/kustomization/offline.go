package kustomization

import (
	"errors"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// Draft is how a Kustomization is built, as far as files tell it with no cluster.
type Draft struct {
	Spec      kustomizev1.KustomizationSpec
	Source    object.ID
	Path      string
	Overlay   render.Overlay
	Vars      render.Vars
	Labels    map[string]string
	DependsOn []object.ID
}

// DraftOf reads a Kustomization's manifest, and returns what it could read even with an error. Find returns nil for a
// ConfigMap or a Secret that the files lack. The overlay decrypts nothing.
func DraftOf(settings toolkit.Settings, manifest toolkit.Manifest, find func(object.ID) *object.Object) (Draft, error) {
	k := &Kustomizations{env: &toolkit.Env{Settings: settings}}
	p := &plan{kustomization: toolkit.DecodeManifest[kustomizev1.KustomizationSpec, kustomizev1.KustomizationStatus](manifest)}
	d := Draft{Spec: p.Spec, Path: pathOf(p.kustomization)}
	d.Labels = map[string]string{nameLabel: p.Name, namespaceLabel: p.Namespace}
	if failure := k.readSpec(p); failure != nil {
		return d, failure
	}
	for _, on := range p.dependencies {
		d.DependsOn = append(d.DependsOn, on.ID)
	}
	var denied *toolkit.Failure
	d.Source, denied = k.sourceID(p.kustomization)
	if denied != nil {
		return d, denied
	}

	d.Overlay = p.overlay
	d.Overlay.NoRemoteBases, d.Overlay.BlankIfUnset = settings.NoRemoteBases, settings.BlankUnset
	read := func(from kustomizev1.SubstituteReference) (map[string]string, bool, error) {
		found := find(object.ID{GroupKind: object.GroupKind{Kind: from.Kind}, Namespace: p.Namespace, Name: from.Name})
		if found == nil {
			return nil, false, object.MarkNotShown(errors.New("only the cluster has it"))
		}
		values := map[string]string{}
		for name, value := range found.Data() {
			values[name] = string(value)
		}
		return values, from.Kind == object.Secret.Kind || len(found.SecretPaths) > 0, nil
	}
	var err error
	d.Vars, err = variablesOf(p.kustomization, &d.Overlay, read)
	return d, err
}
