package helmrelease

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// triggers are the reasons for a reconciliation, besides a change to the object and the passing of time.
type triggers uint32

const (
	// newInputs is a new chart, or a change to a ConfigMap or a Secret that it names.
	newInputs triggers = 1 << iota
	// awaitedChanged is a change to an app or a release that it waits for.
	awaitedChanged
	// retryNow does not wait for a failure's backoff.
	retryNow
	// newRecords and newObjects are events from a watch, which are often for the release's own writes.
	newRecords
	newObjects
)

// member is what is known of one HelmRelease.
type member struct {
	id       object.ID
	triggers atomic.Uint32
	// enqueuedAt is when it was last asked for a reconciliation.
	enqueuedAt atomic.Pointer[time.Time]
	// view is nil until its first reconciliation.
	view atomic.Pointer[view]
	// deciding is set during a reconciliation, until it is known which objects the release will have.
	deciding atomic.Bool
	// elsewhere is set once it has been left to another replica. It then has no view.
	elsewhere atomic.Bool
	// rendered has the objects of an install or an upgrade that is under way.
	rendered atomic.Pointer[map[object.ID]bool]
	// source is the source of its chart, which it keeps open.
	source atomic.Pointer[source.Source]
	// workloads is nil until it has a cluster.
	workloads atomic.Pointer[workloads]

	memory
}

// memory belongs to the reconciliation that runs. It is all rebuilt after a restart.
type memory struct {
	writer toolkit.StatusWriter
	// due is when the next reconciliation is wanted, and failures counts those in a row that have ended in an error.
	due      time.Time
	failures int
	// pendingSince is when it began to wait for something that is about to be over.
	pendingSince time.Time
	// attempt paces the tries after a failure, and overwrites those that replace another program's revision.
	attempt, overwrites attempt

	cluster *cluster
	// records are Helm's, as last read. Confirmed is the UID of the record that was last found to be in the history.
	records   sdk.Records
	confirmed string
	tracking  *tracking
	// kept are objects that have left the chart, and are not in the annotation yet. Sweeps counts the sweeps in a row
	// that have left any, and reported has the last note about each.
	kept     []object.ID
	sweeps   int
	reported map[object.ID]string
}

// attempt is a run of tries to release the same thing.
type attempt struct {
	of    string
	tries int
	due   time.Time
}

// view is what others may know of a release. It does not change.
type view struct {
	// of is the version that was reconciled.
	of     *helmRelease
	status helmv2.HelmReleaseStatus
	// Neighbour has no server unless the release has its rights and its cluster.
	kustomization.Neighbour
	// client acts as the release does. It is set with the server.
	client *kube.Client
	// read is the release whose records it has shown that it may read.
	read target
	// pending is set while it waits for a chart or an app that is about to be ready, and acting during one of Helm's actions.
	pending, acting bool
	// blocker is the dependency that it waits for, if any.
	blocker object.ID

	warnings []string
	drift    []status.Drift
	held     []status.Hold
}

// isOf reports whether a view, which may be nil, was made from the same spec and metadata as an object has.
func (v *view) isOf(o *helmRelease) bool {
	return v != nil && v.of.UID == o.UID && v.of.Generation == o.Generation && v.of.Deleted() == o.Deleted() &&
		maps.Equal(v.of.Annotations, o.Annotations) && maps.Equal(v.of.Labels, o.Labels) &&
		slices.Equal(v.of.Finalizers, o.Finalizers)
}

// statusOf is what a HelmRelease's status is about to be.
func (m *member) statusOf(o *helmRelease) helmv2.HelmReleaseStatus {
	if v := m.view.Load(); v != nil && v.of.UID == o.UID && v.of.Generation == o.Generation && !o.Spec.Suspend {
		return v.status
	}
	return o.Status
}

// isUndecided reports whether a release may be about to change, and it is not yet known to what.
func (m *member) isUndecided(o *helmRelease) bool {
	if o.Spec.Suspend || o.Deleted() {
		return false
	}
	v, own := m.view.Load(), m.source.Load()
	if v == nil || v.of.UID != o.UID || v.of.Generation != o.Generation || v.pending || own != nil && own.Settling() {
		return true
	}
	// Read the triggers before deciding: serve clears them only after it has set deciding.
	return triggers(m.triggers.Load())&(newInputs|awaitedChanged) != 0 && !v.acting || m.deciding.Load()
}

// useSource closes the last source, and keeps the next one, which may be nil.
func (m *member) useSource(next *source.Source) {
	if old := m.source.Swap(next); old != nil {
		old.Close()
	}
}

// useCluster has the records of a cluster watched for as long as any release is in it.
func (m *member) useCluster(next *cluster) {
	if m.cluster == next {
		return
	}
	m.untrack()
	m.unwatchWorkloads()
	if next != nil {
		next.enter()
	}
	if m.cluster != nil {
		m.cluster.leave()
	}
	m.cluster, m.records, m.confirmed = next, nil, ""
}

// release gives up all that it keeps open.
func (m *member) release() {
	m.useSource(nil)
	m.useCluster(nil)
}
