package source

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/document"
)

// ignoreRules says which files are left out of an artifact.
type ignoreRules struct{ matcher gitignore.Matcher }

func isIgnoreFile(name string) bool { return path.Base(name) == sourceignore.IgnoreFile }

// readIgnoreRules reads the .sourceignore files of a file set, and then spec.ignore. As in Flux, the default patterns,
// for images, archives and the settings of tools, apply only if there is no other pattern.
func readIgnoreRules(files artifact.FileSet, spec *string) (ignoreRules, error) {
	var names []string
	for name, file := range files {
		if isIgnoreFile(name) && file.Blob != nil {
			names = append(names, name)
		}
	}
	// A directory's own patterns come after those above it, and so overrule them.
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })

	var patterns []gitignore.Pattern
	for _, name := range names {
		data, err := files[name].Bytes()
		if err != nil {
			return ignoreRules{}, fmt.Errorf("%s: %w", name, err)
		}
		text, fault := document.Decode(data)
		if fault != nil {
			return ignoreRules{}, fmt.Errorf("%s: %s", name, fault.Message)
		}
		steps := strings.Split(name, "/")
		patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(text), steps[:len(steps)-1])...)
	}
	if spec != nil {
		patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(*spec), nil)...)
	}
	if len(patterns) == 0 {
		patterns = sourceignore.DefaultPatterns(nil)
	}
	return ignoreRules{sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))}, nil
}

func (r ignoreRules) ignores(name string) bool {
	return r.matcher.Match(strings.Split(name, "/"), false)
}
