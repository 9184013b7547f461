package controller

import (
	"sync"

	"github.com/weir-gitops/weir/internal/status"
)

// eventQueue keeps the events of a request until its caller reads them, so that a slow reader cannot hold a pass up.
// The zero value is empty.
type eventQueue struct {
	mu     sync.Mutex
	events []status.Event
}

func (q *eventQueue) tell(event status.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events = append(q.events, event)
}

// take empties the queue.
func (q *eventQueue) take() []status.Event {
	q.mu.Lock()
	defer q.mu.Unlock()
	events := q.events
	q.events = nil
	return events
}

func (q *eventQueue) flush(observer status.Observer) {
	for _, event := range q.take() {
		observer(event)
	}
}
