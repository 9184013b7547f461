// Package imageupdate does the job of Flux's image-reflector-controller and image-automation-controller.
//
// An ImageRepository's tags are kept in memory. An ImagePolicy chooses one of them, and writes it to its status. An
// ImageUpdateAutomation reads only that status, so git never gets ahead of what a restart or a hand-back starts from.
package imageupdate

import (
	"context"
	"slices"
	"sync"
	"time"

	automationv1 "github.com/fluxcd/image-automation-controller/api/v1"
	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

type (
	repository = toolkit.Object[reflectorv1.ImageRepositorySpec, reflectorv1.ImageRepositoryStatus]
	policy     = toolkit.Object[reflectorv1.ImagePolicySpec, reflectorv1.ImagePolicyStatus]
	automation = toolkit.Object[automationv1.ImageUpdateAutomationSpec, automationv1.ImageUpdateAutomationStatus]
)

// Images are all the ImageRepositories, ImagePolicies and ImageUpdateAutomations of a process.
type Images struct {
	// daemon is the name under which weir suspend keeps its suspensions.
	daemon  object.Owner
	env     *toolkit.Env
	sources *source.Sources
	clients clients

	repositories *loop[reflectorv1.ImageRepositorySpec, reflectorv1.ImageRepositoryStatus]
	policies     *loop[reflectorv1.ImagePolicySpec, reflectorv1.ImagePolicyStatus]
	automations  *loop[automationv1.ImageUpdateAutomationSpec, automationv1.ImageUpdateAutomationStatus]

	// mu guards scans, which has the last scan of each ImageRepository.
	mu    sync.Mutex
	scans map[object.ID]*scan
}

// New returns the three controllers, which do nothing until Run is called.
func New(env *toolkit.Env, daemon object.Owner, sources *source.Sources) *Images {
	i := &Images{env: env, daemon: daemon, sources: sources, scans: map[object.ID]*scan{}}
	i.repositories = newLoop(env, i.repositoryKind())
	i.policies = newLoop(env, i.policyKind())
	i.automations = newLoop(env, i.automationKind())
	return i
}

// Run follows the objects until ctx ends.
func (i *Images) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { i.repositories.objects.Run(ctx) })
	loops.Go(func() { i.policies.objects.Run(ctx) })
	loops.Go(func() { i.automations.objects.Run(ctx) })
	if i.env.Preview {
		return
	}

	// Each kind waits for the whole list of what it refers to, which would otherwise seem to be missing.
	loops.Go(func() { i.repositories.run(ctx) })
	toolkit.AwaitList(ctx, i.repositories.objects)
	loops.Go(func() { i.policies.run(ctx) })
	toolkit.AwaitList(ctx, i.policies.objects)
	i.automations.objects.Await(ctx)
	i.sources.Await(ctx)
	loops.Go(func() { i.automations.run(ctx) })
}

// Await waits until each kind has been listed, or has failed to be.
func (i *Images) Await(ctx context.Context) {
	i.repositories.objects.Await(ctx)
	i.policies.objects.Await(ctx)
	i.automations.objects.Await(ctx)
}

// Watches gives the status of each kind's watch.
func (i *Images) Watches() []kube.WatchStatus {
	return []kube.WatchStatus{i.repositories.objects.Status(), i.policies.objects.Status(), i.automations.objects.Status()}
}

// Describe sums up each object, for the daemon's status.
func (i *Images) Describe() []status.Resource {
	resources := slices.Concat(i.repositories.describe(), i.policies.describe(), i.automations.describe())
	toolkit.SortResources(resources)
	return resources
}

// Refusals lists the objects, and names each that weir would not act on. It is for a preview, in the place of Run.
func (i *Images) Refusals(ctx context.Context) (problems []object.Problem) {
	var watch sync.WaitGroup
	listing, stop := context.WithCancel(ctx)
	watch.Go(func() { i.Run(listing) })
	i.Await(listing)
	stop()
	watch.Wait()
	return slices.Concat(
		i.repositories.refusals(checkRepository),
		i.policies.refusals(func(*policy) *toolkit.Failure { return nil }),
		i.automations.refusals(func(*automation) *toolkit.Failure { return nil }),
	)
}

// SourceChanged is told when a source has a new artifact. An automation then runs only if the source has another spec.
// If each commit woke it, two clusters that disagree on a tag would undo each other's commits as fast as they can push.
func (i *Images) SourceChanged(changed *source.Source) {
	for id, a := range i.automations.objects.All() {
		if a.Spec.SourceRef.Name == changed.ID.Name {
			i.automations.queue.Add(id)
		}
	}
}

// wakePolicies queues the policies that use an ImageRepository.
func (i *Images) wakePolicies(of object.ID) {
	for id, p := range i.policies.objects.All() {
		if repositoryOf(p) == of {
			i.policies.queue.Add(id)
		}
	}
}

// wakeAutomations queues the automations in an ImagePolicy's namespace. It waits a moment, so that policies which move
// together make one commit.
func (i *Images) wakeAutomations(of object.ID) {
	const batch = 500 * time.Millisecond
	for id := range i.automations.objects.All() {
		if id.Namespace == of.Namespace {
			i.automations.queue.AddAt(id, time.Now().Add(batch))
		}
	}
}
