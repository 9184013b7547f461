package controller

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
	"github.com/weir-gitops/weir/internal/status"
)

// slowFrontend finds its one app at some time.
type slowFrontend struct {
	Frontend
	starts time.Time
}

func (s slowFrontend) Starting() bool { return time.Now().Before(s.starts) }

func (s slowFrontend) Apps() []status.Resource {
	if s.Starting() {
		return nil
	}
	return []status.Resource{{Name: "shop/web"}}
}

// leaderThatStartsIn has the daemon's Lease already.
func leaderThatStartsIn(delay time.Duration) *Fleet {
	c := &Controller{}
	c.leadership.Store(&leadership{role: replica.Leading(nil)})
	return c.Attach(slowFrontend{starts: time.Now().Add(delay)}, nil)
}

func errorOf[T any](_ T, err error) error { return err }

func TestALeaderThatIsStartingDoesNotAnswerForAllApps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ctx := leaderThatStartsIn(time.Hour), t.Context()
		for request, err := range map[string]error{
			"select":     errorOf(f.Select("web")),
			"namespaces": errorOf(f.Namespaces()),
			"holds":      errorOf(f.Holds(ctx, nil)),
			"prune":      errorOf(f.Prune(ctx, nil)),
			"history":    errorOf(f.History(ctx, status.HistoryQuery{})),
			"changes":    errorOf(f.Changes(ctx, status.ChangesQuery{})),
			"explain":    errorOf(f.Explain(ctx, object.Pattern{})),
			"objects":    errorOf(f.Objects(ctx, ObjectQuery{})),
			"tree":       errorOf(f.Tree(ctx, &object.Pattern{})),
			"workloads":  errorOf(f.Workloads(ctx, update.Listing{})),
			"preview":    errorOf(f.Preview(ctx, PreviewRequest{For: ForSync})),
			"pin":        errorOf(f.Control(ctx, status.ControlChange{Pin: &status.Pin{Commit: "HEAD"}})),
		} {
			if idle, is := errors.AsType[*NotLeadingError](err); !is || idle.Problem != startingProblem {
				t.Errorf("%s: got the error %v", request, err)
			}
		}
	})
}

func TestARequestWaitsForAShortStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := leaderThatStartsIn(time.Second).Namespaces()
		if err != nil || !slices.Equal(got, []string{"shop"}) {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestAPreviewShowsEachFollowerThatCannotAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		err      error
		failures int
	}{
		"it cannot be reached":      {&NotLeadingError{Problem: object.Problem{Message: "no answer"}, unanswered: true}, 1},
		"it is starting":            {&NotLeadingError{Problem: startingProblem}, 1},
		"its apps lack that commit": {errors.New("there is no such commit"), 0},
	} {
		previews, _ := joinPreviews(replies[[]status.Preview]{{err: c.err}})
		expect(t, name, len(previews), c.failures)
	}
}

func TestOnlyAFollowerAnswersForItsShareAndOnlyTheLeaderForAll(t *testing.T) {
	leader, follower := leaderThatStartsIn(0).controller, &Controller{}
	for name, c := range map[string]struct {
		fleet   Fleet
		answers bool
	}{
		"the leader, for all":       {Fleet{controller: leader}, true},
		"the leader, for its share": {Fleet{controller: leader, ownShare: true}, false},
		"a follower, for all":       {Fleet{controller: follower}, false},
		"a follower, for its share": {Fleet{controller: follower, ownShare: true}, true},
	} {
		expect(t, name, c.fleet.checkRole() == nil, c.answers)
	}
}
