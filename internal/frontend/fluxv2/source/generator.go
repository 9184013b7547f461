package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// output is one artifact of an ArtifactGenerator.
type output struct {
	id     object.ID
	labels map[string]string
	*Artifact
}

// generate makes all the artifacts of a generator, or after a failure leaves all as they were.
func (s *Sources) generate(ctx context.Context, source *Source, o *sourceObject, next *outcome) {
	if last := source.lastOutcome(); last != nil {
		next.outputs = last.outputs
	}
	if o.suspended && len(next.outputs) > 0 {
		return
	}
	g := &generation{generator: o.generator, blobs: s.blobs, previous: next.outputs}
	g.checkUnclaimed = func(id object.ID) error { return s.checkUnclaimed(id, o.ID()) }
	err := g.open(s.env.Settings, func(ids []object.ID) ([]*Artifact, error) { return s.useInputs(source, ids) })
	var outputs []output
	if err == nil {
		outputs, err = g.buildAll(ctx)
	}
	if err != nil && (!o.suspended || errors.Is(err, ErrSettling)) {
		next.failure = toolkit.Fail(meta.BuildFailedReason, err)
	}
	if err == nil && !o.suspended {
		next.outputs = outputs
	} else if len(next.outputs) == 0 {
		// A restart has lost them all. Those that come out as they were are served again.
		next.outputs = slices.DeleteFunc(outputs, func(made output) bool { return !s.isInStatus(made) })
	}
}

func (s *Sources) isInStatus(made output) bool {
	o := s.objects.get(made.id)
	archive, err := made.archive()
	return err == nil && o != nil && o.stored != nil && o.stored.Digest == "sha256:"+archive.Sum
}

// generation is one run of a generator.
type generation struct {
	*generator
	blobs    *artifact.Blobs
	previous []output
	// checkUnclaimed refuses an ExternalArtifact that something else makes.
	checkUnclaimed func(object.ID) error
	// copied, if it is set, is told where each file of an artifact comes from.
	copied func(id object.ID, to string, from *Artifact, name string)
	// inputs are by alias.
	inputs map[string]*Artifact
}

func (g *generation) open(settings toolkit.Settings, use func([]object.ID) ([]*Artifact, error)) error {
	if refusal := g.Refusal(); refusal != nil {
		return refusal
	}
	var ids []object.ID
	var aliases []string
	for i, ref := range g.Spec.Sources {
		id, denied := settings.SourceOf(&g.Head, ref.Kind, ref.Namespace, ref.Name)
		if denied != nil {
			return denied
		}
		if slices.Contains(aliases, ref.Alias) {
			return toolkit.Stall(watcher.ValidationFailedReason,
				fmt.Errorf("spec.sources[%d]: an earlier source has the alias %s", i, ref.Alias))
		}
		ids, aliases = append(ids, id), append(aliases, ref.Alias)
	}

	artifacts, err := use(ids)
	if err != nil {
		return toolkit.Fail(watcher.SourceFetchFailedReason, err)
	}
	g.inputs = map[string]*Artifact{}
	for i, alias := range aliases {
		g.inputs[alias] = artifacts[i]
	}
	return nil
}

// input splits a path such as "@repo/apps" into the artifact of the alias and the path inside it.
func (g *generation) input(text string) (*Artifact, string, error) {
	alias, rest, _ := strings.Cut(strings.TrimPrefix(text, "@"), "/")
	if g.inputs[alias] == nil {
		return nil, "", toolkit.Stall(watcher.ValidationFailedReason, fmt.Errorf("no source has the alias %s", alias))
	}
	return g.inputs[alias], rest, nil
}

// buildAll returns the artifacts that it can make, and the first failure.
func (g *generation) buildAll(ctx context.Context) (outputs []output, failure error) {
	requests, err := g.requests()
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		id := object.ID{GroupKind: toolkit.ExternalArtifact, Namespace: g.Namespace, Name: request.Name}
		if slices.ContainsFunc(outputs, func(other output) bool { return other.id == id }) {
			return nil, toolkit.Stall(watcher.ValidationFailedReason, fmt.Errorf("two artifacts would have the name %s", id.Name))
		}
		built, err := g.build(ctx, id, request.OutputArtifact)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("artifact %s: %w", id.Name, err))
			continue
		}
		outputs = append(outputs, output{id: id, labels: request.labels, Artifact: built})
	}
	return outputs, failure
}

// build gives the previous artifact again if nothing has changed, so that its apps have nothing to do.
func (g *generation) build(ctx context.Context, id object.ID, spec watcher.OutputArtifact) (*Artifact, error) {
	if err := g.checkUnclaimed(id); err != nil {
		return nil, err
	}
	c := copier{blobs: g.blobs, into: artifact.FileSet{}}
	if g.copied != nil {
		c.copied = func(to string, from *Artifact, name string) { g.copied(id, to, from, name) }
	}
	for i, operation := range spec.Copy {
		from, pattern, err := g.input(operation.From)
		if err == nil {
			err = cmp.Or(context.Cause(ctx), c.copy(from, pattern, operation))
		}
		if err != nil {
			return nil, fmt.Errorf("copy[%d] from %s: %w", i, operation.From, err)
		}
	}
	rules, _ := readIgnoreRules(nil, nil) // With no file, it cannot fail.
	maps.DeleteFunc(c.into, func(name string, _ artifact.File) bool { return rules.ignores(name) })

	a := &Artifact{identity: toolkit.Name(id)}
	if err := a.setFiles(g.blobs, c.into); err != nil {
		return nil, err
	}
	if err := g.label(a, spec); err != nil {
		return nil, err
	}
	for _, old := range g.previous {
		if old.id == id && old.stamp == a.stamp {
			return old.Artifact, nil
		}
	}
	return a, nil
}

// label gives an artifact its revisions.
func (g *generation) label(a *Artifact, spec watcher.OutputArtifact) error {
	files, err := a.files()
	if err != nil {
		return err
	}
	a.Head = status.Revision{Commit: files.Digest(), Ref: "latest"}
	a.Revision = "latest@sha256:" + a.Head.Commit
	if spec.Revision != "" {
		like, _, err := g.input(spec.Revision)
		if err != nil {
			return err
		}
		a.Revision = like.Revision
	}
	if spec.OriginRevision != "" {
		origin, _, err := g.input(spec.OriginRevision)
		if err != nil {
			return err
		}
		a.metadata = map[string]string{originKey: cmp.Or(origin.metadata[originKey], origin.Revision)}
	}
	a.stamp = fmt.Sprintln(a.Head.Commit, a.Revision, a.metadata)
	return nil
}

// checkUnclaimed keeps a generator from replacing an artifact that another generator or program makes.
func (s *Sources) checkUnclaimed(id, by object.ID) error {
	maker := s.makerOf(id, s.objects.get(id))
	if maker.Name != "" && maker != by && (maker.GroupKind != toolkit.ArtifactGenerator || s.objects.get(maker) != nil) {
		return fmt.Errorf("it belongs to %s", toolkit.Name(maker))
	}
	return nil
}

// makerOf returns the ID of what makes an ExternalArtifact, or the zero ID if that is not known. The object may be nil.
func (s *Sources) makerOf(id object.ID, o *sourceObject) object.ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if source := s.sources[id]; source != nil && len(source.inputs) > 0 && source.current != nil {
		return source.inputs[0].ID
	}
	if o == nil || o.external.Spec.SourceRef == nil {
		return object.ID{}
	}
	ref := o.external.Spec.SourceRef
	group, _ := object.SplitAPIVersion(ref.APIVersion)
	return object.ID{GroupKind: object.GroupKind{Group: group, Kind: ref.Kind}, Namespace: id.Namespace, Name: ref.Name}
}

// isGenerated reports whether a generator of this process makes an ExternalArtifact. If so, it records the generator as
// the artifact's input, and queues the generator's status, which restores the ExternalArtifact if that has been edited.
func (s *Sources) isGenerated(source *Source, o *sourceObject) bool {
	maker := s.objects.get(s.makerOf(source.ID, o))
	if maker == nil || maker.generator == nil || s.isForeign(maker) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	generator := s.ensure(maker.ID())
	source.inputs = []*Source{generator}
	if source.unchecked { // Only a run of the generator replaces the copy, or takes it away.
		generator.stale = true
		s.fetches.Add(generator.ID)
	}
	s.reports.Add(maker.ID())
	return true
}

// setOutputs gives a generator's ExternalArtifacts their new artifacts, and returns those that have changed. Each has
// the generator as its only input, without opening it. The caller holds mu.
func (s *Sources) setOutputs(maker *Source, next *outcome) (changed []*Source) {
	var outputs []output
	if next != nil {
		outputs = next.outputs
	}
	for _, made := range outputs {
		source := s.ensure(made.id)
		source.inputs, source.stale = []*Source{maker}, false
		if s.set(source, &outcome{head: next.head, artifact: made.Artifact, foreign: true}) {
			changed = append(changed, source)
		}
	}
	for id, source := range s.sources {
		kept := slices.ContainsFunc(outputs, func(made output) bool { return made.id == id })
		isOutput := id.GroupKind == toolkit.ExternalArtifact && slices.Contains(source.inputs, maker)
		if isOutput && !kept && (next == nil || source.current != nil) {
			source.inputs = nil
			s.set(source, nil)
			s.fetches.Add(id)
			changed = append(changed, source)
		}
	}
	return changed
}
