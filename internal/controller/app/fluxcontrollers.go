package app

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
)

// fluxControllers are the programs that act on the kinds of Flux v2 which deploy something.
var fluxControllers = []struct{ group, program string }{
	{"kustomize.toolkit.fluxcd.io", "kustomize-controller"},
	{"helm.toolkit.fluxcd.io", "helm-controller"},
}

// leaseCheck is whether one of those programs ran when its Lease was last read.
type leaseCheck struct {
	runs  bool
	asked time.Time
}

// warnOfMissingControllers warns of the first object of each kind that has been applied to no effect, since nothing acts on it.
func (s *Session) warnOfMissingControllers(ctx context.Context, desired *engine.Desired) (warnings []object.Problem) {
	for _, controller := range fluxControllers {
		first, count := desired.InGroup(controller.group)
		if count == 0 || s.controllerRuns(ctx, controller.program) {
			continue
		}
		message := "deploys nothing, since no " + controller.program + " of Flux v2 runs in the cluster"
		if count > 1 {
			message += fmt.Sprintf("; nor do %d more of its kind", count-1)
		}
		warnings = append(warnings, object.Problem{
			Severity: object.Warning, Origin: first.Origin, ID: desired.Names.Of(first.ID), Message: message,
			Hint: "To have weir run the objects of Flux v2, use: weir run --flux-v2",
		})
	}
	return warnings
}

// controllerRuns goes by the program's Lease, whose name may end in a hash of its label selector.
// If weir may not look for that, it takes the program to run.
func (s *Session) controllerRuns(ctx context.Context, program string) bool {
	const remembered = time.Minute
	if known := s.leaseChecks[program]; time.Since(known.asked) < remembered {
		return known.runs
	}
	held, err := s.spec.Client.LeaseIsHeld(ctx, program+"-leader-election")
	s.leaseChecks[program] = leaseCheck{runs: held || err != nil, asked: time.Now()}
	return s.leaseChecks[program].runs
}
