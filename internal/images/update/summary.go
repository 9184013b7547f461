package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// summary is the automation's state as others see it. It does not change.
type summary struct {
	status.Automation
	problems []object.Problem
}

// Status may be called from any goroutine.
func (a *Automation) Status() (status.Automation, []object.Problem) {
	if s := a.summary.Load(); s != nil {
		return s.Automation, s.problems
	}
	return status.Automation{Registries: []status.Registry{}}, nil
}

func (a *Automation) publish() {
	s := &summary{Automation: status.Automation{Off: a.whyOff(), Registries: []status.Registry{}}}
	hosts, told, unreleased := map[string]*status.Registry{}, map[string]bool{}, map[watchKey]string{}
	for _, of := range a.subjects {
		s.problems = append(s.problems, of.Problems(of.name)...)
		if of.automatic() {
			s.Workloads++
		}
		for i := range of.Containers {
			key := watchKey{of.item.ID, of.Containers[i].Name}
			if w := a.watches[key]; w != nil {
				if err := cmp.Or(w.refusal, w.pushErr); err != nil {
					unreleased[key] = "automation cannot commit it: " + err.Error()
				} else if w.proposed {
					unreleased[key], s.InReview = "it waits for review on branch "+a.Runner.PushBranch, s.InReview+1
				}
				w.count(hosts)
				s.problems = append(s.problems, w.problems(told)...)
			}
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		s.Registries = append(s.Registries, *hosts[host])
	}
	if err := a.Runner.Registry.CacheFault(); err != nil {
		s.problems = append(s.problems, object.Problem{
			Severity: object.Warning, Message: err.Error(), Hint: "Give a writable --cache-dir.",
		})
	}
	a.Runner.unreleased.Store(&unreleased)
	s.problems = slices.Compact(s.problems)
	if old := a.summary.Swap(s); old == nil || !slices.Equal(old.problems, s.problems) {
		a.Changed(s.problems)
	}
}

func (w *watch) count(hosts map[string]*status.Registry) {
	if hosts[w.host] == nil {
		hosts[w.host] = &status.Registry{Host: w.host, Scanned: w.scanned}
	}
	r := hosts[w.host]
	r.Images++
	if w.err != nil {
		r.Failing++
	}
	if w.scanned.Before(r.Scanned) {
		r.Scanned = w.scanned
	}
}

// problems tells only once of a trouble that many share.
func (w *watch) problems(told map[string]bool) (problems []object.Problem) {
	once := func(key string, p object.Problem) {
		if !told[key] {
			told[key], problems = true, append(problems, p)
		}
	}
	if failure, known := errors.AsType[*registry.Error](w.err); known && !failure.RetryAt.IsZero() {
		once(w.host, app.Problem(w.err))
	} else if w.err != nil {
		once(w.err.Error(), w.problem(object.Error, w.err))
	} else if w.stall != "" {
		problems = append(problems, w.problem(object.Warning, stalled(w.container, w.stall)))
	}
	if w.pushErr != nil {
		once("", app.Problem(fmt.Errorf("automation cannot commit: %w", w.pushErr)))
	}
	if w.refusal != nil {
		problems = append(problems,
			w.problem(object.Error, fmt.Errorf("automation cannot release %s: %w", w.next, w.refusal)))
	}
	return problems
}

// Checks tells the doctor whether automation can work. It says nothing if there is none.
func (a *Automation) Checks(ctx context.Context) (checks []status.Check) {
	s, _ := a.Status()
	if s.Workloads == 0 {
		return nil
	} else if s.Off != "" {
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
