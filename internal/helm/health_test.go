package helm

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
)

func TestWhichObjectsKeepAReleaseFromBeingHealthy(t *testing.T) {
	database := object.GroupKind{Group: "example.com", Kind: "Database"}
	for _, c := range []struct {
		name   string
		kind   object.GroupKind
		health object.Health
		want   bool
	}{
		{"healthy", database, object.Health{Condition: object.Healthy}, false},
		{"left alone", database, object.Health{}, false},
		{"with no status", database, health.Unreported, false},
		{"a suspended Job", object.Job, object.Health{Condition: object.Unknown, Reason: "suspended"}, false},
		{"not understood", database, object.Health{Condition: object.Unknown, Reason: "a strange phase"}, true},
		{"progressing", object.Deployment, object.Health{Condition: object.Progressing}, true},
		{"failed", database, object.Health{Condition: object.Failing}, true},
	} {
		if got := affectsReleaseHealth(c.kind, c.health); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestReleaseWaitsOnlyBrieflyForAFirstStatus(t *testing.T) {
	for _, c := range []struct {
		name            string
		health          object.Health
		since           time.Duration
		hasStatus, want bool
	}{
		{"just deployed", health.Unreported, time.Second, true, true},
		{"deployed a while ago", health.Unreported, time.Minute, true, false},
		{"a kind with no status subresource", health.Unreported, time.Second, false, false},
		{"already reported on", object.Health{Condition: object.Failing}, time.Second, true, false},
	} {
		if got := awaitsFirstStatus(c.hasStatus, c.health, c.since); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
