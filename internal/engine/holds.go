package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// otherOrigin holds what was applied from another repo or other paths.
func (x *run) otherOrigin(o orphan) (ledger.Hold, bool) {
	was := x.ledger.Head().Origin
	if was.Equal(x.pass.Origin) || o.entry.Hold.Reason.Stands() || x.config.Retire || x.config.Abandon {
		return ledger.Hold{}, false
	}
	detail := "the ledger was written for another default namespace, " + was.DefaultNamespace
	switch {
	case was.Repo == "":
		detail = "the ledger does not say which repo it was written for"
	case was.Cluster != x.pass.Origin.Cluster:
		detail = otherCluster(was)
	case was.Repo != x.pass.Origin.Repo:
		detail = "the ledger was written for another repo, " + was.Repo
	case !slices.Equal(was.Paths, x.pass.Origin.Paths):
		detail = "the ledger was written for other paths: " + strings.Join(was.Paths, ", ")
	}
	return ledger.Hold{Reason: ledger.OtherOrigin, Detail: detail}, true
}

func otherCluster(was ledger.Origin) string {
	return "the ledger was written for another cluster, " + cmp.Or(was.Cluster, "the one that weir runs in")
}

// checkCluster stops a pass whose kubeconfig has been pointed elsewhere. It would deploy everything to a cluster that
// may not be meant, and lose track of the objects in the old one.
func (r *Reconciler) checkCluster(pass Pass) error {
	was := r.Ledger().Head().Origin
	if was.Repo == "" || was.Cluster == pass.Origin.Cluster || r.config.Adopt || r.config.MovedTo == r.client.Server() {
		return nil
	}
	confirm := "sync it once with adoption on."
	if r.config.StandIn != nil {
		confirm = "annotate it " + object.ClusterAnnotation + ": " + r.client.Server()
	}
	return &object.HintedError{
		Err:  errors.New("nothing is applied, since " + otherCluster(was)),
		Hint: "Check the kubeconfig. If the app is to move, or the server has a new address, " + confirm,
	}
}

// doubts are the facts of a pass that bear on every deletion.
type doubts struct {
	// unapplied is a new object that is not in the cluster: what left git may be its old self.
	unapplied string
	// stuck finds a workload whose update is not applied, in each namespace: it may still use the old config.
	stuck map[string]string
	// moved finds an object that is new and skipped, by its kind and name.
	moved map[object.Ref]string
	// unread says why a unit that is still there no longer yields its objects.
	unread map[string]string
	// used finds a desired object in each Namespace and each CRD, by the container's ID.
	used map[object.ID]string
}

// doubts gives those that follow from the pass's applies.
func (x *run) doubts() doubts {
	d := doubts{
		stuck:  map[string]string{},
		moved:  map[object.Ref]string{},
		unread: map[string]string{},
		used:   map[object.ID]string{},
	}
	for id, o := range x.outcomes {
		if item := x.desired.Get(id); item != nil && item.Hook == nil {
			x.doubt(&d, item, o)
		}
	}
	return d
}

// doubtOrphans adds those that follow from what has left git.
func (x *run) doubtOrphans(ctx context.Context, d doubts, orphans []orphan) {
	for _, o := range orphans {
		if _, seen := d.unread[o.entry.Unit]; !seen {
			d.unread[o.entry.Unit] = x.pass.Render.WhyUnread(o.entry.Unit)
		}
		if tierOf(o.id.GroupKind) == definitions {
			i := slices.IndexFunc(x.desired.Items, func(item *Item) bool {
				return x.contains(ctx, o.id, item.ID, item.Version)
			})
			if i >= 0 {
				d.used[o.id] = x.name(x.desired.Items[i].ID)
			}
		}
	}
}

// doubt notes an object that is not as git has it. One that is skipped may
// stay so for good, and therefore holds back only what it is known to bear on.
func (x *run) doubt(d *doubts, item *Item, o outcome) {
	entry, _ := x.ledger.Get(item.ID)
	name, workload := x.name(item.ID), tierOf(item.ID.GroupKind) == workloads
	first := func(old string) string { return min(cmp.Or(old, name), name) } // the same in every pass
	switch {
	case !o.settled() || o.action == untried || o.skipsChange():
		if entry.UID == "" {
			d.unapplied = first(d.unapplied)
		}
		if workload && entry.Digest != item.Digest {
			d.stuck[item.ID.Namespace] = first(d.stuck[item.ID.Namespace])
		}
	case o.action == status.Skipped && entry.UID == "":
		ref := object.Ref{GroupKind: item.ID.GroupKind, Name: item.ID.Name}
		d.moved[ref] = first(d.moved[ref])
	}
}

// judge gives the outcome of an orphan that is not to be looked at in this pass.
// Where several holds apply, the one that is hardest to lift comes first.
func (x *run) judge(o orphan, d doubts) (outcome, bool) {
	stored := o.entry.Hold
	switch {
	case !x.config.Allows(o.id):
		return held(ledger.InUse, "it is "+outOfBounds), true
	case x.inBrokenUnit(o.entry) && (o.entry.UID != "" || !o.state.Gone):
		return outcome{action: leftAlone, drift: x.unrepaired(o.id, x.known(o.id))}, true
	case o.gone() && !x.awaitsItsWave(o.entry):
		return outcome{}, false
	case o.state.Terminating && o.state.UID == o.entry.UID:
		return stillTerminating(o.state.Health.Reason), true
	case x.config.Abandon && len(x.pass.Render.Failed) == 0 && x.pruningWaits() == "" && !x.preflightFailed:
		return outcome{}, false
	case stored.Reason.Stands():
		return held(stored.Reason, stored.Detail), true
	}
	return x.judgeByRender(o, d)
}

// pruningWaits is why the commit has not come as far as its deletions, or "".
func (x *run) pruningWaits() string { return cmp.Or(x.pass.Wait, x.pruning.waits) }

// awaitsItsWave reports whether an object has left git with a commit whose hooks or waves have not let it go yet.
// Until they do, the app still has it.
func (x *run) awaitsItsWave(entry ledger.Entry) bool {
	return x.pruning.waits != "" && x.wasWaiting(entry)
}

// wasWaiting reports whether that was so in the last pass.
func (x *run) wasWaiting(entry ledger.Entry) bool {
	return entry.Hold.Reason == ledger.Waits && entry.Run == nil && x.pass.Wait == "" && !x.config.Retire &&
		x.ledger.Head().Operation.Open()
}

func (x *run) judgeByRender(o orphan, d doubts) (outcome, bool) {
	unread := cmp.Or(d.unread[o.entry.Unit], x.pass.Render.WhyNotGenerated(o.entry.Unit, o.entry.Generation))
	switch {
	case d.used[o.id] != "":
		return held(ledger.InUse, d.used[o.id]+" is still in git, and would go with it"), true
	case len(x.pass.Render.Failed) > 0:
		return held(ledger.RenderFailed, movedToFailed(x.pass.Render.Failed)), true
	case unread != "" && !o.entry.Keep && !x.config.Retire:
		return held(ledger.RenderFailed, unread), true
	case x.pruningWaits() != "" && (o.entry.Hold.Reason == ledger.PruningOff || o.entry.Hold.Reason.Decided()):
		return held(o.entry.Hold.Reason, o.entry.Hold.Detail), true // It left with an earlier commit.
	case x.pruningWaits() != "":
		return held(ledger.Waits, "its app "+x.pruningWaits()), true
	case o.entry.Run.Running() && !x.config.Retire:
		return held(ledger.Waits, "it is a hook that is still running"), true
	case o.entry.Keep:
		return outcome{}, false
	case o.entry.Hold.Reason == ledger.Confirmed:
	case !x.config.Prune:
		return held(ledger.PruningOff, "it left git, and pruning is off"), true
	case len(x.desired.Items) == 0 && !x.config.Retire:
		return held(ledger.EmptyRender, "the render was empty"), true
	}
	return x.judgeByOutcomes(o, d)
}

func (x *run) judgeByOutcomes(o orphan, d doubts) (outcome, bool) {
	renamed := cmp.Or(d.unapplied, d.moved[object.Ref{GroupKind: o.id.GroupKind, Name: o.id.Name}])
	switch {
	case x.preflightFailed:
		return held(ledger.ApplyFailed, "the preflight failed"), true
	case renamed != "":
		return held(ledger.ApplyFailed, renamedTo(renamed)), true
	case isConfig(o.id) && d.stuck[o.id.Namespace] != "":
		return held(ledger.ApplyFailed,
			"it may still be used by "+d.stuck[o.id.Namespace]+", whose change is not applied"), true
	case o.state.Ignored:
		return held(ledger.Ignored, "it is "+pausedLive), true
	}
	return outcome{}, false
}

func movedToFailed(units []string) string {
	return "it may have moved to " + enumerate(units) + ", which failed to render"
}

func renamedTo(name string) string {
	return "it may have been renamed to " + name + ", which is not applied"
}

func isConfig(id object.ID) bool {
	return id.GroupKind == object.ConfigMap || id.GroupKind == object.Secret || id.GroupKind == object.ServiceAccount
}

// stillTerminating is the outcome of an object that has been deleted and is not yet gone.
func stillTerminating(reason string) outcome {
	return outcome{action: leftAlone, detail: reason, warnings: []warning{{message: "left git and is " + reason}}}
}
