package controller

import (
	"path"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

// handover is where one stage leaves its work for the next: a tag or a path of a repo.
type handover struct{ repo, tag, path string }

// stage is an app as promotions see it.
type stage struct {
	name         string
	takes, gives []handover
}

// linkStages names in each of a report's apps those that it promotes to. It names no app that the report lacks.
func linkStages(resources []status.Resource, apps []*App, reports map[string]status.Source) {
	var stages []stage
	for _, a := range apps {
		report, reported := reports[a.options.Name]
		if repo := a.spec.Repo(); reported && repo != nil {
			stages = append(stages, a.stage(repo.Remote.Identity(), repo.Ref, report.Automation.Promotions))
		}
	}
	next := nextStages(stages)
	for i, r := range resources {
		resources[i].PromotesTo = next[r.Name]
	}
}

func (a *App) stage(repo string, ref git.Ref, promotions []status.PromotionState) stage {
	s := stage{name: a.options.Name}
	if ref.Tag != "" {
		s.takes = append(s.takes, handover{repo: repo, tag: ref.Tag})
	}
	for _, own := range a.spec.Paths {
		s.takes = append(s.takes, handover{repo: repo, path: path.Clean(own)})
	}

	if tag := a.options.Promotion.Tag; tag != "" {
		s.gives = append(s.gives, handover{repo: repo, tag: tag})
	}
	targets := []workload.Target{a.options.Commits.Delivery.To}
	for _, promotion := range promotions {
		target, _ := workload.ParseTarget(promotion.To) // It was printed from a valid one.
		targets = append(targets, target)
	}
	for _, target := range targets {
		if target.Path != "" {
			s.gives = append(s.gives, handover{repo: repo, path: path.Clean(target.Path)})
		}
	}
	return s
}

// nextStages gives for each stage the others that take what it gives, in order of name.
func nextStages(stages []stage) map[string][]string {
	takers := map[handover][]string{}
	for _, s := range stages {
		for _, taken := range s.takes {
			takers[taken] = append(takers[taken], s.name)
		}
	}
	next := map[string][]string{}
	for _, s := range stages {
		var names []string
		for _, given := range s.gives {
			names = append(names, takers[given]...)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == s.name })
		slices.Sort(names)
		if len(names) > 0 {
			next[s.name] = slices.Compact(names)
		}
	}
	return next
}
