package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/api"
	"github.com/weir-gitops/weir/internal/status"
)

func treeCommand(ui *ui) *cobra.Command {
	var f subjectFlags
	command := &cobra.Command{
		Use: "tree [ID | app/NAME]", Short: "Show an app or an object with all below it, down to the pods",
		Long: "Show an app or an object with all below it: a chart's objects, " +
			"and the pods of each workload, with the cause\n" +
			"of each failure. With --flux-v2 and no argument, it shows which app has made which.",
		Example: "  weir tree\n  weir tree app/shop\n  weir tree hr/redis -n cache",
		RunE: func(command *cobra.Command, args []string) error {
			client, of, err := f.open(command, args)
			if err != nil {
				return err
			}
			tree, err := treeOrApps(command.Context(), client, of)
			if err != nil {
				return err
			}
			ui.print(tree, func() { ui.out.tree(tree) })
			return nil
		},
	}
	f.bind(ui, command)
	return command
}

// treeOrApps gives the apps of a fleet if no app and no object is named.
func treeOrApps(ctx context.Context, client *api.Client, of *object.Pattern) (status.Tree, error) {
	if of == nil && client.App == "" {
		report, err := client.Status(ctx)
		if err != nil {
			return status.Tree{}, err
		}
		if report.Apps != nil && report.Leading {
			return treeOfApps(appsOf(report)), nil
		}
	}
	return client.Tree(ctx, of)
}

// treeOfApps puts each app below the one that has applied it.
func treeOfApps(apps []status.Resource) status.Tree {
	nodes := map[string]*status.Node{}
	for _, r := range apps {
		id := object.ID{GroupKind: object.Kustomization, Namespace: r.Namespace(), Name: r.BareName()}
		health := object.Health{Condition: phaseOf(r).condition(), Reason: causeOf(r)}
		nodes[r.Name] = &status.Node{ID: appPrefix + r.Name, Object: id, Cluster: r.Cluster, Health: health}
	}
	tree := status.Tree{Nodes: []*status.Node{}}
	for _, r := range apps {
		node, parent := nodes[r.Name], nodes[r.Parent]
		// A bootstrap's app applies itself, and two apps may apply each other.
		if parent == nil || hasNode(node, parent) {
			tree.Nodes = append(tree.Nodes, node)
		} else {
			parent.Children = append(parent.Children, node)
		}
	}
	return tree
}

func hasNode(root, wanted *status.Node) bool {
	for node := range status.Walk([]*status.Node{root}) {
		if node == wanted {
			return true
		}
	}
	return false
}

func (s *screen) tree(tree status.Tree) {
	if tree.App != "" {
		s.line(bold, "%s", strings.TrimSuffix("App "+tree.App+" at "+tree.Cluster, " at "))
	}
	if len(tree.Nodes) == 0 {
		s.line(plain, "There are no objects.")
	}
	for _, node := range tree.Nodes {
		s.node(node, "", "")
	}
	s.more(tree.Omitted)
	s.problems(tree.Problems)
}

// node draws a subtree. Before is the prefix of its own line, and below that of its children's.
func (s *screen) node(node *status.Node, before, below string) {
	text := healthMark(node.Health) + " " + node.ID
	if reason := reasonOf(node.Health); reason != "" {
		text += ": " + reason
	}
	if node.Collapsed {
		text += " (for its objects: weir tree " + node.ID + ")"
	}
	s.write(s.paint(faint, before) + s.paint(styleOfHealth(node.Health), text) + "\n")
	for i, child := range node.Children {
		if i == len(node.Children)-1 {
			s.node(child, below+"└─ ", below+"   ")
		} else {
			s.node(child, below+"├─ ", below+"│  ")
		}
	}
}

func healthMark(health object.Health) string {
	switch {
	case health.InTrouble():
		return "✗"
	case health.Condition == object.Healthy:
		return "✓"
	case health.Condition == object.Progressing:
		return "…"
	}
	return "?"
}
