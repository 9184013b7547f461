package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// loginTimeout leaves a person the time to answer a browser or a second factor.
const loginTimeout = 5 * time.Minute

// credentials reads the kubeconfig and its token again when the server stops accepting them.
type credentials struct {
	config Config
	host   string

	mu      sync.Mutex
	current http.RoundTripper
	// plugin runs the kubeconfig's exec plugin unless its token is still valid, and sends nothing.
	// It is nil if there is no plugin. client-go shares the token between it and current.
	plugin   http.RoundTripper
	reloaded time.Time
	// anonymous reaches the same server with no credential.
	anonymous func() (http.RoundTripper, error)
}

// use takes up a configuration. The caller holds mu, or has not shared the credentials yet.
func (c *credentials) use(config *rest.Config) error {
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	var plugin http.RoundTripper
	if config.ExecProvider != nil {
		plugin, err = rest.HTTPWrappersForConfig(config, sendNothing{})
		if err != nil {
			return err
		}
	}
	c.current, c.plugin = transport, plugin
	return nil
}

func (c *credentials) RoundTrip(request *http.Request) (*http.Response, error) {
	c.mu.Lock()
	transport := c.current
	c.mu.Unlock()
	response, err := transport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		c.reload()
	}
	return response, err
}

func (c *credentials) reload() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.reloaded) < time.Second {
		return
	}
	c.reloaded = time.Now()
	// The user may have switched context since, and another cluster's token must not be sent here.
	if config, err := c.config.load(); err == nil && config.Host == c.host {
		_ = c.use(config) // the old credentials stay, and so does the server's refusal
	}
}

// logIn waits for the exec plugin, if one has to run. It comes before a request's deadline
// starts, since the plugin may wait for a person.
func (c *credentials) logIn(ctx context.Context) error {
	c.mu.Lock()
	plugin := c.plugin
	c.mu.Unlock()
	if plugin == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, loginTimeout,
		fmt.Errorf("the credential plugin did not finish in %s", loginTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { // client-go runs the plugin with no context
		_, err := plugin.RoundTrip(request) //nolint:bodyclose // Nothing is sent, so there is no body.
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type sendNothing struct{}

func (sendNothing) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}
