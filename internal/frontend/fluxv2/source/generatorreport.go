package source

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// writeGenerator writes a generator's ExternalArtifacts and its status. If the generator is being deleted, it deletes
// them.
func (s *Sources) writeGenerator(ctx context.Context, source *Source, o *sourceObject, last *outcome) error {
	writer := kube.Writer{Client: s.env.Client, Manager: toolkit.SourceWatcher}
	if o.Deleted() {
		if err := s.deleteOutputs(ctx, writer, o, nil); err != nil {
			return err
		}
		return toolkit.RemoveFinalizer(ctx, writer, o.Head, watcher.Finalizer)
	}
	if last == nil || last.foreign || !sameSpec(last.head, o.Head) {
		return nil
	}
	hadFinalizer, err := toolkit.SetFinalizer(ctx, writer, o.Head, watcher.Finalizer, true)
	if !hadFinalizer {
		return err
	}

	next := o.generator.Status
	next.Conditions, next.LastHandledReconcileAt = last.conditions(o), last.head.Request()
	if last.failure == nil && !last.suspended {
		// Without Flux's digest of the sources, its source-watcher builds everything again after a hand-back.
		next.Inventory, next.ObservedSourcesDigest = nil, ""
		for _, made := range last.outputs {
			stored, err := s.writeOutput(ctx, writer, o.generator, made)
			if stored == nil || err != nil {
				return err
			}
			next.Inventory = append(next.Inventory, watcher.ExternalArtifactReference{
				Name: made.id.Name, Namespace: made.id.Namespace, Digest: stored.Digest, Filename: path.Base(stored.Path),
			})
		}
		if err := s.deleteOutputs(ctx, writer, o, last.outputs); err != nil {
			return err
		}
	} else if err := s.writeSurvivingOutputs(ctx, writer, o, last.outputs); err != nil {
		return err
	}
	s.announce(source, o, last)
	return toolkit.WriteStatus(ctx, &source.writer, writer, o.Head, o.generator.Status, next)
}

// writeOutput writes one ExternalArtifact and its status. It returns nil if the generator has dropped that one since.
func (s *Sources) writeOutput(ctx context.Context, writer kube.Writer, g *generator, made output) (*meta.Artifact, error) {
	source := s.Find(made.id)
	if source == nil {
		return nil, nil
	}
	live, err := s.applyOutput(ctx, writer, g, made)
	if err != nil {
		return nil, err
	}
	stored, err := s.store(made.Artifact, live.Status.Artifact)
	if err != nil {
		return nil, err
	}
	c := toolkit.Conditions{Generation: live.Generation, Old: live.Status.Conditions}
	c.Set(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason, "Artifact is ready")
	next := sourcev1.ExternalArtifactStatus{Artifact: stored, Conditions: c.New}
	return stored, toolkit.WriteStatus(ctx, &source.writer, writer, &live.Head, live.Status, next)
}

// writeSurvivingOutputs writes the status of each ExternalArtifact of a generator that fails or is suspended. Only
// those that are still served stay ready.
func (s *Sources) writeSurvivingOutputs(
	ctx context.Context, writer kube.Writer, o *sourceObject, served []output,
) (failure error) {
	for id, live := range s.outputsOf(o) {
		var err error
		if i := slices.IndexFunc(served, func(made output) bool { return made.id == id }); i >= 0 {
			_, err = s.writeOutput(ctx, writer, o.generator, served[i])
		} else if source := s.Find(id); source != nil {
			c := toolkit.Conditions{Generation: live.Generation, Old: live.Status.Conditions}
			c.Set(meta.ReadyCondition, metav1.ConditionFalse, meta.ArtifactFailedReason,
				"weir does not have this artifact, and cannot make it again while "+toolkit.Name(o.ID())+" fails or is suspended")
			next := sourcev1.ExternalArtifactStatus{Artifact: live.Status.Artifact, Conditions: c.New}
			err = toolkit.WriteStatus(ctx, &source.writer, writer, &live.Head, live.Status, next)
		}
		failure = errors.Join(failure, err)
	}
	return failure
}

// outputsOf gives the ExternalArtifacts that have a generator's label.
func (s *Sources) outputsOf(o *sourceObject) map[object.ID]*externalArtifact {
	found := map[object.ID]*externalArtifact{}
	for id, live := range s.objects.external.All() {
		if id.Namespace == o.Namespace && live.Labels[watcher.ArtifactGeneratorLabel] == string(o.UID) {
			found[id] = live
		}
	}
	return found
}

// applyOutput applies an ExternalArtifact, unless it already has the generator's labels and annotations.
func (s *Sources) applyOutput(ctx context.Context, writer kube.Writer, g *generator, made output) (*externalArtifact, error) {
	labels, annotations := map[string]string{}, map[string]string{}
	if common := g.Spec.CommonMetadata; common != nil {
		maps.Copy(labels, common.Labels)
		maps.Copy(annotations, common.Annotations)
	}
	maps.Copy(labels, made.labels)
	labels["app.kubernetes.io/managed-by"], labels[watcher.ArtifactGeneratorLabel] = toolkit.SourceWatcher, string(g.UID)

	live, found := s.objects.external.Get(made.id)
	if found && hasAll(live.Labels, labels) && hasAll(live.Annotations, annotations) && len(live.Labels) == len(labels) {
		return live, nil
	}
	ref := s.env.Resources[toolkit.ExternalArtifact].At(made.id.Namespace, made.id.Name)
	written, err := writer.Apply(ctx, ref, object.Fields{
		"apiVersion": ref.APIVersion(ref.Version), "kind": ref.Kind,
		"metadata": map[string]any{"name": ref.Name, "namespace": ref.Namespace, "labels": labels, "annotations": annotations},
		"spec": sourcev1.ExternalArtifactSpec{SourceRef: &meta.NamespacedObjectKindReference{
			APIVersion: g.Ref.APIVersion(g.Ref.Version), Kind: g.Ref.Kind, Namespace: g.Namespace, Name: g.Name,
		}},
	}, "")
	if err != nil {
		return nil, err
	}
	return toolkit.Decode[sourcev1.ExternalArtifactSpec, sourcev1.ExternalArtifactStatus](ref.Resource, written.Live), nil
}

func hasAll(have, wanted map[string]string) bool {
	for key, value := range wanted {
		if have[key] != value {
			return false
		}
	}
	return true
}

// deleteOutputs deletes a generator's ExternalArtifacts, except the kept ones. An app that loses its source deletes
// nothing.
func (s *Sources) deleteOutputs(ctx context.Context, writer kube.Writer, o *sourceObject, kept []output) (failure error) {
	for id, live := range s.outputsOf(o) {
		if slices.ContainsFunc(kept, func(made output) bool { return made.id == id }) {
			continue
		}
		if err := writer.Delete(ctx, live.Ref, &kube.Live{ObjectMeta: live.ObjectMeta}); !apierrors.IsNotFound(err) {
			failure = errors.Join(failure, err)
		}
	}
	return failure
}
