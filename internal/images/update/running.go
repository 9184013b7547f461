package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
)

// mismatch gives the reason that a workload's health says nothing about the images in its manifest, if there is one.
// It makes no request.
func (r *Runner) mismatch(s *subject) object.Health {
	entry, _ := r.session.Engine.Ledger().Get(s.item.ID)
	switch state, _ := r.session.Engine.State(s.item.ID); {
	case entry.Digest != s.item.Digest:
		return object.Health{Condition: object.Progressing, Reason: "it is not applied as git has it"}
	case state.Gone || !r.session.Engine.Watched(s.item.ID):
		return object.Health{Condition: object.Unknown, Reason: "it is not seen in the cluster"}
	case state.Fingerprint != entry.Fingerprint:
		return object.Health{Condition: object.Progressing, Reason: "it has drifted from git"}
	case state.Replicas == 0:
		return object.Health{Condition: object.Unknown, Reason: "it has no replicas"}
	}
	return object.Health{}
}

// watchedHealth is how a workload does on the images in its manifest, by the watches. Its reason is fit to be shown.
func (r *Runner) watchedHealth(s *subject) object.Health {
	if mismatch := r.mismatch(s); mismatch.Condition != "" {
		return mismatch
	}
	seen := withFailingRelease(s, r.session.Engine.LastHealth(s.item.ID))
	seen.Reason = "its health is " + string(seen.Condition) // The cluster's own words may quote a secret.
	return seen
}

// withFailingRelease finds a failing container in the words of a HelmRelease, whose status can carry only text.
func withFailingRelease(s *subject, h object.Health) object.Health {
	if s.item.ID.IsRelease() && h.Condition == object.Progressing {
		h.Retrying = h.Retrying || health.NamesFailingContainer(h.Reason)
	}
	return h
}

// diagnosedHealth looks at the pods now, if the workload is not healthy.
func (r *Runner) diagnosedHealth(ctx context.Context, s *subject) object.Health {
	state, _ := r.session.Engine.State(s.item.ID)
	return withFailingRelease(s, r.session.Engine.Health(ctx, s.item.ID, r.spec.Client.Diagnose(ctx, state)))
}

// checkRunning gives an error unless the cluster runs a workload's images, and they are healthy.
// It asks the server, since a watch may be behind.
func (r *Runner) checkRunning(ctx context.Context, s *subject) error {
	resource, live, err := r.session.Engine.Find(ctx, s.item.ID)
	if err != nil {
		return fmt.Errorf("it cannot be read: %w", err)
	} else if live == nil {
		return errors.New("it is not in the cluster")
	}
	running := workload.Images(live.Fields(), r.Spelling)
	for _, c := range s.Containers {
		if c.Unreadable == "" && running[c.Name] != c.Image {
			return fmt.Errorf("git has %s for container %s, and the cluster has another image", c.Image, c.Name)
		}
	}
	if mismatch := r.mismatch(s); mismatch.Condition != "" {
		return errors.New(mismatch.Reason)
	}
	if seen := r.diagnosedHealth(ctx, s); seen.Condition != object.Healthy {
		return fmt.Errorf("its health is %s", seen)
	}
	if now := r.spec.Client.HealthOf(ctx, resource, live); now.Condition != object.Healthy && !r.session.Engine.HasRule(s.item.ID) {
		return fmt.Errorf("its health is %s", now.Condition)
	}
	if why := r.whyUnfinished(); why != "" {
		return errors.New(why)
	}
	return nil
}

// whyUnfinished says why no image of the app has proved itself yet, or gives "". A smoke test may still fail, or has.
func (r *Runner) whyUnfinished() string {
	switch op := r.session.Engine.Ledger().Head().Operation; {
	case !op.Open():
		return ""
	case op.Failed:
		return "a hook or a wave of the app has failed"
	default:
		return "the app's hooks and waves have not ended"
	}
}

// soakPause is how long a workload may be progressing, as when it is scaled, and keep the time that it has soaked.
const soakPause = 2 * time.Minute

// soak measures the unbroken health of some images. The zero value has seen none. It is only in memory, so the time
// in which no daemon watched never counts.
type soak struct {
	// since is when it began, moved on by the pauses.
	since, paused time.Time
}

// see takes each change of health.
func (s *soak) see(h object.Health, now time.Time) {
	switch {
	case h.Condition == object.Progressing && !h.Retrying && !s.since.IsZero():
		s.paused = cmp.Or(s.paused, now)
	case h.Condition != object.Healthy:
		*s = soak{}
	case s.since.IsZero(), !s.paused.IsZero() && now.Sub(s.paused) > soakPause:
		*s = soak{since: now}
	case !s.paused.IsZero():
		*s = soak{since: s.since.Add(now.Sub(s.paused))}
	}
}

// end is zero while the workload is not healthy.
func (s *soak) end(length time.Duration) time.Time {
	if s.since.IsZero() || !s.paused.IsZero() {
		return time.Time{}
	}
	return s.since.Add(length)
}

const (
	// retriedFor is how long a container may crash, or fail to be pulled, before its release has failed.
	// It is as long as --wait gives it.
	retriedFor = 45 * time.Second
	// confirmedFor lets a controller take back a failure that was about the version before.
	confirmedFor = 5 * time.Second
)

// failure measures a run of failures. A container that crashes looks well for a moment after each restart, so only a
// long quiet ends the run.
type failure struct {
	first, last time.Time
	// grace is zero while the workload does not fail.
	grace time.Duration
}

// see takes each change of health.
func (f *failure) see(h object.Health, now time.Time) {
	if f.grace > 0 {
		f.last = now
	}
	f.grace = 0
	if !h.InTrouble() {
		return
	}
	if now.Sub(f.last) > retriedFor {
		f.first = now
	}
	f.last, f.grace = now, confirmedFor
	if h.Retrying {
		f.grace = retriedFor
	}
}

// certain is when the failure counts. It is zero while the workload does not fail.
func (f *failure) certain() time.Time {
	if f.grace == 0 {
		return time.Time{}
	}
	return f.first.Add(f.grace)
}
