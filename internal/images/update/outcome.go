package update

import (
	"cmp"
	"errors"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Outcome is a job's report, and what there is to follow into the cluster.
type Outcome struct {
	status.ImageUpdate
	intents []*intent
	// err is why the job as a whole failed.
	err error
	// unmerged is set if the job leaves anything on the branch for review that the synced one lacks.
	unmerged bool
	// automatic is set if a policy made the commit, and not a request.
	automatic bool
}

// conclude reports each workload, and how the commit went.
func (o *Outcome) conclude(err error) {
	var causes []string
	for _, in := range o.intents {
		updated := status.Updated{ID: in.name, Updates: in.shown(), Files: in.Files}
		if in.Err != nil {
			o.Problems = append(o.Problems, in.problem(object.Error, in.Err))
		}
		if in.Err != nil || err != nil {
			continue
		}
		for _, warning := range in.warnings {
			o.Problems = append(o.Problems, in.problem(object.Warning, warning))
		}
		if len(in.Updates) == 0 {
			updated.Skipped = cmp.Or(in.skipped, status.UpToDate)
		} else if in.cause != "" {
			causes = append(causes, in.cause)
		}
		o.Workloads = append(o.Workloads, updated)
	}
	o.err, o.Cause = err, object.FirstFew(causes)
	if err != nil && !errors.Is(err, errRefused) {
		o.Problems = append(o.Problems, app.Problem(err))
	}
	switch {
	case o.DryRun:
	case o.Revision.Commit != "":
		o.ImageUpdate = o.With(status.Committed, status.Pass, o.whereTo())
	case o.Failed():
		o.ImageUpdate = o.With(status.Committed, status.Fail, "nothing was pushed")
	case len(o.followed()) > 0:
		o.ImageUpdate = o.With(status.Committed, status.Pass, "git has it already")
	}
}

// whereTo is the detail of a commit that has been pushed.
func (o *Outcome) whereTo() string {
	detail := o.Revision.Short() + " to " + o.Revision.Ref
	if o.Cause != "" {
		detail += ", since " + o.Cause
	}
	switch {
	case o.Review:
		detail += "; it is applied once that is merged"
	case o.Path != "":
		detail += "; it is applied by whatever deploys " + o.Path
	}
	return detail
}

// followed returns the workloads to follow into the cluster: those that the commit changes, or if there is no commit,
// those whose images git had already.
func (o Outcome) followed() (intents []*intent) {
	if o.err != nil {
		return nil
	}
	for _, in := range o.intents {
		inGitAlready := o.Revision.Commit == "" && len(in.images) > 0
		if in.Err == nil && (len(in.Updates) > 0 || inGitAlready) {
			intents = append(intents, in)
		}
	}
	return intents
}

// Follows reports whether there is anything to follow into the cluster.
func (o Outcome) Follows() bool {
	return !o.DryRun && !o.Review && o.Path == "" && len(o.followed()) > 0
}
