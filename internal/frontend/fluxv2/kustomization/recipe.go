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
		Patches: render.PatchesOf(spec.Patches), Images: render.ImagesOf(spec.Images),
	}
	for _, option := range spec.BuildMetadata {
		o.BuildMetadata = append(o.BuildMetadata, string(option))
	}
	if spec.CommonMetadata != nil {
		o.Labels, o.Annotations = spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations
	}

	for i, given := range spec.Ignore {
		rule, err := render.IgnoreRuleOf(given.Target, given.Paths)
		if err != nil {
			return o, fmt.Errorf("spec.ignore[%d].%w", i, err)
		}
		o.Ignore = append(o.Ignore, rule)
	}
	return o, nil
}

// recipeOf returns the function that an app calls before each build, for its overlay, variables and keys.
func (k *Kustomizations) recipeOf(r *run) func(context.Context, artifact.Label, bool) app.Recipe {
	return func(ctx context.Context, label artifact.Label, aside bool) app.Recipe {
		overlay := r.overlay
		overlay.NoRemoteBases, overlay.BlankIfUnset = k.env.NoRemoteBases, k.env.BlankUnset
		if r.cluster.isHome {
			overlay.Stopped, overlay.Ignore = k.fluxStopped.Stopped, slices.Concat(overlay.Ignore, k.fluxStopped.Ignore)
		}

		// The gate comes first, since a dependency may bring the variables.
		recipe := app.Recipe{Overlay: &overlay}
		if !aside {
			recipe.Wait = k.findBlocker(ctx, r, label.Revision).wait()
		}
		read := func(from kustomizev1.SubstituteReference) (map[string]string, bool, error) {
			values, err := k.valuesOf(ctx, r.kustomization, from)
			return values, from.Kind == object.Secret.Kind, err
		}
		recipe.Vars, recipe.Err = variablesOf(r.kustomization, &overlay, read)
		if recipe.Err == nil && r.Spec.Decryption != nil {
			recipe.Err = k.addKeys(ctx, r.plan, &overlay)
		}
		return recipe
	}
}

// keepFluxStopped returns an overlay that keeps the manifests of Flux's own controllers, and of its Operator, from
// undoing a takeover.
func keepFluxStopped(settings toolkit.Settings) (overlay render.Overlay) {
	for _, name := range settings.Replaced() {
		overlay.Stopped = append(overlay.Stopped, kube.Deployments.At(settings.Namespace, name).ID())
	}
	instances := &kustomize.Selector{
		Group: toolkit.FluxInstance.Group, Kind: toolkit.FluxInstance.Kind, Namespace: settings.Namespace,
	}
	overlay.Ignore = []render.IgnoreRule{{
		Target: render.SelectorOf(instances), Paths: []object.Path{{"metadata", "annotations", toolkit.OperatorAnnotation}},
	}}
	return overlay
}

var variableName = regexp.MustCompile(`^[_A-Za-z][_A-Za-z0-9]*$`)

// variableSource gives the keys of a ConfigMap or a Secret, and whether they are secret.
type variableSource func(kustomizev1.SubstituteReference) (values map[string]string, secret bool, err error)

// variablesOf reads the variables of spec.postBuild, and sets whether the overlay substitutes. As in Flux, a value
// loses its line breaks.
func variablesOf(o *kustomization, overlay *render.Overlay, read variableSource) (render.Vars, error) {
	vars := render.Vars{Values: map[string]render.Var{}}
	if o.Spec.PostBuild == nil {
		return vars, nil
	}
	for i, from := range o.Spec.PostBuild.SubstituteFrom {
		field := fmt.Sprintf("spec.postBuild.substituteFrom[%d]", i)
		values, secret, err := read(from)
		switch {
		case err == nil:
			err = addVariables(vars, values, secret)
		case object.SeverityOf(err) == object.NotShown:
			vars.AddUnread(from.Kind + "/" + o.Namespace + "/" + from.Name)
			err = nil
		case from.Optional && apierrors.IsNotFound(err):
			err = nil
		}
		if err != nil {
			return vars, fmt.Errorf("%s: %w", field, err)
		}
	}
	if err := addVariables(vars, o.Spec.PostBuild.Substitute, false); err != nil {
		return vars, fmt.Errorf("spec.postBuild.substitute: %w", err)
	}
	always := typed(o).GetSubstituteStrategy() == kustomizev1.SubstituteStrategyAlways
	overlay.Substitute = always || len(vars.Values) > 0 || vars.Unread != ""
	return vars, nil
}

func addVariables(to render.Vars, values map[string]string, secret bool) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("%q cannot be the name of a variable: use letters, digits and _", name)
		}
		value := strings.ReplaceAll(values[name], "\n", "")
		to.Values[name] = render.Var{
			Value: value, Secret: secret && !object.IsPlaceholder(value), Unknown: object.HasPlaceholder(value),
		}
	}
	return nil
}

func (k *Kustomizations) valuesOf(
	ctx context.Context, o *kustomization, from kustomizev1.SubstituteReference,
) (map[string]string, error) {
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
		own := &toolkit.Head{ObjectMeta: metav1.ObjectMeta{Namespace: k.env.Namespace}}
		keys, err = k.env.References.Secret(ctx, own, k.env.AgeSecret)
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

// renderCaches has a render cache for each namespace, so that no tenant gets another's build or the mirror of its
// remote base. The zero value is ready to use.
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
		c.caches[namespace], c.mirrors = app.NewRenderCache(mirrors, render.Options{}), append(c.mirrors, mirrors)
	}
	return c.caches[namespace]
}

func (c *renderCaches) close() {
	for _, mirrors := range c.mirrors {
		mirrors.Close()
	}
}
