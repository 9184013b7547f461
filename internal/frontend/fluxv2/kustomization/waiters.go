package kustomization

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// waiters are the apps whose last pass depended on what another app had built, or had yet to build.
type waiters struct {
	// changed is fired whenever any app or source changes.
	changed pace.Trigger

	mu  sync.Mutex
	all map[waiter]*func() bool
}

// waiter is an app's wait for one object, or with the zero ID, for all.
type waiter struct {
	app *run
	id  object.ID
}

// add has an app make a pass when a condition no longer holds.
func (w *waiters) add(app *run, id object.ID, holds func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[waiter]*func() bool{}
	}
	w.all[waiter{app, id}] = &holds
	w.changed.Fire()
}

func (w *waiters) forget(app *run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.all, func(key waiter, _ *func() bool) bool { return key.app == app })
}

// run checks the conditions after each change, and periodically, since some end with time.
func (w *waiters) run(ctx context.Context) {
	const minRest, every = 10 * time.Millisecond, 2 * time.Second
	for {
		began := time.Now()
		var later <-chan time.Time
		if w.check() > 0 {
			later = time.After(every)
		}
		// However many there are, this takes a small share of one core.
		pace.Sleep(ctx, max(minRest, 4*time.Since(began)))
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		case <-later:
		}
	}
}

// check requests a pass of each app whose condition no longer holds. It returns the number of conditions that it has
// checked.
func (w *waiters) check() int {
	w.mu.Lock()
	all := maps.Clone(w.all)
	w.mu.Unlock()
	for key, holds := range all {
		a := key.app.app.Load()
		if a == nil || (*holds)() {
			continue
		}
		w.mu.Lock()
		if w.all[key] == holds {
			delete(w.all, key)
		}
		w.mu.Unlock()
		a.RequestPass()
	}
	return len(all)
}
