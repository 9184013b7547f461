package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/weir-gitops/weir/internal/status"
)

const (
	// A step that is over this soon shows no bar, which would only flicker.
	barAfter = 400 * time.Millisecond
	// With no terminal, a long step prints a line this often.
	lineEvery = 10 * time.Second
)

// progress shows the running step on standard error.
type progress struct {
	screen *screen

	mu     sync.Mutex
	step   status.Step
	began  time.Time
	told   time.Time
	drawn  bool
	ticker *time.Timer
}

func (p *progress) set(step status.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if step.Name != p.step.Name {
		p.began, p.told = time.Now(), time.Now()
	}
	p.step = step
	if p.ticker == nil {
		p.ticker = time.AfterFunc(barAfter, p.tick)
	}
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ticker == nil {
		return
	}
	p.ticker.Reset(100 * time.Millisecond)
	if p.screen.terminal {
		p.draw()
	} else if time.Since(p.told) > lineEvery {
		p.told = time.Now()
		p.screen.line(faint, "still %s", p.step)
	}
}

func (p *progress) draw() {
	const width = 24
	text := fmt.Sprintf("%s  %s", p.step.Name, span(time.Since(p.began)))
	if p.step.Total > 0 {
		filled := min(width*p.step.Done/p.step.Total, width)
		text = fmt.Sprintf("%s%s %s/%s  %s", strings.Repeat("█", filled), strings.Repeat("░", width-filled),
			number(p.step.Done), number(p.step.Total), text)
	}
	if columns, _, err := term.GetSize(int(p.screen.Fd())); err == nil && columns > 0 && len([]rune(text)) >= columns {
		text = string([]rune(text)[:columns-1]) // a line that wraps cannot be drawn over
	}
	p.screen.write("\r\x1b[K" + p.screen.paint(cyan, text))
	p.drawn = true
}

// above takes the bar away while something else is written.
func (p *progress) above(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		p.screen.write("\r\x1b[K")
		p.drawn = false
	}
	write()
}

func (p *progress) clear() {
	p.above(func() {
		if p.ticker != nil {
			p.ticker.Stop()
			p.ticker = nil
		}
	})
}
