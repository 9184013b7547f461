package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// appPrefix begins an argument that names an app.
const appPrefix = "app/"

// takingApp lets a command that has --app be given app/NAME instead.
// It is not for one whose arguments may be branches or paths.
func takingApp(command *cobra.Command) *cobra.Command {
	check, run := command.Args, command.RunE
	isApp := func(arg string) bool { return strings.HasPrefix(arg, appPrefix) }
	others := func(args []string) []string { return slices.DeleteFunc(slices.Clone(args), isApp) }

	command.Args = func(command *cobra.Command, args []string) error {
		for _, arg := range args {
			if !isApp(arg) {
				continue
			}
			if command.Flags().Changed("app") {
				return misuse(command, errors.New("name only one app"))
			}
			if err := command.Flags().Set("app", strings.TrimPrefix(arg, appPrefix)); err != nil {
				return misuse(command, errors.New("write app/NAME or app/NAMESPACE/NAME"))
			}
		}
		return check(command, others(args))
	}
	command.RunE = func(command *cobra.Command, args []string) error { return run(command, others(args)) }

	complete := command.ValidArgsFunction
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		words, directive := offer(nil, typed)
		if complete != nil && !isApp(typed) {
			words, directive = complete(command, args, typed)
		}
		completeApps, has := command.GetFlagCompletionFunc("app")
		if has && (isApp(typed) || strings.HasPrefix(appPrefix, typed)) {
			apps, _ := completeApps(command, args, typed[min(len(typed), len(appPrefix)):])
			for _, app := range apps {
				words = append(words, appPrefix+app)
			}
		}
		return words, directive
	}
	return command
}
