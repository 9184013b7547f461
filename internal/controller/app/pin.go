package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// ResolvePin finds the commit that a pin names. Head is the commit last fetched, if any.
func (s *Spec) ResolvePin(ctx context.Context, name, head string) (status.Revision, error) {
	repo := s.Repo()
	if repo == nil {
		return status.Revision{}, errors.New("only an app whose source is a git repo that has been fetched can be pinned")
	}
	revision, err := repo.Resolve(ctx, name, head)
	if err != nil {
		return revision, &object.HintedError{
			Err: err, Hint: "The commits in weir history can be pinned by ID, even while git is down.",
		}
	}
	return revision, nil
}

// CheckPin returns an error unless the followed ref has a commit, or had it when it was synced. Otherwise
// a pin would deploy what the branch's protection has kept out. The commit must have been resolved.
// Head is the commit last fetched, if any. The git server is asked only if that and the history do not settle it.
func (s *Spec) CheckPin(ctx context.Context, commit, head string, history status.History) error {
	r := s.Repo()
	mirror, err := r.Mirror()
	if err != nil {
		return err
	}
	followed, err := mirror.AnyContains(ctx, append(syncedCommits(history), head), commit)
	if err == nil && !followed {
		followed, err = mirror.RefContains(ctx, r.Ref, commit)
	}
	short := status.Revision{Commit: commit}.Short()
	if err != nil {
		return fmt.Errorf("cannot tell whether commit %s was merged: %w", short, err)
	}
	if !followed {
		return &object.HintedError{
			Err:  fmt.Errorf("commit %s is not in the history of what weir follows (%s)", short, r.Ref),
			Hint: "Merge it first, or pin a commit that weir has synced. See those with: weir history",
		}
	}
	return nil
}

// syncedCommits lists the commits that the history shows as synced from the ref. It leaves out those of pins, and those
// of releases, which may have been pushed to a branch for review.
func syncedCommits(history status.History) []string {
	revisions := []status.Revision{history.Synced.Revision, history.Applied.Revision}
	for _, record := range history.Records {
		if record.Kind == status.SyncRecord {
			revisions = append(revisions, record.Revision)
		}
	}
	var commits []string
	for _, revision := range revisions {
		if revision.Ref != "" {
			commits = append(commits, revision.Commit)
		}
	}
	return commits
}
