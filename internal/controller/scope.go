package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Scope is the part of a fleet that a team has a right to. Nil is all of it.
type Scope struct {
	// Namespaces are those whose apps it has, and App is one more.
	Namespaces map[string]bool
	App        string
}

func (s *Scope) hasApp(name string) bool {
	namespace, _, _ := strings.Cut(name, "/")
	return s == nil || name == s.App || s.Namespaces[namespace]
}

// Namespaces lists those that have an app.
func (f *Fleet) Namespaces() ([]string, error) {
	if leader, follows := f.leader(""); follows {
		return askNamespaces.ask(context.Background(), leader, struct{}{})
	}
	if err := f.awaitApps(context.Background()); err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, r := range f.frontend.Apps() {
		found[r.Namespace()] = true
	}
	return slices.Sorted(maps.Keys(found)), f.leading()
}

// Within gives the fleet as a team sees it. It has only the team's apps, and refuses what would act on all apps.
func (f *Fleet) Within(scope Scope) *Fleet {
	return &Fleet{
		controller: f.controller, frontend: scopedFrontend{f.frontend, &scope}, scope: &scope, ownShare: f.ownShare,
		troubles: func() []object.Problem { return nil },
	}
}

var (
	errTeamNamesNoApp = &object.HintedError{
		Err: errors.New("that would act on all apps, and you may operate only some"), Hint: "Name one with --app.",
	}
	errTeamOverrides = &object.HintedError{
		Err:  errors.New("only an operator of the whole daemon may override a window or a freeze"),
		Hint: "To end a freeze of the app's own, use weir unfreeze --app.",
	}
)

// scopedFrontend leaves out what is not a team's. Whatever it is asked about one app it answers in full, since that app
// has been found through Apps.
type scopedFrontend struct {
	Frontend
	scope *Scope
}

func (s scopedFrontend) Apps() []status.Resource {
	return slices.DeleteFunc(s.Frontend.Apps(), func(r status.Resource) bool { return !s.scope.hasApp(r.Name) })
}

func (s scopedFrontend) Sources(app string) []status.Resource {
	if app != "" {
		return s.Frontend.Sources(app)
	}
	// An app may be made from a source of another namespace, whose failure is the app's too.
	used := map[string]bool{}
	for _, own := range s.Apps() {
		if used[own.Source] {
			continue
		}
		for _, source := range s.Frontend.Sources(own.Name) {
			used[source.Kind+"/"+source.Name] = true
		}
	}
	return slices.DeleteFunc(s.Frontend.Sources(""), func(r status.Resource) bool {
		return !s.scope.Namespaces[r.Namespace()] && !used[r.Kind+"/"+r.Name]
	})
}

func (s scopedFrontend) Images() []status.Resource {
	return slices.DeleteFunc(s.Frontend.Images(), func(r status.Resource) bool { return !s.scope.Namespaces[r.Namespace()] })
}

// Releases go with the app that has applied them, or if none has, with their namespace.
func (s scopedFrontend) Releases(wanted ReleaseFilter) ReleaseReport {
	return s.Frontend.Releases(func(namespace, app string) bool {
		if app == "" {
			return s.scope.Namespaces[namespace] && wanted(namespace, app)
		}
		return s.scope.hasApp(app) && wanted(namespace, app)
	})
}

func (s scopedFrontend) Problems() []object.Problem { return summarise(s.Frontend.Problems()) }

// summarise tells a team that the daemon has problems, but not which, since they may name another team's things.
func summarise(problems []object.Problem) []object.Problem {
	if len(problems) == 0 {
		return nil
	}
	return []object.Problem{{
		Severity: object.Warning,
		Message: fmt.Sprintf("the daemon has problems that are not about one app (%d), so this may be out of date",
			len(problems)),
		Hint: "Whoever runs it sees them in weir status.",
	}}
}

// whole is the front end with all apps, for what must be decided on all of them.
func (f *Fleet) whole() Frontend { return f.controller.frontend }

// shownControls leaves out the suspensions of all apps in a namespace where none of some apps has anything. They may
// be another team's business, and do not bear on these.
func shownControls(controls, shared status.Controls, apps ...*App) status.Controls {
	controls.Suspensions = slices.DeleteFunc(slices.Clone(controls.Suspensions), func(s status.Suspension) bool {
		isThere := func(a *App) bool { return a.hasNamespace(s.Namespace) }
		return s.Namespace != "" && slices.Contains(shared.Suspensions, s) && !slices.ContainsFunc(apps, isThere)
	})
	return controls
}

// shown is shownControls for one app.
func (a *App) shown(controls status.Controls) status.Controls {
	if a.controls.Shared == nil {
		return controls
	}
	return shownControls(controls, a.controls.Shared.Known(), a)
}

// sharedControls are those of all apps, as far as they bear on one app, or with no name, on those of the scope.
func (f *Fleet) sharedControls(only string) status.Controls {
	shared := f.controller.shared.Known()
	if f.scope == nil && only == "" {
		return shared
	}
	apps := slices.DeleteFunc(f.apps(), func(a *App) bool { return only != "" && a.options.Name != only })
	return shownControls(shared, shared, apps...)
}

// hasNamespace reports whether the app's resource, or any of its objects, is in a namespace or is that namespace.
func (a *App) hasNamespace(namespace string) bool {
	if strings.HasPrefix(a.options.Name, namespace+"/") {
		return true
	}
	_, latest := a.latest()
	return latest != nil && slices.ContainsFunc(latest.Desired.Items, func(item *engine.Item) bool {
		return item.ID.Namespace == namespace || item.ID.GroupKind == object.Namespace && item.ID.Name == namespace
	})
}
