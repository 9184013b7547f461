package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/status"
)

// Removal is all that an uninstall would delete.
type Removal struct {
	client       *kube.Client
	owner        object.Owner
	earlier      Earlier
	parts, state []part
	// releases are the HelmReleases that have the source's finalizer.
	releases []part
	// Unchecked is set if some may have it, and cannot be listed.
	Unchecked bool
	// Stopped, if set, is called once the daemon has stopped, while it still has its state.
	Stopped func(context.Context, func(status.Change)) error
}

// FindRemoval lists all that the cluster has of a source's daemon. It fails if there is nothing.
func FindRemoval(ctx context.Context, client *kube.Client, owner object.Owner) (*Removal, error) {
	earlier, err := Installed(ctx, client, owner)
	if err != nil {
		return nil, err
	}
	r := &Removal{client: client, owner: owner, earlier: earlier}
	r.parts, err = find(ctx, client, owner, earlier.namespaces)
	if err != nil {
		return nil, err
	}
	if err := r.findState(ctx); err != nil {
		return nil, err
	}
	if len(r.parts)+len(r.state)+len(r.releases) == 0 {
		return nil, &object.HintedError{
			Err:  fmt.Errorf("found nothing of a weir named %q in namespace %q", owner.Name, owner.Namespace),
			Hint: suggestOwners(ctx, client, owner.Namespace),
		}
	}
	return r, nil
}

// suggestOwners names the installs and the ledgers that there are. Without the right to look, there are none.
func suggestOwners(ctx context.Context, client *kube.Client, namespace string) string {
	owners, _ := ledger.Sources(ctx, client, "")
	accounts, _ := listWidely(ctx, client,
		kube.Query{Resource: kube.ServiceAccounts, Namespace: namespace, Labels: label}, nil)
	for _, account := range accounts {
		owner := object.Owner{Namespace: account.live.Namespace, Name: account.live.Labels["app.kubernetes.io/instance"]}
		if !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	elsewhere := func(o object.Owner) bool { return o.Namespace != namespace }
	if near := slices.DeleteFunc(slices.Clone(owners), elsewhere); len(near) > 0 {
		owners = near
	}
	return strings.ReplaceAll(app.SourcesHint(owners), "--state-namespace", "-n")
}

func (r *Removal) findState(ctx context.Context) error {
	r.state, r.releases = nil, nil
	for _, resource := range []kube.Resource{kube.Secrets, kube.Leases} {
		found, err := list(ctx, r.client, kube.Query{
			Resource: resource, Namespace: r.owner.Namespace, Labels: object.StateLabel + "=" + r.owner.Name,
		})
		if err != nil {
			return err
		}
		r.state = append(r.state, found...)
	}
	all, err := listWidely(ctx, r.client, kube.Query{Resource: kube.HelmReleases, Namespace: r.owner.Namespace},
		r.earlier.namespaces)
	r.releases = slices.DeleteFunc(all, func(p part) bool { return !helm.Marked(p.live, r.owner) })
	// With its Deployment gone, nothing says whether it ran Helm releases.
	r.Unchecked = apierrors.IsForbidden(err) && r.earlier.URL == ""
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && !slices.Contains(r.earlier.flags, "--helm") {
		return nil
	}
	return err
}

// Changes are what Run would do.
func (r *Removal) Changes() (changes []status.Change) {
	for _, p := range slices.Concat(r.parts, r.state) {
		changes = append(changes, status.Change{ID: p.ID().String(), Action: status.Deleted})
	}
	for _, p := range r.releases {
		changes = append(changes, unmarked(p))
	}
	return changes
}

func unmarked(p part) status.Change {
	return status.Change{
		ID:     p.ID().String(),
		Action: status.Configured,
		Detail: "weir's finalizer comes off; its release stays",
	}
}

// Run stops the daemon, and removes the rest only once nothing writes the source any more.
func (r *Removal) Run(ctx context.Context, report func(status.Change), waiting func()) error {
	shown := r.Changes()
	running := slices.DeleteFunc(slices.Clone(r.parts), func(p part) bool { return p.GroupKind != object.Deployment })
	if len(running) > 0 {
		// A daemon that has its own install in git would put it back.
		stop := status.ControlChange{Suspend: &status.Suspend{Note: status.Note{Reason: status.Uninstalling}}}
		if _, err := app.NewControls(r.client, r.owner, nil).Change(ctx, stop); err != nil {
			return err
		}
		if err := remove(ctx, r.client, running, report); err != nil {
			return err
		}
	}
	if err := r.awaitStop(ctx, len(running) > 0, sync.OnceFunc(waiting)); err != nil {
		return err
	}
	if err := r.findState(ctx); err != nil {
		return err
	}
	if r.Stopped != nil {
		if err := r.Stopped(ctx, report); err != nil {
			return err
		}
	}
	for _, p := range r.releases {
		if err := helm.Unmark(ctx, r.client, p.live); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot take the finalizer off %s: %w", p.ID(), err)
		}
		report(unmarked(p))
	}
	rest := slices.Concat(r.state, r.parts[len(running):]) // Deployments come first among the parts.
	return remove(ctx, r.client, rest, func(c status.Change) {
		if slices.Contains(shown, c) { // and not the state that this very run has made
			report(c)
		}
	})
}

// awaitStop takes the Lease for a moment, which only a daemon that has stopped lets it do.
// If stopping is set, a Deployment has just been deleted, and its pods get some time to end.
func (r *Removal) awaitStop(ctx context.Context, stopping bool, waiting func()) error {
	const timeout = 90 * time.Second
	began := time.Now()
	for {
		lease, err := r.client.Lease(r.owner, "weir uninstall", kube.DefaultLeaseDuration)
		if err == nil {
			err = lease.HoldOnce(ctx, func(string) { waiting() }, func(context.Context) {})
		}
		if _, held := errors.AsType[*kube.LeaseHeldError](err); !held {
			return err
		}
		if !stopping || time.Since(began) > timeout || !pace.Sleep(ctx, time.Second) {
			return &object.HintedError{
				Err: cmp.Or(context.Cause(ctx), err), Hint: "Stop that daemon, and run weir uninstall again.",
			}
		}
		waiting()
	}
}
