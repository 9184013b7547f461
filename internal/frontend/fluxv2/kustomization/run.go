package kustomization

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// run is the running app of one plan, with the last build and pass that the controller has reported.
type run struct {
	*plan
	spec    *app.Spec
	started time.Time
	// app is set just after the controller has added it, which may be after its first build is reported.
	app    atomic.Pointer[controller.App]
	built  atomic.Pointer[build]
	passed atomic.Pointer[controller.PassNews]

	// unblockedRevision is the last revision for which its dependencies were ready. They are not checked again for that
	// revision.
	unblockedRevision atomic.Pointer[string]
	// handled is the last request that a pass has answered.
	handled atomic.Pointer[string]
	// awaitsHealth is set while a change to one of its objects may change its verdict.
	awaitsHealth atomic.Bool
	// childrenSeen is the last build whose Kustomizations and sources were all found to be applied.
	childrenSeen atomic.Pointer[build]

	// These belong to the reconciliation that runs.
	requested string
	progress  progress
}

// build is the outcome of one render.
type build struct {
	*controller.FetchNews
	// since is when the app first built this revision.
	since time.Time
	// These are made when they are first wanted.
	index    func() map[object.ID]*object.Object
	mentions func() func(object.ID) bool
}

func (r *run) newBuild(news *controller.FetchNews) *build {
	b := &build{FetchNews: news, since: time.Now()}
	if last := r.built.Load(); last != nil && last.Head.Commit == news.Head.Commit {
		b.since = last.since
	}
	b.index = sync.OnceValue(func() map[object.ID]*object.Object {
		index := map[object.ID]*object.Object{}
		for _, o := range news.Rendering.Objects {
			index[o.ID] = o
			// A kustomization gives its namespace to a cluster-wide object of a kind that it does not know.
			if bare := (object.ID{GroupKind: o.ID.GroupKind, Name: o.ID.Name}); index[bare] == nil {
				index[bare] = o
			}
		}
		return index
	})
	b.mentions = sync.OnceValue(func() func(object.ID) bool { return r.spec.Mentions(context.Background(), news.Rendering) })
	return b
}

// find gives the manifest of an object, or nil. The build may be nil too.
func (b *build) find(id object.ID) *object.Object {
	if b == nil || b.Rendering == nil {
		return nil
	}
	return b.index()[id]
}

// isKnown reports whether the build has all the objects of its revision.
func (b *build) isKnown() bool { return b != nil && b.Rendering != nil && len(b.Rendering.Failed) == 0 }

// sameContent reports whether two renderings, either of which may be nil, would lead to the same pass.
func sameContent(a, b *app.Rendering) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	return a.Label == b.Label && a.Wait == b.Wait && slices.Equal(a.Failed, b.Failed) &&
		slices.EqualFunc(a.Objects, b.Objects, func(a, b *object.Object) bool { return a.Digest == b.Digest })
}

// digestsOf returns two digests of a rendering. The one to show leaves out the content of secrets, so that nobody can
// test a guess against it.
func digestsOf(rendering *app.Rendering) (whole, shown string) {
	all, public := sha256.New(), sha256.New()
	for _, o := range rendering.Objects {
		text := o.Digest
		_, _ = fmt.Fprintln(all, text) // A hash takes any write.
		if o.ID.GroupKind == object.Secret || len(o.SecretPaths) > 0 {
			text = o.ID.String()
		}
		_, _ = fmt.Fprintln(public, text)
	}
	return string(all.Sum(nil)), fmt.Sprintf("sha256:%x", public.Sum(nil))
}

// engine is nil until the app has read its ledger.
func (r *run) engine() *engine.Reconciler {
	if a := r.app.Load(); a != nil {
		return a.Engine()
	}
	return nil
}

func (k *Kustomizations) newRun(p *plan) *run {
	r := &run{plan: p, started: time.Now(), requested: p.Request()}
	r.handled.Store(new(p.Request())) // No verdict comes before the first pass.
	r.spec = k.specOf(r)
	return r
}

// start has the controller run an app.
func (k *Kustomizations) start(m *member, p *plan) error {
	r := k.newRun(p)
	// The watch of the state may not have seen what an earlier app of this process has written.
	r.spec.Fresh = !m.hasRun && !k.controller.HasState(r.spec.Owner)
	r.spec.Small = k.controller.HasSmallLedger(r.spec.Owner)
	m.hasRun = true
	m.run.Store(r)
	a, err := k.controller.Add(r.spec, controller.Options{
		Name: nameOf(m.id), Tenant: m.id.Namespace, Problems: r.problems, Commits: k.commitsOf(p), Promotion: r.promotion,
		SourceSuspended: func() bool { return r.source != nil && r.source.Suspended() },
		Listen:          func(news controller.News) { k.onNews(m, r, news) },
		IsApp:           func(id object.ID) bool { return r.cluster.isHome && k.isApp(id) },
		IsRelease:       func(id object.ID) bool { return r.cluster.isHome && k.releases.Runs(id) },
		Observe: func(object.ID, kube.Change) {
			if r.awaitsHealth.Load() {
				k.reconciles.Add(m)
			}
		},
	})
	if err != nil {
		m.run.Store(nil)
		return err
	}
	r.app.Store(a)
	return nil
}

// stop removes the app, if there is one, and waits for its last request.
func (k *Kustomizations) stop(m *member) {
	if r := m.run.Load(); r != nil {
		k.controller.Remove(r.app.Load())
		m.run.Store(nil)
		k.waiters.forget(r)
	}
}

// onNews takes the controller's report of an app's build, pass or commit. It does not block.
func (k *Kustomizations) onNews(m *member, r *run, news controller.News) {
	if k.policy.Listen != nil {
		k.policy.Listen(nameOf(m.id), news)
	}
	defer k.releases.AppChanged(m.id)
	switch {
	case news.Fetch != nil:
		r.built.Store(r.newBuild(news.Fetch))
		k.wakeGated(m.id)
		k.waiters.changed.Fire()
		if news.Fetch.Err == nil {
			return // A pass follows.
		}
	case news.Release != nil:
		k.recordCommit(r, news.Release)
		return
	case news.Pass != nil:
		r.passed.Store(news.Pass)
		if result := news.Pass.Result; result != nil && len(result.Changes) > 0 {
			m.report.addChanges(result.Changes)
			k.announceReferences(appliedReferences(r, result.Changes)...)
			k.notePruned(r, result.Changes)
		}
	}
	k.reconciles.Add(m)
}

// notePruned marks the Kustomizations that a pass has deleted.
func (k *Kustomizations) notePruned(r *run, changes []status.Change) {
	for _, change := range changes {
		if change.Action != status.Deleted || !r.cluster.isHome {
			continue
		}
		o, exists := k.objects.Get(change.Subject.ID)
		if child := k.member(change.Subject.ID); exists && child != nil {
			child.pruned.Store(&o.UID)
		}
	}
}

// appliedReferences are the changed objects that a Kustomization might name.
func appliedReferences(r *run, changes []status.Change) (ids []object.ID) {
	for _, change := range changes {
		if kind := change.Subject.ID.GroupKind; r.cluster.isHome && (kind == object.ConfigMap || kind == object.Secret) {
			ids = append(ids, change.Subject.ID)
		}
	}
	return ids
}

// warnings say that its deletion is held, or name the symlinks in the app's directory, which no artifact has.
func (r *run) warnings() (warnings []object.Problem) {
	if passed := r.passed.Load(); r.Deleted() && passed != nil && passed.Result != nil && describeHolds(passed.Held) != "" {
		return []object.Problem{{
			Severity: object.Warning, Message: "its Kustomization is being deleted, and stays while any deletion is held",
			Hint: "To keep those objects and let it go, set its spec.deletionPolicy to Orphan.",
		}}
	}
	if r.source == nil {
		return nil
	}
	current := r.source.Current()
	if current == nil {
		return nil
	}
	for _, link := range current.Links {
		if pathOf(r.kustomization) == "." || strings.HasPrefix(link+"/", pathOf(r.kustomization)+"/") {
			warnings = append(warnings, object.Problem{
				Severity: object.Warning, Origin: object.Origin{File: link},
				Message: "is a symlink, which is left out of the artifact, as Flux leaves it out",
				Hint:    "Name what it points to in a kustomization instead.",
			})
		}
	}
	return warnings
}
