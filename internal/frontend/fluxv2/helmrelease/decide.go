package helmrelease

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
)

// step is what is done to a release next.
type step int

const (
	// inSync, exhausted and noTarget do nothing. The last two stall the release.
	inSync step = iota
	exhausted
	noTarget
	// deploy installs or upgrades.
	deploy
	test
	rollBack
	uninstall
)

func (s step) acts() bool       { return s != inSync && s != exhausted && s != noTarget }
func (s step) remediates() bool { return s == rollBack || s == uninstall }

// state is how Helm's records compare with a HelmRelease.
type state struct {
	// installed is set if there is a release, and failed unless its last revision is deployed.
	installed, failed bool
	// known is set if that revision is the newest of the history, and current if it is of the chart and values that are wanted.
	known, current bool
	forced         bool
	// retries is set if a failure is tried again with no remediation.
	retries bool
}

// decide follows helm-controller, but does not remediate one failure twice, nor undo what a person does to a stalled release.
func decide(hr *helmv2.HelmRelease, s state) step {
	latest := latestOf(hr.Status.History)
	switch {
	case s.forced:
		return deploy
	case s.installed && !s.known: // A person may have rolled a stalled release back.
		return deployUnlessExhausted(hr, hr.GetActiveRemediation(), s)
	case !s.installed:
		return deployUnlessExhausted(hr, hr.GetInstall().GetRemediation(), s)
	case s.failed, s.current && testsFail(hr, latest):
		return afterFailure(hr, s)
	case !s.current:
		return deployUnlessExhausted(hr, hr.GetUpgrade().GetRemediation(), s)
	case hr.GetTest().Enable && !latest.HasBeenTested():
		return test
	}
	return inSync
}

func deployUnlessExhausted(hr *helmv2.HelmRelease, remediation helmv2.Remediation, s state) step {
	if remediation != nil && remediation.RetriesExhausted(hr) && !s.retries {
		return exhausted
	}
	return deploy
}

func ignoresTests(hr *helmv2.HelmRelease) bool {
	if remediation := hr.GetActiveRemediation(); remediation != nil {
		return remediation.MustIgnoreTestFailures(hr.GetTest().IgnoreFailures)
	}
	return hr.GetTest().IgnoreFailures
}

func testsFail(hr *helmv2.HelmRelease, revision *helmv2.Snapshot) bool {
	return hr.GetTest().Enable && !ignoresTests(hr) && revision.HasTestInPhase(string(helmrelease.HookPhaseFailed))
}

func afterFailure(hr *helmv2.HelmRelease, s state) step {
	remediation := hr.GetActiveRemediation()
	switch {
	case s.retries, remediation == nil,
		remediation.GetFailureCount(hr) == 0: // Its inputs have changed since the failure.
		return deploy
	case apimeta.IsStatusConditionFalse(hr.Status.Conditions, helmv2.RemediatedCondition), // It has failed, or has been left out.
		remediation.RetriesExhausted(hr) && !remediation.MustRemediateLastFailure():
		return deployUnlessExhausted(hr, remediation, s)
	case remediation.GetStrategy() == helmv2.UninstallRemediationStrategy:
		return uninstall
	case hr.Status.History.Previous(ignoresTests(hr)) == nil:
		return noTarget
	}
	return rollBack
}

// latestOf returns the newest snapshot, or nil. Unlike Snapshots.Latest, it does not sort the history, which others may
// be reading.
func latestOf(history helmv2.Snapshots) *helmv2.Snapshot {
	if len(history) == 0 {
		return nil
	}
	return slices.MaxFunc(history, func(a, b *helmv2.Snapshot) int { return cmp.Compare(a.Version, b.Version) })
}
