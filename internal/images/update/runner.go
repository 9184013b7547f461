// Package update changes images and policies in git, on request or by automation, and follows each commit into the cluster.
package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// Config says how images are found, and how commits are made.
type Config struct {
	// Registry is nil if the app asks none. It then commits only with an Upstream, and only promotions and rollbacks.
	Registry *registry.Client
	Spelling workload.Spelling
	// Delivery holds for each workload whose annotations do not overrule it.
	Delivery workload.Delivery
	Upstream *Upstream

	ReadOnly bool
	// PushBranch takes the commits in place of the branch that is synced.
	PushBranch string
	Committer  git.Person
	// SetAuthor makes whoever asked the author.
	SetAuthor bool
	// Footer ends each message.
	Footer string
	// Wording, if set, gives the rest of a message in place of weir's own.
	Wording func(Request, status.UpdateKind, []status.Updated) string
	// Updater changes what is generated.
	Updater rewrite.Updater
}

// Upstream lets an app of Flux v2 commit, whose repo is fetched by a source of its own.
type Upstream struct {
	// WhyReadOnly gives the reason that the source takes no commit now, if there is one.
	WhyReadOnly func() string
	// Pushed has the source fetched, and waits for that.
	Pushed func(context.Context)
	// NoRemoteBases and Hooks hold for the paths that images are promoted to.
	NoRemoteBases, Hooks bool
}

// Runner serves one session of a source. It is safe for concurrent use.
type Runner struct {
	Config
	spec    *app.Spec
	session *app.Session
	// slot is held by a job that has lost a race to push, so that the losers do not race again.
	slot chan struct{}
	// unreleased says, of each automated container that has a newer image, why automation has not released it.
	unreleased atomic.Pointer[map[watchKey]string]
	// delivered is nil until a workload has a policy of promotion or rollback.
	delivered atomic.Pointer[deliveryReport]
}

// New prepares one.
func New(config Config, s *app.Spec, session *app.Session) *Runner {
	return &Runner{Config: config, spec: s, session: session, slot: make(chan struct{}, 1)}
}

// WhyReadOnly gives the reason that nothing can be pushed for a source, if there is one.
func (c Config) WhyReadOnly(repo artifact.Location) string {
	switch ref := repo.Ref; {
	case c.ReadOnly:
		return "weir runs with --git-readonly"
	case c.Upstream != nil && c.Upstream.WhyReadOnly() != "":
		return c.Upstream.WhyReadOnly()
	case ref.Branch == "" && ref != git.Ref{}:
		return "weir follows the " + ref.String() + ", which is not a branch"
	case repo.Trust.Verifies() && repo.Trust.SigningKey == "":
		return "weir verifies signatures and has no --git-signing-key, so its own commit would stop the syncs"
	}
	return ""
}

func (r *Runner) whyReadOnly() string { return r.WhyReadOnly(r.spec.Repo().Location) }

// subject is a workload in its place.
type subject struct {
	*workload.Workload
	item *engine.Item
	// name is its ID as people read it.
	name string
}

func (r *Runner) subject(desired *engine.Desired, item *engine.Item) *subject {
	if item == nil || !r.spec.Allows(item.ID) {
		return nil
	}
	w := workload.Read(item.Object, r.Spelling)
	if w == nil {
		return nil
	}
	return &subject{w, item, desired.Names.Of(item.ID)}
}

// subjects gives the workloads that match any of the patterns, each of which must name one. With none, it gives all.
func (r *Runner) subjects(desired *engine.Desired, patterns []object.Pattern) ([]*subject, error) {
	var found []*subject
	var ids []object.ID
	for _, item := range desired.Items {
		if len(patterns) > 0 && !matchesAny(patterns, item.ID) {
			continue
		}
		if s := r.subject(desired, item); s != nil {
			found, ids = append(found, s), append(ids, item.ID)
		}
	}
	for _, pattern := range patterns {
		if _, err := pattern.Pick(ids, "the workloads in git"); err != nil {
			return nil, &object.HintedError{Err: err, Hint: "List them with: weir workloads"}
		}
	}
	slices.SortFunc(found, func(a, b *subject) int { return a.item.ID.Compare(b.item.ID) })
	return found, nil
}

func matchesAny(patterns []object.Pattern, id object.ID) bool {
	return slices.ContainsFunc(patterns, func(p object.Pattern) bool { return p.Matches(id) })
}

func (s *subject) problem(severity object.Severity, err error) object.Problem {
	p := app.Problem(err)
	p.Severity, p.Origin, p.ID = severity, s.item.Origin, s.name
	return p
}

// held gives the reason that a workload takes no new image unless forced, if there is one.
func (r *Runner) held(s *subject) string {
	if state, _ := r.session.Engine.State(s.item.ID); state.Ignored && !state.Gone {
		return cmp.Or(s.heldInGit(), "paused by an ignore annotation on the live object")
	}
	return s.heldInGit()
}

func (s *subject) heldInGit() string {
	switch {
	case s.Locked:
		return s.Lock()
	case s.Ignored:
		return "ignored in git"
	}
	return ""
}

// head is a commit that a change is made on.
type head struct {
	rendering *app.Rendering
	desired   *engine.Desired
	render    rewrite.Render
	// path is set if that is what was rendered, and not the app.
	path string
}

func (r *Runner) open(ctx context.Context, commit string) (*head, error) {
	rendering, err := r.spec.RenderAside(ctx, status.Revision{Commit: commit}, r.session.Engine.Ledger().Head().Bases)
	if err != nil {
		return nil, err
	}
	resolver := engine.Resolver{
		DefaultNamespace: r.spec.DefaultNamespace,
		Client:           r.spec.Client,
		Ledger:           r.session.Engine.Ledger(),
		Definitions:      rendering.Objects,
	}
	h := &head{rendering: rendering, desired: resolver.Resolve(ctx, runners(rendering)), render: r.spec.UnitRenderer(rendering)}
	return h, context.Cause(ctx)
}

func runners(rendering *app.Rendering) []*object.Object {
	return slices.DeleteFunc(slices.Clone(rendering.Objects), func(o *object.Object) bool { return !o.Runs })
}

// explain adds what does not render to the error that a workload was not found, since it may be there.
func (h *head) explain(err error) error {
	var faults []string
	for _, p := range h.rendering.Problems {
		if p.Severity == object.Error && len(faults) < 3 {
			faults = append(faults, p.String())
		}
	}
	if len(faults) == 0 {
		return err
	}
	return errors.Join(err, fmt.Errorf("it may be in a file that does not render:\n%s", strings.Join(faults, "\n")))
}
