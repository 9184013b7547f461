package sdk

import (
	"context"
	"fmt"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/weir-gitops/weir/internal/chart"
	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
)

// CRDs gives what is in the crds directories of a chart, and of the dependencies that the values enable.
func (r *Release) CRDs(ctx context.Context, c chart.Chart, values Values) (members []Member, err error) {
	loaded, err := c.Load()
	if err != nil || len(loaded.CRDObjects()) == 0 {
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
			m.Template, members = file.Filename, append(members, m)
		}
	}
	return members, nil
}

// Lacks reports whether a CRD is to be written, and gives the live one. One that a weir source applies is left to that.
func (r *Release) Lacks(ctx context.Context, crd Member, upgrade bool) (*kube.Live, bool, error) {
	live, err := r.Find(ctx, crd.Ref)
	if live == nil {
		return nil, err == nil, err
	}
	return live, upgrade && live.Labels[object.OwnerLabel] == "" && !Covers(live.Fields(), crd.Fields), nil
}

// ApplyCRDs creates those that are missing, and if told to, brings the others up to date. It returns those that it changed.
func (r *Release) ApplyCRDs(ctx context.Context, c chart.Chart, values Values, upgrade bool) (changed []object.ID, err error) {
	crds, err := r.CRDs(ctx, c, values)
	if err != nil {
		return nil, err
	}
	var waits []awaited
	for _, crd := range crds {
		live, lacking, err := r.Lacks(ctx, crd, upgrade)
		if lacking {
			var written kube.Written
			written, err = kube.Writer{Client: r.cluster.Client, Manager: Manager}.Apply(ctx, crd.Ref, crd.Fields, "")
			lacking = err == nil && (live == nil || written.Generation != live.Generation)
		}
		if err != nil {
			return changed, fmt.Errorf("%s: %w", crd.Template, err)
		}
		if lacking {
			changed, waits = append(changed, crd.ID()), append(waits, r.ready(ctx, crd.Ref), r.served(ctx, crd))
		}
	}
	if err = r.await(ctx, waits, time.Minute, false); len(changed) > 0 {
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
