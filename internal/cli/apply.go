package cli

import (
	"cmp"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
)

// waitFlags are shared by apply and sync.
type waitFlags struct {
	wait, reapply, retryHooks bool
	timeout                   period
}

func (f *waitFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.wait, "wait", false, "wait until every object is healthy, and show each rollout")
	flags.Var(&f.timeout, "timeout", "how long to wait (default 5m, or 45s for a container that keeps failing)")
	flags.BoolVar(&f.reapply, "reapply", false, "send every object again, changed or not")
	flags.BoolVar(&f.retryHooks, "retry-hooks", false, "run again the hooks that have failed")
}

// leaseFlag is --lease-duration. A Lease stores whole seconds.
type leaseFlag struct{ period }

func (f *leaseFlag) bind(command *cobra.Command) {
	f.Duration = kube.DefaultLeaseDuration
	command.Flags().Var(f, "lease-duration", "how long the Lease outlives a holder that has died")
}

func (f *leaseFlag) Set(text string) error {
	if err := f.period.Set(text); err != nil || f.Duration%time.Second != 0 {
		return errors.New("it must be a whole number of seconds, such as 15s")
	}
	return nil
}

func applyCommand(ui *ui) *cobra.Command {
	var flags sourceFlags
	var wait waitFlags
	var lease leaseFlag
	command := &cobra.Command{
		Use: "apply [PATH...]", Short: "Sync once, with no daemon",
		Long: `Sync once, from paths on disk or from --git-url.
With --name, weir keeps a ledger in the cluster: it then sends only what has changed, and can prune.`,
		Example:     "  weir apply clusters/prod\n  weir apply --name prod --prune --wait clusters/prod",
		Annotations: map[string]string{jsonShape: syncShape},
		RunE: func(command *cobra.Command, args []string) error {
			s, err := flags.open(command, args, false)
			if err != nil {
				return err
			}
			defer s.Source.Close()
			report, err := s.Apply(asLocalUser(command.Context()), app.Once{
				Wait:    app.Wait{Health: wait.wait, Patient: wait.timeout.Duration > 0},
				Timeout: cmp.Or(wait.timeout.Duration, app.DefaultTimeout), Reapply: wait.reapply,
				RetryHooks: wait.retryHooks, LeaseDuration: lease.Duration,
			}, ui.observer)
			if err != nil {
				return err
			}
			return ui.conclude(report, flags.cluster.pruneAdvice())
		},
	}
	wait.bind(command)
	ui.bind(command)
	flags.bind(command, "name of the source, which selects its ledger")
	flags.policy.bindApplying(command)
	lease.bind(command)
	return command
}
