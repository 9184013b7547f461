package replica

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
)

func TestAnElectedFollowerTakesNoMoreClustersUntilItsWorkLeads(t *testing.T) {
	for name, followers := range map[string][]string{"alone": nil, "beside a follower": {"other"}} {
		t.Run(name, func(t *testing.T) {
			g := New(Config{LeaseDuration: time.Minute, Log: slog.New(slog.DiscardHandler)})
			for _, follower := range followers {
				// With no address it is never greeted, so it gets no cluster and no request is made.
				live := &kube.Live{JSON: []byte(`{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 60}}`)}
				live.Name = follower
				g.leases.cache.Event(live, false)
			}
			work := &fakeWork{clusters: []string{"own", "orphan"}, follows: true}
			g.SetWork(work)
			g.holdings.take("own")
			l := newLeader(g, nil)

			for _, follows := range []bool{true, false} {
				work.follows = follows
				if err := l.step(t.Context()); err != nil {
					t.Fatal(err)
				}
				if !g.Holds("own") || g.Holds("orphan") == follows {
					t.Errorf("with work whose Follows is %t, it holds %v", follows, g.Clusters())
				}
			}
		})
	}
}
