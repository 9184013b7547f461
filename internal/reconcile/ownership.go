package reconcile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// movedToAnnotation is how a source hands an object over to another. Its value is the new owner's label.
const movedToAnnotation = "weir.dev/moved-to"

// rival is another tool that deploys objects, and marks them as its own.
type rival struct {
	managers []string
	// claim names the owner that an object's marks give, if it has them.
	claim func(live *kube.Live) string
}

var rivals = []rival{
	{[]string{"kustomize-controller"}, func(live *kube.Live) string {
		const mark = "kustomize.toolkit.fluxcd.io/"
		return claimOf("Flux Kustomization", live.Labels[mark+"namespace"], live.Labels[mark+"name"])
	}},
	{[]string{"argocd-controller", "argocd-application-controller"}, func(live *kube.Live) string {
		app, _, _ := strings.Cut(live.Annotations["argocd.argoproj.io/tracking-id"], ":")
		if app = cmp.Or(app, live.Labels["argocd.argoproj.io/instance"]); app == "" && managedBy(live, "argocd-controller", "argocd-application-controller") {
			app = live.Labels["app.kubernetes.io/instance"]
		}
		return claimOf("Argo CD application", "", app)
	}},
	{[]string{"helm", "helm-controller"}, func(live *kube.Live) string {
		return claimOf("Helm release", live.Annotations["meta.helm.sh/release-namespace"], live.Annotations["meta.helm.sh/release-name"])
	}},
}

func claimOf(what, namespace, name string) string {
	if name == "" {
		return ""
	}
	return what + " " + strings.TrimPrefix(namespace+"/"+name, "/")
}

func managedBy(live *kube.Live, managers ...string) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry kube.Entry) bool { return slices.Contains(managers, entry.Manager) })
}

// otherOwner names whoever else owns an object, or is "". A mark with no
// manager behind it counts only until the source has applied the object: after
// that it is left over, or comes from git.
func (r *Reconciler) otherOwner(id object.ID, live *kube.Live, lastUID string) string {
	owner := r.config.Owner
	label := live.Labels[object.OwnerLabel]
	if label != "" && label != owner.Label() {
		return "weir source " + strings.Replace(label, ".", "/", 1)
	}
	ours := label != "" || live.Applied(owner.Manager()) != nil
	for _, rival := range rivals {
		if claim := rival.claim(live); claim != "" && (!ours || managedBy(live, rival.managers...)) {
			return claim
		}
	}
	if !ours && string(live.UID) == lastUID && live.Applied(object.Owner{}.Manager()) != nil {
		return "a weir apply with no name"
	}
	return r.config.Forerunner.rival(id, live, lastUID)
}

// refuseForeign stops at another's object, unless told to adopt it. One that
// was adopted from this source is not taken back, or the two would fight.
func (a *application) refuseForeign() (outcome, bool) {
	other := a.otherOwner(a.ID, a.live, a.entry.UID)
	adopt := a.config.Adopt || a.Adopt || a.config.Forerunner.marked(a.ID, a.live)
	taken := string(a.live.UID) == a.entry.UID
	handedOver := a.config.Owner.Named() && a.live.Annotations[movedToAnnotation] == a.config.Owner.Label()
	switch {
	case other == "", handedOver, adopt && (!taken || a.why == changed || a.Reclaim):
		return outcome{}, false
	case taken:
		return refused("has been adopted by "+other, "Remove it from this repo: it will not be deleted. To take it back, use weir apply --adopt.").retried(), true
	}
	hint := "To take it over, use --adopt or annotate it " + object.AdoptAnnotation + `: "true".`
	if source, isWeir := strings.CutPrefix(other, "weir source "); isWeir && !a.config.Owner.Named() {
		namespace, name, _ := strings.Cut(source, "/")
		hint = "To act as that source, use --name " + name + " --state-namespace " + namespace + ". " + hint
	} else if isWeir {
		hint += " If it has moved here from that source's paths in the same repo, it is handed over once that source has synced."
	}
	return refused("belongs to "+other, hint).retried(), true
}
