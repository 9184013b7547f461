package sdk

import (
	"context"
	"fmt"
	"reflect"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// CRDs gives what is in the crds directories of a chart, and of the dependencies that the values enable.
func (r *Release) CRDs(ctx context.Context, c chart.Chart, values Values) (members []Member, err error) {
	if !c.HasCRDs {
		return nil, nil
	}
	loaded, err := c.Load()
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, Clone(values)); err != nil {
		return nil, err
	}
	for _, file := range loaded.CRDObjects() {
		more, err := r.place(ctx, string(file.File.Data), false)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Filename, err)
		}
		for _, m := range more {
			object.StripServerFields(m.Fields)
			m.Template = file.Filename
			members = append(members, m)
		}
	}
	return members, nil
}

// CRDOptions say what becomes of the CRDs that exist already.
type CRDOptions struct {
	// Upgrade makes them equal to the chart's.
	Upgrade bool
	// Orphaned reports whether one has left the source's files, and would be pruned.
	Orphaned func(object.ID, *kube.Live) bool
	Admit    Admit
	// Labels go on each that is written. With OnlyCRDs, any other kind of object in those directories is passed over.
	Labels   map[string]string
	OnlyCRDs bool
}

// Lacks reports whether a CRD is to be written, and gives the live one. One that a weir source applies is left to that.
func (r *Release) Lacks(ctx context.Context, crd Member, o CRDOptions) (*kube.Live, bool, error) {
	live, err := r.Find(ctx, crd.Ref)
	switch {
	case live == nil:
		return nil, err == nil, err
	case !o.Upgrade, live.Labels[object.OwnerLabel] != "" && !o.Orphaned(crd.ID(), live), sameCRD(live, crd.Fields):
		return live, false, nil
	}
	_, err = o.Admit(ctx, []Member{crd})
	return live, err == nil, err
}

// sameCRD reports whether a live CRD has all that the chart's has, and nothing that only an earlier one had.
func sameCRD(live *kube.Live, wanted object.Fields) bool {
	fields := live.Fields()
	// The versions are one atomic list, in which even an empty mapping has a meaning.
	if !engine.Covers(fields, wanted) || !reflect.DeepEqual(wanted.Get("spec", "versions"), fields.Get("spec", "versions")) {
		return false
	}
	for field := range live.Owned(wroteCRD).Leaves().All() {
		var path []string
		for _, step := range field {
			if step.FieldName == nil {
				break
			}
			path = append(path, *step.FieldName)
		}
		if wanted.Get(path...) == nil {
			return false
		}
	}
	return true
}

// wroteCRD reports whether a field manager made a CRD, and did not only add to it as a CA injector does.
func wroteCRD(entry kube.Entry) bool {
	return engine.Deployed(entry) || kube.FieldsOf(entry).Has(fieldpath.MakePathOrDie("spec", "group"))
}

// applyCRD reports whether it changed the CRD's spec.
func (r *Release) applyCRD(ctx context.Context, crd Member, o CRDOptions) (bool, error) {
	live, lacking, err := r.Lacks(ctx, crd, o)
	switch {
	case err != nil:
		return false, err
	case !lacking && o.Orphaned(crd.ID(), live):
		return false, r.disown(ctx, crd.Ref, object.Fields{})
	case !lacking:
		return false, nil
	case live != nil:
		if err := r.takeFields(ctx, crd.Ref, wroteCRD); err != nil {
			return false, err
		}
	}
	written, err := r.writer().Apply(ctx, crd.Ref, crd.Fields, "")
	if err != nil {
		return false, fmt.Errorf("%s: %w", crd.Template, err)
	}
	return live == nil || written.Generation != live.Generation, nil
}

// ApplyCRDs creates the chart's missing CRDs, and with Upgrade brings the others up to date. It returns those that it
// changed.
func (r *Release) ApplyCRDs(
	ctx context.Context, c chart.Chart, values Values, o CRDOptions,
) (changed []object.ID, err error) {
	crds, err := r.CRDs(ctx, c, values)
	if err != nil {
		return nil, err
	}
	var waits []awaited
	for _, crd := range crds {
		if o.OnlyCRDs && crd.GroupKind != object.CRD {
			continue
		}
		for key, value := range o.Labels {
			crd.Fields.Set(value, "metadata", "labels", key)
		}
		r.crds = append(r.crds, crd.ID())
		written, err := r.applyCRD(ctx, crd, o)
		if err != nil {
			return changed, err
		}
		if written {
			changed = append(changed, crd.ID())
			waits = append(waits, r.ready(ctx, crd.Ref), r.served(ctx, crd))
		}
	}
	err = r.await(ctx, waits, time.Minute, false)
	if len(changed) > 0 {
		r.Since = time.Now()
	}
	return changed, err
}

// served waits for discovery, which follows a CRD's being established.
func (r *Release) served(ctx context.Context, crd Member) awaited {
	kind := object.DefinitionOf(crd.Fields).GroupKind
	var versions []string
	for _, version := range crd.Fields.Maps("spec", "versions") {
		if version["served"] == true {
			versions = append(versions, version.Text("name"))
		}
	}
	return awaited{crd.Ref, func() object.Health {
		for _, version := range versions {
			if _, err := r.resource(ctx, kind, version); err != nil {
				return object.Health{Condition: object.Progressing, Reason: err.Error()}
			}
		}
		return done
	}}
}
