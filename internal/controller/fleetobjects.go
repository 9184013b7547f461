package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// owner is an app that has an object.
type owner struct {
	App     string
	Stopped bool
}

// owners lists the apps of this replica that have an object which matches.
func (f *Fleet) owners(ctx context.Context, pattern object.Pattern) (found []owner) {
	for _, m := range f.ownMembers() {
		// The ledger of a stopped app takes a request, and may list what has since moved to one that runs.
		superseded := m.stopped != nil && len(found) > 0 && !found[0].Stopped
		if !superseded && m.knows(ctx, pattern) {
			found = append(found, owner{m.resource.Name, m.stopped != nil})
		}
	}
	return found
}

// Explain asks the app that has the object.
func (f *Fleet) Explain(ctx context.Context, pattern object.Pattern) (status.Explanation, error) {
	if err := f.awaitApps(ctx); err != nil {
		return status.Explanation{}, err
	}
	theirs, err := askOwners.askFollowers(ctx, f, pattern).all()
	if err != nil {
		return status.Explanation{}, err
	}
	owners := slices.Concat(append(theirs, f.owners(ctx, pattern))...)
	anyRuns := slices.ContainsFunc(owners, func(o owner) bool { return !o.Stopped })
	var names []string
	for _, o := range owners {
		if !o.Stopped || !anyRuns {
			names = append(names, o.App)
		}
	}
	switch len(names) {
	case 0:
		_, err := pattern.Pick(nil, "the objects of any app")
		return status.Explanation{}, cmp.Or(f.leading(), err)
	case 1:
		target, err := f.Select(names[0])
		if err != nil {
			return status.Explanation{}, err
		}
		return target.Explain(ctx, pattern)
	}
	return status.Explanation{}, severalOwners(names)
}

// Objects lists those of all apps.
func (f *Fleet) Objects(ctx context.Context, q ObjectQuery) (status.ObjectPage, error) {
	if err := f.awaitApps(ctx); err != nil {
		return status.ObjectPage{}, err
	}
	// Any replica may have all of the page.
	upToPage := q
	upToPage.Offset, upToPage.Limit = 0, q.Offset+q.Limit
	pages, err := askObjects.askFollowers(ctx, f, newObjectRequest(upToPage)).all()
	if len(pages) == 0 || err != nil {
		return f.ownObjects(ctx, q), cmp.Or(f.leading(), err)
	}
	page := joinPages(append(pages, f.ownObjects(ctx, upToPage)))
	page.Objects = page.Objects[min(q.Offset, len(page.Objects)):min(upToPage.Limit, len(page.Objects))]
	return page, f.leading()
}

func (f *Fleet) ownObjects(ctx context.Context, q ObjectQuery) status.ObjectPage {
	all := func(yield func(listed) bool) {
		for _, a := range f.apps() {
			s, latest := a.latest()
			if latest == nil {
				continue
			}
			for l := range s.listAll(ctx, latest) {
				if !yield(l) {
					return
				}
			}
		}
	}
	page := pageOfObjects(all, q)
	for _, m := range f.ownMembers() {
		if m.stopped != nil {
			page.StoppedApps = append(page.StoppedApps, m.resource.Name)
		}
	}
	return page
}

func joinPages(pages []status.ObjectPage) status.ObjectPage {
	joined := status.ObjectPage{Kinds: []string{}, Namespaces: []status.NamespaceHealth{}, Objects: []status.Object{}}
	namespaces := map[string]status.HealthCounts{}
	for _, page := range pages {
		joined.Matching += page.Matching
		joined.Kinds = append(joined.Kinds, page.Kinds...)
		joined.Objects = append(joined.Objects, page.Objects...)
		joined.StoppedApps = append(joined.StoppedApps, page.StoppedApps...)
		for _, namespace := range page.Namespaces {
			namespace.Join(namespaces[namespace.Name])
			namespaces[namespace.Name] = namespace.HealthCounts
		}
	}
	for _, name := range slices.Sorted(maps.Keys(namespaces)) {
		joined.Namespaces = append(joined.Namespaces, status.NamespaceHealth{Name: name, HealthCounts: namespaces[name]})
	}
	slices.Sort(joined.Kinds)
	joined.Kinds = slices.Compact(joined.Kinds)
	slices.Sort(joined.StoppedApps)
	slices.SortFunc(joined.Objects, func(a, b status.Object) int {
		order := sortKey{rankOf(a.Health), a.Object.Namespace}.compare(sortKey{rankOf(b.Health), b.Object.Namespace})
		return cmp.Or(order, a.Object.Compare(b.Object), strings.Compare(a.App, b.App))
	})
	return joined
}

// workloadShare has the workloads of one replica, and the patterns that none of its apps knows.
type workloadShare struct {
	Workloads []status.Workload
	Unknown   []object.Pattern
}

// Workloads lists those of all apps, or asks each app for those of the named ones that it has.
func (f *Fleet) Workloads(ctx context.Context, listing update.Listing) ([]status.Workload, error) {
	if err := f.awaitApps(ctx); err != nil {
		return nil, err
	}
	own, errOwn := f.ownWorkloads(ctx, listing)
	shares, err := askWorkloadShare.askFollowers(ctx, f, listing).all()
	if err = cmp.Or(errOwn, err); err != nil {
		return nil, err
	}
	for _, theirs := range shares {
		own.Workloads = append(own.Workloads, theirs.Workloads...)
		own.Unknown = slices.DeleteFunc(own.Unknown, func(p object.Pattern) bool { return !slices.Contains(theirs.Unknown, p) })
	}
	if len(own.Unknown) > 0 {
		_, err := own.Unknown[0].Pick(nil, "the objects of any app that is running")
		return nil, cmp.Or(f.leading(), err)
	}
	slices.SortStableFunc(own.Workloads, func(a, b status.Workload) int { return strings.Compare(a.App, b.App) })
	return own.Workloads, f.leading()
}

func (f *Fleet) ownWorkloads(ctx context.Context, listing update.Listing) (workloadShare, error) {
	all := workloadShare{Workloads: []status.Workload{}, Unknown: slices.Clone(listing.Only)}
	for _, a := range f.apps() {
		s, latest := a.latest()
		if latest == nil {
			continue
		}
		own := listing
		own.Only = slices.DeleteFunc(slices.Clone(listing.Only), func(p object.Pattern) bool { return !s.opened.Knows(p) })
		if len(listing.Only) > 0 && len(own.Only) == 0 {
			continue
		}
		all.Unknown = slices.DeleteFunc(all.Unknown, s.opened.Knows)
		more, err := a.Workloads(ctx, own)
		if err != nil {
			return all, err
		}
		for _, workload := range more {
			workload.App = a.options.Name
			all.Workloads = append(all.Workloads, workload)
		}
	}
	return all, nil
}
