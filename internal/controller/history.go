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

// history gives the session's own, even if the stored one cannot be written or read. A standby has only the stored one.
func (a *App) history(ctx context.Context) (status.History, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	stored, err := ledger.History(a.spec.State, a.spec.Owner).Read(ctx)
	s := a.session.Load()
	if s == nil {
		return stored, err
	}
	history := s.opened.History()
	if err == nil {
		history = history.WithControlsOf(stored)
	}
	return history, nil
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
	if err := f.awaitApps(ctx); err != nil {
		return status.History{}, err
	}
	var own status.History
	var err error
	// A team gets no record of the shared controls, since one does not say whose namespace it was about.
	if config := f.controller.config; f.scope == nil && !f.ownShare {
		own, err = ledger.History(config.Client, config.Name).Read(ctx)
	}
	apps := map[string]status.History{}
	for _, m := range f.ownMembers() {
		if s := m.session.Load(); s != nil {
			apps[m.resource.Name] = s.opened.Select(m.controls.AddRecords(s.opened.History()), q)
		} else if err == nil {
			apps[m.resource.Name], _ = m.History(ctx, q) // One that is damaged must not hide the others.
		}
	}
	joined := own.Select(q)
	theirs, errTheirs := askHistory.askFollowers(ctx, f, q).all()
	for _, history := range theirs {
		joined.Records = append(joined.Records, history.Records...)
	}
	return status.JoinHistories(joined, apps), cmp.Or(f.leading(), err, errTheirs)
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

// syncers names the apps of this replica that have such a sync.
func (f *Fleet) syncers(q status.ChangesQuery) (names []string) {
	syncs := q.Objects()
	syncs.Commit = q.Commit
	isSync := func(r status.Record) bool { return r.Kind == status.SyncRecord }
	for _, a := range f.apps() {
		if s := a.session.Load(); s != nil && slices.ContainsFunc(s.opened.Select(s.opened.History(), syncs).Records, isSync) {
			names = append(names, a.options.Name)
		}
	}
	return names
}

// Changes asks the app that has synced the commit, if there is only one.
func (f *Fleet) Changes(ctx context.Context, q status.ChangesQuery) (status.Changes, error) {
	if err := f.awaitApps(ctx); err != nil {
		return status.Changes{}, err
	}
	theirs, err := askSyncers.askFollowers(ctx, f, q).all()
	names := slices.Concat(append(theirs, f.syncers(q))...)
	slices.Sort(names)
	switch {
	case err != nil:
		return status.Changes{}, err
	case len(names) == 0:
		return status.Changes{}, cmp.Or(f.leading(), fmt.Errorf("no app that runs has such a sync of commit %s", q.Commit))
	case len(names) > 1:
		return status.Changes{}, &object.HintedError{
			Err:  fmt.Errorf("%d apps have synced that commit: %s", len(names), object.FirstFew(names)),
			Hint: "Name one with --app.",
		}
	}
	target, err := f.Select(names[0])
	if err != nil {
		return status.Changes{}, err
	}
	return target.Changes(ctx, q)
}
