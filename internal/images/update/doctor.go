package update

import (
	"context"
	"fmt"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

// Checks tells the doctor whether automation can work. It says nothing if there is none.
func (a *Automation) Checks(ctx context.Context) (checks []status.Check) {
	s, _ := a.Status()
	if s.Workloads == 0 {
		return nil
	}
	if s.Off != "" {
		return []status.Check{{
			Name:    "automation",
			Verdict: status.Warn,
			Message: "workloads are marked as automated, but " + s.Off,
		}}
	}
	for _, r := range s.Registries {
		check := status.Check{Name: "registry", Verdict: status.Pass, Message: r.Host + " answers"}
		if r.Failing > 0 {
			check.Verdict = status.Fail
			check.Message = fmt.Sprintf("%s: %d of %d scans fail", r.Host, r.Failing, r.Images)
			check.Hint = "See why with: weir status"
		} else if r.Scanned.IsZero() {
			check.Verdict, check.Message = status.Warn, r.Host+": the first scan has not ended"
		}
		checks = append(checks, check)
	}
	if err := a.Runner.mayPush(ctx); err != nil {
		problem := app.Problem(err)
		return append(checks, status.Check{
			Name: "push", Verdict: status.Fail, Message: problem.Message, Hint: problem.Hint,
		})
	}
	return append(checks, status.Check{
		Name:    "push",
		Verdict: status.Pass,
		Message: "the git credentials may write; a branch's protection shows only with a real push",
	})
}

func (r *Runner) mayPush(ctx context.Context) error {
	head, err := r.spec.Repo().Fetch(ctx)
	if err != nil {
		return err
	}
	mirror, err := r.spec.Repo().Mirror()
	if err != nil {
		return err
	}
	return mirror.MayPush(ctx, head.Commit)
}
