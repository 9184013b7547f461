package git

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"
)

// spanCommits is how many commits of a span are described.
const spanCommits = 10

// Span is the commits that one commit has and another lacks. It does not change.
type Span struct {
	// Newest has up to spanCommits of them, the newest first. More counts the others.
	Newest []Commit
	More   int
}

// Span returns the commits that tip has and base lacks. However many apps ask, git runs only once. It does not run at
// all if tip has just been looked up and base is its only parent.
func (m *Mirror) Span(ctx context.Context, base, tip string) (Span, error) {
	key := Step{Commit: tip, Parent: base}
	read := m.store.spans.once(key, func() (Span, error) { return m.readSpan(ctx, base, tip) })
	span, err := read()
	if err != nil {
		m.store.spans.forget(key)
	}
	return span, err
}

func (m *Mirror) readSpan(ctx context.Context, base, tip string) (Span, error) {
	commits, err := m.describe(ctx, spanCommits+1, tip, "^"+base)
	if err != nil || len(commits) <= spanCommits {
		return Span{Newest: commits}, err
	}
	out, err := m.run(ctx, newEnvironment(), "rev-list", "--count", "--end-of-options", tip, "^"+base, "--")
	if err != nil {
		return Span{}, err
	}
	total, err := strconv.Atoi(strings.TrimSpace(out))
	return Span{Newest: commits[:spanCommits], More: total - spanCommits}, err
}

// describe lists the newest commits of some revisions. It also caches the span from each commit's only parent to it.
func (m *Mirror) describe(ctx context.Context, limit int, revisions ...string) ([]Commit, error) {
	const format, fields = "--format=%H%x00%P%x00%ct%x00%an%x00%s", 5
	args := append([]string{"rev-list", "--max-count=" + strconv.Itoa(limit), format, "--end-of-options"}, revisions...)
	listing, err := m.run(ctx, newEnvironment(), append(args, "--")...)
	if err != nil {
		return nil, err
	}

	var commits []Commit
	for line := range strings.Lines(listing) {
		parts := strings.SplitN(line, "\x00", fields)
		if len(parts) < fields {
			continue // rev-list puts a line of its own before each commit.
		}
		seconds, _ := strconv.ParseInt(parts[2], 10, 64) // git accepts commits with no valid date
		commit := Commit{
			ID: parts[0], Time: time.Unix(seconds, 0).UTC(), Author: parts[3], Subject: strings.TrimSpace(parts[4]),
		}
		commits = append(commits, commit)
		if parents := strings.Fields(parts[1]); len(parents) == 1 {
			alone := func() (Span, error) { return Span{Newest: []Commit{commit}}, nil }
			m.store.spans.once(Step{Commit: commit.ID, Parent: parents[0]}, alone)
		}
	}
	return commits, nil
}

// spanCache has the spans that were asked for lately. The zero value is ready to use.
type spanCache struct {
	mu    sync.Mutex
	spans map[Step]func() (Span, error)
}

// once returns the function that is cached for a key, or caches one that calls read once and remembers its result.
func (c *spanCache) once(key Step, read func() (Span, error)) func() (Span, error) {
	const most = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.spans[key]; known != nil {
		return known
	}
	if c.spans == nil || len(c.spans) >= most {
		c.spans = map[Step]func() (Span, error){}
	}
	c.spans[key] = sync.OnceValues(read)
	return c.spans[key]
}

func (c *spanCache) forget(key Step) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.spans, key)
}
