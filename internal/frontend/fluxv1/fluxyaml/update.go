package fluxyaml

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Update implements rewrite.Updater.
func (g Generator) Update(
	ctx context.Context, draft *git.Draft, dir string, changes []*rewrite.Change,
) (*git.Draft, error) {
	c := find(draft, dir)
	if c == nil || c.patchFile == "" && len(c.updaters) == 0 {
		return nil, &object.HintedError{
			Err:  errors.New("is generated, and its " + fileName + " has no updaters"),
			Hint: "Add some, or use patchUpdated.",
		}
	}
	checkout, err := draft.Checkout(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot check the repo out: %w", err)
	}
	defer checkout.Close()
	if c.patchFile != "" {
		return g.updatePatches(ctx, c, draft, checkout, dir, changes)
	}
	for _, change := range changes {
		for _, update := range change.Updates {
			if err := g.runUpdaters(ctx, c, checkout, dir, change.ID, update); err != nil {
				return nil, err
			}
		}
	}
	return checkout.Changes(ctx)
}

// runUpdaters hands every value over in the environment, so that none is ever read by the shell as code.
func (g Generator) runUpdaters(
	ctx context.Context, c *config, checkout *git.Checkout, dir string, id object.ID, update status.Update,
) error {
	namespace, _, _ := strings.Cut(id.String(), ":")
	env := []string{
		"PATH=" + os.Getenv("PATH"), "FLUX_WORKLOAD=" + id.String(), "FLUX_WL_NS=" + namespace,
		"FLUX_WL_KIND=" + strings.ToLower(id.Kind), "FLUX_WL_NAME=" + id.Name,
	}
	switch to := image.Split(update.To); {
	case update.Container != "":
		env = append(env, "FLUX_CONTAINER="+update.Container, "FLUX_IMG="+to.Name, "FLUX_TAG="+to.Version())
	case update.To != "":
		env = append(env, "FLUX_POLICY="+update.Policy, "FLUX_POLICY_VALUE="+update.To)
	default:
		env = append(env, "FLUX_POLICY="+update.Policy)
	}
	for _, u := range c.updaters {
		command := u.policy
		if update.Container != "" {
			command = u.image
		}
		if command.text == "" {
			continue
		}
		shell := g.shell("the updater at "+command.Origin.String(), command, checkout, dir, env)
		_, err := withScript(shell, command.text).Output(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

func (g Generator) updatePatches(
	ctx context.Context, c *config, draft *git.Draft, checkout *git.Checkout, dir string, changes []*rewrite.Change,
) (*git.Draft, error) {
	outputs, problems := g.generate(ctx, c, checkout, dir)
	if len(problems) > 0 {
		return nil, asError(problems)
	}
	f, problems := readPatches(draft, dir, c)
	if len(problems) > 0 {
		return nil, asError(problems)
	}
	if err := draft.Writable(f.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w", f.name, err)
	}
	generated := map[key]object.Fields{}
	for _, output := range outputs {
		documents, bad := readStream(output.Data)
		if bad != nil {
			return nil, asError(unreadable(output, bad))
		}
		for _, manifest := range documents.manifests() {
			generated[keyOf(manifest.fields)] = manifest.fields
		}
	}
	data := f.data
	for _, change := range changes {
		id := change.Object.ID
		original := generated[key{strings.ToLower(id.Kind), id.Namespace, id.Name}]
		if original == nil {
			return nil, errors.New("its name or namespace comes from a variable, so no patch can name it")
		}
		var err error
		data, err = repatch(data, original, change.Edits)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return draft.With(map[string][]byte{f.name: data}), nil
}
