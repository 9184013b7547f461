// Package sdk runs Helm's own actions on one release, over weir's connection to the cluster.
//
// Helm makes the writes and keeps the records. weir finds the kinds and does the waiting, since Helm would
// download every API group's schema, and list all that a namespace holds of each kind.
package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
)

// Manager is the field manager of all releases, since Helm has one for a whole process. Unless WriteAs is called it is the
// helm program's, so that either can go on from the other's writes.
var Manager = "helm"

// WriteAs sets Manager. It must come before any release is opened.
func WriteAs(manager string) { Manager, helmkube.ManagedFieldsManager = manager, manager }

var setUp = sync.OnceFunc(func() {
	helmkube.ManagedFieldsManager = Manager
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Helm's warnings quote values
})

// Cluster is what all releases share.
type Cluster struct {
	Client *kube.Client
	// Allows reports whether an object is within bounds.
	Allows func(object.ID) bool
	// ManualManagers are the field managers that stand for people.
	ManualManagers kube.ManualManagers
	// Shares has a release keep an object that another tool marks too, as Flux v2 does.
	Shares   bool
	readOnly bool

	// parent, if it is set, has the capabilities.
	parent       *Cluster
	mu           sync.Mutex
	capabilities *common.Capabilities
	discovered   time.Time
}

// As is the same cluster through another client.
func (c *Cluster) As(client *kube.Client) *Cluster {
	return &Cluster{
		Client: client, Allows: c.Allows, ManualManagers: c.ManualManagers, Shares: c.Shares, readOnly: c.readOnly, parent: c,
	}
}

// ReadOnly is a cluster to which Helm writes nothing.
func ReadOnly(client *kube.Client, allows func(object.ID) bool) *Cluster {
	return &Cluster{Client: client, Allows: allows, readOnly: true}
}

// Name is a release's identity.
type Name struct{ Namespace, Name string }

func (n Name) String() string { return n.Namespace + "/" + n.Name }

// Release is the work of one goroutine on one release.
type Release struct {
	Name
	// Storage is the namespace of its records.
	Storage string
	cluster *Cluster
	// Labels and Annotations go on each object of the release that is no hook. They are not part of its stored manifest.
	Labels, Annotations map[string]string
	// Wanted reports whether an object has a next owner, and so must not be deleted when it leaves the release.
	Wanted func(object.ID) bool
	// Awaited reports whether an object may yet find a next owner, or a finalizer may need it, so that its deletion is
	// put off.
	Awaited func(object.ID, *kube.Live) bool
	// Going reports whether an object belongs to a release that is being uninstalled too.
	Going func(*kube.Live) bool
	// WithoutSlot runs a wait, during which other releases may be reconciled.
	WithoutSlot func(wait func())
	// Superseded reports whether a wait should end, since a newer change has made it pointless. Harmless is false while
	// a hook may be running.
	Superseded func(harmless bool) bool
	// Waiting is told what a long wait is for.
	Waiting func(what string)
	// Meanwhile is called every second while templates are rendered, when nothing of the new revision is written yet.
	Meanwhile func()
	// Readiness, if it is set, has every object waited for, and judges each. The live object is nil if there is none.
	Readiness func(m Member, live *kube.Live) object.Health
	// Since is how recent the list of the server's kinds must be.
	Since time.Time

	// Secrets are the values of the Secrets that have been rendered.
	Secrets redact.Secrets
	// Kept are the objects that left the chart and are not deleted yet.
	Kept []object.ID
	// Taken are the objects that the last install or upgrade took over.
	Taken []object.ID
	// Previewed are the objects of the last dry run.
	Previewed []Member

	// crds are the objects of the chart's crds directories, which are never deleted.
	crds []object.ID
}

// Release returns a release with callbacks that do nothing. It makes no request.
func (c *Cluster) Release(name Name) *Release {
	setUp()
	return &Release{
		Name: name, Storage: name.Namespace, cluster: c, Wanted: func(object.ID) bool { return false },
		Awaited: func(object.ID, *kube.Live) bool { return false }, Going: func(*kube.Live) bool { return false },
		WithoutSlot: func(wait func()) { wait() }, Superseded: func(bool) bool { return false }, Waiting: func(string) {},
		Meanwhile: func() {},
	}
}

// configuration serves one action. Helm passes no context down, so each of its requests is bound to ctx here.
func (r *Release) configuration(ctx context.Context) (*action.Configuration, *client, error) {
	config := r.cluster.Client.RESTConfig()
	config.Transport = boundTransport{ctx, r.cluster.readOnly, config.Transport}
	secrets, err := core.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	writer := &client{Interface: &helmkube.Client{}, ctx: ctx, release: r, config: config}
	cfg := action.NewConfiguration()
	cfg.RESTClientGetter, cfg.KubeClient = getter{config}, writer
	cfg.Releases = storage.Init(driver.NewSecrets(secrets.Secrets(r.Storage)))
	cfg.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return cfg, writer, nil
}

// discover returns the server's version and kinds, read no earlier than since. Releases that were triggered together
// share one discovery.
func (c *Cluster) discover(from getter, since time.Time) (*common.Capabilities, error) {
	c = cmp.Or(c.parent, c)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.capabilities != nil && !c.discovered.Before(since) {
		return c.capabilities, nil
	}
	began := time.Now()
	server, err := from.ToDiscoveryClient()
	if err != nil {
		return nil, err
	}
	version, errVersion := server.ServerVersion()
	kinds, errKinds := action.GetVersionSet(server) // it leaves out a group that is down
	if err := errors.Join(errVersion, errKinds); err != nil {
		return nil, fmt.Errorf("cannot ask what the cluster serves: %w", err)
	}
	c.discovered, c.capabilities = began, &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		APIVersions: kinds, HelmVersion: common.DefaultCapabilities.HelmVersion,
	}
	return c.capabilities, nil
}
