package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weir-gitops/weir/test/testbed"
)

// bootstrap is all that is applied by hand. The rest comes from git.
const bootstrap = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {REPO: "URL"}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system}
spec: {url: "URL", ref: {branch: main}, interval: 2s}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system}
spec: {sourceRef: {kind: GitRepository, name: flux-system}, path: ./cluster, interval: 10m, prune: true}
`

// fleetMode runs Flux v2's resources: a platform with three apps, and two tenants with three more.
func (d *demo) fleetMode() mode {
	return mode{
		steps: []step{d.serveFleet, d.startFleetDaemon, d.showFleet},
		suggestions: `  flux get kustomizations -A
  flux tree kustomization flux-system
  sed -i 's/replicas: 2/replicas: 4/' apps/shop/web/web.yaml
  git commit -am 'Scale web' && git push && weir sync --wait     # only blue/web changes
  kubectl -n blue delete deployment db                           # weir puts it back
  sed -i 's/namespace: green/namespace: blue/' apps/blog/blog.yaml
  git commit -am 'Trespass' && git push && weir sync             # green may not write there
  weir history --app blue/web`,
	}
}

func (d *demo) serveFleet(context.Context) error {
	return d.serveRepo(filepath.Join("test", "demo", "fleet"), nil)
}

func (d *demo) startFleetDaemon(ctx context.Context) error {
	storage, err := testbed.FreeAddress()
	if err != nil {
		return err
	}
	if err := d.kubectl(ctx, "", "create", "namespace", "flux-system"); err != nil {
		return err
	}
	return d.startDaemon(ctx, "--flux-v2", "--no-cross-namespace-refs", "--storage-addr", storage)
}

func (d *demo) showFleet(ctx context.Context) error {
	if err := d.awaitLog(ctx, "standing in for Flux v2"); err != nil {
		return err
	}
	manifests := strings.ReplaceAll(bootstrap, "URL", d.server.URL)
	if err := d.kubectl(ctx, manifests, "apply", "-n", "flux-system", "-f", "-"); err != nil {
		return err
	}
	if err := d.awaitLog(ctx, "app=flux-system/flux-system"); err != nil {
		return err
	}
	return d.show(ctx, "sync --wait", "status")
}

func (d *demo) kubectl(ctx context.Context, input string, args ...string) error {
	fmt.Println("\n$ kubectl", strings.Join(args, " "))
	command := exec.CommandContext(ctx, filepath.Join(d.cluster.Tools, "kubectl"), args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+d.cluster.Kubeconfig(), "HOME="+d.dir)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), os.Stdout, os.Stderr
	return command.Run()
}
