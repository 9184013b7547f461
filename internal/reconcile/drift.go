package reconcile

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// edit is what an apply undoes.
type edit struct {
	fields   []string
	managers []string
}

// undone compares the owners of fields before and after an apply. Whoever
// changed a field took it, and the apply takes it back.
func (a *application) undone(after *kube.Live) edit {
	ours := func(entry kube.Entry) bool { return entry.Manager == a.writer.Manager }
	regained := after.Owned(ours).Difference(a.live.Owned(ours))
	var e edit
	taken := fieldpath.NewSet()
	for _, entry := range a.live.ManagedFields {
		kept := after.Owned(func(other kube.Entry) bool { return other.Manager == entry.Manager })
		if lost := kube.FieldsOf(entry).Intersection(regained).Difference(kept); !lost.Empty() && !slices.Contains(e.managers, entry.Manager) {
			e.managers, taken = append(e.managers, entry.Manager), taken.Union(lost)
		}
	}
	// A field that was removed, or scaled to zero, has no owner to tell of it.
	was, is, leaves := a.live.Fields(), after.Fields(), regained.Leaves()
	for field := range regained.All() {
		oldPath, existed := pathIn(was, field)
		newPath, _ := pathIn(is, field)
		old, _ := valueAt(was, oldPath)
		if restored, _ := valueAt(is, newPath); !existed || leaves.Has(field) && !reflect.DeepEqual(old, restored) {
			taken.Insert(field.Copy())
		}
	}
	e.fields = outline(taken)
	return e
}

func (e edit) String() string {
	text := "restored it"
	if len(e.fields) > 0 {
		text = "restored " + enumerate(e.fields)
	}
	if len(e.managers) > 0 {
		text += ", changed by " + enumerate(e.managers)
	}
	return text
}

// noteRepair counts a repair towards a fight, and describes it.
func (a *application) noteRepair(after *kube.Live) string {
	if a.live == nil {
		a.memory.repaired(a.ID, edit{}, patientRepairs)
		return "it had been deleted"
	}
	e, limit := a.undone(after), patientRepairs
	if slices.ContainsFunc(e.managers, func(manager string) bool { return !a.config.Hands.Include(manager) }) {
		limit = quickRepairs
	}
	a.memory.repaired(a.ID, e, limit)
	return e.String()
}

// reportDrift is the outcome where drift is not repaired, from a dry run of the repair.
func (a *application) reportDrift(after *kube.Live) outcome {
	o := outcome{action: status.Unchanged, drift: a.additions(after)}
	if !sameContent(a.live, after) {
		e := a.undone(after)
		o.drift = append(o.drift, status.Drift{ID: a.name(a.ID), Kind: "changed", Managers: e.managers, Fields: e.fields})
	}
	return o
}

// unrepaired is the drift of an object that cannot be applied for now, as far as the watches show it.
func (x *run) unrepaired(id object.ID, k known) []status.Drift {
	switch {
	case !k.seen || k.entry.UID == "" || k.entry.Inherited || k.ended() != "" || k.state.Terminating && !k.state.Gone:
		return nil
	case k.state.Gone:
		return []status.Drift{{ID: x.name(id), Kind: "deleted"}}
	case k.state.Fingerprint != k.entry.Fingerprint:
		return []status.Drift{{ID: x.name(id), Kind: "changed"}}
	}
	return nil
}

// addedByHand is the fields that people have set and git does not, in the entries that match.
func (a *application) addedByHand(live *kube.Live, matches func(kube.Entry) bool) *fieldpath.Set {
	added := live.Owned(func(entry kube.Entry) bool { return a.config.Hands.Made(entry) && matches(entry) })
	if added.Empty() {
		return added
	}
	added = added.Difference(live.Owned(func(entry kube.Entry) bool { return entry.Manager == a.writer.Manager }))
	fields, manifest := live.Fields(), a.manifest()
	exempt := []object.Path{{"status"}, {"metadata", "annotations", object.LastApplied}, {"metadata", "annotations", object.IgnoreAnnotation}}
	for _, alias := range a.config.Aliases {
		exempt = append(exempt, object.Path{"metadata", "annotations", alias.Key})
	}
	if a.desired.scaled[a.ID] {
		exempt = append(exempt, replicasPath)
	}
	for _, path := range a.IgnoreFields {
		if path = counterpart(path, manifest, fields); path != nil {
			exempt = append(exempt, path)
		}
	}
	kept := fieldpath.NewSet()
	for field := range added.All() {
		path, exists := pathIn(fields, field)
		value, _ := valueAt(fields, path)
		children, isMap := value.(map[string]any)
		// A mapping is owned by whoever made it, which says nothing of what is in it now.
		holder := isMap && len(children) > 0 && field[len(field)-1].FieldName != nil && len(path) == 2 && path[0] == "metadata"
		if exists && !holder && !slices.ContainsFunc(exempt, func(e object.Path) bool { return under(path, e) || under(e, path) }) {
			kept.Insert(field.Copy())
		}
	}
	return kept
}

// additions reports the fields added by hand, by manager.
func (a *application) additions(live *kube.Live) []status.Drift {
	var drift []status.Drift
	for _, entry := range live.ManagedFields {
		if !a.config.Hands.Made(entry) || a.writer.DryRun && a.live != nil && a.predecessor(entry) {
			continue
		}
		if fields := outline(a.addedByHand(live, func(other kube.Entry) bool { return other == entry })); len(fields) > 0 {
			drift = append(drift, status.Drift{ID: a.name(a.ID), Kind: "added", Managers: []string{entry.Manager}, Fields: fields})
		}
	}
	return drift
}

// inspect deals with the fields added by hand to an object that is otherwise as git has it.
func (a *application) inspect(ctx context.Context, o outcome, live *kube.Live) (outcome, error) {
	if !a.writer.DryRun && a.handedBack(live) {
		a.live = live
		again, err := a.update(ctx)
		again.repair = false
		return again, err
	}
	additions := a.additions(live)
	if len(additions) == 0 || a.config.Drift != Strict {
		o.drift = additions
		return o, nil
	}
	if a.DryRun {
		return a.preview(ctx, outcome{action: status.Configured}, live)
	}
	if backedOff, backingOff := a.fighting(); backingOff && o.action == status.Unchanged {
		return backedOff, nil
	}
	live, err := a.strip(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	a.record(live, status.Configured)
	o.repair = o.repair || o.action == status.Unchanged
	for _, added := range additions {
		if o.detail != "" {
			o.detail += "; "
		}
		o.detail += fmt.Sprintf("removed %s, added by %s", enumerate(added.Fields), added.Managers[0])
		a.memory.repaired(a.ID, edit{added.Fields, added.Managers}, patientRepairs)
	}
	o.action, o.drift = status.Configured, a.additions(live)
	return o, nil
}

// strip takes the added fields over, so that an apply removes them.
func (a *application) strip(ctx context.Context, live *kube.Live) (*kube.Live, error) {
	taken, err := a.writer.TakeFields(ctx, a.ref, live, func(entry kube.Entry) *fieldpath.Set {
		return a.addedByHand(live, func(other kube.Entry) bool { return other == entry })
	})
	if err != nil {
		return nil, err
	}
	fields := a.manifest()
	if a.live == nil {
		a.live = live
	}
	if err := a.yield(ctx, fields, taken); err != nil {
		return nil, err
	}
	written, err := a.writer.Apply(ctx, a.ref, fields, taken.ResourceVersion)
	return written.Live, err
}

const (
	// A controller that undoes this many repairs in a row will undo the next. People get more tries.
	quickRepairs, patientRepairs = 5, 25
	// fightCalm is how long a repair must last for the count to start again.
	fightCalm          = 30 * time.Second
	minTruce, maxTruce = 10 * time.Second, 5 * time.Minute
)

// fight is a run of repairs to one object.
type fight struct {
	edit
	repairs int
	// until is when the next repair may be made.
	until time.Time
}

func (f fight) over(now time.Time) bool { return now.After(f.until.Add(fightCalm)) }

func (m memory) repaired(id object.ID, e edit, limit int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.fights[id]
	if f.over(time.Now()) {
		f = fight{}
	}
	f.edit, f.repairs, f.until = e, f.repairs+1, time.Now()
	if f.repairs >= limit {
		f.until = f.until.Add(min(minTruce<<min(f.repairs-limit, 10), maxTruce))
	}
	m.fights[id] = f
}

// backOff holds a repair back while another writer keeps undoing it.
func (a *application) backOff() (outcome, bool) {
	if a.why != drifted || a.writer.DryRun {
		return outcome{}, false
	}
	return a.fighting()
}

func (a *application) fighting() (outcome, bool) {
	a.memory.mu.Lock()
	f := a.memory.fights[a.ID]
	a.memory.mu.Unlock()
	if !time.Now().Before(f.until) {
		return outcome{}, false
	}
	who, what := "something", "undoing its repair"
	if len(f.managers) > 0 {
		who = enumerate(f.managers)
	}
	if len(f.fields) > 0 {
		what = "rewriting " + enumerate(f.fields)
	}
	o := skipped(fmt.Sprintf("%s keeps %s", who, what))
	o.retryAt = f.until
	o.warnings = []warning{{
		fmt.Sprintf("is in a fight: %s, so repairs have slowed down", o.detail),
		"Take the field out of git, or list it in " + object.IgnoreFieldsAnnotation + ".",
	}}
	return o, true
}
