package render

import (
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/git"
	"github.com/weir-gitops/weir/internal/object"
)

// Result is a render.
type Result struct {
	Objects  []*object.Object
	Problems []object.Problem
	// Failed are the units and directories whose objects are unknown.
	Failed  []string
	Skipped []Skip
	// Bases are the paths that are deployed only through a kustomization.
	Bases []string
	// Built counts the units that were not in the cache.
	Built int
	// Retry is set if a failure may pass with no change to the repo.
	Retry bool

	// ungenerated are the paths that a dormant generator would have claimed.
	ungenerated []string
}

// Skip is a file or directory that is left out, in whole or in part.
type Skip struct {
	object.Origin
	Reason string `json:"reason"`
	// unit is its path, if the whole of it is left out.
	unit string
}

func (res *Result) add(name string, u *unit) {
	res.Problems = append(res.Problems, u.problems...)
	res.Skipped = append(res.Skipped, u.skipped...)
	res.Retry = res.Retry || u.retry
	if object.Errors(u.problems) > 0 {
		res.Failed = append(res.Failed, name)
		return
	}
	res.Objects = append(res.Objects, u.objects...)
}

// Unknown reports whether a unit failed, or lies in a directory that did.
func (res *Result) Unknown(unit string) bool {
	return slices.ContainsFunc(res.Failed, func(failed string) bool { return within(unit, failed) })
}

// WhyUnread says why a unit of an earlier render is still in the repo, but is no longer read as it was. It is empty for any other unit.
func (res *Result) WhyUnread(unit string) string {
	for _, skip := range res.Skipped {
		if skip.unit != "" && within(unit, skip.unit) {
			return skip.unit + " is still there, but is now skipped: " + skip.Reason
		}
	}
	inside := func(o *object.Object) bool { return o.Unit != unit && within(o.Unit, unit) }
	switch {
	case slices.Contains(res.ungenerated, unit):
		return unit + " still has its generators, but there is no --manifest-generation"
	case !isManifestName(unit) && slices.ContainsFunc(res.Objects, inside):
		return "the kustomization in " + unit + " is gone, but its files are still there"
	}
	return ""
}

// within reports whether name is dir, or lies in it.
func within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return dir == "." && !git.Escapes(name) || ok && (rest == "" || rest[0] == '/')
}
