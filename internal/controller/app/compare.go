package app

import (
	"context"
	"slices"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Compare reports how the objects of one rendering differ from those of another. It needs no cluster.
func Compare(ctx context.Context, base, head *Rendering, defaultNamespace string) status.Sync {
	// A kind's scope must be the same on both sides, or its objects would seem to move.
	resolver := engine.Resolver{DefaultNamespace: defaultNamespace, Definitions: slices.Concat(base.Objects, head.Objects)}
	before, after := resolver.Resolve(ctx, base.Objects), resolver.Resolve(ctx, head.Objects)
	report := status.NewSync()
	report.DryRun, report.Revision = true, head.Revision
	report.Problems = append(append(report.Problems, head.Problems...), after.Problems()...)
	for _, problem := range base.Problems {
		if problem.Severity == object.Error {
			problem.Severity = object.Warning
			problem.Message = "at the base, whose objects from here are unknown: " + problem.Message
			report.Problems = append(report.Problems, problem)
		}
	}
	c := comparison{report: &report, secrets: head}
	for _, item := range after.Items {
		c.add(after.Names.Of(item.ID), before.Get(item.ID), item)
	}
	for _, item := range before.Items {
		if after.Get(item.ID) == nil && !head.Unknown(item.Unit) {
			c.add(before.Names.Of(item.ID), item, nil)
		}
	}
	object.SortProblems(report.Problems)
	return report
}

type comparison struct {
	report  *status.Sync
	secrets *Rendering
}

func (c comparison) add(name string, before, after *engine.Item) {
	if before != nil && after != nil && before.Digest == after.Digest {
		c.report.Counts.Unchanged++
		return
	}
	change := status.Change{ID: name, Action: status.Configured}
	hidden := show.Hidden{Values: c.secrets.Secrets}
	side := func(label string, item *engine.Item, ifAbsent status.Action) show.Side {
		if item == nil {
			change.Action = ifAbsent
			return show.Side{}
		}
		change.Origin, hidden.Paths = item.Origin, append(hidden.Paths, item.SecretPaths...)
		return show.Side{Label: label + name, Fields: item.AsWritten()}
	}
	old, next := side("base/", before, status.Created), side("head/", after, status.Deleted)
	change.Diff = show.Diff(old, next, hidden)
	*c.report.Counts.Of(change.Action)++
	c.report.Changes = append(c.report.Changes, change)
}
