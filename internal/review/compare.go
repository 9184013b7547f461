package review

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Report is what a review has found.
type Report struct {
	status.Sync
	// NotShown names all that could not be known. No object that it bears on counts as unchanged.
	NotShown []object.Problem `json:"notShown"`
	// MayDiffer is set if files that could not be rendered may hold more changes.
	MayDiffer bool `json:"mayDiffer,omitempty"`
	// SameReleases counts those that were not rendered, since chart and values are the same at the base.
	SameReleases int `json:"sameReleases,omitempty"`
	// Validation is set by a check.
	Validation *Validation `json:"validation,omitempty"`
}

// Changed reports whether the head may deploy anything else than the base.
func (r Report) Changed() bool {
	return r.Counts.Created+r.Counts.Configured+r.Counts.Deleted > 0 || r.MayDiffer
}

// Diff reports how the objects of the head differ from those of the base.
func (r *Review) Diff(ctx context.Context) Report {
	head := r.Resolve(ctx, r.Head)
	return r.report(ctx, head)
}

func (r *Review) report(ctx context.Context, head Resolved) Report {
	report := Report{Sync: status.NewSync()}
	report.DryRun, report.Revision = true, r.Head.Revision
	if r.Base != nil {
		c := comparison{report: &report, base: appsByName(r.Base), head: appsByName(r.Head), deleted: map[place]*Item{}}
		c.compare(r.Resolve(ctx, r.Base).Items, head.Items)
		head.Problems = slices.Concat(head.Problems,
			c.unknownAtBase(r.Base), c.unreleased(r.Head), c.lost(r.Head), c.undefined(head.Items))
		c.countUnseen()
	}
	report.Problems, report.NotShown = Split(head.Problems)
	return report
}

type comparison struct {
	report     *Report
	base, head map[string]*App
	// deleted has what the head takes out of a cluster.
	deleted map[place]*Item
}

func appsByName(t *Tree) map[string]*App {
	apps := map[string]*App{}
	for _, a := range t.Apps {
		apps[a.Name] = a
	}
	return apps
}

// unknownAtBase says where the objects of the head have nothing to be compared with.
func (c comparison) unknownAtBase(base *Tree) (problems []object.Problem) {
	for _, a := range base.Apps {
		now := c.head[a.Name]
		for _, p := range a.Result.Problems {
			p = a.attribute(p)
			switch {
			case p.Severity == object.Error:
				p.Severity = object.Warning
			case p.Severity != object.NotShown, len(a.Result.Failed) == 0, now != nil && len(now.Result.Failed) > 0:
				continue
			}
			p.Message = "at the base, whose objects from here are unknown: " + p.Message
			problems = append(problems, p)
		}
	}
	return problems
}

// unreleased warns of each chart whose changes the diff shows, and the cluster will not get yet.
func (c comparison) unreleased(head *Tree) (problems []object.Problem) {
	for _, a := range head.releases() {
		was := c.base[a.Name]
		if was == nil || was.release == nil || !a.release.draft.ByVersion {
			continue
		}
		old, next := was.release.draft.Chart, a.release.draft.Chart
		sameVersion := old.Name == next.Name && old.Version == next.Version
		if old.Digest != next.Digest && sameVersion && was.Definition.Digest == a.Definition.Digest {
			problems = append(problems, a.attribute(object.Problem{
				Severity: object.Warning,
				Message:  "chart " + next.Name + " has changed and its version has not, so that is not released yet",
				Hint:     "Raise the version in Chart.yaml, or set reconcileStrategy: Revision.",
			}))
		}
	}
	return problems
}

// countUnseen notes in the report what has not been compared object by object.
func (c comparison) countUnseen() {
	for name, a := range c.head {
		if a.release != nil && a.release.renderedAs == "" && len(a.release.unknown) == 0 {
			c.report.SameReleases++
		}
		if was := c.base[name]; was != nil && a.Result.Unseen != was.Result.Unseen {
			c.report.MayDiffer = true
		}
	}
}

// place is where an object is in a cluster.
type place struct {
	cluster, shared string
	id              object.ID
}

func placeOf(i Item) place { return place{i.App.Cluster, i.shared, i.ID} }

// compare pairs each object with the one that its app had, or else with one that has left another app.
func (c comparison) compare(before, after []Item) {
	old := map[place][]*Item{}
	for i := range before {
		old[placeOf(before[i])] = append(old[placeOf(before[i])], &before[i])
	}
	pairs, paired := make([]*Item, len(after)), map[*Item]bool{}
	for _, sameApp := range []bool{true, false} {
		for i, item := range after {
			for _, was := range old[placeOf(item)] {
				if pairs[i] == nil && !paired[was] && (!sameApp || was.App.Name == item.App.Name) {
					pairs[i], paired[was] = was, true
				}
			}
		}
	}

	for i := range after {
		c.add(pairs[i], &after[i])
	}
	for i, item := range before {
		if !paired[&before[i]] && !c.mayRemain(item.App, item.Unit) {
			c.add(&before[i], nil)
		}
	}
}

// mayRemain reports whether a unit of the base's app is unknown at the head, or the object that defines the app is.
func (c comparison) mayRemain(was *App, unit string) bool {
	if now := c.head[was.Name]; now != nil {
		return now.Result.Unknown(unit) || was.Definition != nil && len(now.Result.Failed) > 0
	}
	return was.Parent != nil && c.mayRemain(was.Parent, was.Definition.Unit)
}

// add reports one pair. Before is nil for an object that is new, and after for one that is deleted.
func (c comparison) add(before, after *Item) {
	if before != nil && after != nil && before.Digest == after.Digest && maps.Equal(before.App.Labels, after.App.Labels) {
		if !after.isPartial() {
			c.report.Counts.Unchanged++
		}
		return
	}
	item := cmp.Or(after, before)
	change := status.Change{ID: item.Name, Origin: item.Origin, Action: status.Configured, Detail: item.Provenance()}
	if after == nil && cmp.Or(c.head[before.App.Name], before.App).NoPrune {
		change.Detail += ", which does not prune, so it stays in the cluster"
	} else if after == nil {
		c.deleted[placeOf(*before)] = before
	}
	var hidden show.Hidden
	side := func(label string, i *Item, ifAbsent status.Action) show.Side {
		if i == nil {
			change.Action = ifAbsent
			return show.Side{}
		}
		hidden.Paths = append(hidden.Paths, i.SecretPaths...)
		hidden.Values = slices.Concat(hidden.Values, i.App.Secrets)
		return show.Side{Label: label + item.Name, Fields: i.Manifest()}
	}
	old, next := side("base/", before, status.Created), side("head/", after, status.Deleted)
	change.Diff = show.Diff(old, next, hidden)
	*c.report.Counts.Of(change.Action)++
	c.report.Changes = append(c.report.Changes, change)
}

// Provenance says which app has the object, if there are several.
func (i Item) Provenance() string {
	switch {
	case i.Template() != "":
		return "from " + i.Template() + " of " + i.App.Name
	case i.App.Name != "":
		return "in " + i.App.Name
	}
	return ""
}
