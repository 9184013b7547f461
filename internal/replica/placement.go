package replica

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
)

// These stand for a replica in a placement, beside the names of the followers' Leases.
const (
	nobody    = ""
	theLeader = "leader"
)

// place gives each cluster a replica. Holders has the one that has it now, or nobody.
//
// A cluster stays where it is unless that leaves one replica with two more than another, since a move restarts its apps.
// The daemon's own cluster counts as one of the leader's. Rendezvous hashing decides between equals.
func place(holders map[string]string, followers []string) map[string]string {
	replicas := append([]string{theLeader}, followers...)
	placed, load := map[string]string{}, map[string]int{theLeader: 1}
	clusters := slices.Sorted(maps.Keys(holders))
	give := func(cluster, replica string) {
		load[placed[cluster]]--
		placed[cluster] = replica
		load[replica]++
	}
	leastLoaded := func(cluster string) string {
		return slices.MinFunc(replicas, func(a, b string) int {
			return cmp.Or(load[a]-load[b], cmp.Compare(affinity(cluster, b), affinity(cluster, a)))
		})
	}

	for _, cluster := range clusters {
		if slices.Contains(replicas, holders[cluster]) {
			give(cluster, holders[cluster])
		}
	}
	for _, cluster := range clusters {
		if placed[cluster] == nobody {
			give(cluster, leastLoaded(cluster))
		}
	}
	for len(clusters) > 0 {
		cluster := slices.MaxFunc(clusters, func(a, b string) int { return load[placed[a]] - load[placed[b]] })
		to := leastLoaded(cluster)
		if load[placed[cluster]] <= load[to]+1 {
			break
		}
		give(cluster, to)
	}
	return placed
}

func affinity(cluster, replica string) string {
	sum := sha256.Sum256([]byte(cluster + " " + replica))
	return string(sum[:])
}
