package helmrelease

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// A HelmRelease that names no account is lent weir's rights by the rule for a Kustomization: it is in a namespace of the
// settings, or an app or a release that has those rights has the very same spec.

// maxNesting is how deep the charts that make HelmReleases are followed. It ends a cycle of forged labels.
const maxNesting = 5

// lend reports whether a release has weir's rights, and fails if it needs them and does not get them.
func (rs *Releases) lend(ctx context.Context, o *helmRelease) (bool, error) {
	if has, final := rs.ownRights(o); final {
		return has, nil
	}
	vouched, err := rs.isVouchedFor(ctx, o)
	if vouched || err != nil || o.Spec.KubeConfig != nil {
		return vouched, err
	}
	denied := rs.settings.NeedsAccount(&o.Head)
	denied.Stalls = rs.apps.ParentOf(o.Labels).ID.Name == "" && releaseIn(o.Labels).Name == "" // A parent may yet vouch for it.
	return false, denied
}

// ownRights reports whether a HelmRelease has weir's rights by its own spec. The answer is final unless a parent could
// vouch for it.
func (rs *Releases) ownRights(o *helmRelease) (has, final bool) {
	if account := rs.settings.AccountOf(&o.Head, o.Spec.ServiceAccountName); account.Name != "" {
		return account.Namespace == rs.env.Namespace && account.Name == toolkit.HelmController && o.Spec.KubeConfig == nil, true
	}
	has = rs.settings.LendsTo(o.Namespace)
	return has, has
}

// isTrusted reports whether a spec has weir's rights by itself, or is one that an app with those rights has in git.
func (rs *Releases) isTrusted(o *helmRelease) bool {
	has, _ := rs.ownRights(o)
	return has || rs.apps.ParentOf(o.Labels).Vouches(&o.Head, hasSpecOf(o))
}

// hasSpecOf returns a function that reports whether a manifest has the HelmRelease's spec.
func hasSpecOf(o *helmRelease) func(manifest []byte) bool {
	return func(manifest []byte) bool {
		var inGit helmv2.HelmRelease
		return json.Unmarshal(manifest, &inGit) == nil && digestOf(inGit.Spec) == digestOf(o.Spec)
	}
}

// mayHaveRights is false if the specs of a HelmRelease and of those above it show that it lacks weir's rights.
func (rs *Releases) mayHaveRights(o *helmRelease) bool {
	for range maxNesting {
		if has, final := rs.ownRights(o); final {
			return has
		}
		if app := rs.apps.ParentOf(o.Labels); app.ID.Name != "" || releaseIn(o.Labels).Name == "" {
			return app.MayLend()
		}
		parent, exists := rs.objects.Get(releaseIn(o.Labels))
		if !exists || parent.Spec.KubeConfig != nil {
			return !exists
		}
		o = parent
	}
	return false
}

// isVouchedFor asks the parent, and then the warrants, which last for when that cannot be asked: it is suspended, does not
// build, or has deleted the HelmRelease.
func (rs *Releases) isVouchedFor(ctx context.Context, o *helmRelease) (bool, error) {
	if rs.env.Follows() {
		return rs.leaderVouches(ctx, o)
	}
	uid, app := string(o.UID), rs.apps.ParentOf(o.Labels)
	stored, err := rs.warrants.of(ctx, uid)
	if err != nil || !rs.mayHaveRights(o) {
		rs.warrants.set(uid, "")
		return false, err
	}
	warrant := object.Digest(fmt.Append(nil, digestOf(o.Spec), app.ID, releaseIn(o.Labels)))
	if stored == warrant {
		return true, nil
	}

	same := hasSpecOf(o)
	unapplied, stuck := app.Unapplied([]object.ID{o.ID()})
	building := app.Building() // Read this first, so that a build which ends in between is not missed.
	vouched := app.Vouches(&o.Head, same)
	if app.ID.Name == "" {
		vouched, building, err = rs.chartVouches(ctx, o, same)
	}
	switch {
	case vouched:
		rs.warrants.set(uid, warrant)
	case err == nil && (building || unapplied.Name != "" && !stuck):
		err = pending{errors.New("what has applied it has yet to be built")}
	}
	return vouched, err
}

// chartVouches reports whether a release with weir's rights has a HelmRelease in its chart, with the same spec.
func (rs *Releases) chartVouches(
	ctx context.Context, o *helmRelease, same func([]byte) bool,
) (vouched, undecided bool, err error) {
	m := rs.member(releaseIn(o.Labels))
	parent, exists := rs.objects.Get(releaseIn(o.Labels))
	if m == nil || !exists {
		return false, false, nil
	}
	undecided = m.isUndecided(parent)
	if v := m.view.Load(); v == nil || !v.Lent {
		return false, undecided, nil
	}
	release := targetOf(parent).in(rs.clusters.Home.helm)
	records, err := release.Records(ctx)
	if len(records) == 0 {
		return false, undecided, err
	}
	members, err := release.MembersOf(ctx, records.Back(0))
	return slices.ContainsFunc(members, func(m sdk.Member) bool {
		manifest, _ := json.Marshal(m.Fields) // It was read from YAML.
		return m.ID() == o.ID() && same(manifest)
	}), undecided, err
}

// digestOf is equal for a manifest and the object that the server has made of it, whether that is suspended or not.
func digestOf(given helmv2.HelmReleaseSpec) string {
	s := given.DeepCopy()
	s.Suspend, s.Values = false, nil
	if s.Chart != nil {
		c := &s.Chart.Spec
		c.Version = cmp.Or(c.Version, "*")
		c.ReconcileStrategy = cmp.Or(c.ReconcileStrategy, sourcev1.ReconcileStrategyChartVersion)
		if c.Verify != nil {
			c.Verify.Provider = cmp.Or(c.Verify.Provider, "cosign")
		}
	}
	if s.Uninstall != nil {
		s.Uninstall.DeletionPropagation = new(s.Uninstall.GetDeletionPropagation())
	}
	text, _ := json.Marshal(s) // It was JSON before.
	fields, _ := object.Decode(text)
	text, _ = json.Marshal([]sdk.Values{helm.WithoutEmpty(fields), emptyAsNull(helmv2.HelmRelease{Spec: given}.GetValues())})
	return object.Digest(text)
}

// emptyAsNull replaces each empty mapping in some values with null, since an apply that empties a mapping may leave a
// null. It keeps every key, since a null removes a chart's default.
func emptyAsNull(values sdk.Values) sdk.Values {
	if len(values) == 0 {
		return nil
	}
	for key, value := range values {
		if nested, isMap := value.(sdk.Values); isMap {
			values[key] = emptyAsNull(nested)
		}
	}
	return values
}
