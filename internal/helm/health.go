package helm

import (
	"context"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// firstReport is how long after a revision is deployed its custom resources are waited for to get a status. The wait
// cannot last, since charts have many that never get one.
const firstReport = 10 * time.Second

// noteHealth puts the worst of the objects in the status, as long as they are those of a revision that was deployed.
func (r *reconciliation) noteHealth(ctx context.Context) {
	r.memory.look = time.Time{}
	if r.status.get(isDeployed).Status != yes {
		return
	}
	worst := r.worstObject(ctx)
	worst.Reason = r.secrets.From(worst.Reason)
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
		if awaitsFirstReport(m.HasStatus, one, time.Since(r.memory.deployed.at)) {
			one.Condition, r.memory.look = object.Progressing, r.memory.deployed.at.Add(firstReport)
		}
		if !weighsOnRelease(m.ID.GroupKind, one) {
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

// awaitsFirstReport keeps a release from looking healthy in the moment before an operator has seen its objects.
func awaitsFirstReport(hasStatus bool, h object.Health, sinceDeployed time.Duration) bool {
	return h == health.Unreported && hasStatus && sinceDeployed < firstReport
}

// weighsOnRelease leaves out, of the objects whose health is unknown, a suspended Job and a custom resource that says
// nothing of it. A status that weir does not understand may hide a failure, and counts.
func weighsOnRelease(kind object.GroupKind, h object.Health) bool {
	if h.Condition == object.Unknown {
		return !health.NeverReports(h, false) && !kind.BuiltIn()
	}
	return h.Condition == object.Progressing || h.Condition == object.Failing
}
