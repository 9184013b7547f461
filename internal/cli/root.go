// Package cli is weir's command line: flags in, text or JSON out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
)

// exit ends a command that has already said all there is to say.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// troubleCode is the annotation of a command whose failures do not exit with 1.
const troubleCode = "trouble-is-2"

// Main runs the command in os.Args, and returns its exit status.
func Main() int {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // what client-go would log is reported through errors
	memlimit.Follow(memlimit.Limit())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	ui := newUI(os.Stdin, os.Stdout, os.Stderr)
	root := newRoot(ui)
	asFluxd := programName(os.Args) != "fluxctl" && invokedAsFluxd(root, os.Args)
	if asFluxd {
		root.SetArgs(append([]string{"run", "--flux-v1"}, os.Args[1:]...))
	}
	if programName(os.Args) == "fluxctl" {
		root.SetArgs(fluxv1.FluxctlArgs(os.Args[1:]))
	}
	command, err := root.ExecuteContextC(ctx)
	ui.progress.clear()
	code, said := errors.AsType[exit](err)
	switch {
	case err == nil:
		return 0
	case said:
		return int(code)
	}
	problem := app.Problem(err)
	if ui.json() {
		writeJSON(ui.out, api.Failure{Message: problem.Message, Hint: problem.Hint})
	}
	ui.err.problem(problem)
	if _, badFlag := errors.AsType[flagError](err); command.Annotations[troubleCode] != "" || asFluxd && badFlag {
		return 2
	}
	return 1
}

// flagError is a flag that cannot be parsed.
type flagError struct{ error }

func programName(args []string) string { return strings.TrimSuffix(filepath.Base(args[0]), ".exe") }

// invokedAsFluxd reports whether the program has that name, or is given flags and no command, as in Flux v1's Deployment.
func invokedAsFluxd(root *cobra.Command, args []string) bool {
	if programName(args) == "fluxd" {
		return true
	}
	if len(args) < 2 || !strings.HasPrefix(args[1], "-") ||
		slices.Contains([]string{"-h", "--help", "-v", "--version"}, args[1]) {
		return false
	}
	command, _, _ := root.Find(args[1:]) // it fails on what is no command
	return command == root
}

func newRoot(ui *ui) *cobra.Command {
	cobra.EnableCommandSorting = false // Each group has its commands in the order of their use.
	root := &cobra.Command{
		Use: "weir", Short: "Keep a Kubernetes cluster equal to a git repo",
		Version: version(), SilenceErrors: true, SilenceUsage: true,
	}
	root.SetVersionTemplate("weir {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return misuse(command, flagError{err}) })
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Set up:", []*cobra.Command{
			installCommand(ui), uninstallCommand(ui), runCommand(ui), identityCommand(ui), exportCommand(ui),
		}},
		{"Try a change, with no daemon:", []*cobra.Command{renderCommand(ui), checkCommand(ui), diffCommand(ui), applyCommand(ui)}},
		{"See how things stand:", []*cobra.Command{
			takingApp(statusCommand(ui)), getCommand(ui), takingApp(treeCommand(ui)), uiCommand(ui),
		}},
		{"Find a cause:", []*cobra.Command{
			explainCommand(ui), takingApp(eventsCommand(ui)), takingApp(logsCommand(ui)),
			takingApp(historyCommand(ui)), doctorCommand(ui),
		}},
		{"Deploy:", []*cobra.Command{takingApp(syncCommand(ui)), approveCommand(ui), pruneCommand(ui), promoteCommand(ui)}},
		{"Stop, or go back:", []*cobra.Command{
			takingApp(suspendCommand(ui)), pinCommand(ui), takingApp(resumeCommand(ui)),
			takingApp(freezeCommand(ui)), takingApp(unfreezeCommand(ui)), rollbackCommand(ui),
		}},
		{"Update images:", append([]*cobra.Command{
			workloadsCommand(ui), imagesCommand(ui), releaseCommand(ui), policyCommand(ui),
		}, switchCommands(ui)...)},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(versionCommand(ui))
	return root
}

func misuse(command *cobra.Command, err error) error {
	return &object.HintedError{
		Err:  err,
		Hint: strings.TrimSpace(app.Problem(err).Hint + "\nSee: " + command.CommandPath() + " --help"),
	}
}

// takes wraps a check of arguments, so that its error says what is wanted.
func takes(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if check(command, args) != nil {
			return misuse(command, fmt.Errorf("wrong number of arguments; the usage is: %s", command.UseLine()))
		}
		return nil
	}
}

func failIf(failed bool) error {
	if failed {
		return exit(1)
	}
	return nil
}
