package controller

import (
	"sync"

	"github.com/weir-gitops/weir/internal/status"
)

// audience is the requests that hear of each change to an object, whichever pass makes it. The zero value is empty.
type audience struct {
	mu        sync.Mutex
	listeners map[*listener]bool
}

// listener queues the changes, so that a slow reader cannot hold a pass up.
type listener struct{ heard []appChange }

type appChange struct {
	app string
	status.Change
}

func (a *audience) join() *listener {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.listeners == nil {
		a.listeners = map[*listener]bool{}
	}
	l := &listener{}
	a.listeners[l] = true
	return l
}

func (a *audience) leave(l *listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.listeners, l)
}

func (a *audience) tell(app string, change status.Change) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for l := range a.listeners {
		l.heard = append(l.heard, appChange{app, change})
	}
}

// take empties a listener's queue.
func (a *audience) take(l *listener) []appChange {
	a.mu.Lock()
	defer a.mu.Unlock()
	heard := l.heard
	l.heard = nil
	return heard
}
