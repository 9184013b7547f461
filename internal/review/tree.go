package review

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Tree is all the apps of one revision.
type Tree struct {
	Revision status.Revision
	Apps     []*App
	// Assumed gives the CRDs that the cluster is taken to have, unless an app has its own.
	Assumed func() []*object.Object
	// Problems are those of no one app.
	Problems []object.Problem
}

// App is some objects that are applied together: the paths of a source, a Kustomization, or a release.
type App struct {
	// Name is empty for the paths of a source.
	Name string
	// Definition is the object of Parent that asks for the app. Both are nil for an entry point.
	Definition *object.Object
	Parent     *App
	// Cluster is empty for that of the entry point.
	Cluster string
	// DefaultNamespace is empty if each object must give its own.
	DefaultNamespace string
	// Labels go on each object as it is applied.
	Labels map[string]string
	// DependsOn has the names of apps. If it Waits, it is not ready until those that it defines are.
	DependsOn []string
	Waits     bool
	// Needs are the objects that it cannot be built without. NoPrune is set if it deletes none of its own.
	Needs   []object.ID
	NoPrune bool

	Result render.Result
	// Files are what the result was rendered from. They are nil for a release.
	Files git.Snapshot
	// Secrets are the values that its objects may have, and that must not be shown.
	Secrets redact.Secrets

	release *release
}

// Inherit gives an app the secrets that its definition may pass on.
func (a *App) Inherit() {
	if a.Definition == nil {
		return
	}
	if paths := a.Parent.secretPaths(a.Definition); len(paths) > 0 {
		a.Secrets = slices.Concat(a.Secrets, a.Parent.Secrets, show.ValuesAt(a.Definition.Fields(""), paths))
	}
}

// secretPaths are the fields of one of the app's objects that must not be shown.
func (a *App) secretPaths(o *object.Object) []object.Path {
	if a.Definition == nil {
		return o.SecretPaths // The render has seen where each secret went.
	}
	return slices.Concat(o.SecretPaths, show.PathsWith(o.Fields(""), a.Secrets))
}

// Fail says why the app's objects are unknown. A failure that a placeholder may have caused is no fault of the repo.
func (a *App) Fail(err error) {
	problem := app.Problem(err)
	problem.Severity = object.SeverityOf(err)
	if object.HasPlaceholder(problem.Message) {
		problem.Severity = object.NotShown
	}
	if problem.Severity == object.NotShown {
		problem.Message = "its objects: " + problem.Message
	}
	a.Result.Problems = append(a.Result.Problems, problem)
	a.Result.Failed = []string{"."}
}

// Omit names a part of the app that cannot be known.
func (a *App) Omit(what string) {
	a.Result.Problems = append(a.Result.Problems, object.Problem{Severity: object.NotShown, Message: what})
}

// attribute gives a problem the app's name, a place if it has none, and takes the app's secrets out of it.
func (a *App) attribute(p object.Problem) object.Problem {
	p.App = a.Name
	if p.File == "" && a.Definition != nil {
		p.Origin = a.Definition.Origin
	}
	if a.Definition != nil {
		p.Message, p.Hint = a.Secrets.Values(p.Message), a.Secrets.Values(p.Hint)
	}
	return p
}

// Item is an object in its place.
type Item struct {
	*engine.Item
	App *App
	// Name is its ID as people read it.
	Name string
	// shared is set for a hook or a CRD of a chart, which may have the ID of another object. It tells such ones apart.
	shared string
	// variables turns the placeholder of each unknown variable back into ${NAME}.
	variables *strings.Replacer
}

// Manifest gives the object as it would be applied, in a copy that the caller may change.
func (i Item) Manifest() object.Fields {
	fields := i.AsWritten()
	if i.App.release != nil {
		fields = i.Fields(i.ID.Namespace)
	}
	fields.EditLeaves(func(_ object.Path, value any) any {
		if text, isText := value.(string); isText {
			return i.variables.Replace(text)
		}
		return value
	})
	for key, value := range i.App.Labels {
		fields.Set(value, "metadata", "labels", key)
	}
	return fields
}

// Hidden are the fields that must not be shown, besides the values of a Secret.
func (i Item) Hidden() []object.Path { return i.App.secretPaths(i.Object) }

// Template is the file of a chart that the object comes from, or empty.
func (i Item) Template() string {
	if i.App.release == nil {
		return ""
	}
	return i.Unit
}

// isPartial reports whether the cluster may get something else.
func (i Item) isPartial() bool {
	return object.HasNotShown(i.Notes) || i.App.release != nil && object.HasNotShown(i.App.Result.Problems)
}

// Resolved is the objects of a tree, and all that is wrong with them or unknown.
type Resolved struct {
	Items    []Item
	Problems []object.Problem

	variables *strings.Replacer
}

// unknownVariables gives the Item.variables of the tree's objects.
func (t *Tree) unknownVariables() *strings.Replacer {
	var pairs []string
	for _, a := range t.Apps {
		for _, name := range a.Result.UnknownVars {
			pairs = append(pairs, object.Placeholder(name), "${"+name+"}")
		}
	}
	return strings.NewReplacer(pairs...)
}

// definitions lists the CRDs that the apps have.
func (t *Tree) definitions() (crds []*object.Object) {
	for _, a := range t.Apps {
		for _, o := range a.Result.Objects {
			if o.Defines != nil {
				crds = append(crds, o)
			}
		}
	}
	return crds
}

// Resolve gives each object of one of the review's trees its ID, and gathers the tree's problems.
func (r *Review) Resolve(ctx context.Context, t *Tree) Resolved {
	// A kind's scope must be the same on both sides, or its objects would seem to move.
	crds := slices.Clone(t.Assumed())
	for _, side := range slices.Backward(r.sides()) {
		crds = append(crds, side.definitions()...)
	}
	defined := map[object.GroupKind]bool{}
	for _, crd := range crds {
		defined[crd.Defines.GroupKind] = true
	}

	resolved := Resolved{Problems: slices.Clone(t.Problems), variables: t.unknownVariables()}
	for _, a := range t.Apps {
		resolver := engine.Resolver{
			DefaultNamespace: a.DefaultNamespace, RequireNamespace: a.DefaultNamespace == "", Definitions: crds,
		}
		if resolver.RequireNamespace {
			resolver.Definitions = slices.Concat(crds, guessScopes(a.Result.Objects, defined))
		}
		for _, p := range a.Result.Problems {
			resolved.Problems = append(resolved.Problems, a.attribute(p))
		}
		isShared := func(o *object.Object) bool { return a.release.sharing(o) != "" }
		resolved.add(a, resolver.Resolve(ctx, slices.DeleteFunc(slices.Clone(a.Result.Objects), isShared)))
		for _, o := range a.Result.Objects {
			if isShared(o) {
				resolved.add(a, resolver.Resolve(ctx, []*object.Object{o}))
			}
		}
	}
	for i, p := range resolved.Problems {
		resolved.Problems[i].ID = resolved.variables.Replace(p.ID)
		resolved.Problems[i].Message = resolved.variables.Replace(p.Message)
	}
	return resolved
}

func (r *Resolved) add(a *App, desired *engine.Desired) {
	for _, item := range desired.Items {
		name := r.variables.Replace(desired.Names.Of(item.ID))
		r.Items = append(r.Items, Item{
			Item: item, App: a, Name: name, shared: a.release.sharing(item.Object), variables: r.variables,
		})
	}
	for _, p := range desired.Problems() {
		r.Problems = append(r.Problems, a.attribute(p))
	}
}

// guessScopes takes a kind whose CRD is unknown to be cluster-wide, if an object of it gives no namespace.
func guessScopes(objects []*object.Object, defined map[object.GroupKind]bool) (crds []*object.Object) {
	for _, o := range objects {
		if kind := o.ID.GroupKind; o.ID.Namespace == "" && !kind.BuiltIn() && !defined[kind] {
			crds = append(crds, &object.Object{Facts: object.Facts{Defines: &object.Definition{GroupKind: kind}}})
		}
	}
	return crds
}

// IDOf is that of an object of the app whose kind has a namespace.
func (a *App) IDOf(o *object.Object) object.ID {
	id := o.ID
	id.Namespace = cmp.Or(id.Namespace, a.DefaultNamespace)
	return id
}

// Split separates what is not shown from the errors and warnings, and sorts both.
func Split(all []object.Problem) (problems, notShown []object.Problem) {
	problems, notShown = []object.Problem{}, []object.Problem{}
	object.SortProblems(all)
	for _, p := range all {
		if p.Severity == object.NotShown {
			notShown = append(notShown, p)
		} else {
			problems = append(problems, p)
		}
	}
	return problems, notShown
}
