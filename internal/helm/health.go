package helm

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// firstStatusTimeout is how long after a deployment the release's custom resources have to get a status. It is short, since
// many never get one.
const firstStatusTimeout = 10 * time.Second

// noteHealth puts the health of the release's worst object in the Deployed condition, if that is true.
func (r *reconciliation) noteHealth(ctx context.Context) {
	r.memory.healthDue = time.Time{}
	if r.status.get(isDeployed).Status != yes {
		return
	}
	worst := r.worstObject(ctx)
	worst.Reason = r.secrets.Redact(worst.Reason)
	reason, cause := health.DeployedReason(worst)
	condition := deployed.condition(r.memory.hr.Spec.Name, cause)
	if reason != "" {
		condition.Reason = reason
	}
	r.status.set(condition)
}

// worstObject prefers, among equals, a workload whose pods have a known trouble: the others may only be waiting for it.
func (r *reconciliation) worstObject(ctx context.Context) object.Health {
	var explained, others []object.Health
	for _, m := range r.members(ctx) {
		one := m.Health
		if awaitsFirstStatus(m.HasStatus, one, time.Since(r.memory.deployed.at)) {
			one.Condition = object.Progressing
			r.memory.healthDue = r.memory.deployed.at.Add(firstStatusTimeout)
		}
		if !affectsReleaseHealth(m.ID.GroupKind, one) {
			continue
		}
		one.Reason = m.ID.String() + ": " + one.Reason
		if m.Diagnosed {
			explained = append(explained, one)
		} else {
			others = append(others, one)
		}
	}
	return health.Worst(append(explained, others...)...)
}

func (r *reconciliation) members(ctx context.Context) []engine.Member {
	inventory := r.worker.inventory.Load()
	if inventory == nil {
		return nil
	}
	return inventory.Members(ctx, func(*engine.Item) bool { return true })
}

// awaitsFirstStatus keeps a release from looking healthy in the moment before an operator has seen its objects.
func awaitsFirstStatus(hasStatus bool, h object.Health, sinceDeployed time.Duration) bool {
	return h == health.Unreported && hasStatus && sinceDeployed < firstStatusTimeout
}

// affectsReleaseHealth reports whether an object keeps its release from being healthy. Of the objects whose health is
// unknown, a suspended Job and a custom resource that reports none do not. One with a status that weir does not
// understand does, since that may hide a failure.
func affectsReleaseHealth(kind object.GroupKind, h object.Health) bool {
	if h.Condition == object.Unknown {
		return !health.NeverReports(h, false) && !kind.BuiltIn()
	}
	return h.Condition == object.Progressing || h.Condition == object.Failing
}
