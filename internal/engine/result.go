package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Result is how a pass left things. It does not change.
type Result struct {
	status.Sync
	Desired *Desired
	// Unrendered are the objects that it has applied, and whose units do not render now.
	Unrendered []*Item
	Objects    status.Objects
	// Whole is set if all that git asks for has been applied.
	Whole bool
	// Settled is the same, but lets a paused object be behind git.
	Settled bool
	// Due is the earliest retry that an object asks for, or zero.
	Due time.Time
	// Retry is set if the pass as a whole is worth trying again, and Polls if it waits for what no watch shows.
	Retry, Polls bool
	// CutShort is set if the server could not be reached, and the pass gave up.
	CutShort bool
	// Waited is set if the whole commit had to wait, so that the pass could only repair.
	Waited bool
	// Draining is set if a deletion waits for pods to shut down, and Queued if one waits for a finalizer.
	Draining, Queued bool

	outcomes        map[object.ID]outcome
	preflightFailed bool
	// laterReleases are the HelmReleases whose wave has not begun, each with the outlook of that wait.
	laterReleases map[object.ID]outlook
}

// ActionOf gives what became of an object: unchanged, if there is nothing to say.
func (r *Result) ActionOf(id object.ID) (action status.Action, detail string) {
	o, found := r.outcomes[id]
	switch {
	case !found:
		return status.Unchanged, ""
	case o.action == leftAlone:
		return status.Skipped, cmp.Or(o.detail, "its file failed to render, so it is left as it is")
	}
	return o.action, o.detail
}

// TroublesOf gives the problems and the drift of one object.
func (r *Result) TroublesOf(id object.ID) ([]object.Problem, []status.Drift) {
	name := r.Desired.Names.Of(id)
	problems := slices.DeleteFunc(slices.Clone(r.Problems), func(p object.Problem) bool { return p.ID != name })
	return problems, slices.Clone(r.outcomes[id].drift)
}

// Refused reports whether the preflight kept the whole commit out.
func (r *Result) Refused() bool { return r.preflightFailed }

// Behind reports whether an object is not as git has it, other than by a person's wish, and whether waiting cannot help.
func (r *Result) Behind(id object.ID) (behind, forGood bool) {
	if outlook, later := r.laterReleases[id]; later {
		return true, outlook == doomed
	}
	o := r.outcomes[id]
	forGood = o.action == status.Failed || o.action == leftAlone && o.detail == "" || o.outlook == doomed
	return forGood || o.action == status.Waiting || o.skipsChange(), forGood
}

// ChangedOfKind lists the objects of a kind that are, or would be, applied or deleted.
func (r *Result) ChangedOfKind(kind object.GroupKind) (ids []object.ID) {
	for _, item := range r.Desired.Items {
		// A manifest may fail only for want of its CRD.
		if item.ID.GroupKind == kind && r.outcomes[item.ID].action != status.Skipped && !item.Duplicate &&
			object.Errors(item.Notes) == 0 {
			ids = append(ids, item.ID)
		}
	}
	for id, o := range r.outcomes {
		if id.GroupKind == kind && o.action == status.Deleted {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	return ids
}

// Unserved reports whether git has an object of a kind that the server did not know.
func (r *Result) Unserved() bool { return r.Desired.unserved }

// Doomed reports whether an object waits for something that has failed for good.
func (r *Result) Doomed(id object.ID) bool { return r.outcomes[id].outlook == doomed }

// Deferred reports whether an object waits only because the turn of its wave has not come.
func (r *Result) Deferred(id object.ID) bool { return r.outcomes[id].reason == earlierWave }

// AwaitsRetry reports whether an object waits for something that has failed, and that its controller tries again.
func (r *Result) AwaitsRetry(id object.ID) bool { return r.outcomes[id].outlook == retrying }

func (x *run) result() *Result {
	r := &Result{
		Desired:    x.desired,
		outcomes:   x.outcomes,
		Retry:      x.retry || x.desired.unserved,
		Polls:      len(x.probes.answers) > 0,
		Waited:     x.pass.Wait != "",
		CutShort:   x.breaker.tripped() != nil,
		Draining:   x.pruning.draining,
		Queued:     x.pruning.queued,
		Unrendered: x.unrendered(),

		preflightFailed: x.preflightFailed,
	}
	r.Whole = len(x.pass.Render.Failed) == 0 && len(x.problems) == 0
	r.Settled = r.Whole
	r.Objects.Total = len(x.desired.Items)
	for id, o := range x.outcomes {
		if o.action == untried {
			r.Retry = true
			o = x.interrupted(id)
			x.outcomes[id] = o
		}
		if item := x.desired.Get(id); item != nil {
			r.count(o)
			x.noteUnrepaired(item, o)
		}
	}
	r.Objects.Applied = r.Objects.Total - r.Objects.Failed - r.Objects.Waiting - r.Objects.Skipped
	x.problems = slices.Concat(x.problems, x.pass.Render.Problems, x.desired.Warnings, x.ledger.Problems(), x.unsearched())
	x.tally()
	x.report.Counts.Unchanged = r.Objects.Applied - x.report.Counts.Created - x.report.Counts.Configured
	if !x.pass.DryRun {
		r.Due = pace.Earliest(x.memory.sweep(x.remains), x.pruning.due)
		r.Due = pace.Earliest(r.Due, x.reconciler.lastApplied.sweep(x.stuck))
	}
	if op := x.operation; op != nil {
		r.Due, r.laterReleases = pace.Earliest(r.Due, op.due), op.later
	}
	r.Sync = x.report
	return r
}

// noteUnrepaired adds its drift to the outcome of an object that the pass could not apply.
func (x *run) noteUnrepaired(item *Item, o outcome) {
	stuck := !o.settled() || o.action == status.Skipped && o.reason != pausedByAnnotation && !item.Ignore
	if !stuck || item.Hook != nil || x.pass.DryRun || !x.config.Owner.Named() {
		return
	}
	o.drift = x.unrepaired(item.ID, x.known(item.ID))
	x.outcomes[item.ID] = o
}

// remains reports whether a remembered outcome is still the object's. If this
// pass has reached another with no request, a retry of the old one would never be made.
func (x *run) remains(id object.ID, remembered outcome) bool {
	o, found := x.outcomes[id]
	if !found || o.noRequest || o.action == leftAlone || o.action == status.Held && !o.retry {
		return false
	}
	return o.action.Changes() || o.action == remembered.action && o.detail == remembered.detail
}

// interrupted is the outcome of a step that the pass did not get to.
func (x *run) interrupted(id object.ID) outcome {
	if m, found := x.memory.recall(id); found && !m.settled() {
		return m.outcome
	}
	return waiting("was not reached before the sync was cut short")
}

func (r *Result) count(o outcome) {
	r.Whole = r.Whole && o.settled() && !o.behind
	r.Settled = r.Settled && o.settled() && !o.skipsChange()
	switch o.action {
	case status.Failed:
		r.Objects.Failed++
	case status.Waiting:
		r.Objects.Waiting++
	case status.Skipped:
		r.Objects.Skipped++
	default:
	}
}

// tally puts the outcomes in the report.
func (x *run) tally() {
	report := &x.report
	report.Problems = append(report.Problems, x.problems...)
	// A first sync changes every object, and lists that grew by steps would set its peak of memory.
	ids, changes := make([]object.ID, 0, len(x.outcomes)), 0
	counts := map[status.Action]int{}
	for id, o := range x.outcomes {
		ids = append(ids, id)
		counts[o.action]++
		if o.action.Changes() {
			changes++
		}
	}
	slices.SortFunc(ids, object.ID.Compare)
	report.Changes = slices.Grow(report.Changes, changes)
	for _, id := range ids {
		o := x.outcomes[id]
		report.Drift = append(report.Drift, o.drift...)
		report.Problems = append(report.Problems, x.problemsOf(id, o)...)
		switch {
		case o.action.Changes():
			report.Changes = append(report.Changes, x.change(id, o))
		case o.action == status.Waiting, o.action == untried:
			report.Waiting = append(report.Waiting, x.change(id, o))
		case o.action == status.Skipped:
			report.Skipped = append(report.Skipped, x.change(id, o))
		case o.action == status.Held:
			entry, _ := x.ledger.Get(id)
			report.Held = append(report.Held, withDataByKind(x.describeHold(id, entry.UID, o)))
		}
	}
	for _, action := range status.Actions {
		*report.Counts.Of(action) = counts[action]
	}
	object.SortProblems(report.Problems)
	report.Seconds = time.Since(report.Started).Seconds()
}

func (x *run) change(id object.ID, o outcome) status.Change {
	change := status.Change{ID: x.name(id), Action: o.action, Detail: o.detail, Repair: o.repair, Hook: o.hook, Diff: o.diff}
	change.Subject.ID = id
	if item := x.desired.Get(id); item != nil {
		change.Origin = item.Origin
	}
	return change
}

func (x *run) problemsOf(id object.ID, o outcome) []object.Problem {
	var problems []object.Problem
	var origin object.Origin
	if item := x.desired.Get(id); item != nil {
		if o.action == status.Failed && len(item.Faults) > 0 {
			return item.Faults
		}
		origin = item.Origin
	}
	if o.action == status.Failed {
		problems = append(problems, object.Problem{
			Severity: object.Error, Origin: origin, ID: x.name(id), Message: o.detail, Hint: o.hint,
		})
	}
	for _, w := range o.warnings {
		problems = append(problems, object.Problem{
			Severity: object.Warning, Origin: origin, ID: x.name(id), Message: w.message, Hint: w.hint,
		})
	}
	return problems
}

func (x *run) describeHold(id object.ID, uid string, o outcome) status.Hold {
	hold := status.Hold{
		ID:      x.name(id),
		Object:  id,
		UID:     uid,
		Reason:  string(o.hold),
		Detail:  o.detail,
		Blocked: blocked(o.hold),
	}
	hold.Passing = o.hold.Passing() && o.outlook != doomed
	if o.hold == ledger.HoldsData {
		hold.Data = o.detail
	}
	return hold
}

// withDataByKind marks a hold that has come before the look at the cluster, if the object's kind alone tells.
func withDataByKind(hold status.Hold) status.Hold {
	if why := safety.Storage(hold.Object.GroupKind, nil); why != "" && hold.Data == "" && !hold.Blocked {
		hold.Data = "it " + why
	}
	return hold
}
