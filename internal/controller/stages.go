package controller

import (
	"path"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

// handover is where one stage leaves its work for the next: a tag or a path of a repo.
type handover struct{ Repo, Tag, Path string }

// stage is an app as promotions see it.
type stage struct {
	Name         string
	Takes, Gives []handover
}

// linkStages names in each of a report's apps those that it promotes to. It names no app that the report lacks.
func linkStages(resources []status.Resource, stages []stage) {
	next := nextStages(stages)
	for i, r := range resources {
		resources[i].PromotesTo = next[r.Name]
	}
}

func (a *App) stage(repo string, ref git.Ref, promotions []status.PromotionState) stage {
	s := stage{Name: a.options.Name}
	if ref.Tag != "" {
		s.Takes = append(s.Takes, handover{Repo: repo, Tag: ref.Tag})
	}
	for _, own := range a.spec.Paths {
		s.Takes = append(s.Takes, handover{Repo: repo, Path: path.Clean(own)})
	}

	if tag := a.options.Promotion.Tag; tag != "" {
		s.Gives = append(s.Gives, handover{Repo: repo, Tag: tag})
	}
	targets := []workload.Target{a.options.Commits.Delivery.To}
	for _, promotion := range promotions {
		target, _ := workload.ParseTarget(promotion.To) // It was printed from a valid one.
		targets = append(targets, target)
	}
	for _, target := range targets {
		if target.Path != "" {
			s.Gives = append(s.Gives, handover{Repo: repo, Path: path.Clean(target.Path)})
		}
	}
	return s
}

// nextStages gives for each stage the others that take what it gives, in order of name.
func nextStages(stages []stage) map[string][]string {
	takers := map[handover][]string{}
	for _, s := range stages {
		for _, taken := range s.Takes {
			takers[taken] = append(takers[taken], s.Name)
		}
	}
	next := map[string][]string{}
	for _, s := range stages {
		var names []string
		for _, given := range s.Gives {
			names = append(names, takers[given]...)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == s.Name })
		slices.Sort(names)
		if len(names) > 0 {
			next[s.Name] = slices.Compact(names)
		}
	}
	return next
}
