package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Doctor checks what the source depends on, and changes nothing. Watches are those of a running daemon.
func (s *Spec) Doctor(ctx context.Context, watches []status.Watch) []status.Check {
	d := &doctor{spec: s}
	reachable := d.checkServer(ctx)
	rendering := d.checkRepo(ctx, reachable)
	objects := 0
	if rendering != nil {
		objects = len(rendering.Objects)
	}
	if reachable {
		needs := d.stateNeeds()
		if rendering != nil {
			needs = append(needs, d.checkKinds(ctx, rendering)...)
		}
		d.checkRights(ctx, needs)
		d.checkWatches(ctx, watches)
	}
	return append(d.checks, checkMemory(memlimit.Limit(), memlimit.InUse(), objects))
}

// DoctorOfProcess checks only what all the apps of a process depend on.
func (s *Spec) DoctorOfProcess(ctx context.Context, watches []status.Watch, objects int) []status.Check {
	d := &doctor{spec: s}
	if d.checkServer(ctx) {
		d.checkRights(ctx, d.stateNeeds())
		d.checkWatches(ctx, watches)
	}
	return append(d.checks, checkMemory(memlimit.Limit(), memlimit.InUse(), objects))
}

type doctor struct {
	spec   *Spec
	checks []status.Check
}

func (d *doctor) add(name string, verdict status.Verdict, message, hint string) {
	d.checks = append(d.checks, status.Check{Name: name, Verdict: verdict, Message: message, Hint: hint})
}

func (d *doctor) fail(name string, err error, hint string) {
	problem := Problem(err)
	d.add(name, status.Fail, problem.Message, cmp.Or(problem.Hint, hint))
}

func (d *doctor) checkServer(ctx context.Context) bool {
	version, err := d.spec.Client.Version(ctx)
	if err != nil {
		d.fail("cluster", err, "Check the kubeconfig, and the network between weir and the API server.")
		return false
	}
	d.add("cluster", status.Pass, "Kubernetes "+version+" at "+d.spec.Client.Server(), "")
	return true
}

func (d *doctor) checkRepo(ctx context.Context, reachable bool) *Rendering {
	revision, err := d.spec.Source.Fetch(ctx)
	if err != nil {
		d.fail("git", err, "Check the URL, and the network between weir and the git server.")
		return nil
	}
	if repo := d.spec.Repo(); repo != nil {
		d.add("git", status.Pass, fmt.Sprintf("%s of %s is at %s", repo.Ref, repo.Remote, revision.Short()), "")
	}
	var head ledger.Head
	if reachable {
		// If the ledger cannot be read, the check of rights says why.
		if stored, err := ledger.Load(ctx, d.spec.State, d.spec.Owner); err == nil {
			head = stored.Head()
		}
	}
	rendering, err := d.spec.Render(ctx, revision, head.Bases)
	switch {
	case err != nil:
		d.fail("render", err, "")
		return nil
	case len(rendering.Failed) > 0:
		d.add("render", status.Fail, "these do not render: "+strings.Join(rendering.Failed, ", "),
			"See why with: weir render")
	case len(rendering.Objects) == 0:
		d.add("render", status.Warn, "the paths hold no objects",
			"Check the paths. See what is left out with: weir render --show-skipped")
	default:
		d.add("render", status.Pass, fmt.Sprint(len(rendering.Objects), " objects"), "")
	}
	return rendering
}

// checkKinds asks afresh for each kind in the repo, and returns the rights that they call for.
func (d *doctor) checkKinds(ctx context.Context, rendering *Rendering) []need {
	versions, defined := map[object.GroupKind]string{}, map[object.GroupKind]bool{}
	for _, o := range rendering.Objects {
		versions[o.ID.GroupKind] = o.Version
		if o.Defines != nil {
			defined[o.Defines.GroupKind] = true
		}
	}
	for kind := range versions {
		d.spec.Client.ForgetGroup(kind.Group)
	}
	used := map[object.GroupKind][]string{}
	resolver := engine.Resolver{DefaultNamespace: d.spec.DefaultNamespace, Client: d.spec.Client}
	desired := resolver.Resolve(ctx, rendering.Objects)
	for _, item := range desired.Items {
		namespaces := used[item.ID.GroupKind]
		if d.spec.Allows(item.ID) && !slices.Contains(namespaces, item.ID.Namespace) {
			used[item.ID.GroupKind] = append(namespaces, item.ID.Namespace)
		}
	}
	var needs []need
	faults := len(d.checks)
	byName := func(a, b object.GroupKind) int { return cmp.Compare(a.String(), b.String()) }
	for _, kind := range slices.SortedFunc(maps.Keys(used), byName) {
		resource, err := d.spec.Client.Resource(ctx, kind, versions[kind])
		if err == nil {
			needs = append(needs, d.kindNeeds(resource, used[kind])...)
		} else if !defined[kind] {
			d.fail("api", err, "Check the group's APIService and its backend: kubectl get apiservices")
		}
	}
	if len(d.checks) == faults {
		d.add("api", status.Pass,
			fmt.Sprintf("all %d kinds in the repo are served, or have their CRD in it", len(used)), "")
	}
	return needs
}

func (d *doctor) checkWatches(ctx context.Context, watches []status.Watch) {
	const hint = "Check any proxy or load balancer between weir and the API server: " +
		"it must pass long responses on as they come. Until then, drift is seen up to 30 s late."
	err := d.spec.State.TryWatch(ctx, kube.Query{
		Resource:     kube.Secrets,
		Namespace:    d.spec.Owner.Namespace,
		Name:         d.spec.Owner.StateName("controls"),
		MetadataOnly: true,
	})
	stalls, faults := 0, len(d.checks)
	if err != nil {
		d.fail("watch", err, hint)
	}
	for _, w := range watches {
		stalls += w.Stalls
		if w.Error != "" {
			d.add("watch", status.Fail, "cannot watch "+w.String()+": "+w.Error,
				"Drift in that kind is not seen until this is put right.")
		}
	}
	if stalls > 0 {
		d.add("watch", status.Warn, fmt.Sprintf("watches have gone silent %d times", stalls), hint)
	}
	if len(d.checks) == faults {
		d.add("watch", status.Pass, "watches are delivered", "")
	}
}

// checkMemory goes by the larger of what is in use and what the benchmark shows that so many objects take.
func checkMemory(limit, inUse uint64, objects int) status.Check {
	const mib, base, perObject = 1 << 20, 72 << 20, 4608
	needed := max(inUse, base+perObject*uint64(objects))
	check := status.Check{Name: "memory", Verdict: status.Pass}
	if limit == 0 {
		check.Message = fmt.Sprintf("about %d MiB is needed, and no limit is set", needed/mib)
		return check
	}
	check.Message = fmt.Sprintf("about %d MiB is needed, and the limit is %d MiB", needed/mib, limit/mib)
	if advised := needed * 3 / 2; limit < advised {
		check.Verdict = status.Warn
		check.Hint = fmt.Sprintf("Raise the memory limit to %d MiB or more, so that git has room too.", advised/mib)
	}
	if limit < needed {
		check.Verdict = status.Fail
	}
	return check
}
