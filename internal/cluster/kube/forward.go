package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// Tunnel is a port on loopback that leads to one of a pod.
type Tunnel struct {
	Port uint16
	// Closed gets one value, when the tunnel has ended.
	Closed <-chan error
}

// Forward opens a tunnel as kubectl port-forward does, from a free port. It lasts until ctx ends or the pod goes.
func (c *Client) Forward(ctx context.Context, pod Ref, to string) (Tunnel, error) {
	dialer, err := c.podDialer(pod)
	if err != nil {
		return Tunnel{}, err
	}
	ready, closed := make(chan struct{}), make(chan error, 1)
	from, mapping := []string{"127.0.0.1"}, []string{"0:" + to}
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, from, mapping, ready, io.Discard,
		io.Discard)
	if err != nil {
		return Tunnel{}, err
	}
	go func() { closed <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-closed:
		return Tunnel{}, cmp.Or(err, errors.New("it was closed at once"))
	case <-time.After(requestTimeout):
		return Tunnel{}, &UnreachableError{c.Server(), deadlineError(requestTimeout)}
	case <-ctx.Done():
		return Tunnel{}, context.Cause(ctx)
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return Tunnel{}, err
	}
	return Tunnel{ports[0].Local, closed}, nil
}

// podDialer tries WebSockets first, which pass through more proxies than SPDY.
func (c *Client) podDialer(pod Ref) (httpstream.Dialer, error) {
	config, err := c.connection.config.load()
	if err != nil {
		return nil, err
	}
	target := c.connection.server.JoinPath(pod.url(), "portforward")
	transport, upgrader, errSPDY := spdy.RoundTripperFor(config)
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err = cmp.Or(errSPDY, err); err != nil {
		return nil, err
	}
	return portforward.NewFallbackDialerForStreaming(websocket, spdy.NewDialerForStreaming(upgrader,
		&http.Client{Transport: transport}, http.MethodPost, target), func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}
