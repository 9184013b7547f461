//go:build node

// Standin is the program of every image that the tests cannot pull. It runs until it is stopped.
// Given the flags of one of Flux's controllers, it also answers that one's probes and holds its Lease.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if !slices.Contains(os.Args, "--enable-leader-election") {
		<-ctx.Done()
		return
	}
	for _, address := range []string{":9090", ":9440"} {
		go answerProbes(address)
	}
	holdLease(ctx)
}

func answerProbes(address string) {
	log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}

// holdLease uses the name and the durations that Flux's controllers do, and like them gives the Lease up as it stops.
func holdLease(ctx context.Context) {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	pod := os.Getenv("HOSTNAME")
	kind, _, _ := strings.Cut(pod, "-controller-")
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: os.Getenv("RUNTIME_NAMESPACE"), Name: kind + "-controller-leader-election"},
			Client:     coordination.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: pod},
		},
		LeaseDuration: 35 * time.Second, RenewDeadline: 30 * time.Second, RetryPeriod: 5 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {},
			OnStoppedLeading: func() {},
		},
	})
}
