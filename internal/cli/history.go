package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

type historyFlags struct {
	daemonFlags
	namespace    name
	since, until pastTime
	commit       string
	diff         bool
	limit        limitFlag
}

// historyReport is a history whose records may have their diffs.
type historyReport struct {
	status.History
	Records []historyEntry `json:"records"`
}

type historyEntry struct {
	status.Record
	Diff *status.Changes `json:"diff,omitempty"`
	// NoDiff is why a diff that was asked for cannot be given.
	NoDiff *object.Problem `json:"noDiff,omitempty"`
}

func historyCommand(ui *ui) *cobra.Command {
	flags := historyFlags{limit: 20}
	command := &cobra.Command{
		Use: "history [ID]", Short: "Show recent syncs, repairs, releases and controls, with their authors and diffs",
		Args: takes(cobra.MaximumNArgs(1)),
		Example: "  weir history --since 2h\n  weir history deployment/web -n shop --diff\n" +
			"  weir history --commit 4f2a9c1 --diff",
		RunE: func(command *cobra.Command, args []string) error {
			q, err := flags.query(args)
			if err != nil {
				return misuse(command, err)
			}
			return flags.withBackend(command.Context(), ui, toDefaultSource, func(ctx context.Context, b backend) error {
				report, err := flags.read(ctx, b, q)
				if err != nil {
					return err
				}
				ui.print(report, func() {
					ui.out.history(report.Records, q, string(flags.app))
					if older := len(report.History.Records) - len(report.Records); older > 0 {
						ui.out.line(faint, "and %s; --limit 0 shows them", count(older, "older record"))
					}
				})
				return nil
			})
		},
	}
	set := command.Flags()
	set.VarP(&flags.namespace, "namespace", "n", "show only what is about this namespace")
	set.Var(&flags.since, "since", "show only what began after this: 2h or 7d ago, or a time such as '2030-01-02 08:00'")
	set.Var(&flags.until, "until", "show only what began before this")
	set.StringVar(&flags.commit, "commit", "", "show only what is about the commit with this `ID`")
	set.BoolVar(&flags.diff, "diff", false, "show how each sync changed the manifests")
	set.Var(&flags.limit, "limit", "show the newest `N`, or with 0, all")
	command.ValidArgsFunction = flags.completeIDs
	flags.bind(command)
	ui.bind(command)
	return command
}

func (f *historyFlags) query(args []string) (status.HistoryQuery, error) {
	q := status.HistoryQuery{
		Namespace: string(f.namespace), Commit: strings.ToLower(f.commit), Since: f.since.Time, Until: f.until.Time,
	}
	switch {
	case q.Commit != "" && !git.IsCommitID(q.Commit):
		return q, errors.New("--commit must be the ID of a commit, such as 4f2a9c1")
	case !q.Until.IsZero() && q.Until.Before(q.Since):
		return q, errors.New("--until is earlier than --since")
	case len(args) == 0:
		return q, nil
	}
	id, err := object.ParsePattern(args[0])
	if err == nil {
		id, err = id.Within(q.Namespace)
	}
	q.ID = &id
	return q, err
}

func (f *historyFlags) read(ctx context.Context, b backend, q status.HistoryQuery) (historyReport, error) {
	client, isDaemon := b.(*api.Client)
	if f.diff && !isDaemon {
		return historyReport{}, &object.HintedError{
			Err:  errors.New("only the daemon can show a diff, and none answers"),
			Hint: "Leave --diff out, or compare two commits in a checkout with: weir diff --base",
		}
	}
	history, err := b.History(ctx, q)
	if err != nil {
		return historyReport{}, err
	}
	report := historyReport{History: history, Records: []historyEntry{}}
	for _, record := range history.Records {
		if f.limit == 0 || len(report.Records) < int(f.limit) {
			report.Records = append(report.Records, historyEntry{Record: record})
		}
	}
	if f.diff {
		addDiffs(ctx, client, report.Records, q)
	}
	return report, nil
}

// addDiffs gives each commit's diff to the newest of its syncs. One that git cannot give does not hide the others.
func addDiffs(ctx context.Context, client *api.Client, entries []historyEntry, q status.HistoryQuery) {
	type move struct{ app, from, to string }
	shown := map[move]bool{}
	for i, e := range entries {
		own := move{e.App, e.From, e.Revision.Commit}
		// A sync that only tried a commit again has no From, and leaves the diff to the one that brought it.
		brought := func(other historyEntry) bool {
			return other.App == e.App && other.Revision.Commit == own.to && other.From != ""
		}
		isRetry := e.From == "" && slices.ContainsFunc(entries, brought)
		if e.Kind != status.SyncRecord || own.to == "" || shown[own] || isRetry {
			continue
		}
		shown[own] = true
		query := status.ChangesQuery{Commit: own.to, From: e.From, ID: q.ID, Namespace: q.Namespace}
		diff, err := client.Changes(ctx, e.App, query)
		if err != nil {
			entries[i].NoDiff = new(app.Problem(err))
		} else {
			entries[i].Diff = &diff
		}
	}
}

// history shows the records that a query has found. Selected is the app that it was for, if any.
func (s *screen) history(entries []historyEntry, q status.HistoryQuery, selected string) {
	if len(entries) == 0 && q == (status.HistoryQuery{}) {
		s.line(plain, "Nothing has been synced yet.")
	} else if len(entries) == 0 {
		s.line(plain, "The history has no such record.")
	}
	for _, e := range entries {
		s.line(bold, "%s", recordHeading(e.Record))
		switch {
		case e.Release != nil:
			s.released(e.Release)
		case e.Detail != "":
			s.indented(yellow, e.Detail)
		default:
			s.synced(e.Record)
			if e.Diff == nil {
				s.unlisted(e.Record, q, cmp.Or(e.App, selected))
			}
		}
		for _, p := range e.Problems {
			s.indented(red, "✗ "+p.String())
		}
		s.recordDiff(e)
	}
}

func recordHeading(r status.Record) string {
	parts := []string{r.Time.Local().Format(time.DateTime + " MST"), r.App, string(r.Kind)}
	if r.Kind != status.RepairRecord && r.Kind != status.DriftRecord {
		parts = append(parts, r.Revision.Short())
		if len(r.Commits) == 0 {
			parts = append(parts, authored(r.Revision))
		}
	}
	if r.From != "" {
		parts = append(parts, "from "+status.Revision{Commit: r.From}.Short())
	}
	if r.By != "" && r.Kind == status.SyncRecord {
		parts = append(parts, "asked for by "+r.By)
	} else if r.By != "" && r.Release == nil {
		parts = append(parts, "by "+r.By)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}

// authored gives a commit's subject after its author.
func authored(r status.Revision) string {
	if r.Author == "" {
		return r.Subject
	}
	return r.Author + ": " + r.Subject
}

func (s *screen) synced(r status.Record) {
	for _, commit := range r.Commits {
		s.line(plain, "    %s  %s", commit.Short(), authored(commit))
	}
	if r.MoreCommits > 0 {
		s.line(faint, "      and %s", count(r.MoreCommits, "earlier commit"))
	}
	s.line(faint, "    %s", cmp.Or(countsText(r.Counts, false), "no objects"))
	for _, change := range r.Changes {
		s.write("    ")
		s.change(change)
	}
}

// unlisted says that a record's list is cut, and how to see the rest.
func (s *screen) unlisted(r status.Record, q status.HistoryQuery, app string) {
	open := "weir history --commit " + r.Revision.Short()
	if app != "" {
		open += " --app " + app
	}
	switch more := r.Total() - len(r.Changes); {
	case r.Maybe && r.Kind == status.SyncRecord:
		s.line(faint, "    It changed more objects than the history lists. To see whether this is among them, add --diff.")
	case r.Maybe:
		s.line(faint, "    It changed more objects than the history lists, and this may be among them.")
	case more <= 0 || q.OfObjects():
	case r.Revision.Commit != "" && r.Kind == status.SyncRecord:
		s.line(faint, "      and %s more; see all with: %s --diff", number(more), open)
	case r.Revision.Commit != "" && len(r.Others) > 0:
		s.line(faint, "      and %s more; see more with: %s", number(more), open)
	default:
		s.more(more)
	}
}

func (s *screen) recordDiff(e historyEntry) {
	if e.NoDiff != nil {
		s.indented(yellow, "! no diff: "+e.NoDiff.Message)
		s.indented(faint, e.NoDiff.Hint)
	}
	if e.Diff == nil {
		return
	}
	for _, change := range e.Diff.Changes {
		s.diff(change.Diff)
	}
	for _, p := range e.Diff.Problems {
		s.indented(yellow, "! "+p.String())
	}
	if len(e.Diff.Changes)+len(e.Diff.Problems) == 0 {
		s.line(faint, "    The manifests do not differ.")
	}
}

func (s *screen) released(r *status.UpdateSummary) {
	s.line(faint, "    %s", strings.TrimSuffix(string(r.Kind)+", by "+r.By, ", by "))
	for _, w := range r.Workloads {
		for _, update := range w.Updates {
			s.indented(yellow, "~ "+w.ID+" "+update.String())
		}
	}
	s.more(r.Total - len(r.Workloads))
	for _, stage := range r.Stages {
		s.write("    ")
		s.stage(stage)
	}
}

func (s *screen) more(n int) {
	if n > 0 {
		s.line(faint, "      and %s more", number(n))
	}
}
