package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// observedLock keeps what leader election would only log, and stops the leader's work when the Lease lapses.
type observedLock struct {
	resourcelock.Interface
	client *Client
	// validFor is how long after a renewal no other process can have taken the Lease, less a margin.
	validFor time.Duration
	// restFor is how long after a renewal another is left out.
	restFor time.Duration

	mu           sync.Mutex
	view         LeaseView
	seen         metav1.Time
	renewed      instant
	failingSince time.Time
	// answered is when the Lease was last renewed, or seen with another holder.
	answered time.Time
	// stopWork ends the work that the Lease is held for. It is nil while there is none.
	stopWork context.CancelCauseFunc
}

// instant is a moment by two clocks. The monotonic clock stands still while the machine is suspended,
// and the wall clock can be set back.
type instant struct{ monotonic, wall time.Time }

func thisInstant() instant {
	now := time.Now()
	return instant{monotonic: now, wall: now.Round(0)}
}

func (i instant) age() time.Duration { return max(time.Since(i.monotonic), time.Since(i.wall)) }

// setWork names the work that a lapse must stop, or with nil, says that there is none.
func (o *observedLock) setWork(stop context.CancelCauseFunc) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopWork = stop
}

// mayWork reports whether the Lease has been held without a lapse since the work began.
func (o *observedLock) mayWork() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopIfLapsed()
	return o.stopWork != nil
}

// stopIfLapsed ends the work for good. A later renewal must not revive it, since another process may
// have led in between and made its decisions wrong. The caller holds mu.
func (o *observedLock) stopIfLapsed() {
	if o.stopWork != nil && o.renewed.age() >= o.validFor {
		o.stopWork(ErrLeaseLost)
		o.stopWork = nil
	}
}

func (o *observedLock) renewedWithin(span time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.renewed.age() < span
}

func (o *observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := o.read(ctx)
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		o.fail(ctx, err)
	case err == nil && record.HolderIdentity != "" && record.HolderIdentity != o.Identity():
		alive := o.view.Holder == record.HolderIdentity && (o.view.Alive || !o.seen.Equal(&record.RenewTime))
		o.view, o.seen, o.renewed = LeaseView{Holder: record.HolderIdentity, Alive: alive}, record.RenewTime, instant{}
		o.answered = time.Now()
	}
	o.stopIfLapsed()
	return record, raw, err
}

// read logs in first, since it makes the first request of a campaign, whose deadline is short.
func (o *observedLock) read(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if err := o.client.connection.credentials.logIn(ctx); err != nil {
		return nil, nil, err
	}
	return o.Interface.Get(ctx)
}

func (o *observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return o.write(ctx, record, o.Interface.Create)
}

func (o *observedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" && o.renewedWithin(o.restFor) {
		return nil
	}
	return o.write(ctx, record, o.Interface.Update)
}

func (o *observedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord,
	send func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	sent := thisInstant()
	err := send(WithoutLease(ctx), record)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopIfLapsed()
	switch {
	case err == nil && record.HolderIdentity == "":
		o.view, o.renewed = LeaseView{}, instant{}
	case err == nil:
		o.view, o.renewed, o.answered = LeaseView{}, sent, time.Now()
	case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err):
		o.fail(ctx, err)
	}
	return err
}

func (o *observedLock) fail(ctx context.Context, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if o.view.Err == nil {
		o.failingSince = time.Now()
		o.view.FailingSince = cmp.Or(o.answered, o.failingSince)
	}
	o.view.Err = err
	if statusOf(err).Code == 0 {
		o.view.Err = &UnreachableError{o.client.Server(), innermost(err)}
	}
}

func (o *observedLock) failing() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.failingSince)
}

// innermost drops the method and URL that net/http puts before a cause.
func innermost(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
