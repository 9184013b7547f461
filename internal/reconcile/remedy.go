package reconcile

import (
	"context"

	"github.com/weir-gitops/weir/internal/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// remediable reports whether a change that the server refuses as it stands can be made another way.
func (a *application) remediable(err error) bool {
	return err != nil && (a.staleStrategy(err) != "" || a.Recreate && a.replaceable() && len(kube.ImmutableFields(err)) > 0)
}

// staleStrategy names the strategy, if the server refuses a new one because of the rollingUpdate that it defaulted for the old.
func (a *application) staleStrategy(err error) string {
	for _, strategy := range []string{"strategy", "updateStrategy"} {
		if a.ID.Group == "apps" && kube.Rejects(err, "spec."+strategy+".rollingUpdate") {
			if wanted := a.manifest().Map("spec", strategy); wanted.Text("type") != "" && wanted["rollingUpdate"] == nil {
				return strategy
			}
		}
	}
	return ""
}

func (a *application) remedy(ctx context.Context, fields object.Fields, live *kube.Live, refusal error) (outcome, error) {
	if strategy := a.staleStrategy(refusal); strategy != "" {
		return a.switchStrategy(ctx, fields, live, strategy)
	}
	return a.recreate(ctx, live)
}

// switchStrategy clears rollingUpdate in place. Nobody owns a default, so no apply can.
func (a *application) switchStrategy(ctx context.Context, fields object.Fields, live *kube.Live, strategy string) (outcome, error) {
	wanted := fields.Text("spec", strategy, "type")
	patch := object.Fields{}
	patch.Set(map[string]any{"type": wanted, "rollingUpdate": nil}, "spec", strategy)
	if a.writer.DryRun {
		// Dry runs do not add up, so the rest is tried under the old strategy.
		fields.Set(live.Fields().Text("spec", strategy, "type"), "spec", strategy, "type")
		written, err := a.writer.Apply(ctx, a.ref, fields, live.ResourceVersion)
		if err != nil {
			return outcome{}, err
		}
		after := written.Fields()
		after.Set(map[string]any{"type": wanted}, "spec", strategy)
		return a.compare(outcome{action: status.Configured}, after), nil
	}
	written, err := a.writer.Merge(ctx, a.ref, patch, live.ResourceVersion)
	if err == nil {
		live, err = a.takeFrom(ctx, written.Live)
	}
	if err != nil {
		return outcome{}, err
	}
	return a.send(ctx, fields, live.ResourceVersion)
}
