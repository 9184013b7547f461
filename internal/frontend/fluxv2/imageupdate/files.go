package imageupdate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
)

// A small repo can hold one file under any number of names, so what a run keeps in memory has limits of its own.
const maxMarkers, maxChangedBytes = 100_000, 128 << 20

// markedFile is one that has markers, or would if it could be read.
type markedFile struct {
	fileMarkers
	// path is from the root of the repo, and name is from spec.update.path.
	path, name string
}

// fileFinder finds the marked files of one commit. It reads only the content that the last commit lacked.
type fileFinder struct {
	draft *git.Draft
	// earlier and read have what each blob holds, by its ID.
	earlier, read map[string]fileMarkers

	root    string
	tally   artifact.LimitCounter
	seen    map[string]bool
	found   []markedFile
	markers int
}

// findFiles looks below a path, which may also be that of one file. It also returns the markers of each blob that it
// saw, which the next call takes as earlier.
func findFiles(
	ctx context.Context, draft *git.Draft, below string, earlier map[string]fileMarkers,
) ([]markedFile, map[string]fileMarkers, error) {
	root, entry, err := git.Resolve(draft, cmp.Or(path.Clean("/" + below)[1:], "."))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("spec.update.path: the repo has no %s", below)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("spec.update.path: %s: %w", below, err)
	}
	f := &fileFinder{draft: draft, earlier: earlier, read: map[string]fileMarkers{}, root: root, seen: map[string]bool{}}
	if entry.Type == git.Dir {
		err = f.walk(ctx, root)
	} else {
		f.root = path.Dir(root)
		err = f.visit(root, entry)
	}
	return f.found, f.read, err
}

// walk leaves out submodules, to which no commit of this repo can reach.
func (f *fileFinder) walk(ctx context.Context, dir string) error {
	entries, err := f.draft.List(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		if err := cmp.Or(context.Cause(ctx), f.tally.Add(name)); err != nil {
			return err
		}
		switch {
		case entry.Submodule:
		case entry.Type == git.Dir:
			err = f.walk(ctx, name)
		default:
			err = f.visit(name, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// visit takes a symlink for the file that it leads to, if that is in the repo.
func (f *fileFinder) visit(name string, entry git.Entry) error {
	if extension := path.Ext(name); extension != ".yaml" && extension != ".yml" && path.Base(name) != "Kustomization" {
		return nil
	}
	actual, isFile := name, true
	if entry.Type == git.Symlink {
		actual, entry, isFile = f.follow(name)
	}
	if !isFile || f.seen[actual] {
		return nil
	}
	f.seen[actual] = true

	found, err := f.markersIn(actual, entry.ID)
	f.markers += len(found.markers)
	if f.markers > maxMarkers {
		return fmt.Errorf("spec.update.path has more than the limit of %d markers", maxMarkers)
	}
	if found.fault != nil || len(found.markers) > 0 {
		f.found = append(f.found, markedFile{found, actual, strings.TrimPrefix(name, f.root+"/")})
	}
	return err
}

func (f *fileFinder) follow(link string) (actual string, entry git.Entry, isFile bool) {
	actual, entry, err := git.Resolve(f.draft, link)
	return actual, entry, err == nil && f.draft.Writable(actual) == nil
}

func (f *fileFinder) markersIn(file, id string) (fileMarkers, error) {
	if found, known := f.read[id]; known {
		return found, nil
	}
	found, known := f.earlier[id]
	if !known {
		data, err := f.draft.Read(file)
		switch {
		case errors.Is(err, git.ErrTooLarge):
			found.fault = &document.Fault{Message: err.Error()}
		case err != nil:
			return found, fmt.Errorf("%s: %w", file, err)
		default:
			found = findMarkers(data)
		}
	}
	f.read[id] = found
	return found, nil
}
