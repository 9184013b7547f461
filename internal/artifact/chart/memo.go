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

	// lock guards last. It is a channel so that a wait for it can end with the context.
	lock chan struct{}
	last result[V]
}

// result is the outcome of a key's last fetch.
type result[V any] struct {
	// value is that of the last fetch that succeeded.
	value V
	err   error
	// began is zero if there has been no fetch.
	began time.Time
}

// since reports whether the fetch began at or after a time.
func (r result[V]) since(t time.Time) bool { return !r.began.Before(t) }

// fetchedSince accepts any result, even an error, whose fetch began at or after a time.
func fetchedSince[V any](t time.Time) func(result[V]) bool {
	return func(r result[V]) bool { return r.since(t) }
}

// once fetches a key the first time that it is asked for.
func (m *memo[K, V]) once(ctx context.Context, key K, fetch func() (V, error)) (V, error) {
	return m.get(ctx, key, fetchedSince[V](time.Time{}), func(V) (V, error) { return fetch() })
}

// get returns the last result for a key if valid accepts it. Otherwise it calls fetch with the last good value.
// The result of a fetch whose context has ended is not kept.
func (m *memo[K, V]) get(
	ctx context.Context, key K, valid func(result[V]) bool, fetch func(last V) (V, error),
) (value V, err error) {
	e := m.entry(key)
	select {
	case e.lock <- struct{}{}:
		defer func() { <-e.lock }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if !e.last.began.IsZero() && valid(e.last) {
		return e.last.value, e.last.err
	}
	began := time.Now()
	value, err = fetch(e.last.value)
	if ctx.Err() != nil {
		return value, context.Cause(ctx)
	}
	e.last.err, e.last.began = err, began
	if err == nil {
		e.last.value = value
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
