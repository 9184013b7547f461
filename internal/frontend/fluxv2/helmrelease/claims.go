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

// hasMade reports whether a revision is of this HelmRelease, by weir's label on it or by Flux's on its objects.
func (r *reconciliation) hasMade(record sdk.Record, members []sdk.Member) bool {
	return makerOf(record) == shortUID(r.o) || slices.ContainsFunc(members, func(m sdk.Member) bool {
		labels := m.Fields.Map("metadata", "labels")
		return labels.Text(spec.NameLabel) == r.o.Name && labels.Text(spec.NamespaceLabel) == r.o.Namespace
	})
}

// names reports whether another HelmRelease stands for a release of one, on some server. One of another namespace must have
// shown that it may, or a tenant could keep any release from being installed or uninstalled.
func (rs *Releases) names(other, own *helmRelease, t target, server string) bool {
	atHome := own.Spec.KubeConfig == nil
	switch {
	case other.UID == own.UID || other.Deleted() || !targetOf(other).sharesRecords(t) || atHome != (other.Spec.KubeConfig == nil):
		return false
	case other.Namespace == own.Namespace && reflect.DeepEqual(other.Spec.KubeConfig, own.Spec.KubeConfig), atHome && rs.isTrusted(other):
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
		if rs.names(other, own, t, server) {
			return other
		}
	}
	return nil
}

// awaitHeir is heirOf, after a moment for those that name the release to show their rights.
func (r *reconciliation) awaitHeir(ctx context.Context, t target) *helmRelease {
	undecided := func(m *member) bool {
		o, exists := r.rs.objects.Get(m.id)
		return exists && m != r.m && targetOf(o).sharesRecords(t) && r.rs.settings.Selects(&o.Head) &&
			!r.rs.isApart(o, r.view.Server) && m.isUndecided(o)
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

// firstToName finds one that comes first, since only its history has the release, or else since it is older. It may give nil.
func (r *reconciliation) firstToName(own target) *helmRelease {
	recorded, _ := recordedTarget(r.hr.Status)
	for _, other := range r.rs.naming(own) {
		if !r.rs.names(other, r.o, own, r.view.Server) {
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

// mayOverrule lets a revision of another program be replaced at once, but not again and again, since that may answer in kind.
func (r *reconciliation) mayOverrule() error {
	const longest = 5 * time.Minute
	a := &r.m.overruled
	if time.Now().Before(a.due) {
		r.wakeAt(a.due)
		return toolkit.Fail(conflictReason, fmt.Errorf("another program keeps making revisions of release %s", r.release.Name))
	}
	if time.Since(a.due) > longest {
		a.tries = 0
	}
	a.tries++
	a.due = time.Now().Add(pace.Doubling(2*time.Second, longest, a.tries))
	return nil
}
