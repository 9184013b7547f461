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

// Forward opens a tunnel as kubectl port-forward does, and gives the free port on loopback that leads into it.
// It lasts until ctx ends or the pod goes.
func (c *Client) Forward(ctx context.Context, pod Ref, to string) (uint16, error) {
	dialer, err := c.podDialer(pod)
	if err != nil {
		return 0, err
	}
	ready, closed := make(chan struct{}), make(chan error, 1)
	from, mapping := []string{"127.0.0.1"}, []string{"0:" + to}
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, from, mapping, ready, io.Discard,
		io.Discard)
	if err != nil {
		return 0, err
	}
	go func() { closed <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-closed:
		return 0, cmp.Or(err, errors.New("it was closed at once"))
	case <-time.After(requestTimeout):
		return 0, &UnreachableError{c.Server(), deadlineError(requestTimeout)}
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return 0, err
	}
	return ports[0].Local, nil
}

// podDialer tries WebSockets first, which pass through more proxies than SPDY.
func (c *Client) podDialer(pod Ref) (httpstream.Dialer, error) {
	config, err := c.connection.config.load()
	if err != nil {
		return nil, err
	}
	target := c.connection.server.JoinPath(pod.url(), "portforward")
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return nil, err
	}
	fallback := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	shouldFallBack := func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) }
	return portforward.NewFallbackDialerForStreaming(websocket, fallback, shouldFallBack), nil
}
