package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/status"
)

func historyCommand(ui *ui) *cobra.Command {
	var flags daemonFlags
	limit := uint(20)
	command := &cobra.Command{
		Use: "history", Short: "Show recent syncs, repairs, releases and controls, and who asked",
		Args: takes(cobra.NoArgs),
		RunE: func(command *cobra.Command, _ []string) error {
			history, err := withKeeper(ui, &flags, command, true,
				func(ctx context.Context, k keeper) (status.History, error) { return k.History(ctx) })
			if err != nil {
				return err
			}
			if limit > 0 && limit < uint(len(history.Records)) {
				history.Records = history.Records[:limit]
			}
			history.Records = append([]status.Record{}, history.Records...)
			if ui.json() {
				writeJSON(ui.out, history)
			} else {
				ui.out.history(history.Records)
			}
			return nil
		},
	}
	command.Flags().Var((*limitFlag)(&limit), "limit", "show the newest `N`, or with 0, all")
	flags.bind(command)
	ui.bind(command)
	return command
}

func (s *screen) history(records []status.Record) {
	if len(records) == 0 {
		s.line(plain, "Nothing has been synced yet.")
	}
	for _, r := range records {
		heading := []string{
			r.Time.Local().Format(time.DateTime + " MST"), r.App, string(r.Kind), r.Revision.Short(), r.Revision.Subject,
		}
		if r.Kind == status.RepairRecord {
			heading = heading[:3]
		}
		if r.By != "" && r.Release == nil {
			heading = append(heading, "by "+r.By)
		}
		s.line(bold, "%s", strings.Join(slices.DeleteFunc(heading, func(part string) bool { return part == "" }), "  "))
		switch {
		case r.Release != nil:
			s.released(r.Release)
		case r.Detail != "":
			s.indented(yellow, r.Detail)
		default:
			s.synced(r)
		}
		for _, p := range r.Problems {
			s.indented(red, "✗ "+p.String())
		}
	}
}

func (s *screen) synced(r status.Record) {
	s.line(faint, "    %s", cmp.Or(countsText(r.Counts, false), "no objects"))
	for _, change := range r.Changes {
		s.write("    ")
		s.change(change)
	}
	s.more(r.Counts.Created + r.Counts.Configured + r.Counts.Deleted + r.Counts.Abandoned - len(r.Changes))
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
