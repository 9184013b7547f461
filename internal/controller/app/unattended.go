package app

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// controllers are the programs that act on the kinds of Flux v2 which deploy something, by API group.
var controllers = map[string]struct{ program, hint string }{
	"kustomize.toolkit.fluxcd.io": {"kustomize-controller", "To have weir run the objects of Flux v2, use: weir run --flux-v2"},
	"helm.toolkit.fluxcd.io":      {"helm-controller", "To have weir run the objects of Flux v2, use: weir run --flux-v2"},
}

// attendance remembers for a short while which of those programs run. Only a pass uses it.
type attendance map[string]attended

type attended struct {
	runs  bool
	asked time.Time
}

// unattended warns of the first object of each kind that has been applied to no effect, since nothing acts on it.
func (t *Session) unattended(ctx context.Context, desired *engine.Desired) (warnings []object.Problem) {
	for group, controller := range controllers {
		first, count := desired.InGroup(group)
		if count == 0 || t.controllerRuns(ctx, controller.program) {
			continue
		}
		message := "deploys nothing, since no " + controller.program + " of Flux v2 runs in the cluster"
		if count > 1 {
			message += fmt.Sprintf("; nor do %d more of its kind", count-1)
		}
		warnings = append(warnings, object.Problem{
			Severity: object.Warning, Origin: first.Origin, ID: desired.Names.Of(first.ID), Message: message, Hint: controller.hint,
		})
	}
	return warnings
}

// controllerRuns goes by the program's Lease, whose name may end in a hash of its label selector.
// If weir may not look for that, it takes the program to run.
func (t *Session) controllerRuns(ctx context.Context, program string) bool {
	const remembered = time.Minute
	if known := t.attendance[program]; time.Since(known.asked) < remembered {
		return known.runs
	}
	held, err := t.spec.Client.LeaseIsHeld(ctx, program+"-leader-election")
	t.attendance[program] = attended{runs: held || err != nil, asked: time.Now()}
	return t.attendance[program].runs
}
