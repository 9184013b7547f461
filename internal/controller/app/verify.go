package app

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/status"
)

// verifier remembers how far signatures have been checked.
type verifier struct {
	mu sync.Mutex
	// good is the newest commit that has passed.
	good string
}

// Verifies reports whether only signed commits may be synced.
func (s *Spec) Verifies() bool { return s.Repo() != nil && s.Repo().Trust.Verifies() }

// Verify gives the newest commit that may be synced in place of a head. If that is not the head,
// the error is an UnverifiedError. There may be none, and then there is only the error.
func (t *Session) Verify(ctx context.Context, head status.Revision) (status.Revision, error) {
	if !t.spec.Verifies() {
		return head, nil
	}
	t.verifier.mu.Lock()
	defer t.verifier.mu.Unlock()
	if head.Commit == t.verifier.good {
		return head, nil
	}
	err := t.check(ctx, head.Commit, t.verifier.good)
	unverified, known := errors.AsType[*git.UnverifiedError](err)
	switch {
	case err == nil:
		t.verifier.good = head.Commit
		return head, nil
	case !known || unverified.Verified == "":
		return status.Revision{}, err
	}
	t.verifier.good = unverified.Verified
	revision, lost := t.spec.Repo().Lookup(ctx, unverified.Verified)
	return revision, errors.Join(err, lost)
}

// VerifyAside checks a commit that is not the head, such as a pin, and makes nothing trusted.
func (t *Session) VerifyAside(ctx context.Context, commit string) error {
	if !t.spec.Verifies() {
		return nil
	}
	t.verifier.mu.Lock()
	defer t.verifier.mu.Unlock()
	return t.check(ctx, commit, t.verifier.good)
}

func (t *Session) check(ctx context.Context, commit string, bases ...string) error {
	mirror, err := t.spec.Repo().Mirror()
	if err != nil {
		return err
	}
	bases = append(bases, t.History().Synced.Commit)
	if t.spec.Vouched != nil {
		bases = append(bases, t.spec.Vouched(ctx)...)
	}
	err = mirror.Verify(ctx, commit, bases...)
	if _, known := errors.AsType[*git.UnverifiedError](err); err != nil && !known {
		return fmt.Errorf("cannot verify signatures: %w", err)
	}
	return err
}
