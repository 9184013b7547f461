package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/images/update"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

// completionPatience keeps a shell from hanging on a daemon that does not answer.
const completionPatience = 5 * time.Second

// offer keeps the words that begin as typed. A word may have a description after a tab.
func offer(words []string, typed string) ([]string, cobra.ShellCompDirective) {
	var fitting []string
	seen := map[string]bool{}
	for _, word := range words {
		value, _, _ := strings.Cut(word, "\t")
		if strings.HasPrefix(value, typed) && !seen[value] {
			seen[value] = true
			fitting = append(fitting, firstLine(printable(word)))
		}
	}
	return fitting, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// offerFrom asks the daemon for the words. If that fails there are none, since a shell has no place for an error.
func (f *daemonFlags) offerFrom(
	command *cobra.Command, typed string, words func(context.Context, *api.Client) []string,
) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionPatience)
	defer cancel()
	client, err := f.client(ctx)
	if err != nil {
		return offer(nil, typed)
	}
	return offer(words(ctx, client), typed)
}

// typedNamespace is that of -n, if the command has been given one.
func typedNamespace(command *cobra.Command) string {
	if flag := command.Flags().Lookup("namespace"); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// spellings gives each ID whole, and with no namespace if the user has given one with -n or has begun with a kind.
func spellings(ids []string, namespace, typed string) (words []string) {
	for _, id := range ids {
		own, short, _ := strings.Cut(id, ":")
		if namespace == "" {
			words = append(words, id)
		}
		if namespace == own || namespace == "" && typed != "" {
			words = append(words, short)
		}
	}
	return words
}

func (f *daemonFlags) completeIDs(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	namespace := typedNamespace(command)
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) []string {
		objects, _ := client.Objects(ctx, controller.ObjectQuery{Namespace: namespace, Words: typed})
		ids := make([]string, len(objects))
		for i, o := range objects {
			ids[i] = o.ID
		}
		return spellings(ids, namespace, typed)
	})
}

// completeSubjects has the apps too, once the word begins as theirs do.
func (f *daemonFlags) completeSubjects(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	app, isApp := strings.CutPrefix(typed, "app/")
	if !isApp {
		return f.completeIDs(command, args, typed)
	}
	words, directive := f.completeApps(command, args, app)
	for i := range words {
		words[i] = "app/" + words[i]
	}
	return words, directive
}

func (f *daemonFlags) completeWorkloads(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	namespace := typedNamespace(command)
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) []string {
		workloads, _ := client.Workloads(ctx, update.Listing{Namespace: namespace})
		ids := make([]string, len(workloads))
		for i, w := range workloads {
			ids[i] = w.ID
		}
		return spellings(ids, namespace, typed)
	})
}

func (f *daemonFlags) completeHolds(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) []string {
		report, _ := client.Status(ctx)
		ids := make([]string, len(report.Held))
		for i, hold := range report.Held {
			ids[i] = hold.ID
		}
		return spellings(ids, typedNamespace(command), typed)
	})
}

func (f *daemonFlags) completeApps(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) []string {
		client.App = ""
		report, _ := client.Status(ctx)
		return resourceNames(report.Apps, typed)
	})
}

// resourceNames has each with no namespace too, once the user has begun to type.
func resourceNames(resources []status.Resource, typed string) (words []string) {
	for _, r := range resources {
		words = append(words, r.Name)
		if typed != "" {
			words = append(words, strings.TrimPrefix(r.Name, r.Namespace()+"/"))
		}
	}
	return words
}

func (f *daemonFlags) completeNamespaces(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) (words []string) {
		namespaces, _ := client.Namespaces(ctx)
		return slices.DeleteFunc(namespaces, func(name string) bool { return name == object.ClusterScope })
	})
}

// completeRevisions offers the commits that wait, and then those that were synced, the newest first.
func (f *daemonFlags) completeRevisions(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) (words []string) {
		add := func(revision status.Revision) { words = append(words, revision.Short()+"\t"+revision.Subject) }
		report, _ := client.Status(ctx)
		for _, pending := range report.Pending {
			add(pending.Revision)
		}
		history, _ := client.History(ctx, status.HistoryQuery{})
		for _, record := range history.Records {
			if record.Kind == status.SyncRecord && record.Revision.Commit != "" {
				add(record.Revision)
			}
		}
		return words
	})
}

func (f *clusterFlags) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(f.Contexts(), typed)
}

func (f *getFlags) complete(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 0 {
		var words []string
		for _, list := range listings {
			words = append(words, list.plural)
		}
		return offer(words, typed)
	}
	list, err := f.settle(args[:1])
	if err != nil {
		return offer(nil, typed)
	} else if list.plural == "objects" {
		return f.completeIDs(command, args, typed)
	}
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) (words []string) {
		rows, _ := list.rows(ctx, client, f.selection)
		for _, r := range rows {
			words = append(words, r.cells[0])
		}
		return words
	})
}

// completeFlags gives the flags of these names their completion, where a command has them.
func (f *daemonFlags) completeFlags(command *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{
		"app": f.completeApps, "namespace": f.completeNamespaces, "commit": f.completeRevisions,
		"workload": f.completeWorkloads, "exclude": f.completeWorkloads,
	} {
		_ = command.RegisterFlagCompletionFunc(flag, complete) // It fails for a flag that the command lacks.
	}
}
