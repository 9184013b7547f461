package rewrite

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/git"
	"github.com/weir-gitops/weir/internal/render"
)

// Diff is a draft as a unified diff. A file that may hold a Secret shows no line but the changed ones, masked.
func Diff(draft *git.Draft) (string, error) {
	var diff strings.Builder
	for _, file := range draft.Changed() {
		old, err := draft.CommitSnapshot.Read(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		next, _ := draft.Read(file) // it is in memory, or deleted
		before, _ := document.Decode(old)
		after, _ := document.Decode(next)
		secrets, context := append(render.SecretsIn(old), render.SecretsIn(next)...), udiff.DefaultContextLines
		if len(secrets) > 0 {
			context = 0
		}
		unified, err := udiff.ToUnifiedDiff("a/"+file, "b/"+file, string(before), udiff.Lines(string(before), string(after)), context)
		if err != nil {
			return "", err
		}
		for _, hunk := range unified.Hunks {
			for i, line := range hunk.Lines {
				if strings.ContainsAny(line.Content, "{[") || strings.Contains(line.Content, `\n`) { // only then can it hold more than the edited value
					hunk.Lines[i].Content = secrets.Values(line.Content)
				}
			}
		}
		diff.WriteString(unified.String())
	}
	return diff.String(), nil
}
