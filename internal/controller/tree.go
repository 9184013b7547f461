package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-gitops/weir/internal/cluster/inspect"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// treeRoom bounds the objects of git in a whole app's tree, and again those of its charts, each of which takes a request.
const treeRoom = 1000

// Chart is the objects of a release that the front end runs, and the client that it has for them. That may be nil.
type Chart struct {
	Client  *kube.Client
	Objects []inspect.Versioned
}

// treeRequest makes the trees of one app.
type treeRequest struct {
	*inspect.Builder
	session *session
	// files are the objects of the app's files, and charts those of the charts that the app runs itself, by their releases.
	files  []listed
	charts map[object.ID][]listed
	// room is how many more objects of charts may be read.
	room int
}

func (s *session) newTreeRequest(ctx context.Context, builder *inspect.Builder, latest *engine.Result) *treeRequest {
	t := &treeRequest{Builder: builder, session: s, charts: map[object.ID][]listed{}, room: treeRoom}
	for l := range s.listAll(ctx, latest) {
		if l.member == nil {
			t.files = append(t.files, l)
		} else {
			t.charts[l.member.HelmRelease] = append(t.charts[l.member.HelmRelease], l)
		}
	}
	return t
}

func (c *Controller) newBuilder() *inspect.Builder {
	return &inspect.Builder{Home: c.config.Client.Server()}
}

// Tree gives that of one object, or with none, those of all the app's objects.
func (a *App) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	s, latest, err := a.lastPass(ctx)
	if err != nil {
		return status.Tree{}, err
	}
	builder := a.controller.newBuilder()
	t := s.newTreeRequest(ctx, builder, latest)
	if of != nil {
		return pickTree(ctx, builder, []*treeRequest{t}, *of, "the app's objects and their pods")
	}

	slices.SortFunc(t.files, func(a, b listed) int { return cmp.Or(a.sortKey().compare(b.sortKey()), a.ID.Compare(b.ID)) })
	shown := t.files[:min(len(t.files), treeRoom)]
	tree := t.tree(t.nodes(ctx, shown))
	tree.Omitted, tree.Resource = len(t.files)-len(shown), a.eventSubject()
	return tree, nil
}

// eventSubject is the object that gets the Events which are about the app as a whole.
func (a *App) eventSubject() object.ID {
	if namespace, name, ofFleet := strings.Cut(a.options.Name, "/"); ofFleet {
		return object.ID{GroupKind: object.Kustomization, Namespace: namespace, Name: name}
	}
	return a.controller.leaseID()
}

// Tree gives that of an object of any app.
func (f *Fleet) Tree(ctx context.Context, of *object.Pattern) (status.Tree, error) {
	if of == nil {
		return status.Tree{}, errNameAnApp
	}
	builder := f.controller.newBuilder()
	var requests []*treeRequest
	for _, a := range f.apps() {
		if s := a.session.Load(); s != nil && s.opened.Latest() != nil {
			requests = append(requests, s.newTreeRequest(ctx, builder, s.opened.Latest()))
		}
	}
	tree, err := pickTree(ctx, builder, requests, *of, "the objects of any app, and their pods")
	return tree, cmp.Or(f.leading(), err)
}

// pickTree finds the one object that a pattern names. What describes the candidates, for the error.
func pickTree(ctx context.Context, builder *inspect.Builder, apps []*treeRequest, of object.Pattern, what string) (status.Tree, error) {
	searches := []func(*treeRequest, context.Context, object.Pattern) []*status.Node{(*treeRequest).findListed}
	if inspect.MayBeOwned(of) {
		searches = append(searches, (*treeRequest).findOwned)
	}
	for _, search := range searches {
		var trees []status.Tree
		for _, t := range apps {
			if nodes := search(t, ctx, of); len(nodes) > 0 {
				trees = append(trees, t.tree(nodes))
			}
		}
		if len(trees) > 0 {
			return onlyTree(trees, of)
		}
	}
	_, err := of.Pick(nil, what)
	if len(builder.Problems) > 0 {
		err = fmt.Errorf("%w, but %s", err, builder.Problems[0].Message)
	}
	return status.Tree{}, err
}

func onlyTree(trees []status.Tree, of object.Pattern) (status.Tree, error) {
	var ids []object.ID
	var apps []string
	for _, tree := range trees {
		apps = append(apps, tree.App)
		for _, node := range tree.Nodes {
			ids = append(ids, node.Object)
		}
	}
	if len(trees) > 1 {
		return status.Tree{}, severalOwners(apps)
	}
	_, err := of.Pick(ids, "")
	return trees[0], err
}

func severalOwners(apps []string) error {
	return &object.HintedError{
		Err: fmt.Errorf("%d apps have such an object: %s", len(apps), object.FirstFew(apps)), Hint: "Name one with --app.",
	}
}

// findListed looks among the objects of the app's files and charts. It makes no request unless it finds one.
func (t *treeRequest) findListed(ctx context.Context, of object.Pattern) []*status.Node {
	differs := func(l listed) bool { return !of.Matches(l.ID) }
	matches := slices.DeleteFunc(slices.Clone(t.files), differs)
	for _, members := range t.charts {
		matches = append(matches, slices.DeleteFunc(slices.Clone(members), differs)...)
	}
	if len(matches) > 0 {
		return t.nodes(ctx, matches)
	}
	var nodes []*status.Node
	for _, l := range t.files {
		chart := t.chartOf(l.ID)
		chart.Objects = slices.DeleteFunc(chart.Objects, func(o inspect.Versioned) bool { return !of.Matches(o.ID) })
		nodes = append(nodes, t.readChart(ctx, chart)...)
	}
	return nodes
}

// findOwned looks among what the app's objects have made.
func (t *treeRequest) findOwned(ctx context.Context, of object.Pattern) (found []*status.Node) {
	inNamespace := func(id object.ID) bool { return of.InNamespace(id.Namespace) }
	owners := slices.DeleteFunc(slices.Clone(t.files), func(l listed) bool { return !inNamespace(l.ID) && !l.ID.IsRelease() })
	for node := range status.Walk(t.nodes(ctx, owners)) {
		isKnown := func(other *status.Node) bool { return other.UID == node.UID }
		if of.Matches(node.Object) && !slices.ContainsFunc(found, isKnown) {
			found = append(found, node)
		}
	}
	return found
}

func (t *treeRequest) tree(nodes []*status.Node) status.Tree {
	a := t.session.app
	return status.Tree{App: a.options.Name, Cluster: t.ClusterOf(a.spec.Client), Nodes: nodes, Problems: t.Problems}
}

// nodes gives the whole trees of some objects that the app applies.
func (t *treeRequest) nodes(ctx context.Context, objects []listed) []*status.Node {
	nodes := make([]*status.Node, len(objects))
	for i, l := range objects {
		nodes[i] = t.node(l)
		if l.ID.IsRelease() {
			t.addChart(ctx, nodes[i], len(objects) == 1)
		}
	}
	t.Expand(ctx, t.session.app.spec.Client, nodes)
	return nodes
}

func (t *treeRequest) node(l listed) *status.Node {
	state, _ := t.session.opened.Engine.State(l.ID)
	node := &status.Node{
		ID: l.name(), Object: l.ID, Cluster: t.ClusterOf(t.session.app.spec.Client),
		Origin: l.Origin, State: l.action.State(), Health: l.health,
	}
	if l.member != nil {
		node.UID = l.member.UID
	} else if !state.Gone {
		node.UID = state.UID
	}
	if l.ID.GroupKind == object.Pod && node.UID != "" {
		node.Containers = inspect.ContainersOf(l.AsWritten())
	}
	return node
}

// addChart gives a HelmRelease its objects, if it is alone in its tree or there is room.
func (t *treeRequest) addChart(ctx context.Context, release *status.Node, alone bool) {
	own, chart := t.charts[release.Object], t.chartOf(release.Object)
	size := len(own) + len(chart.Objects)
	if size > t.room && !alone {
		release.Collapsed = true
		return
	}
	t.room -= size
	// A chart may have a HelmRelease, even its own.
	delete(t.charts, release.Object)
	release.Children = append(t.nodes(ctx, own), t.readChart(ctx, chart)...)
	slices.SortFunc(release.Children, func(a, b *status.Node) int { return a.Object.Compare(b.Object) })
}

// chartOf is empty unless the object is a HelmRelease that the front end runs.
func (t *treeRequest) chartOf(id object.ID) Chart {
	a := t.session.app
	if a.options.IsRelease == nil || !id.IsRelease() || !a.options.IsRelease(id) {
		return Chart{}
	}
	return a.controller.frontend.Chart(id)
}

func (t *treeRequest) readChart(ctx context.Context, chart Chart) []*status.Node {
	if len(chart.Objects) == 0 {
		return nil
	}
	if chart.Client == nil {
		problem := object.Problem{Severity: object.Warning, Message: "the objects of a release that is suspended or cannot start are left out"}
		if !slices.Contains(t.Problems, problem) {
			t.Problems = append(t.Problems, problem)
		}
		return nil
	}
	nodes := t.Read(ctx, chart.Client, chart.Objects)
	t.Expand(ctx, chart.Client, nodes)
	return nodes
}
