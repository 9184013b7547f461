package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/kustomization"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

type resumeFlags struct {
	daemonFlags
	status.Resume
	namespace name
	only      string
	yes       bool
}

func resumeCommand(ui *ui) *cobra.Command {
	var flags resumeFlags
	command := &cobra.Command{
		Use: "resume", Short: "End every suspension and the pin, or one of them", Args: takes(cobra.NoArgs),
		Long: `End every suspension and the pin, or one of them.
On a terminal, it shows them and asks first if they were set by more than one person.`,
		Example: "  weir resume --dry-run\n  weir resume\n  weir resume --pin-only",
		RunE:    func(command *cobra.Command, _ []string) error { return flags.run(ui, command) },
	}
	set := command.Flags()
	set.VarP(&flags.namespace, "namespace", "n", "end only the suspension of this namespace")
	set.BoolVar(&flags.KeepPin, "keep-pin", false, "end only the suspensions")
	set.BoolVar(&flags.PinOnly, "pin-only", false, "end only the pin")
	set.StringVar(&flags.only, "only", "", "end only the suspension that began at this `time`, as --dry-run gives it")
	set.BoolVar(&flags.DryRun, "dry-run", false, "only show what would end")
	set.BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	flags.bind(command)
	ui.bind(command)
	return command
}

func (f *resumeFlags) run(ui *ui, command *cobra.Command) error {
	resume := f.Resume
	resume.Namespace = string(f.namespace)
	if command.Flags().Changed("only") {
		since, err := time.Parse(time.RFC3339, f.only)
		if err != nil {
			return misuse(command, errors.New("--only must be a time as weir resume --dry-run gives it"))
		}
		resume.Only = &status.SuspensionRef{Namespace: resume.Namespace, Since: since}
		resume.Namespace = ""
	}
	change := status.ControlChange{Resume: &resume}
	if err := change.Check(); err != nil {
		return misuse(command, err)
	}

	var result status.ControlResult
	err := f.withBackend(command.Context(), ui, toDefaultSource, func(ctx context.Context, b backend) (err error) {
		if isTerminal(ui.in) && !f.yes && !resume.DryRun && !ui.json() {
			if err := confirmResume(ctx, ui, b, &resume); err != nil {
				return err
			}
		}
		result, err = b.Control(ctx, change)
		return err
	})
	switch {
	case err != nil:
	case ui.json():
		writeJSON(ui.out, result)
	case resume.DryRun:
		ui.out.wouldEnd(result)
	default:
		ui.out.controlResult(change, result)
	}
	return err
}

// confirmResume asks before the controls of several people are ended at once, and then limits the resume to those shown.
// It does not ask about one person's, so that a script which sets and ends its own runs on a terminal too.
func confirmResume(ctx context.Context, ui *ui, b backend, resume *status.Resume) error {
	dry := *resume
	dry.DryRun = true
	result, err := b.Control(ctx, status.ControlChange{Resume: &dry})
	if err != nil {
		return fmt.Errorf("cannot see which controls would end (--yes ends them unseen): %w", err)
	}
	if len(settersOf(result.Ended)) <= 1 {
		return nil
	}
	ui.err.wouldEnd(result)
	resume.Seen = &result.Before
	// A narrower resume has not shown the apps' controls that would stay.
	if !resume.KeepPin && !resume.PinOnly && resume.Namespace == "" {
		resume.SeenApps = result.Ended
	}
	return ui.confirm(ctx, "End all of these?")
}

func settersOf(controls []status.EndedControls) map[string]bool {
	setters := map[string]bool{}
	for _, c := range controls {
		for _, s := range c.Suspensions {
			setters[s.By] = true
		}
		if c.Pin.Commit != "" {
			setters[c.Pin.By] = true
		}
	}
	return setters
}

// ending is a control that a resume ends, in one app or in several.
type ending struct {
	text string
	// flags narrow a resume to this control.
	flags string
	// apps have it as their own. It is empty unless the resume is for all apps.
	apps []string
}

func endingsOf(controls []status.EndedControls) (endings []ending) {
	add := func(app, text, flags string) {
		i := slices.IndexFunc(endings, func(e ending) bool { return e.text == text && e.flags == flags })
		if i < 0 {
			i, endings = len(endings), append(endings, ending{text: text, flags: flags})
		}
		if app != "" {
			endings[i].apps = append(endings[i].apps, app)
		}
	}
	for _, c := range controls {
		for _, s := range c.Suspensions {
			add(c.App, s.String(), s.OnlyFlags())
		}
		if c.Pin.Commit != "" {
			add(c.App, c.Pin.String(), "--pin-only")
		}
	}
	return endings
}

func (e ending) String() string {
	if len(e.apps) > 0 {
		return e.text + " (in " + object.FirstFew(e.apps) + ")"
	}
	return e.text
}

// alone gives the flags that end this and none of the others. They are for the command that was typed, since that has
// the flags which choose the daemon.
func (e ending) alone(all []ending) string {
	endsOther := func(other ending) bool { return other.flags == e.flags && other.text != e.text }
	switch {
	case len(e.apps) == 1 && !kustomization.IsHashed(e.apps[0]):
		return "--app " + e.apps[0] + " " + e.flags
	case slices.ContainsFunc(all, endsOther):
		return "--app NAME " + e.flags + " for each of those apps, which -o json lists"
	}
	return e.flags
}

func (s *screen) wouldEnd(result status.ControlResult) {
	endings := endingsOf(result.Ended)
	if len(endings) == 0 {
		s.line(plain, "Nothing would end.")
	}
	showFirst(s, endings, "more", func(e ending) {
		s.field("Would end", yellow, e.String())
		if len(endings) > 1 {
			s.field("", faint, "to end only that, add "+e.alone(endings))
		}
	})
}
