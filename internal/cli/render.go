package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/review"
	"github.com/weir-gitops/weir/internal/show"
)

// rendered is the JSON of weir render.
type rendered struct {
	Objects  []renderedObject `json:"objects"`
	Problems []object.Problem `json:"problems"`
	NotShown []object.Problem `json:"notShown"`
	Skipped  []render.Skip    `json:"skipped"`
}

type renderedObject struct {
	ID  string `json:"id"`
	App string `json:"app,omitempty"`
	object.Origin
	Template string        `json:"template,omitempty"`
	Object   object.Fields `json:"object"`
}

func renderCommand(ui *ui) *cobra.Command {
	var flags reviewFlags
	var showSecrets, showSkipped bool
	command := &cobra.Command{
		Use: "render [PATH...]", Short: "Print the objects, and every problem with file and line",
		Long: `Print the objects that the paths hold, those of their charts, and every problem with file and line.
It needs no cluster, and names what it cannot know without one. Any error makes it exit 1.`,
		Example: "  weir render clusters/prod\n  weir render --flux-v2 clusters/prod\n" +
			"  weir render --git-url https://git.example.com/fleet.git --git-path clusters/prod",
		RunE: func(command *cobra.Command, args []string) error {
			return flags.run(command, args, func(r *review.Review) error {
				return ui.showRendering(command.Context(), r, showSecrets, showSkipped)
			})
		},
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&showSecrets, "show-secrets", false, "print secret values as they are")
	command.Flags().BoolVar(&showSkipped, "show-skipped", false, "list the files that are left out, and why")
	ui.bind(command)
	flags.bindAlone(command)
	return command
}

func (u *ui) showRendering(ctx context.Context, r *review.Review, secrets, skipped bool) error {
	resolved := r.Resolve(ctx, r.Head)
	result := rendered{Objects: []renderedObject{}, Skipped: []render.Skip{}}
	for _, a := range r.Head.Apps {
		result.Skipped = append(result.Skipped, a.Result.Skipped...)
	}
	shown := 0
	for _, item := range resolved.Items {
		resolved.Problems = append(resolved.Problems, policyProblems(item)...)
		if len(item.Faults) > 0 {
			continue
		}
		fields := item.Manifest()
		shown++
		if !secrets {
			show.Mask(fields, item.Hidden())
		}
		if u.json() {
			result.Objects = append(result.Objects, renderedObject{
				ID: item.Name, App: item.App.Name, Origin: item.Origin, Template: item.Template(), Object: fields,
			})
		} else {
			place := strings.TrimSpace(item.Origin.String() + " " + item.Provenance())
			u.out.write("---\n# " + strings.ReplaceAll(printable(place), "\n", " ") + "\n" + show.YAML(fields))
		}
	}
	result.Problems, result.NotShown = review.Split(resolved.Problems)
	u.print(result, func() { u.err.renderSummary(result, shown, skipped) })
	return failIf(object.Errors(result.Problems) > 0)
}

// policyProblems are those of an object's image policy, which only the files of a single source have.
func policyProblems(item review.Item) []object.Problem {
	if item.App.Name != "" {
		return nil
	}
	if w := workload.Read(item.Object, fluxv1.Spelling); w != nil {
		return w.Problems(item.Name)
	}
	return nil
}

func (s *screen) renderSummary(result rendered, objects int, listSkipped bool) {
	text := count(objects, "object")
	if listSkipped {
		for _, skip := range result.Skipped {
			s.line(faint, "· %s skipped: %s", skip.Origin, skip.Reason)
		}
	} else if len(result.Skipped) > 0 {
		text += ", " + number(len(result.Skipped)) + " skipped (see --show-skipped)"
	}
	s.notShown(result.NotShown)
	s.problems(result.Problems)
	if len(result.NotShown) > 0 {
		text += ", " + number(len(result.NotShown)) + " not shown"
	}
	if errors := object.Errors(result.Problems); errors > 0 {
		text += ", " + count(errors, "error")
	}
	s.line(bold, "%s", text)
}
