package rewrite

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
)

// Diff is a draft as a unified diff, less any Secret's values.
// It has no context lines, since a password may stand in plain text beside an image.
func Diff(draft *git.Draft) (string, error) {
	var diff strings.Builder
	for _, file := range draft.Changed() {
		old, err := draft.CommitSnapshot.Read(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		next, _ := draft.Read(file) // it is in memory, or deleted
		unified, err := diffFile(file, old, next)
		if err != nil {
			return "", err
		}
		diff.WriteString(unified)
	}
	return diff.String(), nil
}

func diffFile(file string, old, next []byte) (string, error) {
	before, _ := document.Decode(old) // what is not text has no lines to show
	after, _ := document.Decode(next)
	unified, err := udiff.ToUnifiedDiff("a/"+file, "b/"+file, string(before), udiff.Lines(string(before), string(after)), 0)
	if err != nil {
		return "", err
	}
	was, is := render.SecretLines(old), render.SecretLines(next)
	for _, hunk := range unified.Hunks {
		for i, line := range hunk.Lines {
			if was[line.Content] || is[line.Content] { // an updater may lay a whole file out anew
				hunk.Lines[i].Content = redact.Mask + "\n"
			}
		}
	}
	return unified.String(), nil
}
