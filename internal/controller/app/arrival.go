package app

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/status"
)

// arrival is an app's move from one commit to another. It may take several passes, as when objects wait for a wave,
// and the record of each says where the app came from.
type arrival struct {
	from, to string
	// unrecorded is set while objects wait, and the history has no record of the move.
	unrecorded bool
}

// arrive notes a pass, and returns the move that it is part of. That is zero if the app had already reached the pass's
// commit.
func (j *journal) arrive(h status.History, result *engine.Result, recorded bool) arrival {
	if commit := result.Revision.Commit; h.Synced.Commit != commit {
		if !j.arrival.unrecorded {
			j.arrival.from = h.Synced.Commit
		}
		j.arrival.to, j.arrival.unrecorded = commit, true
	}
	j.arrival.unrecorded = j.arrival.unrecorded && !recorded && len(result.Waiting) > 0
	came := j.arrival
	if result.Whole {
		j.arrival = arrival{}
	}
	return came
}

// describe adds the move, if there is one, to the record of a sync. If git cannot list its commits, as after a
// force-push, it adds only the newest.
func (a arrival) describe(ctx context.Context, spec *Spec, record *status.Record) {
	if a.to == "" || record.Kind != status.SyncRecord {
		return
	}
	record.From = a.from
	repo := spec.Repo()
	if repo == nil {
		return
	}
	span, listed := a.span(ctx, repo)
	if !listed {
		record.AddCommit(record.Revision)
	}
	for _, commit := range span.Newest {
		record.AddCommit(artifact.RevisionOf(commit))
	}
	record.MoreCommits = span.More
}

func (a arrival) span(ctx context.Context, repo *artifact.Repo) (_ git.Span, listed bool) {
	mirror, err := repo.Mirror()
	if err != nil || a.from == "" {
		return git.Span{}, false
	}
	// Other apps wait for the same answer, so the end of this one's pass must not cut it short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	span, err := mirror.Span(ctx, a.from, a.to)
	return span, err == nil
}
