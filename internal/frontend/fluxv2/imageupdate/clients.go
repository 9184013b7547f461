package imageupdate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// clients keeps a registry client for each namespace and way of connecting. The ImageRepositories that share one share
// its connections, its rate limits and its backoff, which no other namespace can then use up. The zero value is ready.
type clients struct {
	mu  sync.Mutex
	all map[string]*sharedClient
}

type sharedClient struct {
	*registry.Client
	used time.Time
}

func (c *clients) get(key string, config registry.Config) *registry.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all == nil {
		c.all = map[string]*sharedClient{}
	}
	// These only list tags and digests, so they have nothing on disk to close.
	maps.DeleteFunc(c.all, func(_ string, old *sharedClient) bool { return time.Since(old.used) > time.Hour })
	if c.all[key] == nil {
		c.all[key] = &sharedClient{Client: registry.New(config)}
	}
	c.all[key].used = time.Now()
	return c.all[key].Client
}

// timeouts gives the limit on one request, and that on all of a scan. Flux's default for both is the interval, with which
// a registry that hangs could go unreported for hours.
func timeouts(spec reflectorv1.ImageRepositorySpec) (request, whole time.Duration) {
	if spec.Timeout == nil {
		return time.Minute, max(spec.Interval.Duration, 2*time.Minute)
	}
	given := max(spec.Timeout.Duration, time.Second)
	return given, given
}

// withRegistry logs in as an ImageRepository says, for some requests. It reads the Secrets each time, so they can rotate.
func (i *Images) withRegistry(
	ctx context.Context, r *repository, work func(context.Context, *registry.Client, registry.Keyring) error,
) error {
	_, timeout := timeouts(r.Spec)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s (spec.timeout)", timeout))
	defer cancel()
	keys, errKeys := i.keyring(ctx, r)
	client, errClient := i.client(ctx, r)
	if err := cmp.Or(errKeys, errClient); err != nil {
		return toolkit.Fail(reflectorv1.AuthenticationFailedReason, err)
	}
	return work(ctx, client, keys)
}

func (i *Images) keyring(ctx context.Context, r *repository) (keys registry.Keyring, err error) {
	repo, err := name.NewRepository(r.Spec.Image)
	if err != nil {
		return keys, err
	}
	login, err := i.sources.RegistryLogin(ctx, accessOf(r), repo)
	keys.AddLogin("its login", repo.RegistryStr(), login)
	return keys, err
}

func (i *Images) client(ctx context.Context, r *repository) (*registry.Client, error) {
	const requestsPerSecond = 50
	transport, err := i.sources.Transport(ctx, accessOf(r))
	if err != nil {
		return nil, err
	}
	timeout, _ := timeouts(r.Spec)
	key := fmt.Appendln(nil, r.Namespace, r.Spec.Insecure, timeout)
	for _, secret := range []*meta.LocalObjectReference{r.Spec.CertSecretRef, r.Spec.ProxySecretRef} {
		var data map[string][]byte
		if secret != nil {
			data, err = i.env.References.Secret(ctx, &r.Head, secret.Name)
		}
		if err != nil {
			return nil, err
		}
		key = fmt.Appendln(key, data)
	}
	return i.clients.get(object.Digest(key), registry.Config{
		AllowHTTP: r.Spec.Insecure, TLS: transport.TLSClientConfig, Proxy: transport.Proxy, NoCloud: true,
		RPS: requestsPerSecond, Timeout: timeout, TimeoutName: "spec.timeout", UserAgent: i.env.UserAgent,
	}), nil
}
