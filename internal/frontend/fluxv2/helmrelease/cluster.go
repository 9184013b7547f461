package helmrelease

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/helm/spec"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// slotsPerCluster bounds the actions that are at work, and so the charts in memory. One that only waits has no slot.
	slotsPerCluster = 6
	// slotTime is how long an action keeps its slot, so that a few which a webhook holds up do not stop the others.
	slotTime = 5 * time.Second
)

// cluster is one API server with one credential.
type cluster struct {
	helm *sdk.Cluster
	// live has the objects of the releases that have drift detection on.
	live *kube.LiveCache
	// workloads has the Deployments, StatefulSets and DaemonSets of all releases.
	workloads *kube.LiveCache
	slots     pace.TimedSlots

	newRecords func() *kube.Cache[string]
	mu         sync.Mutex
	users      int
	// records has the resourceVersion of each of Helm's release Secrets. It is nil while no release uses the cluster.
	records *kube.Cache[string]
	stop    context.CancelFunc
}

func (rs *Releases) newCluster(client *kube.Client) *cluster {
	manual := rs.driftPolicy().ManualManagers
	selection := kube.Selection{
		Label:       spec.NameLabel,
		Route:       func(live *kube.Live) string { return nameOf(releaseIn(live.Labels)) },
		Manager:     func(string) string { return toolkit.HelmController },
		Fingerprint: helm.Fingerprint, ManualManagers: manual,
	}
	c := &cluster{
		helm:      &sdk.Cluster{Client: client, Allows: anywhere, ManualManagers: manual, Shares: true},
		slots:     pace.NewTimedSlots(slotsPerCluster, slotTime),
		live:      kube.NewLiveCache(client, selection),
		workloads: kube.NewLiveCache(client, selection),
	}
	query := kube.Query{Resource: kube.Secrets, Labels: "owner=helm", MetadataOnly: true}
	c.newRecords = func() *kube.Cache[string] {
		version := func(live *kube.Live) string { return live.ResourceVersion }
		return kube.NewCache(client, query, version, func(id object.ID) { rs.recordChanged(client.Server(), id) })
	}
	return c
}

func anywhere(object.ID) bool { return true }

// releaseIn gives the HelmRelease that some labels name.
func releaseIn(labels map[string]string) object.ID {
	return object.ID{GroupKind: toolkit.HelmRelease, Namespace: labels[spec.NamespaceLabel], Name: labels[spec.NameLabel]}
}

func (rs *Releases) recordChanged(server string, id object.ID) {
	stored, isRecord := sdk.ReleaseOf(id)
	if !isRecord {
		return
	}
	for _, user := range rs.byView.find(storageKey{stored.Namespace, stored.Name}) {
		if m := rs.member(user); m != nil && rs.serverOf(user) == server {
			rs.enqueue(m, newRecords)
		}
	}
}

func (c *cluster) enter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users++
	if c.users == 1 {
		var ctx context.Context
		ctx, c.stop = context.WithCancel(context.Background())
		c.records = c.newRecords()
		go c.records.Run(ctx)
		go c.workloads.CheckPods(ctx)
	}
}

func (c *cluster) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users--
	if c.users == 0 {
		c.stop()
		c.records = nil
	}
}

func (c *cluster) watchedRecords() *kube.Cache[string] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records
}

func (c *cluster) watches() []kube.WatchStatus {
	watches := c.live.Watches()
	// A kind that both caches watch is one series of the metrics, so it is listed once.
	for _, watch := range c.workloads.Watches() {
		sameKind := func(other kube.WatchStatus) bool { return other.Query.GroupKind == watch.Query.GroupKind }
		if !slices.ContainsFunc(watches, sameKind) {
			watches = append(watches, watch)
		}
	}
	if records := c.watchedRecords(); records != nil {
		return append(watches, records.Status())
	}
	return watches
}

// stillHas reports whether the watch shows that a release's last record is one that was read. It never does if the
// credential may not watch all namespaces.
func (c *cluster) stillHas(release *sdk.Release, last sdk.Record) bool {
	records := c.watchedRecords()
	if last.Revision == 0 || release.RecordID(last.Revision) != last.ID() || records.Status().Err != nil {
		return false
	}
	version, _ := records.Get(last.ID())
	_, superseded := records.Get(release.RecordID(last.Revision + 1))
	return version == last.ResourceVersion && !superseded
}

// slot is the one of a cluster's slots that an action holds. Its methods must not be called concurrently.
type slot struct {
	slots   pace.TimedSlots
	release func()
}

func (s *slot) acquire(ctx context.Context) { s.release = s.slots.Acquire(ctx) }

func (s *slot) without(ctx context.Context, wait func()) {
	s.release()
	defer s.acquire(ctx)
	wait()
}
