package update

import (
	"errors"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// attempt is how the last try at a commit went. The zero value is that there has been none.
type attempt struct {
	// state is the round's at the time. Unless it is over, it is tried again once that changes, or else at retryAt.
	state    string
	retryAt  time.Time
	failures int
	over     bool
	// note says what came of it, unless there is an error.
	note string
	err  error
}

// next returns the attempt that follows this one. After an error, its retry backs off.
func (a attempt) next(state string, err error) attempt {
	if err == nil {
		return attempt{state: state, retryAt: time.Now().Add(offerAgain)}
	}
	return attempt{state: state, retryAt: time.Now().Add(pace.Backoff(a.failures + 1)), failures: a.failures + 1, err: err}
}

// afterPromotion returns the attempt for a promotion's outcome. The intent is nil if the job failed before it had a
// plan. ofApp is set if the target is the whole app's, which need not have a counterpart of each workload.
func (a attempt) afterPromotion(state string, o Outcome, in *intent, ofApp bool) attempt {
	if o.err != nil {
		return a.next(state, o.err)
	}
	after := a.next(state, nil)
	switch {
	case ofApp && (errors.Is(in.Err, object.ErrNoMatch) || errors.Is(in.Err, errNoCommonImage)):
		after.note = oneLine(in.Err.Error())
	case in.Err != nil:
		return a.next(state, in.Err)
	case in.skipped != "":
		after.note = "the target " + in.skipped
	case o.unmerged:
		after.note = "it waits for review"
	case len(in.Updates) > 0:
		after.note, after.over = "by commit "+o.Revision.Short(), true
	default:
		after.note, after.over = "git has its images there", true
	}
	return after
}

func (a attempt) afterRollback(state string, o Outcome, in *intent) attempt {
	if o.err != nil {
		return a.next(state, o.err)
	}
	after := a.next(state, nil)
	switch reason, ineligible := errors.AsType[ineligibleError](in.Err); {
	case ineligible:
		after.note, after.over = reason.Error(), true
	case errors.Is(in.Err, errRecovered):
		after.retryAt = time.Now().Add(confirmedFor)
	case in.Err != nil:
		return a.next(state, in.Err)
	case o.unmerged && (len(in.Updates) > 0 || a.note == inReview):
		after.note = inReview
	default:
		after.note = in.skipped
	}
	return after
}

const inReview = "its rollback waits for review"
