package toolkit

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/replica"
)

// MinInterval keeps a spec from making a busy loop.
const MinInterval = time.Second

// Env is what the controllers of one process share. A new one is made each time that they start.
type Env struct {
	Settings
	// Client is weir's own.
	Client     *kube.Client
	References *References
	Events     *Recorder
	Durations  Durations
	Log        *slog.Logger
	// Resources has each of the package's kinds as the server serves it.
	Resources map[object.GroupKind]kube.Resource

	// Replicas is nil unless a daemon runs the controllers.
	Replicas *replica.Group
	// Following is nil unless they have started on a follower. It is cleared if that becomes the leader.
	Following *atomic.Bool
	// Informers records each informer that is made with this Env. It may be nil.
	Informers *Informers

	// CacheDir is empty for a temporary one.
	CacheDir, UserAgent string
	// Preview is set for a look at what weir would do in the place of Flux, which writes nothing.
	Preview bool
}

// Follows reports whether this replica is not the leader, and so acts only on the clusters that are lent to it.
func (e *Env) Follows() bool { return e.Following != nil && e.Following.Load() }

// As gives a copy with the settings of one controller, so that its informers watch what that one would.
func (e *Env) As(controller string) *Env {
	as := *e
	as.Settings = e.For(controller)
	return &as
}

// CRDIsBeingDeleted reports whether an object is being deleted because its kind is, as in flux uninstall. That asks for the
// end of Flux, and not of what it has deployed. It reads the CRD, since a watch may bring the object's deletion first.
func (e *Env) CRDIsBeingDeleted(ctx context.Context, h *Head) (bool, error) {
	crd, err := e.Client.Get(ctx, kube.Definitions.At("", h.Ref.Plural+"."+h.Ref.Group))
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil:
		return false, fmt.Errorf("cannot read the CRD of %s: %w", h.Ref.Kind, err)
	}
	return crd.DeletionTimestamp != nil, nil
}

// Durations is the one metric that Flux's controllers have for each object.
type Durations struct{ *prometheus.HistogramVec }

// NewDurations makes it with Flux's name, labels and buckets.
func NewDurations() Durations {
	return Durations{prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gotk_reconcile_duration_seconds", Help: "Time of each reconciliation of a resource of Flux v2.",
		Buckets: prometheus.ExponentialBucketsRange(0.01, 1800, 10),
	}, []string{"kind", "name", "namespace"})}
}

// Observe counts one reconciliation.
func (d Durations) Observe(id object.ID, took time.Duration) {
	d.WithLabelValues(id.Kind, id.Name, id.Namespace).Observe(took.Seconds())
}

// Forget drops the series of an object that has gone.
func (d Durations) Forget(id object.ID) { d.DeleteLabelValues(id.Kind, id.Name, id.Namespace) }
