package app

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/status"
)

// journal keeps a source's history, and what could not yet be stored of it.
type journal struct {
	spec *Spec
	// These four belong to the goroutine that runs the passes.
	stored  *ledger.Document[status.History]
	unsaved []func(status.History) status.History
	// ahead is set while current has reached commits that are not worth a write of their own.
	ahead bool
	// arrival is how the app came to its commit, until that is wholly applied.
	arrival arrival

	mu      sync.Mutex
	current status.History
}

func openJournal(ctx context.Context, s *Spec) *journal {
	j := &journal{spec: s, stored: ledger.History(s.State, s.Owner)}
	j.stored.Retain(true)
	if s.Fresh {
		j.stored.AssumeAbsent()
	} else if s.Owner.Named() {
		j.current, _ = j.stored.Read(ctx) // storing reads it again, and reports the error
	}
	return j
}

func (j *journal) history() status.History {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.current
}

// note makes a change in memory, and keeps it for the next store.
func (j *journal) note(change func(status.History) status.History) {
	const maxUnsaved = 100
	j.unsaved = append(j.unsaved[max(len(j.unsaved)-maxUnsaved, 0):], change)
	j.update(change)
}

func (j *journal) update(change func(status.History) status.History) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.current = change(j.current)
}

// noteSync records a pass, unless it changed nothing and failed in no new way.
// If quiet, a new commit alone is no reason for a record, and is stored only with the next.
func (j *journal) noteSync(ctx context.Context, result *engine.Result, by string, quiet bool) {
	h := j.history()
	kind := status.SyncRecord
	moved := h.Synced.Commit != result.Revision.Commit || h.Synced.At.IsZero()
	if !moved && result.OnlyRepairs() {
		kind = status.RepairRecord
	}
	record := status.NewRecord(kind, by, result.Sync)
	last := slices.IndexFunc(h.Records, func(r status.Record) bool {
		return r.Kind == status.SyncRecord || r.Kind == status.RepairRecord
	})
	eventful := len(result.Changes) > 0 || last < 0 || !slices.Equal(h.Records[last].Problems, record.Problems)
	recorded := eventful || moved && !quiet
	applied := result.Whole && (h.Applied.Commit != result.Revision.Commit || h.Applied.At.IsZero())
	came := j.arrive(h, result, recorded)
	if !recorded && !moved && !applied {
		return
	}
	if recorded {
		came.describe(ctx, j.spec, &record)
	}
	reached := status.Reached{Revision: record.Revision, At: time.Now().UTC()}
	change := func(h status.History) status.History {
		h.Synced = reached
		if applied {
			h.Applied = reached
		}
		if recorded {
			h = h.With(record)
		}
		return h
	}
	if recorded || !quiet {
		j.note(change)
		return
	}
	j.ahead = true
	j.update(change)
}

// restore writes the history again if its Secret has been deleted, and reports whether it did.
func (j *journal) restore(ctx context.Context) (bool, error) {
	if _, err := j.stored.Read(ctx); err != nil {
		return false, err
	}
	return j.stored.Restore(ctx)
}

// store makes the unsaved changes to the stored history.
func (j *journal) store(ctx context.Context) error {
	if len(j.unsaved) == 0 {
		return nil
	}
	stored, err := j.stored.Update(ctx, func(h status.History) status.History {
		for _, change := range j.unsaved {
			h = change(h)
		}
		if current := j.history(); j.ahead {
			h.Synced, h.Applied = current.Synced, current.Applied
		}
		return h
	})
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.current, j.unsaved, j.ahead = stored, nil, false
	return nil
}
