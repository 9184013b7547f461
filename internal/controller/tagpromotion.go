package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/delivery"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// TagPromotion has an app move a git tag to each commit that has been healthy for a time. The next stage follows the tag.
type TagPromotion struct {
	Tag       string
	After     time.Duration
	Committer git.Person
}

// DefaultSoak is TagPromotion.After where none is given. It outlasts the first restarts of a container that crashes.
const DefaultSoak = 5 * time.Minute

// Check reports a tag that cannot be moved by an app that follows a ref.
func (p TagPromotion) Check(followed git.Ref) error {
	if p.Tag != "" && p.Tag == followed.Tag {
		return errors.New("it is the tag that the app follows")
	}
	return git.Ref{Tag: p.Tag}.Check()
}

// tagger is the loop of an app that has a TagPromotion.
type tagger struct {
	session *session
	TagPromotion

	// These belong to the loop.
	soak     delivery.Soak
	passed   *engine.Desired
	content  string
	failures int
	retryAt  time.Time

	mu      sync.Mutex
	report  status.TagPromotion
	problem *object.Problem
}

// newTagger gives nil for an app that moves no tag.
func newTagger(s *session) *tagger {
	promotion := s.app.options.Promotion
	if promotion.Tag == "" {
		return nil
	}
	return &tagger{session: s, TagPromotion: promotion, report: status.TagPromotion{Tag: promotion.Tag}}
}

// run looks at what the watches have brought, which takes no request.
func (t *tagger) run(ctx context.Context) {
	const every = 500 * time.Millisecond
	for pace.Sleep(ctx, every) {
		if latest := t.session.opened.Latest(); latest != nil {
			t.look(ctx, latest)
		}
	}
}

func (t *tagger) look(ctx context.Context, latest *engine.Result) {
	if frontend := t.session.app.controller.frontend; frontend != nil && frontend.Starting() {
		return // It lists no release meanwhile, so none would seem to have failed.
	}
	if latest.Desired != t.passed {
		t.passed, t.content = latest.Desired, latest.Desired.Content()
	}
	now := time.Now()
	why := t.whyNotSoaking(ctx, latest)
	if why != "" {
		t.soak.Reset()
	} else {
		t.soak.See(latest.Revision, t.content, now)
	}
	if healthy, found := t.soak.HealthySince(now.Add(-t.After)); found && !now.Before(t.retryAt) {
		t.promote(ctx, healthy)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.report.Waiting, t.report.Next = why, t.soak.Next()
	if t.report.Next.Commit != "" {
		t.report.Next.At = t.report.Next.At.Add(t.After)
	}
}

// whyNotSoaking says why the soak time does not run for the commit that the app is at, or gives "".
func (t *tagger) whyNotSoaking(ctx context.Context, latest *engine.Result) string {
	s := t.session
	switch controls := s.app.controls.Known(); {
	case controls.Any():
		return "the app is pinned or suspended"
	case s.app.options.SourceSuspended != nil && s.app.options.SourceSuspended():
		return "its source is suspended"
	case !latest.Whole || latest.Failed() || latest.Revision.Commit != s.opened.Current().Commit:
		return "commit " + latest.Revision.Short() + " is not applied whole"
	}
	if problems := watchProblems(s.watches(), time.Now()); len(problems) > 0 {
		return problems[0].Message
	}
	if why := s.whyChartsFail(); why != "" {
		return why
	}
	for one := range s.listAll(ctx, latest) {
		// Of a custom kind, health that is not understood may stay so.
		unknown := one.health.Condition == object.Unknown && (!one.ID.BuiltIn() || one.action == status.Skipped || one.Expires)
		if one.health.Condition != object.Healthy && !unknown {
			return one.name() + " is " + one.health.String()
		}
	}
	return ""
}

// whyChartsFail names a Helm release of the app, or a workload of one, that is not healthy.
func (s *session) whyChartsFail() string {
	var charts status.Source
	s.addReleases(&charts)
	for _, release := range charts.HelmReleases {
		if release.Health.Condition != object.Healthy {
			return release.ID + " is " + release.Health.String()
		}
	}
	if frontend := s.app.controller.frontend; frontend != nil {
		if troubled := frontend.Releases(releasesOf(s.app.options.Name)).Unhealthy; len(troubled) > 0 {
			return troubled[0].ID + " is " + troubled[0].Health.String()
		}
	}
	return ""
}

func (t *tagger) promote(ctx context.Context, revision status.Revision) {
	at, moved, err := t.move(ctx, revision)
	if ctx.Err() != nil {
		return
	}
	s := t.session
	var problem *object.Problem
	if err != nil {
		problem = new(app.Problem(fmt.Errorf("cannot move the tag %s to %s: %w", t.Tag, revision.Short(), err)))
		t.failures++
		t.retryAt = time.Now().Add(pace.Backoff(t.failures))
		if t.failures == 1 {
			logProblem(s.app.log, *problem)
		}
	} else {
		t.failures = 0
		t.soak.Done(revision)
	}
	if moved {
		t.announce(ctx, revision)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.problem = problem
	if err == nil {
		t.report.Promoted = status.Reached{Revision: at, At: time.Now()}
	}
}

// move never takes the tag back to an earlier commit. It gives the revision that has the tag afterwards.
func (t *tagger) move(ctx context.Context, revision status.Revision) (at status.Revision, moved bool, err error) {
	s := t.session
	repo := s.app.spec.Repo()
	if repo == nil {
		return at, false, errors.New("its source is no git repo")
	}
	if err := t.Check(repo.Ref); err != nil {
		return at, false, err
	}
	mirror, err := repo.Mirror()
	if err != nil {
		return at, false, err
	}
	tag, err := mirror.FetchTag(ctx, t.Tag)
	if err != nil || tag.Commit != "" && mirror.Contains(ctx, tag.Commit, revision.Commit) {
		return status.Revision{Commit: tag.Commit}, false, err
	}
	if !s.opened.Leads() {
		return at, false, errStopped
	}
	text := fmt.Sprintf("Healthy in %s for %s", cmp.Or(s.app.options.Name, s.app.spec.Owner.String()), t.After)
	err = mirror.MoveTag(ctx, t.Tag, tag, revision.Commit, git.Message{Text: text, Author: t.Committer, Committer: t.Committer})
	return revision, err == nil, err
}

func (t *tagger) announce(ctx context.Context, revision status.Revision) {
	s := t.session
	record := status.NewRecord(status.TagRecord, "", status.Sync{Started: time.Now(), Revision: revision})
	record.Detail = fmt.Sprintf("moved the tag %s to %s, after %s healthy", t.Tag, revision.Short(), t.After)
	s.app.log.Info(record.Detail)
	s.app.publish(News{Tag: &record})
	// The session's end costs only the record.
	_ = s.writer.runBetweenPasses(ctx, func(context.Context) { s.opened.Note(record) })
}

func (s *session) addPromotion(report *status.Source) {
	t := s.tagger
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	report.Promotion = new(t.report)
	if t.problem != nil {
		report.Problems = append(report.Problems, *t.problem)
	}
}
