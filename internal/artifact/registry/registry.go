// Package registry asks image registries for their tags, and when each image was built.
// Each host has its own rate limit and backoff, so none can hold another up.
package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

// Config says which registries may be asked, and how.
type Config struct {
	// Disabled keeps every registry from being asked.
	Disabled bool
	// Include and Exclude are globs over whole names. Exclude wins.
	Include, Exclude []string
	// UseLabels are globs for the images that are dated by a label.
	UseLabels []string
	// Refuses, if set, says why a host must never be asked, or returns "".
	Refuses func(host string) string
	// Observe, if set, is told of each request.
	Observe func(path string, took time.Duration, ok bool)
	// Insecure hosts may use plain HTTP, or a certificate that cannot be verified.
	Insecure []string
	// AllowHTTP lets every host use plain HTTP, and still has certificates verified.
	AllowHTTP bool
	// TLS and Proxy, if set, take the place of the system's.
	TLS   *tls.Config
	Proxy func(*http.Request) (*url.URL, error)
	// NoCloud keeps the process's cloud identity from being tried.
	NoCloud bool
	// RPS is the requests a second that each host gets, and Timeout the limit on one.
	RPS     float64
	Timeout time.Duration
	// TimeoutName says where Timeout is set, if that is not --registry-timeout.
	TimeoutName string
	// DockerConfig is a file of credentials, read each time that they are needed.
	DockerConfig string
	// CacheDir is empty for a temporary one.
	CacheDir  string
	UserAgent string

	// dial lets a test stand in for a cloud.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// CheckGlobs returns an error if a glob has a tag or a digest, since it could match no image.
func (c Config) CheckGlobs() error {
	check := func(flag string, patterns []string) error {
		if slices.ContainsFunc(patterns, versionInGlob.MatchString) {
			return errors.New(flag +
				" has a glob with a tag or a digest, which matches nothing; give the name alone, such as docker.io/library/nginx")
		}
		return nil
	}
	return errors.Join(check("--registry-include-image", c.Include), check("--registry-exclude-image", c.Exclude),
		check("--registry-use-labels", c.UseLabels))
}

// versionInGlob finds a tag or a digest. A name has a colon only in its host: before a port, or in an IPv6 address.
var versionInGlob = regexp.MustCompile(`@|/.*:|:\d*([^*/\]\d][^\]]*)?$`)

// Client is safe for concurrent use.
type Client struct {
	config                      Config
	include, exclude, useLabels globs
	cache                       *cache

	mu       sync.Mutex
	hosts    map[string]*host
	sessions map[string]*session
}

// New returns a client, which touches neither the disk nor the network until it is used.
func New(config Config) *Client {
	return &Client{
		config: config, include: newGlobs(config.Include), exclude: newGlobs(config.Exclude),
		useLabels: newGlobs(config.UseLabels),
		cache:     newCache(config.CacheDir), hosts: map[string]*host{}, sessions: map[string]*session{},
	}
}

// Close removes a temporary cache.
func (c *Client) Close() { c.cache.close() }

type globs []*regexp.Regexp

func newGlobs(patterns []string) (compiled globs) {
	for _, pattern := range patterns {
		if rest, onHub := strings.CutPrefix(pattern, "docker.io/"); onHub {
			pattern = name.DefaultRegistry + "/" + rest
		}
		compiled = append(compiled, image.Glob(pattern))
	}
	return compiled
}

func (g globs) match(ref image.Ref) bool {
	return slices.ContainsFunc(g, func(glob *regexp.Regexp) bool { return glob.MatchString(ref.Repository()) })
}

// Off gives the reason that no registry is asked, if there is one.
func (c *Client) Off() string {
	if c.config.Disabled {
		return "weir runs with --registry-disable-scanning"
	}
	return ""
}

// Excludes gives the reason that an image's registry is never asked about it, if there is one.
func (c *Client) Excludes(ref image.Ref) string {
	switch {
	case c.config.Disabled:
		return c.Off()
	case c.exclude.match(ref):
		return ref.Repository() + " matches --registry-exclude-image"
	case len(c.include) > 0 && !c.include.match(ref):
		return ref.Repository() + " matches no --registry-include-image"
	case c.config.Refuses != nil:
		return c.config.Refuses(ref.Host())
	}
	return ""
}

// Scan lists the tags of an image's repository, and calls use with a catalog that is valid only during the call.
func (c *Client) Scan(ctx context.Context, ref image.Ref, keys Keyring, use func(image.Catalog)) error {
	s, tags, err := c.tags(ctx, ref, keys)
	if err != nil {
		return err
	}
	catalog := &catalog{session: s, tags: tags, cache: c.cache, useLabels: c.useLabels.match(ref), now: time.Now()}
	defer catalog.close()
	use(catalog)
	return nil
}

func (c *Client) tags(ctx context.Context, ref image.Ref, keys Keyring) (s *session, tags []string, err error) {
	s, err = c.authorised(ctx, ref, keys, func(s *session) (err error) {
		tags, err = s.tags(ctx)
		return err
	})
	return s, tags, err
}

// ErrNoSuchImage means that a registry is known to lack a tag or a digest.
var ErrNoSuchImage = errors.New("the registry has no such image")

// Digest asks what a reference points to now.
func (c *Client) Digest(ctx context.Context, ref image.Ref, keys Keyring) (digest string, err error) {
	_, err = c.authorised(ctx, ref, keys, func(s *session) (err error) {
		digest, err = s.digest(ctx, ref.Identifier())
		return err
	})
	if failure, ok := errors.AsType[*Error](err); ok && failure.status == http.StatusNotFound {
		// Some registries answer 404 to every request that they deny, so it counts only if the tags can be read.
		_, err = c.Tags(ctx, ref, keys)
		if err == nil {
			err = fmt.Errorf("%s: %w", ref, ErrNoSuchImage)
		}
	}
	return digest, err
}

// CacheFault is why the cache could not last be written, or nil.
func (c *Client) CacheFault() error { return c.cache.lastFault() }

// Requests returns how many requests have been sent to each host.
func (c *Client) Requests() map[string]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := map[string]uint64{}
	for address, h := range c.hosts {
		counts[address] = h.requests.Load()
	}
	return counts
}

func (c *Client) host(address string) *host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts[address] == nil {
		insecure := slices.ContainsFunc(c.config.Insecure, func(listed string) bool {
			return strings.EqualFold(listed, address)
		})
		c.hosts[address] = newHost(address, insecure, c.transport(insecure), c.config)
	}
	return c.hosts[address]
}

func (c *Client) transport(insecure bool) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 2 * describers
	// Without these, requests would go on being sent down a connection that has gone silent.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: c.config.Timeout / 2, PingTimeout: c.config.Timeout / 2}
	transport.TLSClientConfig = cmp.Or(c.config.TLS, &tls.Config{}).Clone()
	transport.TLSClientConfig.InsecureSkipVerify = insecure
	if c.config.Proxy != nil {
		transport.Proxy = c.config.Proxy
	}
	if c.config.dial != nil {
		transport.DialContext, transport.Proxy = c.config.dial, nil
	}
	return transport
}
