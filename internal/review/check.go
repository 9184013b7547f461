package review

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/schema"
)

// Validation says how much a check has had schemas for.
type Validation struct {
	// Kubernetes is the version that the built-in kinds were held to.
	Kubernetes string `json:"kubernetes"`
	Objects    int    `json:"objects"`
	// WithoutSchema counts those of the objects that had none, and Kinds has their apiVersion and kind.
	WithoutSchema int            `json:"withoutSchema"`
	Kinds         map[string]int `json:"kindsWithoutSchema"`
}

// Check validates the head, and calls more for any further problems of each object.
// If there is a base, the report has the changes too.
func (r *Review) Check(ctx context.Context, more func(Item) []object.Problem) Report {
	r.wantDefiners(r.Head.undefinedGroups())
	r.renderReleases(ctx)
	if r.mayClash() {
		for _, a := range r.Head.releases() {
			r.wanted[a.Name] = true
		}
		r.renderReleases(ctx)
	}
	head := r.Resolve(ctx, r.Head)
	validation, faults := r.validate(head.Items)
	for _, item := range head.Items {
		faults = append(faults, more(item)...)
	}
	head.Problems = slices.Concat(head.Problems, faults, duplicates(head.Items), r.Head.checkDependencies())
	report := r.report(ctx, head)
	report.Validation = validation
	return report
}

// mayClash reports whether the head has a new object or a changed CRD. Either may conflict with an unchanged release.
func (r *Review) mayClash() bool {
	if r.Base == nil {
		return false
	}
	before := map[place]string{}
	for _, a := range r.Base.Apps {
		for _, o := range a.Result.Objects {
			before[place{cluster: a.Cluster, id: a.IDOf(o)}] = o.Digest
		}
	}
	return slices.ContainsFunc(r.Head.Apps, func(a *App) bool {
		return slices.ContainsFunc(a.Result.Objects, func(o *object.Object) bool {
			digest, existed := before[place{cluster: a.Cluster, id: a.IDOf(o)}]
			return !existed || o.Defines != nil && digest != o.Digest
		})
	})
}

// undefinedGroups are those of the custom kinds that no app has been seen to define.
func (t *Tree) undefinedGroups() (groups []string) {
	defined := map[object.GroupKind]bool{}
	for _, crd := range slices.Concat(t.Assumed(), t.definitions()) {
		defined[crd.Defines.GroupKind] = true
	}
	for _, a := range t.Apps {
		for _, o := range a.Result.Objects {
			if !o.ID.BuiltIn() && !defined[o.ID.GroupKind] && !slices.Contains(groups, o.ID.Group) {
				groups = append(groups, o.ID.Group)
			}
		}
	}
	return groups
}

func (r *Review) validate(items []Item) (*Validation, []object.Problem) {
	schemas := schema.NewSet(r.session.Version)
	for _, crd := range r.Head.Assumed() {
		schemas.Define(crd, true)
	}
	for _, crd := range r.Head.definitions() {
		schemas.Define(crd, false)
	}

	validation := &Validation{Kubernetes: r.session.Version.String(), Objects: len(items), Kinds: map[string]int{}}
	var problems []object.Problem
	for _, item := range items {
		if object.Errors(item.Notes) > 0 {
			continue // What the schema would say follows from those.
		}
		findings, hadSchema := schemas.Validate(item.Object)
		if !hadSchema {
			validation.WithoutSchema++
			validation.Kinds[item.ID.APIVersion(item.Version)+" "+item.ID.Kind]++
		}
		for _, finding := range findings {
			problems = append(problems, item.problem(finding))
		}
	}
	return validation, problems
}

func (i Item) problem(f schema.Finding) object.Problem {
	p := object.Problem{Severity: f.Severity, Origin: i.Origin, ID: i.Name, Message: f.Message, Hint: f.Hint}
	switch release := i.App.release; {
	case release == nil:
		p.Origin = i.App.Result.Locate(i.App.Files, i.Object, f.Field)
	case len(release.unknown) > 0 && f.Missing:
		p.Severity = object.Warning
		p.Message = i.Template() + ": " + p.Message + ", unless the values that are not known give it"
	case release.draft.Options.Lenient && f.Unknown:
		p.Severity = object.Warning
		p.Message = i.Template() + ": " + p.Message + ", which is dropped"
	default:
		p.Message = i.Template() + ": " + p.Message
	}
	return i.App.attribute(p)
}

// duplicates finds the objects that two apps want.
func duplicates(items []Item) (problems []object.Problem) {
	owners := map[place]Item{}
	for _, item := range items {
		if item.shared != "" || item.Ignore {
			continue
		}
		first, taken := owners[placeOf(item)]
		if !taken {
			owners[placeOf(item)] = item
			continue
		}
		p := object.Problem{
			Severity: object.Error, Origin: item.Origin, ID: item.Name, Hint: "Leave it to one of them.",
			Message: strings.TrimSpace(fmt.Sprintf("is also defined at %s %s", first.Origin, first.Provenance())),
		}
		if first.Digest == item.Digest {
			p.Severity, p.Hint = object.Warning, "They are identical, so it stays with the first. Leave it to one of them."
		}
		problems = append(problems, item.App.attribute(p))
	}
	return problems
}

// checkDependencies finds the apps that would wait for ever.
func (t *Tree) checkDependencies() (problems []object.Problem) {
	apps, waitsFor := appsByName(t), map[string][]string{}
	for _, a := range t.Apps {
		waitsFor[a.Name] = append(waitsFor[a.Name], a.DependsOn...)
		if a.Parent != nil && a.Parent.Waits && a.Parent.Name != a.Name {
			waitsFor[a.Parent.Name] = append(waitsFor[a.Parent.Name], a.Name)
		}
	}
	for _, a := range t.Apps {
		for i, name := range a.DependsOn {
			p := object.Problem{Severity: object.Error}
			switch way := wayBetween(waitsFor, name, a.Name, map[string]bool{}); {
			case way != nil:
				p.Message = "is in a dependency cycle: " + strings.Join(append([]string{a.Name}, way...), " → ")
				p.Hint = "Remove one dependsOn. A Kustomization with wait: true also waits for the apps that it defines."
			case apps[name] == nil:
				p.Severity, p.Message = object.Warning, "depends on "+name+", which is not among what has been rendered"
				p.Hint = "Unless the cluster has it, this is never applied."
			default:
				continue
			}
			p.Origin = a.locate("spec", "dependsOn", fmt.Sprint(i))
			problems = append(problems, a.attribute(p))
		}
	}
	return problems
}

// wayBetween gives a chain of dependencies from one app to another, or nil if there is none.
func wayBetween(waitsFor map[string][]string, from, to string, seen map[string]bool) []string {
	if from == to {
		return []string{to}
	}
	if seen[from] {
		return nil
	}
	seen[from] = true
	for _, next := range waitsFor[from] {
		if way := wayBetween(waitsFor, next, to, seen); way != nil {
			return append([]string{from}, way...)
		}
	}
	return nil
}

// locate finds a field of the app's definition.
func (a *App) locate(field ...string) object.Origin {
	if a.Parent == nil || a.Parent.Files == nil {
		return object.Origin{}
	}
	return a.Parent.Result.Locate(a.Parent.Files, a.Definition, field)
}
