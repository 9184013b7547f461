package render

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
)

// target is a unit that is yet to be rendered.
type target struct {
	path string
	// id is a file's content ID.
	id                  string
	kustomize, generate bool
	// named is true of a path that the user gave.
	named bool
}

const helmChart = "a Helm chart"

// directory is the entry of a path that is known to be one.
var directory = git.Entry{Type: git.Dir}

// walker finds the units under a set of paths.
type walker struct {
	Options
	snap    git.Snapshot
	targets []target
	result  Result

	// index finds a real path among the targets; a plain directory has -1.
	index map[string]int
	// open are the directories that the walk is in.
	open []string
	// roots are the real paths of those that the user gave.
	roots []string
	// links gives where each symlink that the walk followed leads.
	links map[string]string
	// noted are the directories that noteUnread has been through.
	noted map[string]bool

	// kustomizations are the outlines by directory, and previous those of the last walk, which are reused if unchanged.
	kustomizations, previous map[string]*kustomization
}

func walk(in Input, options Options, previous map[string]*kustomization) *walker {
	w := &walker{
		Options: options, snap: in.Snapshot, result: Result{unread: map[string]string{}},
		index: map[string]int{}, links: map[string]string{}, noted: map[string]bool{},
		previous: previous, kustomizations: map[string]*kustomization{},
	}
	if in.Overlay != nil {
		w.targets = []target{{path: in.Paths[0], kustomize: true, named: true}}
		return w
	}
	for _, name := range in.Paths {
		w.named(name)
	}
	w.dropBases(in.Bases)
	return w
}

// named walks a path that the user gave.
func (w *walker) named(name string) {
	actual, entry, err := git.Resolve(w.snap, name)
	if err != nil {
		w.fail(name, err)
		return
	}
	if dir, claimed := claim(w.Generator, w.snap, actual); claimed {
		w.roots = append(w.roots, dir)
		w.add(target{path: dir, generate: true, named: true})
		return
	}
	if dir, claimed := claim(w.Dormant, w.snap, actual); claimed {
		w.result.dormant = append(w.result.dormant, dir)
	}
	switch {
	case entry.Type == git.Dir:
		w.dir(actual, w.inheritedRules(actual), true)
	case w.Plain != nil && !w.isManifest(name) && !w.isManifest(actual):
		w.skip(actual, "not "+strings.Join(w.Plain.Extensions, " or "))
	case w.Plain == nil && slices.Contains(kustomizationFiles, path.Base(actual)):
		actual = path.Dir(actual)
		w.add(target{path: actual, kustomize: true, named: true})
	default:
		w.add(target{path: actual, id: entry.ID, named: true})
	}
	w.roots = append(w.roots, actual)
}

// claim asks a generator, which may be nil, for the directory that it generates for a path.
func claim(generator Generator, snap git.Snapshot, name string) (dir string, claimed bool) {
	if generator == nil {
		return "", false
	}
	return generator.Claim(snap, name)
}

func (w *walker) add(t target) {
	if i, seen := w.index[t.path]; seen && i >= 0 {
		w.targets[i].named = w.targets[i].named || t.named
		return
	}
	w.index[t.path] = len(w.targets)
	w.targets = append(w.targets, t)
	switch {
	case t.kustomize:
		w.noteUnread(t.path, directory, "the kustomization in "+w.snap.Label(t.path)+" does not list it")
	case t.generate:
		w.noteUnread(t.path, directory, "generators now make the manifests of "+w.snap.Label(t.path))
	}
}

func (w *walker) dir(dir string, rules []gitignore.Pattern, named bool) {
	entries, err := w.snap.List(dir)
	if err != nil {
		w.fail(dir, err)
		return
	}
	if _, found := kustomizationIn(entries); found && w.Plain == nil {
		w.add(target{path: dir, kustomize: true, named: named})
		return
	}
	if _, seen := w.index[dir]; seen {
		return
	}
	w.index[dir] = -1
	if w.isChart(entries) {
		w.skip(dir, helmChart)
		w.noteUnread(dir, directory, w.snap.Label(dir)+" is now "+helmChart)
		return
	}
	rules, err = w.readRules(dir, entries, rules)
	if err != nil {
		w.fail(dir, err)
		return
	}
	w.open = append(w.open, dir)
	for _, entry := range entries {
		w.noteHidden(dir, entry, entries)
		w.entry(dir, entry, rules)
	}
	w.open = w.open[:len(w.open)-1]
}

// noteHidden lists a manifest as skipped if git has only its hidden form.
func (w *walker) noteHidden(dir string, entry git.Entry, beside []git.Entry) {
	plain, hidden := strings.CutSuffix(entry.Name, w.Hidden)
	if w.Hidden == "" || w.Reveals || !hidden || !w.isManifest(plain) {
		return
	}
	if _, revealed := git.Find(beside, plain); !revealed {
		w.skip(path.Join(dir, plain), "hidden in "+entry.Name+", and there is no --git-secret")
	}
}

func (w *walker) entry(dir string, entry git.Entry, rules []gitignore.Pattern) {
	if entry.Type == git.File && !isManifestName(entry.Name) {
		return
	}
	name := entry.Name
	if dir != "." {
		name = dir + "/" + name
	}
	switch {
	case entry.Type == git.File && !w.isManifest(name):
		w.noteUnread(name, entry, w.Plain.describe())
	case len(rules) > 0 && gitignore.NewMatcher(rules).Match(strings.Split(name, "/"), entry.Type != git.File):
		w.skip(name, "listed in "+ignoreFile)
		if entry.Type == git.Symlink {
			w.noteUnread(name, entry, "the link to it is now listed in "+ignoreFile)
		}
	case entry.Submodule && w.Plain != nil:
		w.skip(name, "a submodule")
	case entry.Type == git.Symlink:
		w.link(name, rules)
	case entry.Type == git.Dir:
		w.dir(name, rules, false)
	default:
		w.add(target{path: name, id: entry.ID})
	}
}

func (w *walker) link(name string, rules []gitignore.Pattern) {
	actual, entry, err := git.Resolve(w.snap, name)
	switch {
	case w.Plain != nil && (!w.isManifest(name) || entry.Type == git.Dir):
		w.noteUnread(name, git.Entry{Type: git.Symlink}, w.Plain.describe())
	case err != nil && path.Ext(name) != "" && !w.isManifest(name):
		// By its name it is neither a manifest nor a directory, such as README.md.
	case errors.Is(err, git.ErrOutside):
		w.fail(name, rewordedError{"is a symlink that leaves the repo", err})
	case errors.Is(err, fs.ErrNotExist):
		w.fail(name, rewordedError{"is a symlink to something that does not exist", errPermanent})
	case err != nil:
		w.fail(name, err)
	case entry.Type == git.Dir && slices.ContainsFunc(w.open, func(open string) bool { return within(open, actual) }):
		w.fail(name, git.ErrLoop)
	case entry.Type == git.Dir:
		w.links[name] = actual
		w.dir(actual, rules, false)
	case w.isManifest(name):
		w.links[name] = actual
		w.add(target{path: actual, id: entry.ID})
	}
}

// rewordedError gives an error other words, and keeps its kind.
type rewordedError struct {
	message string
	kind    error
}

func (e rewordedError) Error() string { return e.message }
func (e rewordedError) Unwrap() error { return e.kind }

func (w *walker) fail(name string, err error) {
	w.result.Problems = append(w.result.Problems, readProblem(w.snap.Label(name), err))
	w.result.Failed = append(w.result.Failed, name)
	w.result.Retry = w.result.Retry || !isPermanent(err)
}

func (w *walker) skip(name, reason string) {
	w.result.Skipped = append(w.result.Skipped, Skip{
		Origin: object.Origin{File: w.snap.Label(name)}, Reason: reason, unit: name,
	})
}
