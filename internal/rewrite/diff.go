package rewrite

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/weir-gitops/weir/internal/document"
	"github.com/weir-gitops/weir/internal/git"
	"github.com/weir-gitops/weir/internal/redact"
	"github.com/weir-gitops/weir/internal/render"
)

// Diff is a draft as a unified diff, less any Secret's values. It has no context lines, since a password may stand in plain text beside an image.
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
	secrets := append(render.SecretsIn(old), render.SecretsIn(next)...)
	unified, err := udiff.ToUnifiedDiff("a/"+file, "b/"+file, string(before), udiff.Lines(string(before), string(after)), 0)
	if err != nil {
		return "", err
	}
	// A file that is not YAML counts as one secret, which would hide each of its lines.
	values := slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool { return secret == string(old) || secret == string(next) })
	for _, hunk := range unified.Hunks {
		for i, line := range hunk.Lines {
			if severalValues.MatchString(line.Content) || wholeValueMasked.MatchString(values.Values(line.Content)) {
				hunk.Lines[i].Content = secrets.Values(line.Content)
			}
		}
	}
	return unified.String(), nil
}

// Other lines are left as they are: to mask "web" in an image's name would tell that it is some Secret's value.
var (
	severalValues = regexp.MustCompile(`[{[]|\\n`)
	// An updater may write a whole file anew, and so change the lines of a Secret too.
	wholeValueMasked = regexp.MustCompile(`(^|[\s="'])` + regexp.QuoteMeta(redact.Mask) + `($|[\s"'])`)
)
