package replica

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// holdings are the clusters of one replica. One loop changes them, and any goroutine may ask.
type holdings struct {
	log *slog.Logger
	// delayed has those whose move has been logged as waiting. It belongs to the loop.
	delayed map[string]bool

	mu   sync.Mutex
	work Work
	// draining has each cluster that may be written to, and says whether its work has been told to stop.
	draining map[string]bool
	// open is set on a leader that has no follower. It holds any cluster as soon as that is asked about.
	open bool
}

func (h *holdings) setWork(work Work) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.work = work
}

// currentWork is nil while there is none.
func (h *holdings) currentWork() Work {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.work
}

func (h *holdings) holds(cluster string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	draining, found := h.draining[cluster]
	if !found && h.open {
		h.add(cluster)
		return true
	}
	return found && !draining
}

// add needs mu to be held.
func (h *holdings) add(cluster string) {
	if _, found := h.draining[cluster]; !found {
		h.log.Info("took a cluster", "cluster", cluster)
	}
	h.draining[cluster] = false
}

func (h *holdings) mayWrite(cluster string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, found := h.draining[cluster]
	return found
}

func (h *holdings) list() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.draining))
}

func (h *holdings) isDraining() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, draining := range h.draining {
		if draining {
			return true
		}
	}
	return false
}

// change tells the work if edit says that anything is different.
func (h *holdings) change(edit func() bool) {
	h.mu.Lock()
	changed := edit()
	work := h.work
	h.mu.Unlock()
	if changed && work != nil {
		work.HoldingsChanged()
	}
}

func (h *holdings) reset() {
	h.delayed = map[string]bool{}
	h.change(func() bool {
		h.draining, h.open = map[string]bool{}, false
		return true
	})
}

func (h *holdings) setOpen(open bool) {
	h.change(func() bool {
		opens := open && !h.open
		h.open = open
		return opens
	})
}

// take has this replica work on a cluster. It also ends a drain.
func (h *holdings) take(cluster string) {
	h.change(func() bool {
		draining, found := h.draining[cluster]
		h.add(cluster)
		return !found || draining
	})
}

// drop ends the writes to a cluster at once.
func (h *holdings) drop(cluster string) {
	delete(h.delayed, cluster)
	h.change(func() bool {
		draining, found := h.draining[cluster]
		if found {
			h.log.Info("gave up a cluster", "cluster", cluster)
		}
		delete(h.draining, cluster)
		return found && !draining
	})
}

// drain takes one step towards giving a cluster up, and reports whether nothing more is written to it.
func (h *holdings) drain(cluster string) bool {
	h.mu.Lock()
	work := h.work
	draining, found := h.draining[cluster]
	h.mu.Unlock()

	switch {
	case !found:
		return true
	case work == nil, draining && work.Stopped(cluster):
		h.drop(cluster)
		return true
	case draining:
	case !work.Busy(cluster):
		h.change(func() bool {
			h.draining[cluster] = true
			return true
		})
	case !h.delayed[cluster]:
		h.delayed[cluster] = true
		h.log.Info("a cluster is to move once its Helm actions have ended", "cluster", cluster)
	}
	return false
}
