package cli

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/status"
)

// resolveFlux is resolve for --flux-v2.
func (f *installFlags) resolveFlux(command *cobra.Command) error {
	if !command.Flags().Changed("namespace") && !command.Flags().Changed("state-namespace") {
		f.run.cluster.stateNamespace = fluxNamespace
	}
	ownFlags := []string{"namespace", "image", "image-pull-secret", "tls-secret", "replicas", "apply", "yes", "dry-run"}
	if err := f.run.resolve(command, ownFlags...); err != nil {
		return err
	}
	if _, err := f.run.policy.config(); err != nil {
		return err
	}
	f.options.Owner = f.owner()
	f.options.Webhooks = f.run.hooks.secretFile != ""
	f.options.FluxV2 = true
	// A dry run installs nothing, so it may do without an image.
	if !f.dryRun || f.options.Image != "" {
		if err := f.checkOptions(command.Flags()); err != nil {
			return err
		}
	}
	// The controllers' settings are passed on later, once they have been merged with those of the running Flux.
	f.given = slices.DeleteFunc(f.given, func(flag givenFlag) bool {
		return f.run.fluxV2.own.Lookup(flag.name) != nil && !slices.Contains(addressFlags, flag.name)
	})
	return f.buildArgs()
}

// installFlux starts from nothing, or takes over from the Flux that the cluster runs.
func (f *installFlags) installFlux(ui *ui, command *cobra.Command) error {
	if err := f.resolveFlux(command); err != nil {
		return misuse(command, err)
	}
	if !f.apply && !f.dryRun {
		f.options.Args = append(f.options.Args, f.run.fluxV2.Flags()...)
		return f.printManifests(ui,
			"The daemon installs the CRDs that are absent. It waits while Flux runs: to take over from that, use --apply.")
	}

	ctx := command.Context()
	config, err := f.run.fluxConfig(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	earlier, err := install.Installed(ctx, config.Client, f.options.Owner)
	if err != nil {
		return err
	}
	takeover, err := fluxv2.PlanTakeover(ctx, config)
	if err != nil {
		return err
	}
	f.options.Args = append(f.options.Args, takeover.Flags()...)
	if err := f.confirmTakeover(ctx, ui, takeover); err != nil || f.dryRun {
		return err
	}
	if err := f.confirmLosses(command, ui, earlier); err != nil {
		return err
	}
	return f.applyFlux(ctx, ui, takeover, earlier)
}

func (f *installFlags) applyFlux(ctx context.Context, ui *ui, takeover *fluxv2.Takeover, earlier install.Earlier) error {
	if err := install.Apply(ctx, takeover.Client, f.options, earlier, ui.out.change); err != nil {
		return err
	}
	waiting := func(what string) { ui.err.line(faint, "Waiting for %s.", what) }
	if err := takeover.Run(ctx, ui.out.change, waiting); err != nil {
		return err
	}
	advice := f.afterApply(ctx, takeover.Client)
	if len(takeover.Running) > 0 {
		advice = append(advice, "To hand back to Flux:\n  "+takeover.WayBack())
	}
	ui.err.paragraphs(advice)
	return nil
}

// confirmTakeover lists all that would differ, and asks, unless the cluster runs no Flux.
func (f *installFlags) confirmTakeover(ctx context.Context, ui *ui, t *fluxv2.Takeover) error {
	if len(t.Running) == 0 {
		if f.dryRun {
			ui.out.line(plain,
				"Namespace %s runs none of the controllers that weir replaces, so there is nothing to take over.", t.Namespace)
		}
		showKept(ui, t)
		return nil
	}
	ui.out.line(bold, "weir would take the place of %s in the cluster at %s.",
		strings.Join(t.Running, ", "), t.Client.Server())
	if flags := t.Flags(); len(flags) > 0 {
		ui.out.line(plain, "It would run with: %s", strings.Join(flags, " "))
	}
	showKept(ui, t)
	dormant, err := t.Dormant(ctx)
	if err != nil {
		return err
	}
	if len(dormant) > 0 {
		ui.out.line(yellow, "! Flux runs no controller for these, and weir would run them: %s", strings.Join(dormant, ", "))
	}

	status.Observer(ui.observer).Begin("building every Kustomization and HelmRelease")
	report, err := t.Preview(ctx)
	ui.progress.clear()
	if err != nil {
		return err
	}
	ui.out.write("\n")
	for _, change := range report.Changes {
		ui.out.change(change)
		ui.out.diff(change.Diff)
	}
	ui.out.outstanding(report.Outstanding, "")
	ui.out.summary(report.Sync)
	if report.SameReleases > 0 {
		ui.out.line(bold, "%s would get no new revision", count(report.SameReleases, "Helm release"))
	}

	switch {
	case f.dryRun:
		return failIf(report.Failed())
	case f.yes:
		return nil
	case report.Failed():
		return ui.confirm(ctx,
			"The apps and releases with errors would apply nothing until those are put right. Take over all the same?")
	}
	return ui.confirm(ctx, "Take over?")
}

func showKept(ui *ui, t *fluxv2.Takeover) {
	for _, controller := range toolkit.Controllers() {
		if reasons := t.Kept[controller]; len(reasons) > 0 {
			ui.out.line(plain, "%s goes on running, for these:", controller)
			showFirst(ui.out, reasons, "more", func(reason string) { ui.out.indented(plain, reason) })
		}
	}
}
