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
	// Ungenerated are the paths that a dormant generator would have claimed.
	Ungenerated []string
	// Bases are the paths that are deployed only through a kustomization.
	Bases []string
	// Built counts the units that were not in the cache.
	Built int
	// Retry is set if a failure may pass with no change to the repo.
	Retry bool
}

// Skip is a file or directory that is left out, in whole or in part.
type Skip struct {
	object.Origin
	Reason string `json:"reason"`
	// Unit is its path, if the whole of it is left out.
	Unit string `json:"-"`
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

// SkipOf finds the skip of a unit, or of a directory that it lies in.
func (res *Result) SkipOf(unit string) (Skip, bool) {
	for _, skip := range res.Skipped {
		if skip.Unit != "" && within(unit, skip.Unit) {
			return skip, true
		}
	}
	return Skip{}, false
}

// Dissolved reports whether a directory that was one unit is now read file by file.
func (res *Result) Dissolved(unit string) bool {
	if isManifestName(unit) {
		return false
	}
	return slices.ContainsFunc(res.Objects, func(o *object.Object) bool { return o.Unit != unit && within(o.Unit, unit) })
}

// within reports whether name is dir, or lies in it.
func within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return dir == "." && !git.Escapes(name) || ok && (rest == "" || rest[0] == '/')
}
