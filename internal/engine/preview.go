package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Content is an object less what the server and its controllers write.
func Content(live *kube.Live) object.Fields {
	if live == nil {
		return nil
	}
	fields := live.Fields()
	object.StripServerFields(fields)
	return fields
}

// SameContent reports whether two versions of an object differ only in that.
func SameContent(a, b *kube.Live) bool { return reflect.DeepEqual(Content(a), Content(b)) }

// preview makes the outcome of a dry run from the server's answer.
func (a *application) preview(ctx context.Context, o outcome, after *kube.Live) (outcome, error) {
	if !a.repairs() {
		return a.reportDrift(after), nil
	}
	if a.live == nil {
		return a.compare(o, after.Fields()), nil
	}
	// A real run would take these fields over, and so remove them.
	removed := after.Owned(a.isPreviousOwner).Difference(after.Owned(func(entry kube.Entry) bool {
		return !a.isPreviousOwner(entry)
	}))
	if a.run.config.Drift == Strict {
		removed = removed.Union(a.addedByHand(after, func(kube.Entry) bool { return true }))
	} else {
		o.drift = a.additions(after)
	}
	return a.compare(o, a.without(ctx, after, removed)), nil
}

// without removes fields from a dry run's answer, and has the server fill in its defaults again.
func (a *application) without(ctx context.Context, live *kube.Live, removed *fieldpath.Set) object.Fields {
	fields := live.Fields()
	if removed.Empty() {
		return fields
	}
	// As in the server, a field goes with all that is in it, unless any of that has another owner.
	kept := fieldpath.NewSet()
	for field := range live.Owned(func(kube.Entry) bool { return true }).Difference(removed).All() {
		for i := range field {
			kept.Insert(field[:i+1].Copy())
		}
	}
	var gone []fieldpath.Path
	for field := range removed.Difference(kept).All() {
		gone = append(gone, field.Copy())
	}
	// A list item goes before its keys, without which it cannot be found.
	slices.SortFunc(gone, func(a, b fieldpath.Path) int { return len(a) - len(b) })
	for _, field := range gone {
		if path, found := pathIn(fields, field); found {
			drop(fields, path)
		}
	}
	if defaulted, err := a.writer.Update(ctx, a.ref, fields); err == nil {
		return defaulted.Fields()
	}
	return fields
}

// compare adds the diff from the live object, and finds the object unchanged if there is none.
func (a *application) compare(o outcome, after object.Fields) outcome {
	object.StripServerFields(after)
	name := a.run.name(a.ID)
	before := Content(a.live)
	if a.live != nil && a.replacesRun() { // The next run has no defaults yet, so those of the last are left out.
		before = a.asApplied(before)
	}
	o.diff = show.Diff(show.Side{Label: "live/" + name, Fields: before}, show.Side{Label: "git/" + name, Fields: after},
		show.Hidden{Paths: append(a.entry.SecretPaths(), a.SecretPaths...), Values: a.run.pass.Secrets})
	if o.diff == "" {
		o.action = status.Unchanged
	}
	o.repair = a.why == drifted && o.diff != ""
	return o
}

// asApplied drops from the live object's content the fields that weir has not applied, such as defaults.
func (a *application) asApplied(content object.Fields) object.Fields {
	applied := []object.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}}
	for field := range a.live.Owned(a.ours).Leaves().All() {
		if path, found := pathIn(content, field); found {
			applied = append(applied, path)
		}
	}
	keepOnly(map[string]any(content), nil, applied)
	return content
}

// excuseInDryRun shows the manifest itself if the server refuses it only for want of what the same change makes.
func (a *application) excuseInDryRun(err error) (outcome, bool) {
	if !a.run.pass.DryRun {
		return outcome{}, false
	}
	_, unserved := errors.AsType[*kube.NotServedError](err)
	needs := a.run.desired.needs(a.Item)
	i := slices.IndexFunc(needs, func(need object.ID) bool {
		switch action := a.run.outcomeOf(need).action; need.GroupKind {
		case object.Namespace:
			return action == status.Created && kube.MissingNamespace(err)
		case object.CRD:
			return action.Changes() && (unserved || kube.Invalid(err))
		default:
			absent := apierrors.IsNotFound(err) && !kube.MissingNamespace(err)
			return action == status.Created && (absent || kube.MissingAccount(err) || kube.MissingClass(err))
		}
	})
	if i < 0 {
		return outcome{}, false
	}
	o := outcome{action: status.Created, detail: "not checked by the server, since it needs " + a.run.name(needs[i])}
	if a.live != nil {
		o.action = status.Configured
	}
	return a.compare(o, a.manifest()), true
}
