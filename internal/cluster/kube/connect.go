// Package kube holds all talk with the API server: kinds, reads and writes,
// watches, health and the Lease. No request in it is without a deadline.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubeconfigs that kubectl accepts
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// Config selects a cluster as kubectl does.
type Config struct {
	Kubeconfig, Context string
	UserAgent           string
	// Given, if set, is used in place of any file.
	Given *clientcmdapi.Config
}

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

func (c Config) loader() clientcmd.ClientConfig {
	if c.Given != nil {
		return clientcmd.NewNonInteractiveClientConfig(*c.Given, c.Context, &clientcmd.ConfigOverrides{}, nil)
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: c.Context})
}

// Namespace is the context's, else "default". It needs no cluster, and is never the pod's.
func (c Config) Namespace() string {
	raw, err := c.loader().RawConfig()
	context := raw.Contexts[cmp.Or(c.Context, raw.CurrentContext)]
	if err == nil && context != nil && context.Namespace != "" {
		return context.Namespace
	}
	return "default"
}

// Contexts names the kubeconfig's contexts.
func (c Config) Contexts() []string {
	raw, _ := c.loader().RawConfig() // One that cannot be read has none.
	return slices.Sorted(maps.Keys(raw.Contexts))
}

// At gives the configuration with a context for a server: the chosen one if that is for the server, or else the first
// that is. It reports false if there is none.
func (c Config) At(server string) (Config, bool) {
	raw, _ := c.loader().RawConfig() // One that cannot be read has no contexts.
	names := append([]string{cmp.Or(c.Context, raw.CurrentContext)}, c.Contexts()...)
	for _, name := range names {
		context := raw.Contexts[name]
		if context == nil || raw.Clusters[context.Cluster] == nil {
			continue
		}
		if strings.TrimSuffix(raw.Clusters[context.Cluster].Server, "/") == strings.TrimSuffix(server, "/") {
			c.Context = name
			return c, true
		}
	}
	return c, false
}

func (c Config) load() (*rest.Config, error) {
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	config.UserAgent = c.UserAgent
	config.DisableCompression = true // it costs the server more time than it saves
	return config, nil
}

// Client talks to one API server as one identity. It sets no rate limit of its own, and obeys the server's.
type Client struct {
	connection *connection
	http       *http.Client
	self       account
	// impersonated is set by As.
	impersonated object.ID
}

// connection is what all identities on one cluster and credential share.
type connection struct {
	// own is the client of the credential's own identity. It makes the requests whose answers are shared.
	own           *Client
	config        Config
	server        *url.URL
	homeNamespace string
	fence         *fence
	stateSlots    pace.TimedSlots
	objectSlots   pace.TimedSlots
	credentials   credentials
	kinds         kinds
	classes       storageClasses
}

// Connect makes a client. It sends no request.
func Connect(c Config) (*Client, error) {
	config, err := c.load()
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's server is not a URL: %w", err)
	}
	shared := &connection{
		config:        c,
		server:        server,
		credentials:   credentials{config: c, host: config.Host},
		homeNamespace: c.Namespace(),
		stateSlots:    pace.NewTimedSlots(MaxStateRequests, slotTime),
		objectSlots:   pace.NewTimedSlots(MaxObjectRequests, slotTime),
	}
	if err := shared.credentials.use(config); err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig's credentials: %w", err)
	}
	shared.credentials.anonymous = sync.OnceValues(func() (http.RoundTripper, error) {
		return rest.TransportFor(rest.AnonymousClientConfig(config))
	})
	shared.fence = &fence{next: denialMasker{&shared.credentials}}
	shared.own = &Client{connection: shared, http: &http.Client{Transport: shared.fence}}
	if filepath.Dir(config.BearerTokenFile) == serviceAccountDir {
		if namespace, err := os.ReadFile(serviceAccountDir + "/namespace"); err == nil {
			shared.homeNamespace = strings.TrimSpace(string(namespace))
		}
	}
	return shared.own, nil
}

// HomeNamespace is the pod's own, else the context's.
func (c *Client) HomeNamespace() string { return c.connection.homeNamespace }

// Server is the API server's address.
func (c *Client) Server() string { return c.connection.server.Redacted() }

// RESTConfig is for libraries that make their own requests. They share the client's connections, credentials and fence.
func (c *Client) RESTConfig() *rest.Config {
	return &rest.Config{
		Host:           c.connection.server.String(),
		Transport:      c.http.Transport,
		UserAgent:      c.connection.config.UserAgent,
		QPS:            -1,
		Timeout:        requestTimeout,
		WarningHandler: rest.NoWarnings{},
	}
}
