package render

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// dropBases leaves out the targets that are parts of a kustomization, or once
// were: a base deployed as it is would land in the wrong namespace, with the
// wrong settings. Only naming one as a path deploys it.
func (w *walker) dropBases(remembered []string) {
	users := map[string][]string{}
	for _, t := range w.targets {
		if t.kustomize {
			w.include(t.path, t.path, users)
		}
	}
	bases := map[string]bool{}
	for _, name := range remembered {
		if _, _, err := git.Resolve(w.snap, name); !errors.Is(err, fs.ErrNotExist) {
			bases[name] = true
		}
	}
	w.targets = slices.DeleteFunc(w.targets, func(t target) bool {
		reason := w.whyNotUnit(t, users[t.path], bases[t.path])
		if reason != "" {
			w.skip(t.path, reason)
		}
		if len(users[t.path]) > 0 {
			bases[t.path] = true
		}
		return reason != ""
	})
	w.result.Bases = slices.Sorted(maps.Keys(bases))
	w.warnOfSharedBases(users)
}

func (w *walker) whyNotUnit(t target, users []string, remembered bool) string {
	switch {
	case t.named:
		return ""
	case t.kustomize && w.kustomization(t.path).component:
		return "a Kustomize component"
	case slices.Contains(users, t.path):
		return "" // it includes itself, which its build will report
	case len(users) > 0:
		return "included by " + w.snap.Label(users[0])
	case remembered:
		return "was included by a kustomization; name it as a path to deploy it on its own"
	}
	return ""
}

// include records user as a user of every path that the kustomization in dir leads to.
func (w *walker) include(dir, user string, users map[string][]string) {
	for _, ref := range w.kustomization(dir).paths {
		name, entry, err := git.Resolve(w.snap, path.Join(dir, ref))
		inside := entry.Type != git.Dir && within(name, dir) // the walk never sees these
		if err != nil || inside || slices.Contains(users[name], user) {
			continue
		}
		users[name] = append(users[name], user)
		if entry.Type == git.Dir {
			w.include(name, user, users)
		}
	}
}

// kustomization returns the outline of the kustomization in dir, which is empty if there is none.
func (w *walker) kustomization(dir string) *kustomization {
	if k := w.kustomizations[dir]; k != nil {
		return k
	}
	k := &kustomization{}
	entries, _ := w.snap.List(dir) // the build reports what cannot be read
	if file, found := kustomizationIn(entries); found {
		if old := w.previous[dir]; old != nil && old.id != "" && old.id == file.ID && file.Type == git.File {
			k = old
		} else if data, entry, err := git.ReadResolved(w.snap, path.Join(dir, file.Name)); err == nil {
			k = outlineKustomization(data, entry.ID)
		}
	}
	w.kustomizations[dir] = k
	return k
}

// warnOfSharedBases warns if several overlays of one base are deployed, and the user named none of them.
func (w *walker) warnOfSharedBases(users map[string][]string) {
	warned := map[string]bool{}
	for _, base := range w.result.Bases {
		if k := w.kustomizations[base]; k == nil || k.component {
			continue
		}
		var overlays []string
		for _, user := range users[base] {
			i := slices.IndexFunc(w.targets, func(t target) bool { return t.path == user })
			if i >= 0 && !w.targets[i].named {
				overlays = append(overlays, w.snap.Label(user))
			}
		}
		if list := strings.Join(overlays, ", "); len(overlays) > 1 && !warned[list] {
			warned[list] = true
			w.result.Problems = append(w.result.Problems, object.Problem{
				Severity: object.Warning, Origin: object.Origin{File: w.snap.Label(base)},
				Message: fmt.Sprintf("is the base of %d overlays that are all deployed: %s", len(overlays), list),
				Hint:    "If they are for different clusters, the path is one level too high. If not, name each as a path.",
			})
		}
	}
}
