package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/pace"
	"github.com/weir-gitops/weir/internal/server/api"
)

const watchEvery = time.Second

type getFlags struct {
	daemonFlags
	selection
	namespace            name
	labels               string
	all, watch, noHeader bool
}

// selection is what a list is narrowed to. What is empty does not narrow it.
type selection struct {
	namespace string
	selector  labels.Selector
	names     []string
	// warn, if set, is told what the list lacks.
	warn func(string)
}

// row is one line of a list.
type row struct {
	// name is what -o name prints.
	name string
	// daemon is set if several are listed, and app tells apart the objects of one ID in several clusters.
	daemon, app string
	// isNamed reports whether an argument of the command means this row.
	isNamed func(string) bool
	// cells has those of -o wide last.
	cells []string
	style style
	// json is an object.
	json json.RawMessage
}

func getCommand(ui *ui) *cobra.Command {
	var f getFlags
	command := &cobra.Command{
		Use: "get apps|sources|objects|releases [NAME...]", Short: "List apps, sources, objects or Helm releases",
		Long: `List apps, sources, objects or Helm releases, with the least healthy first.
It lists all of one daemon that you may see. With -A, and no address, it asks every daemon of the cluster.
The NAME of an object is an ID or a kind, such as deploy/web or deployments.`,
		Example: "  weir get apps\n  weir get apps -A -o wide\n  weir get objects deployments -n shop -l tier=web --watch",
		Args:    takes(cobra.MinimumNArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			list, err := f.resolve(args)
			if err != nil {
				return misuse(command, err)
			}
			return f.get(command.Context(), ui, list)
		},
		ValidArgsFunction: f.complete,
	}
	flags := command.Flags()
	flags.VarP(&f.namespace, "namespace", "n", "only those of this namespace (default: all)")
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "ask the daemons of all namespaces")
	flags.StringVarP(&f.labels, "selector", "l", "", "only those whose labels match a `selector`, such as tier=web")
	flags.BoolVarP(&f.watch, "watch", "w", false, "go on, and print each that changes")
	flags.BoolVar(&f.noHeader, "no-headers", false, "leave out the names of the columns")
	f.bind(command)
	ui.bindWith(command, "wide", "yaml", "name")
	return command
}

func (f *getFlags) resolve(args []string) (list listing, err error) {
	list, known := listingOf(args[0])
	switch {
	case !known:
		return list, fmt.Errorf("cannot list %q: give apps, sources, objects or releases", args[0])
	case f.all && f.cluster.name != "":
		return list, errors.New("-A asks every daemon of the cluster, so it cannot go with --name")
	}
	f.selection = selection{namespace: string(f.namespace), names: args[1:]}
	f.selector, err = labels.Parse(f.labels)
	if err != nil {
		return list, fmt.Errorf("--selector %q is not like tier=web or 'tier in (web,db)': %w", f.labels, err)
	}
	return list, nil
}

func (f *getFlags) get(ctx context.Context, ui *ui, list listing) error {
	daemons, err := f.daemons(ctx)
	if err != nil {
		return err
	}
	f.warn = func(text string) { ui.err.line(yellow, "! %s", text) }
	rows, failures := f.ask(ctx, daemons, list)
	f.warn = nil // A watch does not repeat it.
	if len(failures) == len(daemons) {
		return errors.Join(failures...)
	}
	for _, failure := range failures {
		ui.err.problem(app.Problem(failure))
	}
	printer := &rowPrinter{ui: ui, list: list, header: !f.noHeader, stream: f.watch}
	if f.watch {
		printer.print(rows)
		f.follow(ctx, printer, daemons, rows)
		return nil
	}
	if missing := f.missing(list, rows); len(missing) > 0 {
		return fmt.Errorf("%s: not found among the %s", strings.Join(missing, ", "), list.plural)
	}
	if len(rows) == 0 && (ui.format.value == "text" || ui.format.value == "wide") {
		ui.err.line(plain, "No %s found.", list.plural)
	}
	printer.print(rows)
	return failIf(len(failures) > 0)
}

// missing are the names that no row has. A kind of which there is no object is no mistake.
func (s selection) missing(list listing, rows []row) []string {
	return slices.DeleteFunc(slices.Clone(s.names), func(name string) bool {
		isKind := list.plural == "objects" && !strings.Contains(name, "/")
		return isKind || slices.ContainsFunc(rows, func(r row) bool { return r.isNamed(name) })
	})
}

// namedDaemon has a name only if it is one of several.
type namedDaemon struct {
	name string
	// client is nil if there is an error.
	client *api.Client
	err    error
}

func (f *getFlags) daemons(ctx context.Context) ([]namedDaemon, error) {
	addressed := f.url != "" || os.Getenv("WEIR_URL") != "" && !f.selectsCluster()
	if f.all && !addressed {
		if daemons := f.everyDaemon(ctx); daemons != nil {
			return daemons, nil
		}
	}
	client, err := f.client(ctx)
	return []namedDaemon{{client: client}}, err
}

// ask gives the rows of the daemons that answer, and the error of each other one.
func (f *getFlags) ask(ctx context.Context, daemons []namedDaemon, list listing) (rows []row, failures []error) {
	answers, errs := make([][]row, len(daemons)), make([]error, len(daemons))
	var requests sync.WaitGroup
	for i, d := range daemons {
		requests.Go(func() { answers[i], errs[i] = d.rows(ctx, list, f.selection) })
	}
	requests.Wait()
	return slices.Concat(answers...), slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func (d namedDaemon) rows(ctx context.Context, list listing, wanted selection) (rows []row, err error) {
	err = d.err
	if err == nil {
		rows, err = list.rows(ctx, d.client, wanted)
	}
	if err != nil && d.name != "" {
		return nil, fmt.Errorf("%s: %w", d.name, err)
	}
	for i := range rows {
		rows[i].daemon = d.name
	}
	return rows, err
}

// follow prints the rows that change, until ctx ends. It outlasts a daemon that does not answer.
func (f *getFlags) follow(ctx context.Context, printer *rowPrinter, daemons []namedDaemon, shown []row) {
	retries := retryWarner{screen: printer.ui.err}
	for pace.Sleep(ctx, watchEvery) {
		rows, failures := f.ask(ctx, daemons, printer.list)
		if ctx.Err() != nil {
			break
		}
		retries.note(cmp.Or(failures...))
		var changed []row
		changed, shown = changedRows(shown, rows, len(failures) == 0)
		printer.print(changed)
	}
}

// changedRows gives those to print, and all that are then known. Only a whole list shows that a row has gone.
func changedRows(before, after []row, whole bool) (changed, known []row) {
	type key struct{ daemon, app, name string }
	missing := map[key]row{}
	for _, r := range before {
		missing[key{r.daemon, r.app, r.name}] = r
	}
	for _, r := range after {
		if old := missing[key{r.daemon, r.app, r.name}]; !slices.Equal(old.cells, r.cells) {
			changed = append(changed, r)
		}
		delete(missing, key{r.daemon, r.app, r.name})
	}
	gone := slices.SortedFunc(maps.Values(missing), func(a, b row) int { return strings.Compare(a.name, b.name) })
	if !whole {
		return changed, slices.Concat(after, gone)
	}
	for _, r := range gone {
		cells := make([]string, len(r.cells))
		cells[0], cells[1] = r.cells[0], "deleted"
		r.cells, r.style, r.json = cells, faint, withField(r.json, "deleted", json.RawMessage("true"))
		changed = append(changed, r)
	}
	return changed, after
}

// everyDaemon gives one for each Lease of the cluster, if there are several and the user may list them.
// If not, it gives nil, and the daemon is found as for any other command, which reports any error.
func (f *getFlags) everyDaemon(ctx context.Context) []namedDaemon {
	client, err := connect(f.cluster.Config)
	if err != nil {
		return nil
	}
	leaders, err := client.Leaders(ctx, string(f.cluster.stateNamespace))
	if err != nil || len(leaders) < 2 {
		return nil
	}
	daemons := make([]namedDaemon, len(leaders))
	var connections sync.WaitGroup
	for i, leader := range leaders {
		own := f.daemonFlags
		own.cluster.name, own.cluster.stateNamespace = name(leader.Name), name(leader.Namespace)
		daemons[i].name = leader.Owner.String()
		connections.Go(func() { daemons[i].client, daemons[i].err = own.client(ctx) })
	}
	connections.Wait()
	return daemons
}
