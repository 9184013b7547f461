package git

import (
	"errors"
	"testing"
)

var byWeir = Message{Text: "By weir", Committer: Person{"weir", "weir@localhost"}}

func TestFenceStopsEveryKindOfPush(t *testing.T) {
	repo := newRepo(t)
	head := commitTo(t, repo, nil)
	mirror := mirrorOf(t, repo)
	refusal := errors.New("not the leader")
	mirror.cache.FencePushes(func() error { return refusal })
	_, err := mirror.Fetch(t.Context(), Ref{})
	check(t, err)

	for kind, err := range map[string]error{
		"branch": mirror.Push(t.Context(), head, "new", ""),
		"tag":    mirror.MoveTag(t.Context(), "sync", Tag{}, head, byWeir),
		"note":   mirror.AddNote(t.Context(), "weir", head, byWeir),
	} {
		if !errors.Is(err, refusal) {
			t.Errorf("a %s: got %v", kind, err)
		}
	}
	if refs, err := repo.Git("-C", repo.Bare, "for-each-ref", "--format=%(refname)"); refs != "refs/heads/main" {
		t.Errorf("the remote has %q, %v", refs, err)
	}
}

func TestLatePushDoesNotMoveATagBack(t *testing.T) {
	repo := newRepo(t)
	commits := []string{commitTo(t, repo, nil), commitTo(t, repo, nil), commitTo(t, repo, nil)}
	mirror := mirrorOf(t, repo)
	_, err := mirror.Fetch(t.Context(), Ref{})
	check(t, err)
	check(t, mirror.MoveTag(t.Context(), "sync", Tag{}, commits[0], byWeir))
	seen, err := mirror.FetchTag(t.Context(), "sync")
	check(t, err)

	check(t, mirror.MoveTag(t.Context(), "sync", seen, commits[2], byWeir))
	if mirror.MoveTag(t.Context(), "sync", seen, commits[1], byWeir) == nil {
		t.Error("the tag was moved from where it no longer is")
	}
	if tag, err := mirror.FetchTag(t.Context(), "sync"); tag.Commit != commits[2] {
		t.Errorf("the tag is at %s, %v", tag.Commit, err)
	}
}
