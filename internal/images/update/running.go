package update

import (
	"context"
	"errors"
	"fmt"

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
	if s.item.ID.IsRelease() {
		return health.WithFailingContainer(h)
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
	}
	if live == nil {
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
	now := r.spec.Client.HealthOf(ctx, resource, live)
	if now.Condition != object.Healthy && !r.session.Engine.HasRule(s.item.ID) {
		return fmt.Errorf("its health is %s", now.Condition)
	}
	if why := r.whyUnfinished(); why != "" {
		return errors.New(why)
	}
	return nil
}

// whyUnfinished returns a reason if the app's hooks and waves have not all succeeded. Until then no image is promoted,
// since a smoke test may still fail.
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
