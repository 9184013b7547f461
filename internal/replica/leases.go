package replica

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	// The values of object.LeaseOfLabel.
	followerPart, clusterPart = "follower", "cluster"

	// clusterAnnotation has the address of the API server that a Lease is for.
	clusterAnnotation = "weir.dev/cluster-address"
	// recalledAnnotation asks a follower to stop its work in a cluster, and then to delete the Lease.
	recalledAnnotation = "weir.dev/recalled"
	// addressMark comes between a follower's identity and its address, in the holder of its Lease.
	addressMark = " at "
)

// lease is one version of the Lease of a follower or of a cluster.
type lease struct {
	name, version string
	uid           types.UID
	// holder is a follower's identity and address, or for a cluster, the name of that follower's Lease.
	holder   string
	duration time.Duration
	// cluster is empty for the Lease of a follower.
	cluster  string
	recalled bool
}

func readLease(live *kube.Live) lease {
	seconds, _ := live.Fields().Get("spec", "leaseDurationSeconds").(int64) // That of a cluster has none.
	return lease{
		name: live.Name, version: live.ResourceVersion, uid: live.UID,
		holder: live.Fields().Text("spec", "holderIdentity"), duration: time.Duration(seconds) * time.Second,
		cluster: live.Annotations[clusterAnnotation], recalled: live.Annotations[recalledAnnotation] != "",
	}
}

// leases reads and writes those of one daemon.
type leases struct {
	config Config
	query  kube.Query
	cache  *kube.Cache[lease]

	mu sync.Mutex
	// changedAt has when the watch last brought news of each, by this replica's clock.
	changedAt map[string]time.Time
}

func newLeases(config Config, changed func()) *leases {
	l := &leases{config: config, changedAt: map[string]time.Time{}}
	l.query = kube.Query{
		Resource: kube.Leases, Namespace: config.Name.Namespace,
		Labels: object.StateLabel + "=" + config.Name.Name + "," + object.LeaseOfLabel,
	}
	l.cache = kube.NewCache(config.Client, l.query, readLease, func(id object.ID) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.changedAt[id.Name] = time.Now()
		changed()
	})
	return l
}

// all gives those of the followers by their names, and those of the clusters by their addresses.
func (l *leases) all() (followers, clusters map[string]lease) {
	followers, clusters = map[string]lease{}, map[string]lease{}
	for _, one := range l.cache.All() {
		if one.cluster == "" {
			followers[one.name] = one
		} else {
			clusters[one.cluster] = one
		}
	}
	return followers, clusters
}

// silence is how long a Lease has been seen to stay as it is, or to be missing.
func (l *leases) silence(name string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changedAt[name].IsZero() {
		l.changedAt[name] = time.Now()
	}
	return time.Since(l.changedAt[name])
}

// forgetOld drops the times of the Leases that have long gone.
func (l *leases) forgetOld() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, at := range l.changedAt {
		if _, exists := l.cache.Get(l.ref(name).ID()); !exists && time.Since(at) > time.Hour {
			delete(l.changedAt, name)
		}
	}
}

func (l *leases) ref(name string) kube.Ref { return kube.Leases.At(l.config.Name.Namespace, name) }

func (l *leases) labels(part string) map[string]string {
	return map[string]string{object.StateLabel: l.config.Name.Name, object.LeaseOfLabel: part}
}

func (l *leases) writer() kube.Writer {
	return kube.Writer{Client: l.config.Client, Manager: l.config.Name.Manager()}
}

// newOwn gives a follower a Lease under a new name, so that nothing which was lent to it before is its own again.
func (l *leases) newOwn() (name string, own *kube.Lease, err error) {
	name = l.config.Name.StateName(followerPart + "-" + strings.ToLower(rand.Text()[:10]))
	meta := metav1.ObjectMeta{Namespace: l.config.Name.Namespace, Name: name, Labels: l.labels(followerPart)}
	own, err = l.config.Client.NamedLease(meta, l.config.Identity+addressMark+l.config.Address, l.config.LeaseDuration)
	return name, own, err
}

// newest asks the server for the version of the Lease that has changed last, which the watch may have yet to bring.
func (l *leases) newest(ctx context.Context) (version kube.Version, err error) {
	_, err = l.config.Client.List(ctx, l.query, func(live *kube.Live) bool {
		version = max(version, kube.ParseVersion(live.ResourceVersion))
		return true
	})
	return version, err
}

// isUnchanged asks the server whether a Lease still has a version, or with none, is still missing.
func (l *leases) isUnchanged(ctx context.Context, name, version string) (bool, error) {
	live, err := l.config.Client.Get(ctx, l.ref(name))
	if apierrors.IsNotFound(err) {
		return version == "", nil
	}
	return err == nil && live.ResourceVersion == version, err
}

// lend makes the Lease of a cluster, and gives its version.
func (l *leases) lend(ctx context.Context, cluster, follower string) (kube.Version, error) {
	name := l.config.Name.StateName(fmt.Sprintf("%s-%.10x", clusterPart, sha256.Sum256([]byte(cluster))))
	fields := object.Fields{"apiVersion": "coordination.k8s.io/v1", "kind": kube.Leases.Kind}
	fields.Set(name, "metadata", "name")
	fields.Set(l.labels(clusterPart), "metadata", "labels")
	fields.Set(cluster, "metadata", "annotations", clusterAnnotation)
	fields.Set(follower, "spec", "holderIdentity")
	written, err := l.writer().Create(ctx, l.ref(name), fields)
	if err != nil {
		return 0, err
	}
	return kube.ParseVersion(written.ResourceVersion), nil
}

func (l *leases) recall(ctx context.Context, loan lease) error {
	err := l.writer().Annotate(ctx, l.ref(loan.name), loan.uid, map[string]*string{recalledAnnotation: new("true")})
	return unlessGone(err)
}

func (l *leases) delete(ctx context.Context, one lease) error {
	return unlessGone(l.writer().Delete(ctx, l.ref(one.name), &kube.Live{ObjectMeta: metav1.ObjectMeta{UID: one.uid}}))
}

// unlessGone ignores the error for a Lease that has been deleted, or replaced by another of the same name.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
