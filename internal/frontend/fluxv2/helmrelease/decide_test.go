package helmrelease

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *helmv2.HelmRelease {
	t.Helper()
	hr := &helmv2.HelmRelease{}
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), hr); err != nil {
		t.Fatal(err)
	}
	return hr
}

func TestTheNextStep(t *testing.T) {
	current := state{installed: true, known: true, current: true}
	failed := state{installed: true, known: true, current: true, failed: true}
	const (
		installFailed = "status: {lastAttemptedReleaseAction: install, installFailures: 1, history: [{version: 1, status: failed}]"
		upgradeFailed = "status: {lastAttemptedReleaseAction: upgrade, upgradeFailures: 1, history: [{version: 2, status: failed}"
		goodBefore    = ", {version: 1, status: deployed}]}"
		testFailed    = "status: {lastAttemptedReleaseAction: upgrade, upgradeFailures: 1, " +
			"history: [{version: 2, status: deployed, testHooks: {a: {phase: Failed}}}, {version: 1, status: superseded}]}"
	)
	for name, c := range map[string]struct {
		object string
		state  state
		want   step
	}{
		"no release":                  {"", state{}, deploy},
		"the one that is wanted":      {"", current, inSync},
		"another's revision":          {"", state{installed: true}, deploy},
		"another's, after a stall":    {upgradeFailed + goodBefore, state{installed: true}, exhausted},
		"new inputs":                  {"", state{installed: true, known: true}, deploy},
		"forced, with no retry left":  {installFailed + "}", state{installed: true, known: true, failed: true, forced: true}, deploy},
		"a failed install":            {installFailed + "}", failed, exhausted},
		"the same, with a retry left": {"spec: {install: {remediation: {retries: 1}}}, " + installFailed + "}", failed, uninstall},
		"the same, once uninstalled":  {"spec: {install: {remediation: {retries: 1}}}, " + installFailed + "}", state{}, deploy},
		"the same, held for its data": {
			"spec: {install: {remediation: {retries: 1}}}, " + installFailed + ", conditions: [{type: Remediated, status: 'False'}]}",
			failed, deploy,
		},
		"retried with no remediation":   {installFailed + "}", state{installed: true, known: true, failed: true, retries: true}, deploy},
		"a failure with older inputs":   {"status: {lastAttemptedReleaseAction: upgrade}", failed, deploy},
		"a failed upgrade":              {upgradeFailed + goodBefore, failed, exhausted},
		"the same, with retries":        {"spec: {upgrade: {remediation: {retries: 1}}}, " + upgradeFailed + goodBefore, failed, rollBack},
		"the same, with none before it": {"spec: {upgrade: {remediation: {retries: 1}}}, " + upgradeFailed + "]}", failed, noTarget},
		"the same, by an uninstall": {
			"spec: {upgrade: {remediation: {retries: 1, strategy: uninstall}}}, " + upgradeFailed + goodBefore, failed, uninstall,
		},
		"a rollback that has failed too": {
			"spec: {upgrade: {remediation: {remediateLastFailure: true}}}, " + upgradeFailed +
				"], conditions: [{type: Remediated, status: 'False'}]}",
			failed, exhausted,
		},
		"rolled back, with no retry left": {upgradeFailed + goodBefore, state{installed: true, known: true}, exhausted},
		"not tested yet":                  {"spec: {test: {enable: true}}, status: {history: [{version: 1}]}", current, test},
		"tested, with no hook": {
			"spec: {test: {enable: true}}, status: {history: [{version: 1, testHooks: {}}]}", current, inSync,
		},
		"a failed test": {
			"spec: {test: {enable: true}, upgrade: {remediation: {retries: 1}}}, " + testFailed, current, rollBack,
		},
		"a failed test that is ignored": {"spec: {test: {enable: true, ignoreFailures: true}}, " + testFailed, current, inSync},
	} {
		if got := decide(parse(t, c.object), c.state); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}
