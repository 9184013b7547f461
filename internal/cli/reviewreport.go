package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/status"
)

// reportFlags say how the report of a check or a diff is given.
type reportFlags struct {
	ui                    *ui
	markdown, annotations bool
}

func (f *reportFlags) bind(command *cobra.Command, ui *ui) {
	f.ui = ui
	command.Flags().VarP(f, "output", "o", "output format")
	formats := cobra.FixedCompletions(strings.Split(f.Type(), "|"), cobra.ShellCompDirectiveNoFileComp)
	_ = command.RegisterFlagCompletionFunc("output", formats) // The flag exists.
	command.Flags().BoolVar(&f.annotations, "github-annotations", false,
		"write each error and warning to standard error as GitHub Actions takes it, to be shown at its line")
}

func (f *reportFlags) String() string { return "text" }

func (f *reportFlags) Type() string { return "text|json|markdown" }

func (f *reportFlags) Set(value string) error {
	f.markdown = value == "markdown"
	if f.markdown {
		value = "text"
	}
	if err := f.ui.format.Set(value); err != nil {
		return errors.New("it must be one of text, json, markdown")
	}
	return nil
}

// write gives a report in the format that was asked for. Text is for people.
func (f *reportFlags) write(report review.Report, text func()) {
	f.ui.progress.clear()
	switch {
	case f.ui.json():
		writeJSON(f.ui.out, report)
	case f.markdown:
		f.ui.out.write(markdown(report))
	default:
		text()
	}
	if f.annotations {
		f.ui.err.write(annotations(report.Problems, repoPath))
	}
}

// failedReport is that of a command which could not begin.
func failedReport(err error) review.Report {
	return review.Report{Sync: status.Failure(app.Problem(err)), NotShown: []object.Problem{}}
}

// reviewText sums up a report. It always says what has not been looked at.
func reviewText(r review.Report, compared bool) string {
	var parts []string
	if counts := countsText(r.Counts, true); counts != "" {
		parts = append(parts, counts)
	} else if compared && len(r.NotShown)+r.SameReleases > 0 {
		parts = append(parts, "no change in what is shown")
	}
	if r.SameReleases > 0 {
		parts = append(parts, count(r.SameReleases, "release")+" with the same chart and values")
	}
	if v := r.Validation; v != nil {
		parts = append(parts, fmt.Sprintf("%s checked for Kubernetes %s", count(v.Objects, "object"), v.Kubernetes),
			number(v.WithoutSchema)+" with no schema")
	}
	if len(r.NotShown) > 0 {
		parts = append(parts, number(len(r.NotShown))+" not shown")
	}
	if r.MayDiffer {
		parts = append(parts, "which may hide a change")
	}
	errors := object.Errors(r.Problems)
	if errors > 0 {
		parts = append(parts, count(errors, "error"))
	}
	if warnings := len(r.Problems) - errors; warnings > 0 {
		parts = append(parts, count(warnings, "warning"))
	}
	text := cmp.Or(strings.Join(parts, ", "), "no objects")
	if r.Revision.Commit != "" {
		text = r.Revision.Short() + ": " + text
	}
	return text
}

// notShown lists what could not be known.
func (s *screen) notShown(all []object.Problem) {
	hinted := map[string]bool{}
	showFirst(s, all, "more not shown", func(p object.Problem) {
		if hinted[p.Hint] {
			p.Hint = ""
		}
		hinted[p.Hint] = true
		s.problem(p)
	})
}

func (s *screen) reviewSummary(r review.Report, compared bool) {
	style := bold
	if r.Failed() {
		style += ";" + red
	}
	s.line(style, "%s", reviewText(r, compared))
}
