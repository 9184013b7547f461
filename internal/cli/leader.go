package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

const (
	// changeOfLeader is time enough for a pod to start, and for the Lease of one that has died to run out.
	changeOfLeader = 3 * kube.DefaultLeaseDuration
	// quietWait is how long a command waits before it says so. A leader that stops cleanly hands over sooner.
	quietWait = 3 * time.Second
)

// leaderTunnel keeps a port-forward to whichever pod leads a source. It implements api.Leader.
type leaderTunnel struct {
	client *kube.Client
	owner  object.Owner
	// life is the command's context. A tunnel outlasts the request for which it was opened.
	life context.Context
	// renewing has one slot, so that one goroutine looks for the next leader while the others wait.
	renewing chan struct{}
	current  atomic.Pointer[tunnel]
}

// tunnel leads to one run of the daemon.
type tunnel struct {
	address string
	pod     install.Pod
	close   context.CancelFunc
}

func (l *leaderTunnel) Address() string { return l.current.Load().address }

func (l *leaderTunnel) Renew(ctx context.Context, address string) (string, error) {
	select {
	case l.renewing <- struct{}{}:
		defer func() { <-l.renewing }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if l.Address() != address {
		return l.Address(), nil
	}
	err := l.await(ctx)
	return l.Address(), err
}

// await returns once the current tunnel leads to the leader, or waiting longer will not help.
func (l *leaderTunnel) await(ctx context.Context) error {
	began, told := time.Now(), false
	for {
		retry, err := l.connect(ctx)
		if !retry || time.Since(began) > changeOfLeader {
			return err
		}
		if !told && time.Since(began) > quietWait {
			told = true
			fmt.Fprintf(os.Stderr, "Waiting for a pod to lead source %s.\n", l.owner)
		}
		if !pace.Sleep(ctx, 250*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// connect tries once to reach the leader. It reports whether a failure is worth another try.
func (l *leaderTunnel) connect(ctx context.Context) (retry bool, err error) {
	leader, err := l.holder(ctx)
	if err != nil {
		return false, err
	}
	if err := l.checkCrash(ctx); err != nil {
		return false, err
	}
	if leader.Host == "" {
		return l.successor(ctx, leader, noLeader(l.client))
	}

	pod, err := install.GetPod(ctx, l.client, l.owner.Namespace, leader.Host)
	switch {
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("source %s was last led by %s, which is no pod of its namespace", l.owner, leader.Host)
		err = noDaemon(l.client.Server(), err, "If it runs elsewhere, give its address with --url.")
		return l.successor(ctx, leader, err)
	case err != nil:
		// Forwarding takes a right of its own, so it may work all the same.
		pod = install.Pod{Ref: kube.Pods.At(l.owner.Namespace, leader.Host)}
	case pod.Terminating:
		return true, podIsDown(pod, "it is being deleted, and no other pod has taken over")
	case pod.Down != "":
		return l.successor(ctx, leader, podIsDown(pod, pod.Down))
	}
	return l.reach(ctx, pod, leader.Port)
}

func (l *leaderTunnel) holder(ctx context.Context) (kube.Leader, error) {
	leaders, err := l.client.Leaders(ctx, l.owner.Namespace)
	if err != nil {
		return kube.Leader{}, noLease(l.client, err)
	}
	if i := slices.IndexFunc(leaders, func(leader kube.Leader) bool { return leader.Owner == l.owner }); i >= 0 {
		return leaders[i], nil
	}
	return kube.Leader{}, nil
}

// checkCrash returns an error, once, if the daemon behind the current tunnel has died. The request may have been the
// cause, so it must not be sent to the next leader.
func (l *leaderTunnel) checkCrash(ctx context.Context) error {
	last := l.current.Load()
	if last == nil || last.pod.UID == "" {
		return nil
	}
	pod, err := install.GetPod(ctx, l.client, l.owner.Namespace, last.pod.Ref.Name)
	if err != nil || !pod.CrashedSince(last.pod) {
		return nil //nolint:nilerr // a pod that is gone has been replaced, and has not crashed
	}
	l.current.Store(&tunnel{address: last.address, close: last.close})
	return podIsDown(pod, pod.LastExit)
}

// successor reports whether any pod is about to lead. If all are down, that is the better reason to give.
func (l *leaderTunnel) successor(ctx context.Context, last kube.Leader, reason error) (bool, error) {
	pods, err := install.Pods(ctx, l.client, l.owner)
	if err != nil {
		// The commands do not need the right to list pods. Without it, a fresh Lease is the only sign of a change.
		return time.Since(last.Renewed) < changeOfLeader, reason
	}
	// The pod that replaces one which has just gone may not have been created yet.
	justGone := len(pods) > 0 || l.current.Load() != nil
	pods = slices.DeleteFunc(pods, func(pod install.Pod) bool { return pod.Terminating })
	if len(pods) == 0 {
		return justGone, reason
	}
	if slices.ContainsFunc(pods, func(pod install.Pod) bool { return pod.Down == "" }) {
		return true, reason
	}
	return false, podIsDown(pods[0], pods[0].Down)
}

// reach keeps the current tunnel if that still leads to the pod's daemon, and otherwise opens another.
func (l *leaderTunnel) reach(ctx context.Context, pod install.Pod, port string) (retry bool, err error) {
	last := l.current.Load()
	if last != nil && last.pod.Ref == pod.Ref && last.pod.UID == pod.UID && probe(ctx, last.address) == nil {
		return false, nil
	}
	life, closeTunnel := context.WithCancel(l.life)
	// The caller's deadline holds for the opening alone.
	defer context.AfterFunc(ctx, closeTunnel)()
	local, err := l.client.Forward(life, pod.Ref, port)
	if err != nil {
		closeTunnel()
		return l.refused(ctx, pod, fmt.Errorf("cannot forward a port: %w", err))
	}
	next := &tunnel{address: fmt.Sprint("127.0.0.1:", local), pod: pod, close: closeTunnel}
	if err := probe(ctx, next.address); err != nil {
		closeTunnel()
		// The kubelet takes a moment to report that a container has ended.
		return true, podIsDown(pod, "it holds the Lease, but its daemon does not answer")
	}
	l.current.Store(next)
	if last != nil {
		last.close()
	}
	return false, nil
}

// refused explains a port-forward that could not be opened. That is worth another try if the pod has begun to stop.
func (l *leaderTunnel) refused(ctx context.Context, pod install.Pod, cause error) (bool, error) {
	now, err := install.GetPod(ctx, l.client, l.owner.Namespace, pod.Ref.Name)
	stopping := apierrors.IsNotFound(err) || now.Terminating || now.Down != ""
	return stopping, noDaemon(pod.Ref.ID().String(), cause, "That takes the right to get and create pods/portforward there.")
}

// probe accepts any status code, since a daemon that is unwell can still say why.
func probe(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func podIsDown(pod install.Pod, state string) error {
	hint := fmt.Sprintf("See why with: kubectl -n %s describe pod %s", pod.Ref.Namespace, pod.Ref.Name)
	if pod.OutOfMemory {
		hint = "Raise the memory limit of its Deployment."
	}
	return noDaemon(pod.Ref.ID().String(), errors.New(state), hint)
}
