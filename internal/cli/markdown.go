package cli

import (
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/status"
)

const (
	// maxComment is in bytes. GitHub takes 65,536 characters, and GitLab a million; the rest is room for a heading.
	maxComment = 64_000
	// The problems, and each other list, take at most these many bytes, so that they leave room for the changes.
	maxProblems = 24_000
	maxList     = 8_000
	maxLine     = 1_000
)

// markdown is a comment for a pull request. All text that comes from the files is in a code block or an HTML code
// element, where it can be no link, mention, markup or command.
func markdown(r review.Report) string {
	mark := "✓"
	if r.Failed() {
		mark = "✗"
	}
	text := fmt.Sprintf("**%s weir: %s**\n\n", mark, reviewText(r, r.Validation == nil))
	if len(r.Problems) > 0 {
		text += fenced("text", problemsText(r.Problems), maxProblems) + "\n"
	}
	var lists string
	if len(r.NotShown) > 0 {
		body := fenced("text", problemsText(r.NotShown), maxList)
		lists += details(number(len(r.NotShown))+" not shown", body, r.MayDiffer)
	}
	if v := r.Validation; v != nil && v.WithoutSchema > 0 {
		var kinds strings.Builder
		for _, kind := range slices.Sorted(maps.Keys(v.Kinds)) {
			fmt.Fprintf(&kinds, "%s: %d\n", kind, v.Kinds[kind])
		}
		lists += details(count(v.WithoutSchema, "object")+" with no schema", fenced("text", kinds.String(), maxList), false)
	}
	return text + changesWithin(r.Changes, maxComment-len(text)-len(lists)) + lists
}

func problemsText(problems []object.Problem) string {
	var b strings.Builder
	for _, p := range problems {
		mark, _ := markOf(p)
		b.WriteString(strings.TrimSpace(mark+" "+p.Where()) + "\n")
		for line := range strings.Lines(strings.TrimSpace(messageOf(p) + "\n" + p.Hint)) {
			b.WriteString("    " + strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return b.String()
}

// changesWithin shortens the longest diffs first, then gives only names, and counts what even so does not fit.
func changesWithin(changes []status.Change, room int) string {
	const (
		fewChanges = 5   // are shown expanded
		minDiff    = 300 // bytes, below which a diff says too little
		overhead   = 200 // bytes, for the words around the names
	)
	for each := room; each > minDiff; each = each * 3 / 4 {
		var b strings.Builder
		for _, change := range changes {
			if b.Len() <= room {
				b.WriteString(details(changeTitle(change), fenced("diff", change.Diff, each), len(changes) <= fewChanges))
			}
		}
		if b.Len() <= room {
			return b.String()
		}
	}
	var names strings.Builder
	for _, change := range changes {
		mark, _ := changeMark(change)
		names.WriteString(mark + " " + change.ID + "\n")
	}
	return "The diffs do not fit in a comment. See them with `weir diff --base`.\n\n" +
		fenced("diff", names.String(), room-overhead) + "\n"
}

func changeTitle(c status.Change) string {
	mark, _ := changeMark(c)
	title := mark + " " + code(c.ID)
	if c.Detail != "" {
		title += " · " + code(c.Detail)
	}
	return title
}

func code(text string) string {
	const longest = 200
	return "<code>" + html.EscapeString(strings.ReplaceAll(status.ClipBytes(printable(text), longest), "\n", " ")) + "</code>"
}

// details has its summary within a block of HTML, where no Markdown is read.
func details(summary, body string, open bool) string {
	tag := "<details>"
	if open {
		tag = "<details open>"
	}
	return tag + "<summary>" + summary + "</summary>\n\n" + body + "\n</details>\n\n"
}

// fenced gives as many lines as fit in a code block of about room bytes, and counts the rest.
func fenced(language, text string, room int) string {
	var b strings.Builder
	lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	for line := range strings.Lines(text) {
		line = status.ClipBytes(printable(strings.TrimSuffix(line, "\n")), maxLine)
		// So indented, a line can neither end the block nor be a quick action of GitLab.
		if start := strings.TrimLeft(line, " "); strings.HasPrefix(start, "```") || strings.HasPrefix(line, "/") {
			line = "    " + line
		}
		if b.Len()+len(line) >= room {
			fmt.Fprintf(&b, "… and %s\n", count(lines, "more line"))
			break
		}
		b.WriteString(line + "\n")
		lines--
	}
	return "```" + language + "\n" + b.String() + "```\n"
}
