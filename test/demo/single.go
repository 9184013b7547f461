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
	if err := d.daemon.Await(ctx, func() bool { return strings.Contains(d.daemon.Log(), "release healthy") }); err != nil {
		return err
	}
	fmt.Print(d.daemon.Log()[shown:])
	return d.show(ctx, "images -w deployment/greeter", "workloads", "status")
}
