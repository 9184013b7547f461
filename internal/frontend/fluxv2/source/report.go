package source

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// report writes a source's status, and tries again if that fails.
func (s *Sources) report(ctx context.Context, id object.ID) {
	source, o := s.Find(id), s.objects.get(id)
	if source == nil || o == nil || s.env.Preview {
		return
	}
	err := s.write(ctx, source, o)
	if err == nil || ctx.Err() != nil {
		source.reportFailures = 0
		return
	}
	source.reportFailures++
	s.env.Log.Warn("cannot write the status", "source", toolkit.Name(id), "error", err.Error())
	s.reports.AddAt(id, time.Now().Add(pace.Backoff(source.reportFailures)))
}

func (s *Sources) write(ctx context.Context, source *Source, o *sourceObject) error {
	writer, last := kube.Writer{Client: s.env.Client, Manager: toolkit.SourceController}, source.lastOutcome()
	switch {
	case o.generator != nil:
		return s.writeGenerator(ctx, source, o, last)
	case o.Deleted():
		// weir keeps nothing that outlasts the object, so it sets no finalizer. Flux did.
		return toolkit.RemoveFinalizer(ctx, writer, o.Head, toolkit.Finalizer)
	case last == nil || last.foreign || !sameSpec(last.head, o.Head):
		return nil
	}

	stored, err := s.store(last.artifact, o.stored)
	if err != nil {
		last = &outcome{head: last.head, failure: toolkit.Fail(sourcev1.ArchiveOperationFailedReason, err)}
	}
	s.announce(source, o, last)
	switch {
	case o.git != nil:
		return cmp.Or(toolkit.WriteStatus(ctx, &source.writer, writer, o.Head, o.git.Status, s.gitStatus(o, last, stored)), err)
	case o.oci != nil:
		return cmp.Or(toolkit.WriteStatus(ctx, &source.writer, writer, o.Head, o.oci.Status, ociStatus(o, last, stored)), err)
	case o.index != nil:
		return cmp.Or(toolkit.WriteStatus(ctx, &source.writer, writer, o.Head, o.index.Status, indexStatus(o, last, stored)), err)
	case o.chart != nil:
		return cmp.Or(toolkit.WriteStatus(ctx, &source.writer, writer, o.Head, o.chart.Status, chartStatus(o, last, stored)), err)
	}
	return writeUnsupported(ctx, writer, o, last)
}

// store makes an artifact's archive, and returns its entry for the status. With no artifact, it returns the old entry.
func (s *Sources) store(a *Artifact, old *meta.Artifact) (*meta.Artifact, error) {
	if a == nil {
		return old, nil
	}
	archive, err := a.archive()
	if err != nil {
		return old, fmt.Errorf("cannot write the archive: %w", err)
	}
	a.served.Store(archive)
	id := a.of.ID
	stored := &meta.Artifact{
		Revision: a.Revision, Digest: "sha256:" + archive.Sum, Size: &archive.Size, Metadata: a.metadata,
		Path:           path.Join(strings.ToLower(id.Kind), id.Namespace, id.Name, archive.Sum+suffixes[id.GroupKind]),
		LastUpdateTime: metav1.Now(),
	}
	stored.URL = "http://" + s.address + "/" + stored.Path
	if old != nil && old.Digest == stored.Digest && old.Revision == stored.Revision {
		stored.LastUpdateTime = old.LastUpdateTime
	}
	return stored, nil
}

func fetchFailedReason(o *sourceObject) string {
	switch {
	case o.git != nil:
		return sourcev1.GitOperationFailedReason
	case o.oci != nil:
		return sourcev1.OCIPullFailedReason
	case o.chart != nil:
		return chartPullReason
	}
	return meta.FailedReason
}

// conditions returns those that Flux would set for the outcome.
func (last *outcome) conditions(o *sourceObject) []metav1.Condition {
	c := toolkit.Conditions{Generation: last.head.Generation, Old: o.conditions}
	switch {
	case last.failure != nil:
		c.Failed(last.failure, "the last try failed, and it is tried again")
	case last.suspended:
		return o.conditions
	case o.generator != nil:
		c.Set(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason,
			fmt.Sprintf("reconciliation succeeded, generated %d artifact(s)", len(last.outputs)))
	case last.artifact != nil:
		c.Set(meta.ReadyCondition, metav1.ConditionTrue, last.artifact.storedReason(), last.artifact.storedMessage())
	}
	if o.generator != nil || o.Ref.GroupKind == toolkit.Bucket {
		return c.New
	}

	if last.artifact != nil {
		c.Set(sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue,
			last.artifact.storedReason(), last.artifact.storedMessage())
	}
	switch failure := last.failure; {
	case failure == nil && last.artifact.verified != "":
		c.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionTrue, meta.SucceededReason, last.artifact.verified)
	case failure == nil:
	case failure.Reason == sourcev1.VerificationError:
		c.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, failure.Reason, failure.Error())
	default:
		c.Set(sourcev1.FetchFailedCondition, metav1.ConditionTrue, failure.Reason, failure.Error())
	}
	return c.New
}

// observed is the generation that the status reports. As in Flux, a failure that may pass leaves it behind.
func (last *outcome) observed(old int64) int64 {
	if last.suspended || last.failure != nil && !last.failure.Stalls {
		return old
	}
	return last.head.Generation
}

func (s *Sources) gitStatus(o *sourceObject, last *outcome, stored *meta.Artifact) sourcev1.GitRepositoryStatus {
	spec, next := o.git.Spec, o.git.Status
	next.Conditions, next.Artifact = last.conditions(o), stored
	next.ObservedGeneration, next.LastHandledReconcileAt = last.observed(next.ObservedGeneration), last.head.Request()
	if last.failure != nil || last.suspended {
		return next
	}

	next.ObservedIgnore, next.ObservedInclude = spec.Ignore, spec.Include
	next.ObservedRecurseSubmodules, next.ObservedSparseCheckout = spec.RecurseSubmodules, spec.SparseCheckout
	next.SourceVerificationMode, next.IncludedArtifacts = nil, nil
	if spec.Verification != nil {
		next.SourceVerificationMode = new(spec.Verification.GetMode())
	}
	for i, included := range last.artifact.includes {
		var old *meta.Artifact
		if i < len(o.git.Status.IncludedArtifacts) {
			old = o.git.Status.IncludedArtifacts[i]
		}
		if described, err := s.store(included, old); err == nil { // That source reports a failure itself.
			next.IncludedArtifacts = append(next.IncludedArtifacts, described)
		}
	}
	return next
}

func ociStatus(o *sourceObject, last *outcome, stored *meta.Artifact) sourcev1.OCIRepositoryStatus {
	next := o.oci.Status
	next.Conditions, next.Artifact = last.conditions(o), stored
	next.ObservedGeneration, next.LastHandledReconcileAt = last.observed(next.ObservedGeneration), last.head.Request()
	if last.failure == nil && last.artifact != nil {
		next.URL, next.ObservedIgnore, next.ObservedLayerSelector = stored.URL, o.oci.Spec.Ignore, o.oci.Spec.LayerSelector
	}
	return next
}

func indexStatus(o *sourceObject, last *outcome, stored *meta.Artifact) sourcev1.HelmRepositoryStatus {
	next := o.index.Status
	next.Conditions, next.Artifact = last.conditions(o), stored
	next.ObservedGeneration, next.LastHandledReconcileAt = last.observed(next.ObservedGeneration), last.head.Request()
	if last.artifact != nil {
		next.URL = stored.URL
	}
	return next
}

func chartStatus(o *sourceObject, last *outcome, stored *meta.Artifact) sourcev1.HelmChartStatus {
	next := o.chart.Status
	next.Conditions, next.Artifact = last.conditions(o), stored
	next.ObservedGeneration, next.LastHandledReconcileAt = last.observed(next.ObservedGeneration), last.head.Request()
	if last.artifact == nil {
		return next
	}
	built := last.artifact.built
	next.URL, next.ObservedChartName, next.ObservedSourceArtifactRevision = stored.URL, built.name, built.from
	next.ObservedValuesFiles = nil
	if o.chart.Spec.IgnoreMissingValuesFiles {
		next.ObservedValuesFiles = built.valuesFiles
	}
	return next
}

// writeUnsupported writes the conditions of a kind that weir does not implement. The rest of its status stays, so that
// Flux can resume from it.
func writeUnsupported(ctx context.Context, writer kube.Writer, o *sourceObject, last *outcome) error {
	conditions := last.conditions(o)
	if reflect.DeepEqual(conditions, o.conditions) && o.handled == last.head.Request() {
		return nil
	}
	_, err := writer.MergeStatus(ctx, o.Ref, object.Fields{"status": map[string]any{
		"conditions": conditions, "observedGeneration": last.head.Generation, "lastHandledReconcileAt": last.head.Request(),
	}}, o.UID)
	return err
}

// announce logs a new artifact or a new failure, and records it as an Event.
func (s *Sources) announce(source *Source, o *sourceObject, last *outcome) {
	event := toolkit.Event{Of: o.Head, Controller: toolkit.SourceController}
	if o.generator != nil {
		event.Controller = toolkit.SourceWatcher
	}
	recovered := source.announced != "" && source.announcedFailure
	switch a := last.artifact; {
	case last.failure != nil:
		event.Failure, event.Reason, event.Message = true, last.failure.Reason, last.failure.Error()
	case a != nil && (o.stored == nil || o.stored.Revision != a.Revision):
		event.Reason, event.Message = "NewArtifact", a.storedMessage()
		if a.built != nil {
			event.Reason = a.storedReason()
		}
		event.Metadata = map[string]string{"revision": a.Revision}
	case a != nil && recovered:
		event.Reason, event.Message = meta.SucceededReason, a.storedMessage()
	default:
		source.announced = ""
		return
	}
	if event.Message == source.announced {
		return
	}
	source.announced, source.announcedFailure = event.Message, event.Failure
	s.env.Events.Record(event)
	if event.Failure {
		s.env.Log.Error(event.Message, "source", toolkit.Name(source.ID))
	} else {
		s.env.Log.Info("fetched", "source", toolkit.Name(source.ID), "revision", last.artifact.Revision)
	}
}
