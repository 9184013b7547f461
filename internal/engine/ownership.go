package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// MovedToAnnotation is how a source hands an object over to another. Its value is the new owner's label.
const MovedToAnnotation = "weir.dev/moved-to"

// foreignManager is another tool that deploys objects, and marks them as its own.
type foreignManager struct {
	managers []string
	// claim names the owner that an object's marks give, if it has them.
	claim func(live *kube.Live) string
}

var foreignManagers = []foreignManager{
	{[]string{"kustomize-controller"}, func(live *kube.Live) string {
		const mark = "kustomize.toolkit.fluxcd.io/"
		return claimOf("Flux Kustomization", live.Labels[mark+"namespace"], live.Labels[mark+"name"])
	}},
	{[]string{"argocd-controller", "argocd-application-controller"}, func(live *kube.Live) string {
		app, _, _ := strings.Cut(live.Annotations["argocd.argoproj.io/tracking-id"], ":")
		app = cmp.Or(app, live.Labels["argocd.argoproj.io/instance"])
		if app == "" && managedBy(live, "argocd-controller", "argocd-application-controller") {
			app = live.Labels["app.kubernetes.io/instance"]
		}
		return claimOf("Argo CD application", "", app)
	}},
	fluxRelease,
	helmRelease,
}

var helmRelease = foreignManager{[]string{"helm", "helm-controller", "weir-helm"}, func(live *kube.Live) string {
	return ReleaseClaim(live.Annotations["meta.helm.sh/release-namespace"], live.Annotations["meta.helm.sh/release-name"])
}}

// fluxRelease is a HelmRelease of Flux v2. It labels the objects of its release, and not the release's records.
var fluxRelease = foreignManager{[]string{"helm-controller"}, func(live *kube.Live) string {
	const mark = "helm.toolkit.fluxcd.io/"
	return claimOf("Flux HelmRelease", live.Labels[mark+"namespace"], live.Labels[mark+"name"])
}}

// claimOn gives this manager's claim. A mark with no manager behind it counts only until weir has applied the object:
// after that it is left over, or comes from git.
func (f foreignManager) claimOn(live *kube.Live, applied bool) string {
	if applied && !managedBy(live, f.managers...) {
		return ""
	}
	return f.claim(live)
}

// Claimant names an owner of an object other than those given, or is "". Applied says whether the one who asks has
// applied the object. It is the rule for a source's files and for a release's chart alike.
func Claimant(live *kube.Live, applied bool, own ...string) string {
	claims := []string{SourceClaim(live.Labels[object.OwnerLabel])}
	for _, manager := range foreignManagers {
		claims = append(claims, manager.claimOn(live, applied))
	}
	return cmp.Or(slices.DeleteFunc(claims, func(claim string) bool { return slices.Contains(own, claim) })...)
}

// SourceClaim names the source of an owner label, as Claimant does.
func SourceClaim(label string) string {
	return claimOf("weir source", "", strings.Replace(label, ".", "/", 1))
}

// ReleaseClaim names a Helm release, as Claimant does.
func ReleaseClaim(namespace, name string) string { return claimOf("Helm release", namespace, name) }

// FluxReleaseClaim is Claimant for the HelmReleases of Flux v2 alone.
func FluxReleaseClaim(live *kube.Live, applied bool) string {
	return fluxRelease.claimOn(live, applied)
}

// Deployed reports whether an entry is that of a tool that deploys whole objects, whose fields go to the next owner.
func Deployed(entry kube.Entry) bool {
	return entry.Subresource == "" && (isForeign(entry) || clientSide(entry) || object.IsWeirManager(entry.Manager))
}

// isForeign reports whether an entry is that of one of the foreignManagers.
func isForeign(entry kube.Entry) bool {
	return slices.ContainsFunc(foreignManagers, func(f foreignManager) bool {
		return slices.Contains(f.managers, entry.Manager)
	})
}

func claimOf(what, namespace, name string) string {
	if name == "" {
		return ""
	}
	return what + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func managedBy(live *kube.Live, managers ...string) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry kube.Entry) bool {
		return slices.Contains(managers, entry.Manager)
	})
}

// otherOwner names whoever else owns an object, or is "".
func (r *Reconciler) otherOwner(id object.ID, live *kube.Live, lastUID string) string {
	if standIn := r.config.StandIn; standIn != nil {
		return cmp.Or(standIn.Peers.Owner(live), SourceClaim(live.Labels[object.OwnerLabel]))
	}
	owner := r.config.Owner
	ours := live.Labels[object.OwnerLabel] != "" || live.Applied(owner.Manager()) != nil
	if other := Claimant(live, ours, SourceClaim(owner.Label())); other != "" {
		return other
	}
	if !ours && string(live.UID) == lastUID && live.Applied(object.Owner{}.Manager()) != nil {
		return "a weir apply with no name"
	}
	return r.config.Migration.otherInstance(id, live, lastUID)
}

// refuseForeign stops at another's object, unless told to adopt it. One that
// was adopted from this source is not taken back, or the two would fight.
func (a *application) refuseForeign() (outcome, bool) {
	if standIn := a.run.config.StandIn; standIn != nil && a.live.Labels[object.OwnerLabel] == "" {
		return a.refusePeers(standIn.Peers)
	}
	other := a.run.reconciler.otherOwner(a.ID, a.live, a.entry.UID)
	adopt := a.run.config.Adopt || a.Adopt || a.run.config.Migration.marked(a.ID, a.live)
	taken := string(a.live.UID) == a.entry.UID
	if other == "" || OfferedTo(a.run.config.Owner, a.live) || adopt && (!taken || a.why == changed || a.run.pass.Reclaim) {
		return outcome{}, false
	}
	switch a.chartClaim(other) {
	case ChartDropped:
		return outcome{}, false
	case ChartUndecided:
		return waiting("needs " + other + " to give it up").retried(), true
	case ChartKeeps:
	}
	if taken {
		return refused("has been adopted by "+other,
			"Remove it from this repo: it will not be deleted. To take it back, use weir apply --adopt.").retried(), true
	}
	hint := "To take it over, use --adopt or annotate it " + object.AdoptAnnotation + `: "true".`
	label := a.live.Labels[object.OwnerLabel]
	isWeir := other == SourceClaim(label)
	if isWeir && !a.run.config.Owner.Named() {
		namespace, name, _ := strings.Cut(label, ".")
		hint = "To act as that source, use --name " + name + " --state-namespace " + namespace + ". " + hint
	} else if isWeir {
		hint += " If it has moved here from that source's paths in the same repo, " +
			"it is handed over once that source has synced."
	}
	return refused("belongs to "+other, hint).retried(), true
}
