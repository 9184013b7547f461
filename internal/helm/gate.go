package helm

import (
	"context"
	"sync"
	"time"
)

// gate holds reconciles back for a short while.
type gate struct {
	mu     sync.Mutex
	opened chan struct{}
	until  time.Time
}

// close holds reconciles back until open is called, or for a few seconds at most.
func (g *gate) close() (open func()) {
	const most = 5 * time.Second
	g.mu.Lock()
	defer g.mu.Unlock()
	opened := make(chan struct{})
	g.opened, g.until = opened, time.Now().Add(most)
	return func() { close(opened) }
}

// wait returns once the gate is open, or ctx has ended.
func (g *gate) wait(ctx context.Context) {
	g.mu.Lock()
	opened, until := g.opened, g.until
	g.mu.Unlock()
	select {
	case <-opened:
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}
