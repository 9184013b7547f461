package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

// greeter is not among the examples, since its image is in the demo's own registry.
const greeter = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
  namespace: hello
  annotations:
    # These two are all that automation needs.
    weir.dev/automated: "true"
    weir.dev/tag.web: semver:~1
spec:
  selector:
    matchLabels:
      app: greeter
  template:
    metadata:
      labels:
        app: greeter
    spec:
      containers:
        - name: web
          image: REGISTRY/greeter:1.0.0
`

// singleMode runs one repo from flags, and updates an image.
func (d *demo) singleMode() mode {
	return mode{
		steps: []step{d.startRegistry, d.serveExamples, d.showFirstSync, d.showAutomation},
		suggestions: `  git pull && sed -i 's/replicas: 2/replicas: 4/' hello.yaml
  weir diff --name default --var CLUSTER=demo
  git commit -am 'Scale hello' && git push && weir sync --wait

  kubectl -n hello delete service hello      # weir puts it back
  push greeter:1.2.0                         # weir commits it, and rolls it out
  weir rollback deployment/greeter --wait
  weir history`,
	}
}

func (d *demo) serveExamples(context.Context) error {
	return d.serveRepo("examples", testbed.Files{"greeter.yaml": strings.ReplaceAll(greeter, "REGISTRY", d.registry.Host)})
}

func (d *demo) showFirstSync(ctx context.Context) error {
	err := d.startDaemon(ctx,
		"--git-url", d.server.URL, "--git-poll-interval", "2s", "--automation-interval", "2s", "--prune", "--var", "CLUSTER=demo",
		"--registry-include-image", d.registry.Host+"/*") // The demo reaches nothing but loopback.
	if err != nil {
		return err
	}
	if err := d.awaitLog(ctx, "msg=synced"); err != nil {
		return err
	}
	fmt.Print(d.daemon.Log())
	return d.show(ctx, "sync --wait")
}

func (d *demo) startRegistry(ctx context.Context) error {
	d.registry = testbed.StartMemoryRegistry().Registry
	d.closers = append(d.closers, d.registry.Close)
	_, err := d.registry.Push(ctx, "greeter:1.0.0", time.Now())
	return err
}

func (d *demo) showAutomation(ctx context.Context) error {
	fmt.Printf("\nPushing greeter:2.0.0 and greeter:1.1.0 to the registry at %s. The daemon logs:\n", d.registry.Host)
	shown := len(d.daemon.Log())
	for _, image := range []string{"greeter:2.0.0", "greeter:1.1.0"} {
		if _, err := d.registry.Push(ctx, image, time.Now()); err != nil {
			return err
		}
	}
	if err := d.awaitLog(ctx, "release healthy"); err != nil {
		return err
	}
	fmt.Print(d.daemon.Log()[shown:])
	return d.show(ctx, "images deployment/greeter", "workloads", "status")
}
