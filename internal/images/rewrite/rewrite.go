// Package rewrite changes fields of rendered objects where their values come from in a repo.
//
// It does not predict Kustomize. It lists the places where a value may come from, edits the
// likeliest, renders again, and keeps the edit only if exactly the intended fields changed.
package rewrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/status"
)

// Change is what is wanted of one object. It is made whole, or not at all.
type Change struct {
	Object *object.Object
	Edits  []workload.Edit
	// ID and Updates say the same in the terms of a workload, for an Updater.
	ID      object.ID
	Updates []status.Update

	// Files are those that were edited for it, and Err says why none was.
	Files []string
	Err   error
}

// Render renders the unit of an object, as a snapshot has it.
type Render func(ctx context.Context, snap git.Snapshot, of *object.Object) render.Result

// Config says how a repo is read.
type Config struct {
	Render Render
	// NoKustomize is set where kustomizations are files like any other, and so make no base of a manifest.
	NoKustomize bool
	// Updater changes what is generated, and Spelling reads the result.
	Updater  Updater
	Spelling workload.Spelling
}

// Apply makes the changes that it safely can, and returns the draft with them.
func Apply(ctx context.Context, config Config, draft *git.Draft, changes []*Change) (*git.Draft, error) {
	r := &rewriter{Config: config, draft: draft}
	units := map[string][]*Change{}
	for _, c := range changes {
		units[c.Object.Unit] = append(units[c.Object.Unit], c)
	}
	for _, name := range slices.Sorted(maps.Keys(units)) {
		first := units[name][0].Object
		if first.Generated {
			r.update(ctx, r.Render(ctx, r.draft, first), units[name])
			continue
		}
		u, err := r.open(ctx, first)
		if err != nil {
			return nil, err
		}
		u.solve(ctx, units[name])
	}
	return r.draft, context.Cause(ctx)
}

type rewriter struct {
	Config
	draft    *git.Draft
	includes *render.Includes
}

// unit is a file or a kustomization that is being changed.
type unit struct {
	rewriter  *rewriter
	name      string
	kustomize bool
	layers    []render.Layer
	// rendered is the unit as the draft has it.
	rendered render.Result
}

func (r *rewriter) open(ctx context.Context, of *object.Object) (*unit, error) {
	name := of.Unit
	_, entry, err := git.Resolve(r.draft, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	u := &unit{rewriter: r, name: name, kustomize: entry.Type == git.Dir, rendered: r.Render(ctx, r.draft, of)}
	if !r.NoKustomize && r.includes == nil {
		r.includes, err = render.ReadIncludes(r.draft)
		if err != nil {
			return nil, fmt.Errorf("cannot find out which kustomizations share a base: %w", err)
		}
	}
	if u.kustomize {
		u.layers = r.includes.Layers(name)
	}
	return u, nil
}

// step is one edit of a change, with the candidates that have yet to be tried. The first is the current one.
type step struct {
	change *Change
	workload.Edit
	candidates []candidate
	// why is the most telling reason that an earlier candidate failed.
	why error
}

// candidate is one place where a step's value may be written, and the edit that writes it there.
type candidate struct {
	file string
	edit func(*workspace) error
	// entry is the name in the images entry that it edits, if one sets the version now.
	entry string
}

// advance gives up the current candidate.
func (s *step) advance(why error) {
	s.candidates = s.candidates[1:]
	if s.why == nil || errors.Is(s.why, errNoEffect) {
		s.why = why
	}
}

// solve tries the changes together, since one edit may serve several.
// If something else changes too, it tries them in halves.
func (u *unit) solve(ctx context.Context, changes []*Change) {
	steps := u.plan(changes)
	for ctx.Err() == nil {
		steps = dropExhausted(steps)
		if len(steps) == 0 {
			return
		}
		draft, edited := u.edit(steps)
		if !edited {
			continue
		}
		after := u.rewriter.Render(ctx, draft, steps[0].change.Object)
		result := compare(u.rendered, after, steps)
		switch live := changesOf(steps); {
		case len(result.missed) > 0:
			for _, s := range result.missed {
				s.advance(noEffect(s))
			}
		case result.sideEffect == nil:
			u.rewriter.draft, u.rendered = draft, after
			noteFiles(steps)
			return
		case len(live) > 1:
			for _, half := range halves(live) {
				u.solve(ctx, half)
			}
			return
		default:
			for _, s := range result.suspects(steps) {
				s.advance(result.blame(s))
			}
		}
	}
}

func (u *unit) plan(changes []*Change) (steps []*step) {
	files, targets := newWorkspace(u.rewriter.draft), map[string][]string{}
	for _, c := range changes {
		for _, e := range c.Edits {
			if name := image.Split(e.From).Name; !slices.Contains(targets[name], e.To) {
				targets[name] = append(targets[name], e.To)
			}
		}
	}
	for _, c := range changes {
		for _, e := range c.Edits {
			s := &step{change: c, Edit: e}
			s.candidates, s.why = u.candidates(&search{
				Edit: e, files: files, object: c.Object, diverges: len(targets[image.Split(e.From).Name]) > 1,
			})
			steps = append(steps, s)
		}
	}
	return steps
}

// dropExhausted refuses each change of which a step has no candidate left.
func dropExhausted(steps []*step) []*step {
	for _, s := range steps {
		if len(s.candidates) == 0 && s.change.Err == nil {
			s.change.Err = s.why
		}
	}
	return slices.DeleteFunc(steps, func(s *step) bool { return s.change.Err != nil })
}

// edit tries the current candidate of each step. It advances those that fail, and edited is then false.
func (u *unit) edit(steps []*step) (draft *git.Draft, edited bool) {
	files := newWorkspace(u.rewriter.draft)
	edited = true
	for _, s := range steps {
		if err := s.candidates[0].edit(files); err != nil {
			s.advance(fmt.Errorf("%s: %w", s.candidates[0].file, err))
			edited = false
		}
	}
	return files.draft(), edited
}

func noteFiles(steps []*step) {
	for _, s := range steps {
		if !slices.Contains(s.change.Files, s.candidates[0].file) {
			s.change.Files = append(s.change.Files, s.candidates[0].file)
		}
	}
}

func changesOf(steps []*step) (changes []*Change) {
	for _, s := range steps {
		changes = append(changes, s.change)
	}
	return slices.Compact(changes)
}

// halves splits changes in two. It keeps together those that set the same value, unless all of them do.
func halves(changes []*Change) [2][]*Change {
	group := map[*Change]int{}
	first := map[string]int{}
	for i, c := range changes {
		group[c] = i
		for _, e := range c.Edits {
			if g, seen := first[e.To]; seen {
				group[c] = min(group[c], g)
			}
		}
		for _, e := range c.Edits {
			first[e.To] = group[c]
		}
	}
	groups := slices.Compact(slices.Sorted(maps.Values(group)))
	var parts [2][]*Change
	for i, c := range changes {
		if len(groups) == 1 && i < len(changes)/2 || group[c] < groups[len(groups)/2] {
			parts[0] = append(parts[0], c)
		} else {
			parts[1] = append(parts[1], c)
		}
	}
	return parts
}
