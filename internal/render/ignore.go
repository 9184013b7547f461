package render

import (
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
)

const ignoreFile = ".weirignore"

// inheritedRules reads the ignore files above a directory that the user named.
func (w *walker) inheritedRules(dir string) []gitignore.Pattern {
	if dir == "." || git.Escapes(dir) {
		return nil
	}
	parent := path.Dir(dir)
	rules := w.inheritedRules(parent)
	entries, err := w.snap.List(parent)
	if err == nil {
		rules, err = w.readRules(parent, entries, rules)
	}
	if err != nil {
		w.fail(dir, err)
		return []gitignore.Pattern{gitignore.ParsePattern("*", nil)}
	}
	return rules
}

func (w *walker) readRules(dir string, entries []git.Entry, rules []gitignore.Pattern) ([]gitignore.Pattern, error) {
	if _, found := git.Find(entries, ignoreFile); !found {
		return rules, nil
	}
	data, _, err := git.ReadResolved(w.snap, path.Join(dir, ignoreFile))
	if err != nil {
		return nil, rewordedError{"cannot read its " + ignoreFile + ": " + err.Error(), err}
	}
	text, bad := document.Decode(data)
	if bad != nil {
		return nil, rewordedError{"cannot read its " + ignoreFile + ": " + bad.Message, errPermanent}
	}
	var domain []string
	if dir != "." {
		domain = strings.Split(dir, "/")
	}
	rules = slices.Clip(rules)
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			rules = append(rules, gitignore.ParsePattern(line, domain))
		}
	}
	return rules, nil
}
