package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/status"
)

func promoteCommand(ui *ui) *cobra.Command {
	var to workload.Target
	f := requestFlags{Request: update.Request{Promote: &to}}
	command := &cobra.Command{
		Use: "promote ID...", Short: "Commit the images that are healthy in one workload to another",
		Long: `Commit the images that a workload runs now to another workload, and refuse if they are not healthy.
Ask the daemon that runs the source. The target may be in another path of the repo, which another cluster deploys.
With neither --to-path nor --to, the target is that of weir.dev/promote-to.`,
		Example: `  weir promote shop:deployment/web --to-path clusters/prod
  weir promote shop:deployment/canary --to shop:deployment/web --wait`,
		RunE: func(command *cobra.Command, _ []string) error { return f.send(ui, command) },
	}
	flags := command.Flags()
	flags.StringVar(&to.Path, "to-path", "", "`path` in the repo that has the target, if this app does not deploy it")
	flags.StringVar(&to.ID, "to", "", "`ID` of the target (default: with --to-path, the workload of the same name)")
	f.bindRollout(command, "overrule the target's lock, ignore, filter and rollbacks, but never the source's health")
	f.bind(ui, command, "the commit's `subject`")
	f.daemon.bindApp(command)
	return command
}

// promotions lists those that wait for anything, and counts the others.
func (s *screen) promotions(all []status.PromotionState) {
	const room = 20
	var waiting []status.PromotionState
	for _, p := range all {
		if p.Phase != status.Promoted {
			waiting = append(waiting, p)
		}
	}
	if len(all) > 0 {
		s.field("Promote", plain, tallies(tally{len(all) - len(waiting), "promoted"}, tally{len(waiting), "waiting"}))
	}
	for _, p := range waiting[:min(len(waiting), room)] {
		s.field("", plain, promotionText(p))
	}
	s.more(len(waiting) - room)
}

func promotionText(p status.PromotionState) string {
	text := p.ID + " → " + p.To + ": " + string(p.Phase)
	if !p.Until.IsZero() {
		text += " until " + p.Until.Local().Format(time.DateTime+" MST")
	}
	return withDetail(text, p.Detail)
}
