package engine

import (
	"testing"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/object"
)

func TestWhichHealthLetsADependentGoAhead(t *testing.T) {
	strange := object.Health{Condition: object.Unknown, Reason: "a strange phase"}
	for _, c := range []struct {
		name    string
		health  object.Health
		waits   bool
		outlook outlook
	}{
		{name: "healthy", health: object.Health{Condition: object.Healthy}},
		{name: "no report yet", health: health.Unreported, waits: true},
		{name: "not understood", health: strange, waits: true},
		{name: "failing, and retried", health: object.Health{Condition: object.Failing, Retrying: true}, waits: true, outlook: retrying},
		{name: "failed", health: object.Health{Condition: object.Failing}, waits: true, outlook: doomed},
	} {
		if got := obstacleOf(c.health); (got.why != "") != c.waits || got.outlook != c.outlook {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
