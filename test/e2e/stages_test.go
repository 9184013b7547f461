package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/status"
	"github.com/weir-gitops/weir/test/testbed"
)

// stages are two daemons on one repo. Staging takes each new image from the registry, and promotes it after a second.
// Production has an API server of its own, and needs approval.
type stages struct {
	*world
	staging, production *running
	other               *testbed.Cluster
}

func newStages(t *testing.T) *stages {
	s := &stages{world: newWorld(t)}
	s.useDistribution("")
	s.pushImages("web:1.0.0")
	const overlay = "namespace: %s\nresources: [../../base]\nimages:\n- {name: $REG/web, newTag: 1.0.0}\n"
	s.commit(files{
		"base/kustomization.yaml": "resources: [web.yaml]", "base/web.yaml": app("web", "web:0"),
		"clusters/prod/kustomization.yaml": fmt.Sprintf(overlay, "default"),
		"clusters/staging/kustomization.yaml": fmt.Sprintf(overlay, "$NS") +
			"commonAnnotations: {weir.dev/automated: 'true', weir.dev/tag.main: 'glob:*'}\n",
	})

	s.other = startCluster(t)
	ctx, stopKubelet := context.WithCancel(context.Background())
	t.Cleanup(stopKubelet)
	check(t, s.other.StartControllers(ctx))

	s.staging = s.automate("--git-path", "clusters/staging", "--promote-to", "clusters/prod", "--promote-after", "1s")
	s.production = s.start("--kubeconfig", s.other.Kubeconfig(), "--git-path", "clusters/prod", "--approval", "manual",
		"--git-poll-interval", "200ms")
	s.production.weir("approve", "--yes", "--wait").exits(0)
	return s
}

func (s *stages) inProduction() string {
	s.t.Helper()
	web, err := s.other.Client.AppsV1().Deployments("default").Get(s.t.Context(), "web", metav1.GetOptions{})
	check(s.t, err)
	return strings.TrimPrefix(web.Spec.Template.Spec.Containers[0].Image, s.registry.Host+"/")
}

func TestImageGoesFromAPushThroughStagingAndApprovalToProduction(t *testing.T) {
	s := newStages(t)
	s.pushImages("web:1.1.0")
	hasPending := func(src status.Source) bool { return len(src.Pending) > 0 }
	waiting := s.production.await("the promotion waits for approval", hasPending).Pending[0]
	contains(t, waiting.Subject, "Auto-promote", "web:1.1.0")
	equal(t, "in staging", s.image("web"), "web:1.1.0")
	equal(t, "in production", s.inProduction(), "web:1.0.0")

	s.production.weir("approve", "--yes", "--wait").exits(0).says("+      - image: " + s.registry.Host + "/web:1.1.0")
	equal(t, "healthy objects", s.production.status().Health, status.HealthCounts{Healthy: 1})
	equal(t, "in production, once approved", s.inProduction(), "web:1.1.0")
	s.production.weir("history").says("approved " + waiting.Short())
}

func TestBadImageStopsAtStaging(t *testing.T) {
	s := newStages(t)
	const bad = "web:1.1.0-" + testbed.CrashingImage
	s.pushImages(bad)
	s.staging.await("it crashes", func(src status.Source) bool {
		return strings.Contains(fmt.Sprint(src.Unhealthy), "CrashLoopBackOff")
	})
	s.staging.awaitPromotion("web", status.AwaitsHealth, "")
	equal(t, "in staging", s.image("web"), bad)
	s.staging.weir("promote", "-w", "deployment/web").exits(1).says("is not promoted")

	// The fix takes longer than the soak, and is the only image that production ever hears of.
	s.pushImages("web:1.2.0")
	s.awaitInGit("clusters/prod/kustomization.yaml", "1.2.0")
	lacks(t, s.onServer("log", "--patch", "main", "--", "clusters/prod"), testbed.CrashingImage)
	equal(t, "in production", s.inProduction(), "web:1.0.0")
}
