package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// newChecker returns a checker for the deletions of this pass, which has read nothing yet.
func (x *run) newChecker() *safety.Checker {
	checker := &safety.Checker{
		Cluster: x.client, Namespaces: x.config.Namespaces, Name: x.name,
		Peers: x.listed, PeerLabels: labels.Set(x.config.ownerLabels()).String(),
	}
	for _, o := range x.pruning.orphans {
		if !o.entry.Keep {
			checker.Leaving = append(checker.Leaving, o.id)
		}
	}
	if x.pass.DryRun {
		// A dry run shows where the pass leads: a workload that it changes has replaced its pods by then.
		checker.Gone = func(id object.ID, _ *kube.Live) bool {
			action := x.outcomeOf(id).action
			return action == status.Deleted || action == status.Configured && stageOf(id.GroupKind) == workloadStage
		}
	}
	return checker
}

func (x *run) listed() []object.ID {
	var ids []object.ID
	for id := range x.ledger.All() {
		ids = append(ids, id)
	}
	return ids
}

// risk says what the deletion of an object would put at risk. For a HelmRelease, that is its uninstall.
func (x *run) risk(ctx context.Context, checker *safety.Checker, id object.ID, live *kube.Live) (safety.Risk, error) {
	if id.IsRelease() {
		return x.config.Releases.AtRisk(ctx, live, checker.Leaving)
	}
	risk, err := checker.Check(ctx, id, live)
	if risk.Verdict != safety.Safe {
		risk.Why = "it " + risk.Why
	}
	return risk, err
}

// unsafe gives the hold for a deletion that would, or might, harm more than the object.
func (d *deletion) unsafe(ctx context.Context, live *kube.Live) (outcome, bool) {
	var forContents outcome
	var hasContents bool
	if tierOf(d.id.GroupKind) == definitions {
		forContents, hasContents = d.listedContents(live)
	}
	if hasContents && (forContents.hold == ledger.InUse || !d.run.confirming) {
		return forContents, true
	}
	if verdict, protected := d.protected(); protected {
		return verdict, true
	}
	risk, err := d.run.risk(ctx, d.checker, d.id, live)
	switch {
	case err != nil:
		return held(ledger.Unchecked, "cannot check what would go with it: "+kube.Explain(err, nil, false)).retried(), true
	case hasContents: // a person who may overrule the hold must be told of all that would go
		return held(forContents.hold, cmp.Or(risk.Why, forContents.detail)), true
	case risk.Verdict == safety.Safe && d.run.pass.DryRun:
		return d.usedByNewPods()
	case risk.Verdict == safety.Safe, risk.Verdict == safety.Draining && d.run.pass.DryRun:
		return outcome{}, false
	case risk.Verdict == safety.Data:
		return held(ledger.HoldsData, risk.Why), true
	case d.run.outcomeOf(risk.User).action == status.Skipped:
		return held(ledger.ApplyFailed, risk.Why+", which is paused"), true
	}
	d.draining = risk.Verdict == safety.Draining
	return held(ledger.Needed, risk.Why).retried(), true
}

// usedByNewPods finds a workload that a dry run has left unwritten, and that would use the object.
func (d *deletion) usedByNewPods() (outcome, bool) {
	if !slices.Contains(object.UsedByPods, d.id.GroupKind) {
		return outcome{}, false
	}
	for _, item := range d.run.desired.Items {
		uses := slices.ContainsFunc(item.Needs, func(ref object.Ref) bool { return ref.In(item.ID.Namespace) == d.id })
		if uses && d.run.outcomeOf(item.ID).action.Changes() {
			return held(ledger.Needed, "it is still used by "+d.run.name(item.ID)), true
		}
	}
	return outcome{}, false
}

// contains reports whether deleting a Namespace or CRD would delete an object. A kind
// that cannot be looked up counts if its group fits.
func (x *run) contains(ctx context.Context, container, id object.ID, version string) bool {
	if container.GroupKind == object.Namespace {
		return id.Namespace == container.Name
	}
	plural, group, _ := strings.Cut(container.Name, ".")
	if id.Group != group {
		return false
	}
	resource, err := x.client.AnyVersion(ctx, id.GroupKind, version)
	return resource.Plural == plural || err != nil && !kindIsGone(err)
}

// listedContents finds what the ledger lists in a Namespace or CRD, and this pass has not deleted.
func (d *deletion) listedContents(live *kube.Live) (outcome, bool) {
	defines := object.DefinitionOf(live.Fields()).GroupKind
	var wanted, pending, paused []object.ID
	for id, entry := range d.run.ledger.All() {
		if d.id.GroupKind == object.Namespace && id.Namespace == d.id.Name ||
			d.id.GroupKind == object.CRD && id.GroupKind == defines {
			switch entry.Hold.Reason {
			case ledger.Ignored:
				paused = append(paused, id)
			case "":
				wanted = append(wanted, id)
			default:
				pending = append(pending, id)
			}
		}
	}
	paused = slices.DeleteFunc(paused, d.run.going)
	if len(paused) > 0 {
		return held(ledger.InUse,
			d.run.name(slices.MinFunc(paused, object.ID.Compare))+" is paused, and would go with it"), true
	}
	var names []string
	slices.SortFunc(wanted, object.ID.Compare)
	for _, id := range wanted {
		switch o := d.run.outcomeOf(id); {
		case d.run.going(id), o.action == status.Abandoned: // a list will find one that is released
		case o.action == status.Failed && d.run.desired.Get(id) == nil, o.action == status.Held, o.action == untried:
			pending = append(pending, id)
		default:
			return held(ledger.InUse, d.run.name(id)+" is still in git, and would go with it"), true
		}
	}
	slices.SortFunc(pending, object.ID.Compare)
	for _, id := range pending {
		if !d.run.going(id) && d.run.outcomeOf(id).action != status.Abandoned {
			names = append(names, d.run.name(id))
		}
	}
	return held(ledger.ContentsHeld, "it holds "+enumerate(names)+", not yet deleted"), len(names) > 0
}

// going reports whether an object has been deleted, in this pass or an earlier one.
func (x *run) going(id object.ID) bool {
	o := x.outcomeOf(id)
	state, seen := x.store.Get(id)
	return o.action == status.Deleted || x.desired.Get(id) == nil && seen && (state.Gone || state.Terminating)
}
