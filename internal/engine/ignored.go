package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
)

var replicasPath = object.Path{"spec", "replicas"}

// mayHaveIgnoredFields reports whether the manifest could have fields that are others' to set.
func (a *application) mayHaveIgnoredFields() bool {
	return len(a.IgnoreFields) > 0 || a.rescales(a.manifest(), a.state)
}

// rescales reports whether an apply would change replicas that an autoscaler may have chosen.
func (a *application) rescales(fields object.Fields, state kube.State) bool {
	if state.Replicas == kube.NoReplicas {
		return false
	}
	wanted, inGit := fields.Get(replicasPath...).(int64)
	switch {
	case !inGit:
		return state.OwnsReplicas // omitting it would scale to 1
	case wanted == 0, state.Replicas == 0 && state.OwnsReplicas:
		return false // an autoscaler stands still at zero, so git says when to stop and start
	case state.OwnsReplicas:
		return wanted != int64(state.Replicas) && a.run.desired.scaled[a.ID]
	}
	return true
}

// preserveIgnoredFields makes the manifest leave some fields as they are on the live object.
func (a *application) preserveIgnoredFields(ctx context.Context, fields object.Fields, live *kube.Live) error {
	if a.run.pass.Deployer != nil {
		a.preserveLiveValues(fields, live)
		return nil
	}
	paths := a.IgnoreFields
	state := a.run.store.StateOf(a.ref.Resource, live)
	if slices.ContainsFunc(live.ManagedFields, a.isPreviousOwner) {
		state.OwnsReplicas, _ = reach(live.Owned(a.ours), live.Fields(), replicasPath) // once it is taken over
	}
	firstApply := a.live.Applied(a.writer.Manager) == nil
	if a.rescales(fields, state) || firstApply && state.Replicas > 0 && fields.Get(replicasPath...) != int64(0) {
		scaled, err := a.autoscaled(ctx)
		if err != nil {
			return err
		}
		if scaled {
			paths = append(slices.Clip(paths), replicasPath)
		}
	}
	for _, path := range paths {
		a.preserveField(fields, path, live)
	}
	return nil
}

// preserveField omits a field if others hold it. If we do, omitting would delete it, so
// its live value is sent instead; the write's precondition keeps that current.
func (a *application) preserveField(fields object.Fields, path object.Path, live *kube.Live) {
	current := live.Fields()
	livePath := counterpart(path, fields, current)
	if livePath == nil {
		return // a list item that is new
	}
	ownWithin, ownAround := reach(live.Owned(a.ours), current, livePath)
	theirs, _ := reach(live.Owned(func(entry kube.Entry) bool { return !a.ours(entry) }), current, livePath)
	_, inGit := valueAt(fields, path)
	switch value, exists := valueAt(current, livePath); {
	case !exists, theirs && !ownWithin && !ownAround:
		if parent, _ := valueAt(fields, path[:len(path)-1]); !isList(parent) || exists {
			drop(fields, path)
		}
	case inGit, ownWithin, ownAround:
		put(fields, path, value)
	}
}

// PreserveField gives a manifest's field the value that it has in the live object, or none.
func PreserveField(manifest object.Fields, path object.Path, live object.Fields) {
	livePath := counterpart(path, manifest, live)
	if _, inManifest := valueAt(manifest, path); livePath == nil || !inManifest {
		return
	}
	if value, exists := valueAt(live, livePath); exists {
		put(manifest, path, value)
	} else {
		drop(manifest, path)
	}
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok
}

func (a *application) autoscaled(ctx context.Context) (bool, error) {
	if a.run.desired.scaled[a.ID] {
		return true, nil
	}
	targets, err := a.run.scalers.get(a.ID.Namespace, func() ([]object.Ref, error) {
		return a.run.scaleTargets(ctx, a.ID.Namespace)
	})
	return slices.Contains(targets, object.Ref{GroupKind: a.ID.GroupKind, Name: a.ID.Name}), err
}

func (x *run) scaleTargets(ctx context.Context, namespace string) ([]object.Ref, error) {
	if namespace == "" {
		return nil, nil
	}
	var targets []object.Ref
	query := kube.Query{Resource: kube.Autoscalers, Namespace: namespace}
	_, err := x.client.List(ctx, query, func(live *kube.Live) bool {
		targets = append(targets, *object.ScaleTarget(live.Fields()))
		return true
	})
	if err != nil && !apierrors.IsForbidden(err) { // without the right to look, only those in git count
		return nil, fmt.Errorf("cannot check for an autoscaler: %w", err)
	}
	return targets, nil
}
