package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// listCommand makes a command that lists workloads.
func listCommand(
	ui *ui, command *cobra.Command, listing *update.Listing, show func(*screen, []status.Workload),
) *cobra.Command {
	var flags daemonFlags
	var ids []string
	var namespace name
	command.ValidArgsFunction = flags.completeWorkloads
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		listing.Only, err = (&idFlags{namespace}).patterns(slices.Concat(ids, args))
		if err != nil {
			return misuse(command, err)
		}
		client, err := flags.client(command.Context())
		if err != nil {
			return err
		}
		listing.Namespace = string(namespace)
		if listing.Scan {
			status.Observer(ui.observer).Begin("asking the registries")
		}
		workloads, err := client.Workloads(command.Context(), *listing)
		ui.progress.clear()
		switch {
		case err != nil:
			return err
		case ui.json():
			writeJSON(ui.out, api.Workloads{Workloads: workloads})
		case len(workloads) == 0:
			ui.out.line(plain, "There are no workloads.")
		default:
			show(ui.out, workloads)
		}
		return failIf(slices.ContainsFunc(workloads, func(w status.Workload) bool {
			return slices.ContainsFunc(w.Containers, func(c status.Container) bool {
				return c.Scan != nil && c.Scan.Error != nil
			})
		}))
	}
	command.Flags().StringSliceVarP(&ids, "workload", "w", nil, "only the workload of this `ID`; repeatable")
	command.Flags().VarP(&namespace, "namespace", "n", "only those of this namespace")
	flags.bind(command)
	ui.bind(command)
	return command
}

func workloadsCommand(ui *ui) *cobra.Command {
	command := &cobra.Command{Use: "workloads [ID...]", Short: "List the workloads, with their images, policies and health"}
	return listCommand(ui, command, &update.Listing{}, (*screen).workloads)
}

func imagesCommand(ui *ui) *cobra.Command {
	listing := &update.Listing{Scan: true, Limit: 10}
	command := &cobra.Command{
		Use: "images [ID...]", Short: "Show each container's tags, and why each is or is not chosen",
		Long: `Ask the registries now, and show each container's tags, the newest first, with why each is or is not chosen.
With no ID, only containers that have a policy are scanned. It exits 1 if a scan fails.`,
		Example: "  weir images shop:deployment/web",
	}
	command.Flags().Var((*limitFlag)(&listing.Limit), "limit", "show the newest `N` tags, or with 0, all")
	return listCommand(ui, command, listing, (*screen).images)
}

func (s *screen) workloads(workloads []status.Workload) {
	rows := [][]string{{"WORKLOAD", "CONTAINER", "IMAGE", "FILTER", "STATE", "POLICY"}}
	if workloads[0].App != "" {
		rows[0] = append(rows[0], "APP")
	}
	var problems []object.Problem
	var unhealthy []status.Rollout
	var promotions []status.PromotionState
	for _, w := range workloads {
		problems = append(problems, w.Problems...)
		if w.Health.Condition == object.Failing || w.Health.Condition == object.Progressing {
			unhealthy = append(unhealthy, status.Rollout{ID: w.ID, Health: w.Health})
		}
		if w.Promotion != nil {
			promotions = append(promotions, *w.Promotion)
		}
		state := cmp.Or(string(w.Health.Condition), w.State)
		if w.Unrendered {
			state = w.File + " does not render"
		} else if w.State != "applied" {
			state = "not applied (" + w.State + ")"
		}
		for i, c := range w.Containers {
			// A row with fewer cells would end the alignment of the columns that it lacks.
			row := []string{"", c.Name, imageText(c), filterText(c), "", "", ""}
			if i == 0 {
				row[0], row[4], row[5], row[6] = w.ID, state, policyText(w), w.App
			}
			rows = append(rows, row)
		}
	}
	lines := table(rows)
	s.line(bold, "%s", lines[0])
	for _, line := range lines[1:] {
		s.line(plain, "%s", line)
	}
	s.promotions(promotions)
	showFirst(s, unhealthy, "more not healthy", s.rollout)
	s.problems(problems)
}

func imageText(c status.Container) string {
	text, running := shortImage(c.Image), image.Split(c.Running)
	switch {
	case running.Name == image.Split(c.Image).Name && running.Suffix() != "":
		return text + " (running " + shortImage(running.Version()) + ")"
	case c.Running != "":
		return text + " (running " + shortImage(c.Running) + ")"
	case c.NotRunning:
		return text + " (not running)"
	}
	return text
}

// shortImage cuts a digest to the length at which people compare them.
func shortImage(text string) string {
	const shown = len("@sha256:") + 12
	if at := strings.IndexByte(text, '@'); at >= 0 && len(text) > at+shown && !strings.Contains(text[at:], ",") {
		return text[:at+shown] + "…"
	}
	return text
}

func filterText(c status.Container) string {
	if c.RolledBack == "" {
		return c.Filter
	}
	return strings.TrimSpace(c.Filter + " (rolled back " + shortImage(c.RolledBack) + ")")
}

func policyText(w status.Workload) string {
	if w.FromChartOf != "" {
		return "from " + w.FromChartOf
	}
	var parts []string
	if w.Automated {
		parts = append(parts, "automated")
	}
	if w.MinAge != "" {
		parts = append(parts, "min-age "+w.MinAge)
	}
	if w.Promotion != nil {
		parts = append(parts, "promotes to "+w.PromoteTo)
	} else if w.PromoteTo != "" {
		parts = append(parts, "promotes to "+w.PromoteTo+" when asked")
	}
	if w.AutoRollback {
		parts = append(parts, "auto-rollback")
	}
	if w.Ignored {
		parts = append(parts, "ignored")
	}
	if w.Locked {
		parts = append(parts, withDetail(strings.TrimSuffix("locked by "+w.LockedBy, " by "), w.LockReason))
	}
	return strings.Join(parts, ", ")
}

func (s *screen) images(workloads []status.Workload) {
	for i, w := range workloads {
		if i > 0 {
			s.write("\n")
		}
		s.line(bold, "%s  %s", w.ID, cmp.Or(policyText(w), "not automated"))
		for _, c := range w.Containers {
			s.line(plain, "  %s", strings.TrimSpace(c.Name+"  "+imageText(c)+"  "+filterText(c)))
			s.scan(c.Scan)
		}
		s.problems(w.Problems)
	}
}

func (s *screen) scan(scan *status.Scan) {
	if scan.Error != nil {
		s.indented(red, "✗ "+scan.Error.Message)
		s.indented(faint, scan.Error.Hint)
		return
	}
	marks := map[string]string{string(image.Chosen): "+", string(image.Current): "="}
	styles := map[string]style{
		string(image.Chosen):    green,
		string(image.Current):   bold,
		string(image.Young):     yellow,
		string(image.Unmatched): faint,
	}
	var rows [][]string
	for _, c := range scan.Candidates {
		built := ""
		if !c.Built.IsZero() {
			built = c.Built.Local().Format("2006-01-02 15:04 MST")
		}
		rows = append(rows, []string{cmp.Or(marks[c.Verdict], " ") + " " + c.Tag, built, c.Reason})
	}
	for i, line := range table(rows) {
		s.indented(styles[scan.Candidates[i].Verdict], line)
	}
	if more := scan.Tags - len(scan.Candidates); more > 0 {
		s.indented(faint, fmt.Sprintf("  and %s more; %s of all %s match; --limit 0 shows them",
			number(more), number(scan.Matching), number(scan.Tags)))
	}
	if scan.Note != "" {
		s.indented(yellow, "! "+scan.Note)
	}
}
