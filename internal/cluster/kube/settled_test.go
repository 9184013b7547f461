package kube

import (
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

func TestOnlyTheVersionThatWasHealthyStaysSettled(t *testing.T) {
	healthy := State{Fingerprint: "a", Generation: 1, Replicas: 2, Settled: object.Healthy}
	for name, c := range map[string]struct {
		next State
		want object.Condition
	}{
		"a pod is replaced":                {State{Fingerprint: "a", Generation: 1, Replicas: 2}, object.Healthy},
		"it is scaled":                     {State{Fingerprint: "a", Generation: 2, Replicas: 3}, object.Healthy},
		"it is applied":                    {State{Fingerprint: "b", Generation: 2, Replicas: 2}, ""},
		"it is applied in the same second": {State{Fingerprint: "a", Generation: 2, Replicas: 2}, ""},
	} {
		c.next.Health.Condition = object.Progressing
		if got := c.next.settledAfter(healthy).Settled; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
