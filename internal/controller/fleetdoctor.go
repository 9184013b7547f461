package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

// Doctor checks what all apps depend on, and names those that are not ready. The rights of each take a check of that app.
func (f *Fleet) Doctor(ctx context.Context) []status.Check {
	report := f.Status(ctx)
	checks := f.checkProcess(ctx, report)
	if idle, is := errors.AsType[*NotLeadingError](f.leading()); is {
		return append(checks, status.Check{Name: "apps", Verdict: status.Fail, Message: idle.Message, Hint: idle.Hint})
	}
	for _, replica := range report.Replicas {
		if replica.Error != "" {
			checks = append(checks, status.Check{Name: "replicas", Verdict: status.Fail, Message: replica.Error})
		}
	}
	checks = slices.Concat(checks, checkResources("sources", report.Sources), checkResources("apps", report.Apps))
	if len(report.Releases) > 0 {
		checks = append(checks, checkResources("releases", report.Releases)...)
	}
	return checks
}

// checkProcess has nothing for a team, which cannot put the process right.
func (f *Fleet) checkProcess(ctx context.Context, report status.Source) []status.Check {
	if f.scope != nil {
		return nil
	}
	config := f.controller.config
	spec := &app.Spec{Client: config.Client, State: config.Client}
	spec.Owner = config.Name
	checks := spec.DoctorOfProcess(ctx, report.Watches, report.Objects.Total)
	for _, problem := range f.frontend.Problems() {
		checks = append(checks, status.Check{
			Name: "flux", Verdict: status.Verdict(problem.Severity), Message: problem.Message, Hint: problem.Hint,
		})
	}
	return checks
}

func checkResources(name string, resources []status.Resource) (checks []status.Check) {
	for _, r := range resources {
		check := status.Check{Name: name, Verdict: status.Fail, Message: r.Kind + " " + r.Name + ": " + r.Message}
		if name == "apps" {
			check.Hint = "To check its rights too: weir doctor --app " + r.Name
		}
		if r.Waiting {
			check.Verdict = status.Warn
		}
		if !r.IsReady() && !r.Suspended {
			checks = append(checks, check)
		}
	}
	if len(checks) > 0 {
		return checks
	}
	message := fmt.Sprintf("all %d are ready or suspended", len(resources))
	return []status.Check{{Name: name, Verdict: status.Pass, Message: message}}
}
