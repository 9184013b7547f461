package sdk

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

func TestHowAWaitEnds(t *testing.T) {
	for name, c := range map[string]struct {
		// The object is progressing until then, and has the condition afterwards.
		until     time.Duration
		condition object.Condition
		overtaken bool
		want      string
	}{
		"ready at once": {condition: object.Healthy, overtaken: true},
		"ready later":   {until: 10 * time.Second, condition: object.Healthy},
		"unknown":       {until: 10 * time.Second, condition: object.Unknown},
		"failed":        {until: 10 * time.Second, condition: object.Failing, want: "shop:configmap/a has failed: why"},
		"out of time":   {until: time.Hour, want: "shop:configmap/a is not ready after 1m0s: why"},
		"overtaken":     {until: time.Hour, overtaken: true, want: ErrOvertaken.Error()},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			ask := func() object.Health {
				if time.Since(began) < c.until {
					return object.Health{Condition: object.Progressing, Reason: "why"}
				}
				return object.Health{Condition: c.condition, Reason: "why"}
			}
			release := newRelease()
			release.Superseded = func(bool) bool { return c.overtaken }
			got := ""
			err := release.await(t.Context(), []awaited{{kube.ConfigMaps.At("shop", "a"), ask}}, time.Minute, false)
			if err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		})
	}
}
