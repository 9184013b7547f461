package sdk

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// getter implements action.RESTClientGetter.
type getter struct{ config *rest.Config }

func (g getter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g getter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	server, err := discovery.NewDiscoveryClientForConfig(g.config)
	return memory.NewMemCacheClient(server), err
}

func (g getter) ToRESTMapper() (meta.RESTMapper, error) {
	server, err := g.ToDiscoveryClient()
	return restmapper.NewDeferredDiscoveryRESTMapper(server), err
}

// boundTransport ends each request with a context, and lets no write out to a cluster that is read-only.
type boundTransport struct {
	ctx      context.Context
	readOnly bool
	next     http.RoundTripper
}

func (f boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := context.Cause(f.ctx); err != nil {
		return nil, err
	}
	if request.Method != http.MethodGet && f.readOnly {
		return nil, errors.New("nothing may be written in a dry run")
	}
	ctx, cancel := context.WithCancel(request.Context()) // The request's timeout ends it.
	stop := context.AfterFunc(f.ctx, cancel)
	context.AfterFunc(ctx, func() { stop() })
	return f.next.RoundTrip(request.WithContext(ctx))
}
