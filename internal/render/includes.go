package render

import (
	"maps"
	"path"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// Includes is what each kustomization of a repo names, whether or not this source deploys it.
type Includes struct {
	// files has the kustomization of each directory, and names what that leads to directly.
	files map[string]string
	names map[string][]string
	// users is the reverse of names.
	users map[string][]string
}

// ReadIncludes reads every kustomization of a repo, except in its submodules.
func ReadIncludes(snap git.Snapshot) (*Includes, error) {
	in := &Includes{files: map[string]string{}, names: map[string][]string{}, users: map[string][]string{}}
	return in, in.read(snap, ".")
}

func (in *Includes) read(snap git.Snapshot, dir string) error {
	entries, err := snap.List(dir)
	if err != nil {
		return err
	}
	if file, found := kustomizationIn(entries); found {
		in.files[dir] = path.Join(dir, file.Name)
		data, _, err := git.ReadResolved(snap, in.files[dir])
		if err != nil && !isPermanent(err) {
			return err
		}
		for _, ref := range outlineKustomization(data, "").paths {
			name, _, err := git.Resolve(snap, path.Join(dir, ref))
			if err == nil && name != dir && !slices.Contains(in.users[name], dir) {
				in.names[dir] = append(in.names[dir], name)
				in.users[name] = append(in.users[name], dir)
			}
		}
	}
	for _, entry := range entries {
		if entry.Type == git.Dir && !entry.Submodule {
			if err := in.read(snap, path.Join(dir, entry.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Users are the directories whose kustomizations name a path.
func (in *Includes) Users(name string) []string { return in.users[name] }

// Deployers are the outermost kustomizations that lead to a file, but for those of its own directory and above, which
// only gather it.
func (in *Includes) Deployers(file string) (dirs []string) {
	if len(in.users[file]) == 0 {
		return nil
	}
	for dir := range in.files {
		if len(in.users[dir]) == 0 && !within(file, dir) && slices.Contains(in.Reach(dir), file) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return dirs
}

// EnclosingKustomization is for a directory that is built whole though it has no kustomization, as Flux v2 builds one. It gives the
// outermost kustomization in it that leads to a file, or else the file. For any other unit it gives "".
func (in *Includes) EnclosingKustomization(unit, file string) string {
	if in.files[unit] != "" || unit == file {
		return ""
	}
	for _, dir := range slices.Sorted(maps.Keys(in.files)) {
		inner := slices.ContainsFunc(in.users[dir], func(user string) bool { return within(user, unit) })
		if within(dir, unit) && !inner && (slices.Contains(in.Reach(dir), file) || dir == path.Dir(file)) {
			return dir
		}
	}
	if within(file, unit) {
		return file
	}
	return ""
}

// Reach lists a unit, and all that it leads to in the repo.
func (in *Includes) Reach(unit string) []string {
	reached := map[string]bool{unit: true}
	for todo := []string{unit}; len(todo) > 0; todo = todo[1:] {
		for _, name := range in.names[todo[0]] {
			if !reached[name] {
				reached[name] = true
				todo = append(todo, name)
			}
		}
	}
	return slices.Sorted(maps.Keys(reached))
}

// Layer is a kustomization that serves one unit and no other.
type Layer struct {
	Dir, File string
	// Own are the files that it alone names, in the unit's directory.
	Own []string
}

// Layers gives those of a unit, the outermost first. A kustomization outside
// the unit's directory is never one, since another cluster may deploy it as it is.
func (in *Includes) Layers(unit string) (layers []Layer) {
	if in.files[unit] == "" || len(in.users[unit]) > 0 {
		return nil
	}
	for todo := []string{unit}; len(todo) > 0; todo = todo[1:] {
		layer := Layer{Dir: todo[0], File: in.files[todo[0]]}
		for _, name := range in.names[layer.Dir] {
			switch {
			case !within(name, unit) || len(in.users[name]) > 1:
			case in.files[name] != "":
				todo = append(todo, name)
			default:
				layer.Own = append(layer.Own, name)
			}
		}
		layers = append(layers, layer)
	}
	return layers
}
