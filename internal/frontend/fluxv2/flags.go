package fluxv2

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// newEnv returns what the controllers share. Its settings are weir's, with the flags of Flux's Deployments added.
func (config Config) newEnv(ctx context.Context, as mode) (*toolkit.Env, error) {
	settings, err := config.WithFlux(ctx, config.Client)
	if err != nil {
		return nil, err
	}
	env := &toolkit.Env{
		Settings: settings, Client: config.Client, References: toolkit.NewReferences(config.Client),
		Events: toolkit.NewRecorder(config.Client, settings.PostsTo(), config.Log), Log: config.Log,
		CacheDir: config.CacheDir, UserAgent: config.UserAgent, Preview: as == asPreview,
		Replicas: config.Replicas, Informers: &toolkit.Informers{},
	}
	if as == asFollower {
		env.Following = new(atomic.Bool)
		env.Following.Store(true)
	}
	return env, env.FindResources(ctx)
}

// deployments are Flux's as they were last seen, by name. What one has locked down stays so if it is then removed.
type deployments struct {
	mu   sync.Mutex
	last map[string]*kube.Live
}

// addTo adds the Deployments' flags to some settings. A flag that cannot be read is reported as the controllers start.
func (d *deployments) addTo(settings toolkit.Settings) toolkit.Settings {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, live := range d.last {
		settings, _ = settings.WithDeployment(live)
	}
	return settings
}

// note reports whether a Deployment has other flags than it had.
func (d *deployments) note(live *kube.Live) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(toolkit.Controllers(), live.Name) {
		return false
	}
	defaults := toolkit.Settings{WatchAllNamespaces: true}
	before, _ := defaults.WithDeployment(cmp.Or(d.last[live.Name], live))
	after, _ := defaults.WithDeployment(live)
	d.last[live.Name] = live
	return !after.Equal(before)
}

// awaitNewFlags returns once one of Flux's controllers has other flags than weir obeys, or ctx has ended. It lets the app that
// has changed them finish, since the same revision may give that app the account which it is about to need.
func (f *Frontend) awaitNewFlags(ctx context.Context, c *controllers) {
	const patience = time.Minute
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var by kustomization.Parent
	query := kube.Query{Resource: kube.Deployments, Namespace: c.env.Namespace}
	stopAtNewFlags := func(live *kube.Live) bool {
		next, err := c.env.WithDeployment(live)
		changed := f.deployments.note(live)
		if changed || err != nil || !next.Equal(c.env.Settings) {
			by = c.kustomizations.ParentOf(live.Labels)
			stop()
		}
		return true
	}
	kube.NewCache(c.env.Client, query, stopAtNewFlags, func(object.ID) {}).Run(watching)

	deadline := time.Now().Add(patience)
	for ctx.Err() == nil && by.Applying() && time.Now().Before(deadline) {
		pace.Sleep(ctx, 20*time.Millisecond)
	}
}
