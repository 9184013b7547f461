package notify

import (
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

func TestTheSameWorkloadInTwoAppsFailsAndRecoversInEach(t *testing.T) {
	m, now := newMerger(0), time.Now()
	web := func(app string, condition object.Condition) status.Rollout {
		return status.Rollout{App: app, ID: "shop:deployment/web", Health: object.Health{Condition: condition}}
	}
	see := func(unhealthy ...status.Rollout) (events []string) {
		s := at("c1")
		s.Unhealthy = unhealthy
		s.Apps = []status.Resource{{Name: "eu", Waiting: true}} // That says nothing of its workloads.
		m.see(s, now)
		for _, e := range m.take(now) {
			events = append(events, string(e.Kind)+" "+e.App)
		}
		return events
	}
	same(t, "the first fails", see(web("eu", object.Failing)), []string{"failed eu"})
	same(t, "both fail", see(web("eu", object.Failing), web("us", object.Failing)), []string{"failed us"})
	same(t, "the first recovers", see(web("us", object.Progressing)), []string{"recovered eu"})
}
