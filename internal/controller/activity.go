package controller

import (
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/status"
)

// activity is the step that a fetch, a render or a pass is in.
type activity struct {
	mu   sync.Mutex
	step *status.Step
	// progress is zero while the work only waits in its queue.
	progress time.Time
}

func (a *activity) set(step *status.Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.step, a.progress = step, time.Now()
}

func (a *activity) begin(name string) { a.set(&status.Step{Name: name, Since: time.Now()}) }

// await shows that work is queued, unless some is running.
func (a *activity) await() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.step == nil {
		a.step, a.progress = &status.Step{Name: "waiting for its turn", Since: time.Now()}, time.Time{}
	}
}

// current is nil if there is no work.
func (a *activity) current() *status.Step {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.step
}

// stalled says how long a step has gone with no progress.
func (a *activity) stalled(now time.Time) (*status.Step, time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.step == nil || a.progress.IsZero() {
		return nil, 0
	}
	return a.step, now.Sub(a.progress)
}
