package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// IsLocalhost reports whether a host, with or without a port, is localhost, 127.0.0.1 or ::1.
// The rest of 127.0.0.0/8 does not count: Istio's proxy brings any pod's request from 127.0.0.6.
func IsLocalhost(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return ip.Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || ip == netip.IPv6Loopback()
}

// isLocal reports whether both ends of a request's connection are localhost.
// The Host header counts too, or a web page could rebind its own name to 127.0.0.1.
func isLocal(r *http.Request) bool {
	own, connected := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if connected && !IsLocalhost(own.String()) {
		return false
	}
	return IsLocalhost(r.RemoteAddr) && IsLocalhost(r.Host)
}

// loopback finds out whether others share the loopback interface of the daemon's pod. It is safe for concurrent use.
type loopback struct {
	client *kube.Client
	source object.Owner
	// pod is empty if the daemon does not run in one.
	pod string

	mu    sync.Mutex
	known sharing
	// settled is set once the pod has been read, since its containers and its network cannot change.
	settled bool
	until   time.Time
}

// sharing is what a local caller must show. The zero value is a loopback that only the daemon and port-forwards reach.
type sharing struct {
	// reason is why being local is not enough.
	reason string
	// key is the API key. If it is empty, keyErr says why.
	key    string
	keyErr error
}

// get asks the server at most once in a few seconds. The key is read again each time, so that deleting it replaces it.
func (l *loopback) get(ctx context.Context) sharing {
	const (
		ttl     = 5 * time.Second
		timeout = 10 * time.Second
	)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pod == "" || time.Now().Before(l.until) {
		return l.known
	}
	// The result is shared, so it must not fail because this one caller has left.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if !l.settled {
		l.known.reason, l.settled = l.inspectPod(ctx)
	}
	if l.known.reason != "" {
		key, err := ensureKey(ctx, l.client, l.source)
		l.known.keyErr = err
		if err == nil { // the last key stays good while the server is away
			l.known.key = key
		}
	}
	l.until = time.Now().Add(ttl)
	return l.known
}

// inspectPod takes the loopback to be shared until the pod shows that it is not. It lists, since that right
// is the one that weir asks for on pods.
func (l *loopback) inspectPod(ctx context.Context) (reason string, settled bool) {
	var pod core.Pod
	errPod := errors.New("there is none of that name")
	query := kube.Query{Resource: kube.Pods, Namespace: l.client.HomeNamespace(), Name: l.pod}
	_, err := l.client.List(ctx, query, func(live *kube.Live) bool {
		errPod = json.Unmarshal(live.JSON, &pod)
		return true
	})
	if err == nil {
		err = errPod
	}
	if err != nil {
		return fmt.Sprintf("the daemon cannot see who shares its pod, %s (%s)", l.pod, kube.Explain(err, nil, false)), false
	}
	return whyShared(pod.Spec), true
}

// whyShared gives "" for a pod in which one container runs, on a network of its own.
func whyShared(pod core.PodSpec) string {
	if pod.HostNetwork {
		return "the daemon's pod is on the host's network"
	}
	var running []string
	for _, c := range pod.Containers {
		running = append(running, "container "+c.Name)
	}
	for _, c := range pod.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == core.ContainerRestartPolicyAlways {
			running = append(running, "container "+c.Name)
		}
	}
	if len(running) > 1 {
		return "the daemon's pod has " + strings.Join(running, " and ")
	}
	return ""
}
