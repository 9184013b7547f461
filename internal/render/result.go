package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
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
	// Unseen is set if a preview lacks whole objects. It is equal in two renders only if those surely are too.
	Unseen string
	// UnknownVars are the variables whose values a preview lacks.
	UnknownVars []string

	// units are those that were rendered, by path.
	units map[string]*unit
	// dormant are the paths that a generator would have claimed, were it switched on.
	dormant []string
	// unread says, of each file and kustomization that the walk passed over, why it did.
	// For a submodule, it speaks of all that is in it.
	unread           map[string]string
	unreadSubmodules []string
}

// Skip is a file or directory that is left out, in whole or in part.
type Skip struct {
	object.Origin
	Reason string `json:"reason"`
	// unit is its path, if the whole of it is left out.
	unit string
}

func (res *Result) add(name string, u *unit) {
	res.units[name] = u
	res.Problems = append(res.Problems, u.problems...)
	res.Skipped = append(res.Skipped, u.skipped...)
	res.Retry = res.Retry || u.retry
	res.UnknownVars = append(res.UnknownVars, u.unknownVars...)
	if object.Errors(u.problems) > 0 {
		res.Failed = append(res.Failed, name)
		return
	}
	if u.unseen != "" {
		res.Failed = append(res.Failed, name)
		res.Unseen += u.unseen
	}
	res.Objects = append(res.Objects, u.objects...)
}

// Unknown reports whether a unit failed, or lies in a directory that did.
func (res *Result) Unknown(unit string) bool {
	return slices.ContainsFunc(res.Failed, func(failed string) bool { return within(unit, failed) })
}

// within reports whether name is dir, or lies in it.
func within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return dir == "." && !git.Escapes(name) || ok && (rest == "" || rest[0] == '/')
}

// Inputs are the files and directories that the render's kustomizations have asked for.
func (res *Result) Inputs() (names []string) {
	for _, u := range res.units {
		if u.reads != nil {
			names = slices.AppendSeq(names, maps.Keys(u.reads.paths))
		}
	}
	return names
}
