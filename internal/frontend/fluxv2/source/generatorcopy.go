package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/object"
)

const globCharacters = "*?[]"

// copier makes the files of one generated artifact.
type copier struct {
	blobs *artifact.Blobs
	into  artifact.FileSet
	// copied, if it is set, is told where each file comes from.
	copied func(to string, from *Artifact, name string)
}

// copying is one entry of an artifact's copy list.
type copying struct {
	copier
	watcher.CopyOperation
	source *Artifact
	from   *artifact.Files
	to     string
	// base is a second directory that the patterns of Exclude may be relative to.
	base string
}

func (c copier) copy(from *Artifact, pattern string, operation watcher.CopyOperation) error {
	files, err := from.files()
	if err != nil {
		return err
	}
	to, found := strings.CutPrefix(operation.To, "@artifact/")
	if !found || git.Escapes(path.Clean(to)) {
		return fmt.Errorf("%s is not a path under @artifact/", operation.To)
	}
	for _, excluded := range operation.Exclude {
		if !doublestar.ValidatePattern(excluded) {
			return fmt.Errorf("%q in exclude is not a pattern", excluded)
		}
	}

	x := copying{copier: c, CopyOperation: operation, source: from, from: files, to: path.Clean(to), base: "."}
	if strings.ContainsAny(pattern, globCharacters) {
		err = x.copyMatches(path.Clean(pattern))
	} else {
		err = x.copyOne(path.Clean(pattern))
	}
	if err == nil && len(c.into) > artifact.MaxFiles {
		return artifact.ErrOverLimit
	}
	return err
}

// copyOne copies a file, or a directory under its own name.
func (x copying) copyOne(name string) error {
	_, entry, err := git.Resolve(x.from, name)
	switch {
	case err != nil:
		return fmt.Errorf("the source has no %s", name)
	case x.Strategy == watcher.ExtractStrategy && (entry.Type == git.Dir || !isArchive(name)):
		return fmt.Errorf("%s is no .tar.gz or .tgz, so it cannot be extracted", name)
	case entry.Type == git.Dir:
		x.base = name
		return x.place(name, path.Join(x.to, path.Base(name)))
	case x.excludes(name):
		return nil
	case strings.HasSuffix(x.To, "/") || x.hasDir(x.to):
		return x.place(name, path.Join(x.to, path.Base(name)))
	}
	return x.place(name, x.to)
}

// copyMatches keeps each match's whole path, unless the pattern is that of a directory's contents.
func (x copying) copyMatches(pattern string) error {
	x.base = path.Dir(pattern[:strings.IndexAny(pattern, globCharacters)] + "x")
	matches, err := x.glob(pattern)
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		return errors.New("no file matches")
	}
	matches = slices.DeleteFunc(matches, x.excludes)
	if len(matches) == 0 {
		return errors.New("every file that matches is excluded")
	}
	for _, match := range matches {
		relative := match
		if dir, contents := strings.CutSuffix(pattern, "/**"); contents {
			relative = strings.TrimPrefix(match, dir+"/")
		}
		if err := x.place(match, path.Join(x.to, relative)); err != nil {
			return err
		}
	}
	return nil
}

// glob gives files and directories, in order. As in Flux, ** spans directories only where archives are looked for.
func (x copying) glob(pattern string) (matches []string, err error) {
	if x.Strategy == watcher.ExtractStrategy {
		for _, name := range slices.Sorted(maps.Keys(x.from.Set())) {
			if isArchive(name) && doublestar.MatchUnvalidated(pattern, name) {
				matches = append(matches, name)
			}
		}
		return matches, nil
	}

	matches = []string{"."}
	for step := range strings.SplitSeq(pattern, "/") {
		var deeper []string
		for _, dir := range matches {
			entries, _ := x.from.List(dir) // A file has none.
			for _, entry := range entries {
				fits, err := path.Match(step, entry.Name)
				if err != nil {
					return nil, err
				} else if fits {
					deeper = append(deeper, path.Join(dir, entry.Name))
				}
			}
		}
		matches = deeper
	}
	return matches, nil
}

func isArchive(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".tar.gz") || strings.HasSuffix(strings.ToLower(name), ".tgz")
}

// excludes tries each pattern on the whole path, on the path from the base, and if it has no slash, on the last name.
func (x copying) excludes(name string) bool {
	return slices.ContainsFunc(x.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name) ||
			doublestar.MatchUnvalidated(pattern, strings.TrimPrefix(name, x.base+"/")) ||
			!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name))
	})
}

func (x copying) hasDir(dir string) bool {
	for name := range x.into {
		if strings.HasPrefix(name, dir+"/") {
			return true
		}
	}
	return dir == "."
}

// place puts a file or a directory in the artifact. Only a file that is itself selected is merged.
func (x copying) place(name, to string) (err error) {
	file, isFile := x.from.Set()[name]
	old, taken := x.into[to]
	switch {
	case !isFile:
		x.placeDir(name, to)
	case file.Blob == nil && (x.Strategy == watcher.ExtractStrategy || taken && x.Strategy == watcher.MergeStrategy):
		err = git.ErrTooLarge
	case x.Strategy == watcher.ExtractStrategy:
		err = x.extract(file)
	case x.Strategy == watcher.MergeStrategy && taken:
		x.into[to], err = x.merge(old, file)
	default:
		x.put(name, to)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (x copying) put(name, to string) {
	x.into[to] = x.from.Set()[name]
	if x.copied != nil {
		x.copied(to, x.source, name)
	}
}

func (x copying) placeDir(dir, to string) {
	entries, _ := x.from.List(dir) // It has been found.
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name); {
		case x.excludes(name):
		case entry.Type == git.Dir:
			x.placeDir(name, path.Join(to, entry.Name))
		default:
			x.put(name, path.Join(to, entry.Name))
		}
	}
}

func (x copying) extract(archive artifact.File) error {
	files, _, err := x.blobs.Extract(archive.Blob)
	for name, file := range files {
		x.into[path.Join(x.to, name)] = file
	}
	return err
}

// merge joins files of YAML as Helm joins values: mappings key by key, while anything else replaces what was there.
func (x copying) merge(files ...artifact.File) (artifact.File, error) {
	merged := object.Fields{}
	for _, file := range files {
		if err := mergeFile(merged, file); err != nil {
			return artifact.File{}, fmt.Errorf("cannot be merged: %w", err)
		}
	}
	text, err := yaml.Marshal(merged)
	if err != nil {
		return artifact.File{}, err
	}
	blob, err := x.blobs.Copy(bytes.NewReader(text))
	return artifact.File{Blob: blob}, err
}

func mergeFile(into object.Fields, file artifact.File) error {
	if file.Blob == nil {
		return git.ErrTooLarge
	}
	data, err := file.Bytes()
	if err != nil {
		return err
	}
	text, fault := document.Decode(data)
	if fault == nil {
		fault = new(document.Budget).Check(text)
	}
	if fault != nil {
		return errors.New(fault.Message)
	}
	for documents := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var values map[string]any
		if err := documents.Decode(&values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		mergeValues(into, values)
	}
}

func mergeValues(into, values map[string]any) {
	for key, value := range values {
		old, wasMap := into[key].(map[string]any)
		if inner, isMap := value.(map[string]any); isMap && wasMap {
			mergeValues(old, inner)
		} else {
			into[key] = value
		}
	}
}
