package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/status"
)

func reportOf(changes, problems int, text string) review.Report {
	r := review.Report{Sync: status.NewSync()}
	for i := range changes {
		r.Changes = append(r.Changes, status.Change{ID: fmt.Sprint("a:configmap/c", i), Detail: text, Diff: "+first\n" + text})
	}
	for range problems {
		p := object.Problem{Severity: object.Error, Origin: object.Origin{File: text}, Message: text}
		r.Problems, r.NotShown = append(r.Problems, p), append(r.NotShown, p)
	}
	return r
}

func TestACommentStaysWithinTheLimitAndSaysWhatItLeavesOut(t *testing.T) {
	long := strings.Repeat("+a line of a diff\n", 5000)
	for _, c := range []struct {
		report review.Report
		want   string
	}{
		{reportOf(1, 0, long), " more lines\n"},
		{reportOf(20, 20, long), "a:configmap/c19"},
		{reportOf(1, 1, strings.Repeat("é", 1<<20)), "é…"},
		{reportOf(1000, 0, "+short\n"), "~ a:configmap/c999\n"},
		{reportOf(50_000, 5000, "+short\n"), "The diffs do not fit"},
	} {
		comment := markdown(c.report)
		if found := strings.Contains(comment, c.want); len(comment) > maxComment || !found {
			t.Errorf("%d changes: %d bytes, with %q: %t", len(c.report.Changes), len(comment), c.want, found)
		}
	}
}

func TestTheFilesTextStaysTextInAComment(t *testing.T) {
	const text = "x\n ```\n\n/merge\r/close\n</code></summary></details>@everyone <img src=x>\n````````\n"
	comment := markdown(reportOf(1, 1, text))
	outside := regexp.MustCompile("(?ms)^```[a-z]+$.*?^ {0,3}```+ *$|<code>[^<\n]*</code>").ReplaceAllString(comment, "")
	quickAction := regexp.MustCompile("(?m)^/|\r")
	if strings.ContainsAny(outside, "@`") || strings.Contains(outside, "img") || quickAction.MatchString(comment) {
		t.Errorf("text has got out of its block:\n%s", comment)
	}
}

func TestAnAnnotationIsOneCommand(t *testing.T) {
	got := annotations([]object.Problem{
		{Severity: object.Error, Origin: object.Origin{File: "a,b::c.yaml"}, ID: "a:b", Message: "100%\n::stop-commands::x\r"},
		{Severity: object.Warning, Origin: object.Origin{File: "remote", Line: 2}, Message: "m"},
	}, func(file string) string { return strings.TrimPrefix(file, "remote") })
	want := "::error title=weir  a%3Ab,file=a%2Cb%3A%3Ac.yaml,line=1::100%25%0A::stop-commands::x\n" +
		"::warning title=weir::remote:2: m\n"
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
