package chart

import (
	"context"
	"maps"
	"sync"
	"time"
)

// memo lets the many releases of one chart or repository share a fetch. The zero value is ready to use.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	// used is guarded by the memo's lock.
	used time.Time

	lock chan struct{}
	// value is the last good one.
	value V
	err   error
	began time.Time
}

// get fetches unless the last result stands, which by default is so of any whose fetch began since a time.
// Fetch is given the last good value.
func (m *memo[K, V]) get(
	ctx context.Context, key K, since time.Time, stands func(value V, err error, recent bool) bool, fetch func(last V) (V, error),
) (value V, err error) {
	e := m.entry(key)
	select {
	case e.lock <- struct{}{}:
		defer func() { <-e.lock }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	recent := !e.began.Before(since)
	if !e.began.IsZero() && (stands == nil && recent || stands != nil && stands(e.value, e.err, recent)) {
		return e.value, e.err
	}
	began := time.Now()
	value, err = fetch(e.value)
	if ctx.Err() != nil {
		return value, context.Cause(ctx)
	}
	e.err, e.began = err, began
	if err == nil {
		e.value = value
	}
	return value, err
}

func (m *memo[K, V]) entry(key K) *entry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries == nil {
		m.entries = map[K]*entry[V]{}
	}
	if m.entries[key] == nil {
		m.entries[key] = &entry[V]{lock: make(chan struct{}, 1)}
	}
	m.entries[key].used = time.Now()
	return m.entries[key]
}

func (m *memo[K, V]) sweep(unused time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(_ K, e *entry[V]) bool { return e.used.Before(unused) })
}
