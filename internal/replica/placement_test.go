package replica

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func loadsOf(placed map[string]string, followers []string) (least, most int) {
	loads := map[string]int{theLeader: 1}
	for _, follower := range followers {
		loads[follower] = 0
	}
	for _, replica := range placed {
		loads[replica]++
	}
	all := slices.Collect(maps.Values(loads))
	return slices.Min(all), slices.Max(all)
}

func TestTheFirstClusterGoesToAFollower(t *testing.T) {
	if got := place(map[string]string{"a": nobody}, []string{"one"}); got["a"] != "one" {
		t.Errorf("it is placed on %q, beside the daemon's own cluster", got["a"])
	}
}

func TestPlacementIsEvenAndMovesLittleAsFollowersComeAndGo(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		holders := map[string]string{}
		for i := range random.IntN(40) {
			holders[fmt.Sprint("cluster-", i)] = nobody
		}
		var followers []string
		for step := range 12 {
			gone := nobody
			if len(followers) > 0 && random.IntN(3) == 0 {
				gone, followers = followers[0], followers[1:]
			} else {
				followers = append(followers, fmt.Sprint("follower-", step))
			}
			placed := place(holders, followers)

			if least, most := loadsOf(placed, followers); most > least+1 {
				t.Fatalf("seed %d: loads go from %d to %d", seed, least, most)
			}
			for cluster, replica := range placed {
				old := holders[cluster]
				toNewcomer := gone == nobody && replica == followers[len(followers)-1]
				if replica != old && old != gone && old != nobody && !toNewcomer {
					t.Fatalf("seed %d: %s moves from %s to %s for no reason", seed, cluster, old, replica)
				}
			}
			if again := place(placed, followers); !maps.Equal(again, placed) {
				t.Fatalf("seed %d: a placement that is done changes again", seed)
			}
			holders = placed
		}
	}
}
