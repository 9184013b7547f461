package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// DefaultLeaseDuration lets a standby take over within 20 s.
const DefaultLeaseDuration = 15 * time.Second

// ErrLeaseLost ends the work of a process that could not renew its Lease.
var ErrLeaseLost = errors.New("lost the Lease")

// Lease keeps two writers of one source apart.
type Lease struct {
	owner    object.Owner
	duration time.Duration
	// retry is the time between two tries to take it, or to renew it.
	retry time.Duration
	lock  *observedLock
	// kept is set if the Lease is left to expire when the work ends, and never released.
	kept bool
	// successor is the Lease that its work has been handed over to, or nil.
	successor atomic.Pointer[Lease]
}

// LeaseView is what the last requests for a Lease showed.
type LeaseView struct {
	// Holder is another process that holds it, if any.
	Holder string
	// Alive is set once that holder has been seen to renew it.
	Alive bool
	Err   error
	// FailingSince is set with Err. It is the time of the last answer, or with none, of the first failure.
	FailingSince time.Time
}

// Lease names a source's Lease. A process that starts with the identity of the
// holder resumes it at once, so no two running processes may share one.
func (c *Client) Lease(owner object.Owner, identity string, duration time.Duration) (*Lease, error) {
	labels := map[string]string{object.StateLabel: owner.Name}
	meta := metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.StateName("lease"), Labels: labels}
	return c.newLease(owner, meta, identity, duration)
}

// NamedLease is Lease for one that is not a source's.
func (c *Client) NamedLease(meta metav1.ObjectMeta, identity string, duration time.Duration) (*Lease, error) {
	return c.newLease(object.Owner{Namespace: meta.Namespace, Name: meta.Name}, meta, identity, duration)
}

// ForeignLease names the Lease of another program, which stands by while weir holds it. It is not given up when the work
// ends, so that the program does not begin during a restart of weir. It is taken as soon as it is free, and seldom renewed.
func (c *Client) ForeignLease(namespace, name, identity string, duration time.Duration) (*Lease, error) {
	lease, err := c.NamedLease(metav1.ObjectMeta{Namespace: namespace, Name: name}, identity, duration)
	if err != nil {
		return nil, err
	}
	lease.kept = true
	lease.retry = time.Second
	lease.lock.restFor = duration / 4
	return lease, nil
}

func (c *Client) newLease(owner object.Owner, meta metav1.ObjectMeta, identity string, duration time.Duration) (*Lease, error) {
	client, err := coordination.NewForConfigAndClient(&rest.Config{Host: c.connection.server.String(), QPS: -1},
		&http.Client{Transport: c.http.Transport, Timeout: max(duration/3, 2*time.Second)})
	if err != nil {
		return nil, err
	}
	lock := &observedLock{client: c, validFor: duration * 4 / 5, restFor: duration / 8}
	lock.Interface = &resourcelock.LeaseLock{
		LeaseMeta:  meta,
		Client:     client,
		Labels:     meta.Labels,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	// With client-go's jitter, a standby's polls are up to 2.2 times retry apart. That delays a takeover twice: before
	// the standby sees the last renewal, and before it sees the expiry.
	return &Lease{owner: owner, duration: duration, retry: duration / 30, lock: lock}, nil
}

// View says who holds the Lease, or why that is not known.
func (l *Lease) View() LeaseView {
	l.lock.mu.Lock()
	defer l.lock.mu.Unlock()
	return l.lock.view
}

// Held reports whether Hold is running work, and the Lease has surely been ours ever since that began.
func (l *Lease) Held() bool {
	// This is read before the successor, since the Lease is released just after a hand-over.
	held := l.lock.mayWork()
	if successor := l.successor.Load(); successor != nil {
		return successor.Held()
	}
	return held
}

// HandOver lets the work of this Lease go on under another: from now on, Held answers for that one. It reports false,
// and changes nothing, unless both are held.
func (l *Lease) HandOver(successor *Lease) bool {
	if !successor.Held() || !l.Held() {
		return false
	}
	l.successor.Store(successor)
	return true
}

// Check returns ErrLeaseLost unless the Lease is held.
func (l *Lease) Check() error {
	if !l.Held() {
		return ErrLeaseLost
	}
	return nil
}

// Hold waits for the Lease, runs work, and gives the Lease up. Work's context
// ends with ctx, or with ErrLeaseLost as its cause. Hold reports whether work ran.
func (l *Lease) Hold(ctx context.Context, work func(context.Context)) (bool, error) {
	// The election outlives ctx, so that the Lease is renewed until work has stopped.
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	won, over := make(chan context.Context, 1), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l.lock, LeaseDuration: l.duration, RenewDeadline: l.duration * 2 / 3, RetryPeriod: l.retry,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { won <- leading },
			OnStoppedLeading: func() { close(over) },
		},
	})
	if err != nil {
		return false, err
	}
	go elector.Run(election)
	defer func() {
		resign()
		<-over
		l.release(ctx)
	}()
	select {
	case <-ctx.Done():
		return false, nil
	case leading := <-won:
		workCtx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(leading, func() { stop(ErrLeaseLost) })()
		l.lock.setWork(stop)
		defer l.lock.setWork(nil)
		work(workCtx)
		return true, nil
	}
}

// release lets the next process in at once. If it fails, the Lease runs out.
func (l *Lease) release(ctx context.Context) {
	if l.kept || !l.lock.renewedWithin(l.lock.validFor) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	record, _, err := l.lock.Get(ctx)
	if err == nil && record.HolderIdentity == l.lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = l.lock.Update(ctx, *record)
	}
}

// HoldOnce is Hold for a command that must not wait for ever. It waits only for a dead holder's Lease to run out.
func (l *Lease) HoldOnce(ctx context.Context, waiting func(holder string), work func(context.Context)) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	campaign, won := context.WithCancel(ctx)
	defer won()
	go func() {
		told := false
		for pace.Sleep(campaign, 50*time.Millisecond) {
			switch view := l.View(); {
			case view.Alive:
				giveUp(&LeaseHeldError{l.owner, view.Holder})
			case view.Err != nil && (!transient(view.Err) || l.lock.failing() > time.Second):
				giveUp(l.Explain(view.Err))
			case view.Holder != "" && !told:
				told = true
				waiting(view.Holder)
			}
		}
	}()
	ran, err := l.Hold(ctx, func(ctx context.Context) {
		won()
		work(ctx)
	})
	if err == nil && !ran {
		err = context.Cause(ctx)
	}
	return err
}

// Explain says why the Lease could not be taken.
func (l *Lease) Explain(err error) error {
	if MissingNamespace(err) {
		return fmt.Errorf("the state namespace %q does not exist: create it, or choose another with --state-namespace",
			l.owner.Namespace)
	}
	return fmt.Errorf("cannot take the Lease %s: %w", l.lock.Describe(), err)
}

// LeaseHeldError says that another process is writing the source.
type LeaseHeldError struct {
	Owner  object.Owner
	Holder string
}

func (e *LeaseHeldError) Error() string {
	return fmt.Sprintf("source %s is being synced by %s", e.Owner, e.Holder)
}
