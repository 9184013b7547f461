package kustomization

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// delivery reads the annotations for promotion and rollback. Unless they ask for either, the app makes no commits,
// whatever its workloads say. The error says why some of them have no effect.
func (p *plan) delivery() (policy workload.Delivery, commits bool, err error) {
	policy, err = policy.With(p.Annotations)
	switch {
	case policy == workload.Delivery{} || p.source == nil:
		return policy, false, err
	case p.source.ID.GroupKind != toolkit.GitRepository:
		return policy, false, errors.New("nothing is promoted or rolled back, since its source is not a GitRepository")
	case p.source.ID.Namespace != p.Namespace: // The right to read another namespace's repo is no right to push to it.
		return policy, false, fmt.Errorf("nothing is promoted or rolled back, since %s is in another namespace",
			toolkit.Name(p.source.ID))
	}
	if bad := (git.Ref{Branch: p.Annotations[object.PushBranchAnnotation]}).Check(); bad != nil {
		return policy, false, fmt.Errorf("nothing is promoted or rolled back: %s: %w", object.PushBranchAnnotation, bad)
	}
	return policy, true, err
}

// committer makes the commits and the tags of every Kustomization.
var committer = git.Person{Name: "weir", Email: "weir@localhost"}

// commitsOf says how an app commits, with the login of its source.
func (k *Kustomizations) commitsOf(p *plan) update.Config {
	policy, commits, _ := p.delivery() // The app's warnings have the error.
	if !commits {
		return update.Config{}
	}
	return update.Config{
		Delivery: policy, PushBranch: p.Annotations[object.PushBranchAnnotation],
		Committer: committer,
		Upstream: &update.Upstream{
			WhyReadOnly: p.source.WhyReadOnly, NoRemoteBases: k.env.NoRemoteBases, Hooks: p.overlay.Hooks,
			Pushed: func(ctx context.Context) { k.sources.Pushed(ctx, p.source) },
		},
	}
}

// problems returns the warnings of the app, and those about its Kustomization's annotations.
func (r *run) problems() []object.Problem {
	problems := r.warnings()
	if _, _, err := r.delivery(); err != nil {
		problems = append(problems, object.Problem{Severity: object.Warning, ID: toolkit.Name(r.ID()), Message: err.Error()})
	}
	return problems
}

// recordCommit tells the Alerts of a promotion or a rollback as soon as it is pushed.
func (k *Kustomizations) recordCommit(r *run, report *status.ImageUpdate) {
	if len(report.Stages) > 1 {
		return
	}
	event := toolkit.Event{Of: &r.Head, Controller: toolkit.KustomizeController, Reason: "Promoted", Message: report.Headline()}
	if report.Kind != status.Promotion {
		event.Reason, event.Failure = "RolledBack", report.Kind == status.AutomaticRollback
	}
	k.env.Events.Record(event)
}
