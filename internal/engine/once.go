package engine

import "sync"

// onceMap remembers, for one pass, the answer for each key. The zero value is ready to use.
type onceMap[K comparable, V any] struct {
	mu      sync.Mutex
	answers map[K]func() (V, error)
}

// get calls ask only for the first caller with a key. The others wait for its answer.
func (a *onceMap[K, V]) get(key K, ask func() (V, error)) (V, error) {
	a.mu.Lock()
	if a.answers == nil {
		a.answers = map[K]func() (V, error){}
	}
	answer := a.answers[key]
	if answer == nil {
		answer = sync.OnceValues(ask)
		a.answers[key] = answer
	}
	a.mu.Unlock()
	return answer()
}

// forget has the next caller with a key ask again.
func (a *onceMap[K, V]) forget(key K) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.answers, key)
}
