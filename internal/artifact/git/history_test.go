package git

import (
	"errors"
	"testing"

	"github.com/weir-gitops/weir/test/testbed"
)

func TestCombineKeepsOnlyChangesThatWereNeverMerged(t *testing.T) {
	repo := newRepo(t)
	base := commitTo(t, repo, testbed.Files{"a": "1", "b": "1"})
	mirror := mirrorOf(t, repo)
	_, err := mirror.Fetch(t.Context(), Ref{})
	check(t, err)
	change := func(parent, file, content string) string {
		snapshot := mirror.Snapshot(t.Context(), parent)
		defer snapshot.Close()
		commit, err := mirror.Commit(t.Context(), NewDraft(snapshot).With(map[string][]byte{file: []byte(content)}), byWeir)
		check(t, err)
		return commit.ID
	}
	tip, other := change(base, "a", "2"), change(base, "b", "2")
	merged, squashed := change(tip, "b", "3"), change(other, "a", "2")
	reverted := change(squashed, "a", "1")

	for name, c := range map[string]struct{ head, want string }{
		"the branch is ahead":   {base, tip},
		"it has been merged":    {merged, merged},
		"it has been squashed":  {squashed, squashed},
		"squashed and reverted": {reverted, reverted},
	} {
		if got, err := mirror.Combine(t.Context(), c.head, tip, byWeir); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
	both, err := mirror.Combine(t.Context(), other, tip, byWeir)
	if err != nil || !mirror.Contains(t.Context(), both, tip) || !mirror.Contains(t.Context(), both, other) {
		t.Errorf("with changes on both sides: got %s, %v", both, err)
	}
	if _, err := mirror.Combine(t.Context(), change(base, "a", "3"), tip, byWeir); !errors.Is(err, ErrConflict) {
		t.Errorf("with two changes to one line: got %v", err)
	}
	advanced, err := mirror.Advance(t.Context(), squashed, tip, byWeir)
	if err != nil || !mirror.Contains(t.Context(), advanced, tip) {
		t.Errorf("Advance has rewritten the branch: got %s, %v", advanced, err)
	}
}
