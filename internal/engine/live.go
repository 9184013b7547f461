package engine

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/health"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/show"
)

// Observation is the state of one object, or the error that kept it from being read.
type Observation struct {
	kube.State
	Resource kube.Resource
	Err      error
}

// probe looks at an object. If no watch covers it, the server is asked, once in a pass.
func (x *run) probe(ctx context.Context, id object.ID) Observation {
	if x.reconciler.Watched(id) {
		if seen := x.reconciler.LiveState(ctx, id); !seen.Gone {
			return seen
		}
	}
	seen, _ := x.probes.get(id, func() (Observation, error) { // An observation holds its own error.
		return x.reconciler.completed(ctx, id, x.reconciler.readState(ctx, id)), nil
	})
	return seen
}

// Watched reports whether the store follows an object.
func (r *Reconciler) Watched(id object.ID) bool {
	_, listed := r.Ledger().Get(id)
	return listed && r.store.Follows(id)
}

// LiveState gives an object's state: from the watches, or else from the server.
func (r *Reconciler) LiveState(ctx context.Context, id object.ID) Observation {
	var seen Observation
	if r.Watched(id) {
		seen.State, _ = r.store.Get(id)
		seen.Resource, _ = r.resource(ctx, id) // without it there is still the state
	} else {
		seen = r.readState(ctx, id)
	}
	return r.completed(ctx, id, seen)
}

// completed adds to an observation what the ledger and a user's rule have to say.
func (r *Reconciler) completed(ctx context.Context, id object.ID, seen Observation) Observation {
	if seen.Err == nil {
		seen.State = r.judged(ctx, id, seen.State)
	}
	return r.withJobResult(id, seen)
}

// Health is an object's health as it may be shown. A controller's message may quote the spec, and an operator's
// a Secret that it has read, so the values that git has for those are masked.
func (r *Reconciler) Health(ctx context.Context, id object.ID, state kube.State) object.Health {
	shown := r.client.Health(ctx, r.judged(ctx, id, state))
	desired := r.desired.Load()
	if shown.Reason == "" || desired == nil || health.NeverReports(shown, false) {
		return shown
	}
	// Git gives no values for an object whose file does not render, or that has left it.
	if entry, _ := r.Ledger().Get(id); desired.Get(id) == nil && len(entry.SecretPaths()) > 0 {
		return shown.WithoutReason()
	}
	shown.Reason = r.SecretsOf(id).Redact(shown.Reason)
	return shown
}

// SecretsOf are the values in git that the status of an object, or of what it has made, may quote.
func (r *Reconciler) SecretsOf(id object.ID) (secrets redact.Secrets) {
	desired := r.desired.Load()
	if desired == nil {
		return nil
	}
	if item := desired.Get(id); item != nil && len(item.SecretPaths) > 0 {
		secrets = show.SecretValues(item.Fields(""), item.SecretPaths)
	}
	if !id.BuiltIn() {
		for _, secret := range desired.secrets[id.Namespace] {
			secrets = append(secrets, object.SecretValues(desired.Get(secret).Fields(""))...)
		}
	}
	return secrets
}

// withJobResult keeps the verdict of a Job that its TTL has removed.
func (r *Reconciler) withJobResult(id object.ID, seen Observation) Observation {
	if entry, _ := r.Ledger().Get(id); id.GroupKind == object.Job && (seen.Gone || seen.Terminating) && !entry.Pending {
		desired := r.desired.Load()
		ended := (known{entry: entry, state: seen.State}).ended()
		if ended != "" && desired != nil && desired.Get(id) != nil && desired.Get(id).Expires {
			seen.Gone = false
			seen.Health = object.Health{Condition: ended, Reason: "the Job ended so, and its TTL has removed it"}
		}
	}
	return seen
}

func (r *Reconciler) readState(ctx context.Context, id object.ID) Observation {
	resource, live, err := r.Find(ctx, id)
	switch {
	case err != nil:
		return Observation{Err: err}
	case live == nil:
		return Observation{State: kube.State{Gone: true}, Resource: resource}
	}
	return Observation{State: r.store.StateOf(resource, live), Resource: resource}
}

// Find reads an object from the server. It gives nil if there is none.
func (r *Reconciler) Find(ctx context.Context, id object.ID) (kube.Resource, *kube.Live, error) {
	return r.findAt(ctx, id, r.versionOf(id))
}

// findAt is Find, in a version if that is served.
func (r *Reconciler) findAt(ctx context.Context, id object.ID, version string) (kube.Resource, *kube.Live, error) {
	var live *kube.Live
	resource, err := r.client.AnyVersion(ctx, id.GroupKind, version)
	if err == nil {
		live, err = r.client.Get(ctx, resource.At(id.Namespace, id.Name))
	}
	if apierrors.IsNotFound(err) || kindIsGone(err) {
		return resource, nil, nil
	}
	return resource, live, err
}

// resource finds an object's kind, in the version last applied if that is still served.
func (r *Reconciler) resource(ctx context.Context, id object.ID) (kube.Resource, error) {
	return r.client.AnyVersion(ctx, id.GroupKind, r.versionOf(id))
}

func (r *Reconciler) versionOf(id object.ID) string {
	if entry, listed := r.Ledger().Get(id); listed {
		return entry.Version
	}
	return "v1"
}
