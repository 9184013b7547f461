package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// history is the leader's even if it cannot be stored or read.
func (a *App) history(ctx context.Context) (status.History, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	stored, err := ledger.History(a.spec.State, a.spec.Owner).Read(ctx)
	if s := a.session.Load(); s != nil && err == nil {
		return s.opened.History().WithControlsOf(stored), nil
	} else if s != nil {
		return s.opened.History(), nil
	}
	return stored, err
}

// History gives the records that a query asks for.
func (a *App) History(ctx context.Context, q status.HistoryQuery) (status.History, error) {
	history, err := a.history(ctx)
	if s := a.session.Load(); s != nil {
		return s.opened.Select(history, q), err
	}
	return history.Select(q), err
}

// History has the newest of the records that a query asks for, of all apps and of the controls that they share.
func (f *Fleet) History(ctx context.Context, q status.HistoryQuery) (status.History, error) {
	config := f.controller.config
	own, err := ledger.History(config.Client, config.Name).Read(ctx)
	if f.scope != nil {
		own = status.History{} // A record does not say whose namespace it was about.
	}
	apps := map[string]status.History{}
	for _, m := range f.members(f.frontend.Apps()) {
		if s := m.session.Load(); s != nil {
			apps[m.resource.Name] = s.opened.Select(m.controls.AddRecords(s.opened.History()), q)
		} else if err == nil {
			apps[m.resource.Name], _ = m.History(ctx, q) // One that is damaged must not hide the others.
		}
	}
	return status.JoinHistories(own.Select(q), apps), cmp.Or(f.leading(), err)
}

// Changes shows how the app's manifests differ between two commits.
func (a *App) Changes(ctx context.Context, q status.ChangesQuery) (status.Changes, error) {
	s, err := a.currentSession(ctx)
	if err != nil {
		return status.Changes{}, err
	}
	ctx, cancel := s.bound(ctx, app.DefaultTimeout)
	defer cancel()
	changes, err := s.opened.Changes(ctx, q)
	changes.App = a.options.Name
	return changes, err
}

// Changes asks the app that has synced the commit, if there is only one.
func (f *Fleet) Changes(ctx context.Context, q status.ChangesQuery) (status.Changes, error) {
	syncs := q.Objects()
	syncs.Commit = q.Commit
	isSync := func(r status.Record) bool { return r.Kind == status.SyncRecord }
	var found *App
	var names []string
	for _, a := range f.apps() {
		if s := a.session.Load(); s != nil && slices.ContainsFunc(s.opened.Select(s.opened.History(), syncs).Records, isSync) {
			found, names = a, append(names, a.options.Name)
		}
	}
	switch len(names) {
	case 0:
		return status.Changes{}, cmp.Or(f.leading(), fmt.Errorf("no app that runs has such a sync of commit %s", q.Commit))
	case 1:
		return found.Changes(ctx, q)
	}
	return status.Changes{}, &object.HintedError{
		Err:  fmt.Errorf("%d apps have synced that commit: %s", len(names), object.FirstFew(names)),
		Hint: "Name one with --app.",
	}
}
