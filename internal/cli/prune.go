package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/status"
)

type pruneFlags struct {
	daemonFlags
	ids         idFlags
	yes, dryRun bool
}

func pruneCommand(ui *ui) *cobra.Command {
	var flags pruneFlags
	command := &cobra.Command{
		Use: "prune [ID...]", Short: "Show the held deletions, and confirm them",
		Long: `Show the held deletions, and confirm exactly those shown.
One that would take data with it is deleted only if its ID is given.`,
		Example: "  weir prune --dry-run\n  weir prune --yes\n" +
			"  weir prune shop:persistentvolumeclaim/orders\n  weir prune --name prod",
		Annotations: map[string]string{jsonShape: syncShape},
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 && flags.ids.namespace != "" {
				return misuse(command, errors.New("-n needs the ID of an object"))
			}
			only, err := flags.ids.patterns(args)
			if err != nil {
				return err
			}
			// Only the listing may fall back, so that holds which the daemon has shown are confirmed to the daemon.
			var b backend
			var holds []status.Hold
			ctx := asLocalUser(command.Context())
			err = flags.withBackend(ctx, ui, toNamedSource, func(ctx context.Context, asked backend) (err error) {
				b = asked
				holds, err = b.Holds(ctx, only)
				return err
			})
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(holds, func(hold status.Hold) bool { return hold.Blocked }); i >= 0 && len(only) > 0 {
				return fmt.Errorf("%s cannot be deleted: %s", holds[i].ID, holds[i].Detail)
			}
			if _, direct := b.(*app.Stored); direct && len(holds) > 0 {
				ui.err.line(faint, "These are as of the last sync. If git has changed since, run weir apply first.")
			}
			return flags.prune(ctx, ui, b, holds, len(args) > 0)
		},
	}
	command.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show them")
	flags.ids.bind(command, flags.completeHolds)
	flags.bind(command)
	ui.bind(command)
	return command
}

func (f *pruneFlags) prune(ctx context.Context, ui *ui, b backend, holds []status.Hold, named bool) error {
	var confirmed []status.Confirmation
	var kept []status.Hold
	for _, hold := range holds {
		if !hold.Blocked && (named || hold.Data == "") {
			// Naming an object allows only the loss that was shown.
			confirmed = append(confirmed, status.Confirmation{Object: hold.Object, UID: hold.UID, Named: hold.Data != ""})
		} else {
			kept = append(kept, hold)
		}
	}
	if !ui.json() {
		ui.out.holds(holds, named, f.pruneAdvice())
	} else if !f.dryRun && !f.yes {
		ui.err.holds(holds, named, f.pruneAdvice())
	}
	report := status.NewSync()
	if f.dryRun {
		report.DryRun, kept = true, holds
	} else if len(confirmed) > 0 {
		if !f.yes {
			if err := ui.confirm(ctx, "Delete "+count(len(confirmed), "object")+"?"); err != nil {
				return err
			}
		}
		var err error
		report, err = b.Prune(ctx, confirmed)
		if err != nil {
			return err
		}
	}
	report.Held = append(report.Held, kept...)
	report.Counts.Held += len(kept)
	if ui.json() {
		writeJSON(ui.out, report)
	} else if len(confirmed) > 0 && !f.dryRun {
		ui.out.write("\n")
		for _, change := range report.Changes {
			ui.out.change(change)
		}
		ui.out.problems(report.Problems)
		ui.out.summary(report)
	}
	return failIf(report.Failed())
}

func (s *screen) holds(holds []status.Hold, named bool, prune string) {
	if len(holds) == 0 {
		s.line(plain, "No deletions are held.")
	}
	for _, hold := range holds {
		switch {
		case hold.Blocked:
			s.line(plain, "· %s stays", hold.ID)
		case hold.Release:
			s.line(plain, "· %s leaves the ledger, and stays", hold.ID)
		case hold.Data != "" && !named:
			s.line(yellow, "! %s stays unless it is named: %s '%[1]s'", hold.ID, prune)
		default:
			s.line(red, "- %s", hold.ID)
		}
		s.indented(plain, inApp(hold.App)+hold.Detail)
		if hold.Data != "" && hold.Data != hold.Detail {
			s.indented(plain, hold.Data)
		}
	}
}
