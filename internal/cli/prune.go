package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/api"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

type pruneFlags struct {
	keeperFlags
	yes, dryRun bool
}

func pruneCommand(ui *ui) *cobra.Command {
	var flags pruneFlags
	command := &cobra.Command{
		Use: "prune [ID...]", Short: "Show the held deletions, and confirm them",
		Long: `Show the held deletions, and confirm exactly those shown.
One that would take data with it is deleted only if its ID is given.`,
		Example: "  weir prune --dry-run\n  weir prune --yes\n  weir prune shop:persistentvolumeclaim/orders\n  weir prune --name prod",
		RunE: func(command *cobra.Command, args []string) error {
			only, err := object.ParsePatterns(args)
			if err != nil {
				return err
			}
			k, err := flags.open(command)
			if err != nil {
				return err
			}
			holds, err := k.Holds(command.Context(), only)
			if _, down := errors.AsType[*api.UnreachableError](err); down {
				return &object.HintedError{Err: err, Hint: "Give its address with --url, or work with no daemon by giving --name."}
			} else if err != nil {
				return err
			}
			if i := slices.IndexFunc(holds, func(hold status.Hold) bool { return hold.Blocked }); i >= 0 && len(only) > 0 {
				return fmt.Errorf("%s cannot be deleted: %s", holds[i].ID, holds[i].Detail)
			}
			if flags.direct() && len(holds) > 0 {
				ui.err.line(faint, "These are as of the last sync. If git has changed since, run weir apply first.")
			}
			return flags.prune(command.Context(), ui, k, holds, len(args) > 0)
		},
	}
	command.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show them")
	flags.bind(command)
	ui.bind(command)
	return command
}

func (f *pruneFlags) prune(ctx context.Context, ui *ui, k keeper, holds []status.Hold, named bool) error {
	var confirmed []status.Confirmation
	var kept []status.Hold
	for _, hold := range holds {
		if goes := !hold.Blocked && (named || hold.Data == ""); goes {
			// Naming an object allows only the loss that was shown.
			confirmed = append(confirmed, status.Confirmation{Object: hold.Object, UID: hold.UID, Named: hold.Data != ""})
		} else {
			kept = append(kept, hold)
		}
	}
	if !ui.json() {
		ui.out.holds(holds, named)
	} else if !f.dryRun && !f.yes {
		ui.err.holds(holds, named)
	}
	report := status.NewSync()
	if f.dryRun {
		report.DryRun, kept = true, holds
	} else if len(confirmed) > 0 {
		err := f.ask(ctx, ui, len(confirmed))
		if err == nil {
			report, err = k.Prune(ctx, confirmed)
		}
		if err != nil {
			return err
		}
	}
	report.Held, report.Counts.Held = append(report.Held, kept...), report.Counts.Held+len(kept)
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

func (s *screen) holds(holds []status.Hold, named bool) {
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
			s.line(yellow, "! %s stays unless it is named", hold.ID)
		default:
			s.line(red, "- %s", hold.ID)
		}
		if s.indented(plain, hold.Detail); hold.Data != "" && hold.Data != hold.Detail {
			s.indented(plain, hold.Data)
		}
	}
}

func (f *pruneFlags) ask(ctx context.Context, ui *ui, n int) error {
	if f.yes {
		return nil
	}
	if !isTerminal(ui.in) {
		return &object.HintedError{Err: errors.New("nothing was deleted, since there is no terminal to ask on"), Hint: "Confirm with --yes."}
	}
	ui.err.write(fmt.Sprintf("Delete %s? [y/N] ", count(n, "object")))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(ui.in).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		ui.err.write("\n")
	}
	return errors.New("nothing was deleted")
}
