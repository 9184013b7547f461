package update

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Listing says which workloads to list.
type Listing struct {
	// Only is empty for all, and Namespace for all namespaces.
	Only      []object.Pattern
	Namespace string
	// Scan asks the registries: about every container of a workload that is named, and else about those with a policy.
	Scan bool
	// Limit is how many candidates to give for each container, or 0 for all.
	Limit uint
}

// List gives the workloads of a pass.
func (r *Runner) List(ctx context.Context, pass *engine.Result, listing Listing) ([]status.Workload, error) {
	subjects, err := r.subjects(pass.Desired, listing.Only)
	if err != nil {
		return nil, err
	}
	subjects = slices.DeleteFunc(subjects, func(s *subject) bool {
		return listing.Namespace != "" && s.item.ID.Namespace != listing.Namespace
	})
	workloads, scanner := make([]status.Workload, len(subjects)), r.newScanner()
	inParallel(len(subjects), func(i int) {
		s := subjects[i]
		workloads[i] = r.describe(ctx, pass, s)
		if !listing.Scan {
			return
		}
		for j := range s.Containers {
			workloads[i].Containers[j].Scan = scanner.survey(ctx, s, &s.Containers[j], len(listing.Only) > 0, listing.Limit)
		}
	})
	return workloads, nil
}

// Survey scans the containers of any object, which need not be in git.
// Unless thorough, one with no policy gets only its tags.
func (r *Runner) Survey(ctx context.Context, objects []*engine.Item, thorough bool) [][]status.Container {
	surveys, scanner := make([][]status.Container, len(objects)), r.newScanner()
	inParallel(len(objects), func(i int) {
		s := &subject{workload.Read(objects[i].Object, r.Spelling), objects[i], objects[i].ID.String()}
		if s.Workload == nil {
			return
		}
		for _, c := range s.Containers {
			if !thorough && !s.hasPolicy(&c) {
				c.Rule.Filter, _ = image.ParseFilter("natural:*") // it is valid
			}
			surveys[i] = append(surveys[i], status.Container{
				Name: c.Name, Image: c.Image, Scan: scanner.survey(ctx, s, &c, true, 0),
			})
		}
	})
	return surveys
}

func (s *subject) hasPolicy(c *workload.Container) bool {
	return s.Automated || s.Value(workload.Tag+c.Name) != ""
}

func (r *Runner) describe(ctx context.Context, pass *engine.Result, s *subject) status.Workload {
	w := status.Workload{
		ID: s.name, Origin: s.item.Origin, Automated: s.Automated, Locked: s.Locked, Ignored: s.Ignored,
		MinAge: s.Value(workload.MinAge),
		State:  "applied", Problems: s.Problems(s.name), Containers: []status.Container{},
	}
	if s.Locked {
		w.LockedBy, w.LockReason = s.Value(workload.LockedUser), s.Value(workload.LockedMsg)
	}
	r.describeDelivery(&w, s)
	action, detail := pass.ActionOf(s.item.ID)
	if !isApplied(action) {
		w.State, w.Detail = string(action), detail
	}
	if state, _ := r.session.Engine.State(s.item.ID); !state.Gone {
		w.Health = r.session.Engine.Health(ctx, s.item.ID, state)
	}
	// The cluster is asked only where it may differ from git.
	var live map[string]string
	if !isApplied(action) || len(s.item.IgnoreFields) > 0 ||
		slices.ContainsFunc(pass.Drift, func(d status.Drift) bool { return d.ID == s.name }) {
		live = r.liveImages(ctx, s)
	}
	for _, c := range s.Containers {
		container := status.Container{
			Name:       c.Name,
			Image:      c.Image,
			Filter:     s.Value(workload.Tag + c.Name),
			RolledBack: s.Value(workload.RolledBack + c.Name),
		}
		if live[c.Name] != c.Image && c.Unreadable == "" && len(s.item.SecretPaths) == 0 {
			container.Running = live[c.Name]
		}
		w.Containers = append(w.Containers, container)
	}
	if len(s.item.SecretPaths) == 0 {
		r.AddRunning(ctx, s.item.ID, &w)
	}
	return w
}

func (r *Runner) describeDelivery(w *status.Workload, s *subject) {
	if r.Registry == nil && r.Upstream == nil {
		return // The app makes no commits.
	}
	policy := r.deliveryOf(s)
	w.PromoteTo, w.AutoRollback = policy.To.String(), policy.RollsBack
	if report := r.delivered.Load(); report != nil {
		if i := slices.IndexFunc(report.promotions, func(p status.PromotionState) bool { return p.ID == s.name }); i >= 0 {
			w.Promotion = &report.promotions[i]
		}
	}
}

func isApplied(action status.Action) bool {
	return action == status.Unchanged || action == status.Created || action == status.Configured
}

// liveImages is empty if the object cannot be read.
func (r *Runner) liveImages(ctx context.Context, s *subject) map[string]string {
	if _, live, _ := r.session.Engine.Find(ctx, s.item.ID); live != nil {
		return workload.Images(live.Fields(), r.Spelling)
	}
	return nil
}

func (s *scanner) survey(ctx context.Context, of *subject, c *workload.Container, named bool, limit uint) *status.Scan {
	unscanned := ""
	if !named && !of.hasPolicy(c) {
		// Asking for the build time of every tag of every image would use up a public registry's rate limit.
		unscanned = "it has no policy, so it is scanned only if named with -w"
	}
	if reason := cmp.Or(c.Unreadable, c.BadRule, s.runner.Registry.Excludes(c.Ref), unscanned); reason != "" {
		return scanReport(image.Choice{Stall: reason}, 0)
	}
	choice, err := s.chooseOne(ctx, of, c)
	scan := scanReport(choice, limit)
	if err != nil {
		scan.Error = new(app.Problem(err))
	} else if scan.Next != "" {
		scan.Note = s.runner.whyUnreleased(of, c)
	}
	return scan
}

func (r *Runner) whyUnreleased(s *subject, c *workload.Container) string {
	if !s.Automated {
		return "it is not automated; to take it: weir release " + s.name + " --update-all-images"
	}
	if reason := cmp.Or(r.whyHalted(s), r.whyReadOnly()); reason != "" {
		return "automation leaves it for now: " + reason
	}
	if notes := r.unreleased.Load(); notes != nil {
		return (*notes)[containerKey{s.item.ID, c.Name}]
	}
	return ""
}

// scanReport describes a choice. It keeps the newest candidates up to the limit, and always the chosen and the current
// one.
func scanReport(choice image.Choice, limit uint) *status.Scan {
	scan := &status.Scan{
		Next:       choice.Next.String(),
		Note:       choice.Stall,
		Tags:       len(choice.Candidates),
		Candidates: []status.Candidate{},
	}
	for i, c := range choice.Candidates {
		if c.Verdict != image.Unmatched {
			scan.Matching++
		}
		if limit == 0 || uint(i) < limit || c.Verdict == image.Chosen || c.Verdict == image.Current {
			scan.Candidates = append(scan.Candidates, status.Candidate{
				Tag:     c.Tag,
				Digest:  c.Info.Digest,
				Built:   c.Info.Built,
				Verdict: string(c.Verdict),
				Reason:  c.Reason,
			})
		}
	}
	return scan
}
