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

// Verify returns the newest commit that may be synced in place of a head. If that is not the head, it also returns an
// UnverifiedError. If no commit may be synced, it returns only the error.
func (s *Session) Verify(ctx context.Context, head status.Revision) (status.Revision, error) {
	if !s.spec.Verifies() {
		return head, nil
	}
	s.verifier.mu.Lock()
	defer s.verifier.mu.Unlock()
	if head.Commit == s.verifier.good {
		return head, nil
	}
	err := s.check(ctx, head.Commit, s.verifier.good)
	unverified, known := errors.AsType[*git.UnverifiedError](err)
	switch {
	case err == nil:
		s.verifier.good = head.Commit
		return head, nil
	case !known || unverified.Verified == "":
		return status.Revision{}, err
	}
	s.verifier.good = unverified.Verified
	revision, lost := s.spec.Repo().Lookup(ctx, unverified.Verified)
	return revision, errors.Join(err, lost)
}

// VerifyAside checks a commit that is not the head, such as a pin, and makes nothing trusted.
func (s *Session) VerifyAside(ctx context.Context, commit string) error {
	if !s.spec.Verifies() {
		return nil
	}
	s.verifier.mu.Lock()
	defer s.verifier.mu.Unlock()
	return s.check(ctx, commit, s.verifier.good)
}

func (s *Session) check(ctx context.Context, commit string, bases ...string) error {
	mirror, err := s.spec.Repo().Mirror()
	if err != nil {
		return err
	}
	bases = append(bases, s.History().Synced.Commit)
	if s.spec.TrustedCommits != nil {
		bases = append(bases, s.spec.TrustedCommits(ctx)...)
	}
	err = mirror.Verify(ctx, commit, bases...)
	if _, known := errors.AsType[*git.UnverifiedError](err); err != nil && !known {
		return fmt.Errorf("cannot verify signatures: %w", err)
	}
	return err
}
