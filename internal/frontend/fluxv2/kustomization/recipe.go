package kustomization

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/render/sops"
)

// overlayOf gives the part of a build that the spec alone decides.
func overlayOf(spec kustomizev1.KustomizationSpec) (render.Overlay, error) {
	o := render.Overlay{
		Namespace: spec.TargetNamespace, NamePrefix: spec.NamePrefix, NameSuffix: spec.NameSuffix,
		Components: spec.Components, IgnoreMissingComponents: spec.IgnoreMissingComponents, Recreate: spec.Force,
	}
	for _, option := range spec.BuildMetadata {
		o.BuildMetadata = append(o.BuildMetadata, string(option))
	}
	for _, patch := range spec.Patches {
		o.Patches = append(o.Patches, types.Patch{Patch: patch.Patch, Target: selectorOf(patch.Target)})
	}
	for _, image := range spec.Images {
		o.Images = append(o.Images, types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest})
	}
	if spec.CommonMetadata != nil {
		o.Labels, o.Annotations = spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations
	}

	for i, given := range spec.Ignore {
		rule := render.IgnoreRule{Target: selectorOf(given.Target)}
		if err := rule.Check(); err != nil {
			return o, fmt.Errorf("spec.ignore[%d].target: %w", i, err)
		}
		for _, pointer := range given.Paths {
			path, err := object.ParseIgnoredField(pointer)
			if err != nil {
				return o, fmt.Errorf("spec.ignore[%d].paths: %w", i, err)
			}
			rule.Paths = append(rule.Paths, path)
		}
		o.Ignore = append(o.Ignore, rule)
	}
	return o, nil
}

func selectorOf(s *kustomize.Selector) *types.Selector {
	if s == nil {
		return nil
	}
	return &types.Selector{
		ResId:         resid.ResId{Gvk: resid.Gvk{Group: s.Group, Version: s.Version, Kind: s.Kind}, Name: s.Name, Namespace: s.Namespace},
		LabelSelector: s.LabelSelector, AnnotationSelector: s.AnnotationSelector,
	}
}

// recipeOf gives what the app asks before each build.
func (k *Kustomizations) recipeOf(r *run) func(context.Context, artifact.Label) app.Recipe {
	return func(ctx context.Context, label artifact.Label) app.Recipe {
		overlay := r.overlay
		overlay.NoRemoteBases, overlay.BlankIfUnset = k.env.NoRemoteBases, k.env.BlankUnset
		if r.cluster.isHome {
			overlay.Stopped, overlay.Ignore = k.fluxStopped.Stopped, slices.Concat(overlay.Ignore, k.fluxStopped.Ignore)
		}

		// The gate comes first, since a dependency may bring the variables.
		recipe := app.Recipe{Overlay: &overlay, Wait: k.obstacle(ctx, r, label.Revision).wait()}
		recipe.Vars, recipe.Err = k.variables(ctx, r.kustomization)
		always := typed(r.kustomization).GetSubstituteStrategy() == kustomizev1.SubstituteStrategyAlways
		overlay.Substitute = r.Spec.PostBuild != nil && (always || len(recipe.Vars.Values) > 0)
		if recipe.Err == nil && r.Spec.Decryption != nil {
			recipe.Err = k.addKeys(ctx, r.plan, &overlay)
		}
		return recipe
	}
}

// keepFluxStopped gives what keeps the manifests of Flux's own controllers, and of its Operator, from undoing a takeover.
func keepFluxStopped(settings toolkit.Settings) (overlay render.Overlay) {
	for _, name := range settings.Replaced() {
		overlay.Stopped = append(overlay.Stopped, toolkit.Deployments.At(settings.Namespace, name).ID())
	}
	instances := &kustomize.Selector{Group: toolkit.FluxInstance.Group, Kind: toolkit.FluxInstance.Kind, Namespace: settings.Namespace}
	overlay.Ignore = []render.IgnoreRule{{
		Target: selectorOf(instances), Paths: []object.Path{{"metadata", "annotations", toolkit.OperatorAnnotation}},
	}}
	return overlay
}

var variableName = regexp.MustCompile(`^[_A-Za-z][_A-Za-z0-9]*$`)

// variables reads those of spec.postBuild. As in Flux, a value loses its line breaks.
func (k *Kustomizations) variables(ctx context.Context, o *kustomization) (render.Vars, error) {
	vars := render.Vars{Values: map[string]render.Var{}}
	if o.Spec.PostBuild == nil {
		return vars, nil
	}
	add := func(field string, values map[string]string, secret bool) error {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !variableName.MatchString(name) {
				return fmt.Errorf("%s: %q cannot be the name of a variable: use letters, digits and _", field, name)
			}
			vars.Values[name] = render.Var{Value: strings.ReplaceAll(values[name], "\n", ""), Secret: secret}
		}
		return nil
	}

	for i, from := range o.Spec.PostBuild.SubstituteFrom {
		field := fmt.Sprintf("spec.postBuild.substituteFrom[%d]", i)
		values, err := k.valuesOf(ctx, o, from)
		if err != nil && (!from.Optional || !apierrors.IsNotFound(err)) {
			return vars, fmt.Errorf("%s: %w", field, err)
		}
		if err := add(field, values, from.Kind == object.Secret.Kind); err != nil {
			return vars, err
		}
	}
	return vars, add("spec.postBuild.substitute", o.Spec.PostBuild.Substitute, false)
}

func (k *Kustomizations) valuesOf(ctx context.Context, o *kustomization, from kustomizev1.SubstituteReference) (map[string]string, error) {
	if from.Kind != object.Secret.Kind {
		configMap, err := toolkit.Read[core.ConfigMap](ctx, k.env.References, &o.Head, kube.ConfigMaps, from.Name)
		return configMap.Data, err
	}
	data, err := k.env.References.Secret(ctx, &o.Head, from.Name)
	values := map[string]string{}
	for name, value := range data {
		values[name] = string(value)
	}
	return values, err
}

// addKeys gives a build the app's own keys, and those of the process if its rights are lent to the app or its namespace.
func (k *Kustomizations) addKeys(ctx context.Context, p *plan, overlay *render.Overlay) (err error) {
	var keys map[string][]byte
	field, lent := "spec.decryption.secretRef", p.lentRights || k.env.LendsTo(p.Namespace)
	if ref := p.Spec.Decryption.SecretRef; ref != nil {
		keys, err = k.env.References.Secret(ctx, &p.Head, ref.Name)
	} else if lent && k.env.AgeSecret != "" {
		field = "--sops-age-secret"
		keys, err = k.env.References.Secret(ctx, &toolkit.Head{ObjectMeta: metav1.ObjectMeta{Namespace: k.env.Namespace}}, k.env.AgeSecret)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}

	keyring := &sops.Keyring{Ambient: lent}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if err := keyring.Add(name, keys[name]); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
	}
	overlay.Decrypt, overlay.Keys = keyring.Decrypt, object.Digest(fmt.Append(nil, lent, keys))
	return nil
}

// renderCaches has one for each namespace, so that no tenant gets another's build or the mirror of its remote base.
// The zero value is ready to use.
type renderCaches struct {
	mu      sync.Mutex
	caches  map[string]*render.Cache
	mirrors []*git.Cache
}

func (c *renderCaches) of(env *toolkit.Env, namespace string) *render.Cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.caches == nil {
		c.caches = map[string]*render.Cache{}
	}
	if c.caches[namespace] == nil {
		anonymous := func(context.Context) (git.Login, error) { return git.Login{}, nil }
		mirrors := git.NewCache(git.Options{
			Dir: env.CacheDir, Credential: "bases of " + namespace, Timeout: time.Minute, Auth: git.Auth{Login: anonymous},
		})
		c.caches[namespace], c.mirrors = render.NewCache(mirrors, render.Options{}), append(c.mirrors, mirrors)
	}
	return c.caches[namespace]
}

func (c *renderCaches) close() {
	for _, mirrors := range c.mirrors {
		mirrors.Close()
	}
}
