package toolkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/status"
)

// UnsupportedReason is for what Flux does and weir does not.
const UnsupportedReason = "NotImplemented"

// Failure is an error with the reason that a condition gives for it.
type Failure struct {
	Reason string
	Err    error
	// Stalls is set if only a change to the object can help.
	Stalls bool
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// Fail gives an error a reason, unless it has one.
func Fail(reason string, err error) *Failure {
	if known, ok := errors.AsType[*Failure](err); ok {
		return &Failure{Reason: known.Reason, Err: err, Stalls: known.Stalls}
	}
	return &Failure{Reason: reason, Err: err}
}

// Stall is a failure that only a change to the object can end.
func Stall(reason string, err error) *Failure {
	return &Failure{Reason: reason, Err: err, Stalls: true}
}

// Unsupported refuses a part of a spec that weir does not implement.
func Unsupported(what string) *Failure {
	return Stall(UnsupportedReason, errors.New("weir does not implement "+what))
}

// Conditions builds those of one generation of an object. A condition that stays as it was keeps its time.
type Conditions struct {
	Generation int64
	Old, New   []metav1.Condition
}

// Set adds a condition.
func (c *Conditions) Set(kind string, value metav1.ConditionStatus, reason, message string) {
	const maxMessage = 20_000
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	condition := metav1.Condition{Type: kind, Status: value, Reason: reason, Message: message, ObservedGeneration: c.Generation}
	if old := apimeta.FindStatusCondition(c.Old, kind); old != nil && old.Status == value {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	apimeta.SetStatusCondition(&c.New, condition)
}

// Keep carries a condition over as it was, if there was one.
func (c *Conditions) Keep(kind string) {
	if old := apimeta.FindStatusCondition(c.Old, kind); old != nil {
		c.New = append(c.New, *old)
	}
}

// Failed sets Ready to false, and says whether it is tried again.
func (c *Conditions) Failed(failure *Failure, retrying string) {
	if failure.Stalls {
		c.Set(meta.StalledCondition, metav1.ConditionTrue, failure.Reason, failure.Error())
	} else {
		c.Set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, retrying)
	}
	c.Set(meta.ReadyCondition, metav1.ConditionFalse, failure.Reason, failure.Error())
}

// Describe sums an object up for weir's own status.
func Describe(h *Head, conditions []metav1.Condition, revision string, suspended bool) status.Resource {
	r := status.Resource{
		Kind: h.Ref.Kind, Name: h.Namespace + "/" + h.Name, Ready: string(metav1.ConditionUnknown),
		Revision: revision, Suspended: suspended, Labels: h.Labels,
	}
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	if ready != nil && (suspended || ready.ObservedGeneration == h.Generation) {
		r.Ready, r.Reason, r.Message = string(ready.Status), ready.Reason, ready.Message
	}
	r.Waiting = r.Ready == string(metav1.ConditionUnknown) || r.Reason == meta.DependencyNotReadyReason
	return r
}

// DescribeCluster gives status.Resource's Cluster. The server is "" until it is known.
func DescribeCluster(h *Head, kubeconfig *meta.KubeConfigReference, server string) string {
	switch {
	case kubeconfig == nil:
		return ""
	case server != "":
		return server
	case kubeconfig.SecretRef != nil:
		return "secret " + h.Namespace + "/" + kubeconfig.SecretRef.Name
	}
	return "unknown"
}

// SortResources puts them in order of name, and then of kind.
func SortResources(resources []status.Resource) {
	slices.SortFunc(resources, func(a, b status.Resource) int { return strings.Compare(a.Name+" "+a.Kind, b.Name+" "+b.Kind) })
}

// StatusWriter writes the status of one object, unless that would change nothing. Calls must not overlap.
type StatusWriter struct {
	// written is the JSON of the last write, which made that version. The watch may not have brought it yet.
	written []byte
	version string
}

// LatestStatus is the live status of an object, or the last that was written if the watch has yet to bring that.
func LatestStatus[Status any](w *StatusWriter, h *Head, live Status) Status {
	order, err := resourceversion.CompareResourceVersion(h.ResourceVersion, w.version)
	var written Status
	if err != nil || order >= 0 || json.Unmarshal(w.written, &written) != nil {
		w.written = nil
		return live
	}
	return written
}

// WriteStatus replaces the status of an object, which was last seen to have a live one.
func WriteStatus[Status any](ctx context.Context, w *StatusWriter, writer kube.Writer, h *Head, live, wanted Status) error {
	known, _ := json.Marshal(LatestStatus(w, h, live)) // It was JSON a moment ago.
	next, err := json.Marshal(wanted)
	if err != nil || bytes.Equal(known, next) {
		return err
	}
	write := writer.ReplaceStatus
	if h.Ref.GroupKind == ExternalArtifact {
		// Flux's source-watcher applies this status with no force, so after a hand-back any other write would block it for ever.
		write = writer.ApplyStatus
	}
	version, err := write(ctx, h.Ref, h.UID, next)
	if err == nil {
		w.written, w.version = next, version
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
