package helmrelease

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Two HelmReleases may name one release. Flux has them upgrade it in turn for ever, and uninstalls it when either goes.

// holderOf finds another HelmRelease that has made the last of some records and still names them, or gives nil.
func (r *reconciliation) holderOf(records sdk.Records, t target) *helmRelease {
	maker := makerOf(records.Back(0))
	if maker == "" || maker == shortUID(r.o) {
		return nil
	}
	for _, other := range r.rs.naming(t) {
		if shortUID(other) == maker && !other.Deleted() {
			return other
		}
	}
	return nil
}

// hasMade reports whether this HelmRelease has made a revision, by weir's label on the record or by Flux's on its
// objects.
func (r *reconciliation) hasMade(record sdk.Record, members []sdk.Member) bool {
	return makerOf(record) == shortUID(r.o) || slices.ContainsFunc(members, func(m sdk.Member) bool {
		labels := m.Fields.Map("metadata", "labels")
		return labels.Text(spec.NameLabel) == r.o.Name && labels.Text(spec.NamespaceLabel) == r.o.Namespace
	})
}

// claims reports whether another HelmRelease names the same release as own does, on the same server. One of another
// namespace must have shown that it may read that release, or a tenant could keep any release from being installed or
// uninstalled.
func (rs *Releases) claims(other, own *helmRelease, t target, server string) bool {
	atHome := own.Spec.KubeConfig == nil
	switch {
	case other.UID == own.UID || other.Deleted() || !targetOf(other).sharesRecords(t) || atHome != (other.Spec.KubeConfig == nil):
		return false
	case other.Namespace == own.Namespace && reflect.DeepEqual(other.Spec.KubeConfig, own.Spec.KubeConfig),
		atHome && rs.isTrusted(other):
		return true
	}
	m := rs.member(other.ID())
	if m == nil {
		return false
	}
	v := m.view.Load()
	return v != nil && v.of.UID == other.UID && v.Server == server && v.read.sharesRecords(t)
}

// heirOf finds another HelmRelease that keeps a release installed, or gives nil.
func (rs *Releases) heirOf(own *helmRelease, t target, server string) *helmRelease {
	for _, other := range rs.naming(t) {
		if rs.claims(other, own, t, server) {
			return other
		}
	}
	return nil
}

// awaitHeir is heirOf, after a short wait for the HelmReleases that name the release to be reconciled, which shows
// their rights.
func (r *reconciliation) awaitHeir(ctx context.Context, t target) *helmRelease {
	undecided := func(m *member) bool {
		o, exists := r.rs.objects.Get(m.id)
		return exists && m != r.m && targetOf(o).sharesRecords(t) && r.rs.settings.Selects(&o.Head) &&
			!r.rs.isOnOtherReplica(o, r.view.Server) && m.isUndecided(o)
	}
	_ = awaitMove(ctx, func() (bool, error) { return slices.ContainsFunc(r.rs.all(), undecided), nil }) // It cannot fail.
	return r.rs.heirOf(r.o, t, r.view.Server)
}

// refuseShared leaves a release to the HelmRelease that has made its last revision.
func (r *reconciliation) refuseShared() error {
	own := targetOf(r.o)
	other := r.holderOf(r.m.records, own)
	if other == nil && makerOf(r.m.records.Back(0)) != shortUID(r.o) {
		other = r.firstToName(own)
	}
	if other == nil {
		return nil
	}
	r.rs.setWaiting(r.m, other.ID())
	return toolkit.Fail(conflictReason, &object.HintedError{
		Err:  fmt.Errorf("release %s belongs to %s", own.Name, toolkit.Name(other.ID())),
		Hint: "Give one of them another releaseName, or remove one.",
	})
}

// firstToName finds a HelmRelease with a better claim to the release, or returns nil. The better claim is that of the
// only one with the release in its history, or else that of the older one.
func (r *reconciliation) firstToName(own target) *helmRelease {
	recorded, _ := recordedTarget(r.hr.Status)
	for _, other := range r.rs.naming(own) {
		if !r.rs.claims(other, r.o, own, r.view.Server) {
			continue
		}
		theirs, _ := recordedTarget(other.Status)
		first := theirs.sharesRecords(own)
		if first == recorded.sharesRecords(own) {
			first = cmp.Or(other.CreationTimestamp.Compare(r.o.CreationTimestamp.Time), other.ID().Compare(r.m.id)) < 0
		}
		if first {
			return other
		}
	}
	return nil
}

// paceOverwrite lets another program's revision be replaced at once the first time. After that it backs off, since that
// program may keep replacing weir's.
func (r *reconciliation) paceOverwrite() error {
	const longest = 5 * time.Minute
	a := &r.m.overwrites
	if time.Now().Before(a.due) {
		r.wakeAt(a.due)
		return toolkit.Fail(conflictReason, fmt.Errorf("another program keeps making revisions of release %s", r.release.Name))
	}
	if time.Since(a.due) > longest {
		a.tries = 0
	}
	a.tries++
	a.due = time.Now().Add(pace.Exponential(2*time.Second, longest, a.tries))
	return nil
}
