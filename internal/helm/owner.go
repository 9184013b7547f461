package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm/sdk"
	"github.com/weir-gitops/weir/internal/object"
)

// checkOwner reads the records, and refuses a release that is another HelmRelease's.
func (r *reconciliation) checkOwner(ctx context.Context) error {
	if err := r.reread(ctx); err != nil {
		return err
	}
	owner, err := ownerOf(ctx, r.release, r.records.Back(0))
	if err != nil {
		return err
	}
	if other := r.holder(owner.mark); other != "" {
		r.worker.untrack()
		return &object.HintedError{
			Err:  fmt.Errorf("release %s belongs to %s", r.release.Name, other),
			Hint: "Give one of them another releaseName, or remove one.",
		}
	}
	return r.checkFlux(owner)
}

// checkFlux refuses a release of Flux v2's, unless told to adopt it. One that Flux has taken from this HelmRelease
// is taken back only by a new spec, or the two would fight.
func (r *reconciliation) checkFlux(owner releaseOwner) error {
	if owner.flux == "" {
		return nil
	}
	taken := owner.mark == markOf(r.id)
	r.adopting = r.adopts() && (!taken || r.status.ObservedGeneration != r.live.Generation)
	if r.adopting {
		return nil
	}
	r.worker.untrack()
	if taken {
		return &object.HintedError{
			Err:  fmt.Errorf("release %s has been adopted by %s", r.release.Name, owner.flux),
			Hint: "Remove this HelmRelease: the release will not be uninstalled. " + adoptHint + " Then change its spec.",
		}
	}
	return &object.HintedError{
		Err:  fmt.Errorf("release %s belongs to %s", r.release.Name, owner.flux),
		Hint: "Suspend that first. " + adoptHint,
	}
}

// claim marks the release as this HelmRelease's, and adds the finalizer, so that a deletion is not missed.
func (r *reconciliation) claim(ctx context.Context) error {
	if err := r.checkOwner(ctx); err != nil {
		return err
	}
	r.owns = true
	release, source := r.release.Name.String(), r.host.Owner.Label()
	marks := map[string]*string{releaseAnnotation: &release, sourceMark: &source}
	if r.memory.hr.recorded() != r.release.Name {
		marks[object.UninstallAnnotation] = nil // The answer was about the old release.
	}
	if !slices.Contains(r.live.Finalizers, finalizer) || r.live.Annotations[releaseAnnotation] != release ||
		r.live.Annotations[sourceMark] != source {
		if err := r.mark(ctx, append(withoutFinalizer(r.live), finalizer), marks); err != nil {
			return err
		}
	}
	if r.adopting {
		return nil // The release is Flux's until an upgrade has made a record with the labels.
	}
	return r.label(ctx, r.ownerLabels())
}

// holder names the other HelmRelease that a mark stands for, if it still wants the release.
func (r *reconciliation) holder(mark string) string {
	if mark == "" || mark == markOf(r.id) {
		return ""
	}
	for _, id := range r.controller.naming(r.release.Name, r.id) {
		if markOf(id) == mark {
			return id.String()
		}
	}
	if namespace, name, _ := strings.Cut(mark, "."); !r.host.Allows(object.ID{Namespace: namespace}) {
		return kube.HelmReleases.At(namespace, name).ID().String() + ", which weir may not read"
	}
	return ""
}

func (r *reconciliation) ownerLabels() map[string]string {
	return map[string]string{ownerLabel: markOf(r.id), sourceMark: r.host.Owner.Label()}
}

func (r *reconciliation) labelsFor(revision int) map[string]string {
	labels := r.ownerLabels()
	labels[inputsLabel], labels[revisionLabel] = r.inputs.digest(), strconv.Itoa(revision)
	return labels
}

// label adds to the last record any of the labels that it lacks.
func (r *reconciliation) label(ctx context.Context, labels map[string]string) error {
	last, patch := r.records.Back(0), object.Fields{}
	for key, value := range labels {
		if last.Revision > 0 && last.Labels[key] != value {
			patch.Set(value, "metadata", "labels", key)
		}
	}
	if len(patch) == 0 {
		return nil
	}
	if _, err := r.controller.writer().Merge(ctx, last.Ref, patch, last.ResourceVersion); err != nil {
		return fmt.Errorf("cannot label %s: %w", last.ID(), err)
	}
	return r.reread(ctx)
}

// ownRecord is the release's last, or none if the release is not marked as this HelmRelease's.
func ownRecord(ctx context.Context, release *sdk.Release, id object.ID) (sdk.Record, error) {
	records, err := release.Records(ctx)
	if err != nil {
		return sdk.Record{}, err
	}
	if owner, err := ownerOf(ctx, release, records.Back(0)); !owner.is(id) {
		return sdk.Record{}, err
	}
	return records.Back(0), nil
}

// releaseOwner is who has marked a release as theirs.
type releaseOwner struct {
	// mark stands for a HelmRelease: it is weir's on the record, or else helm-operator's on the objects.
	mark string
	// flux names the HelmRelease of Flux v2 that made the last revision, if one did.
	flux string
}

func (o releaseOwner) is(id object.ID) bool { return o.mark == markOf(id) && o.flux == "" }

// ownerOf finds who has marked a release. Unless weir made the record it looks at the objects too, since any helm
// copies the labels of the record before.
func ownerOf(ctx context.Context, release *sdk.Release, record sdk.Record) (releaseOwner, error) {
	owner := releaseOwner{mark: record.Labels[ownerLabel]}
	if record.Revision == 0 || owner.mark != "" && stamped(record) {
		return owner, nil
	}
	members, err := release.MembersOf(ctx, record)
	if err != nil {
		return releaseOwner{}, err
	}
	for _, m := range members {
		live, err := release.Find(ctx, m.Ref)
		if err != nil {
			return releaseOwner{}, fmt.Errorf("cannot tell whose release %s is: %w", release.Name, err)
		} else if live == nil {
			continue
		}
		if release.MarksOrNone(live) {
			owner.flux = engine.FluxReleaseClaim(live, owner.mark != "")
		}
		if antecedent, marked := antecedentOf(live); marked && owner.mark == "" && owner.flux == "" {
			owner.mark = markOf(antecedent)
		}
		if owner != (releaseOwner{}) {
			break
		}
	}
	return owner, nil
}

// writeMarks changes a HelmRelease's metadata, if it is still as it was read. A nil annotation is removed.
func writeMarks(
	ctx context.Context, client *kube.Client, live *kube.Live, finalizers []string, annotations map[string]*string,
) (*kube.Live, error) {
	patch := object.Fields{}
	patch.Set(finalizers, "metadata", "finalizers")
	for key, value := range annotations {
		patch.Set(value, "metadata", "annotations", key)
	}
	written, err := Writer(client).Merge(ctx,
		kube.HelmReleases.At(live.Namespace, live.Name), patch, live.ResourceVersion)
	return written.Live, err
}

// mark writes the HelmRelease's finalizers and annotations. If it has changed since it was read, another reconcile is
// queued.
func (r *reconciliation) mark(ctx context.Context, finalizers []string, annotations map[string]*string) error {
	live, err := writeMarks(ctx, r.host.Client, r.live, finalizers, annotations)
	if apierrors.IsConflict(err) {
		r.worker.enqueue(checkAll, r.began)
		return pause{error: errors.New("it has just changed")}
	} else if err != nil {
		return fmt.Errorf("cannot write its finalizer: %w", err)
	}
	r.live = live
	return nil
}

func withoutFinalizer(live *kube.Live) []string {
	return slices.DeleteFunc(slices.Clone(live.Finalizers), func(name string) bool { return name == finalizer })
}

// Marked reports whether a source has put its marks on a HelmRelease.
func Marked(live *kube.Live, source object.Owner) bool {
	return live.Annotations[sourceMark] == source.Label()
}

// Unmark removes a source's marks and finalizer from a HelmRelease, and leaves the release as it is.
func Unmark(ctx context.Context, client *kube.Client, live *kube.Live) error {
	_, err := writeMarks(ctx, client, live, withoutFinalizer(live), map[string]*string{
		sourceMark: nil, releaseAnnotation: nil,
	})
	return err
}
