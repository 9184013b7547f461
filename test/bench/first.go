package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

// firstSync times each contender on a cluster of its own, in turns.
func firstSync(ctx context.Context, o options) {
	var bare, ours, daemon, kubectl, again sample
	for round := range o.rounds {
		withRig(ctx, fleet{apps: o.apps}, func(r *rig) { bare = append(bare, timed(r.prepareBareClient())) })
		withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
			ours = append(ours, timed(func() { r.weirApply(r.Weir) }))
			r.checkApplied()
		})
		withRig(ctx, fleet{apps: o.apps}, func(r *rig) { daemon = append(daemon, timed(func() { r.start(r.Weir) })) })
		if round == 0 {
			withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
				kubectl, again = sample{timed(r.kubectlApply)}, sample{timed(r.kubectlApply)}
			})
		}
	}
	report("kubectl apply --server-side", "%s", kubectl)
	report("the same again, with no change", "%s", again)
	report("bare client, 32 applies in flight", "%s", bare)
	report("weir apply, with clone, render and ledger", "%s", ours)
	report("weir / bare client", "%.2f", ours.median().Seconds()/bare.median().Seconds())
	report("the daemon, from its start until all is watched", "%s", daemon)
	report("the daemon / bare client", "%.2f", daemon.median().Seconds()/bare.median().Seconds())
}

// bareAlone is for sizes at which the daemon's start stands in for weir apply, to save a run.
func bareAlone(ctx context.Context, o options) {
	withRig(ctx, fleet{apps: o.apps}, func(r *rig) {
		report("bare client, 32 applies in flight", "%.1f s", timed(r.prepareBareClient()).Seconds())
	})
}

// prepareBareClient does all but the requests, which are what it returns.
func (r *rig) prepareBareClient() func() {
	client := must(kubernetes.NewForConfig(r.Weir.Config())).RESTClient()
	type request struct {
		path string
		body []byte
	}
	var first, rest []request
	for i := range namespaces {
		first = append(first, request{
			"/api/v1/namespaces/" + namespaceOf(i), must(yaml.YAMLToJSON([]byte(namespaceManifest(i)))),
		})
	}
	for app := range r.fleet.apps {
		for i, text := range strings.Split(r.fleet.manifests(app, 0), "---\n") {
			rest = append(rest, request{
				fmt.Sprintf(appKinds[i], "namespaces/"+namespaceOf(app)) + "/" + nameOf(app),
				must(yaml.YAMLToJSON([]byte(text))),
			})
		}
	}
	return func() {
		for _, requests := range [][]request{first, rest} {
			var group errgroup.Group
			group.SetLimit(32)
			for _, request := range requests {
				group.Go(func() error {
					_, err := client.Patch(types.ApplyPatchType).AbsPath(request.path).
						Param("fieldManager", "bare").Param("force", "true").Body(request.body).DoRaw(r.ctx)
					return err
				})
			}
			check(group.Wait())
		}
	}
}

func (r *rig) checkApplied() {
	if n := len(must(r.Client.AppsV1().Deployments("").List(r.ctx, metav1.ListOptions{})).Items); n != r.fleet.apps {
		check(fmt.Errorf("the cluster has %d Deployments of %d", n, r.fleet.apps))
	}
}
