package toolkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

// Clusters are those that one controller's objects are using. A T is what it keeps for one API server with one credential.
type Clusters[T any] struct {
	// Home has weir's own credential.
	Home *T
	// Moved, if it is set before they are used, is told of a Secret whose kubeconfig now leads elsewhere. It must not block.
	Moved    func(secret object.ID)
	env      *Env
	settings Settings
	connect  func(*kube.Client) *T

	mu sync.Mutex
	// remote has each by the digest of its kubeconfig, for as long as anything refers to it.
	remote map[string]remoteCluster[T]
	places map[kubeconfigName]located
}

type remoteCluster[T any] struct {
	server    string
	connected weak.Pointer[T]
}

// NewClusters returns the clusters of a controller with those settings. Connect makes the T of each.
func NewClusters[T any](env *Env, settings Settings, connect func(*kube.Client) *T) *Clusters[T] {
	return &Clusters[T]{
		Home: connect(env.Client), env: env, settings: settings, connect: connect,
		remote: map[string]remoteCluster[T]{}, places: map[kubeconfigName]located{},
	}
}

// Of gives the cluster that an object names, or with a nil ref, weir's own. It sends no request to that cluster.
func (c *Clusters[T]) Of(ctx context.Context, from *Head, ref *meta.KubeConfigReference) (*T, error) {
	name, remote := nameOf(from, ref)
	switch {
	case ref == nil:
		return c.Home, nil
	case !remote:
		return nil, Unsupported("spec.kubeConfig.configMapRef; give a kubeconfig in spec.kubeConfig.secretRef")
	}
	found, server, err := c.ofSecret(ctx, from, ref.SecretRef)
	c.notePlace(name, server, err)
	if err != nil {
		return nil, fmt.Errorf("spec.kubeConfig: %w", err)
	}
	return found, nil
}

func (c *Clusters[T]) ofSecret(ctx context.Context, from *Head, ref *meta.SecretKeyReference) (_ *T, server string, _ error) {
	data, err := c.env.References.Secret(ctx, from, ref.Name)
	if err != nil {
		return nil, "", err
	}
	keys := []string{"value", "value.yaml"}
	if ref.Key != "" {
		keys = []string{ref.Key}
	}
	i := slices.IndexFunc(keys, func(key string) bool { return len(data[key]) > 0 })
	if i < 0 {
		return nil, "", fmt.Errorf("the Secret %s has no key %s", ref.Name, strings.Join(keys, " or "))
	}

	digest := object.Digest(data[keys[i]])
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.remote[digest].connected.Value(); known != nil {
		return known, c.remote[digest].server, nil
	}
	config, err := readKubeconfig(data[keys[i]], c.settings)
	if err != nil {
		return nil, "", fmt.Errorf("%s of the Secret %s %w", keys[i], ref.Name, err)
	}
	client, err := kube.Connect(kube.Config{Given: config, UserAgent: c.userAgent()})
	if err != nil {
		return nil, "", err
	}
	client.Restrict(c.fenceOf(client.Server()))
	maps.DeleteFunc(c.remote, func(_ string, old remoteCluster[T]) bool { return old.connected.Value() == nil })
	connected := c.connect(client)
	c.remote[digest] = remoteCluster[T]{client.Server(), weak.Make(connected)}
	return connected, client.Server(), nil
}

// userAgent tells a cluster's audit log which replica has made a request.
func (c *Clusters[T]) userAgent() string {
	if c.env.Replicas == nil {
		return c.env.UserAgent
	}
	return c.env.UserAgent + " " + c.env.Replicas.Identity()
}

// fenceOf lets a write go to a server only while this replica has its own Lease, and holds that cluster.
func (c *Clusters[T]) fenceOf(server string) func() error {
	return func() error {
		home := c.env.Client
		switch err := home.CheckFence(); {
		case err != nil || c.env.Replicas == nil:
			return err
		case server == home.Server() && !c.env.Follows():
			return nil
		}
		return c.env.Replicas.CheckFence(server)
	}
}

// readKubeconfig keeps the current context, and refuses one that could use anything on weir's machine. A file could be
// weir's own token, which would then be sent to any server. Its error goes after the kubeconfig's name.
func readKubeconfig(data []byte, settings Settings) (*clientcmdapi.Config, error) {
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

// AccountOf gives the account that an object names, or else the default. It has no name if there is neither.
func (s Settings) AccountOf(from *Head, named string) object.ID {
	name := cmp.Or(named, s.DefaultServiceAccount)
	if name == "" {
		return object.ID{}
	}
	return object.ID{GroupKind: object.ServiceAccount, Namespace: from.Namespace, Name: name}
}

// NeedsAccount refuses an object that has none, and is not lent weir's rights.
func (s Settings) NeedsAccount(from *Head) *Failure {
	return Fail(AccessDeniedReason, errors.New(
		"give it an account with spec.serviceAccountName. With none it would use weir's own identity, "+
			s.NotLent(from.Namespace)))
}

// HasGone reports whether an account surely does not exist. The server does not ask that it exist, so requests as it
// might work all the same.
func HasGone(ctx context.Context, client *kube.Client, account object.ID) bool {
	if account.Name == "" {
		return false
	}
	if !kube.IsSegment(account.Name) {
		return true
	}
	_, err := client.Get(ctx, kube.ServiceAccounts.At(account.Namespace, account.Name))
	return apierrors.IsNotFound(err)
}

// KubectlManagers are the field managers that Flux takes for people.
func KubectlManagers() kube.ManualManagers {
	return slices.DeleteFunc(slices.Clone(kube.DefaultManualManagers), func(manager string) bool {
		return !strings.HasPrefix(manager, "kubectl")
	})
}
