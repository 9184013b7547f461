package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/show"
)

// rendered is the JSON of weir render.
type rendered struct {
	Objects  []renderedObject `json:"objects"`
	Problems []object.Problem `json:"problems"`
	Skipped  []render.Skip    `json:"skipped"`
}

type renderedObject struct {
	ID string `json:"id"`
	object.Origin
	Object object.Fields `json:"object"`
}

func renderCommand(ui *ui) *cobra.Command {
	var flags sourceFlags
	var showSecrets, showSkipped bool
	command := &cobra.Command{
		Use: "render [PATH...]", Short: "Print the objects, and every problem with file and line",
		Long: `Print the objects that the paths hold, and every problem with file and line.
It needs no cluster, so it serves as a check in CI: any error makes it exit 1.`,
		Example: "  weir render clusters/prod\n  weir render --git-url https://git.example.com/fleet.git --git-path clusters/prod",
		RunE: func(command *cobra.Command, args []string) error {
			s, err := flags.open(command, args, true)
			if err != nil {
				return err
			}
			defer s.Source.Close()
			rendering, err := renderHead(command.Context(), s)
			if err != nil {
				return err
			}
			desired := engine.Resolver{DefaultNamespace: s.DefaultNamespace}.Resolve(command.Context(), rendering.Objects)
			return ui.showRendering(rendering, desired, showSecrets, showSkipped)
		},
	}
	command.Flags().SortFlags = false
	command.Flags().BoolVar(&showSecrets, "show-secrets", false, "print secret values as they are")
	command.Flags().BoolVar(&showSkipped, "show-skipped", false, "list the files that are left out, and why")
	ui.bind(command)
	flags.input.bind(command)
	flags.cluster.bind(command, "")
	flags.flux.BindSource(command.Flags())
	return command
}

func renderHead(ctx context.Context, s *app.Spec) (*app.Rendering, error) {
	revision, err := s.Source.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	return s.Render(ctx, revision, nil)
}

func (u *ui) showRendering(rendering *app.Rendering, desired *engine.Desired, secrets, skipped bool) error {
	result := rendered{
		Objects: []renderedObject{}, Skipped: append([]render.Skip{}, rendering.Skipped...),
		Problems: append([]object.Problem{}, slices.Concat(rendering.Problems, desired.Problems())...),
	}
	shown := 0
	for _, item := range desired.Items {
		if w := workload.Read(item.Object, fluxv1.Spelling); w != nil {
			result.Problems = append(result.Problems, w.Problems(desired.Names.Of(item.ID))...)
		}
		if len(item.Faults) > 0 {
			continue
		}
		fields := item.AsWritten()
		shown++
		if !secrets {
			show.Mask(fields, item.SecretPaths)
		}
		if u.json() {
			result.Objects = append(result.Objects, renderedObject{desired.Names.Of(item.ID), item.Origin, fields})
		} else {
			u.out.write("---\n# " + strings.ReplaceAll(printable(item.Origin.String()), "\n", " ") + "\n" + show.YAML(fields))
		}
	}
	object.SortProblems(result.Problems)
	if u.json() {
		writeJSON(u.out, result)
	} else {
		u.err.renderSummary(result, shown, skipped)
	}
	return failIf(object.Errors(result.Problems) > 0)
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
	s.problems(result.Problems)
	if errors := object.Errors(result.Problems); errors > 0 {
		text += ", " + count(errors, "error")
	}
	s.line(bold, "%s", text)
}
