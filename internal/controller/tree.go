package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Tree gives the tree of one object, or with no pattern, those of all the app's objects.
func (a *App) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	s, latest, err := a.lastPass(ctx)
	if err != nil {
		return status.Tree{}, err
	}
	return a.treeOf(ctx, a.controller.newTreeRequest().ofSession(ctx, s, latest), of, a.ownStatus(ctx).Problems)
}

// Tree has only the ledger to go by if the app is stopped, or has yet to be built.
func (m member) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	return m.treeOf(ctx, m.objects(ctx, m.controller.newTreeRequest()), of, m.Status(ctx).Problems)
}

func (a *App) treeOf(
	ctx context.Context, objects *appObjects, of *object.Pattern, problems []object.Problem,
) (status.Tree, error) {
	if of != nil {
		return objects.request.find(ctx, []*appObjects{objects}, *of, true).pick(*of, "the app's objects")
	}
	tree := objects.whole(ctx)
	tree.Resource = a.eventSubject()
	// What is wrong with an object is in its node. These say why the tree may lack objects, or be out of date.
	problems = slices.DeleteFunc(problems, func(p object.Problem) bool { return p.ID != "" && p.File != "" })
	tree.Problems = append(tree.Problems, problems[:min(len(problems), object.Few)]...)
	return tree, nil
}

// eventSubject is the object that gets the Events which are about the app as a whole.
func (a *App) eventSubject() object.ID {
	if namespace, name, ofFleet := strings.Cut(a.options.Name, "/"); ofFleet {
		return object.ID{GroupKind: object.Kustomization, Namespace: namespace, Name: name}
	}
	return a.controller.leaseID()
}

// Tree gives that of an object of any app.
func (f *Fleet) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	if err := f.awaitApps(ctx); err != nil {
		return status.Tree{}, err
	}
	if of == nil {
		return status.Tree{}, &object.HintedError{
			Err: errors.New("the daemon has many apps, so one must be named"), Hint: "Give app/NAME, or the ID of an object.",
		}
	}
	found := f.findTrees(ctx, *of)
	theirs, errTheirs := askTrees.askFollowers(ctx, f, *of).all()
	for _, more := range theirs {
		found.Trees = append(found.Trees, more.Trees...)
		found.Problems = append(found.Problems, more.Problems...)
	}
	tree, err := found.pick(*of, "the objects of any app")
	return tree, cmp.Or(f.leading(), errTheirs, err)
}

// findTrees looks among the apps of this replica.
func (f *Fleet) findTrees(ctx context.Context, of object.Pattern) foundTrees {
	request := f.controller.newTreeRequest()
	var all []*appObjects
	if f.controller.Leads() {
		all = append(all, f.unappliedReleases(request))
	}
	for _, m := range f.ownMembers() {
		all = append(all, m.objects(ctx, request))
	}
	return request.find(ctx, all, of, !of.InAnyNamespace())
}

func (m member) objects(ctx context.Context, request *treeRequest) *appObjects {
	if s, latest := m.latest(); latest != nil {
		return request.ofSession(ctx, s, latest)
	}
	name := m.resource.Name
	objects := &appObjects{request: request, app: name, stored: Inventory{
		Connect: func(ctx context.Context) (*kube.Client, error) { return m.fleet.frontend.Connect(ctx, name) },
	}}
	stored, err := ledger.Load(ctx, m.spec.State, m.spec.Owner)
	if err != nil {
		request.Warn("the objects of "+name+" are left out", err)
		return objects
	}
	objects.stored.HasOthers = func(id object.ID) bool {
		entry, _ := stored.Get(id)
		return len(entry.SecretPaths()) > 0
	}
	for id, entry := range stored.All() {
		// An entry with no UID is of an object that could not be applied, which may be anyone's.
		if entry.UID != "" {
			applied := inspect.Versioned{ID: id, Version: entry.Version, UID: entry.UID}
			objects.stored.Objects = append(objects.stored.Objects, applied)
		}
	}
	slices.SortFunc(objects.stored.Objects, func(a, b inspect.Versioned) int { return a.Compare(b.ID) })
	return objects
}

// unappliedReleases are the HelmReleases that no app has applied.
func (f *Fleet) unappliedReleases(request *treeRequest) *appObjects {
	releases := Inventory{Connect: func(context.Context) (*kube.Client, error) { return f.controller.config.Client, nil }}
	for _, r := range f.frontend.Releases(func(_, app string) bool { return app == "" }).Releases {
		id := object.ID{GroupKind: object.HelmReleaseV2, Namespace: r.Namespace(), Name: r.BareName()}
		releases.Objects = append(releases.Objects, inspect.Versioned{ID: id})
	}
	return &appObjects{request: request, stored: releases}
}

// foundTrees has a tree for each app that has an object which fits a pattern.
type foundTrees struct {
	Trees    []status.Tree
	Problems []object.Problem
	// Searched is set if it was looked for below the apps' objects too.
	Searched bool
}

// find looks for pods and the like only if it may search. They are in no list, so that makes the trees of a namespace.
func (t *treeRequest) find(ctx context.Context, apps []*appObjects, of object.Pattern, maySearch bool) foundTrees {
	trees := search(apps, func(a *appObjects) []*status.Node { return a.findListed(ctx, of) })
	if len(trees) == 0 && inspect.MayBeOwned(of) && maySearch {
		trees = search(apps, func(a *appObjects) []*status.Node { return a.findOwned(ctx, of) })
	}
	return foundTrees{Trees: trees, Problems: t.Problems, Searched: maySearch}
}

// pick gives the one object that the pattern names. What describes the candidates, for the error.
func (found foundTrees) pick(of object.Pattern, what string) (status.Tree, error) {
	if len(found.Trees) > 0 {
		return onlyTree(found.Trees, of)
	}

	_, err := of.Pick(nil, what)
	if len(found.Problems) > 0 {
		err = fmt.Errorf("%w, but %s", err, found.Problems[0].Message)
	}
	if inspect.MayBeOwned(of) && !found.Searched {
		err = &object.HintedError{
			Err: err, Hint: "For a pod, or anything else that a controller has made, give its namespace or --app.",
		}
	}
	return status.Tree{}, err
}

func search(apps []*appObjects, find func(*appObjects) []*status.Node) (trees []status.Tree) {
	for _, a := range apps {
		if nodes := find(a); len(nodes) > 0 {
			trees = append(trees, a.tree(nodes))
		}
	}
	return trees
}

// onlyTree prefers an object that an app has applied to another app's wish for it.
func onlyTree(trees []status.Tree, of object.Pattern) (status.Tree, error) {
	applied := slices.DeleteFunc(slices.Clone(trees), func(tree status.Tree) bool { return tree.Nodes[0].UID == "" })
	if len(applied) > 0 {
		trees = applied
	}
	var ids []object.ID
	var apps []string
	for _, tree := range trees {
		apps = append(apps, tree.App)
		for _, node := range tree.Nodes {
			ids = append(ids, node.Object)
		}
	}
	if len(trees) > 1 {
		return status.Tree{}, severalOwners(apps)
	}
	_, err := of.Pick(ids, "")
	return trees[0], err
}

func severalOwners(apps []string) error {
	return &object.HintedError{
		Err:  fmt.Errorf("%d apps have such an object: %s", len(apps), object.FirstFew(apps)),
		Hint: "Name one with --app, or give the object's namespace.",
	}
}
