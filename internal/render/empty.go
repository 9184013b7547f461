package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

const (
	chartHint   = "To deploy a chart, commit a HelmRelease that names it, and give that file's directory as the path."
	skippedHint = "Check the path. See all that is left out with: weir render --show-skipped"
)

// emptyPaths warns of each path that yields no object and no error, since it would otherwise pass for a clean sync.
func (w *walker) emptyPaths(res *Result) []object.Problem {
	var warnings []object.Problem
	for _, root := range slices.Compact(slices.Sorted(slices.Values(w.roots))) {
		reach := w.reach(root)
		inside := func(name string) bool {
			return slices.ContainsFunc(reach, func(dir string) bool { return within(name, dir) })
		}
		if res.deploys(inside) || slices.ContainsFunc(res.Failed, inside) {
			continue
		}
		skips := slices.DeleteFunc(slices.Clone(res.Skipped), func(s Skip) bool { return s.unit == "" || !inside(s.unit) })
		found, hint := w.describeEmpty(root, res.units[root], skips)
		if slices.Contains(res.dormant, root) {
			hint = "To run the generators that it has, use --manifest-generation."
		}
		warnings = append(warnings, object.Problem{
			Severity: object.Warning, Origin: object.Origin{File: w.snap.Label(root)},
			Message: "has nothing to deploy: " + found, Hint: hint,
		})
	}
	return warnings
}

// reach returns a path, and all the places that the symlinks under it lead to.
func (w *walker) reach(root string) []string {
	reach := []string{root}
	for i := 0; i < len(reach); i++ {
		for link, actual := range w.links {
			if within(link, reach[i]) && !slices.Contains(reach, actual) {
				reach = append(reach, actual)
			}
		}
	}
	return reach
}

// deploys reports whether objects come from a matching path, as a unit or through a kustomization.
func (res *Result) deploys(matches func(name string) bool) bool {
	if slices.ContainsFunc(res.Objects, func(o *object.Object) bool { return matches(o.Unit) }) {
		return true
	}
	for _, u := range res.units {
		for name := range u.listed {
			if len(u.objects) > 0 && matches(name) {
				return true
			}
		}
	}
	return false
}

// describeEmpty says what a path holds in place of objects, and what to do. Own is nil unless the path is a unit.
func (w *walker) describeEmpty(root string, own *unit, skips []Skip) (found, hint string) {
	hint = skippedHint
	if slices.ContainsFunc(skips, func(s Skip) bool { return s.Reason == helmChart }) {
		hint = chartHint
	}
	switch {
	case own != nil && !own.generated.IsZero():
		return generatorsSilent, "Run the commands in that directory, and see what they print."
	case own != nil && own.reads != nil:
		return "its kustomization yields no object", "List its manifests under resources."
	case len(skips) == 1 && skips[0].unit == root && skips[0].Reason == helmChart:
		return "it is " + helmChart, hint
	case len(skips) > 0:
		var names []string
		for _, skip := range skips {
			names = append(names, fmt.Sprintf("%s (%s)", skip.File, skip.Reason))
		}
		return "weir skips " + object.FirstFew(names), hint
	}
	entries, _ := w.snap.List(root) // a file has none
	var names []string
	for _, entry := range entries {
		if entry.Type == git.Dir {
			entry.Name += "/"
		}
		names = append(names, entry.Name)
	}
	extensions := manifestExtensions
	if w.Plain != nil {
		extensions = w.Plain.Extensions
	}
	hint = "Check the path. weir deploys the manifests in files named " + strings.Join(extensions, ", ") + "."
	if len(names) == 0 {
		return "it is empty", hint
	}
	return "there is no manifest in " + object.FirstFew(names), hint
}
