package engine

import (
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/object"
)

// ranWell reports whether the live object is the version that the ledger lists, and has got through its rollout without
// failing. Where a kind's health is unknown, that the server took the version is all there is to go by.
func (k known) ranWell() bool {
	if k.state.Gone || k.state.Fingerprint != k.entry.Fingerprint || k.state.Health.Condition == object.Failing {
		return false
	}
	return k.state.Settled == object.Healthy || k.state.Settled == object.Unknown
}

// noteHealthy records how a workload's version ran, just before git replaces it. The ledger is
// about to be written anyway, whereas a record at the end of each rollout would cost a request.
func (x *run) noteHealthy(s *step) {
	if s.Runs && s.why == changed && s.ranWell() {
		x.edit(s.ID, (*ledger.Entry).NoteHealthy)
	}
}

// HealthyCommits are the commits whose version of a workload ran well, newest first. The one that runs now counts too.
func (r *Reconciler) HealthyCommits(id object.ID) []string {
	k := knownOf(id, r.Ledger(), r.store)
	if k.ranWell() {
		k.entry.NoteHealthy()
	}
	return k.entry.HealthyCommits()
}
