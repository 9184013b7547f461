package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/status"
)

// requestFlags are those of every command that has the daemon commit.
type requestFlags struct {
	update.Request
	daemon  daemonFlags
	ids     idFlags
	timeout period
}

func (f *requestFlags) bind(ui *ui, command *cobra.Command, messageUsage string) {
	flags := command.Flags()
	flags.StringSliceVarP(&f.Workloads, "workload", "w", nil, "`ID` of a workload, as an argument is; repeatable")
	f.ids.bind(command, f.daemon.completeWorkloads)
	flags.BoolVar(&f.DryRun, "dry-run", false, "show the git diff, and commit nothing")
	flags.StringVarP(&f.Message, "message", "m", "", messageUsage)
	flags.StringVar(&f.User, "user", "", "who asks, as `'Name <email>'` (default: from your git configuration)")
	flags.Var(&f.timeout, "timeout", "how long to wait (default 5m)")
	f.daemon.bindWhole(command)
	ui.bind(command)
}

func (f *requestFlags) bindRollout(command *cobra.Command, forceUsage string) {
	flags := command.Flags()
	flags.StringVar(&f.Container, "container", "", "change only the container of this `name`")
	flags.BoolVar(&f.Wait, "wait", false,
		"wait until it is healthy, and not only applied; with no --timeout, 45s for a container that keeps failing")
	flags.BoolVarP(&f.Force, "force", "f", false, forceUsage)
}

func (f *requestFlags) user(command *cobra.Command) string {
	if f.User == "" {
		f.User = cmp.Or(git.User(command.Context()), userName())
	}
	return f.User
}

func (f *requestFlags) gatherWorkloads(args []string) (err error) {
	// A release to every namespace must not pass for one to a single namespace.
	if f.All && f.ids.namespace != "" {
		return errors.New("--all is for every namespace, so it cannot go with -n")
	}
	f.Workloads, err = f.ids.texts(slices.Concat(f.Workloads, args))
	return err
}

func (f *requestFlags) send(ui *ui, command *cobra.Command) error {
	f.User, f.TimeoutSeconds = f.user(command), f.timeout.Seconds()
	if err := f.gatherWorkloads(command.Flags().Args()); err != nil {
		return misuse(command, err)
	}
	if !f.All && len(f.Workloads) == 0 && f.Kind() != status.ManualUpdate {
		return misuse(command, errors.New("name a workload by its ID, such as shop:deployment/web"))
	}
	if err := f.Check(); err != nil {
		return misuse(command, err)
	}
	client, err := f.daemon.client(command.Context())
	if err != nil {
		return err
	}
	view := &releaseView{ui: ui}
	report, err := client.Release(command.Context(), f.Request, view.observe)
	ui.progress.clear()
	if err != nil && !ui.json() {
		return err
	}
	if err != nil { // The JSON has one shape, and says how far the release came.
		report = view.last
		if report.Kind == "" {
			report = status.NewImageUpdate(f.Kind())
		}
		report.Problems = append(report.Problems, app.Problem(err))
	}
	view.conclude(report)
	return failIf(report.Failed())
}

func releaseCommand(ui *ui) *cobra.Command {
	var f requestFlags
	var images []string
	command := &cobra.Command{
		Use: "release [ID...]", Short: "Commit a new image, and follow it into the cluster",
		Long: `Commit a new image, and report each stage as it is reached: committed, applied, and with --wait, healthy.
If one fails, it says which and why, and exits 1. An image that the registry lacks is refused.`,
		Example: `  weir release shop:deployment/web -i registry.example.com/web:1.4.2 --wait
  weir release --all -i registry.example.com/web:1.4.2 --exclude shop:cronjob/report
  weir release --all --update-all-images --dry-run`,
		RunE: func(command *cobra.Command, _ []string) error {
			f.Image = strings.Join(images, "")
			if len(images) > 1 {
				return misuse(command, errors.New("give one image at a time"))
			}
			return f.send(ui, command)
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&images, "update-image", "i", nil,
		"the `IMAGE:TAG` for each container that runs an image of that name")
	flags.BoolVar(&f.Newest, "update-all-images", false, "give each container the newest image that its policy allows")
	flags.BoolVar(&f.All, "all", false, "release to every workload, in place of any ID")
	flags.StringSliceVar(&f.Exclude, "exclude", nil, "`ID` of a workload to leave out; repeatable")
	f.bindRollout(command,
		"overrule the lock or ignore of a named workload, the filter for a named image, and a registry that cannot be asked")
	f.bind(ui, command, "the commit's `subject`")
	return command
}

func rollbackCommand(ui *ui) *cobra.Command {
	f := requestFlags{Request: update.Request{Rollback: true}}
	command := &cobra.Command{
		Use: "rollback ID...", Short: "Commit a workload's last healthy image, and keep automation from undoing that",
		Long: `Commit the last other image that weir saw healthy in a workload.
Where it knows of none, it takes the one that git had before.
The bad one is noted in an annotation, so that automation takes only an image that is newer still.`,
		Example: "  weir rollback shop:deployment/web --wait",
		RunE:    func(command *cobra.Command, _ []string) error { return f.send(ui, command) },
	}
	f.bindRollout(command, "overrule a lock or ignore, and a registry that cannot be asked")
	f.bind(ui, command, "the commit's `subject`")
	f.daemon.bindApp(command)
	return command
}

// releaseView shows each part of a release once, as it comes.
type releaseView struct {
	ui   *ui
	last status.ImageUpdate
	// stages and problems count those that have been shown.
	stages, problems int
}

func (v *releaseView) observe(event status.Event) {
	switch {
	case event.Release != nil:
		v.ui.progress.above(func() { v.show(*event.Release) })
	case event.Rollout == nil || event.Rollout.Reason != "": // the stage says when they are healthy
		v.ui.observer(event)
	}
}

func (v *releaseView) show(report status.ImageUpdate) {
	first := v.last.Kind == ""
	v.last = report
	if v.ui.json() {
		return
	}
	if first {
		v.ui.out.updates(report.Workloads)
		v.ui.out.diff(report.Diff)
	}
	v.ui.out.problems(report.Problems[v.problems:])
	for _, stage := range report.Stages[v.stages:] {
		v.ui.out.stage(stage)
	}
	v.stages, v.problems = len(report.Stages), len(report.Problems)
}

func (v *releaseView) conclude(report status.ImageUpdate) {
	v.show(report)
	switch {
	case v.ui.json():
		report.Done = false
		writeJSON(v.ui.out, report)
	case report.DryRun:
		v.ui.out.line(bold, "Dry run: nothing was committed.")
	case len(report.Stages) == 0:
		v.ui.out.line(bold, "Nothing to commit.")
	case len(report.Stages) == 2 && report.Kind != status.PolicyChange && !report.Failed():
		v.ui.out.line(faint, "· %-9s  not waited for: add --wait, or see weir history", status.Healthy)
	}
}

func (s *screen) updates(workloads []status.Updated) {
	var skipped []status.Updated
	for _, w := range workloads {
		if w.Skipped != "" {
			skipped = append(skipped, w)
			continue
		}
		s.line(yellow, "~ %s  %s", w.ID, strings.Join(w.Files, ", "))
		for _, update := range w.Updates {
			s.indented(plain, update.String())
		}
	}
	showFirst(s, skipped, "more left as they are", func(w status.Updated) { s.line(plain, "· %s: %s", w.ID, w.Skipped) })
}

func (s *screen) stage(stage status.Stage) {
	switch stage.Verdict {
	case status.Pass:
		s.line(green, "✓ %-9s  %s", stage.Name, stage.Detail)
	case status.Warn:
		s.line(yellow, "? %-9s  %s", stage.Name, stage.Detail)
	default:
		s.line(red, "✗ %-9s  failed: %s", stage.Name, stage.Detail)
	}
}
