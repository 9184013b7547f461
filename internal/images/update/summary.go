package update

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// summary is the automation's state that other goroutines read. It does not change once published.
type summary struct {
	status.Automation
	problems []object.Problem
}

// Status returns the state of the scans, and the problems. It may be called from any goroutine.
func (a *Automation) Status() (status.Automation, []object.Problem) {
	if s := a.summary.Load(); s != nil {
		return s.Automation, s.problems
	}
	return status.Automation{Registries: []status.Registry{}}, nil
}

func (a *Automation) publish() {
	s := &summary{Automation: status.Automation{Off: a.whyOff(), Registries: []status.Registry{}}}
	hosts := map[string]*status.Registry{}
	told := map[string]bool{}
	unreleased := map[containerKey]string{}
	for _, of := range a.subjects {
		s.problems = append(s.problems, of.Problems(of.name)...)
		if of.isAutomated() {
			s.Workloads++
		}
		for i := range of.Containers {
			key := containerKey{of.item.ID, of.Containers[i].Name}
			img := a.tracked[key]
			if img == nil {
				continue
			}
			if err := cmp.Or(img.refusal, img.pushErr); err != nil {
				unreleased[key] = "automation cannot commit it: " + err.Error()
			} else if img.proposed {
				unreleased[key] = "it waits for review on branch " + a.Runner.PushBranch
				s.InReview++
			}
			img.count(hosts)
			s.problems = append(s.problems, img.problems(told)...)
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
	old := a.summary.Swap(s)
	if old == nil || !slices.Equal(old.problems, s.problems) {
		a.Changed(s.problems)
	}
}

func (img *trackedImage) count(hosts map[string]*status.Registry) {
	if hosts[img.host] == nil {
		hosts[img.host] = &status.Registry{Host: img.host, Scanned: img.scanned}
	}
	r := hosts[img.host]
	r.Images++
	if img.err != nil {
		r.Failing++
	}
	if img.scanned.Before(r.Scanned) {
		r.Scanned = img.scanned
	}
}

// problems returns those of one image. A failure that many images share is returned only once, and noted in told.
func (img *trackedImage) problems(told map[string]bool) (problems []object.Problem) {
	once := func(key string, p object.Problem) {
		if !told[key] {
			told[key] = true
			problems = append(problems, p)
		}
	}
	if failure, known := errors.AsType[*registry.Error](img.err); known && !failure.RetryAt.IsZero() {
		once(img.host, app.Problem(img.err))
	} else if img.err != nil {
		once(img.err.Error(), img.problem(object.Error, img.err))
	} else if img.stall != "" {
		problems = append(problems, img.problem(object.Warning, stalled(img.container, img.stall)))
	}
	if img.pushErr != nil {
		once("", app.Problem(fmt.Errorf("automation cannot commit: %w", img.pushErr)))
	}
	if img.refusal != nil {
		problems = append(problems,
			img.problem(object.Error, fmt.Errorf("automation cannot release %s: %w", img.next, img.refusal)))
	}
	return problems
}
