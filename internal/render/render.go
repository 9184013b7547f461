// Package render turns a snapshot of a repo into objects and problems.
//
// A unit is one plain file, one kustomization or one generated directory. It yields all its objects or
// none, and its result is kept until one of the files that it read changes.
package render

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/memlimit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/redact"
)

// Input is what to render.
type Input struct {
	Snapshot git.Snapshot
	// Paths are files or directories of the snapshot.
	Paths []string
	Vars  Vars
	// Bases are the paths that kustomizations included in earlier renders.
	Bases []string
	// Overlay, if set, is for the only path, which is then built as one kustomization.
	Overlay *Overlay
}

// Digest is equal for equal variables and overlays. The overlay may be nil.
func (in Input) Digest() string { return in.Vars.digest() + in.Overlay.digest() }

// Renderer renders one app, commit after commit. It is not safe for concurrent use.
type Renderer struct {
	cache *Cache
	// publishes is set if its builds go in the cache.
	publishes      bool
	options        Options
	remotes        *remotes
	units          map[string]*unit
	kustomizations map[string]*kustomization
}

// Expire makes the next render download the files of remote bases again.
func (r *Renderer) Expire() { r.remotes.expire() }

// Regenerate makes the next render run the generators again, and the builds that ran out of time or memory.
func (r *Renderer) Regenerate() {
	r.units = maps.Clone(r.units) // the last result shares it
	maps.DeleteFunc(r.units, func(_ string, u *unit) bool { return !u.generated.IsZero() || u.overLimit })
}

// unit is the result of one file, kustomization or generated directory.
type unit struct {
	objects  []*object.Object
	problems []object.Problem
	skipped  []Skip
	// retry marks a failure that the inputs do not explain, which is never reused.
	retry bool
	// unseen is Result.Unseen for this unit.
	unseen      string
	unknownVars []string
	// overLimit marks a build that ran out of time or memory. It is too costly to try again at each poll.
	overLimit bool
	// listed are the files that a kustomization took objects from, and the directories of those that it built.
	listed map[string]bool
	// anomalies are those of the unit's generators.
	anomalies []anomaly

	// id is a plain file's content, or for a generator, the whole snapshot's; reads are what a kustomization read.
	id        string
	reads     *reads
	generated time.Time
	// varsDigest is set if the unit used any variable, or an overlay.
	varsDigest string
}

// Render renders every unit under the paths.
func (r *Renderer) Render(ctx context.Context, in Input) Result {
	defer r.remotes.close()
	checkout := &sharedCheckout{snap: in.Snapshot}
	defer checkout.close()
	w := walk(in, r.options, r.kustomizations)
	r.kustomizations = w.kustomizations
	result := w.result

	units := make([]*unit, len(w.targets))
	var builders errgroup.Group
	builders.SetLimit(worker.Parallelism())
	vars := in.Digest()
	budget := newMemoryBudget(memlimit.GoLimit())
	for i, t := range w.targets {
		if budget.exceeded() {
			break
		}
		units[i] = r.reuse(ctx, t, in.Snapshot, vars)
		if units[i] != nil {
			budget.take(units[i])
			continue
		}
		result.Built++
		builders.Go(func() error {
			units[i] = r.build(ctx, t, in, checkout)
			budget.take(units[i])
			if r.publishes {
				r.cache.put(t.path, units[i])
			}
			return nil
		})
	}
	_ = builders.Wait() // a failure is part of its unit

	if budget.exceeded() {
		return budget.refuse(result)
	}
	result.units = make(map[string]*unit, len(units))
	for i, u := range units {
		result.add(w.targets[i].path, u)
	}
	r.units = result.units
	if in.Overlay == nil { // A Kustomization of Flux may well be empty.
		result.Problems = append(result.Problems, w.emptyPaths(&result)...)
	}
	if r.options.Preview != nil {
		result.noteDormant(in.Snapshot)
	}
	return result
}

// reuse finds a build that is still right, this renderer's or another's, or returns nil.
func (r *Renderer) reuse(ctx context.Context, t target, snap git.Snapshot, vars string) *unit {
	own := r.units[t.path]
	if own != nil && r.current(ctx, own, t, snap, vars) {
		return own
	}
	shared := r.cache.get(t.path)
	if shared != nil && shared != own && r.current(ctx, shared, t, snap, vars) {
		return shared
	}
	return nil
}

// current reports whether a build is still right for a target. Vars is the digest of the input.
func (r *Renderer) current(ctx context.Context, u *unit, t target, snap git.Snapshot, vars string) bool {
	if u.retry || u.varsDigest != "" && u.varsDigest != vars || t.kustomize != (u.reads != nil) ||
		t.generate == u.generated.IsZero() {
		return false
	}
	if t.generate {
		return u.id != "" && u.id == versionOf(snap) && time.Since(u.generated) < r.options.Regenerate
	}
	if t.kustomize {
		return u.reads.current(ctx, snap, r.remotes) && u.reads.chartsCurrent(ctx, snap, r.options.Charts, r.remotes.since())
	}
	return t.id != "" && t.id == u.id
}

func (r *Renderer) build(ctx context.Context, t target, in Input, checkout *sharedCheckout) *unit {
	b := &builder{unit: &unit{id: t.id}, name: t.path, vars: in.Vars, options: r.options, overlay: in.Overlay}
	switch {
	case ctx.Err() != nil:
		b.failRead(in.Snapshot.Label(t.path), context.Cause(ctx))
	case t.generate:
		b.generate(ctx, checkout)
	case t.kustomize:
		b.kustomize(ctx, in.Snapshot, r.remotes)
	default:
		b.file(ctx, in.Snapshot)
	}
	if b.unseen == "" && object.HasNotShown(b.problems) {
		b.unseen = rand.Text()
	}
	return b.unit
}

// builder gathers one unit's result.
type builder struct {
	*unit
	name    string
	vars    Vars
	options Options
	overlay *Overlay
	// decrypted are the values from encrypted files that the next object may hold.
	decrypted redact.Secrets
}

func (b *builder) fail(origin object.Origin, message, hint string) {
	b.problems = append(b.problems, object.Problem{Severity: object.Error, Origin: origin, Message: message, Hint: hint})
}

func (b *builder) failRead(file string, err error) {
	b.problems = append(b.problems, readProblem(file, err))
	b.retry = !isPermanent(err)
}

// errPermanent marks an error that the same snapshot would give again.
var errPermanent = errors.New("a fault of the repo itself")

// isPermanent reports whether the same snapshot would give the same error again.
func isPermanent(err error) bool {
	kinds := []error{errPermanent, fs.ErrNotExist, git.ErrTooLarge, git.ErrOutside, git.ErrLoop, git.ErrLFSPointer}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func readProblem(file string, err error) object.Problem {
	p := object.Problem{Severity: object.SeverityOf(err), Origin: object.Origin{File: file}, Message: err.Error()}
	if hinted, ok := errors.AsType[*object.HintedError](err); ok {
		p.Hint = hinted.Hint
	}
	switch fetch, isFetch := errors.AsType[*git.FetchError](err); {
	case isFetch && p.Hint == "":
		p.Hint = fetch.Hint()
	case errors.Is(err, fs.ErrNotExist):
		p.Message = "no such file or directory"
	case errors.Is(err, git.ErrTooLarge):
		p.Hint = "Split it, or list it in .weirignore."
	case errors.Is(err, git.ErrLFSPointer):
		p.Hint = git.LFSHint
	}
	return p
}
