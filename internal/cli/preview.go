package cli

import (
	"strings"

	"github.com/weir-gitops/weir/internal/status"
)

// previews shows the diff of each app. If there are several, those with nothing to show are only counted.
func (s *screen) previews(previews []status.Preview) {
	shown := 0
	for _, p := range previews {
		if len(previews) > 1 && len(p.Changes)+len(p.Problems)+len(p.Pending) == 0 {
			continue
		}
		shown++
		if heading := strings.TrimSpace(inApp(p.App) + p.Revision.Short() + " " + p.Revision.Subject); heading != "" {
			s.line(bold, "%s", heading)
		}
		for _, change := range p.Changes {
			s.diff(change.Diff)
			if change.Detail != "" {
				s.line(faint, "· %s: %s", change.ID, change.Detail)
			}
		}
		s.outstanding(p.Outstanding, "")
		s.summary(p.Sync)
	}
	if shown < len(previews) {
		s.line(plain, "Nothing would change in %s.", count(len(previews)-shown, "app"))
	}
}

// concludePreviews ends a dry run. Its JSON has the shape of a sync's.
func (u *ui) concludePreviews(previews []status.Preview) error {
	report := status.NewSync()
	report.DryRun = true
	for _, p := range previews {
		report.Join(p.App, p.Sync)
	}
	u.print(report, func() { u.out.previews(previews) })
	return failIf(report.Failed())
}
