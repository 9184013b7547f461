package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// member is one app of a fleet.
type member struct {
	*App
	fleet    *Fleet
	resource status.Resource
	// stopped is nil if it runs, and else says why not. Its stored state can still be read, and its controls changed.
	stopped *object.Problem
}

// members has one for each of some resources: first those that run, and then the others.
func (f *Fleet) members(resources []status.Resource) []member {
	apps := map[string]*App{}
	for _, a := range f.controller.Apps() {
		apps[a.options.Name] = a
	}

	var running, stopped []member
	for _, r := range resources {
		if a := apps[r.Name]; a != nil {
			running = append(running, member{App: a, fleet: f, resource: r})
		} else if spec := f.frontend.Stopped(r.Name); spec != nil {
			a, why := newApp(f.controller, spec, Options{Name: r.Name}), whyStopped(r)
			a.starting.Store(&why)
			stopped = append(stopped, member{App: a, fleet: f, resource: r, stopped: &why})
		}
	}
	return append(running, stopped...)
}

// ownMembers are those of all apps but the followers'.
func (f *Fleet) ownMembers() []member {
	return f.members(slices.DeleteFunc(f.frontend.Apps(), isOnFollower))
}

func whyStopped(r status.Resource) object.Problem {
	problem := object.Problem{Severity: object.Error, Message: r.Name + " is not running: " + cmp.Or(r.Message, "it is starting")}
	if r.IsReady() { // The message is that of its last run.
		problem.Message = r.Name + " is not running: it is starting"
	}
	if r.Replica != "" {
		problem.Message = r.Name + " runs on replica " + r.Replica + ", which does not answer"
	}
	if r.Suspended {
		problem.Message = r.Name + " is not running: its spec.suspend is set"
	}
	if r.Suspended || r.Waiting {
		problem.Severity = object.Warning
	}
	return problem
}

// Status adds what the resources of the app and of its sources say.
func (m member) Status(ctx context.Context) status.Source {
	report := m.App.Status(ctx)
	report.Controls = m.shown(report.Controls)
	report.Sources = m.fleet.frontend.Sources(m.resource.Name)
	report.Problems = append(report.Problems, sourceProblems(report.Sources)...)
	m.resource.Controls = m.controls.Own()
	m.resource.AddHealth(report)
	report.Owner, report.App = m.controller.config.Name, m.resource.Name
	report.Apps = []status.Resource{m.resource}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	m.fleet.releasesOfApp(ctx, m.resource.Name).addTo(&report)
	return report
}

// Sync fetches the app's source first, which may be what a stopped one lacks.
func (m member) Sync(ctx context.Context, request SyncRequest, observer status.Observer) (status.Sync, error) {
	if m.resource.Suspended && m.stopped != nil {
		return status.Sync{}, errors.New(m.stopped.Message)
	}
	if request.Override != "" && m.fleet.scope != nil {
		return status.Sync{}, errTeamOverrides
	}
	return m.fleet.sync(ctx, m.resource.Name, request, observer)
}

// Control changes the app's controls. Its result names the app by its resource, and not by the owner of its state.
func (m member) Control(ctx context.Context, change status.ControlChange) (status.ControlResult, error) {
	result, err := m.App.Control(ctx, change)
	result.Before, result.After = m.shown(result.Before), m.shown(result.After)
	result.Owner, result.App = m.controller.config.Name, m.resource.Name
	return result, err
}

// Explain has only the stored state to go by if the app is stopped.
func (m member) Explain(ctx context.Context, pattern object.Pattern) (e status.Explanation, err error) {
	if m.stopped == nil {
		e, err = m.App.Explain(ctx, pattern)
	} else {
		e, err = m.spec.ExplainStored(ctx, pattern)
		e.Problems = []object.Problem{*m.stopped}
	}
	e.App = m.resource.Name
	return e, err
}

// knows reports whether Explain would find anything.
func (m member) knows(ctx context.Context, pattern object.Pattern) bool {
	if m.stopped != nil {
		_, err := m.spec.ExplainStored(ctx, pattern)
		return !errors.Is(err, object.ErrNoMatch)
	}
	s := m.session.Load()
	return s != nil && s.opened.Knows(pattern)
}

// Doctor has no build to check if the app is stopped.
func (m member) Doctor(ctx context.Context) []status.Check {
	if m.stopped == nil {
		return append(m.App.Doctor(ctx), checkResources("sources", m.fleet.frontend.Sources(m.resource.Name))...)
	}
	why := status.Check{Name: "app", Verdict: status.Verdict(m.stopped.Severity), Message: m.stopped.Message}
	return append(m.fleet.checkProcess(ctx, m.fleet.Status(ctx)), why)
}
