package git

import (
	"context"
	"testing"
)

func TestSpanNamesTheNewestCommitsAndCountsTheRest(t *testing.T) {
	repo := newRepo(t)
	base := commitTo(t, repo, nil)
	for range spanCommits + 1 {
		_, err := repo.Git("commit", "--allow-empty", "-m", "Earlier", "--author", "Ana <ana@example.com>")
		check(t, err)
	}
	parent, err := repo.Git("rev-parse", "HEAD")
	check(t, err)
	tip := commitTo(t, repo, nil)
	mirror := mirrorOf(t, repo)
	_, err = mirror.Fetch(t.Context(), Ref{Branch: "main"})
	check(t, err)
	// With a context that has ended, git cannot be run.
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	span, err := mirror.Span(ended, parent, tip)
	if err != nil || len(span.Newest) != 1 || span.Newest[0].Author != "testbed" {
		t.Errorf("one commit that was just fetched: %+v, %v", span, err)
	}
	if _, err := mirror.Span(ended, base, tip); err == nil {
		t.Error("many commits were listed with no git")
	}
	for _, ctx := range []context.Context{t.Context(), ended} {
		span, err = mirror.Span(ctx, base, tip)
		check(t, err)
		if len(span.Newest) != spanCommits || span.More != 2 || span.Newest[0].ID != tip || span.Newest[1].Author != "Ana" {
			t.Errorf("got %+v", span)
		}
	}
	if span, err := mirror.Span(t.Context(), tip, base); err != nil || len(span.Newest) > 0 {
		t.Errorf("going back: %+v, %v", span, err)
	}
}
