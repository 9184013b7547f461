package update

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/status"
)

// AddRunning says what the pods of a workload run, if it is not healthy. A healthy one runs what its spec has, and
// costs no request. If the pods cannot be read, the workload stays as it is.
func (r *Runner) AddRunning(ctx context.Context, id object.ID, w *status.Workload) {
	unhealthy := w.Health.Condition == object.Failing || w.Health.Condition == object.Progressing
	if id.Group != object.Deployment.Group || !unhealthy {
		return
	}
	_, live, _ := r.session.Engine.Find(ctx, id)
	if live == nil {
		return
	}
	pods, selects := kube.PodsOf(live)
	if !selects {
		return
	}
	running := runningImages{}
	_, err := r.spec.Client.List(ctx, pods, func(pod *kube.Live) bool {
		running.add(pod.Fields())
		return true
	})
	if err != nil {
		return
	}
	for i := range w.Containers {
		running.describe(&w.Containers[i])
	}
}

// runningImages counts the pods in which a container is running or has completed, by container and then by image.
type runningImages map[string]map[string]int

func (r runningImages) add(pod object.Fields) {
	started := map[string]bool{}
	for _, c := range pod.Maps("status", "containerStatuses") {
		started[c.Text("name")] = c.Map("state", "running") != nil
	}
	for _, c := range pod.Maps("status", "initContainerStatuses") {
		started[c.Text("name")] = c.Map("state", "running") != nil || c.Text("state", "terminated", "reason") == "Completed"
	}
	// The status has the runtime's name for an image, which may be another tag of it.
	for _, c := range slices.Concat(pod.Maps("spec", "containers"), pod.Maps("spec", "initContainers")) {
		name := c.Text("name")
		if r[name] == nil {
			r[name] = map[string]int{}
		}
		if started[name] {
			r[name][c.Text("image")]++
		}
	}
}

func (r runningImages) describe(c *status.Container) {
	if strings.Contains(c.Image, redact.Mask) {
		return // What runs would show the secret.
	}
	pods := r[c.Name]
	c.Running, c.NotRunning = "", true
	for _, image := range slices.Sorted(maps.Keys(pods)) {
		switch {
		case sameImage(image, c.Image):
			c.NotRunning = false
		case pods[image] > pods[c.Running]:
			c.Running = image
		}
	}
}

// sameImage allows for admission, which may point a pod at a mirror, or add a digest.
func sameImage(ofPod, wanted string) bool {
	ofPod, wanted = path.Base(ofPod), path.Base(wanted)
	return ofPod == wanted || strings.HasPrefix(ofPod, wanted+"@")
}

// Unrendered lists the workloads whose files do not render, as the cluster has them.
func (r *Runner) Unrendered(ctx context.Context, pass *engine.Result, listing Listing) []status.Workload {
	items := slices.DeleteFunc(slices.Clone(pass.Unrendered), func(item *engine.Item) bool {
		mayRun := item.ID.Group == object.Deployment.Group || item.ID.Group == object.Job.Group || !item.ID.BuiltIn()
		return !mayRun || listing.Namespace != "" && item.ID.Namespace != listing.Namespace ||
			len(listing.Only) > 0 && !matchesAny(listing.Only, item.ID)
	})
	workloads := make([]status.Workload, len(items))
	inParallel(len(items), func(i int) { workloads[i] = r.describeLive(ctx, pass, items[i]) })
	return slices.DeleteFunc(workloads, func(w status.Workload) bool { return w.ID == "" })
}

// describeLive gives the zero value for an object that is no workload, or cannot be read.
func (r *Runner) describeLive(ctx context.Context, pass *engine.Result, item *engine.Item) status.Workload {
	_, live, _ := r.session.Engine.Find(ctx, item.ID)
	if live == nil {
		return status.Workload{}
	}
	o, err := object.New(engine.Content(live), item.Origin)
	if err != nil {
		return status.Workload{}
	}
	o.SecretPaths = r.session.SecretPaths(item.ID)
	read := workload.Read(o, r.Spelling)
	if read == nil {
		return status.Workload{}
	}

	w := r.describe(ctx, pass, &subject{read, &engine.Item{Object: o, ID: item.ID}, pass.Desired.Names.Of(item.ID)})
	w.State, w.Detail, w.Unrendered = string(status.Skipped), engine.WhyUnrendered(item), true
	return w
}
