package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/show"
	"github.com/weir-gitops/weir/internal/status"
)

// Changes compares the renders of two commits. Both get the variables and the keys of today. It writes nothing, and
// may overlap with a pass.
func (s *Session) Changes(ctx context.Context, q status.ChangesQuery) (status.Changes, error) {
	from, found := q.From, true
	if from == "" {
		from, found = s.History().Base(q.Commit)
	}
	if !found {
		return status.Changes{}, &object.HintedError{
			Err:  fmt.Errorf("the history has no sync of commit %s", q.Commit),
			Hint: "List the syncs with: weir history",
		}
	}

	after, err := s.renderPast(ctx, q.Commit)
	if err != nil {
		return status.Changes{}, err
	}
	before := version{Rendering: &Rendering{}, desired: &engine.Desired{}}
	if from != "" {
		before, err = s.renderPast(ctx, from)
	}
	if err != nil {
		return status.Changes{}, err
	}
	return status.Changes{
		From: before.Revision.Commit, Revision: after.Revision,
		Changes:  s.compare(before, after, q.Objects()),
		Problems: append(before.failures(), after.failures()...),
	}, nil
}

// version is the objects of an app at one commit.
type version struct {
	*Rendering
	desired *engine.Desired
}

// findPast finds a commit that the app has synced, or that it could be pinned to. No other is rendered, since a
// render decrypts files and runs generators.
func (s *Session) findPast(ctx context.Context, name string) (status.Revision, error) {
	history, repo := s.History(), s.spec.Repo()
	revision := status.Revision{Commit: name}
	for _, r := range history.Records {
		if r.Kind == status.SyncRecord && strings.HasPrefix(r.Revision.Commit, name) {
			revision = r.Revision
		}
	}
	if repo == nil {
		return revision, nil // Such a source has only its last few revisions, and says so of any other.
	}

	found, err := repo.Resolve(ctx, revision.Commit, "")
	if err != nil {
		return found, &object.HintedError{
			Err:  fmt.Errorf("git no longer has commit %s, or cannot be asked for it: %w", revision.Short(), err),
			Hint: "A force-push may have dropped it. What its sync changed is still listed by: weir history",
		}
	}
	wasAt := func(r status.Record) bool {
		return r.Kind == status.SyncRecord && (r.Revision.Commit == found.Commit || r.From == found.Commit)
	}
	if slices.ContainsFunc(history.Records, wasAt) {
		return found, nil
	}
	if err := s.spec.CheckPin(ctx, found.Commit, s.Current().Commit, history); err != nil {
		return found, &object.HintedError{Err: err, Hint: "To compare a branch that is not merged, use: weir diff --base"}
	}
	return found, s.VerifyAside(ctx, found.Commit)
}

// renderPast has a renderer of its own, so that the app's next commit still finds its units cached.
func (s *Session) renderPast(ctx context.Context, name string) (version, error) {
	spec := s.spec
	revision, err := s.findPast(ctx, name)
	if err != nil {
		return version{}, err
	}
	tree, err := spec.Source.Open(ctx, revision.Commit)
	if err != nil {
		return version{}, err
	}
	defer tree.Close()

	in := render.Input{Snapshot: tree.Files, Paths: existing(tree.Files, spec.Paths)}
	if spec.Recipe != nil {
		recipe := spec.Recipe(ctx, tree.Label, true)
		in.Vars, in.Overlay, err = recipe.Vars, recipe.Overlay, recipe.Err
	} else {
		in.Bases = s.Engine.Ledger().Head().Bases
		in.Vars = spec.Vars.Read(ctx, spec.State, spec.Owner.Namespace)
		in.Snapshot, err = spec.revealed(ctx, tree)
	}
	if err != nil {
		return version{}, fmt.Errorf("cannot render commit %s: %w", revision.Short(), err)
	}
	rendering := &Rendering{Revision: revision, Secrets: in.Vars.Secrets()}
	if len(in.Paths) > 0 {
		rendering.Result = spec.Renders.NewSideRenderer(render.Capabilities{Decrypt: true, Generate: true}).Render(ctx, in)
	}
	resolver := engine.Resolver{DefaultNamespace: spec.DefaultNamespace, Client: spec.Client, Ledger: s.Engine.Ledger()}
	return version{rendering, resolver.Resolve(ctx, rendering.Objects)}, context.Cause(ctx)
}

// failures say which objects could not be compared.
func (v version) failures() []object.Problem {
	problems := []object.Problem{}
	for _, p := range v.Problems {
		if p.Severity == object.Error {
			p.Message = "at " + v.Revision.Short() + ", so its objects are not compared: " + p.Message
			problems = append(problems, p)
		}
	}
	return problems
}

// compare leaves out the objects of a unit that failed on either side, which would seem to come or go.
func (s *Session) compare(before, after version, q status.HistoryQuery) []status.Change {
	changes := []status.Change{}
	add := func(action status.Action, name string, old, next *engine.Item) {
		if !q.Covers(name) {
			return
		}
		item := cmp.Or(next, old)
		hidden := show.Hidden{Paths: s.SecretPaths(item.ID), Values: slices.Concat(before.Secrets, after.Secrets)}
		side := func(v version, item *engine.Item) show.Side {
			if item == nil {
				return show.Side{}
			}
			hidden.Paths = append(hidden.Paths, item.SecretPaths...)
			return show.Side{Label: v.Revision.Short() + "/" + name, Fields: item.AsWritten()}
		}
		oldSide, nextSide := side(before, old), side(after, next)
		change := status.Change{ID: name, Origin: item.Origin, Action: action, Diff: show.Diff(oldSide, nextSide, hidden)}
		changes = append(changes, change)
	}

	for _, next := range after.desired.Items {
		switch old := before.desired.Get(next.ID); {
		case old == nil && !before.Unknown(next.Unit):
			add(status.Created, after.desired.Names.Of(next.ID), nil, next)
		case old != nil && old.Digest != next.Digest:
			add(status.Configured, after.desired.Names.Of(next.ID), old, next)
		}
	}
	for _, old := range before.desired.Items {
		if after.desired.Get(old.ID) == nil && !after.Unknown(old.Unit) {
			add(status.Deleted, before.desired.Names.Of(old.ID), old, nil)
		}
	}
	slices.SortFunc(changes, status.Change.Compare)
	return changes
}
