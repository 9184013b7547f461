// Package update changes images and policies in git, on request or by automation, and follows each commit into the
// cluster.
package update

import (
	"context"
	"sync/atomic"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/images/rewrite"
	"github.com/weir-gitops/weir/internal/images/workload"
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

// Upstream lets a Flux v2 app commit. The repo of such an app is fetched by its GitRepository, and not by the app.
type Upstream struct {
	// WhyReadOnly gives the reason that the source takes no commit now, if there is one.
	WhyReadOnly func() string
	// Pushed asks the source to fetch, and waits until it has.
	Pushed func(context.Context)
	// NoRemoteBases and Hooks hold for the paths that images are promoted to.
	NoRemoteBases, Hooks bool
}

// Runner serves one session of a source. It is safe for concurrent use.
type Runner struct {
	Config
	spec    *app.Spec
	session *app.Session
	// retrySlot is held by a job that has lost a race to push, so that the losers do not race again.
	retrySlot chan struct{}
	// unreleased says, of each automated container that has a newer image, why automation has not released it.
	unreleased atomic.Pointer[map[containerKey]string]
	// delivered is nil until a workload has a policy of promotion or rollback.
	delivered atomic.Pointer[deliveryReport]
}

// New returns a Runner that commits to the repo of an app, for as long as the session lasts.
func New(config Config, s *app.Spec, session *app.Session) *Runner {
	return &Runner{Config: config, spec: s, session: session, retrySlot: make(chan struct{}, 1)}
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
