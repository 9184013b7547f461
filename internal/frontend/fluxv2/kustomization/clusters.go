package kustomization

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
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
	*toolkit.Clusters[cluster]
	manualManagers kube.ManualManagers
}

func newClusters(env *toolkit.Env, policy Policy) *clusters {
	c := &clusters{manualManagers: slices.Concat(toolkit.KubectlManagers(), env.OverrideManagers, policy.ManualManagers)}
	c.Clusters = toolkit.NewClusters(env, env.Settings, c.newCluster)
	c.Home.isHome = true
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

// of gives the cluster that a Kustomization is applied to.
func (c *clusters) of(ctx context.Context, o *kustomization) (*cluster, error) {
	return c.Of(ctx, &o.Head, o.Spec.KubeConfig)
}
