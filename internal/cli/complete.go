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

// completionTimeout keeps a shell from hanging on a daemon that does not answer.
const completionTimeout = 5 * time.Second

// offer gives the completions among some words, which are those that begin as typed.
// A word may have a description after a tab.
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
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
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
// Once the user has typed a kind, it is spelt as they have.
func spellings(ids []string, namespace, typed string) (words []string) {
	head, _, hasKind := strings.Cut(typed, "/")
	typedKind := head[strings.Index(head, ":")+1:]
	for _, id := range ids {
		own, short, _ := strings.Cut(id, ":")
		if kind, name, _ := strings.Cut(short, "/"); hasKind && object.NamesKind(typedKind, kind) {
			short = typedKind + "/" + name
		}
		if namespace == "" {
			words = append(words, own+":"+short)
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
		query := controller.ObjectQuery{Namespace: namespace, Words: typed}
		if kind, name, hasKind := strings.Cut(typed, "/"); hasKind {
			query.Names, query.Words = []string{kind}, name
		}
		page, _ := client.Objects(ctx, query)
		ids := make([]string, len(page.Objects))
		for i, o := range page.Objects {
			ids[i] = o.ID
		}
		return spellings(ids, namespace, typed)
	})
}

// completeSubjects offers IDs, and those of pods too if the daemon can tell which app is meant.
func (f *daemonFlags) completeSubjects(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	kind, _, _ := strings.Cut(typed[strings.Index(typed, ":")+1:], "/")
	if !strings.Contains(typed, "/") || !object.NamesKind(kind, object.Pod.Kind) {
		return f.completeIDs(command, args, typed)
	}
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) (ids []string) {
		tree, _ := client.Tree(ctx, nil)
		for node := range status.Walk(tree.Nodes) {
			ids = append(ids, node.ID)
		}
		return spellings(ids, typedNamespace(command), typed)
	})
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

// resourceNames gives each NAMESPACE/NAME, and once the user has begun to type, each bare name too.
func resourceNames(resources []status.Resource, typed string) (words []string) {
	for _, r := range resources {
		words = append(words, r.Name)
		if typed != "" {
			words = append(words, r.BareName())
		}
	}
	return words
}

func (f *daemonFlags) completeNamespaces(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) []string {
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
	list, err := f.resolve(args[:1])
	if err != nil {
		return offer(nil, typed)
	}
	if list.plural == "objects" {
		return f.completeIDs(command, args, typed)
	}
	return f.offerFrom(command, typed, func(ctx context.Context, client *api.Client) (words []string) {
		rows, _ := list.rows(ctx, client, f.selection)
		for _, r := range rows {
			words = append(words, r.cells[0])
			if _, bare, _ := strings.Cut(r.cells[0], "/"); typed != "" {
				words = append(words, bare)
			}
		}
		return words
	})
}

// completeFlags gives the flags of these names their completion, where a command has them.
func (f *daemonFlags) completeFlags(command *cobra.Command) {
	for flag, complete := range map[string]cobra.CompletionFunc{
		"app": f.completeApps, "namespace": f.completeNamespaces, "commit": f.completeRevisions,
		"workload": f.completeWorkloads, "exclude": f.completeWorkloads, "container": cobra.NoFileCompletions,
	} {
		_ = command.RegisterFlagCompletionFunc(flag, complete) // It fails for a flag that the command lacks.
	}
}
