package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// otherOrigin holds what was applied from another repo or other paths.
func (x *run) otherOrigin(o orphan) (ledger.Hold, bool) {
	was := x.ledger.Head().Origin
	if was.Equal(x.Origin) || o.entry.Hold.Reason.Stands() {
		return ledger.Hold{}, false
	}
	detail := "the ledger does not say which repo it was written for"
	if was.Repo != "" && was.Repo != x.Origin.Repo {
		detail = "the ledger was written for another repo, " + was.Repo
	} else if was.Repo != "" {
		detail = "the ledger was written for other paths: " + strings.Join(was.Paths, ", ")
	}
	return ledger.Hold{Reason: ledger.OtherOrigin, Detail: detail}, true
}

// doubts are the facts of a pass that bear on every deletion.
type doubts struct {
	// unapplied is a new object that is not in the cluster: what left git may be its old self.
	unapplied string
	// stuck finds a workload whose update is not applied, in each namespace: it may still use the old config.
	stuck map[string]string
	// skipped says why each unit that is left out for what it holds is left out.
	skipped map[string]string
	// used finds a desired object in each Namespace and each CRD, by the container's ID.
	used map[object.ID]string
}

func (x *run) doubts(ctx context.Context, orphans []orphan) doubts {
	d := doubts{stuck: map[string]string{}, skipped: map[string]string{}, used: map[object.ID]string{}}
	for _, skip := range x.Render.Skipped {
		d.skipped[skip.Unit] = skip.Reason
	}
	for _, item := range x.desired.Items {
		if o := x.outcomeOf(item.ID); o.settled() && o.action != untried && !o.behind {
			continue
		}
		entry, _ := x.ledger.Get(item.ID)
		if entry.UID == "" && d.unapplied == "" {
			d.unapplied = x.name(item.ID)
		}
		if entry.Digest != item.Digest && tierOf(item.ID.GroupKind) == workloads && d.stuck[item.ID.Namespace] == "" {
			d.stuck[item.ID.Namespace] = x.name(item.ID)
		}
	}
	for _, o := range orphans {
		if tierOf(o.id.GroupKind) == definitions {
			if i := slices.IndexFunc(x.desired.Items, func(item *Item) bool { return x.contains(ctx, o.id, item.ID, item.Version) }); i >= 0 {
				d.used[o.id] = x.name(x.desired.Items[i].ID)
			}
		}
	}
	return d
}

// judge gives the outcome of an orphan that is not to be looked at in this pass.
// Where several holds apply, the one that is hardest to lift comes first.
func (x *run) judge(o orphan, d doubts) (outcome, bool) {
	stored := o.entry.Hold
	switch {
	case !x.config.Allows(o.id):
		return held(ledger.InUse, "it is "+outOfBounds), true
	case o.seen && o.state.Gone:
		return outcome{}, false
	case o.state.Terminating && o.state.UID == o.entry.UID:
		return lingers(o.state.Health.Reason), true
	case stored.Reason.Stands():
		return held(stored.Reason, stored.Detail), true
	case x.Render.Unknown(o.entry.Unit) && stored.Reason == "":
		return outcome{action: left}, true
	case d.used[o.id] != "":
		return held(ledger.InUse, d.used[o.id]+" is still in git, and would go with it"), true
	case len(x.Render.Failed) > 0:
		return held(ledger.RenderFailed, "it may have moved to "+enumerate(x.Render.Failed)+", which failed to render"), true
	case d.skipped[o.entry.Unit] != "":
		return held(ledger.RenderFailed, fmt.Sprintf("%s is still there, but is now skipped: %s", o.entry.Unit, d.skipped[o.entry.Unit])), true
	case o.entry.Keep:
		return outcome{}, false
	case !x.config.Prune:
		return held(ledger.PruningOff, "it left git, and pruning is off"), true
	case len(x.desired.Items) == 0:
		return held(ledger.EmptyRender, "the render was empty"), true
	}
	return x.judgeByOutcomes(o, d)
}

func (x *run) judgeByOutcomes(o orphan, d doubts) (outcome, bool) {
	isConfig := slices.Contains([]object.GroupKind{object.ConfigMap, object.Secret, object.ServiceAccount}, o.id.GroupKind)
	switch {
	case x.preflightFailed:
		return held(ledger.ApplyFailed, "the preflight failed"), true
	case d.unapplied != "":
		return held(ledger.ApplyFailed, "it may have been renamed to "+d.unapplied+", which is not applied"), true
	case isConfig && d.stuck[o.id.Namespace] != "":
		return held(ledger.ApplyFailed, "it may still be used by "+d.stuck[o.id.Namespace]+", whose change is not applied"), true
	case o.state.Ignored:
		return held(ledger.Ignored, "it is "+pausedLive), true
	}
	return outcome{}, false
}

// left is the action for an object that is neither desired nor to be deleted, and is not counted.
const left status.Action = "left"

// lingers is the outcome of an object that has been deleted and is not yet gone.
func lingers(reason string) outcome {
	return outcome{action: left, detail: reason, warnings: []warning{{message: "left git and is " + reason}}}
}
