package signals

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const highWaterMark = "flux.weave.works/sync-hwm"

// Position notes the commit last applied whole, in a tag or on the deploy key's Secret.
// It has a loop of its own, so a push that hangs delays nothing else.
type Position struct {
	flags     *fluxv1.Flags
	source    *app.Spec
	committer git.Person
	log       *slog.Logger

	wanted  atomic.Pointer[string]
	wake    pace.Trigger
	problem atomic.Pointer[object.Problem]
}

// NewPosition returns the position of an app. It does nothing if the flags ask for no sync state.
func NewPosition(flags *fluxv1.Flags, s *app.Spec, committer git.Person, log *slog.Logger) *Position {
	return &Position{flags: flags, source: s, committer: committer, log: log, wake: pace.NewTrigger()}
}

// Observe asks for the position to be moved after each pass that applied its commit in full.
func (p *Position) Observe(news controller.News) {
	if news.Pass == nil || news.Pass.Result == nil || !news.Pass.Settled || p.flags.SyncState == "" {
		return
	}
	commit := news.Pass.Revision.Commit
	old := p.wanted.Swap(&commit)
	if old == nil || *old != commit {
		p.wake.Fire()
	}
}

// Problems says why the position could not last be moved.
func (p *Position) Problems() []object.Problem {
	if problem := p.problem.Load(); problem != nil {
		return []object.Problem{*problem}
	}
	return nil
}

// Run moves the position whenever Observe asks for that, and retries with backoff, until ctx ends.
func (p *Position) Run(ctx context.Context) {
	var retry <-chan time.Time
	failures := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-retry:
		}
		wanted := p.wanted.Load()
		if wanted == nil {
			continue
		}
		err := p.move(ctx, *wanted)
		leaseLost := errors.Is(err, kube.ErrLeaseLost)
		if leaseLost {
			p.wanted.CompareAndSwap(wanted, nil) // the next leader moves it after its own first sync
		}
		if err == nil || leaseLost || ctx.Err() != nil {
			p.problem.Store(nil)
			failures, retry = 0, nil
			continue
		}
		problem := object.Problem{
			Severity: object.Warning,
			Message:  fmt.Sprintf("cannot move the %s: %v", p.name(), err),
			Hint:     "Syncs go on without it.",
		}
		if p.flags.SyncState == "git" {
			problem.Hint += " If the key is meant only to read, use --git-readonly."
		}
		old := p.problem.Swap(&problem)
		if old == nil || *old != problem {
			p.log.Warn("cannot move the "+p.name(), "error", err.Error())
		}
		failures++
		retry = time.After(pace.Backoff(failures))
	}
}

func (p *Position) name() string {
	if p.flags.SyncState == "git" {
		return "tag " + p.flags.SyncTag
	}
	return "annotation on " + p.secret().ID().String()
}

func (p *Position) secret() kube.Ref {
	return kube.Secrets.At(p.source.Owner.Namespace, p.flags.Key.Secret)
}

func (p *Position) move(ctx context.Context, commit string) error {
	move := p.moveAnnotation
	if p.flags.SyncState == "git" {
		move = p.moveTag
	}
	old, err := move(ctx, commit)
	if err == nil && old != commit {
		p.log.Info("moved the "+p.name(), "state", p.name(), "old", old, "new", commit)
	}
	return err
}

func (p *Position) moveTag(ctx context.Context, commit string) (string, error) {
	mirror, err := p.source.Repo().Mirror()
	if err != nil {
		return "", err
	}
	tag, err := mirror.FetchTag(ctx, p.flags.SyncTag)
	if err != nil || tag.Commit == commit {
		return tag.Commit, err
	}
	return tag.Commit, mirror.MoveTag(ctx, p.flags.SyncTag, tag, commit, git.Message{
		Text: "Sync pointer", Committer: p.committer,
	})
}

func (p *Position) moveAnnotation(ctx context.Context, commit string) (string, error) {
	writer := kube.Writer{Client: p.source.Client, Manager: fluxv1.Manager}
	fields := object.Fields{}
	fields.Set(commit, "metadata", "annotations", highWaterMark)
	secret, err := p.source.Client.Get(ctx, p.secret())
	switch {
	case apierrors.IsNotFound(err):
		fields["apiVersion"], fields["kind"] = "v1", object.Secret.Kind
		fields.Set(p.flags.Key.Secret, "metadata", "name")
		_, err = writer.Create(ctx, p.secret(), fields)
		return "", err
	case err != nil:
		return "", err
	case secret.Annotations[highWaterMark] != commit:
		_, err = writer.Merge(ctx, p.secret(), fields, secret.ResourceVersion)
	}
	return secret.Annotations[highWaterMark], err
}

// TrustedCommits returns the position as a commit from which signatures are verified. Anyone who can push can move a
// tag, so a tag counts only if it is signed.
func (p *Position) TrustedCommits(ctx context.Context) []string {
	switch p.flags.SyncState {
	case "git":
		if mirror, err := p.source.Repo().Mirror(); err == nil {
			if tag, _ := mirror.FetchTag(ctx, p.flags.SyncTag); tag.Verified { // on an error, more commits are verified
				return []string{tag.Commit}
			}
		}
	case "secret":
		if secret, err := p.source.Client.Get(ctx, p.secret()); err == nil &&
			git.IsCommitID(secret.Annotations[highWaterMark]) {
			return []string{secret.Annotations[highWaterMark]}
		}
	}
	return nil
}
