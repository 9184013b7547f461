package render

import (
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// WhyUnread says why a unit of an earlier render is still in the repo, but is no longer read as it was.
// It is empty for any other unit.
func (res *Result) WhyUnread(unit string) string {
	for _, skip := range res.Skipped {
		if skip.unit != "" && within(unit, skip.unit) {
			return skip.unit + " is still there, but is now skipped: " + skip.Reason
		}
	}
	unread := res.unread[unit]
	if i := slices.IndexFunc(res.unreadSubmodules, func(dir string) bool { return within(unit, dir) }); i >= 0 {
		unread = res.unread[res.unreadSubmodules[i]]
	}
	switch {
	case res.units[unit] != nil:
		return ""
	case slices.Contains(res.dormant, unit):
		return unit + withoutFlag
	case unread != "" && !res.lists(unit):
		return unit + " is still there, but " + unread
	case unread == "" && !isManifestName(unit) && res.hasFilesIn(unit):
		return "the kustomization in " + unit + " is gone, but its files are still there"
	}
	return ""
}

const withoutFlag = " still has its generators, but there is no --manifest-generation"

// WhyNotGenerated says why an object may be missing from a unit although nobody removed it: generators have
// started or stopped making the unit, or one of them has newly fallen silent or failed in part. Was is the object's
// Generation in the last render that had it. The answer is empty if there is no such doubt.
func (res *Result) WhyNotGenerated(unit string, was object.Generation) string {
	now := res.units[unit]
	generated := now != nil && !now.generated.IsZero()
	switch {
	case !generated && !was.Generated:
		return ""
	case !generated && slices.Contains(res.dormant, unit):
		return unit + withoutFlag
	case !generated:
		return "generators made the manifests of " + unit + ", and it has none now"
	case len(now.objects) == 0:
		return "" // WhyUnread speaks for the whole unit
	case !was.Generated && res.unread[unit] != "":
		return "the kustomization in " + unit + " is still there, but " + res.unread[unit]
	}
	for _, a := range now.anomalies {
		if !slices.Contains(strings.Fields(was.Anomalies), a.id) {
			return a.description
		}
	}
	return ""
}

// lists reports whether a kustomization took objects from a file, or built the kustomization in a directory.
func (res *Result) lists(name string) bool {
	for _, u := range res.units {
		if u.listed[name] {
			return true
		}
	}
	return false
}

// hasFilesIn reports whether anything in a directory is read or skipped.
func (res *Result) hasFilesIn(dir string) bool {
	return slices.ContainsFunc(res.Objects, func(o *object.Object) bool { return within(o.Unit, dir) }) ||
		slices.ContainsFunc(res.Skipped, func(skip Skip) bool { return skip.unit != "" && within(skip.unit, dir) })
}

// noteUnread records every file and kustomization under a path that the walk does not enter, since any of them may
// have been a unit before. The reason completes "it is still there, but".
func (w *walker) noteUnread(name string, entry git.Entry, reason string) {
	manifest := isManifestName(name)
	if entry.Type == git.Symlink {
		var err error
		name, entry, err = git.Resolve(w.snap, name)
		if err != nil {
			return
		}
	}
	if entry.Type == git.File && manifest {
		w.result.unread[name] = reason
	}
	if entry.Type != git.Dir || w.noted[name] {
		return
	}
	w.noted[name] = true
	if entry.Submodule { // listing it would fetch it
		w.result.unreadSubmodules = append(w.result.unreadSubmodules, name)
		w.result.unread[name] = reason
		return
	}
	entries, _ := w.snap.List(name) // whatever needs the directory reports that it cannot be read
	if _, found := kustomizationIn(entries); found {
		w.result.unread[name] = reason
	}
	for _, child := range entries {
		w.noteUnread(path.Join(name, child.Name), child, reason)
	}
}
