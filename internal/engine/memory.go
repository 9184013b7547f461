package engine

import (
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// memory keeps the outcomes that still hold, so that a pass need not ask again.
// It is what makes a repair cost one object, however many others are failing.
type memory struct {
	mu     *sync.Mutex
	memos  map[object.ID]memo
	fights map[object.ID]fight
}

func newMemory() memory {
	return memory{mu: &sync.Mutex{}, memos: map[object.ID]memo{}, fights: map[object.ID]fight{}}
}

type memo struct {
	outcome
	// of is the manifest and live object that the outcome is true of.
	of       inputs
	attempts int
	took     time.Duration
	// due is when to try again. It is zero if only a change can help.
	due time.Time
}

type inputs struct {
	digest, fingerprint, byHand, version string
	gone                                 bool
}

func inputsOf(digest string, state kube.State) inputs {
	if state.Gone {
		return inputs{digest: digest, gone: true}
	}
	return inputs{digest: digest, fingerprint: state.Fingerprint, byHand: state.ByHand}
}

// stillValid reports whether a pass can take the outcome as it is.
func (m memo) stillValid(now inputs, retry Retry, at time.Time) bool {
	switch {
	case m.of != now:
		return false
	case retry == RetryAll && (!m.settled() || len(m.drift) > 0 || now.version != ""):
		return false
	case m.due.IsZero():
		return true
	case retry == RetryQuick && m.took < slowRequest && !m.settled():
		return false
	}
	return retry == RetryNone || at.Before(m.due)
}

func (m memory) recall(id object.ID) (memo, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found, ok := m.memos[id]
	return found, ok
}

// forgetWaits has the deletions that wait only for the cluster looked at again. It reports whether there are any.
func (m memory) forgetWaits(which func(object.ID, ledger.Reason) bool) (found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, memo := range m.memos {
		if memo.hold.Decided() && which(id, memo.hold) {
			delete(m.memos, id)
			found = true
		}
	}
	return found
}

// keep remembers an outcome, and reports whether it is news.
func (m memory) keep(id object.ID, o outcome, of inputs, took time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.memos[id]
	if o.settled() && !o.remember && of.byHand+of.version == "" && len(o.drift) == 0 && o.retryAt.IsZero() {
		delete(m.memos, id)
		return true
	}
	next := memo{outcome: o.lasting(), of: of, took: took, attempts: 1, due: o.retryAt}
	if old.of.digest == of.digest && old.action == o.action {
		next.attempts = old.attempts + 1
	}
	if o.retry {
		next.due = time.Now().Add(pace.Backoff(next.attempts))
	}
	m.memos[id] = next
	return old.action != o.action || old.detail != o.detail
}

// sweep forgets the objects that the last pass had nothing to say of, and returns the next retry.
func (m memory) sweep(remains func(object.ID, outcome) bool) (due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, memo := range m.memos {
		if !remains(id, memo.outcome) {
			delete(m.memos, id)
		} else {
			due = pace.Earliest(due, memo.due)
		}
	}
	for id, f := range m.fights {
		if f.Over(time.Now()) {
			delete(m.fights, id)
		}
	}
	return due
}
