package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

func eventsCommand(ui *ui) *cobra.Command {
	var f subjectFlags
	var warnings, watch bool
	command := &cobra.Command{
		Use: "events [ID | app/NAME]", Short: "Show the Events of an app or an object, and of its pods",
		Long:    "Show the Kubernetes Events of an app or an object, and of all below it, the newest last.\n" + readAsYou,
		Example: "  weir events deploy/web -n shop\n  weir events app/shop --warnings --watch",
		RunE: func(command *cobra.Command, args []string) error {
			client, of, err := f.open(command, args)
			if err != nil {
				return err
			}
			view := &eventView{ui: ui, warnings: warnings, watch: watch, client: client, clusters: f.clusters(), of: of}
			return view.show(command.Context())
		},
	}
	command.Flags().BoolVar(&warnings, "warnings", false, "leave out the Events of type Normal")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "go on, and print each new Event")
	f.bind(ui, command)
	return command
}

// eventView prints each Event, and each problem, once.
type eventView struct {
	ui              *ui
	warnings, watch bool
	client          *api.Client
	clusters        inspect.Clusters
	of              *object.Pattern

	// shown has the Events of the last read, and is nil before the first.
	shown  map[status.ClusterEvent]bool
	warned map[object.Problem]bool
	widths []int
}

func (v *eventView) read(ctx context.Context) (status.ClusterEvents, error) {
	tree, err := v.client.Tree(ctx, v.of)
	if err != nil {
		return status.ClusterEvents{}, err
	}
	if daemonReads(v.client, tree) {
		return v.client.Events(ctx, v.of)
	}
	if v.shown == nil {
		if err := checkCluster(ctx, v.clusters, tree); err != nil {
			return status.ClusterEvents{}, err
		}
	}
	return inspect.Events(ctx, v.clusters, tree)
}

func (v *eventView) show(ctx context.Context) error {
	const askEvery = 2 * time.Second
	found, err := v.read(ctx)
	if err != nil {
		return err
	}
	v.warned = map[object.Problem]bool{}
	v.print(found)
	for v.watch && pace.Sleep(ctx, askEvery) {
		found, err := v.read(ctx)
		if err == nil {
			v.print(found)
		} else if ctx.Err() == nil {
			v.warn(object.Problem{Severity: object.Warning, Message: err.Error() + "; trying again"})
		}
	}
	return nil
}

func (v *eventView) warn(problems ...object.Problem) {
	for _, problem := range problems {
		if !v.warned[problem] {
			v.warned[problem] = true
			v.ui.err.problem(problem)
		}
	}
}

func (v *eventView) print(found status.ClusterEvents) {
	fresh, current := []status.ClusterEvent{}, map[status.ClusterEvent]bool{}
	for _, event := range found.Events {
		current[event] = true
		if !v.shown[event] && (!v.warnings || event.Type != "Normal") {
			fresh = append(fresh, event)
		}
	}
	v.shown, found.Events = current, fresh
	switch {
	case v.ui.json() && !v.watch:
		writeJSON(v.ui.out, found)
		return
	case v.ui.json():
		for _, event := range fresh {
			writeJSON(v.ui.out, event)
		}
	case len(fresh) > 0:
		v.printTable(fresh)
	case !v.watch && v.warnings:
		v.ui.err.line(plain, "No warnings found.")
	case !v.watch:
		v.ui.err.line(plain, "No Events found. Kubernetes usually keeps them for an hour.")
	}
	v.warn(found.Problems...)
	if found.Omitted > 0 && !v.watch {
		v.ui.err.line(faint, "%s left out; name one object to see its own.", count(found.Omitted, "older Event"))
	}
}

func (v *eventView) printTable(events []status.ClusterEvent) {
	var rows [][]string
	var styles []style
	if v.widths == nil {
		rows, styles = [][]string{{"LAST SEEN", "TYPE", "REASON", "OBJECT", "MESSAGE"}}, []style{bold}
	}
	for _, event := range events {
		seen := span(time.Since(event.Time))
		if event.Count > 1 {
			seen += " (x" + number(event.Count) + ")"
		}
		rows = append(rows, []string{seen, event.Type, event.Reason, event.Object, event.Message})
		style := plain
		if event.Type == "Warning" {
			style = yellow
		}
		styles = append(styles, style)
	}
	for i, line := range alignedTo(&v.widths, rows) {
		v.ui.out.line(styles[i], "%s", line)
	}
}
