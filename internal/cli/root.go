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
	"github.com/weir-gitops/weir/internal/status"
)

// exit is the error of a command that has printed its own report, and only needs an exit status.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// These are keys of a command's annotations.
const (
	// errorsExit2 marks a command whose errors exit with 2, since 1 is one of its answers.
	errorsExit2 = "errors-exit-2"
	// jsonShape names the report that a command prints with -o json, even if it could not begin.
	jsonShape = "json-shape"
)

// These are the values of jsonShape.
const (
	syncShape   = "sync"
	reviewShape = "review"
)

// Main runs the command in os.Args, and returns its exit status.
func Main() int {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // what client-go would log is reported through errors
	memlimit.Follow(memlimit.Limit())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return execute(ctx, newUI(os.Stdin, os.Stdout, os.Stderr), os.Args)
}

// execute runs a command line, which begins with the program's name, and returns its exit status.
func execute(ctx context.Context, ui *ui, args []string) int {
	root := newRoot(ui)
	asFluxd := false
	switch {
	case programName(args) == "fluxctl":
		root.SetArgs(fluxv1.FluxctlArgs(args[1:]))
	case invokedAsFluxd(root, args):
		asFluxd = true
		root.SetArgs(append([]string{"run", "--flux-v1"}, args[1:]...))
	default:
		root.SetArgs(args[1:])
	}
	command, err := root.ExecuteContextC(ctx)
	ui.progress.clear()
	if err == nil {
		return 0
	}
	if code, reported := errors.AsType[exit](err); reported {
		return int(code)
	}

	if ui.json() {
		writeFailure(ui.out, command, err)
	}
	ui.err.problem(app.Problem(err))
	_, badFlag := errors.AsType[flagError](err)
	if command.Annotations[errorsExit2] != "" || asFluxd && badFlag {
		return 2
	}
	return 1
}

// writeFailure writes an error as the JSON that a script expects of the command. A wrong flag has one shape for all.
func writeFailure(s *screen, command *cobra.Command, err error) {
	problem := app.Problem(err)
	_, misused := errors.AsType[usageError](err)
	switch shape := command.Annotations[jsonShape]; {
	case shape == "", misused, command.ValidateFlagGroups() != nil:
		writeJSON(s, api.Failure{Message: problem.Message, Hint: problem.Hint})
	case shape == reviewShape:
		writeJSON(s, failedReport(err))
	default:
		writeJSON(s, status.Failure(problem))
	}
}

// usageError is a mistake in a command's flags or arguments.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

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
		{"Try a change, with no daemon:", []*cobra.Command{
			renderCommand(ui), checkCommand(ui), diffCommand(ui), applyCommand(ui),
		}},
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

// misuse marks an error as a mistake in the command line, and points to the help.
func misuse(command *cobra.Command, err error) error {
	return &object.HintedError{
		Err:  usageError{err},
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
