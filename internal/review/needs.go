package review

import (
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
)

// What the files lack may be in the cluster, so it is usually no error. These checks find what the change itself removes.

// lost finds the apps that need what the head deletes, and warns of those that could be built only at the base.
func (c comparison) lost(head *Tree) (problems []object.Problem) {
	for _, a := range head.Apps {
		gone := slices.IndexFunc(a.Needs, func(id object.ID) bool { return c.deleted[place{id: id}] != nil })
		was := c.base[a.Name]
		switch {
		case gone >= 0:
			problems = append(problems, a.attribute(object.Problem{
				Severity: object.Error, Message: fmt.Sprintf("needs %s, which this change deletes", a.Needs[gone]),
			}))
		case was != nil && showsLess(a, was):
			problems = append(problems, a.attribute(object.Problem{
				Severity: object.Warning, Message: "less of it can be shown than at the base",
				Hint: "What is not shown may be a mistake, such as a misspelt name.",
			}))
		}
	}
	return problems
}

// showsLess reports whether an app has come to need something unknown, or can no longer be built at all.
func showsLess(now, was *App) bool {
	needsUnknown := unknownsOf(now) > unknownsOf(was) && !slices.Equal(now.Needs, was.Needs)
	return needsUnknown || isUnseen(now) && !isUnseen(was)
}

func unknownsOf(a *App) (count int) {
	for _, p := range a.Result.Problems {
		if p.Severity == object.NotShown {
			count++
		}
	}
	return count
}

// isUnseen reports whether an app has no objects, for a reason that need not be a fault.
func isUnseen(a *App) bool { return len(a.Result.Failed) > 0 && object.Errors(a.Result.Problems) == 0 }

// undefined finds the objects whose CRD the head deletes.
func (c comparison) undefined(items []Item) (problems []object.Problem) {
	crds := map[place]*Item{}
	for at, item := range c.deleted {
		if item.Defines != nil && item.shared == "" { // Helm never deletes those of a crds directory.
			crds[place{cluster: at.cluster, id: object.ID{GroupKind: item.Defines.GroupKind}}] = item
		}
	}
	for _, item := range items {
		if item.Defines != nil {
			delete(crds, place{cluster: item.App.Cluster, id: object.ID{GroupKind: item.Defines.GroupKind}})
		}
	}
	for _, item := range items {
		if crd := crds[place{cluster: item.App.Cluster, id: object.ID{GroupKind: item.ID.GroupKind}}]; crd != nil {
			problems = append(problems, item.App.attribute(object.Problem{
				Severity: object.Error, Origin: item.Origin, ID: item.Name,
				Message: "needs " + crd.Name + ", which this change deletes",
			}))
		}
	}
	return problems
}
