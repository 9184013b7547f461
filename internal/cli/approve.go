package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

type approveFlags struct {
	daemonFlags
	reason            string
	yes, dryRun, wait bool
	timeout           period
}

func approveCommand(ui *ui) *cobra.Command {
	var f approveFlags
	command := &cobra.Command{
		Use: "approve [REV]", Short: "Show what a waiting commit would change, and let it through",
		Args: takes(cobra.MaximumNArgs(1)),
		Long: `Show what a commit would change in the cluster, ask, and then apply exactly that commit, whatever
has been pushed since. REV is a commit, a tag or HEAD~N of the followed ref, and by default its head.
With --flux-v2 and no --app, it does so for every app whose head waits for approval.`,
		Example:     "  weir approve\n  weir approve 4f2a9c1 --yes --wait -m 'change 1042'",
		Annotations: map[string]string{jsonShape: syncShape},
		RunE: func(command *cobra.Command, args []string) error {
			request := controller.PreviewRequest{For: controller.ForApproval}
			if len(args) > 0 {
				request.Revision = args[0]
				if request.Revision == "" {
					return misuse(command, errors.New("REV is empty; for the head, leave it out"))
				}
			}
			client, err := f.client(command.Context())
			if err != nil {
				return err
			}
			previews, err := client.Preview(command.Context(), request)
			if err != nil {
				return err
			}
			return f.approve(command.Context(), ui, client, previews)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&f.reason, "message", "m", "", "a `note` for the history")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only show the changes")
	flags.BoolVar(&f.wait, "wait", false, "wait until every object is healthy")
	flags.Var(&f.timeout, "timeout", "how long to wait (default 5m)")
	command.ValidArgsFunction = f.completeRevisions
	f.bind(command)
	ui.bind(command)
	return command
}

func (f *approveFlags) approve(ctx context.Context, ui *ui, client *api.Client, previews []status.Preview) error {
	if len(previews) == 0 && !ui.json() {
		ui.out.line(plain, "No commit waits for approval.")
		return nil
	}
	if f.dryRun || len(previews) == 0 {
		return ui.concludePreviews(previews)
	}
	// The user need not be told here that a commit waits for approval.
	awaitsApproval := func(p status.Pending) bool { return p.Awaits == status.ApprovalWait }
	for i := range previews {
		previews[i].Pending = slices.DeleteFunc(previews[i].Pending, awaitsApproval)
	}
	if !ui.json() {
		ui.out.previews(previews)
	} else if !f.yes {
		ui.err.previews(previews)
	}
	if i := slices.IndexFunc(previews, func(p status.Preview) bool { return p.Revision.Commit == "" }); i >= 0 {
		return fmt.Errorf("nothing was approved, since the changes to %s cannot be shown; name another app with --app",
			previews[i].App)
	}
	question := "Approve " + previews[0].Revision.Short() + "?"
	if len(previews) > 1 {
		question = "Approve these changes to " + count(len(previews), "app") + "?"
	}
	if !f.yes {
		if err := ui.confirm(ctx, question); err != nil {
			return err
		}
	}
	report := f.approveAll(ctx, ui, client, previews)
	return ui.conclude(report, f.pruneAdvice())
}

// approveAll approves the apps concurrently, since one app may depend on another.
func (f *approveFlags) approveAll(ctx context.Context, ui *ui, client *api.Client, previews []status.Preview) status.Sync {
	reports := make([]status.Sync, len(previews))
	var mu sync.Mutex
	observer := func(event status.Event) {
		mu.Lock()
		defer mu.Unlock()
		ui.observer(event)
	}
	var approvals sync.WaitGroup
	for i, preview := range previews {
		approvals.Go(func() {
			own := *client
			own.App = preview.App
			var err error
			reports[i], err = own.Approve(ctx, controller.ApprovalRequest{
				Revision: preview.Revision.Commit, Reason: f.reason, Wait: f.wait, TimeoutSeconds: f.timeout.Seconds(),
			}, observer)
			if err != nil {
				reports[i] = status.Failure(app.Problem(err))
			}
		})
	}
	began := time.Now()
	approvals.Wait()
	if len(reports) == 1 {
		return reports[0]
	}
	joined := status.NewSync()
	for i, report := range reports {
		joined.Join(previews[i].App, report)
	}
	joined.Started, joined.Seconds = began, time.Since(began).Seconds()
	return joined
}
