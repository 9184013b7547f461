package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

func logsCommand(ui *ui) *cobra.Command {
	var f subjectFlags
	var query kube.LogQuery
	var since period
	command := &cobra.Command{
		Use: "logs [ID | app/NAME]", Short: "Show the logs of the pods of an app or an object",
		Long: "Show the logs of the pods of an app or an object, each line after its pod and container.\n" + readAsYou +
			"\nIt exits 1 if no log can be read.",
		Example: "  weir logs deploy/web -n shop --previous\n  weir logs app/shop --since 10m -f",
		RunE: func(command *cobra.Command, args []string) error {
			client, of, err := f.open(command, args)
			if err != nil {
				return err
			}
			query.Since = since.Duration
			if query.Since > 0 && !command.Flags().Changed("tail") {
				query.Tail = -1
			}
			view := &logView{ui: ui}
			err = f.readLogs(command.Context(), client, of, query, view.print)
			if err != nil && command.Context().Err() == nil { // Ctrl-C is the usual end of --follow.
				return err
			}
			return failIf(view.failed && !view.printed)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&query.Container, "container", "c", "", "only the containers of this `name`")
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on until those containers end")
	flags.BoolVarP(&query.Previous, "previous", "p", false, "show each container's run before its last restart")
	flags.IntVar(&query.Tail, "tail", api.DefaultTail, "begin with the last `N` lines of each, or with -1, all")
	flags.Var(&since, "since", "show all the lines that are newer than this")
	f.bind(ui, command)
	return command
}

func (f *subjectFlags) readLogs(
	ctx context.Context, client *api.Client, of *object.Pattern, query kube.LogQuery, visit func(status.LogLine),
) error {
	tree, err := client.Tree(ctx, of)
	if err != nil {
		return err
	}
	if daemonReads(client, tree) {
		return client.Logs(ctx, of, query, visit)
	}
	logs, err := inspect.LogsOf(tree, query.Container)
	if err != nil {
		return err
	}
	clusters := f.clusters()
	if err := checkCluster(ctx, clusters, tree); err != nil {
		return err
	}
	inspect.ReadLogs(ctx, clusters, logs, query, visit)
	return nil
}

type logView struct {
	ui              *ui
	printed, failed bool
}

func (v *logView) print(line status.LogLine) {
	if line.Error == "" {
		v.printed = true
	} else {
		v.failed = true
	}
	from := line.Pod + "/" + line.Container
	switch {
	case v.ui.json():
		v.ui.out.write(string(toJSON(line)) + "\n")
	case line.Error != "":
		v.ui.err.line(red, "✗ %s: %s", from, line.Error)
	default:
		v.ui.out.write(v.ui.out.paint(faint, "["+from+"] ") + printable(line.Text) + "\n")
	}
}
