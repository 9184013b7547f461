package app

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/cluster/safety"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/engine/ledger"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
)

// siblingsOf gives a pass the way to find the other sources of a rendering's repo, and what their paths have at
// its revision. They are known by their ledgers, so it does not matter whether they have seen that revision.
func (s *Spec) siblingsOf(rendering *Rendering) func(context.Context) ([]engine.Sibling, error) {
	return func(ctx context.Context) ([]engine.Sibling, error) {
		heads, err := s.heads(ctx)
		if err != nil {
			return nil, err
		}
		tree, err := s.Source.Open(ctx, rendering.Revision.Commit)
		if err != nil {
			return nil, err
		}
		defer tree.Close()
		var siblings []engine.Sibling
		byName := func(a, b object.Owner) int { return strings.Compare(a.String(), b.String()) }
		for _, owner := range slices.SortedFunc(maps.Keys(heads), byName) {
			origin := heads[owner].Origin
			related := origin.Repo == rendering.Origin.Repo && origin.Cluster == rendering.Origin.Cluster
			if owner == s.Owner || !related || slices.Equal(origin.Paths, rendering.Origin.Paths) {
				continue
			}
			contents, err := s.contentsOf(ctx, tree.Files, rendering, heads[owner])
			if err != nil {
				return nil, err
			}
			siblings = append(siblings, engine.Sibling{Owner: owner, Has: contents.has})
		}
		return siblings, nil
	}
}

// heads reads the ledgers' heads in all the namespaces where weir may.
func (s *Spec) heads(ctx context.Context) (map[object.Owner]ledger.Head, error) {
	if len(s.Namespaces) == 0 {
		all, err := ledger.Heads(ctx, s.State, "", "")
		if !apierrors.IsForbidden(err) {
			return all, err
		}
	}
	heads := map[object.Owner]ledger.Head{}
	for _, namespace := range sortedSet(append([]string{s.Owner.Namespace}, s.Namespaces...)) {
		found, err := ledger.Heads(ctx, s.State, namespace, "")
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		maps.Copy(heads, found)
	}
	return heads, nil
}

// contents are the objects in another source's paths.
type contents struct {
	// namespaces are those in which each kind and name is found.
	namespaces map[object.Ref][]string
	// unrendered has what the files mention that this source cannot render.
	unrendered safety.Mentions
	// charts are those in the repo that its HelmReleases have yet to release.
	// Their values may be secret, so they are not rendered.
	charts []*helm.Outline
}

func (c *contents) has(id object.ID) bool {
	namespaces := c.namespaces[object.Ref{GroupKind: id.GroupKind, Name: id.Name}]
	clusterWide := id.Namespace == "" && len(namespaces) > 0
	inChart := slices.ContainsFunc(c.charts, func(chart *helm.Outline) bool { return chart.MayHave(id) })
	return clusterWide || inChart || slices.Contains(namespaces, id.Namespace) || c.unrendered.Has(id)
}

// contentsOf renders another source's paths. It runs none of their generators, and decrypts none of their files.
func (s *Spec) contentsOf(
	ctx context.Context, snapshot git.Snapshot, like *Rendering, head ledger.Head,
) (*contents, error) {
	// The paths come from the cluster, so none may lead out of the repo.
	escapes := func(name string) bool { return git.Escapes(path.Clean(name)) }
	paths := existing(snapshot, slices.DeleteFunc(slices.Clone(head.Origin.Paths), escapes))
	c := &contents{namespaces: map[object.Ref][]string{}}
	if len(paths) == 0 {
		return c, nil
	}
	result := s.Renders.NewSideRenderer(render.Capabilities{}).Render(ctx, render.Input{
		Snapshot: snapshot, Paths: paths, Vars: like.vars, Bases: head.Bases,
	})
	for _, o := range result.Objects {
		id := o.ID
		id.Namespace = cmp.Or(id.Namespace, head.Origin.DefaultNamespace)
		ref := object.Ref{GroupKind: id.GroupKind, Name: id.Name}
		c.namespaces[ref] = append(c.namespaces[ref], id.Namespace)
		if outline := helm.OutlineOf(id, o.JSON); outline != nil && !s.released(ctx, id, outline, snapshot) {
			scan(snapshot, outline.Path, &outline.Mentions)
			c.charts = append(c.charts, outline)
		}
	}
	for _, unit := range result.Failed {
		scan(snapshot, unit, &c.unrendered)
	}
	return c, context.Cause(ctx)
}

// released reports whether another source's HelmRelease is deployed as a snapshot has it. It then has all the objects
// that it wants, so there is no need to guess at them.
func (s *Spec) released(ctx context.Context, id object.ID, outline *helm.Outline, snapshot git.Snapshot) bool {
	if s.Repo() == nil {
		return false
	}
	live, err := s.Client.Get(ctx, kube.HelmReleases.At(id.Namespace, id.Name))
	if err != nil || !git.IsCommitID(outline.ReleasedAt(live)) {
		return false
	}
	deployed, err := s.Source.Open(ctx, outline.ReleasedAt(live))
	if err != nil {
		return false
	}
	defer deployed.Close()
	_, was, errWas := git.Resolve(deployed.Files, outline.Path)
	_, is, errIs := git.Resolve(snapshot, outline.Path)
	return errWas == nil && errIs == nil && is.ID != "" && was.ID == is.ID
}

// scan notes what a file mentions, or each file under a directory. It follows symlinks, as a chart's build does.
func scan(snapshot git.Snapshot, name string, mentions *safety.Mentions) {
	seen := map[string]bool{}
	for todo := []string{name}; len(todo) > 0; todo = todo[1:] {
		resolved, entry, err := git.Resolve(snapshot, todo[0])
		if err == nil && !seen[resolved] {
			seen[resolved] = true
			var below []string
			below, err = scanEntry(snapshot, resolved, entry.Type, mentions)
			todo = append(todo, below...)
		}
		if err != nil && !holdsNoManifest(err) {
			mentions.AddUnread()
		}
	}
}

// scanEntry notes what a file mentions, or returns the paths in a directory.
func scanEntry(snapshot git.Snapshot, name string, kind git.Type, mentions *safety.Mentions) (below []string, err error) {
	if kind != git.Dir {
		text, err := snapshot.Read(name)
		mentions.Scan(text)
		return nil, err
	}
	entries, err := snapshot.List(name)
	for _, entry := range entries {
		below = append(below, path.Join(name, entry.Name))
	}
	return below, err
}

// holdsNoManifest reports whether an error shows that a path leads to no file that weir could apply. A file past the
// size limit is among those, or a stray one beside another source's generator would hold deletions for ever.
func holdsNoManifest(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, git.ErrOutside) || errors.Is(err, git.ErrLoop) ||
		errors.Is(err, git.ErrTooLarge)
}
