package kustomization

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// cluster is one API server with one credential. Its apps share the connection and the watches.
type cluster struct {
	client *kube.Client
	live   *kube.LiveCache
	// isHome is set if the credential is weir's own.
	isHome bool
}

// clusters are those that apps are using.
type clusters struct {
	env            *toolkit.Env
	manualManagers kube.ManualManagers
	home           *cluster

	mu sync.Mutex
	// remote has each by the digest of its kubeconfig, for as long as an app keeps it.
	remote map[string]weak.Pointer[cluster]
}

func newClusters(env *toolkit.Env, policy Policy) *clusters {
	// Flux undoes the additions of kubectl alone.
	kubectl := slices.DeleteFunc(slices.Clone(kube.DefaultManualManagers), func(manager string) bool {
		return !strings.HasPrefix(manager, "kubectl")
	})
	c := &clusters{
		env: env, manualManagers: slices.Concat(kubectl, env.OverrideManagers, policy.ManualManagers),
		remote: map[string]weak.Pointer[cluster]{},
	}
	c.home = c.newCluster(env.Client)
	c.home.isHome = true
	return c
}

func (c *clusters) newCluster(client *kube.Client) *cluster {
	return &cluster{client: client, live: kube.NewLiveCache(client, kube.Selection{
		Label:       nameLabel,
		Route:       func(live *kube.Live) string { return nameOf(parentOf(live.Labels)) },
		Manager:     func(string) string { return toolkit.KustomizeController },
		Fingerprint: (*kube.Live).Fingerprint,
		KStatus:     true, ManualManagers: c.manualManagers,
	})}
}

// of gives the cluster that a Kustomization is applied to. It sends no request to that.
func (c *clusters) of(ctx context.Context, o *kustomization) (*cluster, error) {
	switch ref := o.Spec.KubeConfig; {
	case ref == nil:
		return c.home, nil
	case ref.SecretRef == nil || ref.ConfigMapRef != nil:
		return nil, toolkit.Unsupported("spec.kubeConfig.configMapRef; give a kubeconfig in spec.kubeConfig.secretRef")
	}
	found, err := c.ofSecret(ctx, o, o.Spec.KubeConfig.SecretRef)
	if err != nil {
		return nil, fmt.Errorf("spec.kubeConfig: %w", err)
	}
	return found, nil
}

func (c *clusters) ofSecret(ctx context.Context, o *kustomization, ref *meta.SecretKeyReference) (*cluster, error) {
	data, err := c.env.References.Secret(ctx, &o.Head, ref.Name)
	if err != nil {
		return nil, err
	}
	keys := []string{"value", "value.yaml"}
	if ref.Key != "" {
		keys = []string{ref.Key}
	}
	i := slices.IndexFunc(keys, func(key string) bool { return len(data[key]) > 0 })
	if i < 0 {
		return nil, fmt.Errorf("the Secret %s has no key %s", ref.Name, strings.Join(keys, " or "))
	}

	digest := object.Digest(data[keys[i]])
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.remote[digest].Value(); known != nil {
		return known, nil
	}
	config, err := readKubeconfig(data[keys[i]], c.env.Settings)
	if err != nil {
		return nil, fmt.Errorf("%s of the Secret %s %w", keys[i], ref.Name, err)
	}
	client, err := kube.Connect(kube.Config{Given: config, UserAgent: c.env.UserAgent})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(c.remote, func(_ string, old weak.Pointer[cluster]) bool { return old.Value() == nil })
	connected := c.newCluster(client)
	c.remote[digest] = weak.Make(connected)
	return connected, nil
}

// readKubeconfig keeps the current context, and refuses one that could use anything on weir's machine. A file could be
// weir's own token, which would then be sent to any server. Its error goes after the kubeconfig's name.
func readKubeconfig(data []byte, settings toolkit.Settings) (*clientcmdapi.Config, error) {
	text, fault := document.Decode(data)
	config, err := clientcmd.Load(text)
	if fault != nil || err != nil {
		return nil, errors.New("is not a kubeconfig") // The cause may quote it.
	}
	if clientcmdapi.MinifyConfig(config) != nil || len(config.Clusters) == 0 {
		return nil, errors.New("has no current context with a cluster and a user")
	}

	for _, server := range config.Clusters {
		switch {
		case server.CertificateAuthority != "":
			return nil, errors.New("names a file: give certificate-authority-data instead")
		case server.InsecureSkipTLSVerify && !settings.InsecureKubeconfigTLS:
			return nil, errors.New("has insecure-skip-tls-verify, which needs --insecure-kubeconfig-tls")
		}
	}
	for _, user := range config.AuthInfos {
		switch {
		case user.TokenFile+user.ClientCertificate+user.ClientKey != "":
			return nil, errors.New("names a file: give token, or client-certificate-data and client-key-data, instead")
		case user.AuthProvider != nil:
			return nil, errors.New("has an auth-provider, which weir does not run")
		case user.Exec != nil && !settings.InsecureKubeconfigExec:
			return nil, errors.New("would run a program, which needs --insecure-kubeconfig-exec")
		}
	}
	return config, nil
}
