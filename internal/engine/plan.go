package engine

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// stepReason is the reason that an object needs a request.
type stepReason int

const (
	// changed is a manifest that the ledger does not have.
	changed stepReason = iota + 1
	// reapplied is an object that is sent only because the user said so.
	reapplied
	// drifted is a live object that may not be what was applied.
	drifted
	// hasAdditions is one with fields that a person has set.
	hasAdditions
)

// known is what the ledger and the watches say of an object.
type known struct {
	entry ledger.Entry
	state kube.State
	// seen is false if the watches cannot say, and then the state is Gone.
	seen bool
}

func knownOf(id object.ID, entries *ledger.Ledger, store *kube.Store) (k known) {
	k.entry, _ = entries.Get(id)
	k.state, k.seen = store.Get(id)
	return k
}

// step is an object that needs a request.
type step struct {
	*Item
	// known is shared by the steps of new objects, and so must be copied before it is changed.
	*known
	why stepReason
	// reports is set if drift is only to be reported.
	reports bool
	// restores is set if the manifest is the one that was last applied, and no longer git's.
	restores bool
	// hook is set if the step is to start one.
	hook *hookStart
}

// unlisted is what is known of an object that the ledger does not have.
var unlisted = known{state: kube.State{Gone: true}}

// clone gives a step that shares nothing that may change.
func (s step) clone() *step {
	s.known = new(*s.known)
	return &s
}

// kept is a step as a plan keeps it. A first sync has one for each object, so this is most of its memory.
func (s step) kept() *step {
	if *s.known != unlisted {
		return s.clone()
	}
	s.known = &unlisted
	return &s
}

// ended is how a Job finished, if it has been seen to.
func (k known) ended() object.Condition {
	if k.state.UID == k.entry.UID {
		return cmp.Or(k.state.Ended, k.entry.Ended)
	}
	return k.entry.Ended
}

// jobCompleted reports whether the step's Job has run, so that its going is the work of its TTL.
// If its end was not seen, it is taken to have: running it twice could do more harm.
func (s *step) jobCompleted() bool {
	unfinished := s.entry.Pending || s.state.UID == s.entry.UID && s.ended() == ""
	return s.Expires && s.entry.Digest == s.Digest && !unfinished
}

// inputs are those of the step's outcome. Drift that is not repaired takes fields
// out of the fingerprint for good, so from then on any change to the object counts.
func (s *step) inputs() inputs {
	of := inputsOf(s.Digest, s.state)
	if s.reports && s.why == drifted && !s.state.Gone {
		of.version = s.state.Version
		if s.state.Generation > 0 {
			of.version = strconv.FormatInt(s.state.Generation, 10)
		}
	}
	return of
}

// orphan is an object that the ledger lists and git does not.
type orphan struct {
	id object.ID
	known
}

// plan is the work of one pass.
type plan struct {
	steps   []*step
	orphans []orphan
	// outcomes are those that are known with no request. An object with neither step nor outcome is unchanged.
	outcomes map[object.ID]outcome
	// outdatedEntries are the objects whose entries need only their unit, marks or hold brought up to date.
	outdatedEntries []*step
	// open are the objects that are not simply as git has them. Each is looked at again by the next plan.
	open []object.ID
}

// planner is all that a plan is made from. It makes no request and changes nothing.
type planner struct {
	config  Config
	pass    Pass
	desired *Desired
	ledger  *ledger.Ledger
	live    func(object.ID) (kube.State, bool)
	recall  func(object.ID) (memo, bool)
	// tried reports whether a superseded pass has just made the object's retry.
	tried func(object.ID) bool
	now   time.Time
}

func (x *run) planner() planner {
	return planner{
		config: x.config, pass: x.pass, desired: x.desired, ledger: x.ledger,
		live: x.live, recall: x.memory.recall, tried: x.carried.tried, now: time.Now(),
	}
}

// plan looks only at the objects that are dirty or open, unless anything may have changed.
func (x *run) plan() plan {
	r := x.reconciler
	pl := x.planner()
	dirty, all := x.store.TakeDirty()
	var p plan
	if all || r.planAll || x.pass.Full || x.pass.Reapply || x.pass.Retry == RetryAll && !x.followsAllKinds() {
		p = pl.planAll()
	} else {
		p = pl.planOnly(append(dirty, r.open...))
	}
	r.open, r.planAll = p.open, false
	return p
}

func (x *run) followsAllKinds() bool {
	for kind := range x.ledger.Kinds() {
		if !x.store.FollowsKind(kind) {
			return false
		}
	}
	return true
}

// live is the store's picture. A full sync trusts it only as far as watches keep it.
func (x *run) live(id object.ID) (kube.State, bool) {
	if x.pass.Retry == RetryAll && !x.store.Follows(id) {
		return kube.State{Gone: true}, false
	}
	return x.store.Get(id)
}

// planAll goes through every object.
func (pl planner) planAll() plan {
	var others []object.ID
	for id := range pl.ledger.All() {
		if pl.desired.Get(id) == nil {
			others = append(others, id)
		}
	}
	return pl.planFor(pl.desired.Items, others)
}

// planOnly gives the same plan, if all other objects were unchanged in the last one and nothing has happened to them.
func (pl planner) planOnly(ids []object.ID) plan {
	var places []int32
	var others []object.ID
	for _, id := range ids {
		if place, inGit := pl.desired.index[id]; inGit {
			places = append(places, place)
		} else {
			others = append(others, id)
		}
	}
	slices.Sort(places)
	var items []*Item
	for _, place := range slices.Compact(places) {
		items = append(items, pl.desired.Items[place])
	}
	return pl.planFor(items, others)
}

// planFor plans some objects that git has, and some that it does not.
func (pl planner) planFor(items []*Item, others []object.ID) plan {
	p := plan{outcomes: map[object.ID]outcome{}}
	var recalled []*step
	s := step{known: &known{}, reports: pl.config.Drift == Report}
	for _, item := range items {
		listed := pl.fill(&s, item)
		outdated := listed && (s.entry != withManifestMarks(s.entry, item) || item.Expires && s.ended() != s.entry.Ended)
		if outdated {
			p.outdatedEntries = append(p.outdatedEntries, s.kept())
		}
		o, decided := pl.decide(&s)
		if outdated || decided || s.why != 0 {
			p.open = append(p.open, item.ID)
		}
		if decided {
			o.noRequest = true
			p.outcomes[item.ID] = o
		}
		if decided || s.why == 0 {
			continue
		}
		if o, stands := pl.remembered(&s); stands {
			p.outcomes[item.ID] = o
			recalled = append(recalled, s.kept())
		} else {
			p.steps = append(p.steps, s.kept())
		}
	}
	p.retryWithNeeds(recalled, pl.desired)
	p.orphans = pl.orphansAmong(others)
	for _, o := range p.orphans {
		p.open = append(p.open, o.id)
	}
	return p
}

// remembered gives the outcome of the step's last try, and whether that still stands.
func (pl planner) remembered(s *step) (outcome, bool) {
	m, found := pl.recall(s.ID)
	if !found || s.why == reapplied {
		return outcome{}, false
	}
	retry := pl.pass.Retry
	if pl.tried(s.ID) {
		retry = RetryNone
	}
	return m.outcome, m.stillValid(s.inputs(), retry, pl.now)
}

// fill makes a step that of an item, and reports whether the ledger lists it.
func (pl planner) fill(s *step, item *Item) (listed bool) {
	s.Item, s.why, *s.known = item, 0, unlisted
	s.entry, listed = pl.ledger.Get(item.ID)
	if listed && pl.config.Owner.Named() {
		s.state, s.seen = pl.live(item.ID)
	}
	expired := s.jobCompleted() && s.seen && (s.state.Gone || s.state.Terminating)
	switch {
	case s.entry.Digest != item.Digest:
		s.why = changed
	case expired: // its TTL has removed it
	case !pl.config.Owner.Named(): // this same command has applied it
	case pl.pass.Reapply:
		s.why = reapplied
	case s.state.Gone, s.entry.Pending, s.state.Fingerprint != s.entry.Fingerprint:
		s.why = drifted
	case s.state.ByHand != "":
		s.why = hasAdditions
	}
	return listed
}

// withManifestMarks is an entry with what its manifest says besides the object itself.
func withManifestMarks(entry ledger.Entry, item *Item) ledger.Entry {
	entry.Unit, entry.Keep, entry.Hold = item.Unit, item.NoPrune || item.Ignore, ledger.Hold{}
	entry.Generation, entry.Wave = item.Generation, item.Wave
	if item.Hook == nil && len(item.Faults) == 0 {
		entry.Run = nil
	}
	return entry
}

const (
	pausedInGit = "paused by an ignore annotation in git"
	pausedLive  = "paused by an ignore annotation on the live object"
)

// decide gives the outcome of an object for which no request could do any good.
func (pl planner) decide(s *step) (outcome, bool) {
	// A paused object of an inventory is still read, since it may lack the marks by which it is watched.
	obeysPause := !pl.config.inventory || s.why == 0
	switch {
	case !pl.config.Allows(s.ID):
		o := skipped(outOfBounds)
		o.warnings = []warning{{"is skipped: it is " + outOfBounds, ""}}
		return o, true
	case len(s.Faults) > 0 && pl.pass.Wait != "": // What it waits for may bring its kind.
		return waiting(pl.pass.Wait), true
	case len(s.Faults) > 0:
		return outcome{action: status.Failed}, true
	case s.Ignore && obeysPause:
		return skipped(pausedInGit), true
	case s.neverRuns():
		return skipped("it is a hook that weir does not run"), true
	case s.Hook != nil: // The operation runs it.
		return unchanged, true
	case s.state.Ignored && !s.state.Gone && obeysPause:
		return s.paused(), true
	case s.why == 0:
		return outcome{}, false
	}
	return pl.putOff(s)
}

// putOff gives the outcome of an object that differs from its manifest, and is not to be sent now.
func (pl planner) putOff(s *step) (outcome, bool) {
	switch {
	case s.why == changed && pl.pass.Wait != "":
		return waiting(pl.pass.Wait), true
	case s.state.Terminating && !s.state.Gone:
		return waiting(terminating(s.state.Health.Reason)), true
	}
	return outcome{}, false
}

func (s *step) paused() outcome {
	o := skipped(pausedLive)
	o.reason, o.behind = pausedByAnnotation, s.why == changed
	if o.behind {
		o.detail += ", and behind git"
	}
	return o
}

func terminating(reason string) string {
	return "is " + reason + "; it will be created again once it is gone"
}

const outOfBounds = "outside the namespaces of --k8s-allow-namespace"

// Allows reports whether an object is within bounds. Of the cluster-scoped, only a Namespace can be outside.
func (c Config) Allows(id object.ID) bool {
	if id.GroupKind == object.Namespace {
		id.Namespace = id.Name
	}
	return len(c.Namespaces) == 0 || id.Namespace == "" || slices.Contains(c.Namespaces, id.Namespace)
}

// retryWithNeeds does not let a failure stand if something that the object needs is about to change.
func (p *plan) retryWithNeeds(recalled []*step, desired *Desired) {
	if len(recalled) == 0 {
		return
	}
	moving := make(map[object.ID]bool, len(p.steps))
	for _, s := range p.steps {
		moving[s.ID] = true
	}
	for _, s := range recalled {
		if !p.outcomes[s.ID].settled() &&
			slices.ContainsFunc(desired.needs(s.Item), func(id object.ID) bool { return moving[id] }) {
			delete(p.outcomes, s.ID)
			p.steps = append(p.steps, s)
		}
	}
}

func (pl planner) orphansAmong(ids []object.ID) []orphan {
	slices.SortFunc(ids, object.ID.Compare)
	var orphans []orphan
	for _, id := range slices.Compact(ids) {
		if entry, listed := pl.ledger.Get(id); listed && pl.desired.hookOf(id, entry.Run) == nil {
			o := orphan{id: id, known: known{entry: entry}}
			o.state, o.seen = pl.live(id)
			orphans = append(orphans, o)
		}
	}
	return orphans
}
