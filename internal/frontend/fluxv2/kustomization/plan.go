package kustomization

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/dependency"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// The labels that name an object's Kustomization.
const (
	markPrefix     = "kustomize.toolkit.fluxcd.io/"
	nameLabel      = markPrefix + "name"
	namespaceLabel = markPrefix + "namespace"
)

// plan is one version of a Kustomization, validated, with its source, cluster and rights resolved. It does not change.
type plan struct {
	*kustomization
	// source is nil for one that is being deleted.
	source  *source.Source
	cluster *cluster
	// account has no name if the app acts with the cluster's own credential.
	account object.ID
	// warrant is set if it has weir's rights because its parent vouches for it. LentRights is set if it has them for
	// any reason.
	warrant    string
	lentRights bool

	overlay      render.Overlay
	rules        expression.HealthRules
	dependencies []dependency.Dependency
	gates        delivery.Policy
	promotion    controller.TagPromotion
}

const hashedPrefix = "ksh."

// IsHashed reports whether AppOf has given a hash in place of an app's name. No command takes one.
func IsHashed(app string) bool { return strings.HasPrefix(app, hashedPrefix) }

// OwnerOf returns the name under which a Kustomization's state is kept in weir's namespace. A long one is hashed to fit
// in a label.
func OwnerOf(namespace string, id object.ID) object.Owner {
	const maxLabel = 63
	name := "ks." + id.Namespace + "." + id.Name
	if len(name) > maxLabel {
		name = hashedPrefix + fmt.Sprintf("%s.%.16x", strings.TrimRight(name[3:29], ".-"), sha256.Sum256([]byte(name)))
	}
	return object.Owner{Namespace: namespace, Name: name}
}

// AppOf is the inverse of OwnerOf. It returns a hashed name as it is.
func AppOf(owner object.Owner) string {
	if name, whole := strings.CutPrefix(owner.Name, "ks."); whole {
		return strings.Replace(name, ".", "/", 1)
	}
	return owner.Name
}

// NameApp is AppOf, but also knows the hashed name of each Kustomization that exists.
func (k *Kustomizations) NameApp(owner object.Owner) string {
	if name := AppOf(owner); name != owner.Name {
		return name
	}
	for _, m := range k.all() {
		if OwnerOf(owner.Namespace, m.id) == owner {
			return nameOf(m.id)
		}
	}
	return owner.Name
}

// newPlan resolves a Kustomization. It makes requests only to read a kubeconfig, and to find out whether its parent
// vouches for it.
func (k *Kustomizations) newPlan(ctx context.Context, m *member, o *kustomization) (p *plan, err error) {
	p = &plan{kustomization: o, account: k.accountOf(o)}
	if !o.Deleted() {
		if failure := k.readSpec(p); failure != nil {
			return nil, failure
		}
	}
	if err := k.lend(ctx, m, p); err != nil {
		return nil, err
	}
	if !o.Deleted() {
		p.source, err = k.sourceOf(m, o)
		if err != nil {
			return nil, err
		}
	}
	p.cluster, err = k.clusters.of(ctx, o)
	if err == nil && !k.env.Holds(k.placeOf(o)) {
		return nil, pendingError{toolkit.ErrNotHeld}
	}
	return p, err
}

// readSpec refuses what weir does not implement, and reads the expressions and the rules.
func (k *Kustomizations) readSpec(p *plan) *toolkit.Failure {
	if refusal := p.Refusal(); refusal != nil {
		return refusal
	}
	if decryption := p.Spec.Decryption; decryption != nil && decryption.ServiceAccountName != "" {
		return toolkit.Unsupported(
			"spec.decryption.serviceAccountName; give the key service's login in spec.decryption.secretRef")
	}
	var err error
	p.overlay, err = overlayOf(p.Spec)
	if err != nil {
		return toolkit.Stall(meta.BuildFailedReason, err)
	}
	p.rules, err = expression.ParseHealthRules(p.Spec.HealthCheckExprs)
	if err != nil {
		return toolkit.Stall(meta.InvalidCELExpressionReason, err)
	}
	p.rules = p.rules.Over(k.policy.HealthRules)
	var failure *toolkit.Failure
	p.dependencies, failure = dependency.Read(k.env.Settings, &p.Head, p.Spec.DependsOn)
	return cmp.Or(failure, k.readDelivery(p))
}

// sourceOf gives the source, once that has an artifact. The member keeps it open.
func (k *Kustomizations) sourceOf(m *member, o *kustomization) (*source.Source, error) {
	id, denied := k.sourceID(o)
	if denied != nil {
		return nil, denied
	}
	if m.source == nil || m.source.ID != id {
		m.closeSource()
		m.source = k.sources.Open(id)
	}
	// An app that runs goes on repairing drift with what it has built.
	if r := m.run.Load(); r != nil && r.source == m.source && r.Generation == o.Generation {
		return m.source, nil
	}
	_, err := m.source.ArtifactToStartFrom()
	if errors.Is(err, source.ErrSettling) {
		return nil, pendingError{err}
	} else if err != nil {
		return nil, toolkit.Fail(meta.ArtifactFailedReason, err)
	}
	return m.source, nil
}

// sourceID gives the ID of a Kustomization's source, even if it may not use that.
func (k *Kustomizations) sourceID(o *kustomization) (object.ID, *toolkit.Failure) {
	ref := o.Spec.SourceRef
	return k.env.SourceOf(&o.Head, ref.Kind, ref.Namespace, ref.Name)
}

// findSource gives nil if a Kustomization's source does not exist, or it may not use that.
func (k *Kustomizations) findSource(o *kustomization) *source.Source {
	id, denied := k.sourceID(o)
	if denied != nil {
		return nil
	}
	return k.sources.Find(id)
}

func (m *member) closeSource() {
	if m.source != nil {
		m.source.Close()
		m.source = nil
	}
}

// pendingError is a reason not to start an app that is likely to pass in a moment.
type pendingError struct{ error }

func (e pendingError) Unwrap() error { return e.error }

// sameApp reports whether an app that runs by one plan can go on by another, with no restart.
func (p *plan) sameApp(other *plan) bool {
	return p.UID == other.UID && p.Generation == other.Generation && p.Deleted() == other.Deleted() &&
		p.cluster == other.cluster && p.source == other.source &&
		p.lentRights == other.lentRights && p.warrant == other.warrant &&
		sameAnnotations(p.kustomization, other.kustomization)
}

// pathOf returns the directory that is built, which cannot be outside the artifact.
func pathOf(o *kustomization) string { return cmp.Or(path.Clean("/" + o.Spec.Path)[1:], ".") }

// client makes requests as the app's identity.
func (p *plan) client() *kube.Client {
	if p.account.Name == "" {
		return p.cluster.client
	}
	return p.cluster.client.As(p.account)
}

// exempt are the marks that people set on live objects with kubectl, which are not undone like other additions.
var exempt = []object.Path{
	{"metadata", "annotations", markPrefix + "prune"}, {"metadata", "labels", markPrefix + "prune"},
	{"metadata", "annotations", object.PruneAnnotation}, {"metadata", "annotations", object.ClusterAnnotation},
	{"metadata", "annotations", object.UninstallAnnotation},
	{"metadata", "annotations", meta.ReconcileRequestAnnotation}, {"metadata", "annotations", meta.ForceRequestAnnotation},
	{"metadata", "annotations", "reconcile.fluxcd.io/resetAt"}, {"spec", "suspend"},
}

// specOf describes the app of a run.
func (k *Kustomizations) specOf(r *run) *app.Spec {
	client := r.client()
	spec := &app.Spec{
		Config: engine.Config{
			Owner: OwnerOf(k.env.Namespace, r.ID()), Prune: true, PruneLimit: k.policy.PruneLimit, Preflight: true,
			Abandon: !r.Spec.Prune && !r.Deleted(), Retire: r.Deleted(), MovedTo: r.Annotations[object.ClusterAnnotation],
			Drift: engine.Strict, ManualManagers: k.clusters.manualManagers, Releases: k.releases.Holds(client, r.cluster.isHome),
			HealthRules: r.rules,
			StandIn: &engine.StandIn{
				Route: nameOf(r.ID()), Labels: map[string]string{nameLabel: r.Name, namespaceLabel: r.Namespace},
				Self: r.ID(), Inherited: parseInventory(r.Status.Inventory), Exempt: exempt, Warrant: r.warrant,
				Protects: func(id object.ID) string { return k.protects(r.plan, id) },
				Peers:    peers{k, r},
			},
		},
		Source: emptySource{}, Paths: []string{pathOf(r.kustomization)}, Renders: k.caches.of(k.env, r.Namespace),
		Recipe: k.recipeOf(r), Delivery: r.gates, Client: client, State: k.env.Client, Live: r.cluster.live,
	}
	if r.source != nil {
		spec.Source = r.source
	}
	return spec
}

// protects returns why an object must never be pruned, or "". A bootstrap directory has these objects, which weir
// itself needs, among its files.
func (k *Kustomizations) protects(p *plan, id object.ID) string {
	switch {
	case id.GroupKind == object.CRD && strings.HasSuffix(id.Name, ".fluxcd.io"):
		return "it defines a kind of Flux, and all that objects of that kind have deployed may go with it"
	case id.GroupKind == object.Namespace && id.Name == k.env.Namespace && p.cluster.isHome:
		return "weir runs in it, and keeps the state of every app there"
	}
	return ""
}

// referencesOf lists the ConfigMaps and Secrets that a Kustomization names.
func referencesOf(o *kustomization) (ids []object.ID) {
	add := func(kind, name string) {
		ids = append(ids, object.ID{GroupKind: object.GroupKind{Kind: kind}, Namespace: o.Namespace, Name: name})
	}
	if o.Spec.PostBuild != nil {
		for _, from := range o.Spec.PostBuild.SubstituteFrom {
			add(from.Kind, from.Name)
		}
	}
	if o.Spec.Decryption != nil && o.Spec.Decryption.SecretRef != nil {
		add(object.Secret.Kind, o.Spec.Decryption.SecretRef.Name)
	}
	if o.Spec.KubeConfig != nil && o.Spec.KubeConfig.SecretRef != nil {
		add(object.Secret.Kind, o.Spec.KubeConfig.SecretRef.Name)
	}
	return slices.Clip(ids)
}

// typed returns the spec in Flux's own type, whose methods know the defaults.
func typed(o *kustomization) kustomizev1.Kustomization {
	return kustomizev1.Kustomization{Spec: o.Spec}
}
