package fluxv2

import (
	"context"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// newEnv has the settings that Flux's own flags add.
func (config Config) newEnv(ctx context.Context, preview bool) (*toolkit.Env, error) {
	settings, err := config.WithFlux(ctx, config.Client)
	if err != nil {
		return nil, err
	}
	if !preview {
		// Only the flux command needs the labels, so weir goes on without them.
		if err := labelDefinitions(ctx, config.Client); err != nil {
			config.Log.Warn("flux check will not find the CRDs", "error", err.Error())
		}
	}
	env := &toolkit.Env{
		Settings: settings, Client: config.Client, References: toolkit.NewReferences(config.Client),
		Events: toolkit.NewRecorder(config.Client, settings.PostsTo(), config.Log), Log: config.Log,
		CacheDir: config.CacheDir, UserAgent: config.UserAgent, Preview: preview,
	}
	return env, env.FindResources(ctx)
}

// followFlags calls changed when a commit gives one of Flux's controllers a flag that weir does not yet obey.
func followFlags(ctx context.Context, env *toolkit.Env, changed func()) {
	query := kube.Query{Resource: toolkit.Deployments, Namespace: env.Namespace}
	kube.NewCache(env.Client, query, func(live *kube.Live) bool {
		next, err := env.WithDeployment(live)
		if err != nil || !next.Equal(env.Settings) {
			changed()
		}
		return true
	}, func(object.ID) {}).Run(ctx)
}
