package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// Any replica answers for all. A follower passes each request to the leader. The leader passes one about a follower's app
// to that follower, and for one about all apps it joins their answers with its own. The replica that is asked first
// has checked the caller's rights, so the caller and the scope go along.

// question is a request of type Q that one replica passes to another, with an answer of type A.
type question[Q, A any] struct {
	name string
	// timeout is zero for one that may take long.
	timeout time.Duration
}

// asked is a question as it travels.
type asked[Q any] struct {
	// App is empty for all. OwnShare is set if the leader asks, and so leaves out the apps of other replicas.
	App      string
	OwnShare bool
	Scope    *Scope
	Caller   status.Caller
	Query    Q
}

// answered is an answer as it travels.
type answered[A any] struct {
	Value A
	// Failure is nil unless there was an error. Idle is set if that was a NotLeadingError.
	Failure *object.Problem
	Idle    bool
}

func (q question[Q, A]) method() replica.Method[asked[Q], answered[A]] {
	return replica.Method[asked[Q], answered[A]]{Name: "fleet/" + q.name}
}

func (q question[Q, A]) ask(ctx context.Context, of remote, query Q) (A, error) {
	return q.stream(ctx, of, query, func(status.Event) {})
}

func (q question[Q, A]) stream(ctx context.Context, of remote, query Q, observer status.Observer) (A, error) {
	if q.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.timeout)
		defer cancel()
	}
	sent := asked[Q]{App: of.app, OwnShare: of.isFollower, Scope: of.fleet.scope, Caller: status.CallerOf(ctx), Query: query}
	var answer answered[A]
	err := of.peer.Err() // One that is known not to answer is not waited for.
	if err == nil {
		answer, err = q.method().Stream(ctx, of.peer, sent, observer)
	}
	switch {
	case err != nil:
		return answer.Value, &NotLeadingError{Problem: app.Problem(err), unanswered: true}
	case answer.Idle:
		return answer.Value, &NotLeadingError{Problem: *answer.Failure}
	case answer.Failure != nil:
		return answer.Value, &object.HintedError{Err: errors.New(answer.Failure.Message), Hint: answer.Failure.Hint}
	}
	return answer.Value, nil
}

// isUnanswered reports whether an error is that another replica could not be asked.
func isUnanswered(err error) bool {
	idle, is := errors.AsType[*NotLeadingError](err)
	return is && idle.unanswered
}

// serve has the question answered by the part of a fleet that it is for.
func (q question[Q, A]) serve(f *Fleet, answer func(context.Context, *Fleet, asked[Q], status.Observer) (A, error)) {
	serve := func(ctx context.Context, sent asked[Q], observer status.Observer) (answered[A], error) {
		part := *f
		part.ownShare = sent.OwnShare
		if sent.Scope != nil {
			part = *part.Within(*sent.Scope)
		}
		if err := part.checkRole(); err != nil {
			return answered[A]{}, err
		}
		value, err := answer(status.WithCaller(ctx, sent.Caller), &part, sent, observer)
		if idle, is := errors.AsType[*NotLeadingError](err); is {
			return answered[A]{Failure: &idle.Problem, Idle: true}, nil
		} else if err != nil {
			return answered[A]{Value: value, Failure: new(app.Problem(err))}, nil
		}
		return answered[A]{Value: value}, nil
	}
	q.method().ServeStream(context.Background(), f.controller.replicas, serve)
}

// checkRole refuses a question that is meant for a replica of the other role. A leader that has been paused may ask its
// successor for a follower's share, and must not take the answer for a sign that it still leads.
func (f *Fleet) checkRole() error {
	switch leads := f.controller.Leads(); {
	case f.ownShare && leads:
		return errors.New("it has become the leader")
	case !f.ownShare && !leads:
		return errors.New("it does not lead")
	}
	return nil
}

// serveFleet is serve for a question about all apps.
func (q question[Q, A]) serveFleet(f *Fleet, answer func(*Fleet, context.Context, Q) (A, error)) {
	q.serve(f, func(ctx context.Context, part *Fleet, sent asked[Q], _ status.Observer) (A, error) {
		return answer(part, ctx, sent.Query)
	})
}

// serveApps is serveFleet for an answer that must cover all apps of this replica.
func (q question[Q, A]) serveApps(f *Fleet, answer func(*Fleet, context.Context, Q) (A, error)) {
	q.serveFleet(f, func(part *Fleet, ctx context.Context, query Q) (none A, _ error) {
		if err := part.awaitApps(ctx); err != nil {
			return none, err
		}
		return answer(part, ctx, query)
	})
}

// serveTarget is serve for a method of Target.
func (q question[Q, A]) serveTarget(f *Fleet, answer func(Target, context.Context, Q) (A, error)) {
	q.serveStream(f, func(t Target, ctx context.Context, query Q, _ status.Observer) (A, error) {
		return answer(t, ctx, query)
	})
}

// serveStream is serveTarget for one that has an observer.
func (q question[Q, A]) serveStream(f *Fleet, answer func(Target, context.Context, Q, status.Observer) (A, error)) {
	q.serve(f, func(ctx context.Context, part *Fleet, sent asked[Q], observer status.Observer) (none A, _ error) {
		target, err := part.Select(sent.App)
		if err != nil {
			return none, err
		}
		return answer(target, ctx, sent.Query, observer)
	})
}

// reply is one follower's.
type reply[A any] struct {
	follower remote
	answer   A
	err      error
}

type replies[A any] []reply[A]

// askFollowers asks each that has a cluster, side by side.
func (q question[Q, A]) askFollowers(ctx context.Context, f *Fleet, query Q) replies[A] {
	followers := f.followers()
	all := make(replies[A], len(followers))
	var asking sync.WaitGroup
	for i, follower := range followers {
		all[i].follower = follower
		asking.Go(func() { all[i].answer, all[i].err = q.ask(ctx, follower, query) })
	}
	asking.Wait()
	return all
}

// all gives the answers, or the first error, since a part of the apps must not pass for all.
func (r replies[A]) all() (answers []A, err error) {
	if i := slices.IndexFunc(r, func(one reply[A]) bool { return one.err != nil }); i >= 0 {
		return nil, r[i].err
	}
	for _, one := range r {
		answers = append(answers, one.answer)
	}
	return answers, nil
}
