// Package tree follows a repo of Flux v2 from a cluster's entry point, with no cluster: its Kustomizations, their sources
// and variables, and its HelmReleases. Each is built by the code that the daemon builds it with.
package tree

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-gitops/weir/internal/artifact"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/process/worker"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/review"
)

// These end a tree whose apps define others without end.
const maxRounds, maxApps = 64, 20_000

// Reader reads the revisions of one review.
type Reader struct {
	session  *review.Session
	settings toolkit.Settings
	sources  *source.Offline
	// assumed gives Flux's own CRDs.
	assumed func() []*object.Object
	// decoded is the cache of toolkit.Manifest, which all revisions share.
	decoded sync.Map
	// renderers has one for each Kustomization, so that the base is built only where it differs from the head.
	renderers map[object.ID]*render.Renderer
	// builds bounds how many Kustomizations are rendered at once.
	builds chan struct{}
}

// Open returns a reader for a session whose only path is the entry point. The caller must close it.
func Open(session *review.Session, settings toolkit.Settings) (*Reader, error) {
	r := &Reader{
		session: session, settings: settings, renderers: map[object.ID]*render.Renderer{},
		sources: &source.Offline{Fetcher: session.Fetcher, Charts: session.Charts, Registry: session.Helm.Charts.Registry},
		builds:  make(chan struct{}, worker.Parallelism()),
	}
	r.assumed = sync.OnceValue(fluxDefinitions)
	go r.assumed() // The CRDs are parsed while the tree is read, since only then are they needed.
	return r, r.sources.Open()
}

// Close removes the files of the sources.
func (r *Reader) Close() { r.sources.Close() }

// walk is the reading of one revision. An app may take its source or its variables from any other, itself too, so each
// round builds every app whose inputs the last round has changed, until there is none.
type walk struct {
	reader *Reader
	isBase bool
	entry  entryPoint
	tree   *review.Tree
	nodes  map[object.ID]*node

	// These are what the last round has found. They do not change during a round.
	index   map[object.ID]found
	defined []found
	catalog source.Catalog
}

// found is an object, and the app that has it.
type found struct {
	toolkit.Manifest
	app *review.App
}

// node is a Kustomization or a HelmRelease.
type node struct {
	// app stays the same value from round to round, since its children point to it.
	app *review.App
	// key is equal for as long as it would be built the same.
	key string
}

// Read builds every app of one revision. It is a review.Reader.
func (r *Reader) Read(ctx context.Context, files artifact.Tree, isBase bool) (*review.Tree, error) {
	w := &walk{reader: r, isBase: isBase, tree: &review.Tree{Assumed: r.assumed}, nodes: map[object.ID]*node{}}
	w.entry = newEntryPoint(r.settings.Namespace, r.session.Paths()[0])
	checkout := &source.Checkout{Files: files.Files, Label: r.session.Label, Is: w.isCheckout}
	if dir, onDisk := files.Files.(*git.Workdir); onDisk {
		checkout.Files = dir.Committable(ctx)
	}
	w.catalog = source.Catalog{Offline: r.sources, Checkout: checkout, Find: w.manifest}

	for round := 0; ctx.Err() == nil; round++ {
		w.survey(ctx)
		if w.defined[0].Object != w.entry.root.Object {
			w.survey(ctx) // It has found the root's own manifest, or another use of its name.
		}
		if round == maxRounds || len(w.defined) > maxApps {
			return nil, fmt.Errorf("the tree does not settle within %d levels and %d apps: "+
				"do some define each other under new names?", maxRounds, maxApps)
		}
		changed := w.update(ctx, toolkit.Kustomization, w.kustomization)
		if !changed && r.session.Releases {
			changed = w.update(ctx, toolkit.HelmRelease, w.release)
			changed = r.session.RenderAppMakers(ctx, w.tree) || changed
		}
		if !changed {
			break
		}
	}
	w.nameUnfollowed()
	return w.tree, context.Cause(ctx)
}

// find gives nil for an object that no app has.
func (w *walk) find(id object.ID) *object.Object { return w.index[id].Object }

func (w *walk) manifest(id object.ID) toolkit.Manifest {
	return toolkit.Manifest{Object: w.find(id), ID: id, Decoded: &w.reader.decoded}
}

// survey goes from the entry point through what has been built. An app that it does not come to is dropped.
func (w *walk) survey(ctx context.Context) {
	w.index, w.defined = map[object.ID]found{}, nil
	w.tree.Apps, w.tree.Problems = nil, nil
	w.catalog.Settings, w.catalog.Generators = w.reader.settings, nil
	w.add(ctx, found{Manifest: w.entry.root})
	for i := 0; i < len(w.defined); i++ { // add makes the list longer
		id := w.defined[i].ID
		if w.nodes[id] == nil {
			w.nodes[id] = &node{app: &review.App{Name: toolkit.Name(id)}}
		}
		a := w.nodes[id].app
		w.tree.Apps = append(w.tree.Apps, a)
		for _, o := range a.Result.Objects {
			if a.Cluster == "" && object.Errors(o.Notes) == 0 {
				w.add(ctx, found{toolkit.Manifest{Object: o, ID: a.IDOf(o), Decoded: &w.reader.decoded}, a})
			}
		}
	}
}

// add keeps the first object of each ID.
func (w *walk) add(ctx context.Context, f found) {
	if f.ID.Namespace == "" {
		return // None of the kinds that matter here can do without.
	}
	if f.ID.GroupKind == toolkit.Kustomization && f.app != nil {
		isRoot := w.adoptRoot(ctx, f)
		if isRoot {
			return
		}
	}
	if w.index[f.ID].Object != nil {
		return
	}
	w.index[f.ID] = f
	switch f.ID.GroupKind {
	case toolkit.Kustomization, toolkit.HelmRelease:
		w.defined = append(w.defined, f)
	case toolkit.ArtifactGenerator:
		w.catalog.Generators = append(w.catalog.Generators, f.Manifest)
	case toolkit.FluxInstance:
		w.addInstance(ctx, f)
	case object.Deployment:
		w.addController(f)
	}
}

// addController takes the flags of one of Flux's controllers, as the daemon does.
func (w *walk) addController(f found) {
	if f.ID.Namespace != w.reader.settings.Namespace || !slices.Contains(toolkit.Controllers(), f.ID.Name) {
		return
	}
	settings, err := w.catalog.Settings.WithDeployment(f.Live())
	if err != nil {
		w.fail(f, err)
		return
	}
	w.catalog.Settings = settings
}

func (w *walk) fail(f found, err error) {
	w.tree.Problems = append(w.tree.Problems, object.Problem{
		Severity: object.Error, App: f.app.Name, Origin: f.Origin, ID: f.ID.String(),
		Message: f.app.Secrets.Redact(err.Error()),
	})
}

// builder says what an app is made from, and gives the function that builds it from that.
type builder func(ctx context.Context, f found) (key string, build func(*review.App))

// update builds the apps of one kind whose inputs have changed, and reports whether there were any.
func (w *walk) update(ctx context.Context, kind object.GroupKind, prepare builder) (changed bool) {
	built := make([]*review.App, len(w.defined))
	var apps errgroup.Group
	apps.SetLimit(review.Downloads)
	for _, f := range w.defined {
		if f.ID.GroupKind == toolkit.Kustomization && w.reader.renderers[f.ID] == nil {
			w.reader.renderers[f.ID] = w.reader.session.NewRenderer()
		}
	}
	for i, f := range w.defined {
		if f.ID.GroupKind != kind {
			continue
		}
		apps.Go(func() error {
			n := w.nodes[f.ID]
			key, build := prepare(ctx, f)
			key = fmt.Sprintf("%s %p %v %v %v %s", f.Digest, f.app, f.Origin, f.Notes, f.SecretPaths, key)
			if key != n.key {
				n.key = key
				built[i] = &review.App{Name: n.app.Name, Parent: f.app}
				if f.app != nil {
					built[i].Definition = f.Object
				}
				build(built[i])
			}
			return nil
		})
	}
	_ = apps.Wait() // A failure is part of its app.

	// The apps are replaced only now, since each build reads its parent.
	for i, a := range built {
		if a != nil {
			*w.nodes[w.defined[i].ID].app = *a
			changed = true
		}
	}
	return changed
}

// nameUnfollowed names the objects that lead to more than has been rendered.
func (w *walk) nameUnfollowed() {
	for _, a := range w.tree.Apps {
		leftOut := func(kind object.GroupKind) (message, hint string) {
			switch {
			case kind == resourceSet:
				message = "the objects that the Flux Operator makes of it"
			case kind == object.HelmRelease:
				message = "the objects of its chart, since it is a HelmRelease of Flux v1"
			case kind == toolkit.HelmRelease && !w.reader.session.Releases:
				message = review.ChartLeftOut
			case a.Cluster != "" && (kind == toolkit.Kustomization || kind == toolkit.HelmRelease):
				message = "its objects, since it is run by the Flux of another cluster"
			}
			return message, ""
		}
		w.tree.Problems = append(w.tree.Problems, a.Unfollowed(leftOut)...)
	}
}
